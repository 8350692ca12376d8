"""What one run, or several of one model, measured."""

from dataclasses import dataclass

from evalkit.records.runs import Run
from evalkit.records.tally import Tally

Interval = tuple[float, float]
"""The low and high ends of a 95% interval."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """What the trials took, follow-ups included. A figure is None where no trial reported it."""

    trials: int
    metered: int
    """The trials that reported tokens, and so the ones that `cost` covers."""
    input_tokens: int | None
    """Cached ones included."""
    cached_tokens: int | None
    output_tokens: int | None
    median_latency: float | None
    """In seconds, like `p95_latency`, over the trials that were answered."""
    p95_latency: float | None
    cost: float | None
    """In dollars; None without a price."""

    @property
    def cost_per_trial(self) -> float | None:
        return None if self.cost is None else self.cost / self.metered


@dataclass(frozen=True, slots=True, kw_only=True)
class KindRate:
    """The cases of one kind. Those with no kind are under the empty name."""

    kind: str
    cases: int
    passes: int
    fails: int
    errors: int
    rate: float | None

    @property
    def graded(self) -> int:
        return self.passes + self.fails


@dataclass(frozen=True, kw_only=True, repr=False)
class Stats:
    """Counts, rates and costs. Counts and rates are of the planned trials, never of follow-ups."""

    runs: tuple[Run, ...]
    tally: Tally
    """Each case's counts, summed over the runs."""
    interval: Interval | None
    """Where the rate would lie on other cases like these; None with no graded trial."""
    pass_hat_k: tuple[float, ...]
    """The chance that a case passes all of k trials, from k = 1."""
    pass_at_k: tuple[float, ...]
    """The chance that it passes at least one."""
    kinds: tuple[KindRate, ...]
    failures: dict[str, int]
    """How often each reason failed a trial, commonest first."""
    usage: Usage

    def __repr__(self) -> str:
        return f"Stats({self.cases} cases, {self.passes}/{self.graded} passed, rate={self.rate})"

    @property
    def cases(self) -> int:
        return len(self.tally.ids)

    @property
    def passes(self) -> int:
        return sum(self.tally.passes)

    @property
    def fails(self) -> int:
        return sum(self.tally.fails)

    @property
    def errors(self) -> int:
        return sum(self.tally.errors)

    @property
    def graded(self) -> int:
        return self.tally.graded

    @property
    def rate(self) -> float | None:
        return self.tally.rate
