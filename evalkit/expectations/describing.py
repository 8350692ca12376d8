"""Puts any `expect` in plain words, for a report."""

from dataclasses import dataclass

from evalkit.expectations.forms import Expectation, ExpectedCall, parse_expect
from evalkit.expectations.patterns import ExpectError, as_json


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
