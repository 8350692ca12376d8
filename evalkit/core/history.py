"""The lines of a history: nights, restarts and exclusions."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from evalkit.core.runs import Run
from evalkit.core.scores import CostName, Score
from evalkit.core.tally import Tally

Status = Literal["pass", "fail", "inconclusive"]
Method = Literal["band", "evidence"]
RunIdentity = tuple[datetime, str, str]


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
    critical: tuple[str, ...] = ()
    cases: Tally

    @property
    def identity(self) -> RunIdentity:
        return self.time, self.model, self.run

    @property
    def scripted(self) -> bool:
        return self.setup.get("provider") == "stub"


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


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class History:
    """A history's lines in time order, each once."""

    nights: tuple[Night, ...] = ()
    restarts: tuple[Restart, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()
    path: Path | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"History({len(self.nights)} nights, path={self.path!r})"

    def night_of(self, run: Run) -> Night | None:
        """The line that recorded this run, if one did."""
        identity = (run.time, run.model, run.name)
        return next((night for night in self.nights if night.identity == identity), None)

    def usable_nights(
        self, model: str, *, served_model: str | None = None, before: datetime | None = None
    ) -> list[Night]:
        """The nights that may enter a baseline: conclusive, since the last restart, and not excluded.

        With `served_model`, nights known to have been served by another model stay out.
        """
        restarts = [
            r.time for r in self.restarts if r.model == model and (before is None or r.time <= before)
        ]
        excluded = {exclusion.identity for exclusion in self.exclusions}
        return [
            night
            for night in self.nights
            if night.model == model
            and night.conclusive
            and (served_model is None or night.served_model in (None, served_model))
            and (before is None or night.time < before)
            and (not restarts or night.time >= restarts[-1])
            and night.identity not in excluded
        ]
