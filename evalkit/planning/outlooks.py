"""Plays simulated histories and runs through the gates, and sums up how each method did."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import ceil

import numpy as np
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from evalkit.config import Config
from evalkit.estimates.rates import rate_interval
from evalkit.estimates.staircase import WARM_UP, Staircase
from evalkit.estimates.worlds import Floats, Ints, World
from evalkit.planning.gates import Gates, Ruling
from evalkit.planning.scopes import Scope
from evalkit.records.plans import Estimate, Outlook, PlanMethod

UNCHANGED_RUNS = 4
"""For each simulated history, since fitting one costs more than judging a run against it."""
HURT_RUNS = 2
"""Likewise, for each of the two shapes of drop."""


def simulate(
    draw_world: Callable[[], World],
    scope: Scope,
    config: Config,
    methods: Sequence[PlanMethod],
    *,
    nights: int,
    simulations: int,
    rng: np.random.Generator,
) -> list[Outlook]:
    """Each method's outlook at `config.trials`. The nights are drawn anew, at that many trials too."""
    scorecards = [_Scorecard(method, scope, rng) for method in methods]
    warm_up = WARM_UP // HURT_RUNS
    for number in range(warm_up + ceil(simulations / UNCHANGED_RUNS)):
        world = draw_world()
        gates = Gates(rng.binomial(config.trials, world.nightly_rates(rng, nights)), scope, config)
        # Every method meets the same days and runs, so that the luck of the draw does not rank them.
        unchanged, spread, in_a_kind = (
            world.nightly_rates(rng, runs) for runs in (UNCHANGED_RUNS, HURT_RUNS, HURT_RUNS)
        )
        unchanged_passes = rng.binomial(config.trials, unchanged)
        for scorecard in scorecards:
            scorecard.play_hurt(gates, spread, in_a_kind)
            if number >= warm_up:
                scorecard.play_unchanged(gates, unchanged, unchanged_passes)
    return [scorecard.outlook(config.trials) for scorecard in scorecards]


class _Scorecard:
    """One method's results so far."""

    def __init__(self, method: PlanMethod, scope: Scope, rng: np.random.Generator) -> None:
        self._method, self._scope, self._rng = method, scope, rng
        self._by_history: list[list[Ruling]] = []
        self._spread, self._in_a_kind = Staircase(), Staircase()

    def play_unchanged(self, gates: Gates, days: Floats, passes: Ints) -> None:
        runs = zip(days, passes, strict=True)
        self._by_history.append([self._judge(gates, rates, drawn) for rates, drawn in runs])

    def play_hurt(self, gates: Gates, spread: Floats, in_a_kind: Floats) -> None:
        tries = [
            *((self._spread, rates, self._scope.exposed) for rates in spread),
            *((self._in_a_kind, rates, self._scope.one_kind(self._rng)) for rates in in_a_kind),
        ]
        for staircase, rates, hurt in tries:
            lowered = rates * (1 - staircase.loss * hurt)
            ruling = self._judge(gates, lowered, self._rng.binomial(gates.trials, lowered))
            staircase.record(caught=bool(ruling.reasons))

    def outlook(self, trials: int) -> Outlook:
        rulings = [ruling for history in self._by_history for ruling in history]
        reasons = Counter(reason for ruling in rulings for reason in ruling.reasons)
        return Outlook(
            method=self._method,
            trials=trials,
            false_alarms=_share([[bool(run.reasons) for run in history] for history in self._by_history]),
            false_alarms_by_reason={reason: times / len(rulings) for reason, times in reasons.most_common()},
            drop=_found(self._spread, self._scope.exposed_rate),
            kind_loss=_found(self._in_a_kind, 1),
            calls=_mean([[run.calls for run in history] for history in self._by_history]),
        )

    def _judge(self, gates: Gates, rates: Floats, passes: Ints) -> Ruling:
        return gates.judge(self._method, passes, lambda counts: self._rng.binomial(counts, rates))


def _share(by_history: list[list[bool]]) -> Estimate:
    """Runs against one history are alike, as the trials of one case are, so the same interval serves."""
    shares, runs = np.mean(by_history, axis=1), np.size(by_history)
    if not shares.any():
        return Estimate(0.0, (0.0, float(proportion_confint(0, runs, method="wilson")[1])))
    return Estimate(float(shares.mean()), rate_interval(shares.tolist(), runs))


def _mean(by_history: list[list[int]]) -> Estimate:
    sample = DescrStatsW(np.mean(by_history, axis=1))
    low, high = sample.tconfint_mean()
    return Estimate(float(sample.mean), (float(low), float(high)))


def _found(staircase: Staircase, scale: float) -> Estimate | None:
    if (found := staircase.estimate()) is None or not scale:
        return None
    loss, (low, high) = found
    return Estimate(loss * scale, (low * scale, high * scale))
