"""A plan in plain words, as terminal text and as JSON."""

from evalkit.reporting.summaries.plan.as_json import plan_json
from evalkit.reporting.summaries.plan.as_text import plan_text
from evalkit.reporting.summaries.plan.wording import put_in_words

__all__ = ["plan_json", "plan_text", "put_in_words"]
