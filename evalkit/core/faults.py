"""Sorts each fault to one of three sides: the agent's behaviour, an outage, or the set-up."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.secrets import Scrubber
from evalkit.core.user_code import user_traceback

# By name, so that no SDK need be imported. Each is a base class in the standard library, in the OpenAI and
# Anthropic SDKs, or in httpx, requests, aiohttp or botocore.
_CONNECTION_ERRORS = {
    *("ConnectionError", "TimeoutError", "gaierror", "URLError", "IncompleteRead", "APIConnectionError"),
    *("NetworkError", "TimeoutException", "RemoteProtocolError", "Timeout", "ChunkedEncodingError"),
    *("ClientConnectionError", "ClientPayloadError", "HTTPClientError"),
}
_MOST_CAUSES = 8


class Misbehaved(Exception):
    """The agent's own doing left no reply to grade. The trial fails, and is never retried."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


class Rejected(Misbehaved):
    """The API turned the request down. That fails one case, but is a set-up fault if it befalls them all."""


class TimedOut(ProviderError):
    """No answer came within the config's `timeout`."""


Fault = Misbehaved | ProviderError | SetupError

REJECTED = "request rejected"
"""The reason for a rejection that names no cause particular to the case."""

_SEARCHED = 20_000
# Servers agree on no error format, so causes are told by the codes and phrases anywhere in the body.
_SPENT_QUOTA = re.compile(
    "insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|billing_not_active"
    "|billing_hard_limit|credit balance is too low|reached your specified (workspace )?api usage limits"
    "|requestsperday"
)
_UNPARSED_CALL = re.compile(
    "error parsing tool call|failed to parse (input|tool call)|tool_use_failed|malformed_function_call"
)
_TOO_LONG = re.compile(
    "context[ _](length|size|window)|(prompt|input) is too long|request_too_large|string_above_max_length"
)
_FILTERED = re.compile("content[ _](filter|policy|management)|invalid_prompt|_policy|moderation|flagged")
_CURES = {
    401: "The key was refused. Check the variable that `api_key_env` names.",
    403: "Access was refused. Check that the key may use this model.",
    404: "The model or the address is unknown. Check `model`, and `base_url` (which often ends in /v1).",
    405: "The address takes no such request. Check `base_url` and `provider`.",
    407: "The proxy refused the request. Check the credentials in HTTPS_PROXY or HTTP_PROXY.",
    410: "The model or the address has been retired. Check `model` and `base_url`.",
}


def sort_fault(status: int, body: str, headers: Mapping[str, str] | None = None) -> Fault:
    """The exception for a response that holds no answer. An error inside a 200 comes here too."""
    said = f"HTTP {status}: {_message(body)}"
    text = body[:_SEARCHED].lower()
    if status == 200 and "error" not in text:  # a stray page's words, or the model's, name no cause
        text = ""
    if status == 402 or _SPENT_QUOTA.search(text):
        return SetupError(f"The quota or credit is spent. Add credit, or raise the spend limit. {said}")
    if _UNPARSED_CALL.search(text):
        return Misbehaved("malformed arguments", said)
    if status in (200, 400, 403, 422) and _FILTERED.search(text):
        return Rejected("content filter", said)
    if status == 413 or (status in (200, 400, 422, 500) and _TOO_LONG.search(text)):
        return Rejected("context too long", said)
    if status in _CURES:
        return SetupError(f"{_CURES[status]} {said}")
    if 400 <= status < 500 and status not in (408, 409, 425, 429, 499):
        return Rejected(REJECTED, said)
    if status == 200 and re.search(r'rate_limit|"code": ?429', text):
        status = 429
    return ProviderError(said, status=status, retry_after=retry_after(headers or {}))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait, given in milliseconds, in seconds or as a date."""
    named = {name.lower(): value for name, value in headers.items()}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(named[name]) / per_second) >= 0:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(0, parsedate_to_datetime(named["retry-after"]).timestamp() - time.time())
    return None


def _message(body: str) -> str:
    """The sentence in an error body, with its code; or the body itself."""
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        parsed = json.loads(body)
        error = (parsed[0] if isinstance(parsed, list) else parsed)["error"]
        if isinstance(error, str):
            return error
        message, code = str(error["message"]), error.get("code") or error.get("type")
        return f"{message} ({code})" if isinstance(code, str) else message
    return body.strip() or "no message"


def sort_exception(error: BaseException) -> Fault:
    """A fault of our own types, which any executor can pickle, and free of this process's secrets."""
    scrub = Scrubber().text
    for cause in _causes(error):
        said = scrub(f"{type(cause).__name__}: {_words_of(cause)}")
        if isinstance(cause, ProviderError):
            return ProviderError(scrub(_words_of(cause)), status=cause.status, retry_after=cause.retry_after)
        if isinstance(cause, SetupError):
            return SetupError(scrub(_words_of(cause)))
        if status := _status(cause):
            return sort_fault(status, said + scrub(_body(cause, said)), _headers(cause))
        if any(base.__name__ in _CONNECTION_ERRORS for base in type(cause).__mro__):
            return ProviderError(said)
    return Misbehaved(f"crashed: {type(error).__name__}", scrub(user_traceback(error)))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The exception and what it was raised `from`. Frameworks and task groups wrap an SDK's errors."""
    for _ in range(_MOST_CAUSES):
        if error is None:
            return
        yield error
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__


def _status(error: BaseException) -> int | None:
    response = _attribute(error, "response")
    found = [_attribute(error, name) for name in ("status_code", "status", "code")]
    found.append(_attribute(response, "status_code"))
    if isinstance(response, dict):  # botocore
        found.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    if found[0] == 200:  # an error event in a stream
        return 200
    return next((int(code) for code in found if isinstance(code, int) and 400 <= code < 600), None)


def _body(error: BaseException, said: str) -> str:
    """The server's words, where the exception's message leaves them out."""
    body = _attribute(error, "body")
    if isinstance(body, dict | list):
        return "" if repr(body) in said else f" {json.dumps(body, default=str)}"
    text = _attribute(_attribute(error, "response"), "text")
    return f" {text}" if isinstance(text, str) and text not in said else ""


def _headers(error: BaseException) -> Mapping[str, str]:
    headers = _attribute(_attribute(error, "response"), "headers") or _attribute(error, "headers")
    items = _attribute(headers, "items")
    return {str(name): str(value) for name, value in items()} if callable(items) else {}


def _attribute(owner: object, name: str) -> object:
    with suppress(Exception):  # a property may raise anything, as httpx's `text` does on an unread stream
        return getattr(owner, name)
    return None


def _words_of(error: BaseException) -> str:
    with suppress(Exception):
        return str(error)
    return ""
