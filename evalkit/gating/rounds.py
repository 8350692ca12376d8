"""Which trials `check` draws: a first round that is fixed beforehand, and then those that can decide."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evalkit.core.config import Config
from evalkit.core.history import History
from evalkit.core.runs import Run
from evalkit.estimates.edits import Draws
from evalkit.gating import reasons as rules
from evalkit.gating.band import could_miss_floor
from evalkit.gating.control import Control
from evalkit.gating.costs import cost_results
from evalkit.gating.judge import control_for, first_reasons
from evalkit.gating.nights import Nights
from evalkit.gating.options import GateOptions
from evalkit.gating.requests import Request
from evalkit.gating.scores import score_results
from evalkit.gating.weighing import Scales, scales_for, wanted_draws
from evalkit.runner.base_drawing import BASE, CHANGE
from evalkit.runner.ledger import Draw


def first_round_trials(usual_rates: Sequence[float], config: Config) -> int:
    """Trials a case before any result is seen: `min_trials`, unless so few could miss the floor by chance.

    The floor is judged on this round alone, so its size may depend on the history but never on the run.
    """
    few = config.min_trials
    return max(config.trials, few) if could_miss_floor(usual_rates, few, config.floor) else few


@dataclass(frozen=True, slots=True)
class Rounds:
    """Each round follows from the counts so far, so a resumed run goes on where it stopped."""

    history: History
    config: Config
    judging: GateOptions

    def control(self, so_far: Run) -> Control:
        options = replace(self.judging, base=None)
        return control_for(replace(so_far, finished=True), self.history, self.config.thresholds, options)

    def planned(self, run: Run) -> Run:
        """With the first round as its plan. A resumed run keeps its own, as does one with no control."""
        config, judging = self.config, self.judging
        nights = Nights(run, self.history, config.thresholds, judging, Request())
        if judging.method == "band" or (run.path and run.path.exists()):
            return run
        if not nights.is_enough and judging.base is None:
            return run
        usual = nights.panel.outcome
        first = first_round_trials(usual.by_case[usual.known].tolist(), config)
        # A recorded night is as precise as any other. With no nights, few trials may miss the floor.
        if judging.record or (config.floor and not nights.is_enough):
            first = max(config.trials, first)
        planned = {case.id: config.trials if case.critical else first for case in run.cases}
        return replace(run, planned=planned, adaptive=True)

    def first_pairs(self, run: Run) -> dict[str, int]:
        """The base's part of the first round. Scores and costs are read from it, so they need every case."""
        control = self.control(run)
        wanted = Scales(control).engine.first_draws(self.config.min_trials, base=True).base
        wanted = np.maximum(wanted, bool(control.declared or self.config.budgets)).tolist()
        accepted = run.base.accepted if run.base else ()
        pairs = zip(run.tally.ids, wanted, strict=True)
        return {
            case: min(trials, run.planned[case]) for case, trials in pairs if trials and case not in accepted
        }

    def next_draws(self, so_far: Run) -> list[Draw]:
        """None are drawn once the verdict is settled."""
        if not so_far.adaptive or self.judging.method == "band":
            return []
        control = self.control(so_far)
        scores = score_results(control)
        reasons = first_reasons(control, scores)
        # Beside a base, further trials still tell whose failure it is.
        if not rules.is_comparable(reasons) or (rules.status_of(reasons) == "fail" and not control.base):
            return []
        if self.config.budgets:  # one that cannot be applied is refused before any more is spent
            cost_results(control)
        wanted = wanted_draws(scales_for(control, scores))
        draws = _in_turns(so_far, wanted) if wanted else []
        if so_far.copies:  # a cache would only give more copies
            draws = [draw for draw in draws if draw.reworded]
        return [*_critical_on_the_base(so_far), *draws[: self._calls_left(so_far)]]

    def _calls_left(self, run: Run) -> int | None:
        """The engine holds each case to `max_trials` on each side. A stated one also caps both together."""
        if "max_trials" not in self.config.model_fields_set:
            return None
        spent = len(run.trials) + len(run.base.trials if run.base else ())
        return max(self.config.max_trials * len(run.cases) - spent, 0)


def _in_turns(run: Run, wanted: Draws) -> list[Draw]:
    """One trial of each case at a time, so that a limit on calls cuts every case and side alike."""
    parts = {
        (CHANGE, False): wanted.change,
        (BASE, False): wanted.base,
        (CHANGE, True): wanted.change_reworded,
        (BASE, True): wanted.base_reworded,
    }
    places = sorted(
        (turn, row, reworded, side)
        for (side, reworded), trials in parts.items()
        for row in np.flatnonzero(trials).tolist()
        for turn in range(trials[row])
    )
    return [Draw(run.cases[row], side=side, reworded=reworded) for _, row, reworded, side in places]


def _critical_on_the_base(run: Run) -> list[Draw]:
    """A critical case that failed is put to the base as often, to tell whose failure it is."""
    if run.base is None:
        return []
    drawn = Counter(trial.case for trial in run.base.trials)
    return [
        Draw(case, side=BASE)
        for case, fails in zip(run.cases, run.tally.fails, strict=True)
        if case.critical and fails
        for _ in range(run.planned[case.id] - drawn[case.id])
    ]
