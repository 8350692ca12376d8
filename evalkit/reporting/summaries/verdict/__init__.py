"""A verdict in plain words, as terminal text and as JSON."""

from evalkit.reporting.summaries.verdict.as_json import verdict_json
from evalkit.reporting.summaries.verdict.as_text import (
    baseline_text,
    verdict_line,
    verdict_text,
    verdicts_text,
)
from evalkit.reporting.summaries.verdict.wording import put_in_words

__all__ = [
    "baseline_text",
    "put_in_words",
    "verdict_json",
    "verdict_line",
    "verdict_text",
    "verdicts_text",
]
