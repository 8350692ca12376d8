"""Scores against each case's own history: tests on low trials and on means, combined."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evalkit.estimates.evidence import Evidence, Reference
from evalkit.estimates.scores import constants as c
from evalkit.estimates.scores.means import MeanEvidence, Residuals, weigh_means, without_ended_spell
from evalkit.estimates.scores.samples import (
    TINY,
    Fall,
    Floats,
    Groups,
    Sample,
    ScoreEvidence,
    ScoreTest,
    bayes_factor_of,
    locate,
)


def weigh_history(
    samples: Sequence[Sample], kinds: Sequence[str], *, sequential: bool, excuse_inherited: bool = True
) -> ScoreTest:
    """Weigh a run's scores against at least three nights.

    Args:
        samples: One for each score.
        kinds: One label a case, "" for none.
        sequential: Whether the run's trials were drawn round by round.
        excuse_inherited: Whether a fall that main already shows counts as unchanged.
    """
    scores = tuple(_weigh(sample, kinds, sequential, excuse_inherited) for sample in samples)
    return ScoreTest(scores, c.SEQUENTIAL_THRESHOLD if sequential else c.FIXED_THRESHOLD)


def _weigh(sample: Sample, kinds: Sequence[str], sequential: bool, excuse: bool) -> ScoreEvidence:
    known = (sample.counts[-1] > 0) & sample.counts[:-1].any(axis=0)
    sample, groups = sample.where(known), Groups(kinds, known)
    sample, aside = without_ended_spell(sample, groups) if known.any() else (sample, range(0))
    # Trials that repeat each other, as at temperature 0, count as fewer.
    independent = max(1, int(c.MOST_CORRELATED_TRIALS / max(sample.correlation, TINY)))
    useful = min(independent, c.MOST_TRIALS)
    if not known.any():
        return ScoreEvidence(0.0, Fall("diffuse", None, ()), sample.counts[-1], useful)

    means = weigh_means(sample, groups, excuse_inherited=excuse)
    lows = _weigh_lows(sample, kinds, independent, sequential, excuse)
    # On counts of low trials, a restless night looks deeper than the evidence method expects one to be.
    trust = c.RESTLESS_TRUST + (1 - c.RESTLESS_TRUST) * means.chance_calm
    factors = trust * np.array([low.ratio if low else 0 for low in lows])
    in_few = np.array([low is not None and low.shape == "cases" for low in lows])
    few, broad = c.FEW_CASES_WEIGHTS * factors * in_few, c.BROAD_WEIGHTS * factors * ~in_few
    by_means = bayes_factor_of(means.log_bayes_factor)
    in_many = _broad_factor(broad, by_means, means.chance_calm)

    if few.sum() > in_many:
        strongest = lows[int(few.argmax())]
    else:
        strongest = lows[int(broad.argmax())] if broad.sum() > by_means else None
    shortfall = -Residuals(sample, sample.correlation).standardised
    if strongest is None:
        kind, members = groups.kinds[means.group], groups.members(means.group)
        # Each group is weighed by itself, so a fall in all cases can look surest in one kind.
        if kind and shortfall[known & ~members].mean() > shortfall[members].mean() / 2:
            kind, members = None, known
        fall = locate("kind" if kind else "diffuse", kind, members, shortfall)
    elif strongest.shape == "cases" and strongest.carriers:
        fall = Fall("cases", None, strongest.carriers, strongest.carriers)
    else:
        members = known & (np.array(kinds) == strongest.kind) if strongest.shape == "kind" else known
        fall = locate(strongest.shape, strongest.kind, members, shortfall)
    inherited = _inherited(sample, groups, means, lows)
    fall = replace(fall, aside=aside)
    return ScoreEvidence(float(few.sum() + in_many), fall, sample.counts[-1], useful, inherited)


def _broad_factor(by_margin: Floats, by_means: float, chance_calm: float) -> float:
    """The harmonic mean of the evidence if nights are calm and if they are restless, as in any mixture.

    So a doubt of calm nights caps the narrow margins, whose factor grows with the suite on any bad night.
    """
    by_lows = by_margin.sum()
    calm = c.BOTH_WEIGHT * np.sqrt(by_lows * by_means) + c.MEANS_WEIGHT * by_means + c.LOWS_WEIGHT * by_lows
    restless = c.RESTLESS_MEANS_WEIGHT * by_means + c.RESTLESS_LOWS_WEIGHT * by_margin[-1]
    return float(1 / (chance_calm / (calm + TINY) + (1 - chance_calm) / (restless + TINY)))


def _weigh_lows(
    sample: Sample, kinds: Sequence[str], independent: int, sequential: bool, excuse: bool
) -> list[Evidence | None]:
    """The evidence method at each margin, with a low trial as a fail. None where the run has no low trial."""
    trials = np.minimum(sample.counts, independent)
    found: list[Evidence | None] = []
    previous = None
    for margin in c.MARGINS:
        usual = sample.total(sample.value >= sample.usual[sample.case] - margin)
        passes = np.floor(usual * trials / np.maximum(sample.counts, 1) + 0.5)
        if (passes[-1] == trials[-1]).all():
            found.append(None)
        elif previous is not None and (passes == previous).all():
            found.append(found[-1])
        else:
            reference = Reference(passes[:-1], trials[:-1], kinds, excuse_inherited=excuse)
            found.append(reference.weigh(passes[-1], trials[-1], sequential=sequential))
        previous = passes
    return found


def _inherited(
    sample: Sample, groups: Groups, means: MeanEvidence, lows: Sequence[Evidence | None]
) -> Fall | None:
    """A fall that main's newest nights show and the run shares, by whichever test is sure of one."""
    if named := [low.inherited for low in lows if low and low.inherited]:
        widest = max(named, key=lambda fall: len(fall.cases))
        return Fall("kind" if widest.kind else "cases", widest.kind, widest.cases, since=widest.since)
    if means.change_point is None:
        return None
    night, group = means.change_point
    before = sample.where(np.arange(sample.shape[0])[:, None] < night)
    members = groups.members(group) & before.counts.any(axis=0)
    lost = (before.usual - sample.means) * (sample.counts > 0) * members
    nightly = lost.sum(axis=1)[night:]
    if nightly[-2:].min() < nightly.mean() / 2:
        return None
    kind = groups.kinds[group]
    return replace(
        locate("kind" if kind else "diffuse", kind, members, lost[night:].sum(axis=0)), since=night
    )
