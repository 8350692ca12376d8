"""Executing a notebook with papermill, in a kernel of evalkit's own Python that holds no keys."""

import logging
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from evalkit.core import limits
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import parse_json, read_text
from evalkit.core.trials import Reply, ToolCall
from evalkit.reporting import kernel
from evalkit.reporting.markup import TEMPLATES

# It warns of each parameter that a user's notebook does not declare, and a report passes all that it has.
logging.getLogger("papermill").setLevel(logging.ERROR)

CELL_SECONDS = 600
_START_ATTEMPTS = 2

# Only what Python and matplotlib need to start. Any other variable may hold a key.
_INHERITED = re.compile(
    r"PATH|HOME|LANG|LC_\w+|TZ|TMPDIR|TE?MP|VIRTUAL_ENV|CONDA_PREFIX|MPLCONFIGDIR|XDG_(CACHE|CONFIG)_HOME"
    r"|PYTHON(PATH|HOME|UTF8|USERBASE|NOUSERSITE|PYCACHEPREFIX|DONTWRITEBYTECODE)|(DY)?LD_LIBRARY_PATH"
    r"|SYSTEMROOT|WINDIR|USERPROFILE|(LOCAL)?APPDATA"
)
_LONGEST_SOCKET_PATH = 100
# Most of a report's time goes on imports, in which frequent collections find nothing.
_LAUNCH = "import gc; gc.set_threshold(10**6); import ipykernel.kernelapp as app; app.launch_new_instance()"
_OPTIONS = (f"--IPKernelApp.extensions={kernel.__name__}", "--InlineBackend.figure_formats=retina")


@dataclass(frozen=True)
class Execution:
    notebook: NotebookNode
    """With the outputs of the cells that ran."""
    failure: str | None
    """Which cell stopped it, and how."""


def read_notebook(path: Path) -> NotebookNode:
    text = read_text(path, limits.SUITE_BYTES)
    try:
        parse_json(text, path)
        notebook: NotebookNode = nbformat.convert(nbformat.reader.reads(text), 4)
        nbformat.validate(notebook)
    except (ValueError, TypeError, AttributeError, nbformat.ValidationError):
        raise FileError(path, "is not a Jupyter notebook. Name an .ipynb file that Jupyter opens.") from None
    return notebook


def execute(notebook: NotebookNode, parameters: Mapping[str, str], subject: object) -> Execution:
    """Run the notebook's cells in a fresh kernel, in the current folder, until one fails.

    The subject is carried over in a pickle, so that a page shows exactly what its caller held. Its path is
    no parameter: an executed notebook that is run again falls back on the files that it names.
    """
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
    with tempfile.TemporaryDirectory(prefix="evalkit-") as name:
        folder = Path(name)
        with (folder / "subject.pickle").open("wb") as file:
            _Pickler(file).dump(subject)
        for _ in range(_START_ATTEMPTS):
            if execution := _attempt(notebook, parameters, folder):
                return execution
        last_words = (folder / "kernel.log").read_text(errors="replace").strip().rpartition("\n")[2]
    raise EvalkitError(
        f"the report's Jupyter kernel did not start ({one_line(last_words, 200) or 'it gave no reason'}). "
        "Check that `python -m ipykernel --version` works where evalkit is installed."
    )


class _Pickler(pickle.Pickler):
    """A user's subclass of a record travels as the record, since the kernel cannot import the user's code."""

    def reducer_override(self, value: object) -> Any:
        for record in (Reply, ToolCall):
            if isinstance(value, record) and type(value) is not record:
                return record, tuple(getattr(value, field.name) for field in fields(record))
        return NotImplemented


def _attempt(notebook: NotebookNode, parameters: Mapping[str, str], folder: Path) -> Execution | None:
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
            kernel_manager_class=_manager_class(folder),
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


def _manager_class(folder: Path) -> type[AsyncKernelManager]:
    """For papermill, which builds the instance itself. The kernel's own chatter goes to a log in `folder`."""
    environment = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    # Idle BLAS threads spin while numpy loads, and no report has work for them.
    environment |= {"IPYTHONDIR": str(folder / "ipython"), "OPENBLAS_NUM_THREADS": "1"}
    environment |= {kernel.SUBJECT_VARIABLE: str(folder / "subject.pickle"), "MATPLOTLIBRC": str(TEMPLATES)}

    class Manager(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options, **_transport(folder))

        @property
        def kernel_spec(self) -> KernelSpec:
            return KernelSpec(
                argv=[sys.executable, "-P", "-c", _LAUNCH, "-f", "{connection_file}", *_OPTIONS],
                language="python",
                metadata={"supported_encryption": ["curve"]},
            )

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            with (folder / "kernel.log").open("wb") as log:
                await super().start_kernel(**options, env=environment, stdout=log, stderr=log)

    return Manager


def _transport(folder: Path) -> dict[str, str]:
    """Socket files where they work, since parallel kernels race for TCP ports."""
    stem = folder / "k"
    if os.name == "posix" and len(bytes(stem)) < _LONGEST_SOCKET_PATH:
        return {"transport": "ipc", "ip": str(stem)}
    return {"transport_encryption": "required"}
