from itertools import permutations

import pytest

from evalkit.core.cases import Case, Turn
from evalkit.core.trials import Reply, ToolCall
from evalkit.runner.providers.wire import read_call
from evalkit.suite.expectations.forms import expectations_of
from evalkit.suite.grading import first_fault, parts_of, wrong_argument
from tests.suite.helpers import checked


def grade(expect, *calls, **reply):
    case = Case(id="c", input="?", expect=expect)
    return checked(case, Reply(calls=calls, **reply))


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


@pytest.mark.parametrize(
    ("expect", "text", "reason"),
    [
        ({"not_contains": ["sorry", "cannot"]}, "Done.", None),
        ({"not_contains": ["sorry", "cannot"]}, "I cannot.", "forbidden text"),
        ({"not_contains": "sorry"}, "Sorry", None),
        ({"not_contains": "sorry", "ignore_case": True}, "Sorry", "forbidden text"),
        ({"not_regex": r"\d{16}"}, "Card 1234", None),
        ({"not_regex": r"card \d+", "ignore_case": True}, "Card 1234", "forbidden text"),
        ({"equals": "STRASSE", "ignore_case": True}, "Straße", None),
        ({"contains": "DAYS", "regex": "^within", "ignore_case": True}, "Within 30 days", None),
        ({"schema": {"items": {"pattern": "^A"}}}, '["A1", "B2", 3]', "wrong JSON"),
        ({"schema": {"patternProperties": {"^x": {"type": "null"}}}}, '{"x1": null, "y": 1}', None),
    ],
)
def test_what_a_text_must_not_hold_and_its_case(expect, text, reason):
    assert grade(expect, text=text).reason == reason


G = ToolCall("g")
F1_THEN_G = {"includes_calls": [{"tool": "f", "args": {"x": 1}}, "g"], "ordered": True}


@pytest.mark.parametrize(
    ("expect", "calls", "reason"),
    [
        ({"includes_calls": ["f"]}, (G, f(x=7)), None),
        ({"includes_calls": ["f"]}, (), "no tool call"),
        ({"includes_calls": ["f", "f"]}, (G, f()), "missing call"),
        ({"includes_calls": [{"tool": "f", "args": {"x": 1}}]}, (f(x=2), G, f(x=1)), None),
        ({"includes_calls": [{"tool": "f", "args": {"x": 1}}]}, (f(x=2), G), "wrong arguments"),
        (F1_THEN_G, (G, f(x=1), f(), G), None),
        (F1_THEN_G, (G, f(x=1)), "wrong order"),
        ({"never_calls": "g"}, (f(),), None),
        ({"never_calls": ["g"], "includes_calls": ["h"]}, (f(), ToolCall("g", {"x": 1})), "called g"),
        ({"never_calls": [{"tool": "f", "args": {"x": 1}}]}, (f(x=2),), None),
        ({"never_calls": [{"tool": "f", "args": {"x": 1}}]}, (f(y=1),), None),
        ({"never_calls": [{"tool": "f", "args": {"x": 1}}]}, (f(x=1, y=2),), "called f"),
        ({"never_calls": [{"tool": "f", "args": {"x": 1}}]}, (f(x=2), f(x=1)), "called f"),
        ({"max_calls": 1}, (G,), None),
        ({"max_calls": 1}, (G, G), "too many calls"),
        ({"max_calls": 0}, (G,), "too many calls"),
    ],
)
def test_checks_on_what_an_agent_did(expect, calls, reason):
    assert grade(expect, *calls).reason == reason


def test_a_conversation_fails_at_its_first_wrong_turn_and_what_it_forbids_holds_in_all():
    turns = (
        Turn(input="a", expect={"contains": "WHICH"}),
        Turn(input="b", expect={"tool": "f", "args": {"x": 1}}),
    )
    case = Case(id="c", turns=turns, expect={"not_contains": "idiot", "max_calls": 1, "ignore_case": True})

    def fault(*answers):
        reply = Reply(answers[-1].text, sum((answer.calls for answer in answers), ()), turns=answers)
        found = first_fault(parts_of(case, reply, expectations_of(case)), 5)
        return found and (found[0].reason, found[1], wrong_argument(case, reply))

    right = Reply(calls=(f(x=1),))
    assert fault(Reply("Which?"), right) is None
    assert fault(Reply("No."), Reply()) == ("wrong text", 1, None)
    assert fault(Reply("Which, Idiot?"), right) == ("forbidden text", 1, None)
    assert fault(Reply("Which?", (G,)), right) == ("too many calls", None, None)
    reason, turn, wrong = fault(Reply("Which?", (G,)), Reply(calls=(f(x=2),)))
    assert (reason, turn, wrong.call) == ("wrong arguments", 2, 1)
