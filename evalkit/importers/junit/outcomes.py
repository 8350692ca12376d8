"""Tells a wrong answer from an outage, where all that is left of an exception is its name and message."""

import re

from evalkit.importers.junit.elements import Problem
from evalkit.importers.scores import Result

_EXCEPTION = re.compile(r'(?:failed on \w+ with ")?(?:[\w$]{1,80}\.){0,12}(\w{1,80})(?::|"?$)')
_ASSERTION = re.compile(r"Assert|Expectation|Comparison|^Failed$")
# From Python's standard library, httpx, requests, aiohttp, botocore, Java, and the model vendors' SDKs.
_OUTAGE = re.compile(
    r"Connect(ion|or)?(Refused|Reset|Aborted|Closed)?(Error|Exception)$|Disconnected|Timeout(Error|Exception)?$"
    r"|RateLimit|Throttling|TooManyRequests|ResourceExhausted|DeadlineExceeded|Overloaded|ServiceUnavailable"
    r"|ServerError$|BadGateway|^(Provider|Authentication|PermissionDenied|Network|Proxy|SSL|URL)Error$"
    r"|^(RemoteProtocolError|ReadError|ChunkedEncodingError|IncompleteRead|gaierror)$"
)
_HTTP_ERROR = re.compile(r"^(HTTP|API|Client|Model)\w*(Error|Exception)$")
_OUTAGE_STATUS = re.compile(r"\b(40[138]|429|5\d\d)\b")


def outcome_of(problem: Problem | None) -> tuple[Result, str]:
    """The outcome and its reason."""
    if problem is None:
        return "pass", ""
    if problem.tag == "skipped":
        return ("fail", "expected failure") if problem.type == "pytest.xfail" else ("skip", "")
    said = (problem.message or problem.text).strip().partition("\n")[0][:400]
    exception = _exception_name(problem.type, said)
    if _ASSERTION.search(exception) or re.match(r'(failed on \w+ with ")?assert ', said):
        return "fail", "timed out" if said.startswith("Failed: Timeout") else "failed assertion"
    is_outage = _OUTAGE.search(exception) or (
        _HTTP_ERROR.match(exception) and _OUTAGE_STATUS.search(said[:120])
    )
    if is_outage or problem.tag == "error":
        return "error", exception or "error"
    return "fail", f"crashed: {exception}" if exception.endswith(
        ("Error", "Exception")
    ) else "failed assertion"


def _exception_name(declared: str, said: str) -> str:
    """pytest opens the message with the exception's type; most other tools have an attribute for it."""
    match = _EXCEPTION.match(declared) or _EXCEPTION.match(said)
    return match[1] if match else ""
