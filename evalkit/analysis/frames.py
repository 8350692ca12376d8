"""Trials, cases and nights as tidy pandas frames. docs/reports.md lists the columns."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from evalkit.analysis.comparisons import Comparison, Shortlist
from evalkit.analysis.replies import accepted_cases, models_of, sides_of
from evalkit.analysis.reviews import HistoryReview, last_whole_night
from evalkit.core.cases import Case
from evalkit.core.history import History, Night
from evalkit.core.measurements import Measurements, costs_of
from evalkit.core.moves import Level
from evalkit.core.panel import Panel, Series
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Run
from evalkit.core.scores import COSTS
from evalkit.core.tally import Tally, is_same_case
from evalkit.core.trials import Reply, Trial
from evalkit.gating.results import CaseResult
from evalkit.gating.verdicts import Verdict
from evalkit.results.loading import ConfigSource, HistorySource, RunSource, load_history, load_runs

Runs = RunSource | Iterable[RunSource]
Row = Mapping[str, Any]

TIME = "datetime64[us, UTC]"
_LONGEST_INPUT = 120
_NIGHTS_BEFORE = 60


def typed(**names: str) -> dict[str, str]:
    """Columns and their types, from `typed(str="case kind", float64="rate")`."""
    return {name: kind for kind, listed in names.items() for name in listed.split()}


_RUN = typed(str="run model") | {"time": TIME}
_CASE = typed(str="case kind")
_COUNTS = typed(int64="passes fails errors", float64="rate")
_ANSWER = typed(str="outcome", string="reason detail text calls")
_STEPS = typed(Int64="turn", string="judge_reason messages wording")
_TRIAL = (
    _CASE
    | typed(int64="trial")
    | _ANSWER
    | typed(string="served_model", Int64="input_tokens output_tokens cached_tokens", float64="latency")
    | typed(int64="attempts", bool="follow_up", float64="cost")
    | _STEPS
)
_RESULT = (
    _CASE
    | _COUNTS
    | typed(int64="baseline_passes baseline_trials", float64="baseline_rate drop")
    | typed(bool="meets_pass_share critical unstable flaky collapsed new", int64="graded")
)
_MOVE = (
    _CASE
    | typed(bool="critical", int64="passes_a graded_a passes_b graded_b", float64="rate_a rate_b difference")
    | typed(bool="always_to_never", str="moved")
)
_READING = typed(str="status input", int64="priority")
_NIGHT = (
    typed(str="verdict reasons method", bool="conclusive excluded", int64="cases")
    | _COUNTS
    | typed(float64="mean lower_limit floor", string="served_model prompt tools commit", int64="graded")
)


def trials_frame(source: Runs | Verdict | Comparison | Shortlist) -> pd.DataFrame:
    """A row for each trial, with its outcome, reply, scores and costs.

    Args:
        source: A run, several, a file or folder of them, or the verdict or comparison that holds them.
            A comparison adds `side`, which tells two set-ups of one model apart.
    """
    if isinstance(source, Comparison | Shortlist):
        sides = [trials_frame(side.runs).assign(side=side.name) for side in models_of(source)]
        return pd.concat(sides, ignore_index=True)
    rows = []
    for run in [source.run] if isinstance(source, Verdict) else load_runs(source):
        about = {case.id: {"kind": case.kind} | _metadata(case) for case in run.cases}
        identity = {"run": run.name, "model": run.model, "time": run.time}
        rows += [identity | _trial_row(trial, run) | about[trial.case] for trial in run.trials]
    return frame_of(rows, _RUN | _TRIAL)


def replies_frame(source: Run | Verdict | Comparison | Shortlist) -> pd.DataFrame:
    """A row for each distinct reply to each case, on each side: the control's and this run's, or a model's.

    `times` is missing where only a sample of a night's replies was kept.
    """
    sides = sides_of(source)
    rows = (
        {"case": case.id, "kind": case.kind, "side": side.label, "times": None if side.sampled else len(same)}
        | _answer_row(same[0])
        for case in sides[-1].runs[-1].cases
        for side in sides
        for same in side.distinct(case.id)
    )
    return frame_of(rows, _CASE | typed(str="side", Int64="times") | _ANSWER | _STEPS)


def cases_frame(source: Runs | Verdict | Comparison | Shortlist | History | HistoryReview) -> pd.DataFrame:
    """A row for each case, with its counts, its rate, its mean scores and its metadata.

    Args:
        source: A verdict sets each case beside its history, and a comparison gives it on both sides. In
            both, `priority` is the order in which to read the cases, from 1. `moved` says of a verdict's
            case that it `broke`, was `mended` or is `borderline`, and of a comparison's that it did `worse`,
            `better` or the `same`. Several candidates give their comparisons' rows, by `model`. Runs, or a
            history, give a row for each case of each run.
    """
    if isinstance(source, Verdict):
        return _results(source)
    if isinstance(source, Comparison):
        return _moves(source)
    if isinstance(source, Shortlist):
        pairs = [_moves(pair).assign(model=pair.b.name) for pair in source.comparisons]
        return pd.concat(pairs, ignore_index=True)
    if isinstance(source, HistoryReview):
        return _counts_by_night(source)
    if isinstance(source, History):
        return _counts([((n.run, n.model, n.time), n.cases, n.measurements) for n in source.nights])
    runs = load_runs(source)
    counts = _counts([((run.name, run.model, run.time), run.tally, Measurements.of(run)) for run in runs])
    return counts.join(pd.DataFrame([_metadata(case) for run in runs for case in run.cases]))


def nights_frame(
    history: HistorySource | HistoryReview | Verdict = None, *, config: ConfigSource = None
) -> pd.DataFrame:
    """A row for each night, with its verdict, counts, limits, and mean scores and costs.

    Args:
        history: By default the config's. A verdict gives the 60 nights before its run, each over that run's
            cases, and then the run itself. A review marks the nights that it has `tracked`, whose means
            are over today's cases.
    """
    if isinstance(history, Verdict):
        return _nights_before(history)
    loaded = load_history(history.history if isinstance(history, HistoryReview) else history, config=config)
    rows = {night.identity: _night_row(night, loaded) | _night_means(night) for night in loaded.nights}
    columns = _RUN | _NIGHT | dict.fromkeys(COSTS, "float64")
    if isinstance(history, HistoryReview):
        tracks = history.costs | _spread(history.scores, "scores")
        place_of = {night.identity: place for place, night in enumerate(history.tracked)}
        for night in loaded.nights:
            place, row = place_of.get(night.identity), rows[night.identity]
            row |= {"tracked": place is not None, "shown": history.verdict_on(night)}
            row |= {} if place is None else {name: track.means[place] for name, track in tracks.items()}
        columns |= typed(bool="tracked", str="shown")
    return frame_of(rows.values(), columns)


def frame_of(rows: Iterable[Row], columns: Mapping[str, str]) -> pd.DataFrame:
    """These columns and types, however few the rows, and after them any that hold scores or metadata."""
    listed = list(rows)
    named = dict.fromkeys(chain.from_iterable(listed))
    others = {name: "float64" for name in named if "." in name and not name.startswith("metadata.")}
    metadata = [name for name in named if name.startswith("metadata.")]
    frame = pd.DataFrame(listed, columns=[*columns, *others, *metadata], dtype=object)
    if "time" in columns:
        frame["time"] = pd.to_datetime(frame["time"], utc=True)
    # Before pandas 3, `str` would turn a missing value into the text "None".
    typed_frame = frame.astype({**columns, **others}).where(frame.notna())
    return typed_frame.assign(**{name: frame[name].infer_objects() for name in metadata})


def values_of(record: object, names: Iterable[str]) -> dict[str, Any]:
    """The record's attributes of these names, and None for one that it lacks."""
    return {name: getattr(record, name, None) for name in names}


def _metadata(case: Case) -> dict[str, Any]:
    return _spread(case.metadata, "metadata")


def _spread(values: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """A column for each key, at any depth. A list becomes JSON text, so that it can be grouped by."""
    columns: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}.{key}"
        if isinstance(value, dict):
            columns |= _spread(value, name)
        else:
            columns[name] = _as_json(value) if isinstance(value, list | tuple) else value
    return columns


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)


def _answer_row(trial: Trial) -> dict[str, Any]:
    reply = trial.reply or Reply()
    calls = [{key: value for key, value in asdict(call).items() if value is not None} for call in reply.calls]
    return {
        **values_of(trial, ("outcome", "reason", "detail", "turn", "wording")),
        "text": trial.reply and reply.text,
        "calls": trial.reply and _as_json(calls),
        "judge_reason": "\n".join(judgement.reason for judgement in trial.judgements) or None,
        "messages": _as_json(reply.messages) if reply.messages else None,
        **_spread(trial.scores, "scores"),
    }


def _trial_row(trial: Trial, run: Run) -> dict[str, Any]:
    row = _answer_row(trial) | values_of(trial, ("case", "latency", "attempts", "follow_up"))
    row |= values_of(trial.reply, ("input_tokens", "output_tokens", "cached_tokens"))
    cost = costs_of(trial, run.price).get("cost")
    return row | {"trial": trial.index, "served_model": trial.reply and trial.reply.model, "cost": cost}


def _reading(case: Case, status: str, priority: int) -> dict[str, Any]:
    """What helps a reader to find a case: the start of what it asks, where it stands, and its metadata."""
    asked = case.turns[0].input if case.turns else case.input
    text = asked if isinstance(asked, str) else str(asked[-1].get("content") or "") if asked else ""
    start = one_line(" ".join(text[: 2 * _LONGEST_INPUT].split()), _LONGEST_INPUT)
    return {"status": status, "priority": priority, "input": start} | _metadata(case)


def _results(verdict: Verdict) -> pd.DataFrame:
    places = {result.case: place for place, result in enumerate(verdict.worst_first(), 1)}
    blamed, accepted, weights = set(verdict.blamed), accepted_cases(verdict), verdict.weighing.weights
    faults: dict[str, Counter[tuple[str | None, int | None]]] = defaultdict(Counter)
    for trial in verdict.run.as_written.trials:
        if trial.outcome in ("fail", "error"):
            faults[trial.case][trial.reason, trial.turn] += 1
    rows, moved = [], verdict.moved
    for row, (case, result) in enumerate(zip(verdict.run.cases, verdict.cases, strict=True)):
        own = values_of(result, _RESULT)
        own["evidence"] = np.exp(min(weights[case.id], 700)) if result.drop is not None and weights else None
        own["blamed"], own["accepted"] = case.id in blamed, case.id in accepted
        own["moved"], missed = moved.get(case.id, ""), faults[case.id]
        own |= {how: own["moved"] == how for how in ("broke", "mended", "borderline")}
        own["reason"], own["turn"] = max(missed, key=missed.__getitem__, default=(None, None))
        for name, score in verdict.scores.items():
            if score.case_baseline_means:
                own[f"baseline_scores.{name}"] = score.case_baseline_means[row]
            if score.case_means:
                own[f"scores.{name}"] = score.case_means[row]
        rows.append(own | _reading(case, _status(result), places[case.id]))
    marks = typed(float64="evidence", bool="blamed accepted broke mended borderline")
    marks |= typed(string="reason", Int64="turn", str="moved")
    return frame_of(rows, _RESULT | marks | _READING)


def _status(result: CaseResult) -> str:
    if result.graded:
        return "unstable" if result.unstable else "fail" if result.fails else "pass"
    return "scored" if result.scored else "error" if result.errors else "not run"


def _moves(comparison: Comparison) -> pd.DataFrame:
    """`status` and `moved` are in the measure that decided. With scores alone a case has no counts."""
    leading, never = comparison.decided_by, {gap.case for gap in comparison.always_to_never}
    changes = {case: round(b.mean - a.mean, 9) for case, (a, b) in leading.by_case.items()}
    places = {case: place for place, case in enumerate(_reading_order(comparison, changes), 1)}
    scores = sorted(comparison.scores.values(), key=lambda gap: gap is not leading)
    rated = comparison.rate.by_case if comparison.rate else {}
    rows = []
    for name in dict.fromkeys([*rated, *places]):
        case, change = comparison.definitions[name], changes.get(name, 0)
        a, b = rated.get(name, (Level(np.nan),) * 2)
        row = {"case": name, "kind": case.kind, "critical": case.critical, "difference": b.mean - a.mean}
        row |= {"passes_a": a.passes, "graded_a": a.trials, "rate_a": a.mean}
        row |= {"passes_b": b.passes, "graded_b": b.trials, "rate_b": b.mean}
        for gap in (gap for gap in scores if name in gap.by_case):
            row[f"scores_a.{gap.name}"], row[f"scores_b.{gap.name}"] = (one.mean for one in gap.by_case[name])
        row["moved"] = "worse" if leading.measure.is_worse(change) else "better" if change else "same"
        status = "fell" if change < 0 else "rose" if change else "same"
        rows.append(row | {"always_to_never": name in never} | _reading(case, status, places[name]))
    return frame_of(rows, _MOVE | _READING)


def _reading_order(comparison: Comparison, changes: Mapping[str, float]) -> list[str]:
    """Critical cases that newly fail, then the falls of a worse side, then the largest moves either way.

    Among equals, kinds take turns.
    """
    leading, urgent = comparison.decided_by, {gap.case for gap in comparison.newly_failing_critical}
    falls = set(leading.worse_cases if comparison.is_worse else ())
    kinds, seen, ranks = {gap.kind: place for place, gap in enumerate(leading.kinds)}, Counter[object](), {}
    for name, case in comparison.definitions.items():
        seen[case.kind, change := changes.get(name, 0)] += 1
        turn = seen[case.kind, change], kinds.get(case.kind, 0)
        ranks[name] = name not in urgent, name not in falls, -abs(change), turn
    return sorted(ranks, key=ranks.__getitem__)


def _counts(runs: Sequence[tuple[tuple[Any, ...], Tally, Measurements]]) -> pd.DataFrame:
    """Built by columns, since a year of a large suite is millions of rows."""
    sizes = [len(tally.ids) for _, tally, _ in runs]
    named = frame_of((dict(zip(_RUN, identity, strict=True)) for identity, _, _ in runs), _RUN)
    frame = named.loc[named.index.repeat(sizes)].reset_index(drop=True)
    fields = {"case": "ids", "kind": "kinds", "passes": "passes", "fails": "fails", "errors": "errors"}
    for name, field in fields.items():
        values = chain.from_iterable(getattr(tally, field) for _, tally, _ in runs)
        frame[name] = pd.Series(list(values), dtype=(_CASE | _COUNTS)[name])
    graded = frame["passes"] + frame["fails"]
    frame["rate"], frame["graded"] = frame["passes"] / graded, graded
    scores = [_own_scores(Panel.of(tally, [(tally, own)])) if own.scores else {} for _, tally, own in runs]
    for name in dict.fromkeys(chain(*scores)):
        means = (
            own[name].cells[0] if name in own else [np.nan] * n for own, n in zip(scores, sizes, strict=True)
        )
        frame[f"scores.{name}"] = np.concatenate(list(means))
    return frame


def _own_scores(line: Panel) -> dict[str, Series]:
    """Of one run or night, on the ranges that it declared."""
    return {name: line.score(name, line.lines[0][1].declared.get(name)) for name in line.score_names}


def _counts_by_night(review: HistoryReview) -> pd.DataFrame:
    """`current` marks the reviewed model's rows for the cases that it has today, as they are today."""
    own = review.tracked or review.own_nights
    cases = last_whole_night(own).cases if own else None
    today = dict(zip(cases.ids, cases.fingerprints, strict=True)) if cases else {}
    current = (
        night.model == review.model and case in today and is_same_case(fingerprint, today[case])
        for night in review.nights
        for case, fingerprint in zip(night.cases.ids, night.cases.fingerprints, strict=True)
    )
    return cases_frame(review.history).assign(current=np.fromiter(current, dtype=bool))


def _nights_before(verdict: Verdict) -> pd.DataFrame:
    """Of the run's own model, or of any model if it has none."""
    from evalkit.gating.recording import night_of  # it loads the gate, and with it scipy

    run, history = verdict.run, verdict.history
    before = [night for night in history.nights if night.time < run.time]
    own = [night for night in before if night.model == (verdict.baseline_model or run.model)] or before
    place_of = {night.identity: place for place, night in enumerate(verdict.baseline_nights)}
    own, rows = own[-max(_NIGHTS_BEFORE, len(place_of)) :], []
    panel = Panel.of_nights(run.tally, own)
    counts = map(_night_counts, panel.passes.sum(1), panel.fails.sum(1), panel.errors.sum(1))
    for night, rate, counted in zip(own, panel.outcome.by_run(filled=False), counts, strict=True):
        row = _night_row(night, history) | counted | {"rate": rate}
        if (place := place_of.get(night.identity)) is not None:
            # As the gate read them. A run with no graded trial has baseline nights, but no rates for them.
            row["rate"] = verdict.baseline_rates[place] if verdict.baseline_rates else row["rate"]
            row |= {f"scores.{n}": s.night_means[place] for n, s in verdict.scores.items() if s.night_means}
        rows.append(row | {"in_baseline": place is not None})
    means = {n: s.mean if s.compared_mean is None else s.compared_mean for n, s in verdict.scores.items()}
    now = _night_row(night_of(verdict), history) | _spread(means, "scores")
    now |= {"in_baseline": False, "direction": verdict.direction}
    return frame_of([*rows, now], _RUN | _NIGHT | typed(bool="in_baseline", string="direction"))


def _night_counts(passes: int, fails: int, errors: int) -> dict[str, int]:
    return {"passes": passes, "fails": fails, "errors": errors, "graded": passes + fails}


def _night_row(night: Night, history: History) -> dict[str, Any]:
    return {
        **values_of(night, (*_RUN, "verdict", "method", "conclusive", "rate", "served_model")),
        **values_of(night.baseline, ("mean", "lower_limit")),
        "reasons": ", ".join(night.reasons),
        "excluded": any(exclusion.identity == night.identity for exclusion in history.exclusions),
        "cases": len(night.cases.ids),
        **_night_counts(*map(sum, (night.cases.passes, night.cases.fails, night.cases.errors))),
        "floor": night.thresholds.floor,
        **{part: night.setup.get(part) for part in ("prompt", "tools", "commit")},
    }


def _night_means(night: Night) -> dict[str, Any]:
    own = night.measurements
    if not (own.scores or own.costs):
        return {}
    line = Panel.of_nights(night.cases, [night])
    scores = {name: series.mean for name, series in _own_scores(line).items()}
    return {str(name): line.cost(name).mean for name in own.costs} | _spread(scores, "scores")
