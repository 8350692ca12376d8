"""The lines of a history: nights, restarts, exclusions and acceptances."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import AwareDatetime

from evalkit.core.measurements import Measurements
from evalkit.core.plaintext import clip
from evalkit.core.runs import Run
from evalkit.core.scores import CostName, Score
from evalkit.core.tally import Tally

K = TypeVar("K")
T = TypeVar("T")
Status = Literal["pass", "fail", "inconclusive"]
Method = Literal["band", "evidence", "base"]
RunIdentity = tuple[datetime, str, str]

MIN_BASELINE_RUNS = 3
_CLOCK_SKEW = timedelta(days=1)
"""How far ahead of this machine's clock a night may be dated: a local time that names no zone can be."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Thresholds:
    """The settings that a verdict was reached under, named as in the config."""

    floor: float | None
    sigma: float
    max_error_share: float
    max_history_age_days: float
    window: int
    pass_share: float
    min_coverage: float | None = None
    max_trials: int = 30
    strict: bool = False
    scores: dict[str, Score] = field(default_factory=dict, hash=False)
    budgets: dict[CostName, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Band:
    """How far the rate moves from night to night when nothing has changed."""

    runs: int
    mean: float
    sd: float
    noise: float
    lower_limit: float

    def __post_init__(self) -> None:
        # Old histories hold negative ones.
        object.__setattr__(self, "lower_limit", max(self.lower_limit, 0.0))


@dataclass(frozen=True, slots=True, kw_only=True)
class Night:
    """A recorded run: its counts per case, its verdict, and the limits that it was held to."""

    time: AwareDatetime
    run: str
    model: str
    verdict: Status
    reasons: tuple[str, ...]
    rate: float | None
    conclusive: bool
    """Whether it may enter a baseline. A critical failure can fail a night that may not."""
    method: Method
    baseline: Band | None
    thresholds: Thresholds
    baseline_model: str | None = None
    suite_name: str | None = None
    served_model: str | None = None
    setup: dict[str, str] = field(default_factory=dict)
    """See `Setup.summary`."""
    graded_by: dict[str, str] = field(default_factory=dict)
    """See `Run.graded_by`. Empty where it is not known."""
    version: str | None = None
    """Of the evalkit that recorded it."""
    critical: tuple[str, ...] = ()
    cases: Tally
    measurements: Measurements = field(default_factory=Measurements)
    """Its scores and costs, in the rows of `cases`."""
    revision: int = 0
    """Counts the regradings of its run. The highest stands for the night."""

    def __post_init__(self) -> None:
        columns = (*self.measurements.scores.values(), *self.measurements.costs.values())
        if any(len(column) != len(self.cases.ids) for column in columns):
            raise ValueError("each list should have one item for each case")

    @property
    def identity(self) -> RunIdentity:
        return self.time, self.model, self.run

    @property
    def label(self) -> str:
        return f"{clip(self.run, 60)} ({self.time:%Y-%m-%d})"

    @property
    def names(self) -> list[str]:
        """What `--exclude` takes for it, the shortest first."""
        stamps = "", f"@{self.time.isoformat()}"
        return [name + stamp for stamp in stamps for name in (self.run, f"{self.model}/{self.run}")]

    @property
    def scripted(self) -> bool:
        return self.setup.get("provider") == "stub"

    def without(self, cases: Set[str]) -> "Night":
        """As if these cases had not been drawn."""
        if not cases:
            return self
        rows = [None if case in cases else row for row, case in enumerate(self.cases.ids)]
        measurements = self.measurements.in_rows(rows)
        return replace(self, cases=self.cases.in_rows(rows, self.cases), measurements=measurements)

    def with_cases_of(self, line: "Acceptance", cases: Set[str]) -> "Night":
        """With the accepted run's results in place of its own, for those of these cases that both have."""
        if line.counts is None:
            return self
        row_of = {case: row for row, case in enumerate(line.counts.ids) if case in cases}
        rows = [row_of.get(case) for case in self.cases.ids]

        def joined(own: Sequence[T], theirs: Sequence[T], blank: T) -> tuple[T, ...]:
            own, theirs = own or [blank] * len(rows), theirs or [blank] * len(line.cases)
            return tuple([old if row is None else theirs[row] for old, row in zip(own, rows, strict=True)])

        def tables(own: Mapping[K, Sequence[T]], theirs: Mapping[K, Sequence[T]], blank: T) -> Any:
            return {name: joined(column, theirs.get(name, ()), blank) for name, column in own.items()}

        columns: dict[str, Any] = {
            name: joined(getattr(self.cases, name), getattr(line.counts, name), 0)
            for name in ("fingerprints", "passes", "fails", "errors", "scored")
        }
        own, theirs = self.measurements, line.measurements.priced_at(self.measurements.price)
        scores, costs = tables(own.scores, theirs.scores, ()), tables(own.costs, theirs.costs, None)
        measurements = replace(own, scores=scores, costs=costs)
        return replace(self, cases=replace(self.cases, **columns), measurements=measurements)


@dataclass(frozen=True, slots=True, kw_only=True)
class Restart:
    """Sets a model's earlier nights aside, after an intended change."""

    time: AwareDatetime
    model: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Exclusion:
    """Sets one night aside. `time`, `model` and `run` are that night's."""

    time: AwareDatetime
    model: str
    run: str
    reason: str

    @property
    def identity(self) -> RunIdentity:
        return self.time, self.model, self.run


@dataclass(frozen=True, slots=True, kw_only=True)
class Acceptance:
    """Sets some cases' earlier nights aside, after an intended change. `time` is that of the run."""

    time: AwareDatetime
    model: str
    run: str
    reason: str
    cases: tuple[str, ...]
    counts: Tally | None = None
    """Like `measurements`, the run's results in those cases, which are where their history begins."""
    measurements: Measurements = field(default_factory=Measurements)

    def __post_init__(self) -> None:
        columns = (*self.measurements.scores.values(), *self.measurements.costs.values())
        if self.counts and (self.counts.ids != self.cases or any(len(c) != len(self.cases) for c in columns)):
            raise ValueError("each list should have one item for each case")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class History:
    """A history's lines in time order, each once."""

    nights: tuple[Night, ...] = ()
    restarts: tuple[Restart, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()
    acceptances: tuple[Acceptance, ...] = ()
    path: Path | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"History({len(self.nights)} nights, path={self.path!r})"

    @property
    def has_had_a_baseline(self) -> bool:
        by_model = Counter(night.model for night in self.nights if night.conclusive)
        return max(by_model.values(), default=0) >= MIN_BASELINE_RUNS

    def night_of(self, run: Run) -> Night | None:
        """The line that recorded this run, if one did."""
        identity = (run.time, run.model, run.name)
        return next((night for night in self.nights if night.identity == identity), None)

    def shortest_name(self, night: Night) -> str:
        """One that names this night and no other."""
        taken = {name for other in self.nights if other.identity != night.identity for name in other.names}
        return next((name for name in night.names if name not in taken), night.names[-1])

    def usable_nights(
        self, model: str, *, served_model: str | None = None, before: datetime | None = None
    ) -> list[Night]:
        """The nights that may enter a baseline: conclusive, since the last restart, and not excluded.

        A night from before an acceptance loses its results in those cases. With `served_model`, nights
        that another model served stay out.
        """

        def applies(line: Restart | Acceptance) -> bool:
            return line.model == model and (before is None or line.time <= before)

        restarts = [restart.time for restart in self.restarts if applies(restart)]
        accepted = [acceptance for acceptance in self.acceptances if applies(acceptance)]
        excluded = {exclusion.identity for exclusion in self.exclusions}
        usable = [
            night
            for night in self.nights
            if night.model == model
            and night.conclusive
            and (before is None or night.time < before)
            and (not restarts or night.time >= restarts[-1])
            and night.identity not in excluded
        ]
        usable = _served_by(served_model, usable) if served_model else usable
        return _after_accepting(usable, accepted) if accepted else usable


def is_in_the_future(run: Run) -> bool:
    return run.time > datetime.now(UTC) + _CLOCK_SKEW


def split_by_grader(nights: Sequence[Night], ours: Mapping[str, str]) -> tuple[list[Night], list[Night]]:
    """The nights that were graded in this way, and the others."""
    same: list[Night] = []
    others: list[Night] = []
    graded_by: dict[str, str] = {}
    for night in reversed(nights):
        graded_by = graded_by | night.graded_by  # what a night does not say is taken to be like the next
        (others if new_grader_parts(graded_by, ours) else same).append(night)
    return same[::-1], others[::-1]


def new_grader_parts(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The changes of yardstick that start a baseline afresh.

    The source of the user's own grader is not among them, since most edits to its file change no grade.
    """
    return [part for part in changed_parts(before, after) if not part.startswith("grader ")]


def changed_parts(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """A part that one side lacks is not known to differ: a subset may have no judged case."""
    return [part for part in after if before.get(part, after[part]) != after[part]]


def _served_by(model: str, nights: list[Night]) -> list[Night]:
    """A night that does not say is taken to be like the next that does."""
    kept, served = [], model
    for night in reversed(nights):
        served = night.served_model or served
        if served == model:
            kept.append(night)
    return kept[::-1]


def _after_accepting(nights: list[Night], lines: list[Acceptance]) -> list[Night]:
    """An accepted run is no night, since it may be of a few cases. So each one's last night holds it."""

    def accepted_after(time: datetime) -> set[str]:
        return {case for line in lines if time < line.time for case in line.cases}

    kept = [night.without(accepted_after(night.time)) for night in nights]
    for line in lines:
        if any(night.time == line.time for night in nights):
            continue
        cases = set(line.cases) - accepted_after(line.time)
        for place in reversed(range(sum(night.time < line.time for night in nights))):
            if cases and (held := cases.intersection(nights[place].cases.ids)):
                kept[place] = kept[place].with_cases_of(line, held)
                cases -= held
    return kept
