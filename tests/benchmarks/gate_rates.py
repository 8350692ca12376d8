"""The gates where an edit moves nothing but what it breaks: `python -m tests.benchmarks.gate_rates`.

It prints a table of docs/methods.md, and exits 1 where a rate misses its target by more than sampling
error. Every gate meets the same suites, histories and regressions.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from tests.benchmarks import gates
from tests.benchmarks.rates import KINDS, TRIALS, Table, kinds_of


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
# In `inherited`, the last two nights and the base branch share a drop. In `outside`, only the base does.
# `further` adds two broken cases to an inherited drop.
CHANGES = ("none", "inherited", "outside", "further", "kind", "sparse", "diffuse", "flakier")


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


def play(gate, suite, change, cases, nights, seed):
    """Whether the gate fails one simulated run, and the calls that it spends."""
    rng = np.random.default_rng(seed)
    rates = nightly_rates(rng, suite, cases, nights)
    if change in ("inherited", "further"):
        rates[-3:] = regress(rng, rates[-3:], "kind")
    elif change == "outside":
        rates[-1] = regress(rng, rates[-1], rng.choice(CHANGES[-4:]))
    passes, calls = rng.binomial(TRIALS, rates[:-1]), []

    def drawing(today):
        def draw(counts, reworded=False):
            calls.append(counts.sum())
            return rng.binomial(counts, today)

        return draw

    sides = drawing(regress(rng, rates[-1], change)), drawing(rates[-1])
    return gate(passes, np.full_like(passes, TRIALS), kinds_of(cases), *sides), sum(calls)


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


def target(gate, suite, change):
    """The least and the most share of checks that may fail, at the default size."""
    false_alarms = {"none": 0.015, "inherited": 0.05} if gate is gates.sequential else {}
    if change in ("none", "inherited", "outside"):
        return 0, false_alarms.get(change, 0.02)
    least = {"kind": 0.85, "sparse": 0.7} if suite == "hard" else {"kind": 0.9, "sparse": 0.85}
    return least.get(change, 0), 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gate", default="sequential", help="a function of tests.benchmarks.gates")
    parser.add_argument("--changes", nargs="+", default=CHANGES, choices=CHANGES)
    for name, default in (("cases", 40), ("nights", 10), ("runs", 300), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--rates", metavar="CSV", help="a trials table: simulate its cases' rates alone")
    args = parser.parse_args()
    suites = {"real": suite_like(args.rates)} if args.rates else SUITES
    gate, table = getattr(gates, args.gate), Table(suites, args.seed)
    has_targets = args.cases == 40 and gate in (gates.sequential, gates.against)
    for change in args.changes:
        if change != "outside" or gate in gates.WITH_A_BASE:
            table.row(
                change,
                args.runs * (3 if change == "none" else 1),
                lambda suite, seed, c=change: play(gate, suites[suite], c, args.cases, args.nights, seed),
                {suite: target(gate, suite, change) for suite in suites if has_targets},
            )
    table.finish()


if __name__ == "__main__":
    main()
