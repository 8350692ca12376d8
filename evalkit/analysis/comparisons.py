"""Two models, or two versions of an agent, side by side. Every difference is B less A."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from evalkit.core.cases import Case
from evalkit.core.runs import Run
from evalkit.core.scores import CostName, Score
from evalkit.gating.scores import CostResult
from evalkit.results.measures import Change, Interval, Stats

Direction = Literal["better", "worse", "undecided"]

ALWAYS_TRIALS = 2
"""One pass is not "always", and one failure is not "never"."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Side:
    """One model's runs, oldest first."""

    name: str
    """What tells it from the other sides: its model or, where they share one, its folder or run."""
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
    """How far B's rate is from A's on a set of cases, and how sure that is. Scores alone give no rate."""

    cases: int
    rate_a: float | None
    rate_b: float | None
    difference: float | None
    interval: Interval | None
    """The paired t interval, which says whether the gap would hold on other cases; None with one case."""
    rerun_interval: Interval | None
    """From rerunning these same cases; None where a side has one trial of one run."""
    plausible: Interval | None
    """The gaps that the data leaves open: `rerun_interval`, or else `interval` widened on thin data."""
    p_value: float | None
    verdict: Direction


@dataclass(frozen=True, kw_only=True)
class KindGap(Gap):
    """One kind's gap. Its `p_value` and `verdict` are corrected for the number of kinds; its intervals
    are not."""

    rate_a: float
    rate_b: float
    difference: float
    plausible: Interval
    p_value: float
    kind: str
    passes_a: int
    graded_a: int
    passes_b: int
    graded_b: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreGap:
    """How far B's mean score is from A's, in the score's own units, on the cases that both scored."""

    name: str
    score: Score
    """Its declaration or, if it has none, the one that its values suggest."""
    declared: bool
    cases: int
    mean_a: float
    mean_b: float
    difference: float
    interval: Interval | None
    """The paired t interval; None with one case."""
    p_value: float
    """Corrected for the number of scores or, for a kind, of kinds and scores."""
    verdict: Direction
    one_sided: int = 0
    """The shared cases that only one side scored. Zero for a kind."""
    kind: str | None = None
    kinds: tuple["ScoreGap", ...] = ()
    """The same for each kind, worst first; empty with fewer than two."""
    case_means: dict[str, tuple[float, float]] = field(default_factory=dict, repr=False, hash=False)
    """Each case's mean on A and on B, the largest move for the worse first. Empty for a kind."""

    @property
    def worse_kinds(self) -> list["ScoreGap"]:
        """Those that stand out: none where every kind is worse."""
        worse = [kind for kind in self.kinds if kind.verdict == "worse"]
        return [] if self.verdict == "worse" and len(worse) == len(self.kinds) else worse


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Gap):
    """The gap over all the cases that both sides graded, with all that is needed to explain it.

    `verdict` is the rate's. With scores alone it is `worse` if any of `deciding_scores` is, and so on.
    """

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
    scores: dict[str, ScoreGap] = field(default_factory=dict)
    unshared_scores: tuple[str, ...] = ()
    """Those that no case has on both sides, or whose range differs between them."""
    costs: dict[CostName, CostResult] = field(default_factory=dict)
    """B's as `mean` and A's as `baseline_mean`."""
    regraded: tuple[Change, ...] = ()
    """How what graded B differs from what graded A."""
    candidates: int = 1
    """How many sides were held against A. Intervals, p-values and verdicts allow for it."""
    flags: tuple[str, ...] = ()
    """The arguments that a command needs, to treat B as this comparison did."""

    def __repr__(self) -> str:
        gap = "" if self.difference is None else f", difference={self.difference:+.4f}"
        return (
            f"Comparison({self.verdict!r}, a={self.a.model!r}, b={self.b.model!r}, cases={self.cases}{gap})"
        )

    @property
    def deciding_scores(self) -> list[ScoreGap]:
        """The declared scores. With neither those nor a rate, all scores."""
        declared = [gap for gap in self.scores.values() if gap.declared]
        return declared if declared or self.difference is not None else [*self.scores.values()]

    @property
    def is_worse(self) -> bool:
        """On the rate, or on a deciding score."""
        return "worse" in (self.verdict, *(gap.verdict for gap in self.deciding_scores))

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


@dataclass(frozen=True, slots=True, kw_only=True)
class Standing:
    """One side's line in a review of several: its quality beside what it costs."""

    side: Side
    comparison: Comparison | None
    """None for A, which the others are held against."""
    cases: int
    quality: float | None
    """The rate or the mean score, as `Shortlist.measure` says."""
    difference: float | None
    """From A, on the cases that they share."""
    interval: Interval | None
    """The gaps from A that the data leaves open, allowing for the number of candidates."""
    verdict: Direction | None
    """`worse` if the rate or any deciding score is."""
    cost: float | None
    """Mean dollars a trial."""
    latency: float | None
    """Mean seconds a trial."""


@dataclass(frozen=True, repr=False)
class Shortlist:
    """Several candidates, each held against A."""

    comparisons: tuple[Comparison, ...]

    def __repr__(self) -> str:
        verdicts = {standing.side.name: standing.verdict for standing in self.standings[1:]}
        return f"Shortlist(against {self.comparisons[0].a.name!r}: {verdicts})"

    @property
    def measure(self) -> ScoreGap | None:
        """The score that stands for quality where no pair has a rate; None for the rate."""
        if any(pair.difference is not None for pair in self.comparisons):
            return None
        return next((gap for pair in self.comparisons for gap in pair.deciding_scores), None)

    @property
    def standings(self) -> list[Standing]:
        """A, on the most cases that it shares with a candidate, and then the candidates as given."""
        widest = max(self.comparisons, key=lambda pair: pair.cases)
        return [
            self._standing(widest, widest.a),
            *(self._standing(pair, pair.b) for pair in self.comparisons),
        ]

    def _standing(self, pair: Comparison, side: Side) -> Standing:
        is_b, measure = side is pair.b, self.measure
        quality, difference, interval = (pair.rate_a, pair.rate_b), pair.difference, pair.plausible
        if measure and (gap := pair.scores.get(measure.name)):
            quality, difference, interval = (gap.mean_a, gap.mean_b), gap.difference, gap.interval
        spent = {name: (cost.baseline_mean, cost.mean)[is_b] for name, cost in pair.costs.items()}
        return Standing(
            side=side,
            comparison=pair if is_b else None,
            cases=pair.cases,
            quality=quality[is_b],
            difference=difference if is_b else None,
            interval=interval if is_b else None,
            verdict=("worse" if pair.is_worse else pair.verdict) if is_b else None,
            cost=spent.get("cost", side.stats.usage.cost_per_trial),
            latency=spent.get("latency"),
        )
