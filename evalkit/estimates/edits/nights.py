"""The history: which nights still stand for each case, what it has already lost, and how far nights differ.

A span of low nights that has ended is set aside, or the change that brings it back would pass. One that
lasts to the newest night is the level that a change inherits, and the nights before it are set aside.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, softmax, xlogy

from evalkit.estimates.edits.falls import Group, Kinds
from evalkit.estimates.edits.records import Counts, Floats, Ints, Mask, Shape
from evalkit.estimates.edits.scores import Stretch

# The z at which a low span is believed. Doubt goes to the change: a fall is excused long before it is named.
EXCUSED_Z = 2.5
ENDED_Z = 3.5
# For the same reason, a span of a kind or the suite has ended only if that stands out by this much more.
ONGOING_LEAD = 0.8
# A fall is named when chance would show one so clear, anywhere in the history, less often than this.
NAMING_LEVEL = 0.02
# The standard deviation of the log-odds that a night's cases share, and its prior. Ten calm nights cannot
# rule out a few tenths.
NIGHT_SPREADS = np.array([0.03, 0.08, 0.15, 0.3, 0.5, 0.8, 1.2])
NIGHT_SPREAD_PRIOR = np.array([0.22, 0.15, 0.23, 0.32, 0.06, 0.015, 0.005])
# While low spans are looked for, it is taken to be this.
USUAL_SPREAD = 0.2
# They are looked for as a loss of passes that keeps this share, in cases that are no surer than this.
USUAL_KEPT, SUREST_RATE = 0.75, 0.93
# So many spans of the suite or of a kind are looked for.
MOST_SPANS = 6


@dataclass(frozen=True, slots=True)
class Drop:
    """A fall that the newest night still shows."""

    group: Group
    since: int
    before: Counts
    """Each case's nights before it."""


class Nights:
    """A history, fitted once.

    Args:
        counts: Nights × cases, oldest first.
        kinds: Of the cases.
        stretch: The part of the range that is in use.
        dispersion: The variance of a trial, over that of a pass or a fail with the same mean.
        recording: A drop is then no excuse, until it fills more than half of the nights.
    """

    def __init__(
        self, counts: Counts, kinds: Kinds, stretch: Stretch, dispersion: Floats | float, *, recording: bool
    ) -> None:
        self._given, self._counts, self._kinds = counts, stretch(counts), kinds
        self.stretch, self._dispersion, self._recording = stretch, dispersion, recording
        self._kept = counts.trials > 0
        self.drops: list[Drop] = []
        self.unusual: Mask = np.zeros(counts.trials.shape[1], dtype=bool)
        """The cases that are held to a level to which they fell."""
        self._measure_swing()
        self._set_spans_aside()
        self._measure_swing()
        self.standing = (counts * self._kept).pooled()
        """Each case's trials on the nights that stand."""
        self.effective = (self._counts * self._weights()).pooled()
        """The same, stretched, as the independent trials that they are worth."""
        self.spreads, self.spread_chances = self._measure_spread()

    def _weights(self) -> Floats:
        """Nights × cases: what a trial counts for, where a night's trials of a case tend to agree."""
        return np.asarray(self._kept / (1 + np.maximum(self._counts.trials - 1, 0) * self._correlation))

    def _measure_swing(self) -> None:
        """The variance of a case's true rate from night to night. A lasting step hardly adds to it."""
        counts, repeated = self._counts, self._kept & (self._counts.trials > 1)
        within = counts.scatter / np.maximum(counts.trials - 1, 1)
        noise, pairs = within / np.maximum(counts.trials, 1), repeated[1:] & repeated[:-1]
        excess = ((np.diff(counts.means, axis=0) ** 2 - noise[1:] - noise[:-1]) / 2 * pairs).sum(axis=0)
        self.swing, self.swing_error, self._correlation = 0.0, 1.0, 0.0
        if pairs.any():
            self.swing = max(float(excess.sum() / pairs.sum()), 0)
            self.swing_error = float(np.sqrt((excess**2).sum() + 0.01) / pairs.sum())
            sure = max(self.swing - self.swing_error, 0)
            self._correlation = sure / (sure + max(float(within[repeated].mean()), 0) + 1e-12)

    def _residuals(self) -> tuple[Floats, Floats]:
        """Nights × cases: the passes lost against the case's mean, and their variance by chance."""
        counts = self._counts * (self._weights() / self._dispersion)
        usual = counts.pooled().means
        return counts.trials * usual - counts.total, counts.trials * usual * (1 - usual)

    def _measure_spread(self) -> tuple[Floats, Floats]:
        """The posterior of a normal random-effects model of the nights' log-odds."""
        lost, precision = (values.sum(axis=1) for values in self._residuals())
        weights = precision / (1 + precision * NIGHT_SPREADS[:, None] ** 2)
        levels, total = lost / (precision + 1e-9), weights.sum(axis=1) + 1
        gaps = levels - (weights @ levels / total)[:, None]
        deviance = (np.log1p(precision * NIGHT_SPREADS[:, None] ** 2) + weights * gaps**2).sum(axis=1)
        chances = softmax(np.log(NIGHT_SPREAD_PRIOR) - (deviance + np.log(total)) / 2)
        # The next night is held against an average of past ones, which has noise of its own.
        return NIGHT_SPREADS * np.sqrt(1 + 1 / max(1, self._kept.sum(axis=0).mean())), chances

    def _set_spans_aside(self) -> None:
        nights, cases = self._kept.shape
        kinds, named_z = self._kinds, -ndtri(NAMING_LEVEL / (nights * (cases + len(self._kinds.names) + 1)))
        z, starts, stops = self._case_spans()
        # A case or two that stepped by themselves must not make their kind look low.
        stepped = z >= named_z
        shares = np.r_[kinds.total(stepped * 1.0) / kinds.sizes, stepped.mean()]
        together = ~stepped | (shares[kinds.of_case] >= 0.4)
        for spans in range(MOST_SPANS):
            found = self._group_span(together)
            if found is None:
                if spans:
                    z, starts, stops = self._case_spans()
                break
            kind, group_z, start, stop = found
            members = np.ones(cases, dtype=bool) if kind is None else kinds.of_case == kind
            shape: Shape = "diffuse" if kind is None else "kind"
            name = None if kind is None else kinds.names[kind]
            self._set_aside(members, start, stop, (shape, name) if group_z >= named_z else None)
        last = nights - self._kept[::-1].argmax(axis=0)
        stops = np.where(stops >= last, nights, stops)
        believed = z >= np.where(stops == nights, EXCUSED_Z, ENDED_Z)
        keys = np.c_[starts, stops, z >= named_z]
        for start, stop, named in np.unique(keys[believed], axis=0).tolist():
            members = believed & (keys == (start, stop, named)).all(axis=1)
            self._set_aside(members, start, stop, ("cases", None) if named else None)

    def _set_aside(self, members: Mask, start: int, stop: int, name: tuple[Shape, str | None] | None) -> None:
        night = np.arange(len(self._kept))[:, None]
        low, earlier = (start <= night) & (night < stop), self._kept & (night < start)
        aside = low & members
        if stop == len(self._kept):
            # A case that was never seen before the drop is hard, and has not fallen.
            members = members & earlier.any(axis=0)
            excused = ((self._kept & low).sum(axis=0) > earlier.sum(axis=0)) | (not self._recording)
            aside = members & (low != excused)
            self.unusual |= members & excused
            if name and (members & excused).any():
                self.drops.append(
                    Drop(Group(*name, members & excused), start, (self._given * earlier).pooled())
                )
        self._kept &= ~(aside & (self._kept & ~aside).any(axis=0))

    def _case_spans(self) -> tuple[Floats, Ints, Ints]:
        """Each case's lowest span, by the root of its binomial deviance: its z, start and stop."""
        counts = self._counts * (self._weights() / self._dispersion)
        z, starts, stops = np.zeros(len(self.unusual)), *np.zeros((2, len(self.unusual)), dtype=np.int64)
        # No span can stand out by more than all of a case's nights do.
        pooled = counts.pooled()
        whole = _log_fit(pooled.total, pooled.trials)
        varied = np.flatnonzero(
            2 * (_log_fit(counts.total, counts.trials).sum(axis=0) - whole) > EXCUSED_Z**2
        )
        if varied.size:
            (first, last), passes = _spans(counts.total[:, varied])
            trials, rest = _spans(counts.trials[:, varied])[1], pooled[varied]
            fit = _log_fit(passes, trials) + _log_fit(rest.total - passes, rest.trials - trials)
            deviance = 2 * (fit - whole[varied]) * (passes < trials * rest.means)
            best = deviance.argmax(axis=0)
            z[varied] = np.sqrt(np.maximum(deviance.max(axis=0), 0))
            starts[varied], stops[varied] = first[best], last[best]
        return z, starts, stops

    def _telling(self) -> Floats:
        """Up to 1: what each case's miss says of a loss of passes. It says most where misses are rare."""
        pooled = (self._counts * self._kept).pooled()
        rates = np.clip(pooled.means, 0.01, SUREST_RATE)
        ratios = np.log((1 - USUAL_KEPT * rates) / (USUAL_KEPT * (1 - rates)))
        return np.asarray(ratios / ratios.max())

    def _group_span(self, counted: Mask) -> tuple[int | None, float, int, int] | None:
        """The lowest span of a kind or else of the suite: the kind, its z, start and stop."""
        kinds = self._kinds
        lost, variance = self._residuals()
        telling = self._telling() * counted
        lost, shared, variance, trials = (
            np.c_[kinds.total((values * telling).T).T, values @ telling]
            for values in (lost, variance, variance * telling, self._counts.trials * self._kept)
        )
        weights = 1 / (1 + (USUAL_SPREAD * shared) ** 2 / (variance + 1e-9))
        lost, variance = lost * weights, variance * weights
        lost = lost - variance * lost.sum(axis=0) / (variance.sum(axis=0) + 1e-9)
        (starts, stops), inside = _spans(variance)
        # Half a pass is given back, since a miss or two in cases that seldom miss is far from normal.
        z = (_spans(lost)[1] - 0.5) / np.sqrt(inside * (1 - inside / (variance.sum(axis=0) + 1e-9)) + 0.02)
        stops = np.where(
            stops[:, None] >= len(lost) - (trials[::-1] > 0).argmax(axis=0), len(lost), stops[:, None]
        )
        z *= z >= np.where(stops == len(lost), EXCUSED_Z, ENDED_Z)
        if not z.any():
            return None
        group = len(kinds.names)
        if z[:, :-1].any():
            span, kind = np.unravel_index(z[:, :-1].argmax(), z[:, :-1].shape)
            loss, size = (
                values[starts[span] : stops[span, kind]].sum(axis=0) for values in (lost / weights, trials)
            )
            elsewhere = (loss[-1] - loss[kind]) / max(size[-1] - size[kind], 1)
            if not z[:, -1].any() or loss[kind] / size[kind] > 2.5 * elsewhere:
                group = int(kind)
        best = (z + ONGOING_LEAD * (z > 0) * (stops == len(lost)))[:, group].argmax()
        found = None if group == len(kinds.names) else group
        return found, float(z[best, group]), int(starts[best]), int(stops[best, group])


def _spans(values: Floats) -> tuple[tuple[Ints, Ints], Floats]:
    """Every span of nights as its start and stop, and the sums over each. Later starts come first."""
    starts, stops = (ends[::-1] for ends in np.triu_indices(len(values) + 1, 1))
    sums = np.cumsum(np.vstack([np.zeros(values.shape[1]), values]), axis=0)
    return (starts, stops), sums[stops] - sums[starts]


def _log_fit(passes: Floats, trials: Floats) -> Floats:
    """The binomial log likelihood at the best rate."""
    passes, misses = np.maximum(passes, 0), np.maximum(trials - passes, 0)
    return np.asarray(xlogy(passes, passes) + xlogy(misses, misses) - xlogy(passes + misses, passes + misses))
