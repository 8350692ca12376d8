"""Where the next trials would tell most, and when no more are worth their cost."""

import numpy as np

from evalkit.estimates.evidence.grid import Floats, Ints

# Stop when the ratio, times what one more trial would tell, falls under this.
WORTH_A_CALL = 5e-4
# A round adds about this share of the trials so far: few waits, and little spent past the deciding trial.
GROWTH = 0.3
# One case gets at most this many trials a round, or as many as it has had, since a few may settle it.
CASE_STEP = 4


def disagreement(unchanged: Floats, worse: Floats) -> Floats:
    """What one more trial of each case would tell: the squared Hellinger distance of the two forecasts."""
    worse = np.clip(worse, 0, unchanged)
    return np.asarray(
        (np.sqrt(unchanged) - np.sqrt(worse)) ** 2 + (np.sqrt(1 - unchanged) - np.sqrt(1 - worse)) ** 2
    )


def plan_round(ratio: float, gains: Floats, trials: Ints, budget: int) -> Ints:
    """Share a round among the cases by what each would tell; all zeros where that is too little."""
    counts = np.zeros_like(trials)
    size = min(budget, max(CASE_STEP, int(GROWTH * trials.sum())))
    if size <= 0 or not gains.any():
        return counts
    # Each further trial of one case tells less than the last; take the best trials of all cases.
    room = np.maximum(trials, CASE_STEP)
    cases = np.repeat(np.arange(len(trials)), room)
    earlier = np.arange(len(cases)) - np.repeat(room.cumsum() - room, room)
    values = gains[cases] / (1 + earlier / room[cases])
    best = np.argsort(-values, kind="stable")[:size]
    best = best[values[best] > 0.2 * values[best[0]]]
    if not worthwhile(ratio, float(values[best].mean())):
        return counts
    return np.bincount(cases[best], minlength=len(trials))


def worthwhile(ratio: float, gain: float) -> bool:
    return ratio * gain >= WORTH_A_CALL
