"""The git repository that holds a project and its history."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import one_line

REMOTE = "origin"
_SUBMODULE = "160000 "


class GitError(EvalkitError):
    """A git command failed. The message is git's own."""


def without_logins(text: str) -> str:
    """The text with the `user:password@` of every URL in it removed."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


@dataclass(frozen=True)
class Repository:
    """A working tree."""

    root: Path

    @classmethod
    def around(cls, path: Path) -> Self | None:
        """The repository that holds this path, which need not exist yet."""
        folder = next(one for one in (path.resolve(), *path.resolve().parents) if one.is_dir())
        try:
            return cls(Path(cls(folder).git("rev-parse", "--show-toplevel")).resolve())
        except GitError:
            return None

    def git(self, *args: str | Path, **variables: str) -> str:
        environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", **variables}
        try:
            done = subprocess.run(
                ["git", *args], cwd=self.root, env=environment, stdin=subprocess.DEVNULL, capture_output=True
            )
        except FileNotFoundError:
            raise GitError("git is not installed. Install it, and try again.") from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise GitError(f"git says: {one_line(without_logins(said), 600)}")
        return os.fsdecode(done.stdout).rstrip("\n")

    def relative(self, path: Path) -> Path:
        """The path from the root."""
        if not path.resolve().is_relative_to(self.root):
            raise FileError(
                path, f"is outside the repository {self.root}, where CI cannot reach it. Move it in."
            )
        return path.resolve().relative_to(self.root)

    def fork_point(self, base: str) -> str:
        """The newest commit that this checkout shares with `base`."""
        try:
            return self.git("merge-base", "--end-of-options", base, "HEAD")
        except GitError:
            raise EvalkitError(
                f"this checkout shares no commit with '{one_line(base, 80)}'. Check the name, and fetch that "
                "branch with all its commits: `fetch-depth: 0` on GitHub, `GIT_DEPTH: 0` on GitLab."
            ) from None

    def commit_of(self, ref: str) -> str | None:
        """The commit that a branch, a tag or any other name stands for, if this clone has it."""
        try:
            return self.git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        except GitError:
            return None

    @property
    def is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def export(self, commit: str, folder: Path) -> None:
        """Write a commit's files, and its submodules' where they are here, and change nothing in `.git`.

        `git worktree` would register the folder, and `git archive` leaves out files marked `export-ignore`.
        """
        folder.mkdir(parents=True, exist_ok=True)
        whole = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=")
        with TemporaryDirectory(prefix="evalkit-") as scratch:
            apart = {"GIT_INDEX_FILE": str(Path(scratch, "index")), "GIT_WORK_TREE": str(folder.resolve())}
            self.git(*whole, "read-tree", "--no-recurse-submodules", commit, **apart)
            self.git(*whole, "checkout-index", "--all", **apart)
        for entry in self.git("ls-tree", "-r", "-d", "-z", commit).split("\0"):
            about, _, path = entry.partition("\t")
            if about.startswith(_SUBMODULE) and (self.root / path / ".git").exists():
                type(self)(self.root / path).export(about.split()[-1], folder / path)

    def ignored(self) -> list[Path]:
        """The files and whole folders that git ignores, as paths from the root."""
        listed = self.git("ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z")
        return [Path(name) for name in listed.split("\0") if name]

    def check_out(self, commit: str, folder: Path) -> Self:
        """A second working tree. This one is left as it is."""
        self.git("worktree", "add", "--force", "--detach", "--", folder.resolve(), commit)
        return type(self)(folder.resolve())

    @contextmanager
    def checked_out(self, commit: str) -> Iterator[Self]:
        """A second working tree, for the time being."""
        with TemporaryDirectory(prefix="evalkit-") as folder:
            tree = self.check_out(commit, Path(folder, "tree"))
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
