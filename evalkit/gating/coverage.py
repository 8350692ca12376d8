"""What a run leaves unseen of the cases that its control usually grades."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress

from evalkit.core.cases import cases_under
from evalkit.core.history import Thresholds
from evalkit.core.panel import Panel
from evalkit.core.plaintext import count, listing, percent
from evalkit.core.runs import Run
from evalkit.core.tally import Tally, is_under
from evalkit.gating.reasons import Reason, Rule

FATES = {
    "missing": "missing from this run",
    "skipped": "skipped",
    "errored": "with no graded trial",
    "edited": "edited",
}
_PARTIAL = {True: 0.5, False: 0.1}
"""A night that loses over this share of the usual cases is partial, and not a smaller suite. evalkit refuses
to record a filtered run that it drew (True), but cannot see how another tool's was chosen (False)."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Coverage:
    """Accounts for each usual case: it was compared, or it has one of the four `FATES`."""

    usual: int
    """The cases that the newest whole night graded, less those that a filter left out."""
    compared: int
    missing: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    errored: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    broken_by_edit: tuple[str, ...] = ()
    """The edited cases that used to pass, and that fail every trial in this run."""
    skipped_critical: tuple[str, ...] = ()
    failing_replacements: tuple[str, ...] = ()
    """New cases that fail every trial, where they have taken the place of cases that passed."""
    untested_kinds: tuple[str, ...] = ()
    """Usual kinds of which the run graded no case."""

    @property
    def fates(self) -> dict[str, str]:
        """Why each usual case that was not compared was not."""
        return {case: fate for fate in FATES for case in getattr(self, fate)}

    @property
    def is_partial(self) -> bool:
        return self.compared < self.usual

    def is_short(self, limits: Thresholds, *, count_edited: bool = False) -> bool:
        """Whether too few cases were compared. With `count_edited`, whether too few were even graded."""
        if not self.usual:
            return False
        if self.skipped_critical and limits.min_coverage != 0:
            return True
        if limits.min_coverage is None:
            return is_under(limits.max_error_share, len(self.skipped) / self.usual)
        return is_under((self.compared + len(self.edited) * count_edited) / self.usual, limits.min_coverage)

    @property
    def share(self) -> str:
        return f"{self.compared:,} of {count(self.usual, 'case')}"

    @property
    def losses(self) -> str:
        """A sentence on the cases that were not compared."""
        lists = {words: getattr(self, fate) for fate, words in FATES.items()}
        lost = (
            f"{len(cases):,} {words} ({listing(cases, most=4)})" for words, cases in lists.items() if cases
        )
        return f"Not compared, of the usual {count(self.usual, 'case')}: {'; '.join(lost)}."

    def reason(self, limits: Thresholds, if_intended: str) -> Reason | None:
        said: list[tuple[str, str, str]] = []
        is_short, run_them = (
            self.is_short(limits),
            "Find out why those cases were not compared, and run them.",
        )
        any_skips = f"{run_them} To allow any skips, pass `--min-coverage 0`."
        if is_short and (critical := self.skipped_critical):
            were = "cases {} were" if len(critical) > 1 else "case {} was"
            said.append((f"the critical {were.format(listing(critical, most=3))} skipped", "", any_skips))
        elif is_short and limits.min_coverage is None:
            allowed = f"Up to {percent(limits.max_error_share)} of the usual cases may be skipped."
            said.append(
                (f"{len(self.skipped):,} of {count(self.usual, 'case')} were skipped", allowed, any_skips)
            )
        elif is_short:
            asked = f"`min_coverage` asks for {percent(limits.min_coverage)} of them."
            said.append((f"only {self.share} were compared", asked, run_them))
        check = "Check those cases' inputs and expected answers."
        if broken := self.broken_by_edit:
            cause = f"The edit may be wrong, or may hide a regression, in {listing(broken)}."
            said.append(
                (f"{count(len(broken), 'edited case')} used to pass and failed every trial", cause, check)
            )
        if new := self.failing_replacements:
            headline = (
                f"cases that used to pass are gone, and {count(len(new), 'new case')} failed every trial"
            )
            said.append((headline, f"They may be the same cases, edited: {listing(new, most=4)}.", check))
        if not said:
            return None
        headlines, causes, cures = zip(*said, strict=True)
        return Reason(
            Rule.COVERAGE,
            ", and ".join(headlines),
            " ".join(filter(None, [self.losses * self.is_partial, *causes])),
            " ".join(filter(None, [*dict.fromkeys(cures), if_intended])),
            acceptable=(*broken, *(self.fates if is_short or new else ())),
        )


def coverage_of(run: Run, earlier: Panel, critical: Collection[str] = ()) -> Coverage | None:
    """Against the earlier runs, oldest first. None where none of them graded one of the run's cases.

    `critical` are the cases that were so before, since a run knows a skipped case only by its id.
    """
    tallies, now = [tally for tally, _ in earlier.lines], Panel.of_counts(run.full_tally)
    row_of, skipped = {case: row for row, case in enumerate(now.cases.ids)}, set(run.skipped)
    skipped.update(cases_under(skipped, (case for tally in tallies for case in tally.ids)))
    usual = _usual(tallies, row_of.keys() | skipped)
    if not usual:
        return None
    answered, graded = now.answered[0] > 0, now.outcome.count[0] > 0
    known = earlier.answered.any(0)
    # A case that now has only scores has dropped out of the rate that is judged.
    same = known & ~(graded.any() & (earlier.passes[-1] > 0) & answered & ~graded)
    left_out, fates = set(run.left_out), {fate: list[str]() for fate in ("compared", *FATES)}
    for case in usual:
        if (row := row_of.get(case)) is not None:
            fates["edited" if not same[row] else "compared" if answered[row] else "errored"].append(case)
        elif case not in left_out and (left_out or not (run.filter or run.shard)):
            fates["skipped" if case in skipped else "missing"].append(case)
    failing = now.ids((now.fails[0] > 0) & (now.passes[0] == 0) & ~known)
    lost = {case for fate in FATES for case in fates[fate]}
    kinds = (
        kind
        for tally in tallies
        if lost
        for case, kind in zip(tally.ids, tally.kinds, strict=True)
        if case in lost
    )
    tested = {"", *compress(now.cases.kinds, answered)}
    return Coverage(
        usual=sum(map(len, fates.values())),
        compared=len(fates["compared"]),
        **{fate: tuple(fates[fate]) for fate in FATES},
        broken_by_edit=_used_to_pass(failing, tallies),
        skipped_critical=tuple(case for case in fates["skipped"] if case in critical),
        failing_replacements=_replacements(failing, fates, now.cases, tallies),
        untested_kinds=tuple(kind for kind in dict.fromkeys(kinds) if kind not in tested),
    )


def _usual(tallies: Sequence[Tally], ours: set[str]) -> list[str]:
    """The cases that the newest run graded, and those that partial runs since the last whole one lacked."""
    usual: dict[str, None] = {}
    for tally in tallies:
        graded = dict.fromkeys(compress(tally.ids, tally.answered_by_case))
        if graded.keys() != usual.keys() and not ours.isdisjoint(graded):
            is_partial = len(graded) < (1 - _PARTIAL[tally.is_drawn]) * len(usual)
            lost, added = len(usual.keys() - graded), len(graded.keys() - usual)
            usual = usual | graded if is_partial and lost > 2 * added else graded
    return list(usual)


def _replacements(
    failing: Sequence[str], fates: dict[str, list[str]], now: Tally, earlier: Sequence[Tally]
) -> tuple[str, ...]:
    """Where ids are made from the inputs, as many tools' are, an edit shows as one case gone and one new.

    So a new case that fails is suspect where one of its kind that passed is gone, or most of the suite is.
    """
    if not (failing and fates["missing"]):
        return ()
    kind_of = {case: kind for tally in earlier for case, kind in zip(tally.ids, tally.kinds, strict=True)}
    new = tuple(case for case in failing if case not in kind_of)
    gone, compared = _used_to_pass(fates["missing"], earlier), len(fates["compared"])
    if len(gone) > compared and len(new) > max(compared, len(gone) / 2):
        return new
    kinds, kind_now = {kind_of[case] for case in gone}, dict(zip(now.ids, now.kinds, strict=True))
    return tuple(case for case in new if kind_now[case] in kinds)


def _used_to_pass(cases: Sequence[str], earlier: Sequence[Tally]) -> tuple[str, ...]:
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
