"""Imports the user's own functions: an agent, or a grader."""

import importlib
import os
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

from evalkit.core.errors import SetupError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import suggest

_OURS = str(Path(__file__).parent.parent)

_imported: set[str] = set()
"""Top-level modules that came from a project's folder."""
_looked_at: dict[Path, int] = {}
"""When each folder's modules were last known to be current."""
_homes: defaultdict[Path, set[Path]] = defaultdict(set)
"""Where each project's functions were found, which for an editable install may be outside its folder."""
_moved_to: dict[str, Path | None] = {}
"""The working folder that a module changed to while it was imported."""
_variables: dict[str, tuple[str | None, str | None]] = {}
"""The environment variables that the user's modules set while they were imported, before and after."""


def load_function(spec: str, folders: Path | Sequence[Path]) -> Callable[..., Any]:
    """The function that `module:function` names, looking in `folders` before the installed packages.

    Raises:
        SetupError: It cannot be found, or its module fails while being imported.
    """
    module_name, attributes = split_spec(spec)
    places = [folder.resolve() for folder in ([folders] if isinstance(folders, Path) else folders)]
    found: Any = _import(module_name, places, spec)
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


def forget_edited(folders: Sequence[Path]) -> None:
    """Have a project's modules imported afresh if any was edited since the last run in this process.

    All go together, since one that is unchanged may hold the old functions of one that is not.
    """
    now, places = time.time_ns(), [folder.resolve() for folder in folders]
    since = min(_looked_at.get(place, now) for place in places)
    _looked_at.update(dict.fromkeys(places, now))
    modules = dict(_modules_in([*places, *_homes[places[0]]])) if since < now else {}
    edited = [file for file in modules.values() if _changed_between(file, since, now)]
    for file in edited:
        # Bytecode passes for current when an edit keeps the file's size, and falls within the same second.
        with suppress(OSError):
            Path(cache_from_source(file)).unlink()
    for name in modules if edited else ():
        sys.modules.pop(name, None)


@contextmanager
def keeping_working_folder() -> Iterator[None]:
    """Undo any `os.chdir` of the user's code, so that every relative path keeps its meaning."""
    start = Path.cwd()
    try:
        yield
    finally:
        os.chdir(start)


def enter_working_folder(spec: str) -> None:
    """Go back to the folder that a function's module changed to on import, which its calls may rely on."""
    if folder := _moved_to.get(split_spec(spec)[0]):
        with suppress(OSError):
            os.chdir(folder)


def environment_before_imports() -> dict[str, str]:
    """Without what the user's modules set. `load_dotenv` in the base would keep the change's values."""
    undone = {name: old for name, (old, new) in _variables.items() if os.environ.get(name) == new}
    return {name: value for name, value in {**os.environ, **undone}.items() if value is not None}


@contextmanager
def _noting_variables() -> Iterator[None]:
    before = dict(os.environ)
    yield
    for name, _ in before.items() ^ os.environ.items():
        first = _variables[name][0] if name in _variables else before.get(name)
        _variables[name] = first, os.environ.get(name)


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
    ours = (_OURS + os.sep, str(Path(importlib.__file__).parent), "<frozen ")
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    return "".join(report.format()).rstrip()


def _import(name: str, folders: list[Path], spec: str) -> ModuleType:
    # The folders stay on the path, since the user's function may import its neighbours when it is called.
    first = list(map(str, folders))
    sys.path[:] = [*first, *(entry for entry in sys.path if entry not in first)]
    importlib.invalidate_caches()
    _make_way(name.partition(".")[0], first, spec)
    try:
        with keeping_working_folder(), _noting_variables():
            start, is_new = Path.cwd(), name not in sys.modules
            module = importlib.import_module(name)
            if is_new:
                _moved_to[name] = None if Path.cwd() == start else Path.cwd()
            _homes[folders[0]].update(_home_of(name.partition(".")[0]))
            return module
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            problem = f"there is no {name.replace('.', '/')}.py in {' or '.join(first)}"
            raise SetupError(
                f"Cannot load '{spec}': {problem}, and no such module is installed. Check the name."
            ) from None
        raise SetupError(
            f"Cannot load '{spec}': importing {name} failed.\n{user_traceback(error)}"
        ) from error


def _make_way(top: str, folders: list[str], spec: str) -> None:
    """Python keeps one module to a name, so another project's `agent` would answer for this one."""
    local = PathFinder.find_spec(top, folders)
    if local is None or local.origin is None:
        return
    loaded = getattr(sys.modules.get(top), "__file__", None)
    if top in sys.modules and not (loaded and Path(loaded).resolve() == Path(local.origin).resolve()):
        if top not in _imported:
            raise SetupError(
                f"Cannot load '{spec}': Python already has a module named '{top}'. Rename yours."
            )
        neighbours = {name.partition(".")[0] for name, _ in _modules_in(_home_of(top))}
        shadowed = {top, *(name for name in neighbours if PathFinder.find_spec(name, folders))}
        for name in [name for name in sys.modules if name.partition(".")[0] in shadowed]:
            del sys.modules[name]
    _imported.add(top)


def _home_of(top: str) -> list[Path]:
    """The folder on the path in which a top-level module or package was found."""
    module = sys.modules.get(top)
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    return [Path(place).parent for place in places if place]


def _modules_in(folders: list[Path]) -> Iterator[tuple[str, str]]:
    """The name and the file of each imported module that is the project's own."""
    inside = tuple(f"{folder}{os.sep}" for folder in folders)
    foreign = (_OURS + os.sep, f"{Path(os.__file__).parent}{os.sep}")
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if not isinstance(file, str) or not file.endswith(".py") or name in ("__main__", "__mp_main__"):
            continue
        if file.startswith(inside) and not file.startswith(foreign) and "-packages" + os.sep not in file:
            yield name, file


def _changed_between(file: str, since: int, now: int) -> bool:
    try:
        status = Path(file).stat()
    except OSError:
        return True
    return any(since < moment <= now for moment in (status.st_mtime_ns, status.st_ctime_ns))
