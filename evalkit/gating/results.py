"""Each case, score and cost of a run, beside its control's."""

from dataclasses import dataclass, field
from typing import Literal

from evalkit.core.history import Night, Status
from evalkit.core.moves import Level, Measure, Move
from evalkit.core.panel import Panel, or_none
from evalkit.core.runs import Run
from evalkit.core.scores import CostName, Score
from evalkit.core.tally import is_under
from evalkit.estimates.flakiness import flaky_cases
from evalkit.gating.band import has_collapsed

DROPS_LISTED = 5

Doubt = Literal["errors", "new-grader", "no-baseline"]


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseResult:
    """One case in this run. The `baseline` figures are those of its nights, or of the base branch."""

    case: str
    kind: str
    critical: bool
    passes: int
    """Like `fails` and `errors`, of all its trials as written, follow-ups included."""
    fails: int
    errors: int
    scored: int = 0
    """Trials that have scores and no outcome."""
    rate: float | None
    """Of the planned trials alone."""
    meets_pass_share: bool
    baseline_passes: int
    baseline_trials: int
    baseline_rate: float | None
    """The mean of its nightly rates; None for a new or edited case."""
    drop: float | None
    """`baseline_rate` less `rate`."""
    new: bool
    """Whether the control lacks it: it is new, or edited."""
    flaky: bool
    collapsed: bool

    @property
    def graded(self) -> int:
        return self.passes + self.fails

    @property
    def answered(self) -> int:
        return self.graded + self.scored

    @property
    def unstable(self) -> bool:
        return self.passes > 0 and self.fails > 0

    @property
    def is_dead(self) -> bool:
        """Whether it failed every trial, now and in the control."""
        return self.fails > 0 and self.baseline_trials > 0 and not self.passes + self.baseline_passes

    @property
    def counts(self) -> str:
        """`1/5 now, 49/50 before`."""
        now, before = f"{self.passes:,}/{self.graded:,}", f"{self.baseline_passes:,}/{self.baseline_trials:,}"
        return f"{now} now, {before} before" if self.baseline_trials else f"{now} passed"


def case_results(run: Run, control: Panel, pass_share: float) -> tuple[CaseResult, ...]:
    now, before = Panel.of_counts(run.full_tally), control.outcome
    rates, usual = Panel.of_counts(run.tally).outcome.by_case, before.by_case
    passes, fails, errors = now.passes[0], now.fails[0], now.errors[0]
    old_passes, old_trials = control.passes.sum(0), before.count.sum(0)
    counts = {
        "passes": passes,
        "fails": fails,
        "errors": errors,
        "scored": now.answered[0] - passes - fails,
        "baseline_passes": old_passes,
        "baseline_trials": old_trials,
        "new": (control.answered + control.errors).sum(0) == 0,  # one that has only ever erred is not new
        "flaky": flaky_cases(before.cells, before.count, run.tally.kinds),
        "collapsed": has_collapsed(
            passes=passes,
            fails=fails,
            baseline_passes=old_passes,
            baseline_trials=old_trials,
            baseline_runs=(before.count > 0).sum(0),
        ),
    }
    columns = {name: column.tolist() for name, column in counts.items()}
    for name, means in {"rate": rates, "baseline_rate": usual, "drop": usual - rates}.items():
        columns[name] = list(map(or_none, means.tolist()))
    columns["meets_pass_share"] = [
        one is not None and not is_under(one, pass_share) for one in columns["rate"]
    ]
    return tuple(
        CaseResult(
            case=case.id, kind=case.kind, critical=case.critical, **dict(zip(columns, row, strict=True))
        )
        for case, *row in zip(run.cases, *columns.values(), strict=True)
    )


def largest_drops(results: tuple[CaseResult, ...]) -> tuple[CaseResult, ...]:
    """The cases furthest below the control. A flaky one often is, as is one that the base tried once."""
    ranked = (one for one in results if not one.flaky and one.baseline_trials >= min(one.graded, 2))
    dropped = [result for result in ranked if is_under(0, result.drop or 0)]
    # Rounded, so that equal drops keep the suite's order whatever their last bits.
    return tuple(sorted(dropped, key=lambda result: -round(result.drop or 0, 9))[:DROPS_LISTED])


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreResult:
    """One score in this run, beside its control. All figures are in the score's own units."""

    name: str
    score: Score
    """Its declaration or, if it has none, the one that its values suggest."""
    declared: bool
    mean: float | None
    """Over the planned trials of all cases, each case weighing the same."""
    compared_mean: float | None
    """Like `baseline_mean`, over the cases that both have."""
    baseline_mean: float | None
    nights: int
    """How many of the control's runs have it, on this range."""
    expected: int
    """The planned trials that should have it."""
    missing: int
    """Those of them in which it is blank or off its range."""
    unmeasured: int
    """The cases that used to have it, and now have a trial that should and none that does."""
    uncompared: int
    """Those that have it now, and lacked it so in the control."""
    earlier_scale: Score | None
    """The control's declaration, where that has another range or direction."""
    doubt: Doubt | None
    """Why it could not be held against the control."""
    under_floor: bool
    gathered_blanks: tuple[str, ...]
    """The cases that used to have it, and on which its blanks gather more than chance allows."""
    case_means: tuple[float | None, ...] = field(repr=False)
    """Like `case_baseline_means`, in the order of the run's cases."""
    case_baseline_means: tuple[float | None, ...] = field(repr=False)
    night_means: tuple[float | None, ...] = field(repr=False)
    """Each night's mean over the compared cases that it has."""
    moves: tuple[Move, ...] = ()
    bayes_factor: float | None = None
    unsettled: bool = False
    """It was held against the control, but the run gives no ground to pass it."""

    @property
    def measure(self) -> Measure:
        return Measure(self.name, self.score)

    @property
    def can_be_weighed(self) -> bool:
        return self.baseline_mean is not None and self.doubt is None

    @property
    def was_judged(self) -> bool:
        """Whether it is declared, and was held against the control."""
        return self.verdict is not None and self.doubt is None

    @property
    def fall(self) -> Move | None:
        """The clearest that fails the run or, for an undeclared score, that is beyond chance."""
        return next((move for move in self.moves if move.whose == "change" and move.is_worse), None)

    @property
    def inherited(self) -> Move | None:
        return next((move for move in self.moves if move.whose == "control"), None)

    @property
    def verdict(self) -> Status | None:
        """None if it is not declared, or belongs to none of the cases that were run."""
        if not self.declared or (self.mean is None and not self.doubt):
            return None
        if self.fall or self.under_floor:
            return "fail"
        floor_suffices = self.doubt == "no-baseline" and self.score.floor is not None
        return "inconclusive" if self.unsettled or (self.doubt and not floor_suffices) else "pass"

    @property
    def status(self) -> str:
        """For a table."""
        if self.verdict == "inconclusive" and self.doubt == "no-baseline":
            return "not judged"
        return self.verdict or ("not in these cases" if self.declared else "not declared")


@dataclass(frozen=True, slots=True, kw_only=True)
class CostResult:
    """One cost's mean for a planned trial. With a control, both means are over the cases that both have."""

    name: CostName
    mean: float
    baseline_mean: float | None = None
    budget: float | None = None
    cases: int = 0
    """Those that the means are over."""
    unmeasured: int = 0
    """The cases that were answered, and in which this run did not measure it."""
    uncompared: int = 0
    """Those in which it did, and which the control answered and did not measure."""
    judged: bool = False
    """Whether enough of the control measured it to hold it to a budget."""
    clear_rise: bool = False
    since: Night | None = None
    """Where main had already risen as far: the night on which that began."""

    @property
    def measure(self) -> Measure:
        return Measure(self.name)

    @property
    def change(self) -> float | None:
        """As a share of the control's."""
        return self.mean / self.baseline_mean - 1 if self.baseline_mean else None

    @property
    def over_budget(self) -> bool:
        if self.budget is None or self.baseline_mean is None:
            return False
        return self.mean > 0 if self.change is None else is_under(self.budget, self.change)

    @property
    def is_held(self) -> bool:
        """Whether a budget is applied to it."""
        return self.judged and self.budget is not None

    @property
    def failed(self) -> bool:
        return self.judged and self.over_budget and self.clear_rise and self.since is None

    @property
    def move(self) -> Move:
        """From the control's mean to the run's, whether or not that is beyond noise."""
        before = self.baseline_mean or 0.0
        return Move(
            measure=self.measure,
            before=Level(before),
            after=Level(self.mean),
            whose="control" if self.since else "change",
            since=self.since,
            limit=None if self.budget is None else before * (1 + self.budget),
            gates=self.failed,
        )

    @property
    def budget_text(self) -> str:
        return "no budget" if self.budget is None else f"budget of {self.budget * 100:g}%"
