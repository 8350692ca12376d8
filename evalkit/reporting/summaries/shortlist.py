"""Several candidates as one summary."""

from collections.abc import Iterator

from evalkit.analysis.comparisons import Shortlist, Standing
from evalkit.core.moves import RATE, Measure
from evalkit.core.plaintext import count, listing
from evalkit.reporting.summaries import comparison as words
from evalkit.reporting.summaries.layout import SCRIPTED, Summary, Table


def shortlist_summary(shortlist: Shortlist, *, in_report: bool = False) -> Summary:
    """The table has every verdict, so only a pair in which something got worse has a sentence."""
    (a, *candidates), pairs = shortlist.standings, shortlist.comparisons
    summaries = [words.comparison_summary(pair, in_report=in_report) for pair in pairs]
    names = {
        verdict: own
        for verdict in ("better", "undecided", "worse")
        if (own := [one.side.name for one in candidates if one.verdict == verdict])
    }
    verdicts = " ".join(f"{verdict.capitalize()}: {listing(own, 5)}." for verdict, own in names.items())
    notes = list(words.allowances(pairs[0]))
    if len({one.cases for one in candidates}) > 1:
        notes.append(f"Each candidate is measured on the cases that it shares with {a.side.label}.")
    if not in_report:
        notes += [f"{pair.b.label}: {note}" for pair in pairs for note in words.left_out(pair)]
    if scripted := [one.side.name for one in shortlist.standings if one.side.scripted]:
        notes.append(f"{SCRIPTED.capitalize()}: {listing(scripted)}.")
    told = [one.headline for one in summaries if one.tone in ("worse", "notice")]
    steps = [words.how_to_adopt(one.comparison) for one in shortlist.ranking if one.comparison]
    return Summary(
        tables=(_table(shortlist),),
        tone="better" if "better" in names else next(iter(names)),
        headline=f"{count(len(candidates), 'candidate')} against {a.side.label}. {verdicts}",
        causes=(*_lead(shortlist), *told),
        warnings=tuple(dict.fromkeys(warning for one in summaries for warning in one.warnings)),
        notes=tuple(notes),
        next_steps=tuple(filter(None, steps)) or (f"Keep {a.side.label}.",),
    )


def _lead(shortlist: Shortlist) -> Iterator[str]:
    leader, runner_up = (one.side.label for one in shortlist.ranking[:2])
    if pair := shortlist.leaders:
        shown = pair.scores.get(shortlist.measure.name) if shortlist.measure else None
        gap = pair.decided_by if pair.decided_by.is_clear else shown or pair.decided_by
        size = words.gap_text(gap, gap.difference) + " points" * (gap.measure == RATE)
        interval = f" ({words.gap_range(gap)})" if gap.plausible else ""
        yield (
            f"{leader} leads, and {runner_up} is the runner-up. The gap between them is "
            f"{'clear' if gap.is_clear else 'undecided'}: in {gap.measure.label}, "
            f"{pair.b.label} less {pair.a.label} is {size}{interval}."
        )


def _table(shortlist: Shortlist) -> Table:
    measure = shortlist.measure or RATE
    header = ("model", measure.name, "gap", "interval", "cost", "latency", "verdict")
    rows = [_row(one, measure) for one in shortlist.ranking]
    return Table.of_figures(header, rows, title="The candidates, the best first")


def _row(standing: Standing, measure: Measure) -> tuple[str, ...]:
    gap, verdict = standing.gap, standing.verdict or "in use"
    if standing.comparison and (decider := standing.comparison.decided_by) is not gap and decider.is_clear:
        verdict += f": {decider.name} {decider.measure.from_to(decider.move.before, decider.move.after)}"
    return (
        standing.side.name,
        measure.show(standing.quality),
        *((words.gap_text(gap, gap.difference), words.gap_range(gap)) if gap else ("", "")),
        "" if standing.cost is None else Measure("cost").show(standing.cost),
        "" if standing.latency is None else Measure("latency").show(standing.latency),
        verdict,
    )
