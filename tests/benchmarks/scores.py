"""The score test as `decide(history, today, kinds) -> bool`, and its false alarms on awkward scores.

python -m tests.benchmarks.scores [--runs 1000] [--cases 40] [--nights 10] [--trials 5] [--check]
"""

import argparse

import numpy as np
from scipy.special import expit

from evalkit.estimates.scores import Sample, weigh_history
from evalkit.estimates.scores.constants import MOST_TRIALS

KINDS = 5


def scores(history, today, kinds):
    """What `evalkit gate` does with scores × nights × cases × trials, and today's scores × cases × trials."""
    samples = [sample_of(np.concatenate([past, run[None]])) for past, run in zip(history, today, strict=True)]
    return weigh_history(samples, kinds, sequential=False).regressed


def checked(values, kinds):
    """What `evalkit check` does, where the last night holds every trial that it could draw."""
    drawn = np.full(len(kinds), 3)
    while True:
        so_far = values.copy()
        so_far[-1, np.arange(values.shape[2]) >= drawn[:, None]] = np.nan
        test = weigh_history([sample_of(so_far)], kinds, sequential=True)
        more = test.next_draws(budget=30 * len(kinds) - drawn.sum(), drawable=np.ones(len(kinds)))
        if not more.any():
            return test.regressed, drawn.sum()
        drawn += more


def sample_of(values):
    """From nights × cases × trials, with NaN for a trial that was not drawn."""
    night, case, _ = np.nonzero(~np.isnan(values))
    return Sample(values.shape[:2], night, case, values[~np.isnan(values)])


def by_case(rng, size, mean, deviation):
    return rng.normal(mean, deviation, (size[1], 1))


def by_night(rng, size, deviation):
    return rng.normal(0, deviation, (size[0], 1, 1))


def rare(rng, size):
    """Full marks, but for one zero in a hundred."""
    return 1.0 * (rng.random(size) > 0.01)


def binary(rng, size):
    """Zero or one, on nights that differ."""
    return 1.0 * (rng.random(size) < expit(by_case(rng, size, 1.5, 2) + by_night(rng, size, 0.3)))


def moody(rng, size):
    """Whole nights move by over a third of a trial's deviation."""
    return np.clip(
        by_case(rng, size, 0.65, 0.15) + by_night(rng, size, 0.03) + rng.normal(0, 0.08, size), 0, 1
    )


def moody_kinds(rng, size):
    """Each kind has its own good and bad nights."""
    nights = rng.normal(0, 0.03, (size[0], KINDS, 1))[:, np.arange(size[1]) % KINDS]
    return np.clip(by_case(rng, size, 0.65, 0.15) + nights + rng.normal(0, 0.12, size), 0, 1)


def sticky(rng, size):
    """Ratings of 1 to 5 that vary much between nights and little within one."""
    nightly = by_case(rng, size, 4.2, 0.8) + rng.normal(0, 0.7, (*size[:2], 1))
    return (np.clip(np.round(nightly + rng.normal(0, 0.15, size)), 1, 5) - 1) / 4


def repeating(rng, size):
    """Rare, deep lapses, and a night's trials of a case are all the same."""
    lapses = rng.random((*size[:2], 1)) < rng.beta(0.1, 1.3, (size[1], 1))
    return np.broadcast_to(1 - lapses * rng.choice([0.25, 0.75, 1], lapses.shape), size).copy()


def tight(rng, size):
    """A similarity that uses a tenth of its range."""
    return by_case(rng, size, 0.85, 0.03) + by_night(rng, size, 0.002) + rng.normal(0, 0.01, size)


def low(rng, size):
    """Mostly near zero, with a long upper tail."""
    return rng.beta(rng.uniform(0.2, 1, (size[1], 1)), 4, size)


def uneven(rng, size):
    """Some cases vary fifty times as much as others."""
    noise = np.exp(by_case(rng, size, -3, 1)) * (rng.normal(0, 1, size) + rng.normal(0, 0.5, (*size[:2], 1)))
    return np.clip(by_case(rng, size, 0.7, 0.12) + noise, 0, 1)


SHAPES = {f.__name__: f for f in (rare, binary, moody, moody_kinds, sticky, repeating, tight, low, uneven)}


def fails(shape, rng, kinds, args):
    values = shape(rng, (args.nights + 1, args.cases, MOST_TRIALS if args.check else args.trials))
    values[:-1, :, args.trials :] = np.nan
    return checked(values, kinds)[0] if args.check else scores([values[:-1]], [values[-1]], kinds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("runs", 1000), ("cases", 40), ("nights", 10), ("trials", 5), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--check", action="store_true", help="draw the run round by round")
    args = parser.parse_args()
    kinds = [f"kind-{case % KINDS}" for case in range(args.cases)]
    for name, shape in SHAPES.items():
        rng = np.random.default_rng(args.seed)
        failed = np.mean([fails(shape, rng, kinds, args) for _ in range(args.runs)])
        print(f"{name:12} {failed:6.2%} of unchanged runs fail", flush=True)


if __name__ == "__main__":
    main()
