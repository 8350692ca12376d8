"""The history file: append-only JSON Lines, which read the same in any order and when doubled."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from evalkit.core.errors import FileError
from evalkit.core.history import Exclusion, History, Night, Restart
from evalkit.results import lines

FORMAT = 1
LOCK_WAIT_SECONDS = 120

Entry = Night | Restart | Exclusion
_TYPES: dict[str, type[Entry]] = {"night": Night, "restart": Restart, "exclusion": Exclusion}


def read_history(path: Path) -> History:
    """Read a history; one that does not exist yet is empty."""
    return assemble(_entries(path) if path.exists() else (), path)


def assemble(entries: Iterable[Entry], path: Path | None = None) -> History:
    """Put entries in time order, each once. Of a run recorded before and after a resume, the fuller wins."""
    listed = list(entries)
    nights = sorted((e for e in listed if isinstance(e, Night)), key=lambda n: (n.identity, _fullness(n)))
    restarts = {entry for entry in listed if isinstance(entry, Restart)}
    exclusions = {entry for entry in listed if isinstance(entry, Exclusion)}
    return History(
        nights=tuple({night.identity: night for night in nights}.values()),
        restarts=tuple(sorted(restarts, key=lambda restart: (restart.time, restart.model, restart.reason))),
        exclusions=tuple(sorted(exclusions, key=lambda exclusion: (exclusion.identity, exclusion.reason))),
        path=path,
    )


def extended(history: History, entries: Iterable[Entry]) -> History:
    return assemble([*history.nights, *history.restarts, *history.exclusions, *entries], history.path)


@contextmanager
def locked(path: Path) -> Iterator[History]:
    """Hold the history against other recorders, and yield it as it stands."""
    from filelock import FileLock, Timeout  # slow to import, and only recording needs it

    lock = FileLock(f"{path}.lock", timeout=LOCK_WAIT_SECONDS)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise FileError(path, "is being held by another evalkit process. Let it end, and retry.") from None
    except OSError as error:
        raise FileError(
            path, f"cannot be written ({error.strerror}). Check the path and its rights."
        ) from None
    try:
        yield read_history(path)
    finally:
        lock.release()


def append(path: Path, entries: Iterable[Entry]) -> None:
    """Add lines. Call it inside `locked`."""
    names = {entry_type: name for name, entry_type in _TYPES.items()}
    encoded = [
        lines.encode(entry, tag={"evalkit": names[type(entry)], "format": FORMAT}) for entry in entries
    ]
    if encoded:
        with lines.open_to_append(path) as file:
            file.writelines(encoded)
            file.flush()
            os.fsync(file.fileno())


def _fullness(night: Night) -> tuple[bool, int, str, tuple[str, ...]]:
    # The verdict only breaks ties, so that the order of lines never matters.
    return night.conclusive, night.cases.graded, night.verdict, night.reasons


def _entries(path: Path) -> Iterator[Entry]:
    seen: dict[tuple[str, ...], tuple[str, ...]] = {}
    for number, value in lines.read_objects(path):
        if "format" in value:
            lines.check_format(value, FORMAT, path, number)
        entry_type = _TYPES.get(str(value.get("evalkit")))
        if entry_type is None or "format" not in value:
            raise FileError(
                path, "is not a line of an evalkit history. Check the path, or delete it.", number
            )
        entry = lines.decode(entry_type, value, path, number)
        if isinstance(entry, Night):
            # Most nights repeat the same names; sharing them keeps a long history small in memory.
            names = (entry.cases.ids, entry.cases.fingerprints, entry.cases.kinds)
            ids, fingerprints, kinds = (seen.setdefault(column, column) for column in names)
            entry = replace(
                entry, cases=replace(entry.cases, ids=ids, fingerprints=fingerprints, kinds=kinds)
            )
        yield entry
