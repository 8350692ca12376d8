"""What may have happened on main: nothing, or a drop that began on some night and holds or was mended."""

from dataclasses import dataclass

import numpy as np

from evalkit.estimates.evidence.cases import CaseFit, Cells, fit_cases
from evalkit.estimates.evidence.grid import RATES, Floats, Ints, from_logs, normalised, rate_of, shrink
from evalkit.estimates.evidence.nights import NightNoise, fit_nights
from evalkit.estimates.evidence.shapes import KEPT, Groups

# A drop may begin or end this many nights ago: exact for the last week, rough before it.
AGES = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30])
# The prior odds of a drop that began last night (older ones get less), and of all mended drops together.
HOLDING_ODDS = 0.02
MENDED_ODDS = 0.15
# Stories beyond these few, or less likely than this, cannot move a verdict.
MOST_STORIES = 4
LEAST_CHANCE = 0.002
# A drop is excused down to halfway to the next size, or the gap between sizes would pass for a new drop.
EXCUSES = [shrink(kept) for kept in (KEPT + np.r_[KEPT[1:], 0]) / 2]
# Odds beyond e to this power are certainty, and would overflow when multiplied.
CERTAIN = 200


@dataclass(frozen=True, slots=True)
class Story:
    """One account of the history, and what it expects of an unchanged run."""

    chance: float
    expected: Floats
    """Cases × grid."""
    restless: Floats
    """Each case's chance of having jumped on its own."""
    hurt: Floats
    """Each case's chance of being in the drop."""
    nights: range = range(0)
    kind: str | None = None
    suspected: Floats | None = None
    """For the story of no drop, sizes × groups: the odds of drops too faint to have stories of their own."""


def read_history(
    passes: Ints, trials: Ints, groups: Groups, *, excuse: bool
) -> tuple[list[Story], NightNoise]:
    """The likeliest stories, best first, and the noise that nights share."""
    noise = fit_nights(passes, trials)
    cells = Cells(passes, trials, noise.shifts)
    fit = fit_cases(cells)
    stories = _Teller(cells, fit, groups, excuse).tell()
    best = stories[0]
    dropped = np.outer(np.isin(np.arange(len(trials)), best.nights), best.hurt > 0.5) | (best.restless > 0.5)
    if dropped.any():
        # A real drop passes for noise, which would blunt the test: measure the noise again without it.
        calm = passes * ~dropped, trials * ~dropped
        noise = fit_nights(*calm)
        cells = Cells(passes, trials, noise.shifts)
        fit = fit_cases(cells, Cells(*calm, noise.shifts))
        stories = _Teller(cells, fit, groups, excuse).tell()
    return stories, noise


class _Teller:
    def __init__(self, cells: Cells, fit: CaseFit, groups: Groups, excuse: bool) -> None:
        self.fit, self.groups, self.excuse = fit, groups, excuse
        self.index = cells.index
        self.nights = len(cells.index)
        self.edges = np.unique(np.maximum(self.nights - AGES, 0))
        usual = cells.likelihoods(fit.swing)
        self.factors = [cells.likelihoods(fit.swing, kept) / usual for kept in KEPT]
        self.restless = rate_of(np.clip(fit.restless_log_odds, -CERTAIN, CERTAIN))
        self.steady = rate_of(np.clip(-fit.restless_log_odds, -CERTAIN, CERTAIN))

    def tell(self) -> list[Story]:
        first, last = np.triu_indices(len(self.edges), 1)
        # A drop through the whole history is no drop.
        partial = self.edges[last] - self.edges[first] < self.nights
        first, last = first[partial], last[partial]
        holding = self.edges[last] == self.nights
        odds = np.where(holding, HOLDING_ODDS / (self.nights - self.edges[first]), MENDED_ODDS / len(first))
        ratios = np.stack([self._spell_ratios(factors)[:, first, last].T for factors in self.factors], axis=1)
        ratios = self.restless + self.steady * ratios
        logs = self.groups.log_ratios(ratios) + np.log(odds[:, None, None] * self.groups.prior + 1e-300)
        chances = from_logs(np.r_[logs.ravel(), 0])[:-1].reshape(logs.shape)

        # Spells that differ only in their dates expect much the same, so the likeliest speaks for them all.
        pooled = np.stack([chances[~holding].sum(axis=0), chances[holding].sum(axis=0)])
        stories = []
        # Which scattered cases fell is lost in pooling, and another few must not be excused in their place.
        faint = pooled[1] * (np.array(self.groups.shapes) != "cases") * self.excuse
        for place in np.argsort(-pooled, axis=None)[:MOST_STORIES]:
            holds, size, group = np.unravel_index(place, pooled.shape)
            if pooled.flat[place] >= LEAST_CHANCE:
                spell = np.argmax(chances[:, size, group] * (holding == holds))
                nights = range(self.edges[first[spell]], self.edges[last[spell]])
                faint[size, group] *= not holds
                stories.append(
                    self._drop(pooled.flat[place], nights, int(size), int(group), ratios[spell, size])
                )
        calm = 1 - chances.sum()
        if calm >= LEAST_CHANCE or not stories:
            expected = self._expect(self.fit.steady @ self.fit.swing, self.restless)
            calm, nobody = max(calm, LEAST_CHANCE), np.zeros_like(self.restless)
            stories.append(Story(calm, expected, self.restless, nobody, suspected=faint / calm))
        return sorted(stories, key=lambda story: -story.chance)

    def _spell_ratios(self, factors: Floats) -> Floats:
        """Cases × first edge × last edge: how much better a drop between the two explains a steady case."""
        running = np.ones((len(self.edges), *self.fit.steady.shape))
        for edge in range(1, len(self.edges)):
            running[edge] = running[edge - 1]
            for rows in self.index[self.edges[edge - 1] : self.edges[edge]]:
                running[edge] *= factors[rows]
        with np.errstate(over="ignore"):  # only where the first edge is after the last, which is never read
            ratios = (self.fit.steady / running).transpose(1, 0, 2) @ running.transpose(1, 2, 0)
        return np.asarray(ratios)

    def _drop(self, chance: float, nights: range, size: int, group: int, ratios: Floats) -> Story:
        member = np.minimum(self.groups.hurt(np.eye(1, len(self.groups.shapes), group)[0], ratios), 1)
        factor = self.factors[size][self.index[nights.start : nights.stop]].prod(axis=0)
        lowered = normalised(self.fit.steady * factor + 1e-300) @ self.fit.swing
        if nights.stop == self.nights and (self.excuse or len(nights) > self.nights / 2):
            lowered = lowered @ EXCUSES[size]
        hurt = member * np.maximum(1 - self.restless / ratios, 0)
        spared = (1 - member) * self.steady
        restless = np.maximum(1 - hurt - spared, 0)
        steady = hurt[:, None] * lowered + spared[:, None] * (self.fit.steady @ self.fit.swing)
        expected = self._expect(normalised(steady + 1e-300), restless)
        return Story(chance, expected, restless, hurt, nights, self.groups.kinds[group])

    def _expect(self, steady: Floats, restless: Floats) -> Floats:
        jumped = self.fit.restless
        if not self.excuse:
            fell = jumped @ RATES < self.fit.restless_midway @ RATES
            jumped = np.where(fell[:, None], self.fit.restless_midway, jumped)
        return (1 - restless[:, None]) * steady + restless[:, None] * (jumped @ self.fit.swing)
