"""A move: some measure, on some cases, went from one level to another. It is the only kind of finding."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import floor, log10
from typing import TYPE_CHECKING, Literal, Self

from evalkit.core.history import Night
from evalkit.core.plaintext import clip, is_the_fraction, listing, percent
from evalkit.core.scores import Score

if TYPE_CHECKING:  # `run` words its measures, and has no other need of numpy
    from evalkit.core.panel import Series

Shape = Literal["cases", "kind", "diffuse"]
Interval = tuple[float, float]
Direction = Literal["better", "same", "worse", "mixed"]

_BEYOND_LUCK = 10_000
"""Odds past which their size tells a reviewer nothing more."""


_SHOWN_BY = {
    "wordings": "Asking in other wordings shows the same, so that is no borderline flip.",
    "as-written": "Other wordings are off, or do not apply here, so each case is judged as written.",
    "crash": "The agent now crashes there, and a new crash is never borderline.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """A part of the set-up that differs from an earlier night's or run's."""

    what: str
    """`prompt`, `tools` (both as hashes), `temperature`, `params`, `served model`, `commit` and so on."""
    before: str | None
    after: str | None


def changes_between(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[Change, ...]:
    """Of two set-ups. One that is empty is not known, so nothing is said to differ from it."""
    parts = dict.fromkeys([*before, *after] if before and after else ())
    changed = (part for part in parts if before.get(part) != after.get(part))
    return tuple(Change(what=part, before=before.get(part), after=after.get(part)) for part in changed)


@dataclass(frozen=True, slots=True)
class Level:
    """A mean. For the outcome, also the counts behind it."""

    mean: float
    passes: int = 0
    trials: int = 0

    @classmethod
    def counted(cls, passes: float, trials: float) -> Self:
        return cls(float(passes / trials) if trials else 0.0, int(passes), int(trials))

    @property
    def counts(self) -> str:
        """` (24/30)`, or nothing where cases had unequal trials, so that their mean is not that fraction."""
        agree = self.trials and is_the_fraction(self.mean, self.passes, self.trials)
        return f" ({self.passes:,}/{self.trials:,})" if agree else ""


@dataclass(frozen=True, slots=True)
class Measure:
    """The outcome (`RATE`), a score, or a cost."""

    name: str
    score: Score | None = None

    @property
    def label(self) -> str:
        if self.score:
            return clip(self.name, 60)
        return "the pass rate" if self == RATE else self.name.replace("_", " ")

    def is_worse(self, change: float) -> bool:
        higher_is_better = self.score.better == "higher" if self.score else self == RATE
        return change < 0 if higher_is_better else change > 0

    def level(self, series: "Series") -> Level:
        if self == RATE:
            return Level.counted(series.total.sum(), series.count.sum())
        return Level(series.mean or 0.0)

    def show(self, value: float | None, *, digits: int = 3, sign: str = "") -> str:
        """With its unit. A score is given to about a thousandth of its range, or finer with more `digits`."""
        if value is None:
            return "none"
        if self.score:
            places = digits - 1 - floor(log10(0.99 * (self.score.range[1] - self.score.range[0])))
            return f"{value:{sign}z,.{places}f}" if 0 <= places < 12 else f"{value:{sign}z,.{digits + 3}g}"
        if self == RATE:
            return percent(value, max(digits - 2, 1))
        if self.name == "cost":
            return f"${value:,.{min(max(2, 2 - floor(log10(abs(value) or 1))), 9)}f}"
        if self.name == "latency":
            return f"{value:,.2f} s" if value >= 1 else f"{value * 1000:.0f} ms"
        return f"{value:,.{int(value < 100)}f}"

    def apart(self, first: float, second: float, *, digits: int = 2) -> tuple[str, str]:
        """Two values with the fewest digits that tell them apart, so that none is under its own twin."""
        if self.score and first != second:  # a gap of 0.06 must not read as 4.9 to 5.0
            gap = abs(first - second) / (self.score.range[1] - self.score.range[0])
            digits += min(max(0, floor(-log10(gap + 1e-9) - 0.1)), 6)
        shown = [(self.show(first, digits=n), self.show(second, digits=n)) for n in range(digits, digits + 6)]
        return next((pair for pair in shown if pair[0] != pair[1]), shown[0])

    def from_to(self, before: Level, after: Level) -> str:
        """`24/24 to 3/16`, `4.9 to 4.2`."""
        if before.trials and after.trials:
            return f"{before.passes:,}/{before.trials:,} to {after.passes:,}/{after.trials:,}"
        return " to ".join(self.apart(before.mean, after.mean))


RATE = Measure("rate")


@dataclass(frozen=True, slots=True, kw_only=True)
class Move:
    measure: Measure = RATE
    before: Level
    after: Level
    shape: Shape = "diffuse"
    """Where it moved: in some cases, in a kind, or all over."""
    kind: str | None = None
    cases: tuple[str, ...] = ()
    """Those that carry it, strongest first."""
    levels: tuple[tuple[Level, Level], ...] = field(default=(), repr=False)
    """Before and after, for each of `cases`."""
    whose: Literal["change", "control"] = "change"
    """`control` where main or the base branch shows it already."""
    since: Night | None = field(default=None, repr=False)
    """The night on which it began."""
    until: Night | None = field(default=None, repr=False)
    """The night that undid it."""
    changes: tuple[Change, ...] = ()
    """What differed in the set-up when it began."""
    odds: float | None = None
    """How many times better a real move explains the results than none does."""
    false_alarms: float | None = None
    """How often an agent that is no worse shows as much."""
    shown_by: Literal["wordings", "as-written", "crash"] | None = None
    """The plain rule that found it, where the odds did not."""
    reworded: tuple[Level, ...] = field(default=(), repr=False)
    """With `shown_by`: those cases in other wordings, on the base branch if there is one, and now."""
    limit: float | None = None
    """The level that it was held to."""
    gates: bool = False
    """Whether it fails the run."""

    @property
    def change(self) -> float:
        return self.after.mean - self.before.mean

    @property
    def is_worse(self) -> bool:
        """A score can fail for more bad trials, though its mean is level."""
        return self.gates or self.measure.is_worse(self.change)

    @property
    def who(self) -> str:
        if self.shape == "kind":
            return f"the '{clip(self.kind, 60)}' cases" if self.kind else "the cases with no kind"
        if self.shape == "cases" and self.cases:
            # An id of digits would read as a count.
            noun = f"the case{'s' * (len(self.cases) > 1)} " if self.cases[0].isdigit() else ""
            return noun + listing(self.cases, most=3)
        return "the suite as a whole"

    @property
    def clause(self) -> str:
        """`groundedness on the 'refund' cases fell from 4.9 to 4.2`."""
        measure, before, after = self.measure, self.before, self.after
        what = measure.label + ("" if self.shape == "diffuse" else f" on {self.who}")
        old, new = measure.apart(before.mean, after.mean)
        old, new = old + before.counts, new + after.counts
        if self.gates and not measure.is_worse(self.change):
            return f"{what} has more bad trials than usual, though it went from {old} to {new}"
        if measure != RATE and not measure.score:
            share = self.change / before.mean if before.mean else None
            by = "" if share is None else f" by {abs(share):,.{int(abs(share) < 0.995)}%},"
            return f"{what} {'fell' if self.change < 0 else 'rose'}{by} from {old} to {new} a trial"
        return f"{what} {'fell' if self.change < 0 else 'rose'} from {old} to {new}"

    @property
    def clearest(self) -> str:
        """A sentence on the cases that carry it, or nothing where the clause has said it all."""
        if not self.cases or (self.shape == "cases" and len(self.cases) == 1):
            return ""
        named = [clip(case, 40) for case in self.cases]
        for place, levels in enumerate(self.levels[:3]):
            named[place] += f" ({self.measure.from_to(*levels)})"
        return f"It is clearest in {listing(named, most=3)}."

    @property
    def sureness(self) -> str:
        """A sentence for a reader who has never met a Bayes factor."""
        if self.shown_by == "wordings" and all(level.trials for level in self.reworded):
            *before, now = (f"{level.passes:,}/{level.trials:,}" for level in self.reworded)
            sides = f"the base branch passed {before[0]}, and this change" if before else "this run passed"
            return f"In other wordings {sides} {now}, so that is no borderline flip."
        if self.shown_by:
            return _SHOWN_BY[self.shown_by]
        if self.odds and self.odds >= _BEYOND_LUCK:
            return "Chance does not explain this."
        if self.odds and self.odds > 1:
            return f"A real change is {self.odds:,.0f} times as likely as none to give these results."
        return f"Chance gives this at most once in {1 / self.false_alarms:,.0f}." if self.false_alarms else ""
