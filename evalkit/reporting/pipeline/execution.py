"""Executes a notebook with papermill, and words what went wrong."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import nbformat
import papermill
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from evalkit import limits
from evalkit.errors import EvalkitError, FileError
from evalkit.plaintext import one_line
from evalkit.reading import parse_json, read_text
from evalkit.reporting.pipeline import handover, kernel

CELL_SECONDS = 600
_START_ATTEMPTS = 2


@dataclass(frozen=True)
class Execution:
    notebook: NotebookNode
    """With the outputs of the cells that ran."""
    failure: str | None
    """Which cell stopped it, and how."""


def read_notebook(path: Path) -> NotebookNode:
    """A notebook without the outputs of any earlier execution."""
    text = read_text(path, limits.SUITE_BYTES)
    try:
        parse_json(text, path)
        notebook: NotebookNode = nbformat.convert(nbformat.reader.reads(text), 4)
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
        nbformat.validate(notebook)
    except (ValueError, TypeError, AttributeError, nbformat.ValidationError):
        raise FileError(path, "is not a Jupyter notebook. Name an .ipynb file that Jupyter opens.") from None
    return notebook


def execute(source: Path, parameters: Mapping[str, str], subject: object) -> Execution:
    """Run the notebook's cells in a fresh kernel, in the current folder, until one fails."""
    notebook = read_notebook(source)
    with tempfile.TemporaryDirectory(prefix="evalkit-") as name:
        folder = Path(name)
        variables = handover.leave(subject, folder)
        for _ in range(_START_ATTEMPTS):
            if execution := _attempt(notebook, parameters, folder, variables):
                execution.notebook.metadata.papermill.input_path = source.name
                return execution
        last_words = kernel.log_path(folder).read_text(errors="replace").strip().rpartition("\n")[2]
    raise EvalkitError(
        f"the report's Jupyter kernel did not start ({one_line(last_words, 200) or 'it gave no reason'}). "
        "Check that `python -m ipykernel --version` works where evalkit is installed."
    )


def _attempt(
    notebook: NotebookNode, parameters: Mapping[str, str], folder: Path, variables: Mapping[str, str]
) -> Execution | None:
    """None if the kernel never answered."""
    # papermill works on a copy, which it does not hand back when a cell fails.
    started: list[NotebookNode] = []
    reached: list[NotebookNode] = []
    try:
        papermill.execute_notebook(
            notebook,
            None,
            parameters=dict(parameters),
            kernel_name="python3",
            language="python",
            progress_bar=False,
            execution_timeout=CELL_SECONDS,
            kernel_manager_class=kernel.manager_class(folder, variables),
            on_notebook_start=lambda notebook: started.append(notebook),
            on_cell_execute=lambda cell, cell_index: reached.append(cell),
        )
    except papermill.PapermillExecutionError as error:
        problem = f"raised {error.ename}: {one_line(error.evalue, 300)}"
    except CellTimeoutError:
        problem = f"was still running after {CELL_SECONDS} seconds"
    except DeadKernelError:
        problem = "killed the kernel"
    except RuntimeError:
        if started:
            raise
        return None
    else:
        # papermill takes `sys.exit(0)` for success, though the later cells never ran.
        if not any(cell.metadata.papermill.get("exception") for cell in reached):
            return Execution(started[0], None)
        problem = "called sys.exit"
    return Execution(started[0], f"{_name_of(reached[-1], notebook)} {problem}")


def _name_of(cell: NotebookNode, source: NotebookNode) -> str:
    """The cell's place in the user's file, which lacks the cells that papermill adds."""
    numbers = (number for number, own in enumerate(source.cells, 1) if own.get("id") == cell.id)
    first_line = one_line(cell.source.strip().partition("\n")[0], 60)
    return f"cell {next(numbers, 'of parameters')} (`{first_line}`)"
