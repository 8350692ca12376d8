import inspect
from dataclasses import fields
from pathlib import Path

import pytest

import evalkit
from evalkit.core.history import History
from evalkit.core.options import as_arguments, keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.results.options import ImportOptions
from evalkit.runner.options import RunOptions


@pytest.mark.parametrize(
    ("name", "group"), [("run", RunOptions), ("check", RunOptions), ("import_results", ImportOptions)]
)
def test_a_public_function_takes_each_option_with_its_one_default(name, group):
    parameters = inspect.signature(getattr(evalkit, name)).parameters
    defaults = {part.name: part.default for part in fields(group) if part.metadata}
    assert {key: parameters[key].default for key in defaults} == defaults


def test_only_the_options_that_were_given_travel_on():
    limits = LimitOptions(floor=0.0, scores=["a=0..1", "b=1..5"])
    assert keywords(limits) == {"floor": 0.0, "scores": ["a=0..1", "b=1..5"]}
    assert as_arguments(limits) == ["--floor", "0.0", "--score", "a=0..1", "--score", "b=1..5"]
    assert as_arguments(GateOptions(history=Path("h.jsonl"), record=True)) == [
        "--history",
        "h.jsonl",
        "--record",
    ]
    assert as_arguments(GateOptions(history=History())) == []
