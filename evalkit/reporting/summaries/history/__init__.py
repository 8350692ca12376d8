"""A history's review in plain words, as terminal text and as JSON."""

from evalkit.reporting.summaries.history.as_json import exclusion_json, history_json
from evalkit.reporting.summaries.history.as_text import exclusion_text, history_text
from evalkit.reporting.summaries.history.wording import (
    condition,
    describe_event,
    describe_regression,
    put_in_words,
)

__all__ = [
    "condition",
    "describe_event",
    "describe_regression",
    "exclusion_json",
    "exclusion_text",
    "history_json",
    "history_text",
    "put_in_words",
]
