import json
import subprocess
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from evalkit.core.errors import FileError
from evalkit.core.history import Acceptance, Exclusion, Restart
from evalkit.core.measurements import Measurements
from evalkit.results import history_file
from tests.builders import FIRST_NIGHT, steady

NIGHTS = steady({"007": "PPF", "naïve <b>": "PEP"}, 4).nights
ENTRIES = [
    *NIGHTS,
    Restart(time=FIRST_NIGHT, model="m1", reason="new prompt"),
    Exclusion(time=FIRST_NIGHT, model="m1", run="day-0", reason="bad deploy"),
]
reusing_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def path(tmp_path):
    history_file.append(tmp_path / "main.jsonl", ENTRIES)
    return tmp_path / "main.jsonl"


def test_a_history_reads_back_as_written_with_a_version_on_each_line(path):
    assert history_file.read_history(path) == history_file.assemble(ENTRIES)
    assert [json.loads(line)["format"] for line in path.read_bytes().splitlines()] == [2] * 6


def test_a_history_that_does_not_exist_yet_is_empty(tmp_path):
    assert history_file.read_history(tmp_path / "none.jsonl").nights == ()


@reusing_files
@given(st.data(), st.sampled_from([b"\n", b"\r\n", b"\n\n"]), st.sampled_from([b"", b"\xef\xbb\xbf"]))
def test_lines_out_of_order_doubled_or_saved_on_windows_read_the_same(path, data, newline, mark):
    lines = path.read_bytes().splitlines()
    merged = data.draw(st.permutations(lines + data.draw(st.lists(st.sampled_from(lines), max_size=4))))
    path.with_name("merged").write_bytes(mark + newline.join(merged))
    assert history_file.read_history(path.with_name("merged")) == history_file.read_history(path)


def test_a_write_cut_short_anywhere_damages_neither_earlier_lines_nor_the_next(tmp_path):
    path = tmp_path / "main.jsonl"
    history_file.append(path, NIGHTS[:1])
    first = path.read_bytes()
    history_file.append(path, NIGHTS[1:2])
    both = path.read_bytes()
    for size in [*range(len(first), len(first) + 15), *range(len(both) - 2, len(first), -7)]:
        path.write_bytes(both[:size])
        assert history_file.read_history(path).nights == NIGHTS[:1]
        history_file.append(path, NIGHTS[1:2])
        assert path.read_bytes() == both


def test_a_last_line_that_lacks_only_its_newline_is_kept(tmp_path):
    path = tmp_path / "main.jsonl"
    history_file.append(path, NIGHTS[:1])
    path.write_bytes(path.read_bytes().rstrip())
    history_file.append(path, NIGHTS[1:2])
    assert history_file.read_history(path).nights == NIGHTS[:2]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (b"<<<<<<< HEAD", "git conflict marker. Delete the marker lines"),
        (b'{"evalkit":"night","format":3}', "format 3.*Upgrade evalkit"),
        (b'{"evalkit":"novelty","format":3}', "format 3.*Upgrade evalkit"),
        (b'{"evalkit":"night","format":1}', "is damaged"),
        (b'{"id":"a case"}', "is not a line of an evalkit history"),
        (b'{"evalkit":"night","for', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "one JSON object a line"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_is_named_with_its_cure(path, line, said):
    first, *rest = path.read_bytes().splitlines()
    path.write_bytes(b"\n".join([first, line, *rest]))
    with pytest.raises(FileError, match=f"main.jsonl, line 2: .*{said}"):
        history_file.read_history(path)


@reusing_files
@given(st.data())
def test_any_damage_is_read_or_refused_and_never_crashes(path, data):
    whole = path.read_bytes()
    at = data.draw(st.integers(0, len(whole)))
    path.with_name("damaged").write_bytes(whole[:at] + data.draw(st.binary(max_size=4)) + whole[at + 2 :])
    try:
        outcome = len(history_file.read_history(path.with_name("damaged")).nights)
    except FileError as refusal:
        outcome = refusal.line
    assert 1 <= outcome <= len(ENTRIES) + 1


def test_the_sample_of_format_1_opens_whole(tmp_path):
    sample = Path(__file__).parent / "samples" / "history-format-1.jsonl"
    history = history_file.read_history(sample)
    assert [(night.run, night.verdict) for night in history.nights][-2:] == [
        ("n4", "fail"),
        ("n5", "inconclusive"),
    ]
    history_file.append(tmp_path / "again", [*history.nights, *history.restarts, *history.exclusions])
    migrated = sample.read_bytes().replace(b'"format":1', b'"format":2')
    assert sorted((tmp_path / "again").read_bytes().splitlines()) == sorted(migrated.splitlines())


def test_every_line_is_written_in_the_newest_format(tmp_path):
    accepted = Acceptance(time=FIRST_NIGHT, model="m1", run="day-0", reason="new policy", cases=("007",))
    regraded = replace(NIGHTS[0], revision=1, conclusive=False)
    path = tmp_path / "main.jsonl"
    history_file.append(path, [NIGHTS[0], accepted, regraded, accepted])
    assert [json.loads(line)["format"] for line in path.read_bytes().splitlines()] == [2] * 4
    history = history_file.read_history(path)
    assert (history.nights, history.acceptances) == ((regraded,), (accepted,))


def test_whole_ratings_are_written_short_and_held_once(tmp_path):
    measurements = Measurements(scores={"v1.0,]": ((5.0, 10.0), (5.0, 10.0))}, costs={"cost": (0.05, None)})
    rated = [replace(one, measurements=measurements) for one in NIGHTS]
    history_file.append(tmp_path / "main.jsonl", rated)
    assert b'"v1.0,]":[[5,10],[5,10]]' in (tmp_path / "main.jsonl").read_bytes()
    nights = history_file.read_history(tmp_path / "main.jsonl").nights
    assert list(nights) == rated
    assert len({id(values) for one in nights for values in one.measurements.scores["v1.0,]"]}) == 1


def night(day, model="m1"):
    return replace(NIGHTS[0], time=FIRST_NIGHT + timedelta(days=day), run=f"day-{day}", model=model)


def proposals(day, model):
    time = FIRST_NIGHT + timedelta(days=day, hours=1)
    return {
        "adoption": [[night(day, f"after-{model}")], [night(day + 0.1, f"after-{model}")]],
        "restart": [[Restart(time=time, model=model, reason="new prompt")], [night(day + 0.1, model)]],
        "exclusion": [[Exclusion(time=time, model=model, run="day-0", reason="bad deploy")]],
        "acceptance": [
            [
                Acceptance(time=time, model=model, run="pr", reason="why", cases=("007",)),
                night(day + 0.1, model),
            ]
        ],
    }


@pytest.mark.parametrize("first", ["adoption", "restart", "exclusion", "acceptance"])
def test_a_pull_requests_lines_merge_with_mains_later_nights_without_merge_union(tmp_path, first):
    path, model = tmp_path / "main.jsonl", "m1"

    def git(*arguments):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *who, *arguments], cwd=tmp_path, check=True, capture_output=True)

    def record(batches):
        for batch in batches:
            history_file.append(path, batch)
            everything.extend(batch)
        git("add", ".")
        git("commit", "-m", "record")

    everything = []
    git("init", "-b", "main")
    record([[night(0)]])
    start = path.read_bytes()
    record([[night(1)], [night(2)]])
    assert path.read_bytes().startswith(start)
    for day, change in ((3, first), (6, "restart"), (9, "adoption"), (12, "acceptance")):
        git("switch", "-c", f"pr-{day}")
        record(proposals(day, model)[change])
        git("switch", "main")
        record([[night(day + 1, model)], [night(day + 2, model)]])
        git("merge", f"pr-{day}", "-m", "merge")
        model = f"after-{model}" if change == "adoption" else model
    assert history_file.read_history(path) == history_file.assemble(everything)
    assert len(path.read_bytes().splitlines()) == len(everything)


def test_the_sample_of_format_2_opens_whole(tmp_path):
    sample = Path(__file__).parent / "samples" / "history-format-2.jsonl"
    history = history_file.read_history(sample)
    assert [(one.run, one.revision) for one in history.nights] == [("n1", 1), ("n2", 0)]
    assert history.nights[1].measurements.scores == {"tone": ((), (4, 4.5))}
    assert history.acceptances[0].cases == ("cancel",)
    history_file.append(tmp_path / "again", history_file.entries_of(history))
    assert set((tmp_path / "again").read_bytes().splitlines()) == set(sample.read_bytes().splitlines()[1:])


def test_a_night_that_two_branches_regraded_reads_the_same_in_either_order():
    ours, theirs = (replace(NIGHTS[0], revision=1, graded_by={"judge": judge}) for judge in "ab")
    assert history_file.assemble([ours, theirs]) == history_file.assemble([theirs, ours])
