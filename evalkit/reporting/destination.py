"""Where a page and its executed notebook go. Neither ever replaces a file of the user's."""

import json
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from evalkit.core.cases import digest
from evalkit.core.errors import FileError

_MARK = "evalkit_sources"


def check_page(page: Path, inputs: Iterable[Path] = ()) -> None:
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise FileError(page, "is no name for a report. Name a file that ends in .html.")
    if _is_among(page, inputs):
        raise FileError(page, "is one of the report's inputs. Choose another name.")


def notebook_beside(page: Path, source: Path) -> Path:
    """`NAME.ipynb`, or `NAME.executed.ipynb` where a notebook of the user's has that name."""
    suffixes = chain([".ipynb", ".executed.ipynb"], (f".executed-{number}.ipynb" for number in count(2)))
    paths = map(page.with_suffix, suffixes)
    return next(path for path in paths if not path.exists() or _is_replaceable(path, source))


def write_notebook(notebook: NotebookNode, path: Path) -> None:
    notebook.metadata[_MARK] = digest([cell.source for cell in notebook.cells])
    write_text(nbformat.v4.writes(notebook) + "\n", path)


def write_text(text: str, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise FileError(path, f"cannot be written ({error.strerror}). Choose another path.") from None


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _is_replaceable(path: Path, source: Path) -> bool:
    """Whether an earlier report left this notebook, and nobody has edited its cells since."""
    try:
        saved = json.loads(path.read_bytes())
        untouched = saved["metadata"][_MARK] == digest(["".join(cell["source"]) for cell in saved["cells"]])
    except (OSError, ValueError, LookupError, TypeError):
        return False
    return bool(untouched) and not _is_among(path, [source])
