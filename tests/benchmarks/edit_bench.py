"""The gate on edits as real models take them: `python -m tests.benchmarks.edit_bench`.

A case passes with probability expit((margin + edit + wording) / heat). The margin is the case's own. Each
version of the prompt adds its own `edit` term, and each wording its own `wording` term. It prints a table
of docs/methods.md, and exits 1 where a rate misses its target by more than sampling error.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from tests.benchmarks import gates
from tests.benchmarks.rates import KINDS, TRIALS, Table, kinds_of


@dataclass(frozen=True)
class Suite:
    heat: float  # noise between trials
    edit: float = 1.7  # how far a version of the prompt moves a margin
    wording: float = 1.7  # how far a wording of the input moves it
    margin: float = 10.0  # mean margin; their spread is 10
    tuned: bool = False  # holds only cases that the base passes, so an edit can mend none


SUITES = {
    "cold": Suite(heat=0.15),
    "warm": Suite(heat=1.0, edit=2.1, wording=2.1),
    "tuned": Suite(heat=0.15, tuned=True),
    "deaf": Suite(heat=0.5, wording=0.85),
    "rewritten": Suite(heat=0.5, edit=3.5),
}
# A FAIL is a false alarm under the first three. All but `none` include a harmless edit.
CHANGES = {
    "none": "the two sides are alike",
    "harmless": "the prompt is edited, and is no better or worse",
    "improved": "half of the failing cases are mended",
    "kind": "one kind loses 30% of its passes",
    "rule": "a third of one kind's passing cases break outright",
    "sparse": "one case in twenty, among those that pass, breaks outright",
    "diffuse": "every case loses 6% of its passes",
    "weaker": "every margin falls alike, and the rate loses about 8 points",
}


def shifts(rng: np.random.Generator, spread: float, size: int) -> np.ndarray:
    """Mostly small, now and then large."""
    return spread * rng.standard_t(5, size) * np.sqrt(3 / 5)


@dataclass(frozen=True)
class Side:
    suite: Suite
    margins: np.ndarray
    as_written: np.ndarray
    kept: np.ndarray

    @property
    def rates(self) -> np.ndarray:
        return self.kept * expit((self.margins + self.as_written) / self.suite.heat)

    def draw(self, rng: np.random.Generator, counts: np.ndarray, reworded: bool) -> np.ndarray:
        if not reworded:
            return rng.binomial(counts, self.rates)
        case = np.repeat(np.arange(len(counts)), counts)
        margins = self.margins[case] + shifts(rng, self.suite.wording, len(case))
        passed = rng.random(len(case)) < self.kept[case] * expit(margins / self.suite.heat)
        return np.bincount(case[passed], minlength=len(counts))


def sides(rng: np.random.Generator, suite: Suite, change: str, n: int) -> tuple[Side, Side]:
    """The change and the base."""
    own, as_written = rng.normal(suite.margin, 10, 4 * n), shifts(rng, suite.wording, 4 * n)
    before = own + shifts(rng, suite.edit, 4 * n)
    chosen = np.flatnonzero((before + as_written > 0) | (not suite.tuned))[:n]
    own, as_written, before = own[chosen], as_written[chosen], before[chosen]
    base = Side(suite, before, as_written, np.ones(n))

    after = before if change == "none" else own + shifts(rng, suite.edit, n)
    kept, passing = np.ones(n), base.rates > 0.9
    kind = np.arange(n) % KINDS == rng.integers(KINDS)
    if change == "improved":
        after = np.where((base.rates < 0.5) & (rng.random(n) < 0.5), 10.0, after)
    elif change == "kind":
        kept[kind] = 0.7
    elif change == "rule":
        kept[rng.permutation(np.flatnonzero(kind & passing))[: round(kind.sum() / 3)]] = 0
    elif change == "sparse":
        kept[rng.permutation(np.flatnonzero(passing))[: max(1, n // 20)]] = 0
    elif change == "diffuse":
        kept *= 0.94
    elif change == "weaker":
        after = after - 3
    return Side(suite, after, as_written, kept), base


def play(gate, suite, change, cases, nights, seed):
    """What the gate says of one simulated change, and the calls that it spends."""
    rng = np.random.default_rng(seed)
    changed, base = sides(rng, SUITES[suite], change, cases)
    passes, calls = rng.binomial(TRIALS, base.rates, (nights, cases)), []

    def drawing(side):
        def draw(counts, reworded=False):
            calls.append(counts.sum())
            return side.draw(rng, counts, reworded)

        return draw

    said = gate(passes, np.full_like(passes, TRIALS), kinds_of(cases), drawing(changed), drawing(base))
    return said, sum(calls)


def target(suite, change, cases):
    """The least and the most share of checks against the base branch that may fail."""
    if change == "none":
        return 0, 0.01
    if change in ("harmless", "improved"):
        return 0, {"deaf": 0.1, "rewritten": 0.25}.get(suite, 0.03)
    return {"diffuse": 0.9, "weaker": 0.6}.get(change, 0.95) if cases < 200 else 0.95, 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gate", default="against", help="a function of tests.benchmarks.gates")
    parser.add_argument("--changes", nargs="+", default=list(CHANGES), choices=list(CHANGES))
    for name, default in (("cases", 40), ("nights", 0), ("runs", 400), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    gate, table = getattr(gates, args.gate), Table(SUITES, args.seed)
    for change in args.changes:
        table.row(
            change,
            args.runs,
            lambda suite, seed, change=change: play(gate, suite, change, args.cases, args.nights, seed),
            {suite: target(suite, change, args.cases) for suite in SUITES if gate is gates.against},
        )
    table.finish()


if __name__ == "__main__":
    main()
