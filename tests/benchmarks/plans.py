"""How near `plan` comes to the truth of a known suite: `python -m tests.benchmarks.plans`.

The suites and their harmless edits are those of the edit benchmark, whose model `plan` does not share. Each
truth is the real gate's, on that model. Each forecast sees only ten nights that the suite gave.
"""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np

from evalkit.analysis.simulation import Scope, simulate
from evalkit.core.config import Config
from evalkit.estimates.suite_model import SuitePosterior
from tests.benchmarks import edit_bench
from tests.builders import history_of, run_of
from tests.played import played, results_of

NIGHTS, TRIALS = 10, 5
MARGIN_SD = 10  # as in the edit benchmark
CONFIG = Config(trials=TRIALS)


def truth_and_forecast(suite, method, seed, cases, plays):
    """Each as false alarms on harmless edits, their calls, and the catches at the forecast smallest drop."""
    rng, ids = np.random.default_rng(seed), [f"kind{row % 5}-{row}" for row in range(cases)]
    _, base = edit_bench.sides(rng, suite, "none", cases)
    passes = rng.binomial(TRIALS, base.rates, (NIGHTS, cases))
    runs = [run_of(results_of(ids, night, TRIALS), day=day) for day, night in enumerate(passes)]
    history, scope = history_of(*runs), Scope.of(runs[0].cases, passes.mean(axis=0) / TRIALS, CONFIG)
    draw_suite = partial(SuitePosterior(passes, np.full_like(passes, TRIALS)).draw, rows=scope.rows)
    plan = simulate(draw_suite, scope, CONFIG, method, nights=NIGHTS, simulations=80, seed=seed)

    def play(loss):
        # The base has a shift of its own, which goes. So margins keep their spread, and the rate its mean.
        shared = 1 - suite.edit**2 / (MARGIN_SD**2 + suite.edit**2)
        margins = suite.margin + shared * (base.margins - suite.margin)
        edit = edit_bench.shifts(rng, suite.edit, cases) - edit_bench.shifts(rng, suite.edit, cases)
        change = replace(base, margins=margins + edit, kept=base.kept * (1 - loss))
        draws = (lambda n, reworded=False, side=side: side.draw(rng, n, reworded) for side in (change, base))
        verdict, calls = played(method, history, CONFIG, *draws)
        return verdict.verdict == "fail", calls

    alarms, calls = np.mean([play(0) for _ in range(plays)], axis=0)
    loss = plan.drop.value / scope.rates.mean() if plan.drop else 1
    caught = np.mean([play(loss)[0] for _ in range(plays)])
    return (alarms, calls, caught), (plan.harmless_alarms.value, plan.harmless_calls.value, 0.8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", type=int, default=12, help="of each sort")
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--plays", type=int, default=10, help="harmless edits, and drops, on each suite")
    parser.add_argument("sorts", nargs="*", default=["cold", "warm", "tuned"])
    args = parser.parse_args()
    print("True / forecast, as means over the suites.")
    print(f"{'':17}{'harmless fails, %':>18}{'calls':>13}{'drop caught, %':>16}")
    for sort in args.sorts:
        for method in ("band", "evidence", "check", "base"):
            pairs = [
                truth_and_forecast(edit_bench.SUITES[sort], method, seed, args.cases, args.plays)
                for seed in range(args.suites)
            ]
            alarms, calls, caught = np.mean(pairs, axis=0).T
            print(
                f"{sort:8}{method:9}{alarms[0] * 100:12.1f} /{alarms[1] * 100:4.1f}"
                f"{calls[0]:7.0f} /{calls[1]:4.0f}{caught[0] * 100:11.0f} /{caught[1] * 100:3.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
