"""What a project is built with, as its own files tell: for its first config, and for its workflow."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from evalkit.core import limits
from evalkit.core.errors import FileError
from evalkit.core.reading import parse_json, read_text

_NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}


@dataclass(frozen=True, kw_only=True)
class Program:
    """How an agent in another language is built and started."""

    name: str
    setup: str
    command: list[str]
    start: str
    watch: list[str]
    ignored: tuple[str, ...]
    """What `setup` makes, which git should ignore."""


@dataclass(frozen=True)
class Toolchain:
    folder: Path
    root: Path
    """Of its repository. A workspace keeps its lock file somewhere between the two."""

    def nearest(self, *names: str) -> Path | None:
        """The first of these files from the folder up, as a path from the root."""
        return next((file.relative_to(self.root) for file in self._above(names)), None)

    @property
    def python_folder(self) -> Path | None:
        """Where the Python packages are listed. Many a `pyproject.toml` only holds tools' settings."""
        for file in self._above(["uv.lock", "poetry.lock", "requirements.txt", "setup.py", "pyproject.toml"]):
            if file.name != "pyproject.toml":
                return file.parent.relative_to(self.root)
            if re.search(r"^\[(project|build-system)\]", read_text(file, limits.CONFIG_BYTES), re.MULTILINE):
                return (self.nearest("uv.lock") or file.relative_to(self.root)).parent
        return None

    @property
    def node_install(self) -> str:
        lock = self.nearest(*_NODE_INSTALLS)
        return _NODE_INSTALLS[lock.name] if lock else "npm install --no-package-lock"

    def program(self) -> Program | None:
        if (self.folder / "go.mod").is_file():  # a Go service may keep a package.json for its front end
            return self._go()
        return self._node() if (self.folder / "package.json").is_file() else None

    def _node(self) -> Program:
        file = self.folder / "package.json"
        package = parse_json(read_text(file, limits.CONFIG_BYTES), file)
        if not isinstance(package, dict):
            raise FileError(file, "should hold one object. Mend it, or write evalkit.toml yourself.")
        manager, programs = self.node_install.split()[0], package.get("bin")
        entries = [*programs.values()] if isinstance(programs, dict) else [programs]
        build = f" && {manager} run build" if "build" in (package.get("scripts") or ()) else ""
        return Program(
            name=str(package.get("name") or self.folder.name),
            setup=self.node_install + build,
            command=["node", str(next(filter(None, [*entries, package.get("main")]), "index.js"))],
            start=f"{manager} run start",
            watch=["src/**", "package*.json", "*lock*"],
            ignored=("node_modules/",),
        )

    def _go(self) -> Program:
        commands = sorted(self.folder.glob("cmd/*/main.go"))
        at_top = (self.folder / "main.go").exists() or not commands
        return Program(
            name=self.folder.name,
            setup=f"go build -o build/agent {'.' if at_top else f'./cmd/{commands[0].parent.name}'}",
            command=["build/agent"],
            start="build/agent",
            watch=["**/*.go", "go.*"],
            ignored=("build/agent",),
        )

    def _above(self, names: Iterable[str]) -> list[Path]:
        folders = [one for one in (self.folder, *self.folder.parents) if one.is_relative_to(self.root)]
        return [folder / name for folder in folders for name in names if (folder / name).is_file()]
