"""Writing a report: which notebook, with which parameters, and where its page goes."""

import json
import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from evalkit.analysis.calibration import Calibration
from evalkit.analysis.comparisons import Comparison, Shortlist
from evalkit.analysis.reviews import HistoryReview
from evalkit.core import bundled
from evalkit.core.cases import digest
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import Method
from evalkit.core.plaintext import one_line
from evalkit.core.reading import suggest
from evalkit.gating.judging import explain
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.execution import execute, read_notebook
from evalkit.reporting.page import to_html
from evalkit.results.loading import ConfigSource, HistorySource, RunSource, StrPath, settle
from evalkit.results.run_file import safe_name

log = logging.getLogger(__name__)

Subject = Verdict | Comparison | Shortlist | Calibration | HistoryReview

_MARK = "evalkit_sources"


def report(
    subject: Subject | RunSource,
    out: StrPath | None = None,
    *,
    notebook: StrPath | None = None,
    parameters: Mapping[str, str] | None = None,
    config: ConfigSource = None,
    history: HistorySource = None,
    method: Method | None = None,
    baseline_model: str | None = None,
    base: RunSource | None = None,
    **settings: object,
) -> Path:
    """Write one self-contained HTML page, with the executed notebook beside it, and return its path.

    Args:
        subject: A verdict, a comparison, a shortlist, a calibration or a history review, which is shown just
            as it is. A run, or the path of one, is first judged as `explain` does.
        out: An `.html` file, or a folder that exists. By default the page goes in the project's `reports/`.
        notebook: Your own copy of the report's notebook.
        parameters: Text for further parameters of the notebook, such as `group`.
        config, history, method, baseline_model, base, **settings: As for `gate`, to judge a run by.

    Raises:
        EvalkitError: The page cannot be written. If a cell failed, the partial notebook is kept.
    """
    if not isinstance(subject, Subject):
        config = settle(config, **settings)
        subject = explain(
            subject, config=config, history=history, method=method, baseline_model=baseline_model, base=base
        )
    elif any(option is not None for option in (history, method, baseline_model, base, *settings.values())):
        what = type(subject).__name__
        raise EvalkitError(f"a {what} is reported as it is. Leave out the gate's options, or pass a run.")
    plan = _plan(subject)
    page = settle(config).folder / "reports" / plan.file_name if out is None else Path(out)
    if page.is_dir():
        page /= plan.file_name
    source = bundled.notebook(plan.notebook) if notebook is None else Path(notebook)
    given = plan.parameters | {"config": _file_of(config)}
    _check_page(page, [source, *(value for value in given.values() if isinstance(value, Path))])
    if taken := [name for name in parameters or () if name in given]:
        cure = "Give it as an argument or a flag of the command."
        raise EvalkitError(f"the parameter `{taken[0]}` is set by the report itself. {cure}")
    read = _read_with(source, parameters or {})
    own = {name: str(value) for name, value in given.items() if value is not None}
    _write(to_html(_executed(read, source, page, {**own, **(parameters or {})}, subject), plan.title), page)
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
    _check_page(page, [source])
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
    shown = (c.source for c in read.cells if c.cell_type == "markdown" and "remove-cell" not in _tags(c))
    heading = re.search(r"^# +(.+)", "\n".join(shown), re.MULTILINE)
    _write(to_html(read, heading[1] if heading else source.stem), page)
    return page


@dataclass(frozen=True)
class _Plan:
    notebook: str
    file_name: str
    title: str
    parameters: dict[str, object]
    """What the executed notebook needs to reach the same result from files, when it is run again."""


def _plan(subject: Subject) -> _Plan:
    if isinstance(subject, Verdict):
        run, thresholds = subject.run, subject.thresholds
        return _Plan(
            "run",
            f"{safe_name(run.name)}_{safe_name(run.model)}.html",
            f"{subject.verdict.capitalize()}: {run.name}, {run.model}",
            {
                "run": run.path,
                "history": subject.history.path,
                "method": subject.method,
                "baseline_model": subject.baseline_model,
                "base": subject.base.run.path if subject.base and not subject.base.same_minutes else None,
                "floor": thresholds.floor,
                "max_error_share": thresholds.max_error_share,
            },
        )
    if isinstance(subject, Comparison):
        a, b = subject.a, subject.b
        return _Plan(
            "compare",
            f"compare_{safe_name(a.model)}_{safe_name(b.model)}.html",
            f"{subject.verdict.capitalize()}: {b.name} against {a.name}",
            {"a": a.path, "b": b.path, "max_error_share": subject.max_error_share},
        )
    if isinstance(subject, Shortlist):
        first, paths = subject.comparisons[0], [pair.b.path for pair in subject.comparisons]
        listed = "\n".join(map(str, paths)) if all(paths) else None
        return _Plan(
            "candidates",
            f"candidates_{safe_name(first.a.model)}.html",
            f"{len(paths)} candidates against {first.a.name}",
            {"a": first.a.path, "candidates": listed, "max_error_share": first.max_error_share},
        )
    if isinstance(subject, Calibration):
        return _Plan(
            "calibrate", "calibration.html", f"Calibration: {subject.path.name}", {"labels": subject.path}
        )
    parameters: dict[str, object] = {"history": subject.history.path, "model": subject.model}
    return _Plan("history", "history.html", f"History: {subject.model or 'no nights yet'}", parameters)


def _file_of(config: ConfigSource) -> Path | None:
    return config.file if isinstance(config, Config) else None if config is None else Path(config)


def _tags(cell: NotebookNode) -> list[str]:
    return list(cell.metadata.get("tags", []))


def _read_with(source: Path, parameters: Mapping[str, str]) -> NotebookNode:
    """papermill only warns of a parameter that no cell reads, and the page would then mislead."""
    notebook = read_notebook(source)
    defaults = "\n".join(cell.source for cell in notebook.cells if "parameters" in _tags(cell))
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


def _check_page(page: Path, inputs: Iterable[Path]) -> None:
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise FileError(page, "is no name for a report. Name a file that ends in .html.")
    if page.exists() and any(other.exists() and page.samefile(other) for other in inputs):
        raise FileError(page, "is one of the report's inputs. Choose another name.")


def _is_replaceable(path: Path, source: Path) -> bool:
    """Whether an earlier report left this notebook, and nobody has edited its cells since."""
    try:
        saved = json.loads(path.read_bytes())
        untouched = saved["metadata"][_MARK] == digest(["".join(cell["source"]) for cell in saved["cells"]])
        return bool(untouched) and not path.samefile(source)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _write(text: str, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise FileError(path, f"cannot be written ({error.strerror}). Choose another path.") from None
