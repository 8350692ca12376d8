"""Writes out another version of the project, from which nothing leads back to the user's own files."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.results.lines import claim
from evalkit.results.repository import Repository
from evalkit.runner.changes import is_env_file

_PREFIX, _IN_USE = "evalkit-base-", "in-use"
_CLONE = {"linux": ("cp", "-a", "--reflink=auto"), "darwin": ("cp", "-ac")}


class Unbuildable(EvalkitError):
    """A version of the agent does not load, build or start. The message has its output."""


@dataclass(frozen=True, slots=True)
class Source:
    """A commit, with some files replaced."""

    commit: str
    files: Mapping[str, bytes | None] = field(default_factory=dict)
    """By their paths from the repository's root. None deletes one."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for the time being. Those of commands that were killed outright are removed first."""
    for marker in Path(gettempdir()).glob(f"{_PREFIX}*/{_IN_USE}"):
        with suppress(OSError, FileError):
            with marker.open("r+b") as file:
                abandoned = file.read() and claim(file)
            if abandoned:
                shutil.rmtree(marker.parent, ignore_errors=True)
    with (
        TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name,
        Path(name, _IN_USE).open("wb", buffering=0) as held,
    ):
        claim(held)
        held.write(b"\n")  # until now, it could have been taken for abandoned
        yield Path(name).resolve()


def write_tree(repository: Repository, source: Source, root: Path, config: Config) -> list[str]:
    """Write a source's files, with copies of `.env` files and of what `share` names. Gives those copied."""
    root.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=root.parent) as aside, ThreadPoolExecutor() as meanwhile:
        export = meanwhile.submit(repository.export, source.commit, root)
        copies = {path: Path(aside, str(n)) for n, path in enumerate(_to_share(repository, config))}
        for path, copy in copies.items():
            _copy((repository.root / path).resolve(), copy)
        for link in export.result():
            _point_inwards(root / link, root, repository.root)
        write_files(source.files, root, repository.root)
        shared = [path for path in copies if not os.path.lexists(root / path)]  # its own files come first
        for path in shared:
            copies[path].rename(_made_room_for(path, root))
    for path in shared:
        _cut_links(repository.root / path, root / path, root)
    return shared


def _point_inwards(link: Path, root: Path, working_root: Path) -> None:
    """A committed link to the working tree's absolute path has to lead to the side's own file."""
    target = link.readlink() if link.is_symlink() else Path()
    if target.is_absolute() and target.resolve().is_relative_to(working_root):
        link.unlink()
        link.symlink_to(root / target.resolve().relative_to(working_root))


def _made_room_for(name: str, root: Path) -> Path:
    """The place of a file that is to be written, with its folder made."""
    if not (path := root / name).parent.resolve().is_relative_to(root):
        raise Unbuildable(f"{name} lies behind a link that leaves the project.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_files(files: Mapping[str, bytes | None], root: Path, working_root: Path) -> None:
    """Each is a link, or can be run, if it is so in the working tree."""
    for name, content in sorted(files.items(), key=lambda item: item[1] is not None):
        if content is None and not os.path.lexists(root / name):
            continue
        path, ours = _made_room_for(name, root), working_root / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)  # or the write would follow a link
        if content is not None:
            if ours.is_symlink() and not ours.readlink().is_absolute():
                path.symlink_to(ours.readlink())
            else:
                path.write_bytes(content)
                path.chmod(0o755 if os.access(ours, os.X_OK) else 0o644)


def named_by_share(repository: Repository, config: Config, ignored: list[str]) -> dict[str, list[str]]:
    """The git-ignored paths that each entry of `share` stands for. A tracked file is never among them."""
    folder, found = config.folder.resolve(), {}
    for pattern in config.share or ():
        matches = glob(pattern.replace("\\", "/"), root_dir=folder, recursive=True, include_hidden=True)  # noqa: PTH207
        named = [Path(os.path.relpath(folder / match, repository.root)) for match in matches]
        whole, asked = set(map(Path, ignored)), set(named)
        inside = [path for path in named if whole.intersection(path.parents)]
        around = [path for path in whole if asked.intersection((path, *path.parents))]
        found[pattern] = [path.as_posix() for path in (*inside, *around)]
    return found


def _to_share(repository: Repository, config: Config) -> list[str]:
    ignored = repository.ignored()
    paths = {path for named in named_by_share(repository, config, ignored).values() for path in named}
    paths |= {path for path in (*ignored, *repository.untracked()) if is_env_file(repository.root / path)}
    outermost = (path for path in paths if paths.isdisjoint(one.as_posix() for one in Path(path).parents))
    return sorted(path for path in outermost if (repository.root / path).exists())


def _copy(ours: Path, theirs: Path) -> None:
    """A clone where the file system has them, which takes no time and no room."""
    with suppress(KeyError, OSError, subprocess.CalledProcessError):
        subprocess.run([*_CLONE[sys.platform], ours, theirs], check=True, capture_output=True)
        return
    if ours.is_dir():
        shutil.rmtree(theirs, ignore_errors=True)
        shutil.copytree(ours, theirs, ignore=lambda at, names: [n for n in names if not Path(at, n).exists()])
    else:
        shutil.copy2(ours, theirs)


def _cut_links(ours: Path, theirs: Path, root: Path) -> None:
    """A link that leads to the side's own files stays. Any other gives way to a copy of what it leads to."""
    for entry in list(os.scandir(theirs)) if theirs.is_dir() else ():
        if entry.is_symlink():
            link, original = Path(entry), ours / entry.name
            if link.exists() and link.resolve().is_relative_to(root):
                continue
            link.unlink()
            if not original.exists() or ours.resolve().is_relative_to(original.resolve()):
                continue
            _copy(original.resolve(), link)
            _cut_links(original, link, root)
        elif entry.is_dir():
            _cut_links(ours / entry.name, Path(entry), root)
