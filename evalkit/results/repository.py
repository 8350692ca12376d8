"""The git repository that holds a project and its history."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import one_line

REMOTE = "origin"
_SUBMODULE, _LINK = "160000", "120000"
_QUIET = {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0"}
_APART = ("-c", "core.splitIndex=false", "-c", "core.fsmonitor=")
"""With these, an index of our own leaves nothing in `.git`."""
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_LFS_POINTER = b"version https://git-lfs"


class GitError(EvalkitError):
    """A git command failed. The message is git's own."""


def without_logins(text: str) -> str:
    """The text with the `user:password@` of every URL in it removed."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def without_git_hook(environment: Mapping[str, str]) -> dict[str, str]:
    """A hook's variables would send every git command to its repository, whichever folder that ran in."""
    return {name: value for name, value in environment.items() if name not in _OF_A_HOOK}


@dataclass(frozen=True)
class Repository:
    """A working tree."""

    root: Path

    @classmethod
    def around(cls, path: Path) -> Self | None:
        """The repository that holds this path, which need not exist yet.

        Raises:
            GitError: There is one, which git refuses to open since another user owns it.
        """
        folder = next(one for one in (path.resolve(), *path.resolve().parents) if one.is_dir())
        try:
            return cls(Path(cls(folder).git("rev-parse", "--show-toplevel")).resolve())
        except GitError as error:
            if "safe.directory" in str(error):
                raise
            return None

    def git(self, *args: str | Path, **variables: str) -> str:
        return os.fsdecode(self._output(args, variables)).rstrip("\n")

    def paths(self, *args: str | Path, **variables: str) -> list[str]:
        """What a command lists with `-z`."""
        return os.fsdecode(self._output(args, variables)).split("\0")[:-1]

    def read(self, commit: str, path: str) -> bytes | None:
        """A file as a commit has it, if it does."""
        try:
            return self._output(("cat-file", "blob", f"{commit}:{path}"), {})
        except GitError:
            return None

    def diff(self, *args: str) -> str:
        """`git diff`, on a copy of the index, since it writes to the one that it reads."""
        index = self.root / self.git("rev-parse", "--git-path", "index")
        with TemporaryDirectory(prefix="evalkit-") as scratch:
            if index.exists():
                shutil.copy2(index, scratch)
            plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--submodule=short")
            return self.git(*_APART, "diff", *plain, *args, GIT_INDEX_FILE=str(Path(scratch, index.name)))

    def _output(self, args: Sequence[str | Path], variables: dict[str, str], given: bytes = b"") -> bytes:
        environment = without_git_hook(os.environ) | _QUIET | variables
        try:
            done = subprocess.run(
                ["git", *args], cwd=self.root, env=environment, input=given, capture_output=True
            )
        except FileNotFoundError:
            raise GitError("git is not installed. Install it, and try again.") from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise GitError(f"git says: {one_line(without_logins(said), 600)}")
        return done.stdout

    def relative(self, path: Path) -> Path:
        """The path from the root."""
        if not path.resolve().is_relative_to(self.root):
            raise FileError(
                path, f"is outside the repository {self.root}, where CI cannot reach it. Move it in."
            )
        return path.resolve().relative_to(self.root)

    def merge_base(self, base: str) -> str | None:
        """The newest commit that this checkout shares with `base`, if git can find one."""
        return self._answer("merge-base", "--end-of-options", base, "HEAD")

    def fork_point(self, base: str) -> str:
        if found := self.merge_base(base):
            return found
        raise EvalkitError(
            f"this checkout shares no commit with '{one_line(base, 80)}'. Check the name, and fetch that "
            "branch with all its commits: `fetch-depth: 0` on GitHub, `GIT_DEPTH: 0` on GitLab."
        )

    def commit_of(self, ref: str) -> str | None:
        """The commit that a branch, a tag or any other name stands for, if this clone has it."""
        return self._answer("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")

    def _answer(self, *args: str) -> str | None:
        with suppress(GitError):
            return self.git(*args)
        return None

    @property
    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def export(self, commit: str, folder: Path) -> list[str]:
        """Write a commit's files, and change nothing in `.git`. Gives the paths of the links among them.

        It has the LFS content and the submodules that the working tree has. `git worktree` would register
        the folder, and `git archive` leaves out files marked `export-ignore`.
        """
        return _Export(self.git("rev-parse", "--absolute-git-dir"), self.root, folder.resolve()).write(commit)

    def untracked(self) -> list[str]:
        """The files that git neither tracks nor ignores, as paths from the root."""
        return self.paths("ls-files", "--others", "--exclude-standard", "-z")

    def ignored(self) -> list[str]:
        """The files and whole folders that git ignores, as paths from the root."""
        listing = ("--porcelain", "--no-renames", "--ignore-submodules", "--ignored=matching", "-unormal")
        entries = self.paths("status", *listing, "-z")
        return [entry[3:].rstrip("/") for entry in entries if entry.startswith("!!")]

    @contextmanager
    def checked_out(self, commit: str) -> Iterator[Self]:
        """A second working tree, for the time being."""
        with TemporaryDirectory(prefix="evalkit-") as folder:
            tree = type(self)(Path(folder, "tree").resolve())
            self.git("worktree", "add", "--force", "--detach", "--", tree.root, commit)
            try:
                yield tree
            finally:
                self.git("worktree", "remove", "--force", tree.root)

    def fetch(self, branch: str) -> str:
        """The commit at the tip of the remote's branch."""
        try:
            self.git("fetch", "--no-tags", REMOTE, f"refs/heads/{branch}")
        except GitError as error:
            cure = "Check the name, and that this job may read the repository."
            raise EvalkitError(
                f"the branch '{one_line(branch, 80)}' cannot be fetched. {cure} ({error})"
            ) from None
        return self.git("rev-parse", "FETCH_HEAD")

    def commit(self, file: Path, message: str, *also: Path) -> str:
        """Commit what has changed of this file, and of `also` unless ignored. Gives the newest commit."""
        self.git("add", "--force", "--", file)
        listing = ("ls-files", "--cached", "--others", "--exclude-standard", "--")
        paths = [file, *(path for path in also if self.git(*listing, path))]
        if paths[1:]:
            self.git("add", "--all", "--", *paths[1:])
        if self.git("status", "--porcelain", "--", *paths):
            named = self.git("config", "--default", "", "user.email")
            author = () if named else ("-c", "user.name=evalkit", "-c", "user.email=evalkit@localhost")
            self.git(*author, "commit", "--message", message, "--", *paths)
        return self.git("rev-parse", "HEAD")

    def push(self, commit: str, branch: str) -> None:
        self.git("push", REMOTE, f"{commit}:refs/heads/{branch}")


@dataclass(frozen=True)
class _Export:
    git_dir: str
    ours: Path
    """Its place in the working tree, which a submodule may no longer have."""
    folder: Path

    def write(self, commit: str) -> list[str]:
        self.folder.mkdir(parents=True, exist_ok=True)
        tree = Repository(self.folder)
        with TemporaryDirectory(prefix="evalkit-") as scratch:
            place = {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": str(self.folder)}
            place["GIT_INDEX_FILE"] = str(Path(scratch, "index"))
            whole = (*_APART, "-c", "core.sparseCheckout=false", "-c", "checkout.workers=0")
            tree.git(*whole, "read-tree", "--no-recurse-submodules", commit, **place)
            tree.git(*whole, "checkout-index", "--all", **place, GIT_LFS_SKIP_SMUDGE="1")
            if tree.git("config", "--default", "", "filter.lfs.smudge", **place):
                large = tree.paths("ls-files", "-z", ":(attr:filter=lfs)", **place, GIT_LITERAL_PATHSPECS="0")
                wanted = b"".join(os.fsencode(path) + b"\0" for path in self._with_content(large))
                tree._output((*whole, "checkout-index", "--force", "-z", "--stdin"), place, wanted)
            entries = tree.paths("ls-files", "--stage", "-z", **place)
        links = []
        for entry in (entry for entry in entries if entry.startswith((_LINK, _SUBMODULE))):
            about, _, path = entry.partition("\t")
            links += [path] if about.startswith(_LINK) else self._write_submodule(path, about.split()[1])
        return links

    def _with_content(self, large: list[str]) -> list[str]:
        """Those that the working tree has fetched. One that it lacks goes as the others do."""
        fetched = {}
        for path in large:
            with suppress(OSError), (self.ours / path).open("rb") as file:
                fetched[path] = file.read(len(_LFS_POINTER)) != _LFS_POINTER
        usually = all(fetched.values())
        return [path for path in large if fetched.get(path, usually)]

    def _write_submodule(self, path: str, commit: str) -> list[str]:
        ours = self.ours / path
        if ours.is_dir() and not any(ours.iterdir()):  # not checked out, so neither side has it
            return []
        if (ours / ".git").exists():
            git_dir = Repository(ours).git("rev-parse", "--absolute-git-dir")
        else:  # the change has moved, removed or vendored it, and git keeps it under its name
            names = ("config", "--file", ".gitmodules", "--name-only", "--fixed-value", "--get-regexp")
            git_dir = ""
            with suppress(GitError):
                key = Repository(self.folder).git(*names, r"\.path$", path)
                git_dir = f"{self.git_dir}/modules/{key.removeprefix('submodule.').removesuffix('.path')}"
            if not (git_dir and Path(git_dir).is_dir()):
                raise GitError(f"its submodule {one_line(path, 200)} is not in this clone")
        return [f"{path}/{link}" for link in _Export(git_dir, ours, self.folder / path).write(commit)]
