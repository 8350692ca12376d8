"""The sections of a review of several candidates. Each takes the Shortlist."""

from evalkit.analysis.comparisons import Shortlist
from evalkit.core.plaintext import percent
from evalkit.reporting.markup import Section, part
from evalkit.reporting.summaries.layout import model_name
from evalkit.reporting.summaries.shortlist import put_in_words
from evalkit.reporting.tables import Format, points


def summary(shortlist: Shortlist) -> Section:
    """Each candidate's verdict, and how to adopt those that are not worse."""
    about = [model_name(one.side.name, scripted=one.side.scripted) for one in shortlist.standings]
    verdicts = {one.verdict for one in shortlist.standings[1:]}
    tone = "worse" if verdicts == {"worse"} else "better" if "better" in verdicts else "undecided"
    return Section(part("summary", about, tone, put_in_words(shortlist, in_report=True), []))


def formats(shortlist: Shortlist) -> dict[str, Format]:
    """For `table`: where quality is the pass rate, percentages and points."""
    return (
        {}
        if shortlist.measure
        else {"quality": percent} | dict.fromkeys(("gap", "gap_low", "gap_high"), points)
    )
