"""Puts each measure of a run and its control to the engine, which finds moves and asks for more trials."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import chain
from operator import or_

import numpy as np

from evalkit.core.moves import RATE, Direction, Level, Measure, Move
from evalkit.core.panel import Panel
from evalkit.core.runs import Run
from evalkit.estimates import edits
from evalkit.estimates.edits import Counts, Draws, Side
from evalkit.estimates.edits.records import Ints
from evalkit.gating.control import Control
from evalkit.gating.findings import NetChange, Weighing
from evalkit.gating.results import ScoreResult
from evalkit.runner.wordings import rewordable

_SOUND_RATE = 0.9
"""A night keeps no reasons, so a crash counts as new where the case passed this often."""


class Scales:
    """One measure. The engine takes each trial as worth 0 to 1, with 1 the best."""

    def __init__(
        self, control: Control, measure: Measure = RATE, *, family: int = 1, gates: bool = True
    ) -> None:
        """`family` is the number of measures that share one false-alarm rate."""
        self.control, self.measure, self.gates = control, measure, gates
        run, past = control.run, control.past
        self._ends = (measure.score.worst, measure.score.best) if measure.score else (0.0, 1.0)
        self._weighed = np.isin(run.tally.ids, run.base.accepted if run.base else (), invert=True)
        self.engine = edits.Scales(
            run.tally.kinds,
            self._counts(past) if len(past) else None,
            adaptive=run.adaptive and control.has_follow_ups,
            edited=control.is_edited,
            strict=control.limits.strict,
            recording=control.options.record,
            rewordable=None if run.imported_from else np.isin(run.tally.ids, list(rewordable(run))),
            max_trials=control.limits.max_trials,
            score=measure.score is not None,
            measures=family,
        )

    @cached_property
    def sides(self) -> tuple[Side, Side | None]:
        base = self.control.base
        return self._side(self.control.run), self._side(base) if base else None

    @cached_property
    def evidence(self) -> edits.Evidence:
        return self.engine.weigh(*self.sides, crashes=self._new_crashes)

    def next_draws(self) -> Draws:
        # Each draw of a critical case is another chance to fail.
        drawable = self._weighed & [not case.critical for case in self.control.run.cases]
        return self.engine.next_draws(*self.sides, crashes=self._new_crashes, drawable=drawable)

    @property
    def moves(self) -> list[Move]:
        return list(map(self._move, self.evidence.shifts))

    @property
    def net(self) -> NetChange | None:
        if (net := self.evidence.net) is None:
            return None
        span = self._ends[1] - self._ends[0]
        low, high = sorted((net.low * span, net.high * span))
        return NetChange(self.measure, net.change * span, (low, high), net.cases)

    def _move(self, shift: edits.Shift) -> Move:
        before, after = self.evidence.before, self.sides[0].written
        control, ids = self.control, self.control.run.tally.ids
        levels = (
            (
                self._level(before.means[case], before.total[case], before.trials[case]),
                self._level(after.means[case], after.total[case], after.trials[case]),
            )
            for case in shift.cases[:3] * (not shift.inherited)
        )
        return Move(
            measure=self.measure,
            before=self._level(shift.before.mean, shift.before.total, shift.before.trials),
            after=self._level(shift.after.mean, shift.after.total, shift.after.trials),
            shape=shift.shape,
            kind=shift.kind,
            cases=tuple(ids[case] for case in shift.cases),
            levels=tuple(levels),
            whose="control" if shift.inherited else "change",
            since=None if shift.since is None else control.nights[shift.since],
            odds=shift.odds,
            shown_by=shift.rule,
            reworded=tuple(self._level(one.mean, one.total, one.trials) for one in shift.reworded),
            gates=shift.fails and self.gates,
        )

    def _level(self, mean: float, total: float, trials: float) -> Level:
        worst, best = self._ends
        if self.measure.score:
            return Level(float(worst + mean * (best - worst)))
        return Level(float(mean), round(total), round(trials))

    def _counts(self, panel: Panel) -> Counts:
        if (score := self.measure.score) is None:
            return Counts.of(panel.passes, panel.outcome.count) * self._weighed
        values = panel.values(self.measure.name, score if self.gates else None)
        worth = np.clip((values.value - score.worst) / (score.best - score.worst), 0, 1)
        return Counts.of(*(panel.summed(values, worth**power) for power in (1, 0, 2))) * self._weighed

    def _side(self, run: Run) -> Side:
        cases = self.control.run.tally

        def counts(part: Run, *, follow_ups: bool) -> Counts:
            if self.measure.score:
                return self._counts(Panel.of_run(part, cases, follow_ups=follow_ups))[0]
            return self._counts(Panel.of_counts(cases, part.full_tally if follow_ups else part.tally))[1]

        first = counts(run, follow_ups=False)
        if not (run.adaptive and self.control.has_follow_ups):
            return Side.of(first)
        calls = Counter(trial.case for trial in run.trials)
        written, reworded = (counts(part, follow_ups=True) for part in (run, run.reworded))
        return Side.of(written, reworded, first=first, calls=[calls[case] for case in cases.ids])

    @cached_property
    def _new_crashes(self) -> Ints:
        control = self.control
        sound = crashes(control.base) == 0 if control.base else control.panel.outcome.by_case >= _SOUND_RATE
        return crashes(control.run) * sound * (self.measure == RATE)


def crashes(run: Run) -> Ints:
    cases = Counter(trial.case for trial in run.counted_trials if (trial.reason or "").startswith("crashed"))
    return np.array([cases[case.id] for case in run.cases], dtype=np.int64)


def scales_for(control: Control, scores: Mapping[str, ScoreResult]) -> list[Scales]:
    """For the outcome, and each score that both sides have. Those that gate nothing are a family apart."""
    has_control = control.is_live or control.planned.outcome.shared_with(control.panel.outcome).any()
    rated = control.run.rate is not None and has_control and len(control.panel) >= control.least_runs
    fit = [result for result in scores.values() if result.can_be_weighed]
    sizes = Counter(result.declared for result in fit)
    return ([Scales(control)] if rated else []) + [
        Scales(control, result.measure, family=sizes[result.declared], gates=result.declared)
        for result in fit
        if result.declared or result.case_means != result.case_baseline_means
    ]


def wanted_draws(scales: Iterable[Scales]) -> Draws | None:
    """None once a measure has failed the run, or all are decided."""
    wanted = [one.next_draws() for one in scales if one.gates]
    return (reduce(or_, wanted) or None) if wanted else None


def weigh(control: Control, scores: Mapping[str, ScoreResult]) -> Weighing:
    scales = scales_for(control, scores)
    moves = tuple(move for one in scales for move in one.moves)
    if not (gating := [one for one in scales if one.gates]):
        return Weighing(moves=moves)
    ids, found = control.run.tally.ids, [one.evidence for one in gating]
    fails, named = any(one.fails for one in found), set[int]()

    def cases(lists: Iterable[Sequence[int]]) -> tuple[str, ...]:
        """A case goes in the first list that any measure puts it in."""
        new = [case for case in dict.fromkeys(chain(*lists)) if case not in named]
        named.update(new)
        return tuple(ids[case] for case in new)

    may_draw = control.run.adaptive and control.has_follow_ups and not (fails or control.run.copies)
    weighing = Weighing(
        moves=moves,
        direction=direction_of(
            worse=fails, better=any(one.direction in ("better", "mixed") for one in found)
        ),
        broke=cases(one.broke for one in found),
        mended=cases(one.mended for one in found),
        borderline=cases(one.borderline for one in found),
        net=max(gating, key=lambda one: (one.evidence.fails, bool(one.net and one.net.change))).net,
        odds={one.measure: one.evidence.odds for one in gating},
        could_fail=fails or any(one.engine.could_fail(*one.sides) for one in gating),
        undecided=may_draw and (any(one.undecided for one in found) or bool(wanted_draws(gating))),
    )
    if (rate := gating[0]).measure != RATE:
        return weighing
    return replace(
        weighing,
        threshold=rate.evidence.threshold,
        unseen_drop=None if fails or control.method != "evidence" else rate.engine.unseen_drop(rate.sides[0]),
        weights=dict(zip(ids, rate.evidence.weights.tolist(), strict=True)),
    )


def direction_of(*, worse: bool, better: bool) -> Direction:
    if worse:
        return "mixed" if better else "worse"
    return "better" if better else "same"
