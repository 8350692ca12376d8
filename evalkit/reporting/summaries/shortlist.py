"""Several candidates in plain words and as terminal text: one table, and then each pair."""

from evalkit.analysis.comparisons import ScoreGap, Shortlist, Standing
from evalkit.core.plaintext import count, listing, one_line, percent, wrapped
from evalkit.reporting.summaries import comparison, layout
from evalkit.reporting.summaries.comparison import gap_range, how_to_adopt, side_name
from evalkit.reporting.summaries.layout import SCRIPTED, Wording, signed, signed_range
from evalkit.reporting.summaries.scores import cost_value, score_value


def put_in_words(shortlist: Shortlist, *, in_report: bool = False) -> Wording:
    """With `in_report`, no sentence sends the reader to the report."""
    a, *candidates = shortlist.standings
    pairs = [comparison.put_in_words(pair, in_report=in_report) for pair in shortlist.comparisons]
    names = {
        verdict: [one.side.name for one in candidates if one.verdict == verdict]
        for verdict in ("better", "undecided", "worse")
    }
    verdicts = " ".join(
        f"{verdict.capitalize()}: {listing(own, 5)}." for verdict, own in names.items() if own
    )
    notes = [f"Intervals and verdicts allow for {count(len(candidates), 'candidate')} being tested."]
    if len({one.cases for one in candidates}) > 1:
        notes.append(f"Each candidate is measured on the cases that it shares with {side_name(a.side)}.")
    if scripted := [one.side.name for one in shortlist.standings if one.side.scripted]:
        notes.append(f"{SCRIPTED.capitalize()}: {listing(scripted)}.")
    steps = [step for pair in shortlist.comparisons if (step := how_to_adopt(pair))]
    return Wording(
        headline=f"{count(len(candidates), 'candidate')} against {side_name(a.side)}. {verdicts}",
        # A report has a table of the gaps next, so only a pair with more to say is given.
        causes=tuple(
            words.headline
            for words, pair in zip(pairs, shortlist.comparisons, strict=True)
            if not in_report or comparison.alarms_of(pair)
        ),
        warnings=tuple(dict.fromkeys(warning for words in pairs for warning in words.warnings)),
        notes=tuple(notes),
        next_steps=tuple(steps or [f"Keep {side_name(a.side)}."]),
    )


def shortlist_text(shortlist: Shortlist) -> str:
    words, measure = put_in_words(shortlist), shortlist.measure
    quality = one_line(measure.name, 20) if measure else "rate"
    head = ("model", quality, "gap", "interval", "verdict", "cost", "latency")
    rows = [head, *(_row(standing, measure) for standing in shortlist.standings)]
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    figures = [place for place, column in enumerate(filled) if column[0] not in ("model", "verdict")]
    details = []
    for pair in shortlist.comparisons:
        own = comparison.put_in_words(pair)
        left_out = [note for note in own.notes if note.startswith("Left out")]
        details.append(
            [wrapped(own.headline), *(wrapped(one, first="  ") for one in (*own.causes, *left_out))]
        )
    return layout.paragraphs(
        layout.table(list(zip(*filled, strict=True)), right=figures),
        *details,
        [wrapped(note) for note in words.notes],
        [wrapped(warning, first="WARNING: ") for warning in words.warnings],
        [wrapped(words.headline), *(wrapped(step, first="Next: ") for step in words.next_steps)],
    )


def _row(standing: Standing, measure: ScoreGap | None) -> tuple[str, ...]:
    gap, interval = standing.difference, standing.interval
    if measure:
        quality, interval_text = (
            score_value(standing.quality, measure.score),
            gap_range(interval, measure.score),
        )
        gap_text = "" if gap is None else score_value(gap, measure.score, sign="+")
    else:
        quality, interval_text = percent(standing.quality), signed_range(interval) if interval else ""
        gap_text = "" if gap is None else signed(gap)
    return (
        standing.side.name,
        quality,
        gap_text,
        interval_text,
        standing.verdict or "in use",
        "" if standing.cost is None else cost_value("cost", standing.cost),
        "" if standing.latency is None else cost_value("latency", standing.latency),
    )
