"""Reads a history as a whole: how each measure drifts and steps, and which cases are weak."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evalkit.analysis.events import always_erring, events_of, red_spells
from evalkit.analysis.reviews import CaseRecord, HistoryReview, Step, Track, last_whole_night
from evalkit.analysis.tracking import Line, Tracker
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.history import MIN_BASELINE_RUNS, History, Night, split_by_grader
from evalkit.core.moves import RATE, Measure
from evalkit.core.panel import Mask, Panel
from evalkit.core.plaintext import clip
from evalkit.core.reading import suggest
from evalkit.core.scores import COSTS
from evalkit.estimates.flakiness import flaky_cases, sound_nights
from evalkit.results.loading import ConfigSource, HistorySource, load_history, settle
from evalkit.results.measures import columns_by_kind, scores_of


def review_history(
    history: HistorySource = None, *, config: ConfigSource = None, model: str | None = None
) -> HistoryReview:
    """Read a history as a whole: its nights, events, drift, weak cases and lasting moves.

    Args:
        history: A history or its path; by default the config's.
        config: Gives the history's path, `window`, `strict` and the declared scores.
        model: The one model to show. By default all nights are listed, and the newest's model is reviewed.
    """
    settled = settle(config)
    loaded = load_history(history, config=settled)
    ours, events = nights_of(loaded, model), events_of(loaded)
    if model is not None:
        loaded, events = replace(loaded, nights=tuple(ours)), tuple(e for e in events if e.model == model)
    review = HistoryReview(
        history=loaded,
        events=events,
        model=ours[-1].model if ours else None,
        window=settled.window,
        red_spells=red_spells(ours),
        always_err=always_erring(ours[-settled.window :]),
    )
    if not (nights := tracked_nights(loaded, ours)):
        return review
    panel = Panel.of_nights(last_whole_night(nights).cases, nights)
    tracker = Tracker(nights, panel, settled)
    tracks = [tracker.track([*_rate_lines(panel)], declared=True)] if panel.outcome.count.any() else []
    review = replace(review, tracked=tuple(nights), tracks=(*tracks, *_other_tracks(tracker, settled)))
    flaky, never_pass = _weak_cases(panel, review.moves, settled.window)
    return replace(review, flaky=flaky, never_pass=never_pass)


def nights_of(history: History, model: str | None) -> list[Night]:
    """All the nights of this model, or of the newest night's."""
    models = {night.model for night in history.nights}
    if models and model is not None and model not in models:
        cure = clip(suggest(model, models), 400)
        raise EvalkitError(f"the history has no night of the model '{clip(model)}'. {cure}")
    return [night for night in history.nights if night.model == (model or history.nights[-1].model)]


def tracked_nights(history: History, ours: Sequence[Night]) -> list[Night]:
    """All the nights that the model's next run could be read against."""
    served = next((night.served_model for night in reversed(ours) if night.served_model), None)
    usable = history.usable_nights(ours[-1].model, served_model=served) if ours else []
    usable, _ = split_by_grader(usable, next((n.graded_by for n in reversed(usable) if n.graded_by), {}))
    if not usable:
        return []
    answered = Panel.of_nights(last_whole_night(usable).cases, usable).answered
    return [usable[place] for place in np.flatnonzero(answered.any(1))]


def _rate_lines(panel: Panel) -> Iterator[Line]:
    """The suite, its kinds, and the cases whose rate ever changed."""
    outcome, cases = panel.outcome, panel.cases
    yield Line(RATE, outcome, 1)
    # A group of one case, or the only kind, would say the same thing twice.
    kinds = {k: own for k, own in columns_by_kind(cases.kinds).items() if k and 1 < len(own) < len(cases.ids)}
    for kind, columns in kinds.items():
        yield Line(RATE, outcome, len(kinds), "kind", kind, columns)
    for column in np.flatnonzero((outcome.by_case > 0) & (outcome.by_case < 1)).tolist():
        yield Line(RATE, outcome, len(cases.ids), "cases", cases.kinds[column], [column])


def _other_tracks(tracker: Tracker, config: Config) -> Iterator[Track]:
    """The scores and costs that the last whole night measured."""
    panel, newest = tracker.panel, last_whole_night(tracker.nights).measurements
    rivals, scores = len(newest.scores) + len(newest.costs), scores_of(panel)
    scores |= {name: (score, True) for name, score in config.scores.items()}
    for name in sorted(newest.scores, key=lambda name: not scores[name][1]):
        score, declared = scores[name]
        yield tracker.track([Line(Measure(name, score), panel.score(name, score), rivals)], declared=declared)
    for cost in COSTS:
        if cost in newest.costs and (series := panel.cost(cost, newest.price)).count.any():
            yield tracker.track([Line(Measure(cost), series, rivals)], declared=False)


def _weak_cases(
    panel: Panel, moves: Sequence[Step], window: int
) -> tuple[tuple[CaseRecord, ...], tuple[CaseRecord, ...]]:
    """The flaky cases and those that never pass, over the newest nights."""
    cases, recent = panel.cases, panel.outcome[-window:]

    def records(chosen: Mask, nights: Mask) -> Iterator[CaseRecord]:
        for column in np.flatnonzero(chosen):
            own = recent[nights[:, column], column]
            counts = len(own.count), int(own.total.sum()), int(own.count.sum())
            yield CaseRecord(cases.ids[column], cases.kinds[column], *counts, float(own.cells.std(ddof=1)))

    stepped = np.isin(cases.ids, [step.name for step in moves if step.shape == "cases" and not step.until])
    flaky = flaky_cases(recent.cells, recent.count, cases.kinds) & ~stepped
    never = ((recent.count > 0).sum(0) >= MIN_BASELINE_RUNS) & ~recent.total.any(0)
    flakiest = sorted(records(flaky, sound_nights(recent.cells, cases.kinds)), key=lambda r: -round(r.sd, 9))
    return tuple(flakiest), tuple(records(never, recent.count > 0))
