"""Joins the shards of one run, or the files over which another tool spread one."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from evalkit.core.errors import EvalkitError
from evalkit.core.plaintext import listing, one_line
from evalkit.core.runs import Run
from evalkit.results.ids import with_tests_apart
from evalkit.results.loading import RunSource, StrPath, load_runs
from evalkit.results.run_file import write_run
from evalkit.runner.preparing import was_chosen
from evalkit.runner.resuming import commits_differ, differences

log = logging.getLogger(__name__)


def join_shards(shards: Sequence[Run]) -> Run:
    """One run, with the earliest shard's time. It is unfinished if a shard is missing or unfinished."""
    if not shards:
        raise EvalkitError("There is nothing to merge. Name the shards' run files.")
    if all(shard.imported_from and not shard.adaptive for shard in shards):
        return _join_imported(shards)
    if odd := next((shard for shard in shards if not shard.shard or shard.adaptive or shard.base), None):
        problem = "was drawn by `check`" if odd.shard else "is not a shard"
        raise EvalkitError(f"{_label(odd)} {problem}. Merge only what `evalkit run --shard` drew.")
    first = min(shards, key=lambda shard: (not was_chosen(shard.name), shard.time))
    by_number: dict[int, Run] = {}
    for shard in shards:
        if found := _mismatches(first, shard):
            raise EvalkitError(
                f"{_label(first)} and {_label(shard)} are not parts of one run, since they differ in: "
                f"{', '.join(found)}. Draw every shard from the same commit with the same flags."
            )
        number, total = shard.shard or (1, 1)
        if twin := by_number.get(number):
            problem = f"{_label(twin)} and {_label(shard)} overlap: both are shard {number}/{total}"
            raise EvalkitError(f"{problem}. Leave one out.")
        by_number[number] = shard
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


def _join_imported(parts: Sequence[Run]) -> Run:
    """Nothing shows that a part is missing. The gate then finds its cases missing, against the history."""
    first, holders = parts[0], dict[str, Run]()
    parts = with_tests_apart(parts)
    graded_by = {name: value for part in parts for name, value in part.graded_by.items()}
    for part in parts:
        differs = {
            "model": part.model != first.model,
            "format": part.imported_from != first.imported_from,
            "task": part.suite_name != first.suite_name,
        } | {name: value != graded_by[name] for name, value in part.graded_by.items()}
        if found := [name for name in differs if differs[name]]:
            problem = f"{_label(part)} is no part of the same run as the others"
            raise EvalkitError(f"{problem}, since it differs in: {listing(found)}. Leave it out.")
        for case in part.cases:
            if (holder := holders.setdefault(case.id, part)) is not part:
                problem = f"{_label(holder)} and {_label(part)} overlap: both have '{one_line(case.id, 80)}'."
                raise EvalkitError(f"{problem} Merge only files that hold different cases.")
    skipped = (case for part in parts for case in part.skipped if case not in holders)
    return replace(
        first,
        time=min(part.time for part in parts),
        skipped=tuple(dict.fromkeys(skipped)),
        scores={name: score for part in parts for name, score in part.scores.items()},
        better={name: better for part in parts for name, better in part.better.items()},
        graded_by=graded_by,
        cases=tuple(case for part in parts for case in part.cases),
        trials=tuple(trial for part in parts for trial in part.trials),
        finished=all(part.finished for part in parts),
        path=None,
        read_with=(),
    )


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
        shards: Runs drawn with `shard`, or another tool's results on different cases: runs, files or folders.
        out: Where to save the whole run, if anywhere.

    Raises:
        EvalkitError: Two shards overlap, or are not parts of one run.
    """
    merged = join_shards(load_runs(shards))
    return merged if out is None else write_run(merged, Path(out))
