"""What keeps a base from being a fair control. The run keeps it, and is judged alike anywhere."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import InitVar, dataclass
from pathlib import Path

from evalkit.core.config import Config
from evalkit.core.plaintext import listing, one_line
from evalkit.results.repository import Repository
from evalkit.runner.base_process import given_packages
from evalkit.runner.changes import (
    CLUTTER,
    LOCKS,
    PYTHON_LOCKS,
    changed_files,
    code_files,
    diff_between,
    is_env_file,
    is_named,
    is_own_output,
    locks_touched,
    own_paths,
)
from evalkit.runner.providers.agent import Agent
from evalkit.runner.trees import named_by_share
from evalkit.runner.variants import AGENT_FILES, Tree

_BUILDS, _PACKAGES = ("build", "dist"), ("node_modules", "vendor", ".venv", "venv")
_MOST_NAMED = 50


@dataclass
class BaseFacts:
    ref: str
    tree: Tree
    ours: Agent
    """The change's."""
    theirs: Config
    meanwhile: InitVar[Executor]
    """Git takes a while over a large project, and is asked while the base is being built."""

    def __post_init__(self, meanwhile: Executor) -> None:
        self._config, self._repository = self.ours.config, Repository.around(self.ours.config.folder)
        self._from_ref = self.tree.root.is_relative_to(self.tree.scratch)
        self._packages_before = self._shared_packages()
        self._changed = meanwhile.submit(self._find_changed)
        self._ignored = meanwhile.submit(lambda: self._repository.ignored() if self._repository else [])
        self.diff = meanwhile.submit(
            diff_between, self._config.folder, self.tree.commit or "", None, self.ours.scrubber
        )

    def _find_changed(self) -> list[str]:
        """For a base that is a folder, the files beside the config and at the root, changed or not."""
        if self._from_ref and self.tree.commit:
            return changed_files(self._config, self.tree.commit)
        folders = {self.tree.working_root, self._config.folder.resolve()}
        return sorted(self._name(path) for folder in folders for path in folder.iterdir())

    @property
    def identical(self) -> bool:
        return self._from_ref and not self._changed.result()

    def lacks(self) -> tuple[str, ...]:
        """Ask once the base is built. A hosted model can only lack a file that the config names."""
        if self._config.share is not None:
            return ()
        named = [path.resolve() for path in self._config.inputs]
        missing = (
            path
            for path in self._not_given()
            if not is_named(path, ["*cache*"])
            and (self.ours.runs_from_folder or self._config.setup or self._holds_any(path, named))
        )
        return tuple(map(one_line, missing))[:_MOST_NAMED]

    def uninstalled(self) -> tuple[str, ...]:
        """Ask once the base is built: a `setup` that only builds leaves shared packages as they were."""
        if not self.ours.runs_from_folder or not (self._from_ref or self.ours.in_process):
            return ()
        untouched = self._packages_before.items() & self._shared_packages().items()
        if given_packages() or (self.theirs.setup and not untouched):
            return ()
        names = PYTHON_LOCKS if self.ours.in_process else LOCKS
        return tuple(locks_touched(self._changed.result(), (self.tree.root, self.tree.working_root), names))

    def same_code(self) -> tuple[str, ...]:
        """What the base runs as a copy of the working tree's, with nothing to build its own."""
        if self.theirs.setup or not self.ours.runs_from_folder:
            return ()
        entries = [path.resolve() for path in code_files(self._config)]
        return tuple(
            path
            for path in self.tree.shared
            if Path(path).name in _BUILDS
            or (self._holds_any(path, entries) and not (is_named(path, _PACKAGES) or is_env_file(Path(path))))
        )

    def warnings(self) -> Iterator[str]:
        name, repository = one_line(self.ref, 80), self._repository
        if self._from_ref and repository and not repository.merge_base(self.tree.commit or ""):
            yield (
                f"Git finds no merge base with '{name}', so it is used as it stands, and whatever it has "
                "mended since counts against the change. Fetch all commits (`fetch-depth: 0` on GitHub, "
                "`GIT_DEPTH: 0` on GitLab), or merge or rebase first."
            )
        if self.identical:
            yield (
                f"No file differs from '{name}', so the agent is compared with itself. "
                "If the change is committed, name an earlier base, such as HEAD~1."
            )
        for key in (*AGENT_FILES, "extends"):
            if (path := getattr(self.theirs, key)) and (shared := self._working_file(path.resolve())):
                yield (
                    f"Both sides read the working tree's {shared}, so an edit to it goes unseen. "
                    f"Commit it, or have `setup` build it, and give `{key}` as a relative path."
                )
        named = named_by_share(repository, self._config, self._ignored.result()) if repository else {}
        if self._from_ref and (idle := [pattern for pattern in named if not named[pattern]]):
            yield f"`share` names {listing(idle)}, where the working tree has nothing that git ignores."
        caches = [path for path in self._not_given() if is_named(path, ["*cache*"])]
        if caches and self.ours.runs_from_folder and self._config.share is None:
            yield (
                f"The working tree has {listing(caches)}. If the agent keeps its answers there, an edit goes "
                "unseen, so empty it before a check. If it does not, set `share` to say what the base needs."
            )

    def _not_given(self) -> list[str]:
        """Virtual environments, tools' clutter and evalkit's own files do not count."""
        own, ours = own_paths(self._config), self.tree.working_root
        return [
            path
            for path in self._ignored.result()
            if not os.path.lexists(self.tree.root / path)
            and not is_named(path, (*CLUTTER, "runs", "*.jsonl.lock"))
            and not any((ours / path).is_relative_to(one) for one in own)
            and not is_own_output(ours / path)
            and not any((ours / path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
        ]

    def _shared_packages(self) -> dict[str, int]:
        shared = (path for path in self.tree.shared if Path(path).name in _PACKAGES)
        return {path: one.stat().st_ctime_ns for path in shared if (one := self.tree.root / path).exists()}

    def _working_file(self, path: Path) -> str | None:
        """The name of one of the base's files, if it is the working tree's or a copy of that."""
        if self.tree.of(path):
            return self._name(path)
        copied = not self.theirs.setup and any(
            path.is_relative_to(self.tree.root / one) for one in self.tree.shared
        )
        return path.relative_to(self.tree.root).as_posix() if copied else None

    def _holds_any(self, path: str, files: list[Path]) -> bool:
        return any(file.is_relative_to(self.tree.working_root / path) for file in files)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.tree.working_root).as_posix()
