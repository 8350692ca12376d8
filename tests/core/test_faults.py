"""A fault lands on the same side whether it comes as an exception or as the words that a log kept."""

import pytest

from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import Misbehaved, sort_exception, sort_logged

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
