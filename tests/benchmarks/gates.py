"""The evidence method as `decide(passes, trials, kinds, draw) -> bool`, where True is a fail."""

import numpy as np

from evalkit.estimates.evidence.reference import Reference, play_sequential
from tests.benchmarks.scores import scores  # noqa: F401

TRIALS = 5


def sequential(passes, trials, kinds, draw):
    """What `evalkit check` does."""
    return play_sequential(Reference(passes, trials, kinds), draw).regressed


def fixed(passes, trials, kinds, draw):
    """What `evalkit gate --method evidence` does with five trials a case."""
    counts = np.full(len(kinds), TRIALS)
    return Reference(passes, trials, kinds).weigh(draw(counts), counts, sequential=False).regressed
