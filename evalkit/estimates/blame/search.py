"""The search: draw where a trial tells most, confirm the leading story on fresh trials, and go on."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from math import comb
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from evalkit.estimates.blame.belief import Belief, Floats
from evalkit.estimates.blame.stories import Stories, Story, Variant

Ask = tuple[int, bool]
"""A case, and whether to put it in other words."""
Draw = Callable[[Variant, Sequence[Ask]], Sequence[tuple[Ask, bool | None]] | None]
"""Whether each trial went well, or None for one with no answer. None if the variant cannot be built."""
Clearing = Literal["outside", "borderline", "well-today"]

SURE = 0.99
"""The chance that each culprit must reach before it is named."""
_COMPLETE = 0.95
"""The chance that the whole story must reach, so that no further culprit is likely."""
_NOBODY = 0.9
"""The chance at which it says that there is no culprit, which is the cheaper mistake."""
_LEADS = 0.7
"""From this chance on, a story is put to the test of fresh trials."""
_FRESH_ALPHA = 0.05
_AT_EACH_END = 2
"""The trials that a case gets on the old version and on the new, before it is said to have no culprit. Or
without a named culprit and with it, before it is added to that culprit's cases."""
_WELL = 0.8
"""With no culprit, a case that went well this often is said not to fail today."""
_LEFT_OVER = 0.2
"""Scales the odds of a culprit for cases that an earlier story left over, which are often borderline."""
_ALSO = 0.3
"""The prior that culprits which have been named hurt those cases too."""
_ROUND = 3
"""The fewest trials in a round. Rounds grow with the search, so that a long one still runs in parallel."""


@dataclass(frozen=True)
class Culprit:
    candidates: Variant
    """One, or a range that no variant that builds can part."""
    cases: Sequence[int]
    confidence: float
    together: bool
    """It does harm only beside another culprit."""


@dataclass(kw_only=True)
class Finding:
    culprits: list[Culprit] = field(default_factory=list)
    cleared: dict[int, Clearing] = field(default_factory=dict)
    """The cases that have no culprit, and why."""
    nobody: float = 1.0
    """The chance that they have none."""
    suspects: dict[int, float] = field(default_factory=dict)
    """If the calls ran out, each candidate's chance of having made the remaining cases fall."""


class Search:
    """Which of the candidates made these cases fall?

    Args:
        rewordable: For each case, whether it may be asked in other words.
        any_subset: Any candidates can be applied, as edits can. Otherwise only the first few, as commits.
        calls_left: How many more trials `draw` may be asked for.
    """

    def __init__(
        self,
        candidates: int,
        rewordable: Sequence[bool],
        draw: Draw,
        *,
        any_subset: bool,
        calls_left: Callable[[], int],
    ) -> None:
        self._candidates, self._any_subset, self._draw = candidates, any_subset, draw
        self._calls_left = calls_left
        self._ends = [frozenset[int](), frozenset(range(candidates))]
        self._allowed = np.array([[True, one] for one in rewordable])
        self._counts: dict[Variant, Floats] = {}  # (good, bad, unanswered) × cases × wordings
        self._unbuildable: set[Variant] = set()
        self._calls = 0
        self._finding = Finding()
        self._named: list[Story] = []

    def run(self) -> Finding:
        """Explain some of the cases, and search again for the rest, until none is left or no call is."""
        left = list(range(len(self._allowed)))
        while left and (explained := self._explain(left)):
            left = [case for case in left if case not in explained]
        return self._finding

    def _explain(self, cases: list[int]) -> list[int]:
        """Draw until one story is sure, note it, and give its cases. None if the calls ran out first."""
        leaders = list(self._named)
        fresh: defaultdict[Story, Floats] = defaultdict(lambda: np.zeros((2, 2)))
        known = None
        while True:
            if known != (known := (len(leaders), len(self._unbuildable))):
                stories = Stories(
                    self._candidates, leaders, self._unbuildable, self._counts, any_subset=self._any_subset
                )
                prior, accuses = self._odds(stories, cases)
            drawn = [at for at, variant in enumerate(stories.variants) if variant in self._counts]
            good, bad, _ = self._seen([stories.variants[at] for at in drawn], cases)
            belief = Belief(stories.levels[:, drawn], prior, good, bad, self._allowed[cases, 1])
            guilt, nobody = belief.posterior @ stories.accused, float(belief.posterior @ ~accuses)
            best = int(belief.posterior.argmax())
            story, chance = stories.all[best], belief.posterior[best]
            sureness = min((guilt[one] for one in story.culprits), default=1)
            # Two that break only together may each look innocent, so the likeliest gets its partners too.
            rival = stories.all[int((belief.posterior * accuses).argmax())]
            if (sureness > _LEADS or nobody >= _NOBODY) and rival.culprits and rival not in leaders:
                leaders.append(rival)
                continue
            follow = [case for case, one in zip(cases, belief.follows[best], strict=True) if one > 0.5]
            leads = bool(accuses[best] and follow) and sureness > _LEADS and chance > 0.5
            confirmed = leads and _differ(fresh[story])
            if confirmed and sureness >= SURE and chance >= _COMPLETE:
                return self._name(stories, best, guilt, follow)
            is_known = bool(follow) and story in self._named
            between = (_witnesses(stories, best)[:2], follow) if is_known else (self._ends, cases)
            unseen = self._unseen(*between) if nobody >= _NOBODY else {}
            if nobody >= _NOBODY and not unseen:
                if is_known:
                    return self._name(stories, best, guilt, follow)
                return self._clear(cases, belief, nobody)
            if not self._calls_left():
                for first, whole in stories.ranges.items():
                    self._finding.suspects |= dict.fromkeys(whole, float(guilt[first]) / len(whole))
                return []
            if unseen:
                self._ask(*unseen.popitem())
            elif leads and not confirmed:
                fresh[story] += self._confirm(stories, best, follow)
            else:
                self._probe(stories, belief, cases)

    def _odds(self, stories: Stories, cases: list[int]) -> tuple[Floats, NDArray[np.bool_]]:
        """Each story's prior, and whether it accuses anyone in a way that has not been shown already."""
        named = np.array([story in self._named for story in stories.all])
        accuses = stories.accused.any(axis=1) & ~named
        prior = stories.prior * np.where(accuses & (len(cases) < len(self._allowed)), _LEFT_OVER, 1)
        return np.where(named, _ALSO, prior), accuses

    def _name(self, stories: Stories, best: int, guilt: Floats, follow: list[int]) -> list[int]:
        # A case that has yet to pass without the culprits may have another. No commit can be left out from
        # under a later one, so there a case that only passes on the guilty commit may have fallen later.
        good, bad, _ = self._seen(_witnesses(stories, best)[:2], follow).sum(axis=3)
        fits = (good[0] > 0) & ((bad[1] > 0) | (good[1] == 0) | self._any_subset)
        hurt, story = list(compress(follow, fits)) or follow, stories.all[best]
        self._named.append(story)
        self._finding.culprits += [
            Culprit(stories.ranges[one], hurt, float(guilt[one]), together=story.how == "together")
            for one in sorted(story.culprits)
        ]
        return hurt

    def _clear(self, cases: list[int], belief: Belief, nobody: float) -> list[int]:
        """Cases that did not fall go first, since a crowd of them makes one that did look borderline."""
        good, bad, _ = self._seen(self._ends, cases)[..., 0]
        fell = (good[0] > bad[0]) & (bad[1] >= good[1]) & (belief.borderline > 0.5)
        good, bad, _ = self._seen(list(self._counts), cases).sum(axis=(1, 3))
        steady = np.where(good >= _WELL * (good + bad), "well-today", "outside").tolist()
        cleared = {case: why for case, why, has in zip(cases, steady, fell, strict=True) if not has}
        cleared = cleared or dict.fromkeys(cases, "borderline")
        self._finding.cleared |= cleared
        self._finding.nobody = min(self._finding.nobody, nobody)
        return list(cleared)

    def _unseen(self, ends: Sequence[Variant], cases: list[int]) -> dict[Variant, list[Ask]]:
        """A few cases can make a story likely before the others have been drawn at all."""
        lacking = _AT_EACH_END - self._seen(ends, cases)[..., 0].sum(axis=0).astype(int)
        return {
            end: [(case, False) for case, trials in zip(cases, row, strict=True) for _ in range(trials)]
            for end, row in zip(ends, lacking, strict=True)
            if row.max() > 0 and end not in self._unbuildable
        }

    def _seen(self, variants: Sequence[Variant], cases: list[int]) -> Floats:
        """(good, bad, unanswered) × variants × cases × wordings."""
        counts = np.zeros((3, len(variants), len(cases), 2))
        for row, variant in enumerate(variants):
            if variant in self._counts:
                counts[:, row] = self._counts[variant][:, cases]
        return counts

    @property
    def _round(self) -> int:
        return max(_ROUND, self._calls // 10)

    def _probe(self, stories: Stories, belief: Belief, cases: list[int]) -> None:
        """Draw a round on the one variant that tells most."""
        # Of variants that are about as likely to be broken, one is enough: at best, one already built.
        odds = np.round(4 * logit(np.clip(belief.posterior @ stories.levels, 1e-4, 1 - 1e-4)))
        built = [at for at, variant in enumerate(stories.variants) if variant in self._counts]
        choices = [*built, *np.unique(odds, return_index=True)[1].tolist()]
        good, bad, unanswered = self._seen([stories.variants[at] for at in choices], cases)
        answers = (good + bad + 1) / (good + bad + 1 + unanswered**2)  # or it would ask in vain for ever
        gains = belief.information(stories.levels[:, choices], good, bad) * answers * self._allowed[cases]
        gains = gains.reshape(len(choices), -1)
        # A second trial of the same thing tells less than the first.
        repeated = np.concatenate([gains / 1.5**turn for turn in range(self._round)], axis=1)
        worth = np.sort(repeated)[:, -self._round :].sum(axis=1)
        worth[: len(built)] *= 1.1  # a new variant costs a build
        best = int(worth.argmax())
        cells = np.argsort(-repeated[best], kind="stable")[: self._round] % gains.shape[1]
        self._ask(stories.variants[choices[best]], [(cases[cell // 2], bool(cell % 2)) for cell in cells])

    def _confirm(self, stories: Stories, story: int, hurt: list[int]) -> Floats:
        """Draw the story's cases without its culprits and with them: (without, with) × (good, bad).

        The culprits are tried alone, which shows up one that needs a partner, and in the whole change. That
        is known to fail as written, so it is asked in other words, which shows up a borderline case.
        """
        well, alone, whole = _witnesses(stories, story)
        turns = range(self._calls, self._calls + max(self._round + _ROUND, len(hurt)))
        places = [divmod(turn, len(hurt)) for turn in turns]
        # Each case is as written on one lap, and reworded on the next.
        asks = [(hurt[at], bool((lap + at) % 2 and self._allowed[hurt[at], 1])) for lap, at in places]
        written, reworded = ([ask for ask in asks if ask[1] == wanted] for wanted in (False, True))
        return np.array([self._ask(well, asks), self._ask(alone, written) + self._ask(whole, reworded)])

    def _ask(self, variant: Variant, asks: Sequence[Ask]) -> Floats:
        """Draw and count these trials, as far as the limit allows. Gives their (good, bad)."""
        asks = asks[: self._calls_left()]
        added = np.zeros((3, *self._allowed.shape))
        if asks and (results := self._draw(variant, asks)) is not None:
            self._calls += len(asks)
            for (case, reworded), went_well in results:
                added[(True, False, None).index(went_well), case, int(reworded)] += 1
            self._counts[variant] = self._counts.get(variant, 0) + added
        elif asks:
            self._unbuildable.add(variant)
            self._counts.pop(variant, None)
        return np.asarray(added[:2].sum(axis=(1, 2)))


def _witnesses(stories: Stories, story: int) -> tuple[Variant, Variant, Variant]:
    """By this story: the fullest variant that is well, and the barest and the fullest that are broken."""
    levels = list(zip(stories.variants, stories.levels[story], strict=True))
    well, broken = ([variant for variant, level in levels if level == wanted] for wanted in (0, 1))
    return max(well, key=len), min(broken, key=len), max(broken, key=len)


def _differ(fresh: Floats) -> bool:
    """Fisher's exact test, one-sided: did more trials go well without the culprits than with them?"""
    (good, bad), (also_good, also_bad) = fresh.astype(int).tolist()
    without, with_them, passes = good + bad, also_good + also_bad, good + also_good
    ways = sum(comb(without, few) * comb(with_them, passes - few) for few in range(good, passes + 1))
    return bool(ways / comb(without + with_them, passes) <= _FRESH_ALPHA)
