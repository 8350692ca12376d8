"""How often `compare` declares a difference: `python -m tests.benchmarks.comparisons`."""

import argparse
from itertools import product

import numpy as np
from scipy.special import expit, logit

from evalkit.estimates.gaps import Gaps
from evalkit.estimates.reruns import Counts

SUITES = {
    "near-certain": lambda rng, cases: rng.uniform(0.96, 1, cases),
    "mature": lambda rng, cases: rng.beta(0.9, 0.11, cases),
    "flaky": lambda rng, cases: rng.uniform(0.3, 0.9, cases),
}
# Log-odds noise from one run to the next: shared by the run, by each kind, and for each case.
DAYS = {
    "calm": (0, 0, 0),
    "moody": (0.3, 0, 0),
    "stormy": (1, 0, 0),
    "by kind": (0, 0.8, 0),
    "by case": (0, 0, 1.2),
}
# (runs, trials) for side A, then for side B.
SIDES = [
    *(((runs, trials),) * 2 for runs in (1, 2, 3) for trials in (1, 5, 10)),
    ((1, 2), (1, 2)),
    ((5, 5), (5, 5)),
    ((1, 1), (1, 10)),
    ((1, 2), (1, 10)),
    ((1, 1), (3, 5)),
    ((1, 5), (5, 5)),
]
KINDS = {"5 of 8": np.arange(40) % 5, "small": np.repeat(np.arange(9), [1, 1, 2, 2, 3, 3, 4, 4, 20])}


def draw(rng, rates, kinds, runs, trials, day="calm", kept=1.0):
    shared, by_kind, by_case = DAYS[day]
    noise = (
        shared * rng.normal(size=(runs, 1))
        + by_kind * rng.normal(size=(runs, kinds.max() + 1))[:, kinds]
        + by_case * rng.normal(size=(runs, len(rates)))
    )
    today = expit(logit(np.clip(rates, 1e-4, 1 - 1e-4)) + noise) * kept
    return Counts(rng.binomial(trials, today), np.full(today.shape, trials))


def false_alarms(suite, day, sides, kinds, repeats, seed=0):
    """The shares of comparisons of an unchanged model that declare a difference: overall, and in any kind."""
    rng, declared = np.random.default_rng(seed), []
    for _ in range(repeats):
        rates = SUITES[suite](rng, len(kinds))
        gaps = Gaps(*(draw(rng, rates, kinds, runs, trials, day) for runs, trials in sides))
        declared.append((gaps.overall().is_clear, any(gap.is_clear for gap in gaps.by_kind(kinds))))
    return np.mean(declared, axis=0)


def detection(rates, kinds, runs, repeats, day="calm", seed=0):
    """How often kind 0 is found worse when it loses 30% of its passes, at five trials a case."""
    rng, kept, found = np.random.default_rng(seed), np.where(kinds == 0, 0.7, 1), 0
    for _ in range(repeats):
        usual = rates(rng, len(kinds))
        gaps = Gaps(draw(rng, usual, kinds, runs, 5, day), draw(rng, usual, kinds, runs, 5, day, kept))
        hurt = gaps.by_kind(kinds)[0]
        found += hurt.is_clear and hurt.difference < 0
    return found / repeats


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    repeats = parser.parse_args().repeats
    print("Unchanged model, declared different overall / in any kind (target: at most 5%).")
    print(f"Each figure is over {repeats * len(SUITES) * len(KINDS):,} comparisons of three kinds of suite.")
    print("One run a side cannot show day-to-day noise, so there the target is for calm days alone.")
    print(f"{'A':6}{'B':6}" + "".join(f"{day:>14}" for day in DAYS))
    for row, sides in enumerate(SIDES):
        cells = []
        for day in DAYS if sides[1][0] > 1 and sides[0] != (1, 1) else ["calm", "moody"]:
            shapes = enumerate(product(SUITES, KINDS.values()))
            shares = [
                false_alarms(suite, day, sides, kinds, repeats, [row, n]) for n, (suite, kinds) in shapes
            ]
            cells.append("{:7.1%} /{:5.1%}".format(*np.mean(shares, axis=0)))
        print("".join(f"{f'{runs}×{trials}':6}" for runs, trials in sides) + "".join(cells), flush=True)
    print("\nOne kind of five loses 30% of its passes, and is found worse (5 trials a case):")
    for suite, day in product(SUITES, ("calm", "moody")):
        found = (
            f"{runs} a side {detection(SUITES[suite], KINDS['5 of 8'], runs, repeats, day):5.1%}"
            for runs in (1, 2, 3, 5)
        )
        print(f"{suite:14}{day:7}" + "   ".join(found), flush=True)


if __name__ == "__main__":
    main()
