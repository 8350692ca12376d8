"""The score test as `decide(history, today, kinds) -> bool`, where True is a fail."""

import numpy as np

from evalkit.estimates.scores import Sample, weigh_history


def scores(history, today, kinds):
    """What `evalkit gate` does with scores × nights × cases × trials, and today's scores × cases × trials."""
    samples = [sample_of(np.concatenate([past, run[None]])) for past, run in zip(history, today, strict=True)]
    return weigh_history(samples, kinds, sequential=False).regressed


def sample_of(values):
    """From nights × cases × trials, with NaN for a trial that was not drawn."""
    night, case, _ = np.nonzero(~np.isnan(values))
    return Sample(values.shape[:2], night, case, values[~np.isnan(values)])
