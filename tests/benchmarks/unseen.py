"""How often the drop that "could have gone unseen" is caught: `python -m tests.benchmarks.unseen`."""

import argparse

import numpy as np

from evalkit.estimates.evidence import Reference, play_sequential
from tests.benchmarks.gate_rates import SUITES, TRIALS, kinds_of, nightly_rates

MIN_TRIALS, MAX_TRIALS = 3, 30


def is_caught(reference, rates, rng, *, sequential):
    """Whether a run fails when its true rates lose the drop that a pass would name; None if it names none."""
    trials = np.full(len(rates), MIN_TRIALS if sequential else TRIALS)
    drop = reference.unseen_drop(trials, max_trials=MAX_TRIALS if sequential else None)
    if drop is None:
        return None
    lowered = rates * max(1 - drop / rates.mean(), 0)
    if sequential:
        return play_sequential(reference, lambda counts: rng.binomial(counts, lowered)).regressed
    return reference.has_regressed(rng.binomial(trials, lowered), trials, sequential=False)


def shares_caught(suite, cases, nights, runs, rng):
    """By `check`, and by the evidence on a finished run."""
    caught = []
    for _ in range(runs):
        rates = nightly_rates(rng, suite, cases, nights)
        passes = rng.binomial(TRIALS, rates[:-1])
        reference = Reference(passes, np.full_like(passes, TRIALS), kinds_of(cases))
        caught.append([is_caught(reference, rates[-1], rng, sequential=mode) for mode in (True, False)])
    return np.nanmean(np.array(caught, dtype=float), axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    print("Caught, in %: `check`, then the evidence. The target is 70 to 90.\n")
    print("| Nights | " + " | ".join(SUITES) + " |\n|---|" + "--:|" * len(SUITES))
    for nights in (3, 10):
        shares = [100 * shares_caught(suite, args.cases, nights, args.runs, rng) for suite in SUITES.values()]
        print(f"| {nights} | " + " | ".join(f"{a:.0f}, {b:.0f}" for a, b in shares) + " |", flush=True)


if __name__ == "__main__":
    main()
