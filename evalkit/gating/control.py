"""What a run is judged against: the history's nights, a live base branch, or a finished run."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from evalkit.core.history import Band, History, Method, Night, Thresholds, new_grader_parts
from evalkit.core.measurements import declared_for
from evalkit.core.moves import Change
from evalkit.core.panel import Mask, Panel
from evalkit.core.plaintext import clip, listing
from evalkit.core.runs import Run
from evalkit.core.scores import Score
from evalkit.gating.band import could_miss_floor
from evalkit.gating.commands import Commands
from evalkit.gating.coverage import Coverage
from evalkit.gating.findings import Weighing
from evalkit.gating.options import GateOptions
from evalkit.gating.reasons import Reason, Rule
from evalkit.gating.requests import Request
from evalkit.gating.results import CaseResult, ScoreResult


@dataclass
class Control(ABC):
    """A run beside its control. Each fact is worked out once, when a rule first asks for it."""

    run: Run
    history: History
    limits: Thresholds
    options: GateOptions
    request: Request

    label: ClassVar[str]
    """Its name in a sentence."""
    least_runs: ClassVar[int]
    """How many of its runs must have a measure for that to be judged."""
    is_live: ClassVar[bool] = False
    """Whether it was drawn in the run's own minutes."""
    has_follow_ups: ClassVar[bool] = True
    """Whether the run's follow-up trials were drawn against it."""

    @property
    @abstractmethod
    def method(self) -> Method: ...

    @property
    @abstractmethod
    def panel(self) -> Panel:
        """The control's planned trials, in the run's cases."""

    @property
    @abstractmethod
    def cases(self) -> tuple[CaseResult, ...]: ...

    @property
    @abstractmethod
    def coverage(self) -> Coverage | None: ...

    @property
    @abstractmethod
    def changes(self) -> tuple[Change, ...]:
        """How the run's set-up differs from the control's."""

    @property
    @abstractmethod
    def is_edited(self) -> bool:
        """Whether the agent may differ from the control's, so that borderline cases may flip."""

    @abstractmethod
    def doubts(self) -> Iterator[Reason]:
        """Why the control cannot vouch for the run."""

    @abstractmethod
    def blind_spots(self, weighing: Weighing, scores: Mapping[str, ScoreResult]) -> Iterator[Reason]:
        """Why a comparison that found no fall could not have found one."""

    @property
    def base(self) -> Run | None:
        """The other side's trials, as a run of the same cases."""
        return None

    @property
    def was_not_run(self) -> bool:
        """Whether the answer was known before the first call."""
        return False

    @property
    def nights(self) -> tuple[Night, ...]:
        """Those that the run is read against, oldest first."""
        return ()

    @property
    def past(self) -> Panel:
        """What the history adds to the evidence."""
        return self.panel.only(())

    @property
    def band(self) -> Band | None:
        return None

    @property
    def changed_since(self) -> Night | None:
        """The night that `changes` are from."""
        return None

    @cached_property
    def planned(self) -> Panel:
        """The run's own trials, less its follow-ups."""
        return Panel.of_run(self.run)

    @cached_property
    def commands(self) -> Commands:
        return Commands(self.run, self.history, self.request)

    @cached_property
    def declared(self) -> dict[str, Score]:
        return declared_for(self.run, self.limits.scores)

    @cached_property
    def floor(self) -> float | None:
        """It is set for the suite, so it is waived where chosen cases, often the hardest, could miss it."""
        if self.run.chosen and len(self.panel) >= self.least_runs:
            usual, trials = self.panel.outcome, min(self.run.planned.values(), default=1)
            if could_miss_floor(usual.by_case[usual.known].tolist(), trials, self.limits.floor):
                return None
        return self.limits.floor

    def floors_suffice(self, scores: Mapping[str, Score]) -> bool:
        """Whether floors alone can judge the run: its own, or with no rate those of all these scores."""
        if self.run.rate is not None:
            return self.floor is not None
        return bool(scores) and all(score.floor is not None for score in scores.values())

    def could_fail(self, weighing: Weighing) -> bool:
        return weighing.direction is not None

    def is_known_to_be(self, setup: Mapping[str, str]) -> bool:
        """Whether the run's commit, uncommitted edits and settings are all known, and are these."""
        own = self.run.setup
        return own is not None and own.commit is not None and own.edits is not None and own.summary() == setup

    @cached_property
    def compared(self) -> Mask:
        """The cases that have a rate on both sides."""
        return self.planned.outcome.shared_with(self.panel.outcome)

    @property
    def compared_rate(self) -> float | None:
        return self.planned.outcome[:, self.compared | self.is_live].mean

    @cached_property
    def rates(self) -> tuple[float, ...]:
        """Of each of the control's runs, over the compared cases."""
        return tuple(self.panel.outcome.by_run(self.compared).tolist()) if self.compared.any() else ()


def other_grader(before: Mapping[str, str], after: Mapping[str, str], cure: str) -> Iterator[Reason]:
    if parts := new_grader_parts(before, after):
        changed = [
            f"The {clip(part)} was {clip(before[part], 120)}, and is {clip(after[part], 120)}."
            for part in parts
        ]
        cause = " ".join([*changed, "Results that were graded differently cannot be compared."])
        yield Reason(Rule.NEW_GRADER, f"the {listing(parts, most=3)} has changed", cause, cure)
