"""The agent without the change as the control: the base branch drawn beside the run, or a finished run."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evalkit.core.history import Method, Night, changed_parts
from evalkit.core.moves import Change, changes_between
from evalkit.core.panel import Panel
from evalkit.core.plaintext import clip, count, listing
from evalkit.core.runs import Base, Run
from evalkit.core.tally import is_under
from evalkit.gating.control import Control, other_grader
from evalkit.gating.coverage import Coverage, coverage_of
from evalkit.gating.findings import BaseResult, Weighing
from evalkit.gating.nights import IF_RENAMED, Nights
from evalkit.gating.reasons import Reason, Rule
from evalkit.gating.results import CaseResult, ScoreResult, case_results
from evalkit.gating.soundness import error_share, how_to_resume
from evalkit.gating.weighing import crashes

_MOST_DEAD = 0.75
"""Where a larger share of the cases passes on neither side, both may be reaching one broken thing."""
_FEW_CASES = 10
"""A base may fail every trial of fewer cases, and still be sound."""
_FEWEST_FOLLOW_UPS = 12
"""The first round shows only the widest falls, so a check that wanted more trials needs at least these."""
_OUTPUT_SHOWN = 1200


class OtherSide(Control):
    """What a live base and a finished one share. The base's run has this run's cases, and no others."""

    least_runs = 1

    @property
    def method(self) -> Method:
        return "base"

    @property
    @abstractmethod
    def base(self) -> Run: ...

    @cached_property
    def panel(self) -> Panel:
        return Panel.of_run(self.base, self.run.tally)

    @cached_property
    def cases(self) -> tuple[CaseResult, ...]:
        """Each beside the base, on all the trials that both had of it as written."""
        both = Panel.of_counts(self.run.tally, self.run.full_tally, self.base.full_tally)
        _, ours, theirs = both.outcome.cells.tolist()
        return tuple(
            replace(
                result, drop=None if np.isnan(old - new) else old - new, new=result.new and not self.is_live
            )
            for result, new, old in zip(
                case_results(self.run, both.only([2]), self.limits.pass_share), ours, theirs, strict=True
            )
        )

    @property
    def changes(self) -> tuple[Change, ...]:
        run, base = self.run, self.base
        before, after = (
            {"model": one.model, **(one.setup.summary() if one.setup else {})} for one in (base, run)
        )
        if run.served_model and base.served_model:
            before["served model"], after["served model"] = base.served_model, run.served_model
        for part in changed_parts(base.graded_by, run.graded_by):
            before[part], after[part] = base.graded_by[part], run.graded_by[part]
        return changes_between(before, after)

    def doubts(self) -> Iterator[Reason]:
        run, base = self.run, self.base
        if is_under(self.limits.max_error_share, self._error_share) and base.errors:
            yield Reason(
                Rule.ERRORS,
                f"too many trials of {self.label} ended in errors",
                f"{base.errors:,} of its {count(len(base.trials), 'trial')} did "
                f"({listing(list(base.outages), most=3)}).",
                "An outage says nothing about the change: rerun, do not debug."
                + how_to_resume(self) * self.is_live,
            )
        yield from self._other_model()
        yield from other_grader(base.graded_by, run.graded_by, "Grade both runs the same way.")

    @property
    def _error_share(self) -> float:
        return error_share(self.base)

    def _other_model(self) -> Iterator[Reason]:
        run, base = self.run, self.base
        old, new = (
            (base.model, run.model) if base.model != run.model else (base.served_model, run.served_model)
        )
        if old and new and old != new and self.options.baseline_model != base.model:
            yield Reason(
                Rule.NEW_SNAPSHOT,
                "the two sides use different models",
                f"The base uses {clip(old)}, and this change {clip(new)}. That is an upgrade to review, and "
                "not a regression.",
                f"{self.commands.how_to_compare(base)} {IF_RENAMED}",
            )

    def blind_spots(self, weighing: Weighing, scores: Mapping[str, ScoreResult]) -> Iterator[Reason]:
        if not self.could_fail(weighing) and not self.floors_suffice(self.declared):
            yield Reason(Rule.NOTHING_COMPARED, f"{self.label} gives nothing to judge by", *self._why_blind())

    def could_fail(self, weighing: Weighing) -> bool:
        """A few cases that the base never passes cannot fall, but they can be mended."""
        selected = len(self.run.cases) < _FEW_CASES or self.run.filter
        return weighing.could_fail or bool(selected and weighing.mended)

    def _why_blind(self) -> tuple[str, str]:
        base = self.base
        if not any(base.full_tally.answered_by_case):
            return "The two sides share no graded case that is not accepted.", "Judge more cases."
        if base.fails and not base.passes:
            failures = f"{count(base.fails, 'trial')} ({listing(list(base.failures), most=3)})"
            return f"It passed none of its {failures}, so none could do worse.", "See why in the report."
        cure = "Raise `max_trials`." if self.is_live else "Run more cases, or more trials of each."
        return "With so few trials, even a case that failed them all could have been unlucky.", cure

    def base_result(self, weighing: Weighing) -> BaseResult:
        fall = next((move for move in weighing.moves if move.gates), None)
        answered = Panel.of_counts(self.run.full_tally, self.base.full_tally).answered
        return BaseResult(
            ref=self._ref,
            run=self.base,
            same_minutes=self.is_live,
            pairs=int(answered.min(0).sum()) * self.is_live,
            accepted=self.run.base.accepted if self.run.base and self.is_live else (),
            wealth=max(weighing.odds.values(), default=None) if self.is_live else None,
            shape=fall.shape if fall else None,
            kind=fall.kind if fall else None,
            score=fall.measure.name if fall and fall.measure.score else None,
            cases=fall.cases if fall else (),
            budget_spent=weighing.undecided,
            down_on_base=weighing.inherited(),
        )

    @property
    @abstractmethod
    def _ref(self) -> str: ...


@dataclass
class FinishedRun(OtherSide):
    """Two runs that were drawn apart. No history has a part in it, and no follow-up trial."""

    whole: Run
    """The base as it was given, with all its own cases."""

    label = "the base"
    has_follow_ups = False

    @cached_property
    def base(self) -> Run:
        panel = Panel.of_counts(self.run.tally, self.whole.tally)
        shared = set(panel.ids(panel.rows[1] >= 0))
        trials = tuple(trial for trial in self.whole.trials if trial.case in shared and not trial.follow_up)
        cases = {
            case.id: case for case in (*self.run.cases, *(c for c in self.whole.cases if c.id in shared))
        }
        return replace(self.whole, cases=tuple(cases.values()), trials=trials, base=None)

    @property
    def _ref(self) -> str:
        return str(self.whole.path or self.whole.name)

    @property
    def is_edited(self) -> bool:
        return not self.is_known_to_be(self.whole.setup.summary() if self.whole.setup else {})

    @cached_property
    def coverage(self) -> Coverage | None:
        critical = {case.id for case in self.whole.cases if case.critical}
        return coverage_of(self.run, Panel.of_counts(self.run.tally, self.whole.tally).only([1]), critical)

    def doubts(self) -> Iterator[Reason]:
        if not self.whole.finished:
            cause = f"{clip(self._ref)} stopped before its end."
            yield Reason(Rule.INCOMPLETE, "the base's run is unfinished", cause, "Finish that run.")
        yield from super().doubts()

    def base_result(self, weighing: Weighing) -> BaseResult:
        return replace(super().base_result(weighing), run=self.whole)


@dataclass
class LiveBase(OtherSide):
    """A run of `check --base`. A history saves calls, and tells whether the base branch is down as well."""

    facts: Base

    label = "the base branch"
    is_live = True
    is_edited = True

    @property
    def base(self) -> Run:
        assert self.run.base_run
        return self.run.base_run

    @property
    def _ref(self) -> str:
        return self.facts.ref

    @cached_property
    def floor(self) -> float | None:
        """It is set for the suite, and a trial or two of the base cannot say that chosen cases meet it."""
        return None if self.run.chosen else self.limits.floor

    @cached_property
    def _history(self) -> Nights:
        return Nights(self.run, self.history, self.limits, replace(self.options, base=None), self.request)

    @property
    def nights(self) -> tuple[Night, ...]:
        return self._history.nights if self._history.is_enough and not self._history.is_stale else ()

    @property
    def past(self) -> Panel:
        return self._history.panel if self.nights else super().past

    @property
    def was_not_run(self) -> bool:
        return not self.run.trials and (self.facts.skipped or any(self.doubts()))

    @property
    def _error_share(self) -> float:
        """Of both sides, since the base may have had few trials."""
        return (self.run.errors + self.base.errors) / max(len(self.run.trials) + len(self.base.trials), 1)

    @cached_property
    def coverage(self) -> Coverage | None:
        """New and edited cases are compared like any other. Missing ones are the history's or the base's."""
        if self.was_not_run:
            return None
        known, accepted = self._history.coverage, set(self.facts.accepted)
        both = Panel.of_counts(self.run.full_tally, self.base.full_tally)
        unanswered = (both.answered[0] == 0) | ((both.answered[1] == 0) & (both.errors[1] > 0))
        lost = tuple(case for case in both.ids(unanswered) if case not in accepted)
        missing = tuple(dict.fromkeys((*(known.missing if known else ()), *self.facts.removed)))
        usual = len(self.run.cases) - len(accepted)
        return Coverage(
            usual=usual + len(missing),
            compared=usual - len(lost),
            missing=missing,
            errored=lost,
            untested_kinds=known.untested_kinds if known else (),
            broken_by_edit=tuple(
                case for case in (known.broken_by_edit if known else ()) if case not in accepted
            ),
        )

    def doubts(self) -> Iterator[Reason]:
        facts = self.facts
        if facts.failure:
            cause = f"It said: {' '.join(facts.failure[-_OUTPUT_SHOWN:].split())}"
            lacking = self._lacks(Rule.NO_TRUE_BASE, "cannot run", cause)
            cure = "Mend `setup` or `start` so that they work in a fresh checkout, or mend the base branch."
            yield lacking or Reason(Rule.NO_TRUE_BASE, "the base branch could not be set up", cause, cure)
        if facts.uninstalled:
            yield Reason(
                Rule.NO_TRUE_BASE,
                "both sides would run the same packages",
                f"The change touches {listing(facts.uninstalled)}, and nothing installs the base's packages.",
                "Set `setup` in the config to the command that installs them in each side's folder. For a "
                "Python agent, install the base's into a folder, and name it in `EVALKIT_BASE_PACKAGES`.",
            )
        if facts.same_code:
            yield Reason(
                Rule.NO_TRUE_BASE,
                "both sides would run the same code",
                f"The base branch would get the working tree's {listing(facts.same_code)}.",
                "Set `setup` in the config to the command that builds it, and take it out of `share`.",
            )
        for reason in super().doubts():
            own_errors = reason.rule is Rule.ERRORS and not is_under(
                self.limits.max_error_share, error_share(self.run)
            )
            if reason.rule is not Rule.ERRORS or own_errors:
                yield (own_errors and self._lacks(Rule.NO_TRUE_BASE, "cannot run", reason.cause)) or reason

    def could_fail(self, weighing: Weighing) -> bool:
        follow_ups = sum(trial.follow_up for trial in (*self.run.trials, *self.base.trials))
        return super().could_fail(weighing) and not (weighing.undecided and follow_ups < _FEWEST_FOLLOW_UPS)

    def blind_spots(self, weighing: Weighing, scores: Mapping[str, ScoreResult]) -> Iterator[Reason]:
        base, dead = self.base, np.array([result.is_dead for result in self.cases])
        is_down = (
            weighing.direction == "better"
            or weighing.inherited()
            or (base.fails and not base.passes)
            or crashes(base)[crashes(self.run) == 0].any()
        )
        usually_dead = self.past.outcome.known & (self.past.passes.sum(0) == 0)
        if is_down and (lacking := self._lacks(Rule.SAME_AGENT, "did clearly worse", "")):
            yield lacking
        elif dead.mean() > _MOST_DEAD >= usually_dead.mean() and len(dead) >= _FEW_CASES:
            yield Reason(
                Rule.SAME_AGENT,
                "most cases pass on neither side",
                f"{dead.sum():,} of {count(len(dead), 'case')} failed every trial on both sides, so they "
                "cannot show a regression. Both sides may reach one running service, or lack the same thing.",
                "Start what is under test from each side's own folder, with `start` or `command`. If so few "
                f"passes are usual, record nights that say so with {self.commands.record()}.",
            )
        elif unpaired := self._failed_unpaired():
            yield Reason(
                Rule.LOCAL_ERRORS,
                f"the base branch gave only errors on {listing(unpaired, most=3)}, which this change fails",
                "So it is not known whose failure that is.",
                f"Read the base's errors in the report. If they were an outage, rerun.{how_to_resume(self)}",
            )
        else:
            yield from super().blind_spots(weighing, scores)

    def _failed_unpaired(self) -> tuple[str, ...]:
        both = Panel.of_counts(self.run.full_tally, self.base.full_tally)
        failed = (both.fails[0] > 0) & (both.passes[0] == 0)
        return both.ids(failed & (both.errors[1] > 0) & (both.answered[1] == 0))

    def _lacks(self, rule: Rule, how: str, cause: str) -> Reason | None:
        """A base that lacks something must not make the change look good."""
        if not self.facts.lacks:
            return None
        return Reason(
            rule,
            f"the base branch {how}, and it lacks {listing(self.facts.lacks, most=3)}",
            f"git ignores {listing(self.facts.lacks)}, so only the working tree has that. {cause}".strip(),
            "In the config, list the paths that the agent needs in `share`, or build them with `setup`. "
            "If it needs none, set `share = []`.",
        )
