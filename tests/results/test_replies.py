"""The sample of replies that is kept beside a history."""

from dataclasses import replace
from datetime import timedelta

import pytest

from evalkit.core.history import History, Restart
from evalkit.core.runs import Setup
from evalkit.core.trials import Reply
from evalkit.results.history_file import extended
from evalkit.results.replies import LONGEST_KEPT, keep_replies, kept_replies, replies_folder
from tests.builders import FIRST_NIGHT, history_of, run_of


def answered(day, letters="PPPPF", system="Be brief.", text="", **fields):
    run = run_of({"a": letters, "b": "PPPPP"}, day=day, setup=Setup(provider="x", system=system), **fields)
    trials = (replace(t, reply=Reply(text or f"{t.outcome} {t.index > 0}")) for t in run.trials)
    return replace(run, trials=tuple(trials))


@pytest.fixture
def recorded(tmp_path):
    def record(*runs, history=None, **settings):
        history = history or History(path=tmp_path / "main.jsonl")
        for run in runs:
            history = history_of(run, history=history, **settings)
            keep_replies(run, history)
        return history

    return record


def sample(history):
    return kept_replies(history, "m1", history.nights[-1].time)


def test_each_case_keeps_its_commonest_reply_of_each_outcome(recorded):
    kept = sample(recorded(answered(0)))
    assert [(t.case, t.reply.text) for t in kept.trials] == [
        ("a", "pass True"),
        ("a", "fail True"),
        ("b", "pass True"),
    ]
    assert (kept.setup.system, kept.finished) == ("Be brief.", False)


def test_a_sample_is_replaced_once_it_leaves_the_window_or_the_prompt_changes(recorded):
    history = recorded(*map(answered, range(4)), window=4)
    assert sample(history).name == "day-0"
    history = recorded(answered(4), history=history, window=4)
    assert sample(history).name == "day-4"
    assert sample(recorded(answered(5, system="Be kind."), history=history)).name == "day-5"


@pytest.mark.parametrize("letters", ["FFFFF", "EEEEE"])
def test_a_failed_night_or_an_outage_leaves_the_good_replies(recorded, letters):
    assert sample(recorded(answered(0), answered(1, letters, "Be rude."), floor=0.8)).name == "day-0"


def test_a_new_model_or_a_restart_touches_no_earlier_file(recorded):
    history = recorded(answered(0))
    (first,) = replies_folder(history.path).glob("*.jsonl")
    before = first.read_bytes()
    history = extended(history, [Restart(time=FIRST_NIGHT + timedelta(hours=1), model="m1", reason="new")])
    history = recorded(answered(1, model="m2"), answered(2), history=history)
    assert (len(list(first.parent.glob("*.jsonl"))), first.read_bytes()) == (3, before)
    assert sample(history).name == "day-2"


def test_a_damaged_sample_is_passed_over_and_then_replaced(recorded):
    history = recorded(answered(0))
    sample(history).path.write_text("<<<<<<< HEAD\n")
    assert sample(history) is None
    assert sample(recorded(answered(1), history=history)).name == "day-1"


def test_a_very_long_reply_is_cut(recorded):
    kept = sample(recorded(answered(0, text="x" * 10 * LONGEST_KEPT)))
    assert {len(trial.reply.text) for trial in kept.trials} == {LONGEST_KEPT + 1}


def test_a_folder_that_cannot_be_written_costs_only_a_warning(recorded, tmp_path, caplog):
    (tmp_path / "main.replies").write_text("")
    assert sample(recorded(answered(0))) is None
    assert "could not be kept" in caplog.text
