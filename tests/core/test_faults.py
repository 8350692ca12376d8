"""A fault lands on the same side whether it comes as an exception or as the words that a log kept."""

import anthropic
import openai
import pytest

from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import Misbehaved, sort_exception, sort_logged, sort_response
from tests.loopback import Server

FAULTS = [
    ("KeyError", "500", Misbehaved),
    ("ValueError", "rate limit exceeded for this coupon", Misbehaved),
    ("RuntimeError", "timeout must be positive", Misbehaved),
    ("RuntimeError", "expected 429 orders", Misbehaved),
    ("RuntimeError", "500 items are too many", Misbehaved),
    ("ModelBehaviorError", "The model called no tool", Misbehaved),
    ("TypeError", "Cannot read properties of undefined", Misbehaved),
    ("BadRequestError", "Error code: 400 - context_length_exceeded", Misbehaved),
    ("Error", "429 Rate limit reached for requests", ProviderError),
    ("Error", "connect ECONNREFUSED 127.0.0.1:9", ProviderError),
    ("Error", "socket hang up", ProviderError),
    ("TypeError", "fetch failed", ProviderError),
    ("Exception", "API error: 503 Service Unavailable", ProviderError),
    ("RuntimeError", "Request failed with status code 502", ProviderError),
    ("HTTPStatusError", "Server error '504 Gateway Timeout' for url", ProviderError),
    ("RateLimitError", "", ProviderError),
    ("ThrottlingException", "Rate exceeded", ProviderError),
    ("ReadTimeout", "", ProviderError),
    ("RetryError", "<Future at 0x1 state=finished raised APIConnectionError>", ProviderError),
    ("ValueError", "The call failed:\nError code: 529 - {'type': 'error'}", ProviderError),
    ("ClientError", "An error occurred (ThrottlingException) when calling Converse", ProviderError),
    ("AI_RetryError", "Failed after 3 attempts. Last error: Rate limit reached", ProviderError),
    ("SupportAgentError", "Connection error.", ProviderError),
    ("SupportAgentError", "no such order", Misbehaved),
    ("TransientAiException", "503 - try later", ProviderError),
    ("APIError", "The server had an error while processing your request.", ProviderError),
    ("MaxRetryError", "HTTPSConnectionPool(host='shop')", ProviderError),
    ("Error", "503 no upstream is healthy", ProviderError),
    ("Error", 'POST "http://shop/v1/messages": 529 {"type": "error"}', ProviderError),
    ("AI_APICallError", "Cannot connect to API: the peer left", ProviderError),
    ("InternalServerException", "500: oh dear", ProviderError),
    ("SocketError", "no such name", ProviderError),
    ("TaskCanceledException", "It was canceled due to the configured HttpClient.Timeout", ProviderError),
    ("TaskCanceledException", "A task was canceled.", Misbehaved),
    ("Error", "404 order not found", Misbehaved),
    ("Error", "401 invalid x-api-key", SetupError),
    ("HttpRequestException", "The status is no success: 401 (Unauthorized).", SetupError),
    ("KeyError", "'SHOP_API_KEY'", SetupError),
    ("KeyError", "'api_key'", Misbehaved),
    ("NoCredentialsError", "Unable to locate credentials", SetupError),
    ("ClientError", "An error occurred (ExpiredTokenException) when calling Converse", SetupError),
    ("RateLimitError", "Error code: 429 - insufficient_quota", SetupError),
    ("AuthenticationError", "Error code: 401", SetupError),
    ("Exception", "Budget has been exceeded! Current cost: 11.0, Max budget: 10.0", SetupError),
]


@pytest.mark.parametrize(("name", "message", "side"), FAULTS)
def test_a_fault_is_sorted_by_its_type_status_and_message(name, message, side):
    ways = [
        sort_exception(type(name, (Exception,), {})(message)),
        sort_logged(f"vendor.errors.{name}", message),
        sort_logged("", f"{name}: {message}"),
        sort_logged("", f"{name}({message!r})"),
    ]
    assert [isinstance(fault, side) for fault in ways] == [True] * 4


def test_a_logged_crash_is_named_by_its_type_and_its_source_lines_are_not_read():
    fault = sort_logged("", "RuntimeError: no order\n    retry_on('connection refused', 'HTTP 503')")
    assert fault.reason == "crashed: RuntimeError"


def test_a_logged_status_counts_whatever_the_words():
    assert sort_logged("KeyError", "upstream", status=503).status == 503


@pytest.mark.parametrize(
    "call",
    [
        lambda url: openai.OpenAI(base_url=url),
        lambda url: anthropic.Anthropic(base_url=url).models.list(),
    ],
    ids=["openai", "anthropic"],
)
def test_an_sdk_that_has_no_key_is_a_fault_of_the_set_up(call, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with Server() as server, pytest.raises((openai.OpenAIError, TypeError)) as raised:
        call(server.root)
    assert "A key is missing" in str(sort_exception(raised.value))


@pytest.mark.parametrize(
    ("words", "side"), [("lookup failed: the peer hung up", ProviderError), ("'fallback'", Misbehaved)]
)
def test_an_exception_wraps_the_one_being_handled_only_if_it_quotes_it(words, side):
    error = LookupError(words)
    error.__context__ = ConnectionResetError("the peer hung up")
    assert isinstance(sort_exception(error), side)


@pytest.mark.parametrize(
    ("status", "message", "side"),
    [
        (412, "This key has used its allowance", SetupError),
        (400, "There are no healthy deployments for this model", SetupError),
        (422, "Model is overloaded", ProviderError),
        (400, "Service Unavailable", ProviderError),
        (422, f"The field is wrong. {'It should be text. ' * 6} Got: my van is overloaded", Misbehaved),
    ],
)
def test_a_gateways_own_fault_is_not_the_agents_whatever_its_status(status, message, side):
    assert isinstance(sort_response(status, message), side)
