"""What a pull request does to its own gate: which history lines count, and which rules it changes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from datetime import datetime

from evalkit.core.cases import Case
from evalkit.core.config import Config, Judge
from evalkit.core.history import Acceptance, Exclusion, History, Night, Restart, Thresholds
from evalkit.core.plaintext import count, listing, one_line, percent
from evalkit.core.tally import mean_rate
from evalkit.gating.band import MIN_BASELINE_RUNS
from evalkit.results.history_file import Entry, extended

_IGNORED = "That is ignored here, and takes effect on merging."
_SETTINGS = (
    *("model", *(part.name for part in fields(Thresholds))),
    *("trials", "min_trials", "max_trials", "judge", "expect", "columns", "wordings", "watch"),
)


def trusted_history(
    proposed: History, *, base: History, fork: History, now: datetime
) -> tuple[History, list[str]]:
    """The history to judge by, and a sentence on each thing that the pull request did to the history.

    It is the base branch's, so that a change cannot lower its own bar unseen. The one way to bring new
    nights along is deliberate, and is announced: enough conclusive runs of a new model, or after a restart.
    Cases that it accepts start afresh, and are announced too.

    Args:
        proposed: The history in the pull request.
        base: The history at the base branch's tip.
        fork: The history at the last commit that the two share, which tells whose a difference is.
        now: Lines dated later do not count.
    """
    known = {night.identity for night in base.nights + fork.nights}
    own = History(
        nights=tuple(night for night in proposed.nights if night.identity not in known),
        restarts=tuple(line for line in proposed.restarts if line not in base.restarts + fork.restarts),
        exclusions=tuple(e for e in proposed.exclusions if e not in base.exclusions + fork.exclusions),
    )
    settled = base.acceptances + fork.acceptances
    accepted = [line for line in proposed.acceptances if line not in settled and line.time <= now]
    trusted, findings = extended(base, accepted), [_acceptance(line) for line in accepted]
    for model in sorted({night.model for night in own.nights} | {line.model for line in own.restarts}):
        adopted, finding = _new_baseline(model, own, base, now)
        trusted = extended(trusted, adopted)
        findings.append(finding)
    edits = _ignored_edits(proposed, own, fork)
    return trusted, [*findings, *(f"This pull request {one}. {_IGNORED}" for one in edits)]


def brings_a_baseline(trusted: History, base: History) -> bool:
    """Whether the pull request's own runs of a new model, or after a restart, were taken up."""
    accepted = {(line.time, line.model, line.run) for line in trusted.acceptances}
    return bool({n.identity for n in trusted.nights} - {n.identity for n in base.nights} - accepted)


def _acceptance(line: Acceptance) -> str:
    return (
        f"This pull request accepts a change in {count(len(line.cases), 'case')} "
        f"({one_line(line.reason, 200)}), whose earlier nights are set aside: {listing(line.cases)}."
    )


def _new_baseline(model: str, own: History, base: History, now: datetime) -> tuple[list[Entry], str]:
    """The pull request's lines of this model that count, and why they do or do not."""
    together = extended(own, base.restarts)
    runs = together.usable_nights(model, before=now)
    served = runs[-1].served_model if runs else None
    runs = together.usable_nights(model, served_model=served, before=now)
    earlier = base.usable_nights(model, served_model=served)
    restarts = [line for line in together.restarts if line.model == model and line.time <= now]
    restart = restarts[-1] if restarts and restarts[-1] in own.restarts else None
    name = one_line(model, 80)

    if earlier and not restart:
        return [], (
            f"Not counted: this pull request's history lines of {name}, which has nights already. "
            f'After an intended change, run `evalkit baseline --runs {MIN_BASELINE_RUNS} --restart "why"`.'
        )
    if len(runs) < MIN_BASELINE_RUNS:
        what = f"restart of {name}" if restart else f"history lines of {name}"
        return [], (
            f"Not counted: this pull request's {what}. A new history needs {MIN_BASELINE_RUNS} conclusive "
            f"runs, and this has {len(runs)}. Run `evalkit baseline --runs {MIN_BASELINE_RUNS - len(runs)}`."
        )
    if restart is None:
        return [*runs], f"This pull request adopts {name}, and is judged by {_own_runs(runs)}."
    return _restarted(restart, runs, earlier)


def _restarted(restart: Restart, runs: list[Night], earlier: list[Night]) -> tuple[list[Entry], str]:
    finding = (
        f"This pull request restarts the history of {one_line(restart.model, 80)} "
        f"({one_line(restart.reason, 200)}), and is judged by {_own_runs(runs)}."
    )
    if earlier:
        finding += f" It sets aside {count(len(earlier), 'night')}, at {_mean(earlier)}."
    # While the pull request waits, the base branch goes on recording nights that lack its change.
    since = [night for night in earlier if night.time >= restart.time]
    if since:
        finding += (
            f" Of those, {listing([night.run for night in since], most=4)} came after the restart, and would "
            "count again on merging: use `evalkit history --exclude RUN --why TEXT`."
        )
    why = "recorded without this pull request's change"
    aside = [Exclusion(time=night.time, model=night.model, run=night.run, reason=why) for night in since]
    return [restart, *runs, *aside], finding


def _ignored_edits(proposed: History, own: History, fork: History) -> Iterator[str]:
    kept = {night.identity: night for night in proposed.nights}
    if altered := [night.run for night in fork.nights if kept.get(night.identity) != night]:
        yield f"edits or removes {count(len(altered), 'night')}: {listing(altered)}"
    if lost := {*fork.restarts, *fork.exclusions} - {*proposed.restarts, *proposed.exclusions}:
        lines = count(len(lost), "restart or exclusion", "restarts or exclusions")
        yield f"edits or removes {lines}"
    if withdrawn := [line for line in fork.acceptances if line not in proposed.acceptances]:
        yield f"edits or removes {count(len(withdrawn), 'acceptance')}"
    own_nights = {night.identity for night in own.nights}
    if excluded := [line.run for line in own.exclusions if line.identity not in own_nights]:
        yield f"excludes {count(len(excluded), 'night')}: {listing(excluded)}"


def _own_runs(runs: list[Night]) -> str:
    return f"its own {count(len(runs), 'conclusive run')}, at {_mean(runs)}"


def _mean(nights: list[Night]) -> str:
    passes, graded = sum(sum(n.cases.passes) for n in nights), sum(n.cases.graded for n in nights)
    return f"{percent(mean_rate(night.rate for night in nights))} ({passes:,}/{graded:,})"


def changed_settings(before: Config, after: Config) -> list[str]:
    changed = [key for key in _SETTINGS if getattr(before, key) != getattr(after, key)]
    shown = {key: (_shown(getattr(before, key)), _shown(getattr(after, key))) for key in changed}
    return [
        f"`{key}` changes." if old == new else f"`{key}` changes from {old} to {new}."
        for key, (old, new) in shown.items()
    ]


def changed_cases(before: Sequence[Case], after: Sequence[Case]) -> list[str]:
    """Critical marks, and each other way in which a case can stop holding a pull request to account."""
    old, new = {case.id: case for case in before}, {case.id: case for case in after}
    removed = [case for case in before if case.id not in new]
    kept = [(case, new[case.id]) for case in before if case.id in new]
    edited = [was for was, now in kept if was.fingerprint != now.fingerprint]
    moved = [was for was, now in kept if not all(map(now.matches, was.suite))]
    groups = {
        "No longer critical": [was for was, now in kept if was.critical and not now.critical],
        "Newly critical": [c for c in after if c.critical and not (c.id in old and old[c.id].critical)],
        "Critical, and removed": [case for case in removed if case.critical],
        "Critical, and edited": [case for case in edited if case.critical],
        "Critical, and taken out of a suite": [case for case in moved if case.critical],
        "Cases removed": [case for case in removed if not case.critical],
        "Cases edited, which start without a history": [case for case in edited if not case.critical],
        "Cases taken out of a suite": [case for case in moved if not case.critical],
        "Cases moved to another kind": [was for was, now in kept if was.kind and not now.matches(was.kind)],
    }
    return [f"{label}: {listing([case.id for case in cases])}." for label, cases in groups.items() if cases]


def _shown(value: object) -> str:
    if value is None or value == {}:
        return "unset"
    if isinstance(value, Judge):  # its address and headers may hold keys
        return f"{value.provider} {one_line(value.model, 80)}"
    if isinstance(value, dict | tuple | bool):
        return one_line(json.dumps(value, default=asdict, ensure_ascii=False), 300)
    return one_line(str(value), 80).removesuffix(".0" if isinstance(value, float) else "")
