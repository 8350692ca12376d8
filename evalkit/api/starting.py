"""`init`: a starter project, and a GitHub workflow for it."""

import os
from dataclasses import dataclass
from pathlib import Path

from evalkit.api.loading import StrPath
from evalkit.config import DEFAULT_FILE, Config, load_config
from evalkit.errors import FileError
from evalkit.scaffold import starter


@dataclass(frozen=True, kw_only=True)
class Started:
    """What `init` did, and what it leaves to the user."""

    folder: Path
    written: tuple[Path, ...]
    kept: tuple[Path, ...]
    """Files that were there already, and are unchanged."""
    notes: tuple[str, ...]
    example: bool


def init(folder: StrPath = ".") -> Started:
    """Start a project. No existing file is overwritten or altered."""
    folder = Path(folder)
    example = not (folder / DEFAULT_FILE).exists()
    config = Config(history=folder / Config().history) if example else load_config(folder / DEFAULT_FILE)
    files = starter.example_files(folder) if example else {}
    notes = []
    for path, lines in starter.git_lines(folder, config).items():
        files[path] = "".join(f"{line}\n" for line in lines).encode()
        if path.is_file() and (missing := starter.lines_missing(path, lines)):
            notes.append(f"Add to {path} by hand, one a line: {', '.join(missing)}")
    kept = tuple(path for path in files if os.path.lexists(path))
    written = tuple(path for path in files if path not in kept)
    for path in written:
        _create(path, files[path])
    return Started(folder=folder, written=written, kept=kept, notes=tuple(notes), example=example)


def _create(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise FileError(path, f"cannot be written ({error.strerror}). Choose another folder.") from None
