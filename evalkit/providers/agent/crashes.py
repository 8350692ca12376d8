"""Tells an agent's crash from an outage or a set-up fault that its SDK let through."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress

from evalkit.errors import ProviderError, SetupError
from evalkit.providers.base import Misbehaved
from evalkit.providers.faults import Fault, sort_fault
from evalkit.secrets import Scrubber
from evalkit.user_code import user_traceback

# By name, so that no SDK need be imported. Each is a base class in the standard library, in the OpenAI and
# Anthropic SDKs, or in httpx, requests, aiohttp or botocore.
_CONNECTION_ERRORS = {
    *("ConnectionError", "TimeoutError", "gaierror", "URLError", "IncompleteRead", "APIConnectionError"),
    *("NetworkError", "TimeoutException", "RemoteProtocolError", "Timeout", "ChunkedEncodingError"),
    *("ClientConnectionError", "ClientPayloadError", "HTTPClientError"),
}
_MOST_CAUSES = 8


def sort_exception(error: BaseException) -> Fault:
    """A fault of our own types, which any executor can pickle, and free of this process's secrets."""
    scrub = Scrubber().text
    for cause in _causes(error):
        said = scrub(f"{type(cause).__name__}: {_message(cause)}")
        if isinstance(cause, ProviderError):
            return ProviderError(scrub(_message(cause)), status=cause.status, retry_after=cause.retry_after)
        if isinstance(cause, SetupError):
            return SetupError(scrub(_message(cause)))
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


def _message(error: BaseException) -> str:
    with suppress(Exception):
        return str(error)
    return ""
