"""Each gate's false alarms, catches and calls on simulated suites: `python -m tests.benchmarks.gate_rates`.

It prints the tables of docs/methods.md, and exits 1 where a rate misses its target by more than sampling
error. Every gate meets the same suites, histories and regressions.
"""

import argparse
import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import binom

from tests.benchmarks import gates

TRIALS = 5
KINDS = 5
GATES = {"check": gates.sequential, "evidence": gates.fixed, "band": gates.band}


def _even(rng, cases):
    return rng.uniform(0.82, 0.96, cases)


def _mature(rng, cases):
    return rng.beta(0.9, 0.11, cases)


# name: (the cases' rates, the SD of the night effect, the SD of the case effect)
SUITES = {
    "even": (_even, 0.0, 0.0),
    "mature": (_mature, 0.0, 0.0),
    "hard": (lambda rng, cases: rng.beta(0.6, 0.4, cases), 0.0, 0.0),
    "moody": (_mature, 0.3, 0.0),
    "sticky": (_mature, 0.0, 1.2),
    "uneasy": (_even, 0.3, 0.0),
}
FALSE_ALARMS = ("none", "inherited")
CHANGES = (*FALSE_ALARMS, "further", "kind", "sparse", "diffuse", "flakier")
# For `check`, on every suite at the default size.
TARGETS = {"none": 0.015, "inherited": 0.05, "further": 0.9, "kind": 0.9, "sparse": 0.9}


def regress(rng, rates, change):
    """The rates after a change, which costs about 6% of the passes (`sparse`: 3.5% or more)."""
    rates, cases = rates.copy(), rates.shape[-1]
    if change == "kind":
        rates[..., np.arange(cases) % KINDS == rng.integers(KINDS)] *= 0.7
    elif change in ("sparse", "further"):
        best = np.argsort(-rates)[: cases // 2]
        rates[rng.choice(best, max(1, cases // 20), replace=False)] *= 0.3
    elif change == "diffuse":
        rates *= 0.94
    elif change == "flakier":
        odds, goal = logit(rates), 0.94 * rates.mean()
        rates = expit(odds - brentq(lambda dip: expit(odds - dip).mean() - goal, 0, 40))
    return rates


def nightly_rates(rng, suite, cases, nights):
    """The true rates of so many nights and, in the last row, of an unchanged run."""
    make_rates, night_sd, case_sd = suite
    odds = logit(np.clip(make_rates(rng, cases), 1e-4, 1 - 1e-4))
    night_effects = night_sd * rng.normal(size=(nights + 1, 1))
    return expit(odds + night_effects + case_sd * rng.normal(size=(nights + 1, cases)))


def kinds_of(cases):
    return [f"kind-{case % KINDS}" for case in range(cases)]


def play(gate, suite, change, cases, nights, seed):
    """Whether the gate fails one simulated run, and the calls that it spends."""
    rng = np.random.default_rng(seed)
    rates = nightly_rates(rng, suite, cases, nights)
    if change in ("inherited", "further"):
        rates[-3:] = regress(rng, rates[-3:], "kind")
    passes = rng.binomial(TRIALS, rates[:-1])
    today, rounds = regress(rng, rates[-1], change), []

    def draw(counts):
        rounds.append(counts.sum())
        return rng.binomial(counts, today)

    return gate(passes, np.full_like(passes, TRIALS), kinds_of(cases), draw), sum(rounds)


def suite_like(path):
    """A suite that resamples the rates of the first model in a trials table, lightly smoothed."""
    with Path(path).open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["outcome"] in ("pass", "fail")]
    outcomes = defaultdict(list)
    for row in rows:
        if row["model"] == rows[0]["model"]:
            outcomes[row["case"]].append(row["outcome"] == "pass")
    counts = np.array([(sum(own), len(own) - sum(own)) for own in outcomes.values()]) + 0.15
    return (lambda rng, cases: rng.beta(*rng.choice(counts, cases).T)), 0.0, 0.0


def misses_target(change, share, runs):
    """Whether a gate that just met the target would do this badly under one time in 1,000."""
    if change not in TARGETS:
        return False
    fails = round(share * runs)
    worse = (
        binom.sf(fails - 1, runs, TARGETS[change])
        if change in FALSE_ALARMS
        else binom.cdf(fails, runs, TARGETS[change])
    )
    return worse < 0.001


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--nights", type=int, default=10)
    parser.add_argument("--unchanged", type=int, default=2000, help="runs of each suite with no change")
    parser.add_argument("--regressed", type=int, default=300, help="runs of each suite and other change")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rates", metavar="CSV", help="a trials table: simulate its cases' rates alone")
    args = parser.parse_args()
    suites = {"real": suite_like(args.rates)} if args.rates else SUITES
    has_targets = (args.cases, args.nights, args.rates) == (40, 10, None)

    def row(change, label, figures, digits):
        print(
            f"| {change} | {label} | " + " | ".join(f"{figure:.{digits}f}" for figure in figures) + " |",
            flush=True,
        )

    print(f"Runs that fail, in %, at {args.cases} cases and {args.nights} nights.\n")
    print("| Change | Gate | " + " | ".join(suites) + " |\n|---|---|" + "--:|" * len(suites))
    missed = []
    for c, change in enumerate(CHANGES):
        runs = args.unchanged if change == "none" else args.regressed
        for name, gate in GATES.items() if runs else ():
            played = [
                [
                    play(gate, suite, change, args.cases, args.nights, [args.seed, s, c, run])
                    for run in range(runs)
                ]
                for s, suite in enumerate(suites.values())
            ]
            fails, calls = np.mean(played, axis=1).T
            row(change, name, 100 * fails, {"none": 2, "inherited": 1}.get(change, 0))
            if name == "check":
                row(change, "its calls", calls, 0)
                missed += [change for share in fails if has_targets and misses_target(change, share, runs)]
    if missed:
        sys.exit(f"MISSED: `check` on {', '.join(dict.fromkeys(missed))}. The targets are {TARGETS}.")


if __name__ == "__main__":
    main()
