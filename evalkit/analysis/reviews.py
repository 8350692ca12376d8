"""What a history shows when it is read as a whole."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from evalkit.core.history import History, Night
from evalkit.results.measures import Change, Interval


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that a chart of the nights should mark."""

    what: Literal["snapshot", "restart", "exclusion", "outage"]
    time: datetime
    night: Night | None
    """The night that it concerns; for a restart, the first one after it, if there is one yet."""
    detail: str
    """The reason that was given, the two models, or the count of errors."""


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Drift:
    """The trend of the newest nights."""

    flagged: bool
    """Whether the rate is sliding by more than chance explains, even when it is looked at every night."""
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
        """From the first of the nights to the last; negative for a loss."""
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
    """Its conclusive nights since the last restart, less the excluded ones."""
    rates: tuple[float, ...]
    """Each tracked night's rate over the newest one's cases, so that a changed suite does not move it."""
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

    def __repr__(self) -> str:
        return f"HistoryReview({len(self.nights)} nights, model={self.model!r}, drift={self.drift!r})"

    @property
    def nights(self) -> tuple[Night, ...]:
        return self.history.nights

    @property
    def scripted(self) -> bool:
        return any(night.scripted for night in self.nights)
