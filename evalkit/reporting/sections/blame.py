"""The sections of a search for what caused a fall. Each takes the Blame."""

from evalkit.analysis.blame.results import Blame
from evalkit.reporting.markup import Section
from evalkit.reporting.summaries.blame import blame_summary
from evalkit.reporting.summary import summarised


def summary(blame: Blame) -> Section:
    """The culprit with its diff, its cases with and without it, and how to undo it."""
    return summarised(blame_summary(blame))
