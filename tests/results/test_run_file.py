import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from evalkit.core.errors import FileError
from evalkit.core.trials import Reply, ToolCall, Trial
from evalkit.results.history_file import read_history
from evalkit.results.lines import read_objects
from evalkit.results.run_file import RunWriter, is_run_file, read_run, safe_name, save_runs, write_run
from tests.builders import run_of

RUN = run_of({"007": "PFE", "b": "PP"})
SAMPLES = Path(__file__).parent / "samples"
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


def answering(reply):
    return replace(RUN, trials=(Trial(case="b", index=0, outcome="fail", reply=reply),))


@given(st.text(), st.dictionaries(st.text(), json_values, max_size=3))
def test_any_reply_reads_back_as_written(tmp_path_factory, text, args):
    run = answering(Reply(text=text, calls=(ToolCall("f", args),)))
    assert read_run(write_run(run, tmp_path_factory.mktemp("run") / "run.jsonl").path) == run


def test_half_a_surrogate_pair_does_not_lose_the_trial(tmp_path):
    saved = write_run(answering(Reply(text="cut \ud83d")), tmp_path / "run.jsonl")
    assert read_run(saved.path).trials[0].reply.text == "cut ?"


def test_a_file_cut_anywhere_after_its_header_opens_as_incomplete(tmp_path):
    path = write_run(RUN, tmp_path / "run.jsonl").path
    whole = path.read_bytes()
    for size in range(whole.index(b"\n"), len(whole) - 1):
        path.write_bytes(whole[:size])
        run = read_run(path)
        assert not run.finished
        assert run.trials == RUN.trials[: whole[: size + 1].count(b"\n") - 1]


def test_a_later_line_replaces_the_same_draw_and_reopens_the_run(tmp_path):
    path = write_run(RUN, tmp_path / "run.jsonl").path
    with RunWriter.reopen(path) as writer:
        writer.add(Trial(case="007", index=2, outcome="pass"))
    run = read_run(path)
    assert (run.passes, run.fails, run.errors, run.finished) == (4, 1, 0, False)


def test_saving_again_changes_nothing_and_another_run_never_overwrites(tmp_path):
    path = write_run(RUN, tmp_path / "run.jsonl").path
    before = path.read_bytes()
    write_run(RUN, path)
    with pytest.raises(FileError, match="already exists"):
        write_run(run_of({"other": "P"}), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda text: text.replace('"format":3', '"format":4'), "line 1: is in format 4.*Upgrade"),
        (lambda text: text.replace('"outcome":"fail"', '"outcome":"meh"'), "line 3: is damaged"),
        (lambda text: text.replace('"case":"b"', '"case":"c"'), "line 5: has a trial of a case"),
        (lambda text: text + text, "line 8: starts a second run"),
        (lambda text: "", "line 1: is not a run file"),
    ],
)
def test_a_bad_line_is_named_with_its_cure(tmp_path, edit, said):
    path = write_run(RUN, tmp_path / "run.jsonl").path
    path.write_text(edit(path.read_text()))
    with pytest.raises(FileError, match=said):
        read_run(path)


@given(st.text(), st.text())
def test_a_safe_name_stays_in_its_folder_and_tells_names_apart(one, other):
    assert Path(safe_name(one)).name == safe_name(one) != ".."
    assert (safe_name(one) == safe_name(other)) == (one == other)


def test_the_sample_of_format_1_opens_whole(tmp_path):
    run = read_run(SAMPLES / "run-format-1.jsonl")
    assert (run.finished, run.passes, run.fails, run.errors) == (True, 2, 2, 1)
    again = write_run(run, tmp_path / "again.jsonl").path
    assert list(read_objects(again))[1:] == list(read_objects(SAMPLES / "run-format-1.jsonl"))[1:]
    assert read_run(again) == run


def test_cases_keep_the_fingerprints_that_released_histories_hold():
    night = read_history(SAMPLES / "history-format-1.jsonl").nights[0]
    assert read_run(SAMPLES / "run-format-1.jsonl").tally.fingerprints == night.cases.fingerprints


def test_a_file_whose_keys_were_sorted_still_holds_the_same_run(tmp_path):
    run = run_of({f"case-{number}": "PF" for number in range(500)})
    path = write_run(run, tmp_path / "run.jsonl").path
    objects = map(json.loads, path.read_text().splitlines())
    path.write_text("".join(json.dumps(value, sort_keys=True) + "\n" for value in objects))
    assert is_run_file(path)
    assert write_run(run, path) == read_run(path)


def test_the_sample_of_format_2_opens_whole(tmp_path):
    run = read_run(SAMPLES / "run-format-2.jsonl")
    assert [trial.outcome or trial.scores["tone"] for trial in run.trials] == ["fail", "pass", 4, 4.5]
    assert [trial.scores for trial in run.base.trials] == [{"tone": 5}]
    again = write_run(run, tmp_path / "again.jsonl").path
    assert list(read_objects(again))[1:] == list(read_objects(SAMPLES / "run-format-2.jsonl"))[1:]
    assert read_run(again) == run
    night = read_history(SAMPLES / "history-format-2.jsonl").nights[0]
    assert run.tally.fingerprints == night.cases.fingerprints


def test_the_sample_of_format_3_opens_whole(tmp_path):
    run = read_run(SAMPLES / "run-format-3.jsonl")
    assert [len(side.reworded.trials) for side in (run, run.base_run)] == [1, 1]
    assert (run.base.lacks, run.setup.edits) == (("data/index",), {"agent.py": "9b1c0e55aa"})
    again = write_run(run, tmp_path / "again.jsonl").path
    assert list(read_objects(again)) == list(read_objects(SAMPLES / "run-format-3.jsonl"))


def test_an_old_files_lone_filter_is_among_its_filters(tmp_path):
    text = (SAMPLES / "run-format-2.jsonl").read_text().replace('"name":', '"filter":"help","name":', 1)
    (path := tmp_path / "run.jsonl").write_text(text)
    assert read_run(path).filters == ("help",)


def test_an_old_file_is_brought_to_the_newest_format_before_it_is_added_to(tmp_path):
    path = Path(shutil.copy(SAMPLES / "run-format-1.jsonl", tmp_path))
    run = read_run(path)
    reworded = Trial(
        case=run.cases[-1].id, index=9, outcome="pass", follow_up=True, wording="Hi. {{ input }}"
    )
    with RunWriter.resume(run, path) as writer:
        writer.add(reworded)
    assert (next(read_objects(path))[1]["format"], read_run(path).trials) == (3, (*run.trials, reworded))


def test_either_all_runs_are_saved_or_none_is(tmp_path):
    runs = [RUN, replace(RUN, model="other")]
    (tmp_path / "other").write_text("in the way")
    with pytest.raises(FileError, match="cannot be written"):
        save_runs(runs, tmp_path)
    assert not list(tmp_path.rglob("*.jsonl"))
    saved = save_runs(runs, tmp_path / "runs")
    assert [read_run(run.path) for run in saved] == runs
    assert (tmp_path / "runs" / ".gitignore").read_text() == "*\n"
