"""How the next round is shared among the cases, and when no trial is worth its cost."""

import numpy as np

from evalkit.estimates.evidence.grid import Floats, Ints

# A trial's worth is the ratio so far times what the trial would tell. Stop when none is worth this much.
WORTH_A_CALL = 1.5e-3
# A round adds at most this share of the trials so far: few waits, and little spent past the deciding trial.
GROWTH = 0.35
# In one round a case gets at most half as many trials as it has had, or this many.
CASE_STEP = 2
# Trials worth under this share of the best wait for a later round, by which time they may not be needed.
NEAR_BEST = 0.1
# Past about this many trials, a case's rate in this run is known better than its usual rate.
SATURATION = 50


def plan_round(worth: Floats, trials: Ints, budget: int) -> Ints:
    """Further trials for each case, from the worth of its next one; all zeros where that is too little."""
    worth = worth / (1 + (trials / SATURATION) ** 2)
    if worth.max() < WORTH_A_CALL:
        return np.zeros_like(trials)
    # List every trial that the round could hold. Each further one of a case is worth less than the last.
    room = np.maximum(trials // 2, CASE_STEP)
    cases = np.repeat(np.arange(len(trials)), room)
    earlier = np.arange(len(cases)) - np.repeat(room.cumsum() - room, room)
    values = worth[cases] / (1 + earlier / room[cases])
    best = np.argsort(-values, kind="stable")[: min(budget, max(CASE_STEP, int(GROWTH * trials.sum())))]
    best = best[values[best] >= max(NEAR_BEST * worth.max(), WORTH_A_CALL / 2)]
    return np.bincount(cases[best], minlength=len(trials))
