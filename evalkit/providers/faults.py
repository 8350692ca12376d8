"""Sorts each fault to one of three sides: the model's behaviour, an outage, or the set-up."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from evalkit.errors import ProviderError, SetupError
from evalkit.providers.base import Misbehaved, Rejected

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
