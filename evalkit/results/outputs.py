"""The one guard for output paths: nothing that evalkit reads is ever written over."""

import os
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from evalkit.core.config import Config
from evalkit.core.errors import FileError
from evalkit.results.loading import result_files
from evalkit.results.run_file import is_run_file

_SOURCE_ENDINGS = ("env", "toml", "json", "yaml", "yml", "ipynb", "py", "js", "mjs", "cjs", "ts", "go", "sh")
"""No config lists every file that an agent or a grader reads, and no output is of these kinds."""


def check_outputs(
    outputs: Iterable[Path | None], *, configs: Iterable[Config] = (), inputs: Iterable[object] = ()
) -> None:
    """Refuse an output that is an input, a run, a history or another output. Call it before any work.

    Args:
        configs: Each one's own files are inputs, and so are the files that it names.
        inputs: Further files, and folders of results. A value that is no path is passed over.
    """
    wanted = [path for path in outputs if path and not path.is_char_device()]  # such as /dev/null
    if not wanted:
        return
    named = [Path(one) for one in inputs if isinstance(one, str | os.PathLike)]
    read = [file for path in named for file in (result_files(path) if path.is_dir() else [path])]
    read += [file for config in configs for file in config.inputs]
    for path in wanted:
        if path.is_dir():
            raise FileError(path, "is a folder. Name a file.")
        if any(_is_same(path, file) for file in read):
            raise FileError(path, "is one of the inputs, which are never overwritten. Name another file.")
        if path.is_file() and (is_run_file(path) or _is_source(path)):
            problem = "holds a run, a history, code or settings, which are never overwritten"
            raise FileError(path, f"{problem}. Name another file.")
    for path, other in combinations(wanted, 2):
        if _is_same(path, other):
            raise FileError(path, "is named for two outputs. Give each its own file.")


def _is_same(one: Path, other: Path) -> bool:
    """Links and letter case give a file several names, and a history may not exist yet."""
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _is_source(path: Path) -> bool:
    return path.resolve().name.rpartition(".")[2].lower() in _SOURCE_ENDINGS
