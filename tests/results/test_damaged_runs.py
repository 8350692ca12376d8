"""The general promise: in any format, a damaged run does not pass unless the verdict names what was lost."""

import re
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import pytest

import evalkit
from evalkit.reporting.summaries.verdicts import verdict_text
from evalkit.results.run_file import write_run
from tests.builders import FIRST_NIGHT, history_of, run_of
from tests.results.logs import WRITERS

CASES = [f"case-{number:02}" for number in range(20)]
SOUND = {case: "PPPPP" if number < 16 else "PPPPF" for number, case in enumerate(CASES)}
NIGHTS = 5
DAMAGES = ("drop", "skip", "error", "edit", "fail", "crash")
READERS = WRITERS | {"scores alone": (WRITERS["ragas"][0], {"scores": ["faithfulness=0..1"]})}
FORMATS = ["run file", *READERS]


def opened(tool, results, day, edited=()):
    """The run that evalkit reads from this tool's file."""
    with TemporaryDirectory() as folder:
        path = Path(folder, f"day-{day}")
        if tool == "run file":
            drawn = {case: marks.replace("C", "F") for case, marks in results.items() if "S" not in marks}
            run = replace(run_of(drawn, day=day, edited=edited), skipped=tuple(results.keys() - drawn.keys()))
            return evalkit.load_run(write_run(run, path).path)
        write, options = READERS[tool]
        # Another tool's case is known by its id alone, which an edit changes.
        path.write_text(
            write({f"new {case}" if case in edited else case: marks for case, marks in results.items()})
        )
        time = FIRST_NIGHT + timedelta(days=day)
        return evalkit.import_results(path, time=time, config=evalkit.Config(), **options)[0]


@cache
def history(tool):
    return history_of(*(opened(tool, SOUND, day) for day in range(NIGHTS)))


def verdict_on(tool, results, method, edited=()):
    run = opened(tool, results, NIGHTS, edited)
    return evalkit.gate(run, history=history(tool), method=method, config=evalkit.Config())


@pytest.mark.parametrize("tool", FORMATS)
def test_the_sound_run_passes_whole(tool):
    for method in ("band", "evidence"):
        verdict = verdict_on(tool, SOUND, method)
        assert (verdict.verdict, verdict.coverage.compared) == ("pass", len(CASES))


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("tool", FORMATS)
def test_a_damaged_run_is_no_pass_or_a_pass_that_names_the_loss(tool, damage):
    random = Random(f"{tool} {damage}")
    for most in (1, 3, len(CASES) - 1, len(CASES) - 1):
        hit = random.sample(CASES, random.randint(1, most))
        marks = {"skip": "S", "error": "E", "fail": "F", "crash": "C", "edit": random.choice("PF")}.get(
            damage, ""
        )
        results = {
            case: marks * 5 if case in hit else SOUND[case] for case in CASES if marks or case not in hit
        }
        verdict = verdict_on(
            tool, results, random.choice(["band", "evidence"]), hit if damage == "edit" else ()
        )
        if verdict.verdict != "pass":
            continue
        text = verdict_text(verdict)
        if damage in ("fail", "crash"):
            ids = dict(zip(CASES, sorted(verdict.run.tally.ids), strict=True))
            assert all(ids[case] in text for case in hit), text
        else:
            assert re.search(rf"\b{len(CASES) - len(hit)} of {len(CASES)} cases", text.partition("\n")[0]), (
                text
            )
