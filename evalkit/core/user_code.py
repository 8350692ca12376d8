"""Imports the user's own functions: an agent, or a grader."""

import importlib
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from evalkit.core.errors import SetupError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import suggest

_imported: set[str] = set()
"""Top-level modules that came from a project's folder."""


def load_function(spec: str, folder: Path) -> Callable[..., Any]:
    """The function that `module:function` names, looking in `folder` before the installed packages.

    Raises:
        SetupError: It cannot be found, or its module fails while being imported.
    """
    module_name, attributes = split_spec(spec)
    found: Any = _import(module_name, folder.resolve(), spec)
    for name in attributes:
        if not hasattr(found, name):
            known = [key for key in dir(found) if not key.startswith("_") and callable(getattr(found, key))]
            cure = suggest(name, known) if known else "Define it there."
            raise SetupError(f"Cannot load '{spec}': {module_name} has no '{name}'. {cure}")
        found = getattr(found, name)
    if not callable(found):
        raise SetupError(f"Cannot load '{spec}': it is of type {type(found).__name__}. Name a function.")
    function: Callable[..., Any] = found
    return function


def split_spec(spec: str) -> tuple[str, list[str]]:
    """The module and the attributes within it. `src/agent.py:answer` is read as `src.agent:answer`."""
    path, _, function = (part.strip() for part in spec.partition(":"))
    modules = path.replace("\\", "/").removeprefix("./").removesuffix(".py").replace("/", ".")
    attributes = function.split(".")
    if not all(modules.split(".")) or not all(name.isidentifier() for name in attributes):
        raise SetupError(f"'{one_line(spec, 80)}' should be module:function, such as 'agent:answer'.")
    return modules, attributes


def user_traceback(error: BaseException) -> str:
    """A caught exception's traceback, without the frames of evalkit and of the import system."""
    ours = (str(Path(__file__).parent.parent), str(Path(importlib.__file__).parent), "<frozen ")
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    return "".join(report.format()).rstrip()


def _import(name: str, folder: Path, spec: str) -> ModuleType:
    # The folder stays on the path, since the user's function may import its neighbours when it is called.
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    _make_way(name.partition(".")[0], folder, spec)
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            problem = f"there is no {name.replace('.', '/')}.py in {folder}, and no such module is installed."
            raise SetupError(f"Cannot load '{spec}': {problem} Check the name.") from None
        raise SetupError(
            f"Cannot load '{spec}': importing {name} failed.\n{user_traceback(error)}"
        ) from error


def _make_way(top: str, folder: Path, spec: str) -> None:
    """Python keeps one module to a name, so another project's `agent` would answer for this one."""
    local = PathFinder.find_spec(top, [str(folder)])
    if local is None or local.origin is None:
        return
    loaded = getattr(sys.modules.get(top), "__file__", None)
    if top in sys.modules and not (loaded and Path(loaded).resolve() == Path(local.origin).resolve()):
        if top not in _imported:
            raise SetupError(
                f"Cannot load '{spec}': Python already has a module named '{top}'. Rename yours."
            )
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            del sys.modules[name]
    _imported.add(top)
