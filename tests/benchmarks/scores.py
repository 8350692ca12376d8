"""The gate on graded scores of many shapes: `python -m tests.benchmarks.scores`.

It prints a table of docs/methods.md, and exits 1 where unchanged runs fail more often than they may.
"""

import argparse

import numpy as np
from scipy.special import expit

from tests.benchmarks import gates
from tests.benchmarks.rates import KINDS, Table, kinds_of

CHANGES = ("none", "kind", "sparse", "diffuse")
MOST_FALSE_ALARMS = 0.03


def by_case(rng, size, mean, deviation):
    return rng.normal(mean, deviation, (size[1], 1))


def by_night(rng, size, deviation):
    return rng.normal(0, deviation, (size[0], 1, 1))


def rare(rng, size):
    """Full marks, but for one zero in a hundred."""
    return 1.0 * (rng.random(size) > 0.01)


def binary(rng, size):
    """Zero or one, on nights that differ."""
    return 1.0 * (rng.random(size) < expit(by_case(rng, size, 1.5, 2) + by_night(rng, size, 0.3)))


def moody(rng, size):
    """Whole nights move by over a third of a trial's deviation."""
    return np.clip(
        by_case(rng, size, 0.65, 0.15) + by_night(rng, size, 0.03) + rng.normal(0, 0.08, size), 0, 1
    )


def moody_kinds(rng, size):
    """Each kind has its own good and bad nights."""
    nights = rng.normal(0, 0.03, (size[0], KINDS, 1))[:, np.arange(size[1]) % KINDS]
    return np.clip(by_case(rng, size, 0.65, 0.15) + nights + rng.normal(0, 0.12, size), 0, 1)


def sticky(rng, size):
    """Ratings of 1 to 5 that vary much between nights and little within one."""
    nightly = by_case(rng, size, 4.2, 0.8) + rng.normal(0, 0.7, (*size[:2], 1))
    return (np.clip(np.round(nightly + rng.normal(0, 0.15, size)), 1, 5) - 1) / 4


def repeating(rng, size):
    """Rare, deep lapses, and a night's trials of a case are all the same."""
    lapses = rng.random((*size[:2], 1)) < rng.beta(0.1, 1.3, (size[1], 1))
    return np.broadcast_to(1 - lapses * rng.choice([0.25, 0.75, 1], lapses.shape), size).copy()


def tight(rng, size):
    """A similarity that uses a tenth of its range."""
    return by_case(rng, size, 0.85, 0.03) + by_night(rng, size, 0.002) + rng.normal(0, 0.01, size)


def low(rng, size):
    """Mostly near zero, with a long upper tail."""
    return rng.beta(rng.uniform(0.2, 1, (size[1], 1)), 4, size)


def uneven(rng, size):
    """Some cases vary fifty times as much as others."""
    noise = np.exp(by_case(rng, size, -3, 1)) * (rng.normal(0, 1, size) + rng.normal(0, 0.5, (*size[:2], 1)))
    return np.clip(by_case(rng, size, 0.7, 0.12) + noise, 0, 1)


def ratings(rng, size):
    """Ratings of 1 to 5 that use the whole scale."""
    usual = by_case(rng, size, 3.5, 1.6) + by_night(rng, size, 0.06)
    return (np.clip(np.round(usual + rng.normal(0, 0.9, size)), 1, 5) - 1) / 4


SHAPES = {
    shape.__name__: shape
    for shape in (rare, binary, moody, moody_kinds, sticky, repeating, tight, low, uneven, ratings)
}


def regress(rng, today, change):
    """Some trials lose a quarter of the range, or under `sparse` half of it."""
    chance, cases = np.zeros(len(today)), len(today)
    if change == "kind":
        chance[rng.integers(KINDS) :: KINDS] = 0.6
    elif change == "sparse":
        chance[rng.choice(np.argsort(-today.mean(axis=1))[: cases // 2], max(1, cases // 20), False)] = 0.9
    elif change == "diffuse":
        chance[:] = 0.25
    hurt = rng.random(today.shape) < chance[:, None]
    return np.maximum(today - hurt * (0.5 if change == "sparse" else 0.25), 0)


def play(shape, change, size, seed):
    """Whether a finished run fails. `size` is the nights, the cases and the trials."""
    rng = np.random.default_rng(seed)
    values = SHAPES[shape](rng, (size[0] + 1, *size[1:]))
    return gates.scores([values[:-1]], [regress(rng, values[-1], change)], kinds_of(size[1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("runs", 300), ("cases", 40), ("nights", 10), ("trials", 5), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    table, size = Table(SHAPES, args.seed), (args.nights, args.cases, args.trials)
    for change in CHANGES:
        targets = dict.fromkeys(SHAPES, (0, MOST_FALSE_ALARMS)) if change == "none" else {}
        table.row(change, args.runs, lambda shape, seed, c=change: (play(shape, c, size, seed), 0), targets)
    table.finish()


if __name__ == "__main__":
    main()
