"""Which trials to draw next: those that the plain rules ask for, and those that are worth their price."""

import numpy as np

from evalkit.estimates.edits.comparison import UNWORDED_SHARE, WORDINGS, Comparison
from evalkit.estimates.edits.falls import Trial
from evalkit.estimates.edits.records import Draws, Floats, Ints, Mask, Side

# A trial is worth the odds of "worse", times how far "worse" and "the same" disagree about it. It is drawn
# if that reaches the price. A flaky suite's trials each say less, so its price is lower.
SETTLED_PRICE = 2.5e-3
FLAKY_PRICE = 1.1e-3
# Past these odds a run is nearly sure to be decided, and no trial is worth more for it.
MOST_EAGER = 4.0
# A round adds at most this share of the calls so far: few waits, and little spent past the deciding trial.
GROWTH = 0.3
# A trial worth under this share of the best waits for a later round, which may not need it.
NEAR_BEST = 0.15
# A case that moved is drawn so often on the base as written, unless the nights bear the base out this nearly.
BASE_TRIALS = 3
NIGHTS_AGREE = 0.1
# A case that newly crashes in this share of its trials gets twice as many, until that is settled.
OFTEN_CRASHING = 0.15
# Wordings come this many at first, and then double, since most borderline cases waver at once.
FIRST_WORDINGS = 2
# Where wordings only tell which cases to name, those cases share this many: the ones that rose, and the ones
# that fell in a run that has failed. Two can then be proven, and many cost little.
NAMING_WORDINGS = 2 * WORDINGS
# A failed run in which more cases than this clearly moved is plain enough as it is.
MOST_NAMED = 16


def next_round(now: Comparison, drawable: Mask) -> Draws:
    change, base = now.change, now.base
    none = np.zeros_like(change.calls)
    if now.fails and now.moved.sum() > MOST_NAMED:
        return Draws(none, none, none, none)
    if base and now.is_screening and now.is_suspect and not now.fails:
        return Draws(none, none, now.by_nights.astype(np.int64), none)

    # A case that mostly errs would use up its trials and show nothing.
    drawable = drawable & now.compared & (change.calls < 2 * (change.written + change.reworded).trials)
    rewordable = drawable & now.terms.rewordable & ~now.as_written
    asked = _wordings_asked(now, rewordable)
    written, base_written, reworded = (
        (none, none, none) if now.fails else _worth_their_price(now, drawable & (asked == 0), rewordable)
    )
    reworded = np.maximum(asked, reworded)
    trials = change.written.trials
    crashing = drawable & ~now.crashing & (now.crashes >= OFTEN_CRASHING * trials) & (not now.fails)
    written = np.maximum(written, crashing * trials)
    ours = _within_cap(now, change, written, reworded)
    if base is None:
        return Draws(*ours, none, none)
    base_written = np.maximum(base_written, _pairs_asked(now, base) * drawable)
    base_written = np.maximum(base_written, crashing * (2 * trials - base.written.trials))
    return Draws(*ours, *_within_cap(now, base, base_written, reworded))


def _pairs_asked(now: Comparison, base: Side) -> Floats:
    """The base meets every case that missed or moved, whatever the nights say: it may be newer than they."""
    missed = now.change.written.means < (now.before.means - now.clear_gap if now.model.score else 1)
    borne_out = np.zeros_like(missed)
    if nights := now.model.nights:
        borne_out = now.model.known & (np.abs(nights.standing.means - base.written.means) <= NIGHTS_AGREE)
    confirming = (now.moved & ~borne_out) * (BASE_TRIALS - base.written.trials)
    return np.where(base.unmet, missed | now.moved, confirming)


def _wordings_asked(now: Comparison, rewordable: Mask) -> Floats:
    """A case that moved is asked in other words until it wavers, or its move is proven."""
    fell, had, still_open = now.gaps < 0, now.change.reworded.trials, ~now.wavers
    if base := now.base:
        # Where the base passes no wording, more of them tell whether wordings apply at all.
        still_open |= fell & (base.reworded.means <= UNWORDED_SHARE * base.written.means)
        still_open &= ~base.unmet
        had = np.minimum(had, base.reworded.trials)
    still_open &= now.moved & rewordable
    for_a_name = ~fell | now.fails
    share = np.clip(NAMING_WORDINGS // max((still_open & for_a_name).sum(), 1), FIRST_WORDINGS, WORDINGS)
    left = np.where(for_a_name, share, WORDINGS) - had
    return np.asarray(still_open * np.clip(left, 0, np.maximum(had, FIRST_WORDINGS)))


def _worth_their_price(now: Comparison, drawable: Mask, rewordable: Mask) -> tuple[Ints, Ints, Ints]:
    """Trials as written on the change, the same on the base, and wordings, which both sides get.

    A case that fails on both sides is worth none, since neither "worse" nor "the same" expects it to pass.
    """
    falls, sides = now.falls, [now.change, now.base or now.change]
    calls = np.array([side.calls for side in sides])
    room = drawable & (calls < now.terms.max_trials)
    written, reworded = np.zeros(calls.shape), np.zeros(len(drawable))
    written[0] = falls.divergence(Trial.CHANGE) * room[0]
    if paired := bool(now.base) and not now.is_screening:
        written[1] = falls.divergence(Trial.CONTROL) * room[1]
    if rewordable.any():
        sorts = [Trial.CHANGE_REWORDED, Trial.CONTROL_REWORDED] if now.base else [Trial.CHANGE_REWORDED]
        reworded = np.mean([falls.divergence(sort) for sort in sorts], axis=0) * (
            rewordable & room.all(axis=0)
        )
    in_words = reworded > written.sum(axis=0) / (1 + paired)
    values = np.where(in_words, [reworded, reworded * bool(now.base)], written)
    values *= min(falls.odds / now.terms.measures, MOST_EAGER) / falls.by_heat(SETTLED_PRICE, FLAKY_PRICE)
    more = _share_round(values.ravel(), calls.ravel()).reshape(calls.shape)
    return more[0] * ~in_words, more[1] * ~in_words, more.max(axis=0) * in_words


def _share_round(values: Floats, calls: Ints) -> Ints:
    """Further trials for each case, from the value of its next one in prices. Each is worth less."""
    if values.max() < 1:
        return np.zeros_like(calls)
    most = np.maximum(calls // 2, 2)
    cases = np.repeat(np.arange(len(calls)), most)
    earlier = np.arange(len(cases)) - np.repeat(most.cumsum() - most, most)
    listed = values[cases] / (1 + earlier / most[cases])
    best = np.argsort(-listed, kind="stable")[: max(2, int(GROWTH * calls.sum()))]
    # A round that is being drawn anyway takes along those that are nearly worth it.
    best = best[listed[best] >= max(NEAR_BEST * values.max(), 2 / 3)]
    return np.bincount(cases[best], minlength=len(calls))


def _within_cap(
    now: Comparison, side: Side, written: Floats | Ints, reworded: Floats | Ints
) -> tuple[Ints, Ints]:
    left = np.maximum(now.terms.max_trials - side.calls, 0)
    return np.minimum(written, left).astype(np.int64), np.clip(left - written, 0, reworded).astype(np.int64)
