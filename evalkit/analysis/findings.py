"""What the library found, as tidy frames: changes, gaps, scores, costs, regressions and events."""

from dataclasses import asdict

import pandas as pd

from evalkit.analysis.calibration import Calibration
from evalkit.analysis.comparisons import Comparison, Gap, Shortlist
from evalkit.analysis.frames import TIME, frame_of, typed, values_of
from evalkit.analysis.replies import changes_of, changes_on, models_of
from evalkit.analysis.reviews import HistoryReview, Step
from evalkit.core.plaintext import count
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict
from evalkit.results.measures import usage

_UNITS = {"cost": "dollars", "latency": "seconds", "input_tokens": "tokens", "output_tokens": "tokens"}
_WHEN = typed(str="since") | {"time": TIME}


def changes_frame(source: Verdict | Comparison | HistoryReview) -> pd.DataFrame:
    """A row for each change of set-up, and for each edit to the prompt or the tools where both are known.

    A review gives those of each night on which a lasting move began, under `since` and `time`.
    """
    columns = typed(str="what", string="before after")
    if not isinstance(source, HistoryReview):
        return frame_of(map(asdict, changes_of(source)), columns)
    steps = sorted({step.since.identity: step for step in source.moves}.items(), reverse=True)
    rows = (_when(step) | asdict(change) for _, step in steps for change in changes_on(source, step))
    return frame_of(rows, _WHEN | columns)


def coverage_frame(source: Verdict | Comparison) -> pd.DataFrame:
    """A row for each case that could not be compared, and why."""
    if isinstance(source, Comparison):
        lists = source.left_out
    else:
        whys = ("missing", "skipped", "errored", "edited")
        lists = {why: getattr(source.coverage, why) for why in whys if source.coverage}
    return frame_of(({"case": c, "why": why} for why in lists for c in lists[why]), typed(str="case why"))


def gaps_frame(comparison: Comparison) -> pd.DataFrame:
    """The gap in the pass rate with its 95% interval: a row for all cases, then one for each kind."""
    rows = map(_gap_row, (comparison.rate, *comparison.kinds) if comparison.rate else ())
    columns = typed(str="kind", int64="cases", float64="rate_a rate_b difference low high")
    return frame_of(rows, columns | typed(str="verdict"))


def _gap_row(gap: Gap) -> dict[str, object]:
    """Under the names of all the frames that give a gap."""
    low, high = gap.plausible or (None, None)
    row = values_of(gap, ("cases", "rate_a", "rate_b", "mean_a", "mean_b", "difference", "verdict"))
    row |= {"kind": "All cases" if gap.kind is None else gap.kind or "(no kind)", "score": gap.name}
    return row | {"gap": gap.difference, "low": low, "high": high, "gap_low": low, "gap_high": high}


def scores_frame(source: Verdict | Comparison) -> pd.DataFrame:
    """A row for each score, in its own units. The two means are over the cases that both sides have.

    A comparison adds the gap with its interval, and after each score's row one for each kind.
    """
    if isinstance(source, Comparison):
        rows = [_gap_row(one) for gap in source.scores.values() for one in (gap, *gap.kinds)]
        figures = typed(int64="cases", float64="mean_a mean_b gap gap_low gap_high")
        return frame_of(rows, typed(str="score kind") | figures | typed(str="verdict"))
    rows = [
        {
            "score": name,
            "baseline_mean": result.baseline_mean,
            "mean": result.mean if result.baseline_mean is None else result.compared_mean,
            "verdict": result.verdict or ("not in these cases" if result.declared else "not declared"),
        }
        for name, result in source.scores.items()
    ]
    return frame_of(rows, typed(str="score", float64="baseline_mean mean") | {"verdict": "str"})


def costs_frame(source: Verdict | Comparison) -> pd.DataFrame:
    """A row for each cost of one trial, beside the control's on the same cases. `rise` is a share."""
    columns = typed(str="name unit", float64="baseline_mean mean rise budget", bool="clear_rise")
    rows = (values_of(c, columns) | {"unit": _UNITS[c.name], "rise": c.change} for c in source.costs.values())
    return frame_of(rows, columns)


def usage_frame(source: Run | Verdict | Comparison | Shortlist) -> pd.DataFrame:
    """A row for the run, or for each side: the tokens, dollars and seconds that its trials took."""
    if isinstance(source, Run | Verdict):
        run = source if isinstance(source, Run) else source.run
        used = {run.model: usage([run])}
    else:
        used = {side.name: side.stats.usage for side in models_of(source)}
    columns = typed(str="model", int64="trials", Int64="input_tokens cached_tokens output_tokens")
    columns |= typed(float64="cost cost_per_trial median_latency p95_latency judge_cost")
    rows = (
        values_of(one, columns) | {"model": name, "judge_cost": one.judge and one.judge.cost}
        for name, one in used.items()
    )
    return frame_of(rows, columns)


def candidates_frame(shortlist: Shortlist) -> pd.DataFrame:
    """A row for each model, the control first: its quality, its gap from the control, its cost and latency.

    `quality` is the pass rate or, with no outcomes, the leading score. Intervals allow for their number.
    `rank` is 1 for the best, and `decided_by` names the measure that gave the verdict.
    """
    ranks = {one.side.name: rank for rank, one in enumerate(shortlist.ranking, 1)}
    rows = (
        (_gap_row(one.gap) if one.gap else {})
        | values_of(one, ("cases", "quality", "cost", "latency"))
        | {"model": one.side.name, "verdict": one.verdict or "control", "rank": ranks[one.side.name]}
        | {"decided_by": one.comparison and one.comparison.decided_by.name}
        for one in shortlist.standings
    )
    columns = typed(str="model", int64="cases", float64="quality gap gap_low gap_high") | {"verdict": "str"}
    return frame_of(rows, columns | typed(float64="cost latency", int64="rank", string="decided_by"))


def labels_frame(calibration: Calibration) -> pd.DataFrame:
    """A row for each labelled reply, with the judge's grade and its reason. `judge` may be missing."""
    columns = typed(str="case label", int64="line", string="judge reason input reply")
    return frame_of(map(asdict, calibration.rows), columns)


def reliability_frame(comparison: Comparison) -> pd.DataFrame:
    """A row for each model and k: the chance that a case passes all of k trials, and that it passes any."""
    rows = (
        {"model": side.name, "k": k, "pass^k": every, "pass@k": some}
        for side in (comparison.a, comparison.b)
        for k, (every, some) in enumerate(zip(side.stats.pass_hat_k, side.stats.pass_at_k, strict=True), 1)
    )
    return frame_of(rows, typed(str="model", int64="k", float64="pass^k pass@k"))


def regressions_frame(review: HistoryReview) -> pd.DataFrame:
    """A row for each fall that began on one night and still holds, with what was new that night."""
    counts = typed(float64="rate_before rate_after", int64="passes_before graded_before")
    counts |= typed(int64="passes_after graded_after nights")
    rows = (
        values_of(fall, [*counts, "scope", "name"])
        | _when(fall)
        | {"changes": ", ".join(f"{one.what} {one.after or 'unset'}" for one in fall.changes) or None}
        for fall in review.regressions
    )
    return frame_of(rows, typed(str="scope name") | _WHEN | counts | typed(string="changes"))


def _when(step: Step) -> dict[str, object]:
    return {"since": step.since.run, "time": step.since.time}


def events_frame(review: HistoryReview) -> pd.DataFrame:
    """A row for each event, such as a new snapshot or an outage, and for each spell of failed nights."""
    events = [(e.time, str(e.what), e.night and e.night.run, e.detail) for e in review.events]
    for spell in review.red_spells:
        first, ending = spell.nights[0], f"{spell.ended_by.run} passed" if spell.ended_by else "now"
        detail = f"{count(len(spell.nights), 'night')} failed ({', '.join(first.reasons)}), until {ending}"
        events.append((first.time, "failed nights", first.run, detail))
    columns = {"time": TIME} | typed(str="what", string="run detail")
    return frame_of((dict(zip(columns, e, strict=True)) for e in sorted(events, key=lambda e: e[0])), columns)


def weak_cases_frame(review: HistoryReview) -> pd.DataFrame:
    """A row for each case that is flaky, never passes or only errs, over the newest nights."""
    records = [("flaky", one) for one in review.flaky] + [("never passes", one) for one in review.never_pass]
    columns = typed(str="case kind status", int64="passes graded nights", float64="sd")
    rows = [asdict(record) | {"status": status} for status, record in records]
    for case in review.always_err:
        newest = review.own_nights[-1].cases
        kind = newest.kinds[newest.ids.index(case)]
        rows.append({"case": case, "kind": kind, "status": "only errs", "passes": 0, "graded": 0})
    return frame_of(rows, columns | {"nights": "Int64"})
