from pathlib import Path

import pytest

import evalkit
from evalkit.core.history import History
from evalkit.core.options import as_arguments, keywords
from evalkit.gating.options import GateOptions, LimitOptions


def test_a_keyword_that_a_function_does_not_offer_is_refused(project):
    run = evalkit.run(filter="smoke", trials=1, progress=False)
    assert len(run.trials) == len(run.cases) < 40
    with pytest.raises(evalkit.EvalkitError, match="record"):
        evalkit.explain(run, record=True)
    with pytest.raises(evalkit.EvalkitError, match="filter"):
        evalkit.baseline(filter="smoke")
    with pytest.raises(TypeError, match="floor"):
        evalkit.compare(run, run, floor=0.5)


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
