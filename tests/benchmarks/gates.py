"""Each gate as a function of simulated trials, with the default settings. True is a fail.

`passes` and `trials` are the history, as nights × cases. `draw(counts, reworded=False)` runs so many more
trials of each case, and gives their passes.
"""

import numpy as np
from scipy.stats import ttest_1samp

from evalkit.core.config import Config
from evalkit.estimates.edits import Counts, Scales, Side, play
from evalkit.gating.band import band_of

DEFAULTS = Config()


def checked(passes, trials, kinds, draw, draw_base=None):
    """The engine, and the two sides that `evalkit check` draws."""
    scales = Scales(kinds, Counts.of(passes, trials), adaptive=True, max_trials=DEFAULTS.max_trials)
    return scales, play(scales, draw, draw_base, min_trials=DEFAULTS.min_trials)


def against(passes, trials, kinds, draw, draw_base):
    """What `evalkit check --base` does."""
    scales, sides = checked(passes, trials, kinds, draw, draw_base)
    return scales.fails(*sides)


def sequential(passes, trials, kinds, draw, draw_base=None):
    """What `evalkit check` does."""
    return against(passes, trials, kinds, draw, None)


def finished_side(kinds, draw):
    counts = np.full(len(kinds), DEFAULTS.trials)
    return Side.of(Counts.of(draw(counts), counts))


def fixed(passes, trials, kinds, draw, draw_base=None):
    """What `evalkit gate` does."""
    return Scales(kinds, Counts.of(passes, trials)).fails(finished_side(kinds, draw))


def unedited(passes, trials, kinds, draw, draw_base=None):
    """What `evalkit gate` does where the run's commit and set-up are the nights' own, and under `strict`."""
    return Scales(kinds, Counts.of(passes, trials), edited=False).fails(finished_side(kinds, draw))


def finished(passes, trials, kinds, draw, draw_base):
    """What `evalkit gate --base` does."""
    return Scales(kinds).fails(finished_side(kinds, draw), finished_side(kinds, draw_base))


def t_test(passes, trials, kinds, draw, draw_base):
    """What a careful team does by hand: a one-sided paired t-test over the cases, at 5%."""
    gaps = finished_side(kinds, draw).written.means - finished_side(kinds, draw_base).written.means
    return bool(gaps.std() and ttest_1samp(gaps, 0, alternative="less").pvalue < 0.05)


def called_better(passes, trials, kinds, draw, draw_base):
    """Whether `evalkit check --base` calls the change better."""
    scales, sides = checked(passes, trials, kinds, draw, draw_base)
    return scales.weigh(*sides).direction == "better"


WITH_A_BASE = (against, finished, t_test, called_better)


def band(passes, trials, kinds, draw, draw_base=None):
    """What `evalkit gate --method band` does."""
    now = finished_side(kinds, draw).written
    limits = band_of((passes / trials).mean(axis=1).tolist(), now.trials.sum(), DEFAULTS.thresholds.sigma)
    return now.means.mean() < limits.lower_limit


def score_counts(values):
    """From scores whose last axis is the trials, with NaN for one that was not drawn."""
    return Counts.of(np.nansum(values, -1), (~np.isnan(values)).sum(-1), np.nansum(values**2, -1))


def scores(history, today, kinds):
    """What `evalkit gate` does with scores × nights × cases × trials, and today's scores × cases × trials."""
    return any(
        Scales(kinds, score_counts(past), score=True, measures=len(today)).fails(Side.of(score_counts(run)))
        for past, run in zip(history, today, strict=True)
    )
