"""A gate's answer, with all that is needed to explain it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from evalkit.core.history import Band, History, Method, Night, Status, Thresholds
from evalkit.core.runs import Run
from evalkit.results.measures import Change

EXIT_CODES: dict[Status, int] = {"pass": 0, "fail": 1, "inconclusive": 2}


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseResult:
    """One case in this run, beside its own history."""

    case: str
    kind: str
    critical: bool
    passes: int
    """Like `fails` and `errors`, of all trials, follow-ups included."""
    fails: int
    errors: int
    rate: float | None
    """Of the planned trials alone."""
    meets_pass_share: bool
    baseline_passes: int
    baseline_trials: int
    baseline_rate: float | None
    """The mean of its nightly rates; None for a new or edited case."""
    drop: float | None
    """`baseline_rate` less `rate`."""
    flaky: bool
    collapsed: bool

    @property
    def graded(self) -> int:
        return self.passes + self.fails

    @property
    def new(self) -> bool:
        return self.baseline_rate is None

    @property
    def unstable(self) -> bool:
        return self.passes > 0 and self.fails > 0


@dataclass(frozen=True, slots=True, kw_only=True)
class InheritedDrop:
    """A drop that main's newest conclusive night already shows."""

    cases: tuple[CaseResult, ...]
    kind: str | None
    since: Night


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """What the evidence method saw."""

    ratio: float
    """How many times better a regression explains the run than no change does."""
    threshold: float
    regressed: bool
    shape: Literal["cases", "kind", "diffuse"]
    kind: str | None
    cases: tuple[CaseResult, ...]
    """Those that carry the evidence, strongest first; empty on a pass."""
    inherited: InheritedDrop | None
    unseen_drop: float | None
    """On a pass: the smallest drop in the rate that would have been caught four times in five."""
    budget_spent: bool
    weights: tuple[float, ...] = ()
    """For each of the run's cases: the log likelihood ratio of its having dropped."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict:
    """Whether a run passes, fails or is inconclusive, and why."""

    run: Run
    verdict: Status
    reasons: tuple[str, ...]
    """Fail: floor, band, evidence, collapsed, critical.
    Inconclusive: errors, incomplete, stale, new-snapshot, no-baseline."""
    method: Method
    thresholds: Thresholds
    conclusive: bool
    """Whether enough trials were graded for the rate to be judged."""
    recorded: bool
    """Judged as a night of the history, which gets no excuses."""
    baseline: Band | None
    baseline_model: str | None
    baseline_nights: tuple[Night, ...]
    baseline_rates: tuple[float, ...]
    """Each baseline night's rate over this run's cases."""
    compared_rate: float | None
    """This run's rate over the cases that have a history: the figure held against the lower limit."""
    cases: tuple[CaseResult, ...]
    drops: tuple[CaseResult, ...]
    """The five largest, flaky cases aside. They gate nothing."""
    evidence: Finding | None
    also_failing_on_main: tuple[str, ...]
    """Those of the reasons `floor` and `critical` that the newest baseline night shares."""
    changes: tuple[Change, ...]
    changed_since: Night | None
    """The night that `changes` are from: the baseline's newest, or with no baseline the model's newest."""
    history: History = field(compare=False)

    def __repr__(self) -> str:
        return f"Verdict({self.verdict!r}, reasons={self.reasons}, run={self.run.name!r}, rate={self.rate})"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def rate(self) -> float | None:
        return self.run.rate

    @property
    def flaky(self) -> list[str]:
        return [result.case for result in self.cases if result.flaky]

    @property
    def unstable(self) -> list[str]:
        return [result.case for result in self.cases if result.unstable]

    @property
    def new_cases(self) -> list[str]:
        return [result.case for result in self.cases if result.new]

    @property
    def ungraded(self) -> list[str]:
        return [result.case for result in self.cases if not result.graded]

    @property
    def failed_critical(self) -> list[CaseResult]:
        return [result for result in self.cases if result.critical and result.fails]


def deciding(verdicts: Sequence[Verdict]) -> Verdict:
    """Of several in time order, the newest of the worst: fail beats inconclusive beats pass."""
    return max(reversed(verdicts), key=lambda one: ("pass", "inconclusive", "fail").index(one.verdict))
