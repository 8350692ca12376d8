"""The suite's own history as the control: which nights count, and when they cannot vouch for a run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import numpy as np

from evalkit.core import bundled
from evalkit.core.history import (
    MIN_BASELINE_RUNS,
    Band,
    Method,
    Night,
    changed_parts,
    is_in_the_future,
    split_by_grader,
)
from evalkit.core.moves import RATE, Change, Measure, changes_between
from evalkit.core.panel import Panel, Series
from evalkit.core.plaintext import clip, count, listing
from evalkit.core.scores import Score
from evalkit.gating.band import band_of, outliers_that_hide
from evalkit.gating.control import Control, other_grader
from evalkit.gating.coverage import Coverage, coverage_of
from evalkit.gating.findings import Weighing
from evalkit.gating.reasons import Reason, Rule, too_few_nights
from evalkit.gating.results import CaseResult, ScoreResult, case_results
from evalkit.gating.weighing import Scales

IF_RENAMED = "If the model is only renamed, pass `--baseline-model OLD`."
_EXCLUSIONS_SUGGESTED = 3


@dataclass
class Nights(Control):
    aside: Sequence[Night] = ()
    """Nights to leave out, to see whether they hide a fall."""

    label = "main"
    least_runs = MIN_BASELINE_RUNS

    @property
    def method(self) -> Method:
        return "band" if self.options.method == "band" else "evidence"

    @cached_property
    def by_grader(self) -> tuple[list[Night], list[Night]]:
        """The usable nights from before the run: those that were graded as it was, and the others."""
        run, renamed = self.run, self.options.baseline_model
        served = None if renamed else run.served_model
        usable = self.history.usable_nights(renamed or run.model, served_model=served, before=run.time)
        return split_by_grader([night for night in usable if night not in self.aside], run.graded_by)

    @cached_property
    def _window(self) -> tuple[tuple[Night, ...], Panel]:
        """The newest `window` nights that share an answered case with the run."""
        answered, window = self.planned.answered[0] > 0, self.limits.window
        # Before its first trial, or in a total outage, a run is matched on all its cases.
        cases = answered | ~answered.any()
        for nights in (self.by_grader[0][-window:], self.by_grader[0]):
            panel = Panel.of_nights(self.run.tally, nights)
            places = np.flatnonzero(panel.answered[:, cases].any(1))[-window:]
            if len(places) == len(nights):
                return tuple(nights), panel
        return tuple(nights[place] for place in places), panel.only(places)

    @property
    def nights(self) -> tuple[Night, ...]:
        return self._window[0]

    @property
    def panel(self) -> Panel:
        return self._window[1]

    @property
    def past(self) -> Panel:
        return self.panel

    @property
    def is_enough(self) -> bool:
        return len(self.nights) >= MIN_BASELINE_RUNS

    @property
    def is_stale(self) -> bool:
        return bool(self.nights) and 0 < self.limits.max_history_age_days < self._age

    @property
    def _age(self) -> float:
        return (self.run.time - self.nights[-1].time) / timedelta(days=1)

    @cached_property
    def is_edited(self) -> bool:
        """A fall that older nights bring is excused for a change, and so only a night must match them all."""
        nights = self.nights if self.options.record else self.nights[-MIN_BASELINE_RUNS:]
        return not all(self.is_known_to_be(night.setup) for night in nights)

    @cached_property
    def cases(self) -> tuple[CaseResult, ...]:
        return case_results(self.run, self.panel, self.limits.pass_share)

    @cached_property
    def coverage(self) -> Coverage | None:
        """Nights on which every case was another version count too, since they tell what was edited."""
        recent = self.by_grader[0][-self.limits.window :]
        panel = self.panel if tuple(recent) == self.nights else Panel.of_nights(self.run.tally, recent)
        return coverage_of(self.run, panel, recent[-1].critical) if recent else None

    @cached_property
    def band(self) -> Band | None:
        trials = int(self.planned.outcome.count[0, self.compared].sum())
        return band_of(self.rates, trials, self.limits.sigma)

    @cached_property
    def changed_since(self) -> Night | None:
        if self.by_grader[1] and not self.is_enough:
            return self.by_grader[1][-1]
        earlier = self.nights or self.history.usable_nights(self.run.model, before=self.run.time)
        return earlier[-1] if earlier else None

    @property
    def changes(self) -> tuple[Change, ...]:
        """The yardstick comes first, since a change to it moves the results of an agent that is the same."""
        if (night := self.changed_since) is None:
            return ()
        run = self.run
        parts = {
            part: (night.graded_by[part], run.graded_by[part])
            for part in changed_parts(night.graded_by, run.graded_by)
        }
        others = {
            "served model": (night.served_model, run.served_model),
            "evalkit version": (night.version, night.version and bundled.version()),
        }
        return (
            *(Change(what=part, before=old, after=new) for part, (old, new) in parts.items()),
            *changes_between(night.setup, run.setup.summary() if run.setup else {}),
            *(
                Change(what=part, before=old, after=new)
                for part, (old, new) in others.items()
                if old and new and old != new
            ),
        )

    def floors_suffice(self, scores: Mapping[str, Score]) -> bool:
        """They serve only a project that has never had enough nights."""
        return super().floors_suffice(scores) and not self.history.has_had_a_baseline

    def doubts(self) -> Iterator[Reason]:
        """A run that is being recorded is not asked, or no history could begin."""
        if self.options.record:
            return
        run, commands, otherwise = self.run, self.commands, self.by_grader[1]
        if self.options.baseline_model is None:
            yield from self._new_snapshot()
        if otherwise and len(self.nights) < MIN_BASELINE_RUNS <= len(self.nights) + len(otherwise):
            keep = "" if run.imported_from else f" Or keep the history. {commands.how_to_regrade()}"
            cure = (
                "Grade it as the nights were. If the change is intended, record three or more runs of main, "
                f"graded the new way, with {commands.record()}.{keep}"
            )
            yield from other_grader(otherwise[-1].graded_by, run.graded_by, cure)
        if self.is_stale and is_in_the_future(run):
            cause = f"It is dated {run.time:%Y-%m-%d}, so every night is too old for it."
            yield Reason(
                Rule.STALE, "the run is dated in the future", cause, "Correct the clock, or the run's date."
            )
        elif self.is_stale:
            yield Reason(
                Rule.STALE,
                "the history is too old",
                f"The newest night, {self.nights[-1].label}, is {self._age:.1f} days older than this run; "
                f"`max_history_age_days` allows {self.limits.max_history_age_days:g}.",
                f"Record a fresh run of main with {commands.record(1)}, and fix the nightly job.",
            )
        # Nights of scores alone are no control for outcomes.
        has_nights = self.is_enough and (run.rate is None or self.compared.any())
        if not (has_nights or self.floors_suffice(self.declared)):
            yield Reason(Rule.NO_BASELINE, "the history has too little to judge by", *self._why_no_nights())

    def _new_snapshot(self) -> Iterator[Reason]:
        run, known = self.run, sorted({night.model for night in self.history.nights})
        nights = replace(self.history, acceptances=()).usable_nights(run.model)
        served = list(dict.fromkeys(night.served_model for night in nights if night.served_model))
        if known and run.model not in known:
            cause = f"The history holds {listing(known, most=4)}, but not {clip(run.model)}."
        elif served and run.served_model and run.served_model not in served:
            now = f"{clip(run.model)} is now served by {clip(run.served_model)}"
            cause = f"{now}, and was by {listing(served, most=3)}."
        else:
            return
        yield Reason(
            Rule.NEW_SNAPSHOT,
            "this model snapshot has no history",
            cause,
            "Review the upgrade with `evalkit compare OLD NEW --report FILE`. To adopt it, record three or "
            f"more runs of it with {self.commands.record()} and commit the history. {IF_RENAMED}",
        )

    def _why_no_nights(self) -> tuple[str, str]:
        """The cause, and the cure."""
        run, history, commands, earlier = self.run, self.history, self.commands, self.by_grader[0]
        need, record = too_few_nights(self.nights, history.path), commands.how_to_record()
        later = [night for night in history.usable_nights(run.model) if night.time >= run.time]
        accepted = {case for line in history.acceptances if line.model == run.model for case in line.cases}
        if self.is_enough:
            return "Its nights have scores alone, and this run has passes and fails.", record
        if not history.has_had_a_baseline:
            return need, record + " Or set a floor, with `--floor` or in the config." * (run.rate is not None)
        if later and len(earlier) + len(later) >= MIN_BASELINE_RUNS:
            dated = (
                f"It is dated {run.time:%Y-%m-%d %H:%M}, before {count(len(later), 'night')} of its history."
            )
            return (
                f"{dated} {need}",
                f"Run it again, or correct its date{' with `--time`' * bool(run.imported_from)}.",
            )
        if len(earlier) < MIN_BASELINE_RUNS:
            return (
                f"Earlier nights are set aside by a restart, an exclusion or a change of model. {need}",
                record,
            )
        if not accepted.isdisjoint(run.tally.ids):
            cure = f"Check the whole suite, with {commands.check()}." if run.filter else record
            return f"Its cases were accepted, which began their history afresh. {need}", cure
        if run.graded_by.keys() - earlier[-1].graded_by.keys() and not run.imported_from:
            record += f" If only their grading is new, keep the history. {commands.how_to_regrade()}"
        return f"Its cases are new or edited, so the history does not know them. {need}", record

    def blind_spots(self, weighing: Weighing, scores: Mapping[str, ScoreResult]) -> Iterator[Reason]:
        """Nights so unsteady, or so bad, that no fall could show against them."""
        measures = [RATE] * bool(self.band) + [one.measure for one in scores.values() if one.was_judged]
        dead = []
        for measure in measures:
            now, before = (_of(measure, panel) for panel in (self.planned, self.panel))
            worst, best = (measure.score.worst, measure.score.best) if measure.score else (0, 1)
            cases = now.shared_with(before)
            means = np.append(before.by_run(cases), now.by_run(cases))
            *past, ours = np.clip((means - worst) / (best - worst), 0, 1).tolist()
            by_band = measure == RATE and self.method == "band"
            # That main is as bad excuses a part of the suite, but not a whole one that scores nothing.
            excused = weighing.inherited(measure) and not by_band and (ours or self.run.filter)
            dead.append(ours == 0 and not excused)
            far = outliers_that_hide(ours, past, int(now.count[0, cases].sum()), self.limits.sigma)
            others = replace(self, aside=[self.nights[place] for place in far])
            if (
                far
                and not excused
                and (by_band or not others.is_enough or Scales(others, measure).evidence.fails)
            ):
                yield self._outliers(measure, others.aside, means[[*far, -1]].tolist())
                return
        if dead and all(dead[:1] if self.band else dead):
            yield Reason(
                Rule.WIDE_BAND,
                f"{'no compared trial passed' if self.band else 'every declared score is at its worst'}, "
                "and the gate could not have failed it",
                "The nights are so low or unsteady, or the trials so few, that no fall could show.",
                f"If main fails in the same way, mend it: {self.commands.history()} shows its nights.",
            )

    def _outliers(self, measure: Measure, nights: Sequence[Night], means: list[float]) -> Reason:
        *theirs, ours = map(measure.show, means)
        named = [f"{night.label} at {mean}" for night, mean in zip(nights, theirs, strict=True)]
        excluding = " and ".join(map(self.commands.exclude, nights[:_EXCLUSIONS_SUGGESTED]))
        more = ", and likewise the rest" * (len(nights) > _EXCLUSIONS_SUGGESTED)
        return Reason(
            Rule.WIDE_BAND,
            f"outlying nights make {measure.label} too unsteady to judge by",
            f"The other nights would fail this run's {ours}. The outliers: {listing(named, most=5)}.",
            f"If those nights were not the agent's usual self, set them aside with {excluding}{more}. "
            "Then judge the run again.",
            nights=tuple(nights),
        )


def _of(measure: Measure, panel: Panel) -> Series:
    return panel.score(measure.name, measure.score) if measure.score else panel.outcome
