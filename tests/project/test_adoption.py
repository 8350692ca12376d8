from dataclasses import replace
from datetime import timedelta

import pytest

from evalkit.core.history import Exclusion, History, Restart
from evalkit.project.adoption import trusted_history
from evalkit.results.history_file import extended
from tests.builders import FIRST_NIGHT, history_of, run_of, steady

GOOD, WORSE, OUTAGE = {"a-1": "PPPP"}, {"a-1": "PPFF"}, {"a-1": "EEEE"}
BASE = steady(GOOD)
NOW = FIRST_NIGHT + timedelta(days=20)


def with_runs(days, results=WORSE, history=BASE, **options):
    runs = (run_of(results, day=day, name=f"own-{day}", **options) for day in days)
    return history_of(*runs, history=history)


def restarted(day, history=BASE):
    return extended(
        history, [Restart(time=FIRST_NIGHT + timedelta(days=day), model="m1", reason="on purpose")]
    )


def excluding(history, night):
    return extended(history, [Exclusion(time=night.time, model=night.model, run=night.run, reason="odd")])


def trusted(proposed, base=BASE, fork=BASE):
    history, findings = trusted_history(proposed, base=base, fork=fork, now=NOW)
    return history, " ".join(findings)


def names(nights):
    return [night.run for night in nights]


def test_nights_that_the_base_has_gained_since_count_and_are_not_held_against_the_pull_request():
    moved_on = with_runs([6, 7])
    assert trusted(BASE, base=moved_on) == (moved_on, "")


@pytest.mark.parametrize(
    ("proposed", "said"),
    [
        (with_runs(range(6, 16)), "has nights already"),
        (with_runs([6, 7], model="m2"), "this has 2"),
        (with_runs([8], OUTAGE, with_runs([6, 7], model="m2"), model="m2"), "this has 2"),
        (with_runs([6, 7, 21], model="m2"), "this has 2"),
        (excluding(new := with_runs([6, 7, 8], model="m2"), new.nights[-1]), "this has 2"),
        (restarted(6), "restart of m1. A new history needs 3 conclusive runs, and this has 0"),
        (with_runs([6, 7, 9], history=restarted(8)), "this has 1"),
        (with_runs([6, 7, 8], history=restarted(21)), "has nights already"),
        (History(), "removes 5 nights"),
        (
            replace(BASE, nights=(replace(BASE.nights[0], conclusive=False), *BASE.nights[1:])),
            "1 night: day-0",
        ),
        (excluding(BASE, BASE.nights[1]), "excludes 1 night: day-1"),
    ],
)
def test_anything_short_of_a_new_baseline_is_announced_and_changes_nothing(proposed, said):
    history, findings = trusted(proposed)
    assert history == BASE
    assert said in findings


def test_removing_a_restart_does_not_bring_the_old_nights_back():
    history, findings = trusted(BASE, base=restarted(6), fork=restarted(6))
    assert history.usable_nights("m1") == []
    assert "removes 1 restart" in findings


def test_three_conclusive_runs_of_a_new_model_count():
    history, findings = trusted(with_runs([6, 7, 8], model="m2"))
    assert names(history.usable_nights("m2")) == ["own-6", "own-7", "own-8"]
    assert (
        findings
        == "This pull request adopts m2, and is judged by its own 3 conclusive runs, at 50.0% (6/12)."
    )


def test_an_alias_that_is_served_by_another_snapshot_is_a_new_model():
    base = steady(GOOD, served="june")
    history, _ = trusted(with_runs([6, 7, 8], history=base, served="july"), base, base)
    assert len(history.usable_nights("m1", served_model="july")) == 3


def test_a_restart_counts_with_three_runs_and_without_the_nights_that_lack_its_change():
    moved_on = history_of(run_of(GOOD, day=10), history=BASE)
    history, findings = trusted(with_runs([6, 7, 8], history=restarted(6, moved_on)), moved_on, moved_on)
    assert names(history.usable_nights("m1")) == ["own-6", "own-7", "own-8"]
    assert "sets aside 6 nights, at 100.0% (24/24). Of those, day-10 came after the restart" in findings
