from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import pytest

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.gating import recording
from evalkit.gating.judging import explain, gate, gate_all
from evalkit.reporting.summaries.verdicts import verdicts_text
from evalkit.results.history_file import read_history
from tests.builders import run_of, spread

USUAL = spread(180)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "history" / "main.jsonl"
    record(path, *(run_of(USUAL, day=day, suite_name="shop") for day in range(3)))
    return path


def record(path, *runs, **settings):
    return gate_all(runs, history=path, record=True, method="band", config=Config(), **settings)


def test_runs_recorded_together_are_each_judged_against_the_ones_before(tmp_path):
    runs = [run_of(results, day=day) for day, results in enumerate([USUAL] * 3 + [spread(150)])]
    assert [verdict.reasons for verdict in record(tmp_path / "h", *runs)] == [(), (), (), ("band",)]


def test_recording_twice_changes_nothing_and_repeats_the_stored_verdict(path):
    run = run_of(USUAL, day=3)
    record(path, run, floor=0.95)
    before = path.read_bytes()
    (again,) = record(path, run, floor=0.5)
    assert (again.reasons, again.thresholds.floor, path.read_bytes()) == (("floor",), 0.95, before)


def test_a_stored_verdict_outlives_a_change_to_its_baseline(path):
    run = run_of(spread(150), day=3)
    record(path, run)
    recording.exclude_night(path, "day-0", "bad deploy")
    assert explain(run, history=path).reasons == ("band",)


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (run_of(USUAL, day=4, filter="smoke"), "is filtered"),
        (run_of(USUAL, day=4, shard=(1, 2)), "evalkit merge"),
        (run_of(USUAL, day=4, suite_name="bank"), "history of the suite 'shop'"),
        (run_of(USUAL, day=13_000), "in the future"),
        (run_of(spread(100), day=1), "with other results"),
    ],
)
def test_one_refused_run_leaves_the_history_untouched(path, run, said):
    before = path.read_bytes()
    with pytest.raises(EvalkitError, match=said):
        record(path, run_of(USUAL, day=3), run)
    assert path.read_bytes() == before


def test_a_resumed_run_takes_the_place_of_its_inconclusive_night(path):
    record(path, run_of(dict.fromkeys(USUAL, "PPEEE"), day=3))
    record(path, run_of(USUAL, day=3))
    assert [night.verdict for night in read_history(path).nights] == ["pass"] * 4


def test_parallel_recorders_lose_nothing(tmp_path):
    path, runs = tmp_path / "main.jsonl", [run_of(USUAL, day=day) for day in range(8)]
    with ProcessPoolExecutor(4, mp_context=get_context("spawn")) as pool:
        for done in [pool.submit(record, path, run) for run in runs * 2]:
            done.result()
    assert len(path.read_bytes().splitlines()) == len(read_history(path).nights) == 8


def test_an_exclusion_is_one_appended_line_however_often_it_is_asked_for(path):
    before = path.read_bytes()
    for _ in range(2):
        recording.exclude_night(path, "day-1", "bad deploy")
    assert path.read_bytes().startswith(before)
    assert len(path.read_bytes().splitlines()) == 4
    assert [night.run for night in read_history(path).usable_nights("m1")] == ["day-0", "day-2"]


def test_a_name_that_two_nights_share_is_refused_with_names_that_work(path):
    record(path, replace(run_of(USUAL, day=1), model="m2"))
    with pytest.raises(EvalkitError, match="Name one of: m1/day-1, m2/day-1"):
        recording.exclude_night(path, "day-1", "why")
    assert recording.exclude_night(path, "m2/day-1", "why").model == "m2"


@pytest.mark.parametrize(
    ("name", "why", "said"), [("day1", "x", "Did you mean 'day-1'"), ("day-1", " ", "needs a reason")]
)
def test_an_exclusion_needs_a_night_and_a_reason(path, name, why, said):
    with pytest.raises(EvalkitError, match=said):
        recording.exclude_night(path, name, why)


def test_a_run_graded_another_way_takes_the_place_of_its_night(tmp_path):
    path, old, new = tmp_path / "h.jsonl", {"judge": "old"}, {"judge": "new"}
    record(path, *(run_of(USUAL, day=day, graded_by=old) for day in range(3)))
    for _ in range(2):
        record(path, *(run_of(spread(120 + 30 * day), day=day, graded_by=new) for day in range(3)))
    assert len(path.read_bytes().splitlines()) == 6
    assert [(night.rate, night.graded_by) for night in read_history(path).nights] == [
        (pytest.approx(rate), new) for rate in (0.6, 0.75, 0.9)
    ]


@pytest.mark.parametrize("setting", [{"model": "m2"}, {"threshold": 0.5}, {"trials": 9}, {"temperature": 1}])
@pytest.mark.parametrize("function", [gate, gate_all, explain])
def test_a_keyword_that_has_no_effect_is_an_error(function, setting):
    with pytest.raises(EvalkitError, match=f"`{next(iter(setting))}` has no effect"):
        function(run_of(USUAL), **setting)


def test_runs_that_begin_a_baseline_for_edited_cases_end_with_the_last_ones_advice(path):
    verdicts = record(path, *(run_of(USUAL, day=day, edited=USUAL) for day in (3, 4, 5)))
    assert verdicts_text(verdicts).endswith("Next: Commit the history: the next run can be judged by it.")
