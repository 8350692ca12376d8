"""Finds the files of the base that `--base` names, and leaves the user's own as they are."""

import shlex
from pathlib import Path

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import one_line
from evalkit.results.repository import REMOTE, GitError, Repository
from evalkit.runner.trees import Source, write_tree
from evalkit.runner.variants import Tree


def base_tree(ref: str, config: Config, scratch: Path, *, commit: str | None = None) -> Tree:
    """The folder `ref`, if it holds the project. Else the merge base with that git ref, under `scratch`.

    Args:
        commit: What a ref stood for when the run began, if it is being resumed.
    """
    name = one_line(ref, 80)
    if not ref.strip():
        raise EvalkitError("--base is empty. Name a branch, such as origin/main, or leave the flag out.")
    if config.file is None:
        raise EvalkitError("--base reads the base's own copy of the config, so pass the config as a file.")
    file = config.file.parent.resolve() / config.file.name
    repository = Repository.around(file.parent)
    folder = Path(ref).expanduser().resolve()
    if folder.is_dir() and (roots := _counterparts(folder, file, repository)):
        if roots[0] == roots[1]:
            cure = "Name a branch, or another checkout. For the last commit, use --base HEAD."
            raise EvalkitError(f"--base '{name}' is the working tree itself. {cure}")
        other = Repository.around(roots[0])
        return Tree(*roots, other.commit_of("HEAD") if other and other != repository else None, scratch)
    found = repository and repository.commit_of(commit or ref)
    if not repository or not found:
        raise _not_found(ref, file, repository)
    found = found if commit else repository.merge_base(found) or found
    root, config_path = scratch / "tree" / repository.root.name, file.relative_to(repository.root)
    try:
        shared = write_tree(repository, Source(found), root, config)
    except GitError as error:
        cure = "Fetch it, with its submodules, or check it out in a folder and give that as --base."
        raise EvalkitError(f"the base '{name}' cannot be read. {cure} ({error})") from None
    except OSError as error:
        cure = "Check the room in the temporary folder, and that all that `share` names can be read."
        raise EvalkitError(f"the base '{name}' cannot be given its files. {cure} ({error})") from None
    if not (root / config_path).is_file():
        raise _no_config(ref, config_path)
    return Tree(root, repository.root, found, scratch, tuple(shared))


def _counterparts(folder: Path, file: Path, repository: Repository | None) -> tuple[Path, Path] | None:
    """The other checkout's root and ours, given its root or any folder on the way to its config."""
    top = repository.root if repository else Path(file.anchor)
    within = [parent for parent in file.parents if parent.is_relative_to(top)]
    ours = next((one for one in reversed(within) if (folder / file.relative_to(one)).is_file()), None)
    if ours is None:
        return None
    while repository and ours != top and ours.name == folder.name:
        ours, folder = ours.parent, folder.parent
    return folder, ours


def _not_found(ref: str, file: Path, repository: Repository | None) -> EvalkitError:
    name = one_line(ref, 80)
    if Path(ref).is_dir():
        return _no_config(ref, Path(file.name))
    if Path(ref).is_file():
        cure = "Name a branch or a folder. To judge two finished runs, use `evalkit gate RUN --base RUN`."
        return FileError(ref, f"is a file, and no checkout. {cure}")
    if repository is None:
        cure = "Name the folder of another checkout, or run this in a git repository."
        return EvalkitError(
            f"--base '{name}' is no folder, and {file.parent} is in no git repository. {cure}"
        )
    branch = name.removeprefix(f"{REMOTE}/")
    plain = not set(branch) & set("~^@:")
    fetch = shlex.join(["git", "fetch", REMOTE, f"{branch}:refs/remotes/{REMOTE}/{branch}"])
    if repository.is_shallow:
        command = f"`{fetch}` and use --base {REMOTE}/{branch}" if plain else "`git fetch --unshallow`"
        return EvalkitError(
            f"--base '{name}' is not in this clone, which is shallow. Run {command}. In CI, set "
            "`fetch-depth: 0` on GitHub or `GIT_DEPTH: 0` on GitLab."
        )
    if repository.commit_of(f"{REMOTE}/{ref}"):
        return EvalkitError(f"--base '{name}' is no local branch. Use --base {REMOTE}/{name}.")
    return EvalkitError(
        f"--base '{name}' is no folder, and no branch, tag or commit of this repository. Check the name "
        f"with `git branch --all`{f', or fetch it with `{fetch}`' if plain else ''}."
    )


def _no_config(ref: str, path: Path) -> EvalkitError:
    return EvalkitError(
        f"the base '{one_line(ref, 80)}' has no {path}, so its agent is unknown. Commit the evalkit config "
        "to the base first, and until then run `evalkit check` without --base."
    )
