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

    def git(self, *args: str | Path) -> str:
        environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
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

    def commit(self, file: Path, message: str) -> str:
        """Commit this file if it has changed, and give the newest commit."""
        self.git("add", "--force", "--", file)
        if self.git("status", "--porcelain", "--", file):
            named = self.git("config", "--default", "", "user.email")
            author = () if named else ("-c", "user.name=evalkit", "-c", "user.email=evalkit@localhost")
            self.git(*author, "commit", "--message", message, "--", file)
        return self.git("rev-parse", "HEAD")

    def push(self, commit: str, branch: str) -> None:
        self.git("push", REMOTE, f"{commit}:refs/heads/{branch}")
