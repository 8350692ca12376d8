"""The command that takes the culprits out of the working tree."""

import os
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from evalkit.analysis.blame.variants import Variants
from evalkit.results.repository import GitError, Repository


def undo_command(
    repository: Repository, patches: Sequence[str], commits: Collection[str], variants: Variants
) -> str | None:
    """`git apply` of a patch that git has found to fit. Failing that, `git revert` of the commits.

    Args:
        patches: One for each guilty commit or change, the newest first. Empty where there is none.
        commits: In the same order. Empty for what is not committed.
    """
    patch, file = "".join(patches), (variants.folder / "undo.patch").resolve()
    if all(patches) and variants.scrubber.text(patch) == patch:  # no key is ever saved
        file.write_bytes(os.fsencode(patch))
        # Anywhere but at the root, git would read the patch's paths from that folder.
        place = [] if Path.cwd().resolve() == repository.root else ["-C", os.path.relpath(repository.root)]
        for context in ([], ["-C1"]):  # later commits may have changed the lines around it
            with suppress(GitError):
                repository.git("apply", "--check", *context, file)
                return shlex.join(["git", *place, "apply", *context, os.path.relpath(file, repository.root)])
        file.unlink()
    if not all(commits):
        return None
    merges = any(repository.commit_of(f"{commit}^2") for commit in commits)
    return shlex.join(["git", "revert", *["-m", "1"] * merges, *(commit[:12] for commit in commits)])
