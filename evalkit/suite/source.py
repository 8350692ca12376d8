"""A hash of a grader's source: the function, and whatever it uses in the project's own modules.

Comments, layout and docstrings do not count, and neither does an agent that shares the grader's file.
"""

import ast
import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path

from evalkit.core.cases import digest

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INSTALLED = {"site-packages", "dist-packages"}


def source_digest(module: str, name: str, folders: Sequence[Path]) -> str:
    """For a name in a module that has been imported, or in a notebook."""
    project = _Project(module, folders)
    waiting: list[tuple[str, tuple[str, ...]]] = [(module, (name,))]
    seen, source = set(), set()
    while waiting:
        if (wanted := waiting.pop()) not in seen:
            seen.add(wanted)
            for statement in project.defining(*wanted):
                if not isinstance(statement, ast.Import | ast.ImportFrom):
                    source.add(ast.unparse(statement))
                    waiting += [(wanted[0], used) for used in _names(statement)]
                waiting += project.imported(statement, *wanted)
    # `unparse` writes quotes and brackets differently from one Python to the next.
    return digest(sorted(text.translate(str.maketrans("", "", "'\"()\\")) for text in source))


class _Project:
    def __init__(self, module: str, folders: Sequence[Path]) -> None:
        self._own, self._folders = module, [folder.resolve() for folder in folders]
        self._statements: dict[str, list[ast.stmt]] = {}

    def defining(self, module: str, dotted: tuple[str, ...]) -> list[ast.stmt]:
        """The module's top-level statements that bind or change a name."""
        if module not in self._statements:
            self._statements[module] = self._read(module)
        statements = self._statements[module]
        if module == self._own and not self._file(module):
            statements = _in_notebook(module, dotted[0])
        return [statement for statement in statements if {dotted[0], "*"} & set(_bound(statement))]

    def imported(
        self, statement: ast.stmt, module: str, dotted: tuple[str, ...]
    ) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Where the names that a statement imports are defined, at the top level or inside a function."""
        uses = [dotted, *_names(statement)]
        for node in ast.walk(statement):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                origin = self._origin(node, module) if isinstance(node, ast.ImportFrom) else []
                for used in uses:
                    if alias.name == "*":
                        yield from _splits([*origin, *used])
                    elif used[0] == _local_name(alias):
                        head = alias.name.split(".") if alias.asname else [used[0]]
                        yield from _splits([*origin, *head, *used[1:]])

    def _origin(self, node: ast.ImportFrom, module: str) -> list[str]:
        file = self._file(module)
        package = module if file and file.stem == "__init__" else module.rpartition(".")[0]
        with suppress(ImportError):
            return resolve_name("." * node.level + (node.module or ""), package).split(".")
        return []

    def _file(self, module: str) -> Path | None:
        """Found on disk, since a module that a function imports may not have been loaded yet."""
        if module == self._own:
            file = getattr(sys.modules.get(module), "__file__", None)
            return Path(file) if file else None
        own = self._file(self._own)
        depth = self._own.count(".") + bool(own and own.stem == "__init__")
        beside = (
            [own.parents[depth]]
            if own and depth < len(own.parents) and not _INSTALLED & set(own.parts)
            else []
        )
        stems = (folder.joinpath(*module.split(".")) for folder in (*self._folders, *beside))
        files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
        return next((file for file in files if file.is_file()), None)

    def _read(self, module: str) -> list[ast.stmt]:
        with suppress(OSError, SyntaxError, ValueError):
            if file := self._file(module):
                return _statements(file.read_bytes())
        return []


def _in_notebook(module: str, name: str) -> list[ast.stmt]:
    """A notebook has no file, but its kernel keeps the source of each function."""
    with suppress(AttributeError, OSError, SyntaxError, TypeError):
        if (function := getattr(sys.modules[module], name)).__module__ == module:
            return _statements(inspect.getsource(function))
    return []


def _statements(source: str | bytes) -> list[ast.stmt]:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
            del node.body[0]
    return [node for node in tree.body if "__main__" not in ast.dump(getattr(node, "test", ast.Pass()))]


def _splits(path: list[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each way to read a dotted name as a module and a name in it."""
    return ((".".join(path[:at]), tuple(path[at:][:8])) for at in range(1, len(path)))


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.alias):
        yield _local_name(node)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
        yield from (used[0] for used in _names(node.value))
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):  # as in `BANNED.add("x")`
        yield from (used[0] for used in _names(node.value.func))
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


def _local_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _names(node: ast.AST, local: frozenset[str] = frozenset()) -> Iterator[tuple[str, ...]]:
    """The dotted names that are read, apart from a function's own variables."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id not in local:
        yield (node.id, *attributes)
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        inner = list(ast.walk(node))
        own = {n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        own |= {n.arg for n in inner if isinstance(n, ast.arg)}
        own -= {name for n in inner if isinstance(n, ast.Global) for name in n.names}
        yield from _names(node.args, local)
        local |= own
    for child in ast.iter_child_nodes(node):
        yield from _names(child, local)
