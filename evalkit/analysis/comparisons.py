"""Two models, or two versions of an agent, side by side. Every difference is B less A."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from evalkit.core.cases import Case
from evalkit.core.runs import Run
from evalkit.results.measures import Change, Interval, Stats

Direction = Literal["better", "worse", "undecided"]

ALWAYS_TRIALS = 2
"""One pass is not "always", and one failure is not "never"."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Side:
    """One model's runs, oldest first."""

    runs: tuple[Run, ...]
    path: Path | None
    """The file or folder that was named; each run has its own `path` too."""
    stats: Stats
    """Over the shared cases alone, so that the two sides' figures can be read together."""
    errors: int
    """Like `trials`, over all its cases, shared or not."""
    trials: int
    too_many_errors: bool
    mixed: tuple[str, ...]
    """The parts of the set-up, such as `prompt`, that are not the same in all its runs."""

    def __repr__(self) -> str:
        return f"Side({self.model!r}, {len(self.runs)} runs)"

    @property
    def model(self) -> str:
        return self.runs[0].model

    @property
    def scripted(self) -> bool:
        return any(run.scripted for run in self.runs)


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseMove:
    """One shared case on both sides. Counts are summed over a side's runs."""

    definition: Case
    """With its input and expected answer, where either side has them."""
    passes_a: int
    graded_a: int
    passes_b: int
    graded_b: int

    @property
    def case(self) -> str:
        return self.definition.id

    @property
    def kind(self) -> str:
        return self.definition.kind

    @property
    def critical(self) -> bool:
        return self.definition.critical

    @property
    def rate_a(self) -> float:
        return self.passes_a / self.graded_a

    @property
    def rate_b(self) -> float:
        return self.passes_b / self.graded_b

    @property
    def difference(self) -> float:
        return self.rate_b - self.rate_a

    @property
    def newly_failing(self) -> bool:
        return self.passes_a == self.graded_a and self.passes_b < self.graded_b

    @property
    def always_to_never(self) -> bool:
        return self.difference == -1 and min(self.graded_a, self.graded_b) >= ALWAYS_TRIALS


@dataclass(frozen=True, kw_only=True)
class Gap:
    """How far B is from A on a set of cases, and how sure that is."""

    cases: int
    rate_a: float
    rate_b: float
    difference: float
    interval: Interval | None
    """The paired t interval, which says whether the gap would hold on other cases; None with one case."""
    rerun_interval: Interval | None
    """From rerunning these same cases; None where a side has one trial of one run."""
    plausible: Interval
    """The gaps that the data leaves open: `rerun_interval`, or else `interval` widened on thin data."""
    p_value: float
    verdict: Direction


@dataclass(frozen=True, kw_only=True)
class KindGap(Gap):
    """One kind's gap. Its `p_value` and `verdict` are corrected for the number of kinds; its intervals
    are plain 95% ones."""

    kind: str
    passes_a: int
    graded_a: int
    passes_b: int
    graded_b: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Gap):
    """The gap over all the cases that both sides graded, with all that is needed to explain it."""

    a: Side
    b: Side
    kinds: tuple[KindGap, ...]
    """Worst first; empty where no case has a kind."""
    moves: tuple[CaseMove, ...]
    """Every shared case, the largest fall first."""
    only_in_a: tuple[str, ...]
    only_in_b: tuple[str, ...]
    edited: tuple[str, ...]
    """On both sides, with another input or expected answer."""
    ungraded: tuple[str, ...]
    """On both sides, with no graded trial on one."""
    changes: tuple[Change, ...]
    """How the set-up of B's newest run differs from that of A's."""
    day_to_day: bool
    """Whether a side has repeated runs, so that `rerun_interval` holds day-to-day variation."""
    runs_to_settle: int | None
    """Runs a side that would show a gap of this size four times in five; None where there is no gap."""
    cases_to_settle: int | None
    """Cases that would show, four times in five, that a gap of this size holds on other cases."""
    max_error_share: float

    def __repr__(self) -> str:
        return (
            f"Comparison({self.verdict!r}, a={self.a.model!r}, b={self.b.model!r}, "
            f"cases={self.cases}, difference={self.difference:+.4f})"
        )

    @property
    def newly_failing_critical(self) -> list[CaseMove]:
        return [move for move in self.moves if move.critical and move.newly_failing]

    @property
    def always_to_never(self) -> list[CaseMove]:
        return [move for move in self.moves if move.always_to_never]

    @property
    def worse_kinds(self) -> list[KindGap]:
        return [gap for gap in self.kinds if gap.verdict == "worse"]

    @property
    def better_kinds(self) -> list[KindGap]:
        return [gap for gap in self.kinds if gap.verdict == "better"]
