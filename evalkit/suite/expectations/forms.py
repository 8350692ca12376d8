"""What a case's `expect` means: typed parts, all of which a reply has to meet, and their plain words."""

from dataclasses import dataclass, field
from typing import Any

from evalkit.core.errors import SetupError
from evalkit.core.reading import suggest
from evalkit.core.trials import ToolCall
from evalkit.core.user_code import split_spec
from evalkit.suite.expectations.arguments import parse_arguments
from evalkit.suite.expectations.patterns import ExpectError, Fields, Path, Pattern, as_json, spell_path
from evalkit.suite.expectations.texts import TextCheck, parse_text_checks

_TEXT_KEYS = ("equals", "contains", "regex")
_CHECKS = ("tool", "calls", *_TEXT_KEYS, "schema", "grader")
_COMPANIONS = {"args": "tool", "ordered": "calls", "with": "grader"}
_OTHER_TOOLS_WORDS = {"name": "tool", "function": "tool", "arguments": "args", "tool_calls": "calls"}
_EXAMPLES = '{"tool": "track_order", "args": {"order_id": "A1001"}} or {"contains": "30 days"}'

EXPECT_KEYS = (*_CHECKS, *_COMPANIONS)


@dataclass(frozen=True, slots=True)
class ExpectedCall:
    tool: str
    args: Pattern

    def example(self) -> ToolCall:
        """One right call."""
        args = self.args.example()
        return ToolCall(self.tool, args if isinstance(args, dict) else {})

    def __str__(self) -> str:
        return f"{self.tool}({'' if self.args == Fields({}) else self.args})"


@dataclass(frozen=True, slots=True)
class UserGrader:
    spec: str
    """`module:function`."""
    options: dict[str, Any] = field(default_factory=dict)
    """Its keyword arguments."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Expectation:
    calls: tuple[ExpectedCall, ...] | None = None
    """Empty where no call is right, and None where calls are not judged."""
    ordered: bool = False
    texts: tuple[TextCheck, ...] = ()
    grader: UserGrader | None = None


def parse_expect(raw: object) -> Expectation:
    """Give an `expect` its meaning.

    Raises:
        ExpectError: It has none.
    """
    if not isinstance(raw, dict) or not raw:
        raise ExpectError(f"'expect' should be an object such as {_EXAMPLES}.")
    _refuse_unknown(raw, EXPECT_KEYS, ("expect",))
    for key, owner in _COMPANIONS.items():
        if key in raw and owner not in raw:
            raise ExpectError(f"'expect.{key}' goes with '{owner}', which is missing. Add it.")
    if not isinstance(ordered := raw.get("ordered", False), bool):
        raise ExpectError("'expect.ordered' should be true or false.")
    return Expectation(calls=_calls(raw), ordered=ordered, texts=_texts(raw), grader=_grader(raw))


def _refuse_unknown(raw: dict[str, Any], known: tuple[str, ...], path: Path) -> None:
    for key in raw:
        if key not in known:
            cure = suggest(_OTHER_TOOLS_WORDS.get(key, key), known)
            raise ExpectError(f"unknown key '{spell_path((*path, key))}'. {cure}")


def _calls(raw: dict[str, Any]) -> tuple[ExpectedCall, ...] | None:
    if "tool" in raw and "calls" in raw:
        raise ExpectError("'expect' has both 'tool' and 'calls'. List every call under 'calls'.")
    if "tool" in raw:
        return (_call(raw, ("expect",)),)
    if "calls" not in raw:
        return None
    if not isinstance(calls := raw["calls"], list) or not all(isinstance(call, dict) for call in calls):
        raise ExpectError(
            '\'expect.calls\' should be a list of {"tool": ..., "args": ...}, or [] for no call.'
        )
    for position, call in enumerate(calls):
        _refuse_unknown(call, ("tool", "args"), ("expect", "calls", position))
    return tuple(_call(call, ("expect", "calls", position)) for position, call in enumerate(calls))


def _call(raw: dict[str, Any], path: Path) -> ExpectedCall:
    if not isinstance(tool := raw.get("tool"), str) or not tool.strip():
        cure = 'Where no call is right, expect {"calls": []}.'
        raise ExpectError(f"'{spell_path((*path, 'tool'))}' should be a tool's name. {cure}")
    args = raw.get("args")
    return ExpectedCall(tool.strip(), parse_arguments({} if args is None else args, (*path, "args")))


def _texts(raw: dict[str, Any]) -> tuple[TextCheck, ...]:
    checks = [check for key in _TEXT_KEYS if key in raw for check in parse_text_checks(key, raw[key])]
    if "schema" in raw:
        from evalkit.suite.expectations.schemas import parse_schema

        checks.append(parse_schema(raw["schema"]))
    return tuple(checks)


def _grader(raw: dict[str, Any]) -> UserGrader | None:
    if "grader" not in raw:
        return None
    try:
        split_spec(spec := str(raw["grader"]))
    except SetupError:
        raise ExpectError("'expect.grader' should be module:function, such as 'checks:is_polite'.") from None
    if not isinstance(options := raw.get("with", {}), dict):
        raise ExpectError("'expect.with' should be an object: the grader's keyword arguments.")
    return UserGrader(spec, options)


@dataclass(frozen=True, slots=True)
class Description:
    """What a case expects. As text it is the calls, then the notes, a line each. Nothing in it is escaped."""

    calls: tuple[ExpectedCall, ...] = ()
    """Each has a `tool`, and `args` that read as JSON when made text; `example()` gives one right call."""
    notes: tuple[str, ...] = ()
    """Such as `in any order`, `no tool call` or `text containing "30 days"`."""

    def __str__(self) -> str:
        return "\n".join([*map(str, self.calls), *self.notes])


def describe(expect: object) -> Description:
    """Never fails: a case without an `expect` gets no words, and another tool's is shown as it is."""
    if expect is None:
        return Description()
    try:
        expectation = parse_expect(expect)
    except ExpectError:
        return Description(notes=(as_json(expect),))
    return Description(expectation.calls or (), _notes(expectation))


def _notes(expectation: Expectation) -> tuple[str, ...]:
    notes = []
    if expectation.calls == ():
        notes.append("no tool call")
    elif expectation.calls and len(expectation.calls) > 1:
        notes.append("in this order" if expectation.ordered else "in any order")
    notes += map(str, expectation.texts)
    if grader := expectation.grader:
        notes.append(
            f"a reply that {grader.spec} accepts" + f" with {as_json(grader.options)}" * bool(grader.options)
        )
    return tuple(notes)
