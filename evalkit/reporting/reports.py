"""Writing a report: which notebook, with which parameters, and where its page goes."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from evalkit.core import bundled
from evalkit.core.cases import digest
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import suggest
from evalkit.gating.judging import explain
from evalkit.reporting.execution import execute, read_notebook
from evalkit.reporting.page import to_html
from evalkit.reporting.recipes import Subject as Subject, recipe_for
from evalkit.results.loading import ConfigSource, RunSource, StrPath, settle
from evalkit.results.outputs import check_outputs

log = logging.getLogger(__name__)

_MARK = "evalkit_sources"


def report(
    subject: Subject | RunSource,
    out: StrPath | None = None,
    *,
    notebook: StrPath | None = None,
    parameters: Mapping[str, str] | None = None,
    config: ConfigSource = None,
    **judging: Any,
) -> Path:
    """Write one self-contained HTML page, with the executed notebook beside it, and return its path.

    Args:
        subject: A verdict, a comparison, a shortlist, a calibration or a history review, which is shown just
            as it is. A run, or the path of one, is first judged as `explain` does.
        out: An `.html` file, or a folder that exists. By default the page goes in the project's `reports/`.
        notebook: Your own copy of the report's notebook.
        parameters: Text for further parameters of the notebook, such as `group`.
        config, **judging: As for `explain`, to judge a run by: `history`, `base`, `floor` and so on.

    Raises:
        EvalkitError: The page cannot be written. If a cell failed, the partial notebook is kept.
    """
    if not isinstance(subject, Subject):
        subject = explain(subject, config=config, **judging)
    elif any(option is not None for option in judging.values()):
        what = type(subject).__name__
        raise EvalkitError(f"a {what} is reported as it is. Leave out the gate's options, or pass a run.")
    recipe, settled = recipe_for(subject), settle(config)
    page = settled.folder / "reports" / f"{recipe.stem}.html" if out is None else Path(out)
    if page.is_dir():
        page /= f"{recipe.stem}.html"
    source = bundled.notebook(recipe.notebook) if notebook is None else Path(notebook)
    _check_page(page, [source, *(getattr(one, "path", one) for one in recipe.inputs.values())], settled)
    if taken := [name for name in parameters or () if name in (*recipe.inputs, "config", "settings")]:
        cure = "Give it as an argument or a flag of the command."
        raise EvalkitError(f"the parameter `{taken[0]}` is set by the report itself. {cure}")
    read = _read_with(source, parameters or {})
    if out is None and not page.parent.exists():  # a report holds replies, which git should not get unasked
        _write("*\n", page.with_name(".gitignore"))
    with _writing(page):
        given = recipe.parameters(settled.file, page.with_suffix(".inputs")) | dict(parameters or {})
    _write(to_html(_executed(read, source, page, given, subject), page.stem), page)
    return page


def render(
    notebook: StrPath, out: StrPath, *, parameters: Mapping[str, str] | None = None, execute: bool = False
) -> Path:
    """Turn any notebook into a page like a report's, and return the page's path.

    A notebook whose cells have all run is shown as it is. Any other is executed, and saved beside the page.

    Args:
        parameters: Text for the names in its `parameters` cell. With any, it is executed.
        execute: Execute it even if it has run.
    """
    source, page = Path(notebook), Path(out)
    _check_page(page, [source], Config())
    read = _read_with(source, parameters or {})
    code = [cell for cell in read.cells if cell.cell_type == "code" and cell.source.strip()]
    failed = any(output.output_type == "error" for cell in code for output in cell.outputs)
    if execute or parameters or not (failed or all(cell.execution_count or cell.outputs for cell in code)):
        # papermill replaces all the parameters of an earlier execution, or none.
        earlier = read.metadata.get("papermill", {}).get("parameters", {}) if parameters else {}
        read = _executed(read, source, page, {**earlier, **(parameters or {})}, None)
    elif failed:
        log.warning(
            "a cell of %s failed when it last ran, as the page shows. --execute runs it again.", source
        )
    _write(to_html(read, source.stem), page)
    return page


def _read_with(source: Path, parameters: Mapping[str, str]) -> NotebookNode:
    """papermill only warns of a parameter that no cell reads, and the page would then mislead."""
    notebook = read_notebook(source)
    defaults = "\n".join(one.source for one in notebook.cells if "parameters" in one.metadata.get("tags", []))
    declared = re.findall(r"^(\w+) *(?::[^=\n]+)?=", defaults, re.MULTILINE)
    for name in parameters:
        if name not in declared:
            cure = suggest(name, declared) if declared else "Give it a default in a cell tagged `parameters`."
            raise FileError(source, f"has no parameter '{one_line(name, 60)}'. {cure}")
    return notebook


def _executed(
    notebook: NotebookNode, source: Path, page: Path, parameters: Mapping[str, str], subject: object
) -> NotebookNode:
    """It is saved beside the page as `NAME.ipynb`, or `NAME.executed.ipynb` where the user has that name."""
    execution = execute(notebook, parameters, subject)
    suffixes = chain([".ipynb", ".executed.ipynb"], (f".executed-{number}.ipynb" for number in count(2)))
    path = next(p for p in map(page.with_suffix, suffixes) if not p.exists() or _is_replaceable(p, source))
    ran = execution.notebook
    ran.metadata.papermill.input_path = source.name
    ran.metadata[_MARK] = digest([cell.source for cell in ran.cells])
    _write(nbformat.v4.writes(ran) + "\n", path)
    if execution.failure:
        cure = f"No page was written. The notebook as far as it ran is {path}."
        raise FileError(source, f"{execution.failure.rstrip('.')}. {cure}")
    return ran


def _check_page(page: Path, inputs: Iterable[object], config: Config) -> None:
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise FileError(page, "is no name for a report. Name a file that ends in .html.")
    check_outputs([page], configs=[config], inputs=inputs)


def _is_replaceable(path: Path, source: Path) -> bool:
    """Whether an earlier report left this notebook, and nobody has edited its cells since."""
    try:
        saved = json.loads(path.read_bytes())
        untouched = saved["metadata"][_MARK] == digest(["".join(cell["source"]) for cell in saved["cells"]])
        return bool(untouched) and not path.samefile(source)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _write(text: str, path: Path) -> None:
    with _writing(path):
        path.write_text(text, encoding="utf-8", errors="backslashreplace")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise FileError(path, f"cannot be written ({error.strerror}). Choose another path.") from None
