"""How often the drop that "could have gone unseen" is caught: `python -m tests.benchmarks.unseen`."""

import argparse

import numpy as np

from evalkit.estimates.edits import Counts, Scales, Side, play
from tests.benchmarks import gates
from tests.benchmarks.gate_rates import SUITES, nightly_rates
from tests.benchmarks.rates import TRIALS, kinds_of


def is_caught(passes, rates, rng, *, adaptive):
    """Whether a run fails when its true rates lose the drop that a pass would name; None if it names none."""
    kinds = kinds_of(len(rates))
    scales = Scales(kinds, Counts.of(passes, np.full_like(passes, TRIALS)), adaptive=adaptive)
    trials = np.full(len(rates), gates.DEFAULTS.min_trials if adaptive else TRIALS)
    if (drop := scales.unseen_drop(Side.of(Counts.of(trials, trials)))) is None:
        return None

    def draw(counts, reworded=False):
        return rng.binomial(counts, rates * max(1 - drop / rates.mean(), 0))

    return scales.fails(*play(scales, draw)) if adaptive else scales.fails(gates.finished_side(kinds, draw))


def shares_caught(suite, cases, nights, runs, rng):
    """By `check`, and by `gate` on a finished run."""
    caught = []
    for _ in range(runs):
        rates = nightly_rates(rng, suite, cases, nights)
        passes = rng.binomial(TRIALS, rates[:-1])
        caught.append([is_caught(passes, rates[-1], rng, adaptive=mode) for mode in (True, False)])
    return np.nanmean(np.array(caught, dtype=float), axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    print("Caught, in %: `check`, then `gate`. The target is 70 to 90.\n")
    print("| Nights | " + " | ".join(SUITES) + " |\n|---|" + "--:|" * len(SUITES))
    for nights in (3, 10):
        shares = [100 * shares_caught(suite, args.cases, nights, args.runs, rng) for suite in SUITES.values()]
        print(f"| {nights} | " + " | ".join(f"{a:.0f}, {b:.0f}" for a, b in shares) + " |", flush=True)


if __name__ == "__main__":
    main()
