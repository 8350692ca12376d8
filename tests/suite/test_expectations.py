import re
from contextlib import suppress

import pytest
from hypothesis import given, strategies as st

from evalkit.core.trials import Reply
from evalkit.suite.expectations.examples import regex_example
from evalkit.suite.expectations.forms import EXPECT_KEYS, describe, parse_expect
from evalkit.suite.expectations.matching import matches
from evalkit.suite.expectations.patterns import ExpectError, accepts
from evalkit.suite.grading import Part, first_fault
from tests.strategies import json_values


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ("refund", "should be an object"),
        ({"tol": "f"}, "Did you mean 'tool'"),
        ({"args": {}}, "goes with 'tool'"),
        ({"tool": "f", "calls": []}, "both 'tool' and 'calls'"),
        ({"tool": "f", "args": [1]}, "should be an object"),
        ({"tool": "f", "args": {"x": {"$oneof": [1]}}}, r"Did you mean '\$one_of'"),
        ({"contains": ""}, "every reply would pass"),
        ({"regex": "("}, "not a Python regular expression"),
        ({"schema": {"type": "thing"}}, "not valid JSON Schema"),
        ({"schema": {"$ref": "https://example.invalid/a.json"}}, "Nothing is fetched"),
        ({"grader": "checks"}, "module:function"),
        ({"ignore_case": True}, "holds no check"),
        ({"never_calls": []}, "every reply would pass"),
        ({"max_calls": True}, "whole number"),
        ({"judge": " "}, "needs a rubric"),
        (
            {"judge": {"rubric": "Kind", "range": [5, 1], "score": "tone"}},
            "lowest score and then the highest",
        ),
        ({"judge": {"rubric": "Kind", "range": [1, 5]}}, "nothing uses"),
        ({"judge": {"rubric": "Kind", "treshold": 4}}, "Did you mean 'threshold'"),
    ],
)
def test_an_expect_without_a_meaning_is_refused_with_its_cure(expect, said):
    with pytest.raises(ExpectError, match=said):
        parse_expect(expect)


@given(json_values(), json_values())
def test_plain_arguments_accept_themselves_and_nothing_else(value, other):
    (call,) = parse_expect({"tool": "f", "args": {"x": value}}).calls
    assert call.example().args == {"x": value}
    assert accepts(call.args, {"x": value})
    assert value == other or not accepts(call.args, {"x": other})


@given(
    st.dictionaries(
        st.sampled_from(EXPECT_KEYS),
        json_values(st.sampled_from(["tool", "args", "x", "$any", "$one_of", "$optional", "$bfcl", "type"])),
        max_size=3,
    )
)
def test_any_expect_is_read_or_refused_and_can_be_described(expect):
    assert str(describe(expect))
    with suppress(ExpectError):
        for call in parse_expect(expect).calls or ():
            assert accepts(call.args, call.example().args)


@pytest.mark.parametrize(
    "pattern", [r"^A\d{4}$", r"(?i)refund.*(card|bank)", r"[^,\s]+@\w+\.com", r"(ab)+\1", r"\b3[0-1] days?\b"]
)
def test_the_scripted_models_example_matches_its_regex(pattern):
    assert re.search(pattern, regex_example(pattern))


@given(
    st.lists(st.sampled_from([*"ab.()|*+?^$", "{1,}", r"\1", "[ab]"]), max_size=8).map("".join),
    st.text("ab\né", max_size=8),
)
def test_a_guarded_search_finds_what_python_does(pattern, text):
    with suppress(re.error):
        for compiled in map(re.compile, (pattern, f"(?:{pattern})+")):
            assert matches(compiled, text) is bool(compiled.search(text))


@pytest.mark.parametrize(
    ("pattern", "length"),
    [("(a|aa)+$", 50), ("(?x)(a+) +$", 50), (".*a.*a.*b", 500), ("a?" * 30 + "a" * 30, 30), (r"\s+$", 10**5)],
)
def test_a_search_that_could_be_slow_is_never_made_in_this_process(pattern, length):
    with pytest.raises(TimeoutError):
        first_fault([Part(None, Reply("a" * length), parse_expect({"regex": pattern}))], 0)
