"""The score test's constants. Scores are scaled to 0..1. Those marked (sim) were set by simulation."""

import numpy as np

# The mean Bayes factor over the declared scores at which a run fails (sim). Looking after every round
# gives chance more tries, so it needs the higher bar.
FIXED_THRESHOLD = 7.0
SEQUENTIAL_THRESHOLD = 40.0
# Past a trillion to one, more digits tell a reader nothing.
LARGEST_BAYES_FACTOR = 1e12

# A trial is low when it is this far under its case's mean: any lapse, half a step of a 1 to 5 rating,
# and more than a whole step.
MARGINS = (0.02, 0.12, 0.3)
# The weight of each margin where its low trials point to a few cases, and where to a kind or to all (sim).
FEW_CASES_WEIGHTS = np.array([0.1, 0.2, 0.4])
BROAD_WEIGHTS = np.array([0.5, 0.35, 0.15])
# A broad fall should show in low trials and in means: the weight of the geometric mean of the two (sim).
BOTH_WEIGHT = 0.7
# The weight of means alone, for a fall too slight to make a trial low (sim).
MEANS_WEIGHT = 0.2
# And of low trials alone, for a fall in some cases that a rise in others hides from the mean (sim).
LOWS_WEIGHT = 0.01

# How far a case's variance is pulled towards the suite's, since any case may yet lapse (sim).
VARIANCE_SHRINKAGE = 0.25
# The least standard deviation of a trial, so that a score that never varied may still move by a rounding.
LEAST_DEVIATION = 0.01
# The correlation of a case's trials within a night, where the history has too few repeats to measure it.
PRIOR_CORRELATION = 0.15
# The estimate of the nightly swing that ignores steps is the noisier one. It rules only when this much lower.
PEAK_ALLOWANCE = 2.0
# It needs this many nights.
PEAK_NIGHTS = 5
# A night counts as at most this many trials of a case, over the correlation (sim).
MOST_CORRELATED_TRIALS = 1.2
# The standard deviation of a whole night's shift, in standard deviations of a trial, and its prior (sim).
NIGHT_SPREADS = np.array([0.03, 0.06, 0.12, 0.25, 0.5, 1.0, 2.0, 4.0])
NIGHT_SPREAD_PRIOR = np.array([0.25, 0.35, 0.2, 0.07, 0.07, 0.04, 0.015, 0.005])
# Nights are calm up to this spread. Beyond it, the sizes of a fall grow with the spread.
CALM_SPREAD = 0.12
# Where nights are not calm, low trials keep this share of their Bayes factor (sim).
RESTLESS_TRUST = 0.1
# A broad fall then rests on means, and on the widest margin, which a bad night seldom crosses (sim).
RESTLESS_MEANS_WEIGHT = 0.5
RESTLESS_LOWS_WEIGHT = 0.1
# Fewer nights cannot show how far nights differ, so the test on means counts in proportion (sim).
AMPLE_NIGHTS = 10
# For a fall in all cases that share is raised to this power, since one bad night looks the same (sim).
ALL_CASES_POWER = 1.5
# The size of a fall, in standard deviations of a trial, and its prior in all cases and in one kind.
FALL_SIZES = np.array([0.2, 0.3, 0.45, 0.7, 1.0, 1.5, 2.3, 3.5, 6, 10, 20, 50])
FALL_PRIOR_ALL = np.array([3, 4, 3, 2, 1, 0.5, 0.3, 0.2, 0.1, 0.1, 0.1, 0.1])
FALL_PRIOR_KIND = np.array([0, 0, 2, 4, 3, 2, 1, 0.5, 0.3, 0.2, 0.2, 0.2])
# The prior share of falls that touch all cases and not one kind.
ALL_CASES_SHARE = 0.5
# The prior odds of a change point on the newest night. One that is n nights old has 1/n of these.
CHANGE_POINT_ODDS = 0.05
# A fall on main is named only at this posterior probability, so that a sound history is hardly ever accused.
SURE = 0.98
# Where a few cases fell, those at least this share as far down as the worst are named with it.
NEAR_WORST = 0.6

# Further trials are drawn while the mean Bayes factor lies between this and the threshold (sim).
DOUBT = 0.35
# A round gives a suspect half as many trials as it has had, or this many.
LEAST_DRAWS = 2
# Past this many trials, a case's score in the run is known about as well as its usual score.
MOST_TRIALS = 24
