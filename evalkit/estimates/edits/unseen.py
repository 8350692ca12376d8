"""How large a fall a pass against the nights could have missed."""

import numpy as np

from evalkit.estimates.edits.comparison import Terms
from evalkit.estimates.edits.records import Floats

# The standard errors that a fall must reach to be caught four times in five: in a finished run, in `check`'s
# first round, after which it would otherwise stop, and over all of its trials. They were fitted by
# simulation, and `python -m tests.benchmarks.unseen` measures them.
FINISHED_Z = 4.6
FIRST_ROUND_Z = 2.2
ALL_TRIALS_Z = 6.1
# Nights without a miss do not prove a rate of one. Each case gets this much of a trial at the suite's rate,
# and none is surer than this.
DOUBT, SUREST = 0.15, 0.996

_LOSSES = np.geomspace(0.005, 1, 48)


def unseen_drop(terms: Terms, trials: Floats) -> float | None:
    """The least even loss of passes that stands far enough from chance and a bad night, as a fall in rate."""
    nights, cases = terms.model.nights, terms.model.known & (trials > 0)
    if nights is None or not cases.any():
        return None
    past = nights.effective[cases]
    rates = (past.total + past.means.mean() * DOUBT) / (past.trials + DOUBT) * SUREST
    night_variance = nights.spread_chances @ nights.spreads**2

    def least_loss(drawn: Floats | int, z: float) -> float:
        errors = np.sqrt(1 / drawn + 1 / past.trials)
        # On the arcsine scale, a trial's variance is one at any rate.
        moves = 2 * (np.arcsin(np.sqrt(rates)) - np.arcsin(np.sqrt(rates * (1 - _LOSSES[:, None])))) / errors
        bad_night = np.sqrt(rates * (1 - rates)) / errors
        squares = (moves**2).sum(axis=1) - (moves @ bad_night) ** 2 / (
            bad_night @ bad_night + 1 / night_variance
        )
        return float(np.interp(z**2, np.maximum.accumulate(squares), _LOSSES, right=np.inf))

    loss = least_loss(trials[cases], FINISHED_Z)
    if terms.model.adaptive:
        loss = max(least_loss(trials[cases], FIRST_ROUND_Z), least_loss(terms.max_trials, ALL_TRIALS_Z))
    return float(loss * rates.mean()) if loss <= 1 else None
