"""What a history shows when it is read as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from evalkit.analysis.comparisons import view
from evalkit.core.history import MIN_BASELINE_RUNS, History, Night
from evalkit.core.moves import RATE, Level, Measure, Move
from evalkit.estimates.trends import Trend


@dataclass(frozen=True, slots=True)
class Event:
    """Something that a chart of the nights should mark."""

    what: Literal["snapshot", "grader", "restart", "acceptance", "exclusion", "outage", "errors", "partial"]
    """The last three are nights that cannot be used. `errors` is one lost to cases that never answer."""
    time: datetime
    model: str
    night: Night | None
    """The night that it concerns; for a restart or an acceptance, the first one since, if any."""
    detail: str
    """The reason that was given, what changed, or the count of errors."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Drift(Trend):
    """The trend of the newest nights, over today's cases and in the measure's own units."""

    nights: tuple[Night, ...]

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


@dataclass(frozen=True, slots=True)
class CaseRecord:
    """One case over the newest nights, as many as the config's `window`."""

    case: str
    kind: str
    nights: int
    passes: int
    graded: int
    sd: float
    """Of its nightly rates."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Step(Move):
    """A move that began on one night, and lasted."""

    since: Night
    previous: Night
    """The last night before it, which `changes` are from."""
    nights: int
    """For how many it held."""
    borderline: bool = False
    """Whether that night may hold an edit, and a harmless one would move as much."""

    rate_before, rate_after = view("before.mean"), view("after.mean")
    passes_before, graded_before = view("before.passes"), view("before.trials")
    passes_after, graded_after = view("after.passes"), view("after.trials")

    @property
    def scope(self) -> str:
        return {"diffuse": "suite", "kind": "kind", "cases": "case"}[self.shape]

    @property
    def name(self) -> str:
        """The kind or the case; empty for the suite."""
        return self.cases[0] if self.shape == "cases" else self.kind or ""

    @property
    def is_standing_loss(self) -> bool:
        return self.is_worse and not (self.until or self.borderline)


@dataclass(frozen=True, slots=True, kw_only=True)
class Track:
    """The rate, a score or a cost over the tracked nights, in its own units."""

    measure: Measure
    declared: bool
    """Whether the gate holds runs to it: the rate or a declared score."""
    means: tuple[float | None, ...]
    """For each tracked night, over today's cases; None where the night did not measure it."""
    drift: Drift | None
    """None with too few nights."""
    steps: tuple[Step, ...]
    """The suite's, and for the rate then those of kinds and of cases."""

    @property
    def step(self) -> Step | None:
        """The newest turn for the worse that still holds."""
        return max((s for s in self.steps if s.is_standing_loss), key=lambda s: s.since.time, default=None)

    @property
    def is_worse(self) -> bool:
        return self.step is not None or bool(self.drift and self.drift.flagged)

    @property
    def gains(self) -> list[Move]:
        """The turns for the better that still hold. One that only undoes a fall is no gain."""
        undoing = {step.until.time for step in self.steps if step.until}
        rises = [step for step in self.steps if not (step.is_worse or step.until or step.borderline)]
        slides = [self.slide] if self.slide and not (self.slide.is_worse or self.steps) else []
        return [*(step for step in rises if step.since.time not in undoing), *slides]

    @property
    def slide(self) -> Move | None:
        """The drift as a move, where it is clear."""
        if not (self.drift and (self.drift.flagged or self.drift.improving)):
            return None
        before, after = Level(self.drift.fitted[0]), Level(self.drift.fitted[-1])
        return Move(measure=self.measure, before=before, after=after, since=self.drift.nights[0])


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
    """With no other model's lines, where a model was asked for."""
    events: tuple[Event, ...]
    """In time order."""
    model: str | None
    """The model that the fields below are about, by default the newest night's; None with no nights."""
    window: int
    """How many of the newest tracked nights a run is read against."""
    tracked: tuple[Night, ...] = ()
    """Its conclusive nights since the last restart or new grader, less the excluded ones."""
    tracks: tuple[Track, ...] = ()
    """What the last whole night measured: the rate, declared scores, other scores and costs."""
    flaky: tuple[CaseRecord, ...] = ()
    """The flakiest first. A case that stepped, or moved with its whole kind, is not flaky for that."""
    never_pass: tuple[CaseRecord, ...] = ()
    always_err: tuple[str, ...] = ()
    """Cases that gave nothing but errors, on every recent night on which others answered."""
    red_spells: tuple[RedSpell, ...] = ()

    def __repr__(self) -> str:
        return f"HistoryReview({len(self.nights)} nights, model={self.model!r}, drift={self.drift!r})"

    @property
    def nights(self) -> tuple[Night, ...]:
        return self.history.nights

    @property
    def own_nights(self) -> list[Night]:
        return [night for night in self.nights if night.model == self.model]

    @property
    def open_spell(self) -> RedSpell | None:
        """The failed nights up to now, unless the last of them has since been set aside."""
        if not self.red_spells or (spell := self.red_spells[-1]).ended_by:
            return None
        is_tracked = any(night.identity == spell.nights[-1].identity for night in self.tracked[-1:])
        return spell if is_tracked or not spell.nights[-1].conclusive else None

    def excludes(self, night: Night) -> bool:
        return any(line.identity == night.identity for line in self.history.exclusions)

    @property
    def rates(self) -> tuple[float | None, ...]:
        """Each tracked night's rate over today's cases. Empty where the nights have scores alone."""
        return next((track.means for track in self.tracks if track.measure == RATE), ())

    @property
    def drift(self) -> Drift | None:
        return next((track.drift for track in self.tracks if track.measure == RATE), None)

    @property
    def scores(self) -> dict[str, Track]:
        return {track.measure.name: track for track in self.tracks if track.measure.score}

    @property
    def costs(self) -> dict[str, Track]:
        return {t.measure.name: t for t in self.tracks if not t.measure.score and t.measure != RATE}

    @property
    def moves(self) -> tuple[Step, ...]:
        """Every lasting move of every measure, up or down, whether or not it has ended."""
        return tuple(step for track in self.tracks for step in track.steps)

    @property
    def regressions(self) -> tuple[Step, ...]:
        """The falls in a rate that still hold: the suite's, then kinds', then cases', the largest first."""
        return tuple(step for step in self.moves if step.measure == RATE and step.is_standing_loss)

    def verdict_on(self, night: Night) -> str:
        """As it was recorded, but `not judged` for a pass that had too few nights to be held against."""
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
