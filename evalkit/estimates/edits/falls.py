"""The suite: the odds that a few cases, some kinds or all cases got worse, against an edit's usual moves.

A world is a temperament, a size of edit and a night's dip. The cases are independent within one, and both
hypotheses average over them, so the suite's noise and the size of the edit are learnt from its own trials.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit

from evalkit.estimates.edits.margins import DIPS, HEATS, KEPT, log_likelihood
from evalkit.estimates.edits.records import Floats, Ints, Mask, Shape

# The prior of "worse". The fewer cases a fall touches, the deeper it must be to matter.
# In a settled suite, a plain rule finds broken cases and a hurt kind is plain to see, so more of it goes to
# a fall in all cases, which is the hardest to tell from an edit. Between these heats, the two are blended.
SETTLED_HEAT, FLAKY_HEAT = 0.13, 0.27
SHAPES: dict[Shape, tuple[float, float]] = {
    "cases": (0.15, 0.42),
    "kind": (0.33, 0.25),
    "diffuse": (0.52, 0.33),
}
# Weights over `KEPT`, then `DIPS`.
CASE_EFFECTS = np.array([0, 0, 0, 0, 0.12, 0.53, 0.35, 0, 0, 0, 0, 0, 0])
KIND_EFFECTS = np.array([0, 0, 0.1, 0.4, 0.07, 0.03, 0.07, 0, 0, 0, 0.03, 0.08, 0.04])
SUITE_EFFECTS = np.array([0, 0.34, 0.03, 0.015, 0.005, 0.005, 0.005, 0, 0, 0.04, 0.47, 0.07, 0.02])
# The rest of a kind's weight: it loses a rule, and this share of its cases break outright.
RULE_SHARE = 0.4
# A scattered fall takes about one case, or one of these shares of them.
SCATTERED_SHARES = np.array([0.015, 0.06, 0.2])
SCATTERED_WEIGHTS = np.array([0.2, 0.1, 0.62, 0.08])
# No model fits thousands of cases, and a misfit would pass for a fall. A larger group counts as this many.
AMPLE_CASES = 300
# A kind's or the suite's log odds may exceed z² / 2, of the plain test of its counts, by this much.
GUARD_SLACK = 0.7
# A kind's gains are left out, or they would pass for a large edit, and excuse losses. It has gained when it
# rose by this z over its trials, and by this z over its cases, which takes four of them.
GAINED_Z, GAINED_CASES_Z = 3.5, 1.8
# However flaky a suite is, an edit may flip this share of its cases outright, as written. The share of
# wordings that such a case passes is unknown on each side: it has a beta prior with this on both ends.
FLIP_SHARE = 0.005
FLIP_WAVERING = 1.3
# One case alone may be borderline, however small the suite. Where it carries this share of all that fell,
# the odds stop short of any threshold.
LONE_SHARE, LONE_ODDS = 0.8, 3.0
# Unless the change failed all of so many wordings, and the base passed this share: it may be merely flaky.
LONE_WORDINGS, LONE_BASE_RATE = 16, 0.75
# Past these odds, more digits tell a reader nothing.
MOST_ODDS = 1e12
# A world is left out, for speed, where its prior or its fit to the control is this far behind, in logs.
NEGLIGIBLE = 9
# Beside the likeliest, a case or a kind is named as hurt at this chance.
LIKELY_CASE = 0.5
LIKELY_KIND = 0.8

BROKEN = len(KEPT) - 1
_DIP_EFFECTS = np.r_[0, len(KEPT) + np.arange(len(DIPS))]
"""The effect that stands for each dip of a world, from none."""
_DEEP = np.flatnonzero(CASE_EFFECTS)
_OF_KINDS = np.flatnonzero(KIND_EFFECTS)


def log_sum(logs: Floats, axis: int | tuple[int, ...] | None = None) -> Floats:
    """As scipy's `logsumexp`, which takes ten times as long on arrays this small."""
    top = logs.max(axis=axis, keepdims=True)
    return np.asarray((top + np.log(np.exp(logs - top).sum(axis=axis, keepdims=True))).squeeze(axis))


class Kinds:
    """The kinds that can fall by themselves: those that are neither one case nor all of them."""

    def __init__(self, kinds: Sequence[str]) -> None:
        names, codes, sizes = np.unique(np.array(kinds, dtype=str), return_inverse=True, return_counts=True)
        proper = (names != "") & (sizes > 1) & (sizes < len(kinds))
        self.cases = len(kinds)
        self.names: list[str] = names[proper].tolist()
        self.sizes: Ints = sizes[proper]
        self.of_case: Ints = np.where(proper, proper.cumsum() - 1, proper.sum())[codes]
        """Each case's kind, or one past the last."""

    def total(self, values: Floats) -> Floats:
        """Summed over the cases of each kind, which run along the first axis."""
        sums = np.zeros((len(self.names) + 1, *values.shape[1:]))
        np.add.at(sums, self.of_case, values)
        return sums[:-1]


@dataclass(frozen=True)
class Cases:
    """What the model reads of each case."""

    control: Floats
    change: Floats
    """Cases × 4: passes and misses as written, then reworded."""
    unusual: Mask
    """Known not to be like the suite's other cases, since it fell in the history."""
    as_written: Mask
    """Gets no allowance for the edit."""
    edited: bool
    """Whether any case gets it."""
    flipped: Mask
    """Fell most of the way as written, and gets the allowance."""
    stepping: float
    """The chance that a case moves as under the largest edit, whatever the size of this one."""
    mirrored: float
    """The share of the cases that rose as far. An edit is then as likely to make a case fall so far."""


class Trial(IntEnum):
    """A sort of trial, as the place of its passes in a case's two tallies."""

    CONTROL = 0
    CONTROL_REWORDED = 2
    CHANGE = 4
    CHANGE_REWORDED = 6


class Group(NamedTuple):
    """Cases that moved together."""

    shape: Shape
    kind: str | None
    members: Mask
    odds: float | None = None


class Falls:
    """The posterior over worlds and falls.

    Args:
        log_prior: Temperaments × edit sizes × dips.
        swing: For each temperament, the size of edit that stands for none.
        night_variance: That of the log-odds which all cases share, where the control is of other nights.
    """

    def __init__(
        self, cases: Cases, kinds: Kinds, log_prior: Floats, swing: Ints, night_variance: float
    ) -> None:
        self._cases, self._kinds, self._swing = cases, kinds, swing
        self.z, suite_z, kinds_z = _plain_tests(cases, kinds, night_variance)
        over_cases = kinds.total(self.z) / np.sqrt(kinds.total(self.z**2) + 1e-9)
        rose = (kinds_z < -GAINED_Z) & (over_cases < -GAINED_CASES_Z)
        self._gained = gained = np.append(rose, False)[kinds.of_case] & (self.z <= 0)
        if gained.any():
            cases = replace(
                cases, control=cases.control * ~gained[:, None], change=cases.change * ~gained[:, None]
            )
            _, suite_z, kinds_z = _plain_tests(cases, kinds, night_variance)
        flags = [cases.unusual, cases.as_written, cases.flipped & ~gained]
        columns = np.column_stack([cases.control, cases.change, *flags])
        rows: dict[tuple[float, ...], int] = {}
        self._row = np.array([rows.setdefault(tuple(row), len(rows)) for row in columns.tolist()], dtype=int)
        self._rows, self._repeats = list(rows), np.bincount(self._row).astype(float)
        tables = self._tables(self._rows)

        fits = np.tensordot(self._repeats, tables, 1)
        alone = [log_likelihood(row[:4], (0, 0, 0, 0), row[8])[:, 0, 0] for row in self._rows]
        by_control = self._repeats @ np.array(alone)
        likely = (by_control > by_control.max() - NEGLIGIBLE)[:, None, None] & (
            log_prior > log_prior.max() - NEGLIGIBLE
        )
        self._temperament, self._size, dip = np.nonzero(likely)
        self._dip = _DIP_EFFECTS[dip]
        self._logs = tables[:, self._temperament, self._size]
        """Rows × worlds × effects."""
        self._spared = tables[:, self._temperament, self._size, self._dip]
        self._ratios = np.clip(self._logs - self._spared[..., None], -200, 200)
        same = log_prior[likely] + self._repeats @ self._spared
        self._same = same - log_sum(same)
        self.heat = float(HEATS[self._temperament] @ np.exp(self._same))

        suite = log_prior[likely][:, None] + fits[self._temperament, self._size] - log_sum(same)
        self._diffuse = suite + np.log(SUITE_EFFECTS + 1e-300)
        self._scattered = self._same[:, None, None] + self._weigh_scattered()
        self._by_kind = self._weigh_kinds()
        self._in_kinds = self._same + self._any_kind()

        guards = GUARD_SLACK + np.maximum(np.r_[suite_z, kinds_z], 0) ** 2 / 2
        tempering = min(1, AMPLE_CASES / len(self._row))
        by_share = log_sum(self._scattered, (0, 2))
        by_share[1:] = np.minimum(by_share[1:], tempering * by_share[1:])
        diffuse = float(log_sum(self._diffuse))
        self._factors: dict[Shape, float] = {
            "cases": float(log_sum(by_share)),
            "diffuse": min(diffuse, tempering * diffuse, guards[0]),
        }
        if kinds.names:
            guard = float(log_sum(guards[1:]) - np.log(len(kinds.names)))
            in_kinds = float(log_sum(self._in_kinds))
            self._factors["kind"] = min(in_kinds, in_kinds * min(1, AMPLE_CASES / kinds.sizes.max()), guard)
        prior = np.array([self.by_heat(*SHAPES[shape]) for shape in self._factors])
        weighted = np.array([*self._factors.values()]) + np.log(prior / prior.sum())
        most = LONE_ODDS if _may_be_one_borderline_case(cases, self.z) else MOST_ODDS
        self.odds = float(np.exp(min(log_sum(weighted), np.log(most))))
        """The Bayes factor of "worse"."""
        self._shares = dict(zip(self._factors, np.exp(weighted - log_sum(weighted)), strict=True))

    def _tables(self, rows: Sequence[tuple[float, ...]]) -> Floats:
        """Rows × temperaments × edit sizes × effects."""
        tables = np.array([log_likelihood(row[:4], row[4:8], row[8]) for row in rows])
        if share := self._cases.stepping:
            tables = np.logaddexp(tables + np.log1p(-share), tables[:, :, -1:] + np.log(share))
        if flips := [place for place, row in enumerate(rows) if row[10]]:
            tables[flips] = np.logaddexp(
                tables[flips], [_log_flip(rows[place], self._cases.mirrored) for place in flips]
            )
        if held := [place for place, row in enumerate(rows) if row[9]]:
            tables[held] = tables[held][:, np.arange(len(self._swing)), self._swing, None]
        return tables

    def _weigh_scattered(self) -> Floats:
        """Worlds × shares × depths: the log of prior × Bayes factor, given that at least one case is hurt."""
        cases = len(self._row)
        self._case_odds = np.r_[0.7 / cases, SCATTERED_SHARES / (1 - SCATTERED_SHARES)][:, None]
        lifts = np.log1p(np.exp(self._ratios[:, :, None, _DEEP]) * self._case_odds)
        self._lift = np.tensordot(self._repeats, lifts, 1) + 1e-300
        prior = np.log(np.outer(SCATTERED_WEIGHTS, CASE_EFFECTS[_DEEP]))
        return np.asarray(prior + _log_expm1(self._lift) - _log_expm1(cases * np.log1p(self._case_odds)))

    def _weigh_kinds(self) -> Floats:
        """Kinds × worlds × effects, with the lost rule last: the log of prior × Bayes factor."""
        kinds, rows = len(self._kinds.names), len(self._rows)
        members = np.bincount(self._kinds.of_case * rows + self._row, minlength=(kinds + 1) * rows)
        rule = np.log1p(RULE_SHARE * np.expm1(self._ratios[..., BROKEN, None]))
        ratios = np.concatenate([self._ratios[..., _OF_KINDS], rule], axis=2)
        logs = np.tensordot(members.reshape(-1, rows)[:-1].astype(float), ratios, 1)
        return np.asarray(logs + np.log(np.r_[KIND_EFFECTS[_OF_KINDS], 1 - KIND_EFFECTS.sum()]))

    def _any_kind(self) -> Floats:
        """For each world: the log Bayes factor of at least one hurt kind."""
        if not self._kinds.names:
            return np.zeros(len(self._same))
        odds = 0.3 / len(self._kinds.names)
        self._kind_odds = log_sum(self._by_kind, 2) + np.log(odds)
        self._kind_lift = np.logaddexp(0, self._kind_odds).sum(axis=0) + 1e-300
        return _log_expm1(self._kind_lift) - _log_expm1(len(self._kinds.names) * np.log1p(odds))

    def by_heat(self, settled: float, flaky: float) -> float:
        """One value or the other, or a blend, by how flaky the suite looks."""
        return float(np.interp(self.heat, (SETTLED_HEAT, FLAKY_HEAT), (settled, flaky)))

    def likeliest(self, among: Mask) -> list[Group]:
        """Where it fell, by the model alone: the guards bound the odds, and say nothing of where."""
        logs = {"cases": self._scattered, "kind": self._in_kinds, "diffuse": self._diffuse}
        shapes = [*self._factors]
        if self._gained.any() and self._factors["kind"] > 0:
            shapes.remove("diffuse")
        shape = max(shapes, key=lambda one: float(log_sum(logs[one])) + np.log(self.by_heat(*SHAPES[one])))
        # One case is neither a kind nor the suite.
        shape = shape if (among & (self.z > 0)).sum() > 1 else "cases"
        if shape == "diffuse":
            return [Group(shape, None, among & ~self._gained, self.odds)]
        if shape == "cases":
            chance = self._hurt_cases.sum(axis=1) * among
            return [Group(shape, None, among & (chance >= min(LIKELY_CASE, chance.max() / 2)), self.odds)]
        chance, kinds = self._hurt_kinds.sum(axis=1), self._kinds
        return [
            Group(shape, kinds.names[kind], among & (kinds.of_case == kind), self.odds)
            for kind in np.argsort(-chance, kind="stable")
            if chance[kind] >= min(LIKELY_KIND, chance.max())
        ]

    @cached_property
    def _hurt_kinds(self) -> Floats:
        """Kinds × effects: the chance of each, if some kind is hurt."""
        chance = expit(self._kind_odds) / -np.expm1(-self._kind_lift) * _normalised(self._in_kinds)
        effects = np.exp(self._by_kind - log_sum(self._by_kind, 2)[..., None])
        return np.asarray(np.einsum("kw,kwe->ke", chance, effects))

    @cached_property
    def _hurt_cases(self) -> Floats:
        """Cases × depths: the chance of each, if scattered cases are hurt."""
        odds = np.exp(self._ratios[:, :, None, _DEEP]) * self._case_odds
        weights = _normalised(self._scattered) / -np.expm1(-self._lift)
        return np.asarray(np.einsum("rwsd,wsd->rd", odds / (1 + odds), weights)[self._row])

    @property
    def weights(self) -> Floats:
        """Each case's log likelihood ratio of a deep fall to none."""
        logs = self._ratios[..., _DEEP] + np.log(CASE_EFFECTS[_DEEP]) + self._same[:, None]
        return log_sum(logs, (1, 2)).take(self._row)

    @property
    def news(self) -> Floats:
        """For each case: how many times as likely its trials are if it fell, as if it only had bad luck."""
        tables = np.array([log_likelihood(row[:4], row[4:8], row[8]) for row in self._rows])
        still = tables[:, self._temperament, self._swing[self._temperament]]
        moved = np.maximum(
            tables[:, self._temperament, -1, 0], still[..., _DEEP].max(axis=2) - np.log(len(self._row))
        )
        unlucky = still[:, np.arange(len(self._dip)), self._dip]
        log_ratios = log_sum(moved + self._same, 1) - log_sum(unlucky + self._same, 1)
        return np.asarray(np.exp(np.minimum(log_ratios, 50))[self._row])

    @cached_property
    def _if_worse(self) -> tuple[Floats, Floats, Floats]:
        """Given "worse": cases × effects and the worlds, if some are hurt; worlds × effects, if all are."""
        hurt = np.zeros((len(self._row), len(SUITE_EFFECTS)))
        hurt[:, _DEEP] = self._shares["cases"] * self._hurt_cases
        worlds = self._shares["cases"] * _normalised(self._scattered).sum(axis=(1, 2))
        if self._kinds.names:
            by_kind = np.vstack([self._hurt_kinds, np.zeros(len(_OF_KINDS) + 1)])
            own = self._shares["kind"] * by_kind[self._kinds.of_case]
            hurt[:, _OF_KINDS] += own[:, :-1]
            broken = expit(self._ratios[..., BROKEN] + np.log(RULE_SHARE / (1 - RULE_SHARE)))
            hurt[:, BROKEN] += own[:, -1] * (broken @ _normalised(self._in_kinds))[self._row]
            worlds = worlds + self._shares["kind"] * _normalised(self._in_kinds)
        return hurt, worlds / (worlds.sum() + 1e-300), self._shares["diffuse"] * _normalised(self._diffuse)

    def divergence(self, trial: Trial) -> Floats:
        """For each case: how far "worse" and "the same" disagree about whether one more trial will pass."""
        hurt, worlds, diffuse = self._if_worse
        more = [(*row[:trial], row[trial] + 1, *row[trial + 1 :]) for row in self._rows]
        passing = np.exp(np.minimum(self._tables(more)[:, self._temperament, self._size] - self._logs, 0))
        same = (passing[:, np.arange(len(self._dip)), self._dip] @ np.exp(self._same))[:, None]
        broad = diffuse.sum(axis=0) + 1e-300
        of_few = _hellinger(same, worlds @ passing)[self._row] * hurt
        of_all = _hellinger(same, (passing * diffuse).sum(axis=1) / broad) @ broad
        return np.where(self._gained, 0, of_few.sum(axis=1) + of_all[self._row])


def _may_be_one_borderline_case(cases: Cases, z: Floats) -> bool:
    fallen = np.maximum(z, 0) ** 2
    case = fallen.argmax()
    (base_passes, base_misses), (passes, misses) = cases.control[case, 2:], cases.change[case, 2:]
    base_is_sound = base_passes > LONE_BASE_RATE * (base_passes + base_misses)
    is_broken = base_is_sound and passes < 1 and misses >= LONE_WORDINGS
    has_allowance = cases.edited and not cases.as_written[case]
    return bool(fallen[case] > LONE_SHARE * fallen.sum() and has_allowance and not is_broken)


def _log_flip(row: tuple[float, ...], mirrored: float) -> Floats:
    """Temperaments × 1 × 1: the chance that an edit flips a case, and gives it these trials."""
    as_written = np.exp(log_likelihood((*row[:2], 0, 0), (*row[4:6], 0, 0), row[8])[:, :1])
    flips = FLIP_SHARE * as_written[..., BROKEN] + mirrored * as_written[..., _DEEP] @ CASE_EFFECTS[_DEEP]
    passes, misses = np.add(row[2:8:4], FLIP_WAVERING), np.add(row[3:8:4], FLIP_WAVERING)
    reworded = betaln(passes, misses) - betaln(FLIP_WAVERING, FLIP_WAVERING)
    return np.asarray(np.log(flips[..., None]) + reworded.sum())


def _plain_tests(cases: Cases, kinds: Kinds, night_variance: float) -> tuple[Floats, float, Floats]:
    """Mantel and Haenszel's z of a fall in each case, in the suite and in each kind. It needs no model."""
    passes, own = cases.control[:, ::2] + cases.change[:, ::2], cases.change[:, ::2] + cases.change[:, 1::2]
    other = cases.control[:, ::2] + cases.control[:, 1::2]
    rate = passes / np.maximum(own + other, 1)
    lost = (own * rate - cases.change[:, ::2]).sum(axis=1)
    variance = (own * other * rate * (1 - rate) / np.maximum(own + other - 1, 1)).sum(axis=1)

    def z(lost: Floats, variance: Floats) -> Floats:
        return lost / np.sqrt(variance + night_variance * variance**2 + 1e-9)

    return (
        z(lost, variance),
        float(z(lost.sum(), variance.sum())),
        z(kinds.total(lost), kinds.total(variance)),
    )


def _log_expm1(values: Floats) -> Floats:
    return np.asarray(values + np.log(-np.expm1(-values)))


def _normalised(logs: Floats) -> Floats:
    return np.exp(logs - log_sum(logs))


def _hellinger(same: Floats, worse: Floats) -> Floats:
    """Twice the squared Hellinger distance between two chances of a pass."""
    same, worse = np.minimum(same, 1), np.minimum(worse, 1)
    return np.asarray(2 - 2 * (np.sqrt(same * worse) + np.sqrt((1 - same) * (1 - worse))))
