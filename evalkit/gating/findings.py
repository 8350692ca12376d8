"""What weighing a run against its control found, and the documented views of it."""

from dataclasses import dataclass, field

from evalkit.core.history import Night
from evalkit.core.moves import RATE, Direction, Interval, Measure, Move, Shape
from evalkit.core.runs import Run
from evalkit.gating.results import CaseResult


@dataclass(frozen=True, slots=True)
class NetChange:
    """The run less its control, as a mean over the cases that both have, with a 95% interval."""

    measure: Measure
    """The first that failed the run. Otherwise the first that moved, of the rate and the declared scores."""
    change: float
    interval: Interval
    cases: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Weighing:
    """Of the outcome and the scores together. The defaults say that nothing was weighed."""

    moves: tuple[Move, ...] = ()
    direction: Direction | None = None
    broke: tuple[str, ...] = ()
    mended: tuple[str, ...] = ()
    borderline: tuple[str, ...] = ()
    net: NetChange | None = None
    could_fail: bool = False
    undecided: bool = False
    """More trials would have been drawn, but for their limit."""
    odds: dict[Measure, float] = field(default_factory=dict, hash=False)
    """For each measure, how many times better a fall explains its results than none does."""
    threshold: float | None = None
    """The odds that fail a run. Like the fields below, it is of the outcome alone."""
    unseen_drop: float | None = None
    """On a pass: the smallest drop in the rate that would have been caught four times in five."""
    weights: dict[str, float] = field(default_factory=dict, repr=False, hash=False)
    """For each case, the log of how much better a fall explains its results than none does."""

    def inherited(self, measure: Measure = RATE) -> Move | None:
        """A fall that main, or the base branch, shows already."""
        return next((one for one in self.moves if one.measure == measure and one.whose == "control"), None)


@dataclass(frozen=True, slots=True, kw_only=True)
class InheritedDrop:
    cases: tuple[CaseResult, ...]
    kind: str | None
    since: Night | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """`Verdict.evidence`: the pass rate's clearest move against the nights."""

    ratio: float
    threshold: float
    shape: Shape | None
    kind: str | None
    cases: tuple[CaseResult, ...]
    unseen_drop: float | None
    budget_spent: bool
    already_failing_on_main: InheritedDrop | None


@dataclass(frozen=True, slots=True, kw_only=True)
class BaseResult:
    """`Verdict.base`: which base it was, and the clearest move against it."""

    ref: str
    run: Run = field(repr=False)
    same_minutes: bool
    """Whether `check` drew the two sides together."""
    pairs: int
    accepted: tuple[str, ...]
    wealth: float | None
    shape: Shape | None
    kind: str | None
    score: str | None
    cases: tuple[str, ...]
    budget_spent: bool
    down_on_base: Move | None

    @property
    def commit(self) -> str | None:
        return self.run.setup.commit if self.run.setup else None

    @property
    def model(self) -> str:
        return self.run.model

    @property
    def rate(self) -> float | None:
        """Of the base's planned trials; None where a history made them needless."""
        return self.run.rate

    @property
    def calls(self) -> int:
        return len(self.run.trials)

    @property
    def errors(self) -> int:
        return self.run.errors
