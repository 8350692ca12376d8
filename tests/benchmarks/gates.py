"""Each gate as `decide(passes, trials, kinds, draw) -> bool`, where True is a fail."""

import numpy as np
from evalkit.gating.rules import Facts, decide

from evalkit.core.config import Config
from evalkit.estimates.evidence import Reference, play_sequential
from evalkit.gating.band import band_of, has_collapsed
from tests.benchmarks.paired import against  # noqa: F401
from tests.benchmarks.scores import scores  # noqa: F401

TRIALS = 5
THRESHOLDS = Config().thresholds


def sequential(passes, trials, kinds, draw):
    """What `evalkit check` does."""
    return play_sequential(Reference(passes, trials, kinds), draw).regressed


def fixed(passes, trials, kinds, draw):
    """What `evalkit gate --method evidence` does with five trials a case."""
    counts = np.full(len(kinds), TRIALS)
    return Reference(passes, trials, kinds).weigh(draw(counts), counts, sequential=False).regressed


def band(passes, trials, kinds, draw):
    """What `evalkit gate` does with five trials a case."""
    counts = np.full(len(kinds), TRIALS)
    rates, now = (passes / trials).mean(axis=1), draw(counts)
    collapsed = any(
        has_collapsed(
            passes=0,
            fails=TRIALS,
            baseline_passes=passes[:, case].sum(),
            baseline_trials=trials[:, case].sum(),
            baseline_runs=len(trials),
        )
        for case in np.flatnonzero(now == 0)
    )
    rate, limits = now.mean() / TRIALS, band_of(rates.tolist(), counts.sum(), THRESHOLDS.sigma)
    facts = Facts(
        thresholds=THRESHOLDS, method="band", rate=rate, compared_rate=rate, band=limits, collapsed=collapsed
    )
    return decide(facts).status == "fail"
