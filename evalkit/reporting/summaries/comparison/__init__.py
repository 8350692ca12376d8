"""A comparison in plain words, as terminal text and as JSON."""

from evalkit.reporting.summaries.comparison.adoption import adoption_commands
from evalkit.reporting.summaries.comparison.as_json import comparison_json
from evalkit.reporting.summaries.comparison.as_text import comparison_text
from evalkit.reporting.summaries.comparison.wording import put_in_words

__all__ = ["adoption_commands", "comparison_json", "comparison_text", "put_in_words"]
