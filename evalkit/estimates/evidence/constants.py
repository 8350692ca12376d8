"""Every constant of the evidence method, by the equation in docs/methods.md that it belongs to.

A tag says how each was set:

    [prior]      A belief about suites and regressions: chosen by judgement, then checked by simulation.
    [tuned]      Moved until `tests.benchmarks.gate_rates` balanced false alarms, catches and calls.
    [numerical]  A resolution or a guard of the arithmetic, and no part of the model.
    [wording]    Decides what a verdict names, and never the verdict.

Weights are relative: each list is scaled to sum to one. Standard deviations (SD) are in log-odds.
"""

import numpy as np

# (1) Night effects u, which all cases share, and case effects e, which each case has on each night.

# [prior] τ, the SD of u. Ten calm nights cannot rule out a few tenths, so the prior allows them.
NIGHT_SDS = np.array([0.1, 0.2, 0.3, 0.5, 0.8, 1.2])
NIGHT_SD_WEIGHTS = np.array([0.3, 0.27, 0.35, 0.06, 0.015, 0.005])
# [prior] σ, the SD of e. The least is about the grid's resolution.
CASE_SDS = (0.2, 0.5, 0.85, 1.25, 1.8, 2.6)
CASE_SD_WEIGHTS = np.array([0.45, 0.25, 0.15, 0.1, 0.04, 0.01])
# [numerical] A past u is estimated by one Newton step, which overshoots beyond this.
MAX_NIGHT_EFFECT = 2.0

# (2) The population G of the cases' usual rates.

# [prior] G is a beta distribution with one of these means, in log-odds, and one of these concentrations,
# all equally likely: from every case near 0 or 1 to every case near one rate.
POPULATION_MEANS = np.arange(-2.4, 4.9, 0.3)
POPULATION_CONCENTRATIONS = (0.25, 0.5, 1, 2, 4, 10, 30, 90)
# [prior] B, the beta distribution of a case about which nothing is known.
VAGUE_BETA = (0.4, 0.2)
# [prior] The share of cases that come from B, however alike the others are.
OUTLIER_SHARE = 0.03
# [prior] The fitted beta counts as this many cases beside the suite's own: a large suite speaks for itself.
POPULATION_WEIGHT = 60

# (3) Switching cases, which were broken or mended on main by themselves.

# [prior] The share of such cases, the chance that one draws a new rate from B on a night, and their σ.
SWITCHING_SHARE = 0.02
SWITCH_CHANCE = 0.1
SWITCHING_CASE_SD = 0.5

# (4) Drops.

# [prior] r, the share of its passes that an affected case retains. Each loss is about twice the one before.
RETENTIONS = np.array([0.97, 0.93, 0.86, 0.73, 0.53, 0.28, 0.04])
# [prior] The weights of r for each shape. The fewer cases a drop affects, the deeper it must be to matter.
RETENTION_WEIGHTS = {
    "cases": np.array([0, 0, 0, 0.3, 1, 2, 3]),
    "kind": np.array([0, 0, 1, 4, 3, 1, 1.0]),
    "diffuse": np.array([2, 10, 3, 1, 0.3, 0.1, 0.1]),
}
# [prior] The weights of the shapes: scattered cases, one kind, or every case.
SHAPE_WEIGHTS = {"cases": 0.35, "kind": 0.35, "diffuse": 0.3}
# [prior] A scattered drop affects each case independently: this many on average, or this share.
FEW_CASES = 0.5
SCATTERED_SHARE = 0.08
SCATTERED_WEIGHTS = np.array([0.6, 0.4])

# (5) Change points in the history.

# [prior] Against no drop: the odds of one that began last night (k nights ago, 1/k of this) and is ongoing,
# and of all drops that have ended, together.
ONGOING_ODDS = 0.02
ENDED_ODDS = 0.15
# [numerical] A change point may lie this many nights ago: exact for the last week, rough before it.
CHANGE_POINT_AGES = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30])
# [numerical] Hypotheses beyond these few, or less probable than this, get no predictive of their own.
MAX_HYPOTHESES = 4
MIN_POSTERIOR = 0.002

# (6) The run being judged.

# [prior] The share of "worse" in which every case is flakier: u is lower by one of these, with these weights.
FLAKIER_SHARE = 0.22
FLAKIER_DIPS = np.array([1.0, 1.5, 2.4])
FLAKIER_WEIGHTS = np.array([0.7, 0.22, 0.08])
# [numerical] The values of −u that are summed over. Log likelihoods are smooth in u, so they are worked out
# at the knots and interpolated.
DIPS = np.r_[np.arange(0, 1, 0.04), np.arange(1, 3.01, 0.125)]
DIP_KNOTS = np.array([0, 0.25, 0.7, 1.4, 2.3, 3])

# (7) The decision.

# [tuned] The Bayes factor that fails a run. Looking after every round gives chance more tries.
FIXED_THRESHOLD = 8.0
SEQUENTIAL_THRESHOLD = 45.0
# [tuned] With fewer nights, or fewer past trials a case, a bad night passes for a fall in every case, so
# such falls are discounted. A long run of draws outweighs a thin history by more, hence the power.
AMPLE_NIGHTS = 10
AMPLE_TRIALS = 30
SEQUENTIAL_DISCOUNT_POWER = 2
# [numerical] Fewer nights cannot separate night effects from a change point.
MIN_NIGHTS = 3

# (8) Further trials.

# [tuned] Drawing stops when no trial has this value.
MIN_TRIAL_VALUE = 1.5e-3
# [tuned] Past about this many trials, a case's rate in this run is known better than its usual rate.
SATURATION_TRIALS = 50
# [tuned] A round adds at most this share of the trials so far: few waits, little spent past the decision.
ROUND_GROWTH = 0.35
# [tuned] In one round a case gets at most half as many trials as it has had, or this many.
MIN_CASE_STEP = 2
# [tuned] Trials under this share of the best one's value wait for a later round, which may not be needed.
NEAR_BEST = 0.1

# What a verdict says.

# [wording] A drop on main is named at this posterior probability, so a sound history is seldom accused.
NAMING_POSTERIOR = 0.98
# [wording] A case that fell by itself is named when it lost this much of its rate.
NAMING_LOSS = 0.3
# [wording] A night still shows a drop while it is down by this share of it.
STILL_DOWN_SHARE = 1 / 3
# [wording] Past a trillion to one, more digits tell a reader nothing.
MAX_BAYES_FACTOR = 1e12

# (9) The drop that could have gone unseen. All are [tuned], on `tests.benchmarks.unseen`.

# The standard errors that a drop must reach: in a finished run, over all of `check`'s budget, and in its
# first round, after which it would otherwise stop.
UNSEEN_Z = {"fixed": 3.25, "budget": 4.65, "first round": 1.85}
# The share of the night effect's variance that counts. Many trials can tell a bad night from a drop.
UNSEEN_NIGHT_SHARE = {"fixed": 1.0, "budget": 0.25, "first round": 1.6}
# That variance is divided by this power of the discount w, which makes a thin history slower to fail a run.
UNSEEN_DISCOUNT_POWER = 0.65
# Under this many cases a thin history says even less of τ, and the power grows by the ratio's square root.
UNSEEN_AMPLE_CASES = 40
# The share of the predictive distribution's variance that counts, since its priors are wide on purpose.
UNSEEN_CASE_SHARE = 0.5
# Added to the loss, since the prior holds no loss under 3%.
UNSEEN_MARGIN = 0.0065

# Arithmetic.

# [numerical] The grid of log-odds, from one pass in 400 trials to one failure in 3,000.
GRID_STEP = 0.35
LOG_ODDS = np.arange(-6, 8.1, GRID_STEP)
# [numerical] More trials in one night would tell rates apart more finely than the grid can: they are scaled.
MAX_TRIALS = 100
# [numerical] No single night may rule a rate out; thirty such factors also still fit in a float.
MIN_LIKELIHOOD = 1e-9
# [numerical] Keeps logarithms finite, and a ratio of two likelihoods within a float.
TINY = 1e-100
# [numerical] Log-odds beyond this are certainty, and would overflow when multiplied.
MAX_LOG_ODDS = 200
# [numerical] Large arrays are worked through in blocks of this many cases, which fit the processor's cache.
BLOCK = 128
