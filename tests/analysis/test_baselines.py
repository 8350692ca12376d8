import pytest

from evalkit.analysis.planning import past_of
from evalkit.core.cases import Case
from evalkit.core.errors import EvalkitError
from tests.builders import history_of, run_of, steady

NIGHT = {"a-1": "PP", "a-2": "PF", "b-1": "FF"}


def past(suite=(), nights=4, window=30, **options):
    return past_of(steady(NIGHT, nights, **options), suite, model=None, window=window)


def test_new_and_edited_cases_are_left_out_and_removed_ones_are_forgotten():
    found = past(run_of({"a-1": "", "a-2": "", "c-1": ""}, edited=["a-2"]).cases)
    assert ([case.id for case in found.cases], found.new_cases) == (["a-1"], ("a-2", "c-1"))


def test_another_suites_history_is_read_in_its_own_cases():
    found = past([Case(id="unrelated")], critical=["a-1"])
    assert not found.is_the_suites
    assert found.scope(None).critical.tolist() == [True, False, False]
    assert found.scope("a").rates.tolist() == [1, 0.5]


def test_only_the_newest_nights_of_the_window_are_read():
    assert [night.run for night in past(window=3).nights] == ["day-1", "day-2", "day-3"]


def test_two_nights_are_too_few():
    with pytest.raises(EvalkitError, match=r"has 2 usable nights of m1.*evalkit baseline"):
        past(nights=2)


def test_a_night_of_a_few_cases_does_not_shrink_the_plan():
    history = history_of(run_of({"a-1": "PP"}, day=4), history=steady(NIGHT, 4))
    assert [case.id for case in past_of(history, (), model=None, window=30).cases] == list(NIGHT)
