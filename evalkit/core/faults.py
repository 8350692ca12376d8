"""Sorts each fault to one of three sides: the agent's behaviour, an outage, or the set-up.

A fault comes as an HTTP response, as an exception, or as the words that another tool's log kept of one.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from evalkit.core import limits
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.secrets import Scrubber
from evalkit.core.user_code import user_traceback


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
TIMED_OUT = "timed out"

_SEARCHED = 20_000
_MOST_CAUSES = 8

# Servers agree on no error format, so causes are told by the codes and phrases anywhere in the body.
_SPENT_QUOTA = re.compile(
    "insufficient_quota|credit_balance_exhausted|(spend|organization_usage)_limit_(exceeded|reached)"
    "|billing_(not_active|hard_limit)|credit balance is too low|reached your specified (workspace )?api usage"
    "|requestsperday|budget_?exceeded|exceeded_?budget|budget has been exceeded|crossed budget"
)
_PASSING_402 = re.compile(r"in[ _-]flight|temporar|(try|retry) again (in|later|shortly)|retry (in|after)")
_BAD_KEY = re.compile(
    "api_key_invalid|api key not valid|api key expired|incorrect api key|invalid_api_key|expired_?(key|token)"
)
_NO_KEY = re.compile(
    r"api[_ ]key.{0,30} (must be set|is (missing|not set))|missing (credentials|\w* ?api[_ ]key)"
    r"|(set the `?|did not find |^(keyerror[:( ]+)?['\"]+)\w+_api_key|could not resolve authentication method"
    "|unable to locate credentials|default credentials were not found"
)
"""What SDKs, and `os.environ`, raise before they send anything. A fork's pull request has no secrets."""
_UNKNOWN_MODEL = re.compile(
    "model_(not_found|decommissioned)|invalid model name|is not a valid model id|no healthy deployments"
)
_UPSTREAM_OUTAGE = re.compile("(rate_?limit)_?(error|exceeded)|overloaded_error|throttlingexception")
"""A gateway may pass its vendor's fault on under a 400."""
_UNPARSED_CALL = re.compile(
    "error parsing tool call|failed to parse (input|tool call)|tool_use_failed|malformed_function_call"
)
_TOO_LONG = re.compile(
    "context[ _]?(length|size|window)|(prompt|input) is too long|request_too_large|string_above_max_length"
)
_FILTERED = re.compile(
    "content[ _]?(filter|policy|management)|invalid_prompt|_policy|moderation|flagged|prohibited_content"
)
_CURES = {
    401: "The key was refused. Check its variable, which `api_key_env` or `headers` may name.",
    403: "Access was refused. Check that the key may use this model.",
    404: "The model or the address is unknown. Check `model`, and `base_url` (which often ends in /v1).",
    405: "The address takes no such request. Check `base_url` and `provider`.",
    407: "The proxy refused the request. Check the credentials in HTTPS_PROXY or HTTP_PROXY.",
    410: "The model or the address has been retired. Check `model` and `base_url`.",
}

# Types go by name, so that no SDK need be imported, and a log's record of one reads the same. They are those
# of Python's standard library, httpx, requests, aiohttp, botocore, Java, Ruby and the vendors' SDKs.
_STATUS_OF_TYPE = {
    429: re.compile("RateLimit|Throttling|TooManyRequests|ResourceExhausted"),
    503: re.compile("Overloaded|ServiceUnavailable|Server(Error|Exception)$|BadGateway|DeadlineExceeded"),
    401: re.compile("^(Authentication(Error|Exception)|Unauthenticated|UnauthorizedException)$"),
    403: re.compile("^PermissionDenied(Error|Exception)?$"),
    402: re.compile("^BudgetExceededError$"),
    400: re.compile("^(BadRequest|ContextWindowExceeded|ContentPolicyViolation)(Error|Exception)$"),
}
_CONNECTION_TYPE = re.compile(
    r"Connect(ion|or)?(Refused|Reset|Aborted|Closed)?(Error|Exception)$|Disconnected|Timeout(Error|Exception)?$"
    r"|^(Provider|Network|Proxy|SSL|URL|(Remote)?Protocol|Read|Write|ChunkedEncoding|ClientPayload)Error$"
    r"|^(HTTPClient|MaxRetry|ServiceRequest|SSLCertVerification)Error$"
    r"|^(IncompleteRead|gaierror|UnknownHostException|Socket(Error|Exception)|ConnectionFailed)$"
    r"|^E(CONN(REFUSED|RESET|ABORTED)|TIMEDOUT|HOSTUNREACH|NETUNREACH)$"
)
_CARRIER_TYPE = re.compile(
    r"(|Runtime|OS|IO|Fetch|Axios|Completion|Execution|TaskCanceled|\w*(HTTP|Http|API|Api|Client|Model|Status|Response"
    r"|Request|Retry|Agent|SDK|AI|Ai|Anthropic|Ollama|LLM)\w*)(Error|Exception)|"
)
"""Types that say nothing themselves, so that their message is read. A `KeyError: 429` is no rate limit."""
_TYPE_NAME = re.compile(
    r"(?:[\w$]{1,80}\.){0,12}(\w{0,80}(?:Error|Exception|Timeout|Exhausted|Exceeded|Unavailable|gaierror))"
    r"(?:[(:>]|$| \[)"
)
_WRAPPED_TYPE = re.compile(r"(?:raised |[Cc]aused by:? |Last error: )" + _TYPE_NAME.pattern)
_QUOTED_SDK = re.compile(r"Error code: ([45]\d\d) - |An error occurred \((\w{1,80})\) when calling ")
"""The words of OpenAI's, Anthropic's and Amazon's SDKs, which mean the same under any type."""
_STATUS_IN_WORDS = re.compile(
    r"(?:^(?:\w*(?:Error|Exception)[:(] ?['\"]?)*(?=\d{3}(?: [A-Z{]| - | status|$)"
    # JavaScript's SDKs put the server's words straight after it. A plural there makes it a count.
    r"|(?:401|429|50[0234]|529) (?![a-z]+s\b)[a-z])"
    r'|(?:POST|GET) "[^"]*": '  # Go's SDKs
    r"|(?i:(?:error code|status(?:[ _]?code)?|api error|http(?:/[\d.]+)?(?: error)?|(?:client|server) error)"
    r"['\"]?[:= (]{1,3}['\"]?))([45]\d\d)\b"
)
_RATE_LIMIT_WORDS = re.compile(
    r"rate[ _-]?limit(ed|[ _]?(reached|exceeded|error)|\W*$)|too many requests|resource_exhausted"
)
_OUTAGE_WORDS = re.compile(
    r"\be(conn(refused|reset|aborted)|timedout|notfound|ai_again|hostunreach|netunreach)\b|socket hang up"
    r"|connection (error|refused|reset|timed out)|request timed out|dial tcp|i/o timeout|no such host"
    r"|overloaded|service unavailable|bad gateway|gateway time-?out|internal server error"
    r"|network is unreachable|fetch failed|context deadline exceeded|the server had an error"
    r"|upstream connect error|cannot connect to api|getaddrinfo|aborted due to timeout|client\.timeout"
    r"|read (operation )?timed out|name resolution|name or service not known|server disconnected"
    r"|connection attempts failed|remote end closed connection|max retries exceeded with url"
)


def too_large() -> Misbehaved:
    return Misbehaved(
        "reply too large", f"The reply is over the limit of {limits.REPLY_BYTES // limits.MB} MB."
    )


def sort_response(status: int, body: str, headers: Mapping[str, str] | None = None) -> Fault:
    """The fault of a response that holds no answer. An error inside a 200 comes here too."""
    said, wait = f"HTTP {status}: {_message(body)}", retry_after(headers or {})
    text = body[:_SEARCHED].lower()
    if status == 200 and "error" not in text:  # a stray page's words, or the model's, name no cause
        text = ""
    if status == 200 and (inner := re.search(r'"code": ?"?(40[12]|429)\b', text)):
        status = int(inner[1])
    if status == 402 and (wait is not None or _PASSING_402.search(text)):
        # OpenRouter holds credit back for the requests in flight, so fewer at once cures it.
        return ProviderError(said, status=429, retry_after=wait)
    if status in (402, 412) or _SPENT_QUOTA.search(text):  # the second is Portkey's
        return SetupError(f"The quota or credit is spent. Add credit, or raise the spend limit. {said}")
    if status in (200, 400) and _BAD_KEY.search(text):
        status = 401
    if status == 400 and _UNKNOWN_MODEL.search(text):
        status = 404
    if _UNPARSED_CALL.search(text):
        return Misbehaved("malformed arguments", said)
    if status in (200, 400, 403, 422) and _FILTERED.search(text):
        return Rejected("content filter", said)
    if status == 413 or (status in (200, 400, 422, 500) and _TOO_LONG.search(text)):
        return Rejected("context too long", said)
    if status in _CURES:
        return SetupError(f"{_CURES[status]} {said}")
    if status == 400 and (upstream := _UPSTREAM_OUTAGE.search(text)):
        status = 429 if upstream[1] else 503
    if status in (400, 422) and _OUTAGE_WORDS.search(said[:120].lower()):  # further on, it may quote the case
        status = 503
    if 400 <= status < 500 and status not in (408, 409, 424, 425, 429, 498, 499):
        return Rejected(REJECTED, said)
    if status == 200 and "rate_limit" in text:
        status = 429
    return ProviderError(said, status=status, retry_after=wait)


def sort_exception(error: BaseException) -> Fault:
    """A fault of our own types, which any executor can pickle, and free of this process's secrets."""
    scrub = Scrubber().text
    causes = [(cause, scrub(_words_of(cause))) for cause in _causes(error)]
    for cause, words in causes:
        said = f"{type(cause).__name__}: {words}"
        if isinstance(cause, ProviderError):
            return ProviderError(words, status=cause.status, retry_after=cause.retry_after)
        if isinstance(cause, SetupError):
            return SetupError(words)
        if status := _status(cause):
            return sort_response(status, said + scrub(_body(cause, said)), _headers(cause))
    for cause, words in causes:
        name = type(cause).__name__
        by_type = (_by_type(base.__name__, f"{name}: {words}") for base in type(cause).__mro__)
        if fault := next(filter(None, by_type), None) or _by_words(name, words):
            return fault
    return Misbehaved(f"crashed: {type(error).__name__}", scrub(user_traceback(error)))


def sort_logged(type_name: str, message: str, *, status: int | None = None) -> Fault:
    """The fault of an exception of which a log kept only words. Sort out failed assertions first.

    Args:
        type_name: Dotted or not. If it is empty, the message may open with it, as a `repr` does.
    """
    message = message.strip()[:_SEARCHED]
    opening = _TYPE_NAME.match(message)
    name = type_name.rpartition(".")[2][:100]
    if opening and _CARRIER_TYPE.fullmatch(name):
        name = opening[1]
    if status and 400 <= status < 600:
        return sort_response(status, message)
    fault = _by_type(name, message or name) or _by_words(name, message)
    return fault or Misbehaved(f"crashed: {name}" if name else "crashed", message)


def reason_of(fault: Fault) -> str:
    """A trial's short and countable reason. It fails if the fault is `Misbehaved`, and is else an error."""
    if isinstance(fault, Misbehaved):
        return fault.reason
    if isinstance(fault, SetupError):
        return "set-up fault"
    if isinstance(fault, TimedOut):
        return TIMED_OUT
    return "rate limited" if fault.status == 429 else "provider error"


def _by_type(name: str, said: str) -> Fault | None:
    for status, pattern in _STATUS_OF_TYPE.items():
        if pattern.search(name):
            return sort_response(status, said)
    return ProviderError(said) if _CONNECTION_TYPE.search(name) else None


def _by_words(name: str, message: str) -> Fault | None:
    if name == "TypeError" and "fetch failed" in message[:40]:  # Node's name for any network fault
        return ProviderError(message)
    opening = message[:600]
    if quoted := _QUOTED_SDK.search(opening):
        if quoted[1]:
            return sort_response(int(quoted[1]), message)
        if fault := _by_type(quoted[2], message):
            return fault
    if _NO_KEY.search(opening.lower()):
        return SetupError(f"A key is missing. Set it in the environment. {name or 'Error'}: {opening}")
    if not _CARRIER_TYPE.fullmatch(name):
        return None
    headline = message.partition("\n")[0][:400]  # below it, a traceback quotes the user's source
    if status := _STATUS_IN_WORDS.search(headline):
        return sort_response(int(status[1]), message)
    if (wrapped := _WRAPPED_TYPE.search(message[:_SEARCHED])) and (fault := _by_type(wrapped[1], message)):
        return fault
    if _RATE_LIMIT_WORDS.search(lower := headline.lower()) or _SPENT_QUOTA.search(lower):
        return sort_response(429, message)
    if _BAD_KEY.search(lower):
        return sort_response(401, message)
    if name.startswith(("HTTP", "Http", "API", "Client", "Model")) and (
        bare := re.search(r"\b(40[138]|429|5\d\d)\b", headline[:120])
    ):
        return sort_response(int(bare[1]), message)
    return ProviderError(message) if _OUTAGE_WORDS.search(lower) else None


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


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The exception and what it was raised `from`. Frameworks and task groups wrap an SDK's errors."""
    for _ in range(_MOST_CAUSES):
        if error is None:
            return
        yield error
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            # `raise Failed(f"...{e}")` wraps it too. A slip inside the handler does not quote it.
            handled = error.__context__
            quoted = handled and _words_of(handled) and _words_of(handled) in _words_of(error)
            error = error.__cause__ or (handled if quoted else None)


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
