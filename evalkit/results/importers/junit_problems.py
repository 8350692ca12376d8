"""What a JUnit failure or error means, in the words of each test runner."""

import re
from typing import NamedTuple

from evalkit.results.importers.attempts import Ending, ending_of_fault, is_outside_fault

_EXCEPTION = re.compile(r'(?:[\w$]{1,80}(?:\.|::|\\)){0,12}(\w{1,80})(?: ?:|"?$)')
_IN_FIXTURE = re.compile(r'failed on \w+ with "')
_ASSERTION = re.compile(r"Assert|Expectation|Comparison|MultipleFailures|^Failed$")
_ASSERTION_WORDS = re.compile(r"(Error: )?(\x1b\[\d+m)*(assert|expect|Expect)|contains \d+ failed subtest")
_OWN_TIME_LIMIT = re.compile(
    r"Failed: Timeout|Exceeded timeout of \d+|(Test|test) (timed out|timeout of)|Timeout of \d+ms exceeded"
    r"|\(\) timed out after"
)
_CAUSED_BY = re.compile(r"^Caused by: ([\w.$]{1,300}):?(.*)", re.MULTILINE)
_PYTHONS_CAUSE = re.compile(r"^(?:E +| *\| )?([\w.]{1,300}(?:Error|Exception|Timeout)):(.*)", re.MULTILINE)
_NODES_CAUSE = re.compile(r"^ {0,20}cause: (\w{1,80})(?: \[\w+])?: (.*)", re.MULTILINE)
"""Node's own test runner gives every failure one type, and the exception only here."""
_STACK = re.compile(r"^[ \t]+at \S", re.MULTILINE)
_HEAD_OF_STACK = re.compile(r"^ {0,20}([\w.]{0,300}(?:Error|Exception))(?: \[\w+])?: (.*)", re.MULTILINE)
"""Mocha, Playwright and MSTest open with other words, and name the exception only here."""
_GO_LOG = re.compile(r"^[ \t]+[\w.-]{1,200}\.go:\d+:(?: |$)", re.MULTILINE)
_GO_PANIC = re.compile(r"^(?:panic|fatal error): (.*)(?:\n.*){1,50}?\ngoroutine \d+ ", re.MULTILINE)
_GO_UNWANTED_ERROR = re.compile(
    r"Received unexpected error:|(?i:(?:expected|want) (?:no|nil) err(?:or)?\W+(?:but )?got)"
)
_GO_COMPARISON = re.compile(r"Error Trace:|\bwant(ed)?\b(?!:? <?nil)")
# Runners give these words as a test's status, or as the name of an element inside it.
_WORDS_OF_TAG = {
    "failure": "failure fail failed",
    "error": "error errored broken aborted blocked cancelled inconclusive interrupted timedout timeout",
    "skipped": "skipped skip disabled notrun not_run untested suppressed ignored pending todo",
}
TAG_OF_WORD = {word: tag for tag, words in _WORDS_OF_TAG.items() for word in words.split()}


class Problem(NamedTuple):
    """A `failure`, `error` or `skipped` element, or a `rerun`, of which pytest keeps nothing."""

    tag: str
    type: str = ""
    message: str = ""
    text: str = ""

    @property
    def is_gos(self) -> bool:
        """Go's reporters give every failure this one message."""
        return self.message == "Failed"

    @property
    def is_gos_panic(self) -> bool:
        return self.is_gos and _GO_PANIC.search(self.text) is not None


def ending_of(problem: Problem) -> Ending:
    """By what was raised. Test runners do not agree on what is a `failure` and what is an `error`."""
    detail = problem.text.strip() or problem.message
    if problem.tag == "skipped":
        return Ending("fail" if problem.type == "pytest.xfail" else "skip", "expected failure", detail)
    if problem.tag == "rerun":
        return Ending("fail", "failed, and was run again")
    if problem.is_gos and (ending := gos_ending(detail)):
        return ending
    if problem.type == "cancelledByParent":  # Node's word for a test whose hook or parent gave out
        return Ending("error", "cancelled", detail)
    said = (problem.message or problem.text).strip().partition("\n")[0][:400]
    if said.startswith("Traceback (most recent call last)"):
        said = next((line for line in reversed(detail.splitlines()) if _EXCEPTION.match(line)), said)[:400]
    if in_fixture := _IN_FIXTURE.match(said):
        said = said[in_fixture.end() :]
    if problem.type == "testCodeFailure":
        raised, said = next(iter(_NODES_CAUSE.findall(detail)), ("", said))
        problem = problem._replace(type=raised)
    # pytest opens the message with the exception's type; most other tools have an attribute for it.
    named = _EXCEPTION.match("" if problem.type in TAG_OF_WORD else problem.type) or _EXCEPTION.match(said)
    exception = named[1] if named else ""
    if _OWN_TIME_LIMIT.search(said):
        return Ending("fail", "timed out", detail)
    if not (exception.endswith(("Error", "Exception")) or _is_a_check(exception, said)):
        exception, said = _head_of_stack(problem) or (exception, said)
    failed_check = Ending("fail", "failed assertion", detail)
    if _is_a_check(exception, said):
        return failed_check
    if in_fixture:
        return Ending("error", exception or "error", detail)
    for name, words in [(exception, said), *_causes(exception, detail)[:8]]:
        if is_outside_fault(name, words):
            return ending_of_fault(name, words)._replace(detail=detail)
    is_exception = exception.endswith(("Error", "Exception", "panic")) or (
        problem.tag == "error" and exception[:1].isupper() and (":" in said or "." in problem.type)
    )
    if is_exception:
        return ending_of_fault(exception, said)._replace(detail=detail)
    return Ending("error", "error", detail) if problem.tag == "error" else failed_check


def _is_a_check(exception: str, said: str) -> bool:
    return bool(_ASSERTION.search(exception) or _ASSERTION_WORDS.match(said))


def _head_of_stack(problem: Problem) -> tuple[str, str] | None:
    """The exception and its words, where the runner's own words come first."""
    whole = f"{problem.message}\n{problem.text}"
    stack = _STACK.search(whole)
    heads = _HEAD_OF_STACK.findall(whole, 0, stack.start()) if stack else []
    # An assertion's message may quote a reply that looks like an exception.
    checks = [head for head in heads if _is_a_check(*head)]
    return next(((name.rpartition(".")[2], words[:400]) for name, words in checks + heads), None)


def gos_ending(log: str) -> Ending | None:
    """Go has no exceptions. A test stops at the error that it cannot go on from, so that is logged last."""
    if panic := _GO_PANIC.search(log):
        said = panic[1]
        own = Ending("fail", "timed out" if _OWN_TIME_LIMIT.search(said) else "crashed: panic", log)
    elif logged := _GO_LOG.split(log)[1:]:
        said, own = _GO_UNWANTED_ERROR.split(logged[-1])[-1], Ending("fail", "failed assertion", log)
    else:
        return None
    # What is in quotes may be the agent's reply.
    said = re.sub(r'"(?:[^"\\]|\\.)*"', '""', said.lstrip(": \t\n").partition("\n")[0][:2000])
    if _GO_COMPARISON.search(said) or not is_outside_fault("", said):
        return own
    return ending_of_fault("", said)._replace(detail=log)


def _causes(exception: str, trace: str) -> list[tuple[str, str]]:
    """What Java lists below an exception, and Python above it or inside its group."""
    above = trace if exception == "ExceptionGroup" else trace.rpartition("was the direct cause of")[0]
    found = _CAUSED_BY.findall(trace) + _PYTHONS_CAUSE.findall(above)
    return [] if any(_ASSERTION.search(name) for name, _ in found) else found
