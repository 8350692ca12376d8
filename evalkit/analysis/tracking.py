"""Follows one measure through the nights: where it stepped, whether it slides, and what edits explain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise

import numpy as np

from evalkit.analysis.reviews import Drift, Step, Track
from evalkit.core.config import Config
from evalkit.core.history import Night, changed_parts
from evalkit.core.moves import RATE, Change, Level, Measure, Shape, changes_between
from evalkit.core.panel import Counts, Floats, Panel, Series, or_none
from evalkit.estimates import edits
from evalkit.estimates.costs import LEAST_SECONDS
from evalkit.estimates.steps import steps_of
from evalkit.estimates.trends import trend_of

# A cost has no range to set its noise by, so a move counts from this share of its level.
LEAST_COST_MOVE = 0.1
# With so many trials, the nights' own scatter alone decides whether a step is clear.
UNBOUNDED_TRIALS = 1e9


@dataclass
class Line:
    """One measure of some cases, by night."""

    measure: Measure
    whole: Series
    rivals: int
    """How many lines are tested side by side."""
    shape: Shape = "diffuse"
    kind: str | None = None
    columns: list[int] | slice = field(default_factory=lambda: slice(None))

    def __post_init__(self) -> None:
        self.series = self.whole[:, self.columns]
        self.is_cost = self.measure != RATE and not self.measure.score
        self.trials: Floats = self.series.count.sum(1) * (UNBOUNDED_TRIALS if self.is_cost else 1.0)
        self.means: Floats = np.where(self.trials, self.series.by_run(), np.nan)
        score, dearest = self.measure.score, 2 * float(np.nan_to_num(self.means).max()) or 1
        ends = (score.worst, score.best) if score else (dearest, 0) if self.is_cost else (0, 1)
        self.worst, self.width = float(ends[0]), float(ends[1] - ends[0])
        # From the worst value to the best, so that the tests of a rate serve any measure.
        self.shares = (self.means - self.worst) / self.width

    def is_news(self, before: float, after: float) -> bool:
        least = max(LEAST_COST_MOVE * min(before, after), LEAST_SECONDS * (self.measure.name == "latency"))
        return before != after and abs(after - before) >= least * self.is_cost

    def steps(self) -> Iterator[tuple[Level, Level, int, int, int | None]]:
        """The levels before and after each, the nights on both sides of it, and the one that undid it."""
        # A single case's spells are left to its flakiness.
        stretches = steps_of(self.shares, self.trials, series=self.rivals, spells=self.shape != "cases")
        levels = [(own, self._level(own)) for own in stretches if len(stretches) > 1]
        for number, ((old, before), (new, after)) in enumerate(pairwise(levels)):
            if self.is_news(before.mean, after.mean):
                middle, rise = (before.mean + after.mean) / 2, after.mean - before.mean
                back = (own[0] for own, later in levels[number + 2 :] if (later.mean - middle) * rise < 0)
                yield before, after, old[-1], new[0], next(back, None)

    def _level(self, nights: Counts) -> Level:
        mean = float(np.average(self.means[nights], weights=self.trials[nights]))
        return replace(self.measure.level(self.series[nights]), mean=mean)


@dataclass(frozen=True)
class Tracker:
    """The tracked nights, in today's cases."""

    nights: Sequence[Night]
    panel: Panel
    config: Config

    def track(self, lines: Sequence[Line], *, declared: bool) -> Track:
        """The lines are of one measure, and the first is the whole suite's."""
        suite = lines[0]
        found = [(line, *step) for line in lines for step in line.steps()]
        turns = sorted({since for line, *_, since, _ in found if line.shape != "cases"})

        @cache
        def more_than_an_edit(since: int, until: int | None) -> list[edits.Shift]:
            ends = until or len(self.nights), since + self.config.window, *(n for n in turns if n > since)
            return self._shifts(suite, since, min(ends))

        steps, by_edits = [], np.zeros((2, len(self.nights)))
        for line, before, after, last, since, until in found:
            fell = line.measure.is_worse(after.mean - before.mean)
            own = np.arange(len(self.panel.cases.ids))[line.columns]
            borderline = self._may_be_edited(last, since) and not line.is_cost
            if borderline:
                shifts = [shift for shift in more_than_an_edit(since, until) if shift.fell == fell]
                # That night's gate had more than counts to go by, such as other wordings and crashes.
                failed = fell and line.measure == RATE and "evidence" in self.nights[since].reasons
                borderline = not (any(np.isin(one.cases, own).any() for one in shifts) if shifts else failed)
            if borderline and line.shape != "kind":
                share = len(own) / len(self.panel.cases.ids)
                by_edits[int(line is suite), since] += share * (after.mean - before.mean) / line.width
            steps.append(
                Step(
                    measure=line.measure,
                    before=before,
                    after=after,
                    shape=line.shape,
                    kind=line.kind,
                    cases=self.panel.ids(own) if line.shape == "cases" else (),
                    since=self.nights[since],
                    previous=self.nights[last],
                    until=None if until is None else self.nights[until],
                    nights=int((until or len(self.nights)) - since),
                    changes=_changes(self.nights[last], self.nights[since]),
                    borderline=borderline,
                )
            )
        shapes = "diffuse", "kind", "cases"
        steps.sort(key=lambda step: (shapes.index(step.shape), not step.is_worse, -abs(step.change)))
        return Track(
            measure=suite.measure,
            declared=declared,
            means=tuple(map(or_none, suite.means.tolist())),
            # The suite's own step holds those of its cases.
            drift=self._drift(suite, np.where(by_edits[1], by_edits[1], by_edits[0]).cumsum()),
            steps=tuple(steps),
        )

    def _may_be_edited(self, *places: int) -> bool:
        """As at the gate, only a commit and a set-up that are known to be the same rule an edit out."""
        before, after = (self.nights[place].setup for place in places)
        return not self.config.strict and (before != after or "commit" not in after)

    def _shifts(self, suite: Line, since: int, stop: int) -> list[edits.Shift]:
        """What the gate finds when it holds these nights, as one finished run, against those before."""
        first, score = max(since - self.config.window, 0), suite.measure.score
        panel = self.panel.only(range(first, stop))
        counts = edits.Counts.of(panel.passes, panel.outcome.count)
        if score:
            values = panel.values(suite.measure.name, score)
            worth = np.clip((values.value - suite.worst) / suite.width, 0, 1)
            counts = edits.Counts.of(*(panel.summed(values, worth**power) for power in (1, 0, 2)))
        scales = edits.Scales(panel.cases.kinds, counts[: since - first], score=score is not None)
        found = scales.weigh(edits.Side.of(counts[since - first :].pooled()))
        return [shift for shift in found.shifts if not shift.inherited]

    def _drift(self, line: Line, by_edits: Floats) -> Drift | None:
        """A slide counts only if it is still there without the steps that any edit would make."""
        places = np.flatnonzero(line.trials)
        trend, rest = (
            trend_of(shares[places], line.trials[places], series=line.rivals)
            for shares in (line.shares, line.shares - by_edits)
        )
        if not (trend and rest):
            return None
        fitted = tuple(line.worst + line.width * share for share in trend.fitted)
        low, high = sorted(line.width * end for end in trend.interval)
        is_news = line.is_news(fitted[0], fitted[-1])
        return Drift(
            nights=tuple(self.nights[place] for place in places[-len(fitted) :]),
            fitted=fitted,
            interval=(low, high),
            p_value=trend.p_value,
            flagged=trend.flagged and rest.flagged and is_news,
            improving=trend.improving and rest.improving and is_news,
        )


def _changes(before: Night, after: Night) -> tuple[Change, ...]:
    old, new = before.graded_by, after.graded_by
    regraded = (Change(what=part, before=old[part], after=new[part]) for part in changed_parts(old, new))
    return *changes_between(before.setup, after.setup), *regraded
