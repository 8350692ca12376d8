"""What a suite can detect and at what cost, found by simulation."""

from dataclasses import dataclass
from typing import Literal

from evalkit.core.history import Night
from evalkit.core.moves import Interval

PlanMethod = Literal["band", "evidence", "check", "base"]
"""The two methods of `gate`, on fixed trials; then `check` and `check --base`, which draw as they go."""

USEFUL_DROP = 0.10
"""A suite is too small for a band when the band misses a drop of this size more than one time in five."""


@dataclass(frozen=True, slots=True)
class Estimate:
    """A simulated figure. Its interval is the simulation's sampling error, and shrinks with more of it."""

    value: float
    interval: Interval

    def is_under(self, other: "Estimate") -> bool:
        """By more than sampling error explains."""
        return self.interval[1] < other.interval[0]


@dataclass(frozen=True, slots=True, kw_only=True)
class Outlook:
    """How one method would do at one number of trials."""

    method: PlanMethod
    trials: int
    """The config's `trials`. For `check` it sets the nights' and the critical cases' draws."""
    false_alarms: Estimate
    """The share of unchanged runs that fail, for any reason."""
    false_alarms_by_reason: dict[str, float]
    """Keyed by the gate's reasons. One run can fail for several."""
    harmless_alarms: Estimate
    """The share of harmless edits that fail."""
    drop: Estimate | None
    """The smallest fall in the rate, spread over the cases by an edit, that is caught four times in five."""
    kind_loss: Estimate | None
    """The smallest share of one kind's passes whose loss is caught as often. None: not even all of them."""
    calls: Estimate
    """For an unchanged run."""
    harmless_calls: Estimate


@dataclass(frozen=True, slots=True, kw_only=True)
class SuitePlan:
    """The outlooks of one set of cases."""

    filter: str | None
    """None for the full suite."""
    cases: int
    critical: int
    has_kinds: bool
    """Without kinds, a fifth of the cases stands in for one."""
    rate: float
    """Over the nights."""
    outlooks: tuple[Outlook, ...]

    def outlook(self, method: PlanMethod, trials: int) -> Outlook:
        return {(one.method, one.trials): one for one in self.outlooks}[method, trials]


@dataclass(frozen=True, slots=True, kw_only=True)
class Growth:
    """Two ways to spend twice the calls on the full suite. Each figure is an `Outlook.drop`."""

    method: PlanMethod
    now: Estimate | None
    more_cases: Estimate | None
    more_trials: Estimate | None

    @property
    def helps_more(self) -> Literal["cases", "trials", "either", "neither"]:
        """`either` and `neither` mean that the simulation cannot tell the two apart."""
        never = Estimate(1, (1, 1))
        now, cases, trials = (drop or never for drop in (self.now, self.more_cases, self.more_trials))
        if cases.is_under(trials):
            return "cases"
        if trials.is_under(cases):
            return "trials"
        return "either" if cases.is_under(now) or trials.is_under(now) else "neither"


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan:
    """What each method can detect on this suite, how often it cries wolf, and the calls that it takes."""

    nights: tuple[Night, ...]
    """Those that the simulation was fitted to."""
    trials: int
    floor: float | None
    simulations: int
    """Unchanged runs behind each outlook of `gate`. A check, which is slower to play, has half as many."""
    seed: int
    suites: tuple[SuitePlan, ...]
    """The full suite, then the filtered ones."""
    growth: tuple[Growth, ...]
    new_cases: tuple[str, ...]
    """In the suite but not in the nights, and so left out."""
    unfailed_critical_trials: int
    """The critical cases' trials in the nights, where none of them failed; otherwise 0."""

    def __repr__(self) -> str:
        return f"Plan(model={self.model!r}, {self.full.cases} cases, {len(self.nights)} nights)"

    @property
    def model(self) -> str:
        return self.nights[-1].model

    @property
    def scripted(self) -> bool:
        return any(night.scripted for night in self.nights)

    @property
    def full(self) -> SuitePlan:
        return self.suites[0]

    def is_too_small_for_a_band(self, suite: SuitePlan) -> bool:
        drop = suite.outlook("band", self.trials).drop
        return drop is None or drop.value > USEFUL_DROP
