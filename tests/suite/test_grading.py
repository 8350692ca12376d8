from itertools import permutations
from pathlib import Path

import pytest

from evalkit.core.cases import Case
from evalkit.core.errors import SetupError
from evalkit.core.trials import Reply, ToolCall
from evalkit.runner.providers.wire import read_call
from evalkit.suite.grading import Grader, wrong_argument


def grade(expect, *calls, folder=Path(), **reply):
    case = Case(id="c", input="?", expect=expect)
    return Grader([case], folder).grade(case, Reply(calls=calls, **reply))


def f(**args):
    return ToolCall("f", args)


def expects(*arguments, **more):
    return {"calls": [{"tool": "f", "args": args} for args in arguments], **more}


@pytest.mark.parametrize(
    ("got", "passed"), [(1, True), (1.0, True), ("1", False), (True, False), (None, False)]
)
@pytest.mark.parametrize("nest", [lambda x: x, lambda x: [0, x], lambda x: {"a": {"b": [x]}}])
def test_arguments_compare_as_json_values_at_every_depth(got, passed, nest):
    assert grade(expects({"x": nest(1), "y": 2}), f(y=2, x=nest(got))).passed is passed


def test_true_is_not_one():
    assert not grade(expects({"x": True}), f(x=1)).passed


@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        ((), "no tool call"),
        ((ToolCall("g"),), "called g"),
        ((f(x=1), ToolCall("g")), "called g"),
        ((f(x=2),), "wrong arguments"),
        ((f(),), "wrong arguments"),
        ((f(x=1, y=1),), "wrong arguments"),
        ((f(x=1), f(x=1)), "extra call"),
    ],
)
def test_each_failure_has_a_countable_reason(calls, reason):
    assert grade({"tool": "f", "args": {"x": 1}}, *calls).reason == reason


def test_wrong_arguments_give_the_path_and_both_values():
    expect = {"tool": "f", "args": {"order": {"id": "A1"}}}
    assert grade(expect, f(order={"id": "A2"})).detail == 'order.id: expected "A1", got "A2"'
    found = wrong_argument(Case(id="c", expect=expect), Reply(calls=(f(order={"id": "A2"}),)))
    assert found.difference.path == ("order", "id")


@pytest.mark.parametrize("text", ['{"id":', '{}""', '{"a":1}{"a":2}', "[]", '{"a":NaN}'])
def test_malformed_arguments_are_kept_and_never_repaired(text):
    call = read_call("f", text)
    assert call.malformed == text
    assert grade({"tool": "f"}, call).reason == "malformed arguments"
    assert grade({"calls": []}, call).reason == "malformed arguments"


@pytest.mark.parametrize("expected", list(permutations([{"x": {"$any": True}}, {"x": 1}])))
@pytest.mark.parametrize("made", list(permutations([f(x=1), f(x=2)])))
def test_calls_are_matched_one_to_one_in_every_order(expected, made):
    assert grade(expects(*expected), *made).passed


def test_one_call_cannot_meet_two_expectations():
    assert grade(expects({}, {}), f()).reason == "missing call"
    assert grade(expects({"x": 1}, {"x": 1}), f(x=1), f(x=2)).reason == "wrong arguments"


def test_a_sequence_must_come_in_its_order():
    expect = expects({"x": 1}, {"x": 2}, ordered=True)
    assert grade(expect, f(x=1), f(x=2)).passed
    assert grade(expect, f(x=2), f(x=1)).reason == "wrong order"


@pytest.mark.parametrize(
    ("extra", "passed"), [({}, True), ({"page": 1}, True), ({"page": 2}, False), ({"force": True}, False)]
)
def test_an_optional_argument_may_be_left_out_but_not_changed(extra, passed):
    expect = expects({"status": "open", "page": {"$optional": 1}})
    assert grade(expect, f(status="open", **extra)).passed is passed


def test_allowed_values_and_literal_dollar_keys():
    expect = expects({"size": {"$one_of": ["S", "M"]}, "query": {"$literal": {"$any": True}}})
    assert grade(expect, f(size="M", query={"$any": True})).passed
    assert not grade(expect, f(size="L", query={"$any": True})).passed
    assert not grade(expect, f(size="M", query=3)).passed


def test_where_no_call_is_right_a_cut_off_answer_still_fails():
    assert grade({"calls": []}, text="Hello").passed
    assert grade({"calls": []}, f()).reason == "called f"
    assert grade({"calls": []}, stop="truncated").reason == "truncated"
    assert grade({"calls": []}, stop="refused").reason == "refused"


SCHEMA = {"schema": {"type": "object", "required": ["days"], "properties": {"days": {"type": "integer"}}}}


@pytest.mark.parametrize(
    ("expect", "text", "reason"),
    [
        ({"equals": "yes"}, " yes\n", None),
        ({"equals": "yes"}, "Yes", "wrong text"),
        ({"contains": ["30", "days"]}, "Within 30 days.", None),
        ({"contains": ["30", "days"]}, "Within 30 weeks.", "wrong text"),
        ({"regex": r"(?i)^order \w\d+"}, "Order A12 left", None),
        ({"regex": r"^\d+$"}, "12a", "wrong text"),
        (SCHEMA, '{"days": 30}', None),
        (SCHEMA, '{"days": "30"}', "wrong JSON"),
        (SCHEMA, "thirty", "not JSON"),
    ],
)
def test_text_checks(expect, text, reason):
    assert grade(expect, text=text).reason == reason


@pytest.fixture
def own(tmp_path):
    def with_body(body, **options):
        (tmp_path / "checks.py").write_text(f"def check(case, reply, **options):\n    {body}\n")
        return grade({"grader": "checks:check", "with": options}, text="four", folder=tmp_path)

    return with_body


def test_a_users_grader_gets_its_options_and_may_give_a_reason(own):
    body = "return len(reply.text) <= options['most'], 'too long'"
    assert own(body, most=4).passed
    assert own(body, most=3).reason == "too long"


@pytest.mark.parametrize(("body", "said"), [("1 / 0", "ZeroDivisionError"), ("return 0.7", "returned 0.7")])
def test_a_users_grader_that_misbehaves_is_a_set_up_fault(own, body, said):
    with pytest.raises(SetupError, match=said):
        own(body)
