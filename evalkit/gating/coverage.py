"""What a run leaves unseen of the cases that its baseline usually grades."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import exp, fsum, lgamma, log

from evalkit.core.cases import cases_under
from evalkit.core.history import Thresholds
from evalkit.core.measurements import Measurements
from evalkit.core.runs import Run
from evalkit.core.scores import Score
from evalkit.core.tally import Tally, is_under
from evalkit.gating.scores import ScoreResult

GATHERING_P_VALUE = 0.004
"""For each of the two tests in `gathered_errors`, so that scattered errors hold up under 1% of runs."""
ERROR_PRONE_SHARE = 0.25
"""A case whose past trials erred this often is expected to err again."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Coverage:
    """Accounts for each usual case: it was compared, or it is in one of the four lists."""

    usual: int
    """The cases that the newest baseline run graded, less those that a filter left out."""
    compared: int
    missing: tuple[str, ...]
    skipped: tuple[str, ...]
    errored: tuple[str, ...]
    """Those that have no graded trial in this run."""
    edited: tuple[str, ...]
    broken_by_edit: tuple[str, ...]
    """The edited cases that used to pass, and that fail every trial in this run."""
    skipped_critical: tuple[str, ...] = ()
    failing_replacements: tuple[str, ...] = ()
    """New cases that fail every trial, where they have taken the place of most of the usual ones."""

    @property
    def is_partial(self) -> bool:
        return self.compared < self.usual

    def is_short(self, thresholds: Thresholds, *, count_edited: bool = False) -> bool:
        """Whether too few cases were compared. With `count_edited`, whether too few were even graded."""
        if not self.usual:
            return False
        if self.skipped_critical and thresholds.min_coverage != 0:
            return True
        if thresholds.min_coverage is None:
            return is_under(thresholds.max_error_share, len(self.skipped) / self.usual)
        seen = self.compared + len(self.edited) * count_edited
        return is_under(seen / self.usual, thresholds.min_coverage)


def coverage_of(run: Run, earlier: Sequence[Tally], critical: Collection[str] = ()) -> Coverage | None:
    """Against the newest of the earlier runs, oldest first, that graded one of the run's cases.

    `critical` are the cases that were so before, since a run knows a skipped case only by its id.
    """
    now, skipped = run.full_tally, set(run.skipped)
    row_of = {case: row for row, case in enumerate(now.ids)}
    skipped.update(cases_under(skipped, (case for tally in earlier for case in tally.ids)))
    named = row_of.keys() | skipped
    newest = next((tally for tally in reversed(earlier) if not named.isdisjoint(_answered(tally))), None)
    if newest is None:
        return None
    usual, left_out = _answered(newest), set(run.left_out)
    known = dict.fromkeys(
        case for tally in earlier if skipped for case in _answered(tally) if case in skipped
    )
    if len(known.keys() - usual) > len(usual):  # a night of a small subset must not hide skips in the rest
        usual = list(dict.fromkeys([*usual, *known]))
    if (run.filter or run.shard) and not left_out:  # a run file of format 1 does not list them
        left_out = set(usual) - named
    then = newest.aligned_to(now)
    answered, same_case, graded = now.answered_by_case, then.answered_by_case, now.graded_by_case
    has_rate = any(graded)
    if not all(same_case):
        # A case that the newest run lacked, or whose edit is taken back, still has the nights before it.
        nightly = (tally.aligned_to(now).answered_by_case for tally in earlier)
        same_case = list(map(sum, zip(*nightly, strict=True)))

    def fate_of(row: int) -> str:
        # A case that now has only scores has dropped out of the rate that is judged.
        lost_outcomes = has_rate and then.passes[row] and answered[row] and not graded[row]
        return "edited" if lost_outcomes or not same_case[row] else "compared" if answered[row] else "errored"

    fates: dict[str, list[str]] = {
        fate: [] for fate in ("compared", "missing", "skipped", "errored", "edited")
    }
    for case in usual:
        if (row := row_of.get(case)) is not None:
            fates[fate_of(row)].append(case)
        elif case not in left_out:
            fates["skipped" if case in skipped else "missing"].append(case)
    failing = [
        case for case, row in row_of.items() if now.fails[row] and not (now.passes[row] or same_case[row])
    ]
    return Coverage(
        usual=sum(map(len, fates.values())),
        compared=len(fates["compared"]),
        missing=tuple(fates["missing"]),
        skipped=tuple(fates["skipped"]),
        errored=tuple(fates["errored"]),
        edited=tuple(fates["edited"]),
        broken_by_edit=_used_to_pass(failing, earlier),
        skipped_critical=tuple(case for case in fates["skipped"] if case in critical),
        failing_replacements=_failing_replacements(now, fates["missing"], len(fates["compared"]), earlier),
    )


def _failing_replacements(
    now: Tally, missing: list[str], compared: int, earlier: Sequence[Tally]
) -> tuple[str, ...]:
    """Where ids are made from the inputs, as many tools' are, an edit shows as one case gone and one new."""
    if len(missing) <= compared:
        return ()
    known = {case for tally in earlier for case in tally.ids}
    rows = zip(now.ids, now.passes, now.fails, strict=True)
    failing = tuple(case for case, passes, fails in rows if fails and not passes and case not in known)
    return failing if len(failing) > max(compared, len(missing) / 2) else ()


def _answered(tally: Tally) -> list[str]:
    return [case for case, answered in zip(tally.ids, tally.answered_by_case, strict=True) if answered]


def _used_to_pass(cases: list[str], earlier: Sequence[Tally]) -> tuple[str, ...]:
    """Those that passed at least half of their trials, as they last stood."""
    wanted, passes, fails = set(cases), Counter[str](), Counter[str]()
    last: dict[str, str] = {}
    for tally in reversed(earlier if cases else ()):
        for case, version, passed, failed in zip(
            tally.ids, tally.fingerprints, tally.passes, tally.fails, strict=True
        ):
            if case in wanted and (passed or failed) and last.setdefault(case, version) == version:
                passes[case] += passed
                fails[case] += failed
    return tuple(case for case in cases if passes[case] >= max(1, fails[case]))


def gathered_errors(now: Tally, earlier: Sequence[Tally]) -> tuple[str, ...]:
    """The cases on which errors gather more than chance allows, of those that used to answer.

    `earlier` is in the rows of `now`. Errors that fall at random are as likely on one trial as on another,
    whatever their number. So the test asks how often this many errors, dealt at random, would fill so many
    cases: first most of their trials, then all. With one trial a case, only a kind can show it.
    """
    if not any(now.errors):
        return ()
    answered = now.answered_by_case
    drawn = {row: answered[row] + now.errors[row] for row in _used_to_answer(earlier)}
    by_kind = max(drawn.values(), default=0) == 1
    groups: defaultdict[str | int, list[int]] = defaultdict(list)
    for row in drawn:
        groups[(by_kind and now.kinds[row]) or row].append(row)
    trials = {group: sum(drawn[row] for row in rows) for group, rows in groups.items()}
    lost = {group: sum(now.errors[row] for row in rows) for group, rows in groups.items()}
    total, errors = sum(trials.values()), sum(lost.values())
    for least in (
        {size: size // 2 + 1 for size in trials.values()},
        {size: size for size in trials.values()},
    ):
        filled = [group for group, size in trials.items() if size and lost[group] >= least[size]]
        if not filled:
            continue
        chance = {size: _hypergeometric_tail(least[size], size, errors, total) for size in least if size}
        mean_chance = fsum(chance[size] for size in trials.values() if size) / len(trials)
        # A union bound over the sets of that many cases, whose counts are negatively associated.
        if _log_choose(len(trials), len(filled)) + len(filled) * log(mean_chance) < log(GATHERING_P_VALUE):
            return tuple(now.ids[row] for group in filled for row in groups[group] if now.errors[row])
    return ()


def gathered_blanks(
    run: Run, scores: Mapping[str, ScoreResult], earlier: Iterable[tuple[Tally, Measurements]]
) -> dict[str, tuple[str, ...]]:
    """For each declared score, the cases on which blanks and values off its range gather, as errors may."""
    gappy = {name: result.score for name, result in scores.items() if result.declared and result.missing}
    runs = [*earlier, (run.tally, Measurements.of(run))] if gappy else []
    gathered = {}
    for name, score in gappy.items():
        *past, now = (_blanks_as_errors(tally, measured, name, score) for tally, measured in runs)
        if cases := gathered_errors(now, past):
            gathered[name] = cases
    return gathered


def _blanks_as_errors(tally: Tally, measured: Measurements, name: str, score: Score) -> Tally:
    """A failed trial is not expected to have a score."""
    zeros = (0,) * len(tally.ids)
    valid = tuple(map(len, measured.values(name, score))) or zeros
    rows = zip(tally.answered_by_case, tally.fails, valid, strict=True)
    blanks = tuple(max(answered - fails - count, 0) for answered, fails, count in rows)
    return replace(tally, passes=valid, fails=zeros, errors=blanks, scored=())


def _used_to_answer(earlier: Sequence[Tally]) -> list[int]:
    """The rows of the cases that seldom erred, and that never lost a night of several trials to errors."""
    answers = zip(*(tally.answered_by_case for tally in earlier), strict=True)
    errors = zip(*(tally.errors for tally in earlier), strict=True)
    return [
        row
        for row, (answered, erred) in enumerate(zip(answers, errors, strict=True))
        if sum(erred) < ERROR_PRONE_SHARE * (sum(erred) + sum(answered))
        and not any(lost > 1 and not kept for kept, lost in zip(answered, erred, strict=True))
    ]


def _hypergeometric_tail(least: int, size: int, errors: int, total: int) -> float:
    """The chance that `size` of `total` trials hold at least `least` of the errors. scipy is slow to load."""
    possible = range(max(least, size - (total - errors)), min(size, errors) + 1)
    ways = (_log_choose(errors, k) + _log_choose(total - errors, size - k) for k in possible)
    return max(fsum(exp(way - _log_choose(total, size)) for way in ways), 1e-300)


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
