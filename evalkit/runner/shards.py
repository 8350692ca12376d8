"""Joins the shards of one run."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from os import PathLike
from pathlib import Path

from evalkit.core.errors import EvalkitError
from evalkit.core.plaintext import listing
from evalkit.core.runs import Run
from evalkit.results.loading import RunSource, StrPath, load_run
from evalkit.results.run_file import write_run
from evalkit.runner.preparing import commits_differ, differences, was_chosen

log = logging.getLogger(__name__)


def join_shards(shards: Sequence[Run]) -> Run:
    """One run, with the earliest shard's time. It is unfinished if a shard is missing or unfinished."""
    if not shards:
        raise EvalkitError("There is nothing to merge. Name the shards' run files.")
    by_number = _by_number(shards)
    first = min(shards, key=lambda shard: (not was_chosen(shard.name), shard.time))
    for shard in shards:
        if shard is not first and (found := _mismatches(first, shard)):
            raise EvalkitError(
                f"{_label(first)} and {_label(shard)} are not parts of one run, since they differ in: "
                f"{', '.join(found)}. Draw every shard from the same commit with the same flags."
            )
    parts = [by_number[number] for number in sorted(by_number)]
    dealt = zip_longest(*(shard.cases for shard in parts))
    cases = tuple(case for hand in dealt for case in hand if case)
    order = {case.id: row for row, case in enumerate(cases)}
    trials = (trial for shard in parts for trial in shard.trials)
    return replace(
        first,
        time=min(shard.time for shard in shards),
        shard=None,
        suite_digest=None,
        planned={case: count for shard in parts for case, count in shard.planned.items()},
        left_out=tuple(case for case in first.left_out if case not in order),
        cases=cases,
        trials=tuple(sorted(trials, key=lambda trial: (order[trial.case], trial.index))),
        finished=_all_there(by_number, _total(first)),
        path=None,
    )


def _by_number(shards: Sequence[Run]) -> dict[int, Run]:
    by_number: dict[int, Run] = {}
    for shard in shards:
        if shard.shard is None:
            raise EvalkitError(
                f"{_label(shard)} is not a shard. Merge only runs that were drawn with --shard."
            )
        if shard.adaptive or shard.base:
            raise EvalkitError(
                f"{_label(shard)} was drawn by `check`. Draw shards with `evalkit run --shard`."
            )
        number = shard.shard[0]
        if number in by_number and _total(by_number[number]) == _total(shard):
            raise EvalkitError(
                f"{_label(by_number[number])} and {_label(shard)} overlap: both are shard "
                f"{number}/{_total(shard)}. Leave one out."
            )
        by_number[number] = shard
    return by_number


def _mismatches(one: Run, other: Run) -> list[str]:
    differs = {
        "number of shards": _total(one) != _total(other),
        "cases": one.suite_digest != other.suite_digest and one.filter == other.filter,
        "trials a case": set(one.planned.values()) != set(other.planned.values()),
        "commit": commits_differ(one, other),
        "name (--seed)": one.name != other.name and was_chosen(one.name) and was_chosen(other.name),
    }
    return differences(one, other) + [name for name in differs if differs[name]]


def _all_there(by_number: dict[int, Run], total: int) -> bool:
    missing = [f"{number}/{total}" for number in range(1, total + 1) if number not in by_number]
    unfinished = [_label(shard) for shard in by_number.values() if not shard.finished]
    if missing:
        log.warning("The merged run is incomplete. Missing shards: %s.", listing(missing))
    if unfinished:
        log.warning("The merged run is incomplete. Unfinished shards: %s.", listing(unfinished))
    return not missing and not unfinished


def _total(shard: Run) -> int:
    return shard.shard[1] if shard.shard else 1


def _label(run: Run) -> str:
    return str(run.path or run.name)


def merge(shards: Iterable[RunSource], out: StrPath | None = None) -> Run:
    """Join the shards of one run. A missing or unfinished shard leaves it incomplete.

    Args:
        shards: Runs drawn with `shard`, or their files.
        out: Where to save the whole run, if anywhere.

    Raises:
        EvalkitError: Two shards overlap, or are not parts of one run.
    """
    sources = [shards] if isinstance(shards, str | PathLike | Run) else shards
    merged = join_shards([load_run(source) for source in sources])
    return merged if out is None else write_run(merged, Path(out))
