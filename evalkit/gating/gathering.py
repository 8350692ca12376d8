"""Errors, or blanks in a score, that fall on a few cases where an outage would scatter them."""

from math import exp, fsum, lgamma, log

import numpy as np

from evalkit.core.panel import Counts, Mask

P_VALUE = 0.004
"""For each of the two tests in `gathered`, so that scattered errors hold up under 1% of runs."""
ERROR_PRONE_SHARE = 0.25
"""A case whose past trials erred this often is expected to err again."""


def gathered(answered: Counts, errors: Counts, kinds: tuple[str, ...]) -> Mask:
    """The cases on which errors gather more than chance allows, of those that used to answer.

    The counts are runs × cases, and the last run is the one in question. Errors that fall at random are as
    likely on one trial as on another, whatever their number. So the test asks how often this many errors,
    dealt at random, would fill so many cases: first most of their trials, then all. With one trial a case,
    only a kind can show it.
    """
    sound = errors[:-1].sum(0) < ERROR_PRONE_SHARE * (errors + answered)[:-1].sum(0)
    sound &= ~((errors > 1) & (answered == 0))[:-1].any(0)
    lost, drawn = errors[-1] * sound, (errors + answered)[-1] * sound
    group = np.arange(len(kinds))
    if drawn.max(initial=0) == 1:
        first: dict[str, int] = {}
        group = np.array([first.setdefault(kind, row) if kind else row for row, kind in enumerate(kinds)])
    sizes, losses = (np.bincount(group, own, len(kinds)).astype(int) for own in (drawn, lost))
    groups = len(set(group[sound].tolist()))
    for least in (sizes // 2 + 1, np.maximum(sizes, 1)):
        if filled := int((losses >= least).sum()):
            pairs, times = np.unique(np.stack([least, sizes])[:, sizes > 0], axis=1, return_counts=True)
            chances = [hypergeometric_tail(need, size, lost.sum(), drawn.sum()) for need, size in pairs.T]
            # A union bound over the sets of that many cases, whose counts are negatively associated.
            if _log_choose(groups, filled) + filled * log(times @ chances / groups) < log(P_VALUE):
                found: Mask = (losses >= least)[group] & (lost > 0)
                return found
    return np.zeros(len(kinds), bool)


def hypergeometric_tail(least: int, size: int, errors: int, total: int) -> float:
    """The chance that `size` of `total` trials hold at least `least` of the errors. scipy is slow to load."""
    possible = range(max(least, size - (total - errors)), min(size, errors) + 1)
    ways = (_log_choose(errors, k) + _log_choose(total - errors, size - k) for k in possible)
    return max(fsum(exp(way - _log_choose(total, size)) for way in ways), 1e-300)


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
