"""How near `plan` comes to the truth of a known suite: `python -m tests.benchmarks.plans`.

Each truth is simulated directly. Each forecast sees only one history of ten nights that the suite gave.
"""

import argparse

import numpy as np
from scipy.special import logit

from evalkit.analysis.simulation import Scope, simulate
from evalkit.core.config import Config
from evalkit.estimates.suite_model import SuitePosterior, TrueSuite
from tests.benchmarks.gate_rates import SUITES

CASES, NIGHTS, TRIALS = 40, 10, 5
METHODS = ("band", "evidence", "check")


def truth_and_forecast(suite, rng, simulations):
    make_rates, night_sd, case_sd = SUITES[suite]
    true_suite = TrueSuite(logit(np.clip(make_rates(rng, CASES), 1e-4, 1 - 1e-4)), night_sd, case_sd)
    passes = rng.binomial(TRIALS, true_suite.nightly_rates(rng, NIGHTS))
    posterior, rows = SuitePosterior(passes, np.full_like(passes, TRIALS)), np.arange(CASES)

    def outlooks(draw_suite, rates):
        scope = Scope(rows, tuple(f"kind-{row % 5}" for row in rows), np.zeros(CASES, dtype=bool), rates)
        config = Config(trials=TRIALS)
        return simulate(draw_suite, scope, config, METHODS, nights=NIGHTS, simulations=simulations, rng=rng)

    truth = outlooks(lambda: true_suite, true_suite.nightly_rates(rng, 1000).mean(axis=0))
    return truth, outlooks(lambda: posterior.draw(rng, rows), passes.mean(axis=0) / TRIALS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", type=int, default=6, help="of each sort")
    parser.add_argument("--simulations", type=int, default=160)
    parser.add_argument("sorts", nargs="*", default=[*SUITES], help="by default, all of gate_rates")
    args = parser.parse_args()
    print("True / forecast, as means over the suites; then the forecast drop's range, over the true one.")
    print(f"{'':17}{'false alarms, %':>17}{'drop, points':>15}{'calls':>13}{'ratio':>15}")
    for suite in args.sorts:
        rng = np.random.default_rng([*SUITES].index(suite))
        pairs = [truth_and_forecast(suite, rng, args.simulations) for _ in range(args.suites)]
        figures = np.array(
            [
                [[(one.false_alarms.value, one.drop.value, one.calls.value) for one in side] for side in pair]
                for pair in pairs
            ]
        )
        for place, method in enumerate(METHODS):
            alarms, drops, calls = figures[:, :, place].mean(axis=0).T
            ratios = figures[:, 1, place, 1] / figures[:, 0, place, 1]
            print(
                f"{suite:8}{method:9}{alarms[0] * 100:11.1f} /{alarms[1] * 100:4.1f}"
                f"{drops[0] * 100:9.1f} /{drops[1] * 100:4.1f}{calls[0]:7.0f} /{calls[1]:4.0f}"
                f"{ratios.min():7.2f} to {ratios.max():.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
