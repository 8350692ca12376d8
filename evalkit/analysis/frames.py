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
from evalkit.core.measurements import Measurements, costs_of, mean_of
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Run
from evalkit.core.scores import COSTS
from evalkit.core.tally import Tally
from evalkit.core.trials import Reply, Trial
from evalkit.gating.recording import night_of
from evalkit.gating.verdicts import CaseResult, Verdict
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
_STEPS = typed(Int64="turn", string="judge_reason messages")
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
    | typed(bool="always_to_never")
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
    """A row for each distinct reply to each case, on each side: the baseline's and this run's, or a model's.

    `times` is missing where only a sample of the baseline's replies was kept.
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
            both, `priority` is the order in which to read the cases, from 1. Several candidates give their
            comparisons' rows, by `model`. Runs, or a history, give a row for each case of each run.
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
    rows = {n.identity: _night_row(n, n.cases, loaded) | _night_means(n) for n in loaded.nights}
    columns = _RUN | _NIGHT | dict.fromkeys(COSTS, "float64")
    if isinstance(history, HistoryReview):
        tracks = {
            **{str(name): track for name, track in history.costs.items()},
            **_spread(history.scores, "scores"),
        }
        place_of = {night.identity: place for place, night in enumerate(history.tracked)}
        for identity, row in rows.items():
            row["tracked"] = (place := place_of.get(identity)) is not None
            row |= {} if place is None else {name: track.means[place] for name, track in tracks.items()}
        columns["tracked"] = "bool"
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


def attributes(records: Iterable[object], columns: Mapping[str, str]) -> pd.DataFrame:
    """A row for each record, from its attributes of the columns' names."""
    return frame_of(({name: getattr(record, name) for name in columns} for record in records), columns)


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
        "outcome": trial.outcome,
        "reason": trial.reason,
        "detail": trial.detail,
        "text": trial.reply and reply.text,
        "calls": trial.reply and _as_json(calls),
        "turn": trial.turn,
        "judge_reason": "\n".join(judgement.reason for judgement in trial.judgements) or None,
        "messages": _as_json(reply.messages) if reply.messages else None,
        **_spread(trial.scores, "scores"),
    }


def _trial_row(trial: Trial, run: Run) -> dict[str, Any]:
    reply = trial.reply or Reply()
    return _answer_row(trial) | {
        "case": trial.case,
        "trial": trial.index,
        "served_model": reply.model,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "cached_tokens": reply.cached_tokens,
        "latency": trial.latency,
        "attempts": trial.attempts,
        "follow_up": trial.follow_up,
        "cost": costs_of(trial, run.price).get("cost"),
    }


def _reading(case: Case, status: str, priority: int) -> dict[str, Any]:
    """What helps a reader to find a case: the start of what it asks, where it stands, and its metadata."""
    asked = case.turns[0].input if case.turns else case.input
    text = asked if isinstance(asked, str) else str(asked[-1].get("content") or "") if asked else ""
    start = one_line(" ".join(text[: 2 * _LONGEST_INPUT].split()), _LONGEST_INPUT)
    return {"status": status, "priority": priority, "input": start} | _metadata(case)


def _results(verdict: Verdict) -> pd.DataFrame:
    places = {result.case: place for place, result in enumerate(verdict.worst_first(), 1)}
    blamed, accepted, weights = set(verdict.blamed), accepted_cases(verdict), verdict.weights
    faults: dict[str, Counter[tuple[str | None, int | None]]] = defaultdict(Counter)
    for trial in verdict.run.trials:
        if trial.outcome in ("fail", "error"):
            faults[trial.case][trial.reason, trial.turn] += 1
    rows = []
    for row, (case, result) in enumerate(zip(verdict.run.cases, verdict.cases, strict=True)):
        own = {name: getattr(result, name) for name in _RESULT}
        own["evidence"] = np.exp(min(weights[case.id], 700)) if result.drop is not None and weights else None
        own["blamed"], own["accepted"] = case.id in blamed, case.id in accepted
        own["reason"], own["turn"] = max(
            faults[case.id], key=faults[case.id].__getitem__, default=(None, None)
        )
        for name, score in verdict.scores.items():
            if score.case_baseline_means:
                own[f"baseline_scores.{name}"] = score.case_baseline_means[row]
            if score.case_means:
                own[f"scores.{name}"] = score.case_means[row]
        rows.append(own | _reading(case, _status(result), places[case.id]))
    return frame_of(
        rows,
        _RESULT | typed(float64="evidence", bool="blamed accepted", string="reason", Int64="turn") | _READING,
    )


def _status(result: CaseResult) -> str:
    if result.graded:
        return "unstable" if result.unstable else "fail" if result.fails else "pass"
    return "scored" if result.scored else "error" if result.errors else "not run"


def _moves(comparison: Comparison) -> pd.DataFrame:
    """With scores alone a case has no counts, and its `status` is that of the score that leads."""
    runs, moves = (*comparison.a.runs, *comparison.b.runs), {move.case: move for move in comparison.moves}
    known = {case.id: case for run in runs for case in run.cases} | {
        c: m.definition for c, m in moves.items()
    }
    scores = sorted(comparison.deciding_scores, key=lambda gap: (gap.verdict != "worse", gap.p_value))
    by_score = scores and (not moves or (scores[0].verdict == "worse" and comparison.verdict != "worse"))
    means = scores[0].case_means if by_score else {}
    order = sorted(means, key=lambda case: -round(abs(means[case][1] - means[case][0]), 9))
    order += _furthest_first(comparison)
    gaps = {gap.name: gap for gap in scores} | comparison.scores  # the leading score's columns come first
    scored = (case for gap in comparison.scores.values() for case in gap.case_means)
    places = {case: place for place, case in enumerate(dict.fromkeys([*order, *scored]), 1)}
    rows = []
    for name in dict.fromkeys([*moves, *places]):
        case, move = known[name], moves.get(name)
        row = {
            column: getattr(move, column, 0 if kind == "int64" else None) for column, kind in _MOVE.items()
        }
        row |= {"case": name, "kind": case.kind, "critical": case.critical}
        change = move.difference if move else 0
        for gap in (gap for gap in gaps.values() if name in gap.case_means):
            row[f"scores_a.{gap.name}"], row[f"scores_b.{gap.name}"] = before, after = gap.case_means[name]
            change = after - before if by_score and gap is scores[0] else change
        status = "fell" if change < 0 else "rose" if change > 0 else "same"
        rows.append(
            row | {"always_to_never": bool(row["always_to_never"])} | _reading(case, status, places[name])
        )
    return frame_of(rows, _MOVE | _READING)


def _furthest_first(comparison: Comparison) -> list[str]:
    """Critical cases that newly fail, then the largest moves either way. Among equals, kinds take turns."""
    worst_kinds = {gap.kind: place for place, gap in enumerate(comparison.kinds)}
    seen: Counter[tuple[str, float]] = Counter()
    ranks = {}
    for move in comparison.moves:
        size = round(abs(move.difference), 9)
        seen[move.kind, size] += 1
        urgent = move.critical and move.newly_failing
        ranks[move.case] = not urgent, -size, seen[move.kind, size], worst_kinds.get(move.kind, 0)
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
    for name in dict.fromkeys(name for _, _, own in runs for name in own.scores):
        means = (own.case_means(name, own.declared.get(name)) or [None] * len(t.ids) for _, t, own in runs)
        frame[f"scores.{name}"] = np.array(list(chain.from_iterable(means)), dtype=float)
    return frame


def _counts_by_night(review: HistoryReview) -> pd.DataFrame:
    """`current` marks the reviewed model's rows for the cases that it has today, as they are today."""
    own = review.tracked or [night for night in review.nights if night.model == review.model]
    cases = last_whole_night(own).cases if own else None
    today = set(zip(cases.ids, cases.fingerprints, strict=True)) if cases else set()
    current = (
        night.model == review.model and case in today
        for night in review.nights
        for case in zip(night.cases.ids, night.cases.fingerprints, strict=True)
    )
    return cases_frame(review.history).assign(current=np.fromiter(current, dtype=bool))


def _nights_before(verdict: Verdict) -> pd.DataFrame:
    """Of the run's own model, or of any model if it has none."""
    run, history = verdict.run, verdict.history
    before = [night for night in history.nights if night.time < run.time]
    own = [night for night in before if night.model == (verdict.baseline_model or run.model)] or before
    place_of = {night.identity: place for place, night in enumerate(verdict.baseline_nights)}
    rows = []
    for night in own[-max(_NIGHTS_BEFORE, len(place_of)) :]:
        row = _night_row(night, night.cases.aligned_to(run.tally), history)
        if (place := place_of.get(night.identity)) is not None:
            # As the gate read them. A run with no graded trial has baseline nights, but no rates for them.
            row["rate"] = verdict.baseline_rates[place] if verdict.baseline_rates else row["rate"]
            row |= {f"scores.{n}": s.night_means[place] for n, s in verdict.scores.items() if s.night_means}
        rows.append(row | {"in_baseline": place is not None})
    means = {
        name: s.mean if s.compared_mean is None else s.compared_mean for name, s in verdict.scores.items()
    }
    now = (
        _night_row(night_of(verdict), run.tally, history) | _spread(means, "scores") | {"in_baseline": False}
    )
    return frame_of([*rows, now], _RUN | _NIGHT | typed(bool="in_baseline"))


def _night_row(night: Night, counts: Tally, history: History) -> dict[str, Any]:
    return {
        "run": night.run,
        "model": night.model,
        "time": night.time,
        "verdict": night.verdict,
        "reasons": ", ".join(night.reasons),
        "method": night.method,
        "conclusive": night.conclusive,
        "excluded": any(exclusion.identity == night.identity for exclusion in history.exclusions),
        "cases": len(night.cases.ids),
        "passes": sum(counts.passes),
        "fails": sum(counts.fails),
        "errors": sum(counts.errors),
        "graded": counts.graded,
        "rate": night.rate if counts is night.cases and counts.graded else counts.rate,
        "mean": night.baseline and night.baseline.mean,
        "lower_limit": night.baseline and night.baseline.lower_limit,
        "floor": night.thresholds.floor,
        "served_model": night.served_model,
        **{part: night.setup.get(part) for part in ("prompt", "tools", "commit")},
    }


def _night_means(night: Night) -> dict[str, Any]:
    own = night.measurements
    scores = {name: own.mean(name, own.declared.get(name)) for name in own.scores}
    return {str(name): mean_of(means) for name, means in own.costs.items()} | _spread(scores, "scores")
