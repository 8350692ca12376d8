"""A pull request's changes to the rules that it is judged by. They apply, so a reviewer must see them."""

from collections.abc import Sequence
from dataclasses import fields

from evalkit.config import Config
from evalkit.plaintext import listing, one_line
from evalkit.records import Case, Thresholds

_SETTINGS = ("model", *(part.name for part in fields(Thresholds)), "trials", "min_trials", "max_trials")


def changed_settings(before: Config, after: Config) -> list[str]:
    return [
        f"`{key}` changes from {_shown(getattr(before, key))} to {_shown(getattr(after, key))}."
        for key in _SETTINGS
        if getattr(before, key) != getattr(after, key)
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
    }
    return [f"{label}: {listing([case.id for case in cases])}." for label, cases in groups.items() if cases]


def _shown(value: object) -> str:
    return (
        "unset"
        if value is None
        else one_line(str(value), 80).removesuffix(".0" if isinstance(value, float) else "")
    )
