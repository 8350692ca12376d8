"""What run files and histories share: versioned JSON Lines that survive a write cut short."""

import codecs
import gc
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, from_json

from evalkit.core import limits
from evalkit.core.errors import FileError
from evalkit.core.reading import describe_invalid, open_bytes

T = TypeVar("T")
log = logging.getLogger(__name__)

_CONFLICT_MARKERS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")
_RESTORE = "Restore the file from git, or delete that line."
_BLOCK = 1 << 16
_FAR = 1 << 40

_adapter: Callable[..., TypeAdapter[Any]] = cache(TypeAdapter)


def encode(record: object, *, tag: dict[str, object] | None = None, omit: set[str] | None = None) -> bytes:
    """A record as one line, opening with the keys of `tag`. Values at their defaults are left out."""
    adapter = _adapter(type(record))
    try:
        body = adapter.serializer.to_json(record, exclude_defaults=True, exclude=omit)
    except PydanticSerializationError:
        # Half a surrogate pair, which a model can emit, has no UTF-8 form.
        plain = adapter.dump_python(record, exclude_defaults=True, exclude=omit)
        body = json.dumps(plain, ensure_ascii=False, default=str).encode(errors="replace")
    if tag:
        body = json.dumps(tag, separators=(",", ":")).encode()[:-1] + b"," + body[1:]
    return body + b"\n"


def decode(record_type: type[T], value: object, path: Path, line: int) -> T:
    try:
        record: T = _adapter(record_type).validate_python(value)
    except ValidationError as error:
        raise FileError(path, f"is damaged: {describe_invalid(error)} {_RESTORE}", line) from None
    return record


def check_format(value: dict[str, Any], newest: int, path: Path, line: int) -> None:
    version = value.get("format")
    if type(version) is not int or version < 1:
        raise FileError(path, f"has no format version. {_RESTORE}", line)
    if version > newest:
        problem = f"is in format {version}, and this evalkit reads up to format {newest}. Upgrade evalkit."
        raise FileError(path, problem, line)


def read_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object. Blank lines are passed over, as is a last line that was cut short."""
    with open_bytes(path, limits.RESULTS_BYTES) as file:
        for number, raw in enumerate(file, 1):
            line = raw.removeprefix(codecs.BOM_UTF8)
            if line.isspace() or not line:
                continue
            try:
                value = from_json(line, allow_inf_nan=False)
            except ValueError as error:
                if _was_cut_short(line):
                    log.warning(
                        "%s, line %d was cut short while being written, and is ignored.", path, number
                    )
                    return
                raise FileError(path, _why_unreadable(line, error), number) from None
            if not isinstance(value, dict):
                raise FileError(path, f"should be one JSON object a line. {_RESTORE}", number)
            yield number, value


@contextmanager
def collector_paused() -> Iterator[None]:
    """Reading makes millions of objects and no cycle, and the search for cycles can double its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then takes this one's place at a stroke. A full disk or Ctrl-C loses nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        yield (aside := Path(folder, path.name))
        aside.replace(path)


def claim(file: BinaryIO) -> bool:
    """Be a file's only writer until it is closed. The system lets go even if this process is killed.

    False means that the file system has no locks, as some networks' do not.
    """
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(_FAR)  # a lock there keeps out readers too, so it lies beyond what they read
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            file.seek(0)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        file.close()
        raise FileError(file.name, "is being drawn by another command. Let that end, or stop it.") from None
    except OSError:
        file.seek(0)
        return False
    return True


def open_to_append(path: Path, *, alone: bool = False) -> BinaryIO:
    """Open at the start of a fresh line, dropping the remains of a write that was cut short."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+b")
    if alone:
        claim(file)
    end = file.seek(0, os.SEEK_END)
    tail = b""
    while len(tail) < end and b"\n" not in tail:
        file.seek(max(0, end - 2 * len(tail) - _BLOCK))
        tail = file.read()
    tail = tail.rpartition(b"\n")[2]
    if _was_cut_short(tail):
        file.truncate(end - len(tail))
    elif tail:
        file.write(b"\n")
    return file


def _was_cut_short(line: bytes) -> bool:
    """Whether this is the unfinished start of a line of ours."""
    ours = any(start.startswith(line[: len(start)]) for start in (b'{"evalkit":', b'{"case":'))
    if not line or line.endswith(b"\n") or not ours:
        return False
    try:
        from_json(line)
    except ValueError as error:
        return str(error).startswith("EOF")
    return False


def _why_unreadable(line: bytes, error: ValueError) -> str:
    if line.startswith(_CONFLICT_MARKERS):
        return (
            "holds a git conflict marker. Delete the marker lines and keep both sides; "
            "'*.jsonl merge=union' in .gitattributes prevents this."
        )
    if b"\x00" in line[:4]:
        return "is not UTF-8 text. Save it again with the UTF-8 encoding."
    return f"is not valid JSON ({str(error).replace('line 1 ', '')}). {_RESTORE}"
