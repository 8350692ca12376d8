"""The history file: JSON Lines that only ever grow, and read the same in any order and when doubled."""

import codecs
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from evalkit.core.errors import FileError
from evalkit.core.history import Acceptance, Exclusion, History, Night, Restart
from evalkit.results import lines

FORMAT = 2
"""What is written. A line of format 1 only lacks keys, which take their defaults."""
LOCK_WAIT_SECONDS = 120

Entry = Night | Restart | Exclusion | Acceptance
_TYPES: dict[str, type[Entry]] = {
    "night": Night,
    "restart": Restart,
    "exclusion": Exclusion,
    "acceptance": Acceptance,
}
_TEXT_OR_POINT_ZERO = re.compile(rb'("(?:[^"\\]|\\.)*")|\.0(?=[,\]])')
_MOST_SHARED_VALUES = 100_000
_TAGS = {entry_type: tag for tag, entry_type in _TYPES.items()}


@lines.collector_paused()
def read_history(path: Path) -> History:
    """Read a history; one that does not exist yet is empty."""
    return assemble(_entries(path) if path.exists() else (), path)


def assemble(entries: Iterable[Entry], path: Path | None = None) -> History:
    """Put entries in time order, each once. Of a run recorded before and after a resume, the fuller wins."""
    listed = list(entries)
    nights = sorted((e for e in listed if isinstance(e, Night)), key=lambda n: (n.identity, _fullness(n)))
    restarts = {entry for entry in listed if isinstance(entry, Restart)}
    exclusions = {entry for entry in listed if isinstance(entry, Exclusion)}
    acceptances = {entry for entry in listed if isinstance(entry, Acceptance)}
    return History(
        nights=tuple({night.identity: night for night in nights}.values()),
        restarts=tuple(sorted(restarts, key=lambda restart: (restart.time, restart.model, restart.reason))),
        exclusions=tuple(sorted(exclusions, key=lambda exclusion: (exclusion.identity, exclusion.reason))),
        acceptances=tuple(sorted(acceptances, key=astuple)),
        path=path,
    )


def extended(history: History, entries: Iterable[Entry]) -> History:
    return assemble([*entries_of(history), *entries], history.path)


def entries_of(history: History) -> list[Entry]:
    return [*history.nights, *history.restarts, *history.exclusions, *history.acceptances]


@contextmanager
def locked(path: Path) -> Iterator[History]:
    """Hold the history against other recorders, and yield it as it stands."""
    from filelock import FileLock, Timeout  # slow to import, and only recording needs it

    lock = FileLock(f"{path}.lock", timeout=LOCK_WAIT_SECONDS)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        held = lock.acquire()
    except Timeout:
        raise FileError(path, "is being held by another evalkit process. Let it end, and retry.") from None
    except OSError as error:
        raise FileError(path, f"cannot be written ({error.strerror}). Check its rights.") from None
    with held:
        yield read_history(path)


def append(path: Path, entries: Iterable[Entry]) -> None:
    """Add lines: at the end, or in a git repository where they merge cleanly. Call it inside `locked`."""
    entries = list(entries)
    encoded = list(map(_encode, entries))
    if not encoded:
        return
    with lines.open_to_append(path) as file:
        in_git = any((folder / ".git").exists() for folder in path.resolve().parents)
        file.flush()
        if not in_git or (places := _places(path, entries, encoded)) is None:
            file.writelines(encoded)
            file.flush()
            os.fsync(file.fileno())
            return
    _insert(path.resolve(), places)


def _encode(entry: Entry) -> bytes:
    line = lines.encode(entry, tag={"evalkit": _TAGS[type(entry)], "format": FORMAT})
    # Ratings are most of a night's bytes, and `5` is half as long as `5.0`.
    start, key, numbers = line.partition(b'"measurements":')
    return start + key + _TEXT_OR_POINT_ZERO.sub(rb"\1", numbers)


def _places(path: Path, entries: list[Entry], encoded: list[bytes]) -> dict[int, list[bytes]] | None:
    """The new lines by the number of the line that they follow; None if they all belong at the end.

    GitHub merges without `merge=union`, and two branches that add lines in one place conflict. So a night
    follows its model's newest, as main's nights will. What a pull request adds (a model's first nights, a
    restart, an exclusion or an acceptance) goes anywhere else, and the line between keeps the two apart.
    """
    newest: dict[str, tuple[datetime, int]] = {}
    last = 0
    for last, value in lines.read_objects(path):
        if value.get("evalkit") in ("night", "restart"):
            head = lines.decode(Restart, {**value, "reason": ""}, path, last)
            newest[head.model] = max(newest.get(head.model, (head.time, last)), (head.time, last))
    places: dict[int, list[bytes]] = {}
    if all(isinstance(entry, Night) and entry.model in newest for entry in entries):
        for entry, line in zip(entries, encoded, strict=True):
            places.setdefault(newest[entry.model][1], []).append(line)
    else:
        # Two pull requests are unlikely to draw the same place.
        free = sorted(set(range(last)) - {number for _, number in newest.values()}) or [0]
        places[free[zlib.crc32(b"".join(encoded)) % len(free)]] = encoded
    return None if places.keys() == {last} else places


def _insert(path: Path, places: dict[int, list[bytes]]) -> None:
    with lines.replacing(path) as aside, path.open("rb") as old, aside.open("wb") as new:
        if old.peek().startswith(codecs.BOM_UTF8):
            new.write(old.read(len(codecs.BOM_UTF8)))
        new.writelines(places.get(0, ()))
        for number, line in enumerate(old, 1):
            new.writelines([line, *places.get(number, ())])
        new.flush()
        os.fsync(new.fileno())
        shutil.copymode(path, aside)


def _fullness(night: Night) -> tuple[Any, ...]:
    answered = night.cases.graded + sum(night.cases.scored)
    # These only break ties, so that the order of lines never matters.
    ties = (
        night.verdict,
        night.reasons,
        sorted(night.graded_by.items()),
        night.cases.fingerprints,
        night.cases.passes,
    )
    return night.revision, night.conclusive, answered, ties


def _entries(path: Path) -> Iterator[Entry]:
    seen: dict[Any, Any] = {}
    for number, value in lines.read_objects(path):
        if "format" in value and value.get("evalkit") != "run":
            lines.check_format(value, FORMAT, path, number)
        entry_type = _TYPES.get(str(value.get("evalkit")))
        if entry_type is None or "format" not in value:
            problem = "is not a line of an evalkit history. Check the path, or delete it."
            raise FileError(path, problem, number)
        entry = lines.decode(entry_type, value, path, number)
        if len(seen) > _MOST_SHARED_VALUES:
            seen.clear()
        yield _sharing(entry, seen) if isinstance(entry, Night) else entry


def _sharing(night: Night, seen: dict[Any, Any]) -> Night:
    """Nights repeat their names, and cases their ratings. One copy of each keeps a long history small."""

    def shared(column: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(map(seen.setdefault, column, column))

    ids, fingerprints, kinds = shared((night.cases.ids, night.cases.fingerprints, night.cases.kinds))
    measurements = replace(
        night.measurements,
        scores={name: shared(column) for name, column in night.measurements.scores.items()},
        costs={name: shared(column) for name, column in night.measurements.costs.items()},
    )
    cases = replace(night.cases, ids=ids, fingerprints=fingerprints, kinds=kinds)
    return replace(night, cases=cases, measurements=measurements)
