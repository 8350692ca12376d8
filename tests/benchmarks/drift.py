"""How often `history` flags a sliding suite and a steady one: `python -m tests.benchmarks.drift`."""

import argparse

import numpy as np
from scipy.special import expit, logit

from evalkit.estimates.steps import steps_of
from evalkit.estimates.trends import trend_of

CASES, TRIALS, WATCHED = 40, 5, 28


def nightly_passes(rng, before, points_a_week, shared_noise=0.0):
    """Nights × cases: some steady nights of a mature suite, then four weeks that lose so much a week."""
    levels = logit(np.clip(rng.beta(0.9, 0.11, CASES), 1e-4, 1 - 1e-4))
    rates = expit(levels + shared_noise * rng.normal(size=(before + WATCHED, 1)))
    lost = np.r_[np.zeros(before), np.arange(1, WATCHED + 1) / 7 * points_a_week / 100]
    return rng.binomial(TRIALS, rates * (1 - lost / expit(levels).mean())[:, None])


def drift_is_flagged(passes):
    trend = trend_of(passes.mean(axis=1) / TRIALS, np.full(len(passes), CASES * TRIALS))
    return trend is not None and trend.flagged


def a_case_has_fallen(passes):
    def has_fallen(rates):
        *earlier, last = steps_of(rates, np.full(len(rates), TRIALS), series=CASES, spells=False)
        return bool(earlier) and rates[last].mean() < rates[earlier[-1]].mean()

    return any(map(has_fallen, passes.T / TRIALS))


def share_flagged(flags, repeats, before, points_a_week, shared_noise=0.0, seed=0):
    """The share of suites that are flagged on any night of the four weeks."""
    rng = np.random.default_rng([seed, before])
    suites = (nightly_passes(rng, before, points_a_week, shared_noise) for _ in range(repeats))
    looks = range(before + WATCHED, before, -1)
    return np.mean([any(flags(passes[:night]) for night in looks) for passes in suites])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    columns = {
        "a point a week": (drift_is_flagged, 1, 0),
        "steady": (drift_is_flagged, 0, 0),
        "a point, moody": (drift_is_flagged, 1, 0.3),
        "steady, moody": (drift_is_flagged, 0, 0.3),
        "steady: a case fell": (a_case_has_fallen, 0, 0),
    }
    print(
        f"Flagged on any of {WATCHED} nights, in {args.repeats:,} suites of {CASES} cases × {TRIALS} trials."
    )
    print("Targets: at least 80% for a point a week, and under 5% for steady.")
    print("nights before" + "".join(f"{name:>21}" for name in columns))
    for before in (0, 10, 30, 100):
        shares = (
            share_flagged(flags, args.repeats, before, loss, noise, args.seed)
            for flags, loss, noise in columns.values()
        )
        print(f"{before:13}" + "".join(f"{share:21.1%}" for share in shares), flush=True)


if __name__ == "__main__":
    main()
