"""The search: draw where a trial tells most, confirm the leading story on fresh trials, and go on."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import logit
from scipy.stats import hypergeom

from evalkit.estimates.blame.belief import Belief, Floats
from evalkit.estimates.blame.stories import Stories, Story, Variant

Ask = tuple[int, bool]
"""A case, and whether to put it in other words."""
Draw = Callable[[Variant, Sequence[Ask]], Sequence[tuple[Ask, bool]] | None]
"""Each trial that got an answer, and whether it went well. None if the variant cannot be built."""

SURE = 0.99
"""The chance that each culprit must reach before it is named."""
_COMPLETE = 0.95
"""The chance that the whole story must reach, so that no further culprit is likely."""
_NOBODY = 0.9
"""The chance at which it says that there is no culprit, which is the cheaper mistake."""
_LEADS = 0.7
"""From this chance on, a story is put to the test of fresh trials."""
_FRESH_ALPHA = 0.05
_ROUND = 3
"""The fewest trials in a round. Rounds grow with the search, so that a long one still runs in parallel."""


@dataclass(frozen=True, kw_only=True)
class Culprit:
    candidates: Variant
    """One, or a range that no variant that builds can part."""
    cases: frozenset[int]
    confidence: float
    together: bool
    """It does harm only beside another culprit."""


@dataclass(kw_only=True)
class Finding:
    culprits: list[Culprit] = field(default_factory=list)
    settled: bool = False
    """False if the calls ran out first."""
    nobody: float = 0.0
    """The chance that no candidate made the cases that have no culprit fall."""
    suspects: dict[int, float] = field(default_factory=dict)
    """The chance that each candidate did."""
    borderline: list[int] = field(default_factory=list)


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
        self._allowed = np.array([[True, one] for one in rewordable])
        self._counts: dict[Variant, Floats] = {}  # (good, bad) × cases × wordings
        self._unbuildable: set[Variant] = set()
        self._calls = 0

    def run(self) -> Finding:
        """Name the culprits of some cases, and search again for the cases that those do not explain."""
        finding, left = Finding(), list(range(len(self._allowed)))
        while left and (culprits := self._explain(left, finding)):
            finding.culprits += culprits
            left = [case for case in left if case not in culprits[0].cases]
        finding.settled |= not left
        return finding

    def _explain(self, cases: list[int], finding: Finding) -> list[Culprit]:
        """The culprits of one story. With none, `finding` is told how the search ended."""
        leaders: list[Story] = []
        fresh: defaultdict[Story, Floats] = defaultdict(lambda: np.zeros((2, 2)))
        known = None
        while True:
            if known != (known := (len(leaders), len(self._unbuildable))):
                stories = Stories(
                    self._candidates, leaders, self._unbuildable, self._counts, any_subset=self._any_subset
                )
            drawn = [at for at, variant in enumerate(stories.variants) if variant in self._counts]
            good, bad = self._seen(stories, drawn, cases)
            belief = Belief(stories.levels[:, drawn], stories.prior, good, bad, self._allowed[cases, 1])
            guilt = belief.posterior @ stories.accused
            nobody = belief.posterior @ ~stories.accused.any(axis=1)
            best = int(belief.posterior.argmax())
            story, chance = stories.all[best], belief.posterior[best]
            doubt = 1 - min((guilt[one] for one in story.culprits), default=0)
            finding.settled = float(nobody) >= _NOBODY
            # Two that break only together may each look innocent, so the likeliest gets its partners too.
            rival = stories.all[int((belief.posterior * stories.accused.any(axis=1)).argmax())]
            if (doubt < 1 - _LEADS or (finding.settled and not leaders)) and rival not in leaders:
                leaders.append(rival)
                continue
            hurt = [case for case, follows in zip(cases, belief.follows[best], strict=True) if follows > 0.5]
            leads = bool(hurt) and doubt < 1 - _LEADS and chance > 0.5
            confirmed = leads and _differ(fresh[story])
            if confirmed and doubt <= 1 - SURE and chance >= _COMPLETE:
                # A case that has yet to pass without the culprits may have another.
                passes = self._counts[_witnesses(stories, best)[0]][0].sum(axis=1)
                return _culprits(stories, best, guilt, [case for case in hurt if passes[case]] or hurt)
            if finding.settled or not self._calls_left():
                finding.nobody = float(nobody)
                finding.suspects = {
                    one: float(guilt[first]) / len(whole)
                    for first, whole in stories.ranges.items()
                    for one in whole
                }
                finding.borderline = [
                    case for case, one in zip(cases, belief.borderline, strict=True) if one > 0.5
                ]
                return []
            if leads and not confirmed:
                fresh[story] += self._confirm(stories, best, hurt)
            else:
                self._probe(stories, belief, cases)

    def _seen(self, stories: Stories, variants: Sequence[int], cases: list[int]) -> tuple[Floats, Floats]:
        counts = np.zeros((2, len(variants), len(cases), 2))
        for row, at in enumerate(variants):
            if (seen := self._counts.get(stories.variants[at])) is not None:
                counts[:, row] = seen[:, cases]
        return counts[0], counts[1]

    @property
    def _round(self) -> int:
        return max(_ROUND, self._calls // 10)

    def _probe(self, stories: Stories, belief: Belief, cases: list[int]) -> None:
        """Draw a round on the one variant that tells most."""
        # Of variants that are about as likely to be broken, one is enough: at best, one already built.
        odds = np.round(4 * logit(np.clip(belief.posterior @ stories.levels, 1e-4, 1 - 1e-4)))
        built = [at for at, variant in enumerate(stories.variants) if variant in self._counts]
        choices = [*built, *np.unique(odds, return_index=True)[1].tolist()]
        gains = belief.information(stories.levels[:, choices], *self._seen(stories, choices, cases))
        gains = (gains * self._allowed[cases]).reshape(len(choices), -1)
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
        turns = range(self._calls, self._calls + max(self._round // 2 + 1, len(hurt)))
        written = [(hurt[turn % len(hurt)], False) for turn in turns]
        reworded = [(case, bool(self._allowed[case, 1])) for case, _ in written]
        without = self._ask(well, written + reworded)
        return np.array([without, self._ask(alone, written) + self._ask(whole, reworded)])

    def _ask(self, variant: Variant, asks: Sequence[Ask]) -> Floats:
        """Draw and count these trials, as far as the limit allows. Gives their (good, bad)."""
        asks = asks[: self._calls_left()]
        added = np.zeros((2, *self._allowed.shape))
        if asks and (results := self._draw(variant, asks)) is not None:
            self._calls += len(asks)
            for (case, reworded), went_well in results:
                added[int(not went_well), case, int(reworded)] += 1
            self._counts[variant] = self._counts.get(variant, 0) + added
        elif asks:
            self._unbuildable.add(variant)
        return np.asarray(added.sum(axis=(1, 2)))


def _witnesses(stories: Stories, story: int) -> tuple[Variant, Variant, Variant]:
    """By this story: the fullest variant that is well, and the barest and the fullest that are broken."""
    levels = list(zip(stories.variants, stories.levels[story], strict=True))
    well, broken = ([variant for variant, level in levels if level == wanted] for wanted in (0, 1))
    return max(well, key=len), min(broken, key=len), max(broken, key=len)


def _differ(fresh: Floats) -> bool:
    """Fisher's exact test, one-sided: did more trials go well without the culprits than with them?"""
    return bool(hypergeom.sf(fresh[0, 0] - 1, fresh.sum(), fresh[:, 0].sum(), fresh[0].sum()) <= _FRESH_ALPHA)


def _culprits(stories: Stories, best: int, guilt: Floats, hurt: list[int]) -> list[Culprit]:
    story = stories.all[best]
    return [
        Culprit(
            candidates=stories.ranges[one],
            cases=frozenset(hurt),
            confidence=float(guilt[one]),
            together=story.how == "together",
        )
        for one in sorted(story.culprits)
    ]
