"""The sections of a review of several candidates. Each takes the Shortlist."""

from evalkit.analysis.comparisons import Shortlist
from evalkit.core.plaintext import percent
from evalkit.reporting.markup import Section
from evalkit.reporting.summaries.shortlist import shortlist_summary
from evalkit.reporting.summary import summarised
from evalkit.reporting.tables import Format, points


def summary(shortlist: Shortlist) -> Section:
    """Each candidate's verdict, the leader against the runner-up, and how to adopt one."""
    return summarised(shortlist_summary(shortlist, in_report=True))


def formats(shortlist: Shortlist) -> dict[str, Format]:
    """For `table`: where quality is the pass rate, percentages and points."""
    gaps = dict.fromkeys(("gap", "gap_low", "gap_high"), points)
    return {} if shortlist.measure else {"quality": percent, **gaps}
