"""pass^k and pass@k, from each case's passes and fails. Pure Python."""

from collections import Counter
from collections.abc import Sequence
from math import fsum
from statistics import median_high


def pass_hat_k(passes: Sequence[int], fails: Sequence[int]) -> list[float]:
    """The chance that a case passes all of k trials, from k = 1 to the trials that half the cases have.

    With equal trials this is the usual unbiased estimate, the mean of C(passes, k) / C(trials, k).
    Otherwise each step from k − 1 to k is measured on the cases that have k trials, as Kaplan and Meier
    treat a life that is cut short. So the curve starts at the rate and never rises.
    """
    counts = [(passed, passed + failed) for passed, failed in zip(passes, fails, strict=True)]
    trials = [graded for _, graded in counts if graded]
    surviving: dict[tuple[int, int], float] = dict(Counter(counts))
    curve = [1.0]
    for drawn in range(median_high(trials) if trials else 0):
        at_risk = fsum(weight for (_, graded), weight in surviving.items() if graded > drawn)
        surviving = {
            (passed, graded): weight * (passed - drawn) / (graded - drawn)
            for (passed, graded), weight in surviving.items()
            if passed > drawn
        }
        curve.append(curve[-1] * fsum(surviving.values()) / at_risk if at_risk else 0.0)
    return curve[1:]


def pass_at_k(passes: Sequence[int], fails: Sequence[int]) -> list[float]:
    """The chance that a case passes at least one of k trials, for the same k."""
    return [1 - all_fail for all_fail in pass_hat_k(fails, passes)]
