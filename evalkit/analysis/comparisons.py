"""Two models, or two versions of an agent, side by side. Every difference is B less A."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from evalkit.core.cases import Case
from evalkit.core.moves import Change, Level, Measure, Move, changes_between
from evalkit.core.plaintext import clip
from evalkit.core.runs import Run
from evalkit.core.scores import CostName
from evalkit.core.tally import has_too_many_errors
from evalkit.estimates.gap_estimate import GapEstimate
from evalkit.gating.results import CostResult
from evalkit.results.measures import Stats

Direction = Literal["better", "worse", "undecided"]

ALWAYS_TRIALS = 2
"""One pass is not "always", and one failure is not "never"."""


def view(path: str) -> Any:
    """An attribute that is another's, such as `move.before.mean`. It is None where that record is."""
    owner, _, name = path.partition(".")
    return property(lambda self: getattr(self, owner) and attrgetter(name)(getattr(self, owner)))


@dataclass(frozen=True, repr=False)
class Side:
    """One model's runs, oldest first."""

    name: str
    """What tells it from the other sides: its model or, where they share one, its folder or run."""
    path: Path | None
    """The file or folder that was named; each run has its own `path` too."""
    runs: tuple[Run, ...]
    stats: Stats
    """Over the shared cases alone, so that the two sides' figures can be read together."""
    max_error_share: float

    def __repr__(self) -> str:
        return f"Side({self.model!r}, {len(self.runs)} runs)"

    @property
    def label(self) -> str:
        return clip(self.name)

    @property
    def model(self) -> str:
        return self.runs[0].model

    @property
    def scripted(self) -> bool:
        return any(run.scripted for run in self.runs)

    @property
    def errors(self) -> int:
        """Like `trials`, over all its cases, shared or not."""
        return sum(sum(run.tally.errors) for run in self.runs)

    @property
    def trials(self) -> int:
        return self.errors + sum(run.tally.graded + sum(run.tally.scored) for run in self.runs)

    @property
    def error_share(self) -> float:
        return self.errors / self.trials

    @property
    def too_many_errors(self) -> bool:
        return has_too_many_errors(self.errors, self.trials, self.max_error_share)

    @property
    def mixed(self) -> tuple[str, ...]:
        """The parts of the set-up, such as `prompt`, that are not the same in all its runs."""
        parts = {change.what: None for run in self.runs for change in _changes(self.runs[0], run)}
        served = {run.served_model for run in self.runs} - {None}
        return (*(part for part in parts if part != "commit"), *["served model"] * (len(served) > 1))


@dataclass(frozen=True, kw_only=True, repr=False)
class Gap(GapEstimate):
    """The move from A to B in the rate or a score: on all cases, on one kind, or on one case."""

    move: Move
    """It lists every case that was compared, the largest move for the worse first."""
    kinds: tuple["Gap", ...] = ()
    """The same for each kind, worst first."""
    declared: bool = True
    """False for a score that is taken to be better when higher."""
    one_sided: int = 0
    """The cases that only one side measured."""

    name, kind = view("move.measure.name"), view("move.kind")
    rate_a = mean_a = view("move.before.mean")
    rate_b = mean_b = view("move.after.mean")
    passes_a, graded_a = view("move.before.passes"), view("move.before.trials")
    passes_b, graded_b = view("move.after.passes"), view("move.after.trials")

    def __repr__(self) -> str:
        return f"Gap({self.move.clause})"

    @property
    def measure(self) -> Measure:
        return self.move.measure

    @property
    def cases(self) -> int:
        return len(self.move.cases)

    @property
    def case(self) -> str:
        """The one that did worst."""
        return self.move.cases[0]

    @property
    def verdict(self) -> Direction:
        way: Direction = "worse" if self.measure.is_worse(self.difference) else "better"
        return way if self.is_clear else "undecided"

    @property
    def worse_cases(self) -> list[str]:
        return [case for case, (a, b) in self.by_case.items() if self.measure.is_worse(b.mean - a.mean)]

    @cached_property
    def by_case(self) -> dict[str, tuple[Level, Level]]:
        return dict(zip(self.move.cases, self.move.levels, strict=True))


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    """The gaps on the cases that both sides graded, with all that is needed to explain them."""

    a: Side
    b: Side
    rate: Gap | None
    """None with scores alone, and so then are the attributes that it gives."""
    scores: dict[str, Gap]
    costs: dict[CostName, CostResult]
    """B's as `mean` and A's as `baseline_mean`."""
    definitions: dict[str, Case]
    """The cases that were compared, with their inputs and expected answers where either side has them."""
    only_in_a: tuple[str, ...]
    only_in_b: tuple[str, ...]
    edited: tuple[str, ...]
    """On both sides, with another input or expected answer."""
    ungraded: tuple[str, ...]
    """On both sides, with no graded trial on one."""
    unshared_scores: tuple[str, ...]
    """Those that no case has on both sides, or whose range differs between them."""
    day_to_day: bool
    """Whether a side has repeated runs, so that `rerun_interval` holds day-to-day variation."""
    runs_to_settle: int | None
    """Runs a side that would show a gap of this size four times in five; None where there is no gap."""
    cases_to_settle: int | None
    """Cases that would show, four times in five, that a gap of this size holds on other cases."""
    candidates: int = 1
    """How many sides were held against A. Intervals, p-values and verdicts allow for it."""
    flags: tuple[str, ...] = ()
    """The arguments that a command needs, to treat B as this comparison did."""

    cases, rate_a, rate_b = view("a.stats.cases"), view("rate.rate_a"), view("rate.rate_b")
    difference, p_value = view("rate.difference"), view("rate.p_value")
    interval, rerun_interval = view("rate.interval"), view("rate.rerun_interval")
    plausible, max_error_share = view("rate.plausible"), view("a.max_error_share")

    def __repr__(self) -> str:
        gap = f", difference={self.difference:+.4f}" if self.rate else ""
        return f"Comparison({self.verdict!r}, {self.a.model!r} to {self.b.model!r}, {self.cases} cases{gap})"

    @property
    def verdict(self) -> Direction:
        """The rate's. With scores alone it is `worse` if any of `deciding_scores` is, and so on."""
        return (self.rate or self.decided_by).verdict

    @property
    def deciding_scores(self) -> list[Gap]:
        """The declared scores. With neither those nor a rate, all scores."""
        declared = [gap for gap in self.scores.values() if gap.declared]
        return declared if declared or self.rate else [*self.scores.values()]

    @property
    def decided_by(self) -> Gap:
        """The gap that says whether to adopt B. One that is worse overrules the rest."""
        scores = sorted(self.deciding_scores, key=lambda gap: (gap.verdict != "worse", gap.p_value))
        gaps = [self.rate, *scores] if self.rate else scores
        return min(gaps, key=lambda gap: gap.verdict != "worse")

    @property
    def is_worse(self) -> bool:
        return self.decided_by.verdict == "worse"

    @property
    def kinds(self) -> tuple[Gap, ...]:
        return self.rate.kinds if self.rate else ()

    @property
    def worse_kinds(self) -> list[Gap]:
        return [gap for gap in self.kinds if gap.verdict == "worse"]

    @cached_property
    def moves(self) -> tuple[Gap, ...]:
        """The rate's gap on each shared case, the largest fall first. No single case is tested."""
        moves = (
            Move(before=a, after=b, shape="cases", kind=self.definitions[case].kind, cases=(case,))
            for case, (a, b) in (self.rate.by_case if self.rate else {}).items()
        )
        return tuple(Gap(move=move, difference=move.change) for move in moves)

    @property
    def newly_failing_critical(self) -> list[Gap]:
        fell = (gap for gap in self.moves if gap.rate_b < gap.rate_a == 1)
        return [gap for gap in fell if self.definitions[gap.case].critical]

    @property
    def always_to_never(self) -> list[Gap]:
        return [g for g in self.moves if g.difference == -1 and min(g.graded_a, g.graded_b) >= ALWAYS_TRIALS]

    @property
    def left_out(self) -> dict[str, tuple[str, ...]]:
        """The cases that could not be compared, under the reason."""
        lone = {f"only in {self.a.name}": self.only_in_a, f"only in {self.b.name}": self.only_in_b}
        return lone | {"edited": self.edited, "not graded on a side": self.ungraded}

    @property
    def changes(self) -> tuple[Change, ...]:
        """How the set-up of B's newest run differs from that of A's."""
        return _changes(self.a.runs[-1], self.b.runs[-1])


def _changes(before: Run, after: Run) -> tuple[Change, ...]:
    return changes_between(*(run.setup.summary() if run.setup else {} for run in (before, after)))


@dataclass(frozen=True, slots=True, kw_only=True)
class Standing:
    """One side's line in a review of several: its quality beside what it costs."""

    side: Side
    comparison: Comparison | None
    """None for A, which the others are held against, like `gap` and `verdict`."""
    cases: int
    quality: float | None
    """The rate or the mean score, as `Shortlist.measure` says."""
    gap: Gap | None
    """In that measure, from A."""
    cost: float | None
    """Mean dollars a trial."""
    latency: float | None
    """Mean seconds a trial."""

    verdict = view("comparison.decided_by.verdict")


@dataclass(frozen=True, repr=False)
class Shortlist:
    """Several candidates, each held against A."""

    comparisons: tuple[Comparison, ...]
    leaders: Comparison | None = None
    """The first two of `ranking`: the runner-up as A, and the leader as B, unless one of them is A itself."""

    def __repr__(self) -> str:
        verdicts = {standing.side.name: standing.verdict for standing in self.standings[1:]}
        return f"Shortlist(against {self.comparisons[0].a.name!r}: {verdicts})"

    @property
    def measure(self) -> Measure | None:
        """What stands for quality: None for the rate or, with no rate, the score that decided most often."""
        if any(pair.rate for pair in self.comparisons):
            return None
        decided = [pair.decided_by for pair in self.comparisons if pair.verdict != "undecided"]
        gaps: Sequence[Gap] = decided or self.comparisons[0].deciding_scores
        return Counter(gap.measure for gap in gaps).most_common()[0][0]

    @property
    def standings(self) -> list[Standing]:
        """A, on the most cases that it shares with a candidate, and then the candidates as given."""
        widest = max(self.comparisons, key=attrgetter("cases"))
        return [self._standing(widest, is_b=False), *(self._standing(p, is_b=True) for p in self.comparisons)]

    @property
    def ranking(self) -> list[Standing]:
        """The best first, by the gap from A. One that is worse than A in anything cannot lead."""
        sign = 1 if self.measure and self.measure.is_worse(1) else -1

        def rank(one: Standing) -> tuple[bool, bool, float]:
            return one.verdict == "worse", one.quality is None, one.gap.difference * sign if one.gap else 0

        return sorted(self.standings, key=rank)

    def _standing(self, pair: Comparison, *, is_b: bool) -> Standing:
        side, gap = (pair.a, pair.b)[is_b], pair.scores.get(self.measure.name) if self.measure else pair.rate
        spent = {name: (cost.baseline_mean, cost.mean)[is_b] for name, cost in pair.costs.items()}
        return Standing(
            side=side,
            comparison=pair if is_b else None,
            cases=pair.cases,
            quality=(gap.mean_a, gap.mean_b)[is_b] if gap else None,
            gap=gap if is_b else None,
            cost=spent.get("cost") or side.stats.usage.cost_per_trial,
            latency=spent.get("latency"),
        )
