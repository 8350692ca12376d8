"""How often `blame`'s search names the right edit or commit, a wrong one, and in how many calls.

    python -m tests.benchmarks.blame [--runs 400] [--candidates 6 32] [--cases 3] [--commits]

Beside each row is plain bisection with five trials a step. No model is called: the rates are simulated.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from evalkit.analysis.blame.blaming import SEARCH_CALLS
from evalkit.estimates.blame.search import Search

HEAT, SHIFT = 0.15, 1.7
"""A model at temperature 0: the noise between trials, and how far an edit or a wording moves a margin."""


@dataclass
class World:
    culprits: set[int]
    cases: int
    rate: Callable[[frozenset[int], int, bool], float]
    """Given a variant, a case and whether it is reworded."""


def pick(rng, candidates, how_many):
    return [int(one) for one in rng.choice(candidates, how_many, replace=False)]


def one_culprit(before, after, rng, candidates, cases):
    (culprit,) = pick(rng, candidates, 1)
    return World({culprit}, cases, lambda variant, case, _: after if culprit in variant else before)


def outside(rate, rng, candidates, cases):
    return World(set(), cases, lambda *_: rate)


def among_others(rate, rng, candidates, cases):
    """One case that an edit breaks, beside `cases` that are at this rate on every version."""
    (culprit,) = pick(rng, candidates, 1)
    (hurt,) = pick(rng, cases + 1, 1)
    broken = lambda variant: 0.03 if culprit in variant else 0.99  # noqa: E731
    return World({culprit}, cases + 1, lambda variant, case, _: broken(variant) if case == hurt else rate)


def two_culprits(how, rng, candidates, cases):
    pair = pick(rng, candidates, 2)
    harm = {
        "apart": lambda variant, case: pair[case % 2] in variant,
        "either": lambda variant, case: bool(variant & set(pair)),
        "adding": lambda variant, case: len(variant & set(pair)) / 2,
        "together": lambda variant, case: variant >= set(pair),
    }[how]
    return World(set(pair), max(cases, 2), lambda variant, case, _: 0.97 - 0.92 * harm(variant, case))


def shifts(rng, size=None):
    """Mostly small, now and then large."""
    return SHIFT * rng.standard_t(5, size) * np.sqrt(3 / 5)


def borderline_case(rng, candidates, adding):
    """A case that passes on the base and fails on the change, only because every edit moves its margin.

    With `adding`, each edit has a shift of its own and they add up. Otherwise each variant has its own.
    """
    everything = frozenset(range(candidates))
    while True:
        margin, written, steps = (
            rng.normal(10, 10),
            shifts(rng),
            shifts(rng, candidates) * np.sqrt(2 / candidates),
        )
        moved = (
            {frozenset(): 0, everything: steps.sum()}
            if adding
            else {frozenset(): shifts(rng), everything: shifts(rng)}
        )
        if margin + written + moved[frozenset()] > 0 > margin + written + moved[everything]:
            break

    def rate(variant, reworded):
        if variant not in moved:
            moved[variant] = steps[list(variant)].sum() if adding else shifts(rng)
        return expit((margin + moved[variant] + (shifts(rng) if reworded else written)) / HEAT)

    return rate


def borderline(broken, adding, rng, candidates, cases):
    """Two borderline cases that fell, beside `cases` that one edit breaks. Or borderline ones alone."""
    (culprit,) = pick(rng, candidates, 1)
    moved = [borderline_case(rng, candidates, adding) for _ in range(2 if broken else cases)]

    def rate(variant, case, reworded):
        if case < len(moved):
            return moved[case](variant, reworded)
        return 0.03 if culprit in variant else 0.99

    return World({culprit} if broken else set(), len(moved) + cases * broken, rate)


def wavering(rng, candidates, cases):
    """Cases that pass half the time, except on one version or wording in three, which they always pass."""
    ends = {frozenset(): 1.0, frozenset(range(candidates)): 0.5}
    rates = [defaultdict(lambda: rng.choice([1, 0.5, 0.5]), ends) for _ in range(cases)]
    return World(set(), cases, lambda variant, case, reworded: 2 / 3 if reworded else rates[case][variant])


ROWS = {
    "99% to 3%": partial(one_culprit, 0.99, 0.03),
    "95% to 30%": partial(one_culprit, 0.95, 0.30),
    "97% to 68%": partial(one_culprit, 0.97, 0.68),
    "outside, at 3%": partial(outside, 0.03),
    "outside, at 30%": partial(outside, 0.30),
    "outside, at 68%": partial(outside, 0.68),
    "two, on other cases": partial(two_culprits, "apart"),
    "two, each half": partial(two_culprits, "adding"),
    "two, either enough": partial(two_culprits, "either"),
    "two, only together": partial(two_culprits, "together"),
    "one among borderline": partial(borderline, True, False),
    "borderline alone": partial(borderline, False, False),
    "borderline, adding up": partial(borderline, False, True),
    "borderline, wavering": wavering,
    "one among outside": partial(among_others, 0.03),
    "one among well": partial(among_others, 0.9),
}
ONLY_EDITS = ("two, either enough", "two, only together")
"""Among commits, which cannot be left out singly, these have one culprit."""


def search(world, candidates, draw, commits, calls_left, rewordable=True):
    found = Search(
        candidates, [rewordable] * world.cases, draw, any_subset=not commits, calls_left=calls_left
    ).run()
    return {one for culprit in found.culprits for one in culprit.candidates}, not found.suspects


def bisect(world, candidates, draw, *_):
    """It is told the rates at both ends, and calls a step broken if it is nearer to the lower."""
    ends = [frozenset(), frozenset(range(candidates))]
    middle = np.mean([world.rate(end, case, False) for end in ends for case in range(world.cases)])
    low, high = 0, candidates
    while high - low > 1:
        step = (low + high) // 2
        results = draw(frozenset(range(step)), [(turn % world.cases, False) for turn in range(5)])
        low, high = (low, step) if np.mean([well for _, well in results]) < middle else (step, high)
    return {low}, True


def play(method, row, candidates, cases, commits, seed):
    """Whether it was right, whether it named an innocent, its calls and the variants that it built."""
    rng = np.random.default_rng(seed)
    world, drawn = ROWS[row](rng, candidates, cases), []

    def draw(variant, asks):
        drawn.extend([variant] * len(asks))
        return [(ask, rng.random() < world.rate(variant, *ask)) for ask in asks]

    named, settled = method(world, candidates, draw, commits, lambda: SEARCH_CALLS - len(drawn))
    right = named == world.culprits and (settled or bool(named))
    return right, bool(named - world.culprits), len(drawn), len(set(drawn))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--candidates", type=int, nargs="+", default=[6, 32])
    parser.add_argument("--cases", type=int, default=3, help="how many cases are hurt")
    parser.add_argument("--commits", action="store_true", help="search commits, not edits")
    parser.add_argument("--as-written", action="store_true", help="no case can be reworded")
    parser.add_argument("--rows", nargs="+", default=[""], help="only the rows with these words")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(
        f"{'':22}{'of':>4}{'right':>8}{'wrong':>7}{'calls':>6}{'builds':>7}   bisection: right, wrong, calls"
    )
    for number, row in enumerate(ROWS):
        if (args.commits and row in ONLY_EDITS) or not any(word in row for word in args.rows):
            continue
        for candidates in args.candidates:
            seeds = [[args.seed, number, candidates, run] for run in range(args.runs)]
            ours, plain = (
                np.mean([play(method, row, candidates, args.cases, args.commits, s) for s in seeds], axis=0)
                for method in (partial(search, rewordable=not args.as_written), bisect)
            )
            figures = "{:8.1%}{:7.1%}{:6.0f}{:7.1f}{:20.1%}{:7.1%}{:7.0f}".format(*ours, *plain[:3])
            print(f"{row:22}{candidates:4}{figures}", flush=True)


if __name__ == "__main__":
    main()
