"""What a case's `expect` means: typed parts, all of which a reply has to meet, and their plain words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from evalkit.core.cases import Case
from evalkit.core.errors import SetupError
from evalkit.core.user_code import split_spec
from evalkit.suite.expectations import calls, texts
from evalkit.suite.expectations.calls import ExactCalls, ExpectedCall, IncludesCalls
from evalkit.suite.expectations.patterns import Check, ExpectError, as_json, listed, refuse_unknown
from evalkit.suite.expectations.rubrics import Rubric, parse_rubrics

C = TypeVar("C", bound=Check)


def _parse_schemas(expect: dict[str, Any], key: str) -> Sequence[Check]:
    from evalkit.suite.expectations.schemas import parse_schema

    return [parse_schema(schema) for schema in listed(expect[key]) or [None]]


CHECKS: dict[str, Callable[[dict[str, Any], str], Sequence[Check]]] = {
    "never_calls": calls.parse_never_calls,
    "tool": calls.parse_exact_calls,
    "calls": calls.parse_exact_calls,
    "includes_calls": calls.parse_includes_calls,
    "max_calls": calls.parse_max_calls,
    **dict.fromkeys(("not_contains", "not_regex", "equals", "contains", "regex"), texts.parse_texts),
    "schema": _parse_schemas,
}
"""Each key of `expect` that evalkit checks by itself, with its reader, in the order in which they run."""

_COMPANIONS = {"args": ("tool",), "ordered": ("calls", "includes_calls"), "with": ("grader",)}
FLAG_KEYS = ("ordered", "ignore_case")
EXPECT_KEYS = (*CHECKS, "grader", "judge", *_COMPANIONS, "ignore_case")

_REPLACED = ("tool", "args", "calls", "equals", "max_calls", *FLAG_KEYS)
"""Keys that cannot hold with two values at once."""
_EXAMPLES = '{"tool": "track_order", "args": {"order_id": "A1001"}} or {"contains": "30 days"}'


@dataclass(frozen=True, slots=True)
class UserGrader:
    spec: str
    """`module:function`."""
    options: dict[str, Any] = field(default_factory=dict)
    """Its keyword arguments."""

    def __str__(self) -> str:
        return f"a reply that {self.spec} accepts" + f" with {as_json(self.options)}" * bool(self.options)


@dataclass(frozen=True, slots=True)
class Expectation:
    """Its three parts run in this order, which is that of their cost."""

    checks: tuple[Check, ...] = ()
    graders: tuple[UserGrader, ...] = ()
    rubrics: tuple[Rubric, ...] = ()

    def of_type(self, kind: type[C]) -> list[C]:
        return [check for check in self.checks if isinstance(check, kind)]

    @property
    def calls(self) -> tuple[ExpectedCall, ...] | None:
        """All the calls of a right reply: empty where none is right, and None where it may make others."""
        return next((check.calls for check in self.of_type(ExactCalls)), None)

    @property
    def needed_calls(self) -> tuple[ExpectedCall, ...]:
        """Calls without which no reply passes."""
        return self.calls or next((check.calls for check in self.of_type(IncludesCalls)), ())


def parse_expect(raw: object) -> Expectation:
    """Give an `expect` its meaning.

    Raises:
        ExpectError: It has none.
    """
    if not isinstance(raw, dict) or not raw:
        raise ExpectError(f"'expect' should be an object such as {_EXAMPLES}.")
    expectation = parse_partial_expect(raw)
    if expectation == Expectation():
        raise ExpectError(f"'expect' holds no check. Add one, such as {_EXAMPLES}.")
    return expectation


def parse_partial_expect(raw: dict[str, Any]) -> Expectation:
    """As `parse_expect`, where other checks stand beside it, so that it may hold none."""
    refuse_unknown(raw, EXPECT_KEYS, ("expect",))
    for key, owners in _COMPANIONS.items():
        if key in raw and not any(owner in raw for owner in owners):
            raise ExpectError(f"'expect.{key}' goes with '{owners[0]}', which is missing. Add it.")
    for key in FLAG_KEYS:
        if not isinstance(raw.get(key, False), bool):
            raise ExpectError(f"'expect.{key}' should be true or false.")
    checks = [check for key, parse in CHECKS.items() if key in raw for check in parse(raw, key)]
    rubrics = parse_rubrics(raw["judge"]) if "judge" in raw else ()
    return Expectation(tuple(checks), tuple(map(_grader, _graders(raw))), rubrics)


def expectations_of(case: Case) -> dict[int | None, Expectation]:
    """By turn, from 1, and then under None for the whole reply. A turn takes on its case's `ignore_case`."""
    if not case.turns:
        return {None: parse_expect(case.expect)}
    if not isinstance(whole := {} if case.expect is None else case.expect, dict):
        raise ExpectError(f"'expect' should be an object such as {_EXAMPLES}.")
    inherited = {key: whole[key] for key in whole if key == "ignore_case"}
    found: dict[int | None, Expectation] = {}
    for number, turn in enumerate(case.turns, 1):
        try:
            if turn.expect is not None:
                own = isinstance(turn.expect, dict) and turn.expect
                found[number] = parse_expect(inherited | own if own else turn.expect)
        except ExpectError as error:
            raise ExpectError(f"turn {number}: {error}") from None
    return found | {None: parse_partial_expect(whole) if found else parse_expect(case.expect)}


def with_shared(own: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
    """A case's `expect` with the config's added. Where both cannot hold, the case's own stands."""
    if "tool" in own or "calls" in own:
        shared = {key: shared[key] for key in shared if key not in ("tool", "args", "calls")}
    merged = shared | own
    if "grader" in own and "grader" in shared:
        merged.pop("with", None)
        own, shared = (expect | {"grader": _graders(expect)} for expect in (own, shared))
    both = [key for key in own if key in shared and key not in (*_REPLACED, "with")]
    for key in both:
        merged[key] = listed(own[key]) + [
            item for item in listed(shared[key]) if item not in listed(own[key])
        ]
    return merged


def _graders(raw: dict[str, Any]) -> list[Any]:
    """Each as an object of `grader` and `with`."""
    if "grader" not in raw:
        return []
    options = {"with": raw["with"]} if "with" in raw else {}
    return [
        options | (item if isinstance(item, dict) else {"grader": item})
        for item in listed(raw["grader"]) or [None]
    ]


def _grader(raw: dict[str, Any]) -> UserGrader:
    refuse_unknown(raw, ("grader", "with"), ("expect", "grader"))
    try:
        split_spec(spec := str(raw.get("grader")))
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
    notes = map(str, (*expectation.checks, *expectation.graders, *expectation.rubrics))
    return Description(expectation.calls or (), tuple(filter(None, notes)))
