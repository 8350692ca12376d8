"""What a history shows when it is read as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from evalkit.core.history import MIN_BASELINE_RUNS, History, Night
from evalkit.core.scores import CostName, Score
from evalkit.results.measures import Change, Interval


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that a chart of the nights should mark."""

    what: Literal["snapshot", "grader", "restart", "acceptance", "exclusion", "outage", "errors", "partial"]
    """The last three enter no baseline. `errors` is a night lost to cases that never answer."""
    time: datetime
    night: Night | None
    """The night that it concerns; for a restart or an acceptance, the first one since, if any."""
    detail: str
    """The reason that was given, what changed, or the count of errors."""


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Drift:
    """The trend of the newest nights."""

    flagged: bool
    """Whether it is getting worse by more than chance explains, even when it is looked at every night."""
    nights: tuple[Night, ...]
    fitted: tuple[float, ...]
    """The trend line at each of `nights`, over today's cases."""
    interval: Interval
    """For `change`."""
    p_value: float

    def __repr__(self) -> str:
        return f"Drift(flagged={self.flagged}, change={self.change:+.4f}, {len(self.nights)} nights)"

    @property
    def change(self) -> float:
        """From the first of the nights to the last; negative for a fall."""
        return self.fitted[-1] - self.fitted[0]

    @property
    def per_week(self) -> float | None:
        """None where the nights span less than a week."""
        weeks = (self.nights[-1].time - self.nights[0].time) / timedelta(weeks=1)
        return self.change / weeks if weeks >= 1 else None


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseRecord:
    """One case over the nights of today's baseline."""

    case: str
    kind: str
    nights: int
    passes: int
    graded: int
    sd: float
    """Of its nightly rates."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Regression:
    """A fall that began on one night and still holds."""

    scope: Literal["suite", "kind", "case"]
    name: str
    """The kind or the case; empty for the suite."""
    since: Night
    nights: int
    """From `since` to the newest, both counted."""
    rate_before: float
    rate_after: float
    passes_before: int
    graded_before: int
    passes_after: int
    graded_after: int
    changes: tuple[Change, ...]
    """How the set-up of `since` differs from that of the night before."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """A turn for the worse in a score or a cost, which began on one night and still holds."""

    since: Night
    before: float
    after: float
    changes: tuple[Change, ...]
    """How the set-up of `since` differs from that of the night before."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Track:
    """One score or cost over the tracked nights, in its own units."""

    name: str
    score: Score | None
    """None for a cost. An undeclared score gets the likeliest range."""
    declared: bool
    means: tuple[float | None, ...]
    """For each tracked night, over the newest one's cases; None where the night did not measure it."""
    drift: Drift | None
    step: Step | None

    @property
    def is_worse(self) -> bool:
        return self.step is not None or bool(self.drift and self.drift.flagged)


@dataclass(frozen=True, slots=True, kw_only=True)
class RedSpell:
    """Failed nights in a row. An inconclusive night neither ends a spell nor belongs to it."""

    nights: tuple[Night, ...]
    ended_by: Night | None
    """The night that passed again."""


@dataclass(frozen=True, kw_only=True, repr=False)
class HistoryReview:
    """A history's nights and events, and what they show of one model."""

    history: History
    events: tuple[Event, ...]
    """In time order, for every model."""
    model: str | None
    """The model that the fields below are about, by default the newest night's; None with no nights."""
    tracked: tuple[Night, ...]
    """Its conclusive nights since the last restart or new grader, less the excluded ones."""
    rates: tuple[float, ...]
    """Each tracked night's rate over today's cases, so that a changed suite does not move it.

    Empty where the nights have scores alone.
    """
    window: int
    """How many of the newest tracked nights make today's baseline."""
    drift: Drift | None
    """None with too few tracked nights."""
    flaky: tuple[CaseRecord, ...]
    """By the gate's rule, the flakiest first. A case whose rate stepped down is a regression instead."""
    never_pass: tuple[CaseRecord, ...]
    regressions: tuple[Regression, ...]
    """The suite's, then kinds', then cases', each the largest fall first."""
    red_spells: tuple[RedSpell, ...]
    always_err: tuple[str, ...] = ()
    """Cases that gave nothing but errors, on every recent night on which others answered."""
    scores: dict[str, Track] = field(default_factory=dict)
    """Those of the last whole night, the declared ones first."""
    costs: dict[CostName, Track] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"HistoryReview({len(self.nights)} nights, model={self.model!r}, drift={self.drift!r})"

    @property
    def nights(self) -> tuple[Night, ...]:
        return self.history.nights

    def verdict_on(self, night: Night) -> str:
        """As it was recorded, but `not judged` for a pass that had no baseline to be held against."""
        if night.verdict != "pass" or night.baseline:
            return night.verdict
        if night.rate is None:  # scores have no band to tell by
            model = night.baseline_model or night.model
            since = [
                one.time for one in self.history.restarts if one.model == model and one.time <= night.time
            ]
            own = (one.time for one in self.nights if one.model == model and one.conclusive)
            if sum(max(since, default=time) <= time < night.time for time in own) >= MIN_BASELINE_RUNS:
                return night.verdict
        return "not judged"

    @property
    def scripted(self) -> bool:
        return any(night.scripted for night in self.nights)


def last_whole_night(nights: Sequence[Night]) -> Night:
    """The night that has today's cases: the newest, unless that is a smoke run of a recent one's."""
    newest = nights[-1]
    limits, own = newest.thresholds, set(newest.cases.ids)
    for night in reversed(nights[-limits.window :]):
        if 0 < limits.max_history_age_days < (newest.time - night.time) / timedelta(days=1):
            break
        if len(night.cases.ids) > 2 * len(own) and not own.isdisjoint(night.cases.ids):
            return night
    return newest
