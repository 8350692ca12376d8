"""Finds the files of the base that `--base` names, and leaves the user's own as they are."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from evalkit.core.config import Config, load_config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count, one_line
from evalkit.results.repository import REMOTE, GitError, Repository

log = logging.getLogger(__name__)

_CONNECTION = ("base_url", "api_key_env", "headers")
"""Given as keywords, these say where the model is, and so hold for both sides."""


@dataclass(frozen=True, slots=True)
class Checkout:
    """The base's files."""

    root: Path
    working_root: Path
    """The folder of the working tree that `root` is the counterpart of."""
    config: Config
    commit: str | None


@contextmanager
def base_checkout(ref: str, config: Config, *, commit: str | None = None) -> Iterator[Checkout]:
    """The folder `ref`, if it holds the project. Else the files of the git ref, for the time being.

    Args:
        commit: What a ref stood for when the run began, if it is being resumed.
    """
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
            raise EvalkitError(f"--base '{one_line(ref, 80)}' is the working tree itself. {cure}")
        other = Repository.around(roots[0])
        own = other is not None and other != repository
        yield _checkout(*roots, file, config, ref, other.commit_of("HEAD") if other and own else None)
        return
    found = repository and repository.commit_of(commit or ref)
    if not repository or not found:
        raise _not_found(ref, file, repository)
    _warn_if_behind(repository, ref, found)
    _warn_if_unchanged(repository, ref, found)
    with TemporaryDirectory(prefix="evalkit-base-", ignore_cleanup_errors=True) as scratch:
        root = Path(scratch).resolve() / repository.root.name
        try:
            repository.export(found, root)
        except GitError as error:
            cure = "Fetch it, with its submodules, or check it out in a folder and give that as --base."
            raise EvalkitError(f"the base '{one_line(ref, 80)}' cannot be read. {cure} ({error})") from None
        if not (root / file.relative_to(repository.root)).is_file():
            raise _no_config(ref, file.relative_to(repository.root))
        _share_ignored(repository, root)
        yield _checkout(root, repository.root, file, config, ref, found)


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


def _checkout(
    root: Path, working_root: Path, file: Path, config: Config, ref: str, commit: str | None
) -> Checkout:
    with blaming_the_base(ref, root):
        base = load_config(root / file.relative_to(working_root))
    written = load_config(file)
    given = {
        key: getattr(config, key) for key in _CONNECTION if getattr(config, key) != getattr(written, key)
    }
    base = base.with_settings(**given, model=base.model or config.model)
    return Checkout(root, working_root, _with_its_own_files(base, root, working_root), commit and commit[:12])


def _with_its_own_files(base: Config, root: Path, working_root: Path) -> Config:
    """An absolute path or a link would hand the base the change's prompt, and so hide an edit to it."""

    def is_ours(path: Path) -> bool:
        # One tree may lie in the other, and the inner one sorts last.
        inner = max((one for one in (root, working_root) if path.resolve().is_relative_to(one)), default=None)
        return inner == working_root

    for key in ("system", "template", "tools", "extends"):
        if (path := getattr(base, key)) and is_ours(path):
            name = path.resolve().relative_to(working_root)
            if key == "extends" or is_ours(root / name):
                log.warning(
                    "both sides read the working tree's %s, so an edit to it goes unseen. "
                    "Commit it, and give `%s` as a relative path.",
                    name,
                    key,
                )
            else:
                base = base.with_settings(**{key: root / name})
    return base


@contextmanager
def blaming_the_base(ref: str, root: Path) -> Iterator[None]:
    """Says whose fault it is, since the working tree has files of the same names."""
    try:
        yield
    except EvalkitError as error:
        said = str(error).replace(f"{root}/", "").replace(str(root), "its checkout")
        cure = "Mend the base first, or name another with --base."
        raise EvalkitError(f"the base '{one_line(ref, 80)}' cannot be run. {cure}\n{said}") from None


def _share_ignored(repository: Repository, root: Path) -> None:
    """What git ignores, such as `.env` or a search index, is in neither commit, and both need it."""
    for path in repository.ignored():
        if path.name != "__pycache__" and path.suffix != ".pyc":
            with suppress(OSError):  # the base has its own, or lacks the folder
                (root / path).symlink_to(repository.root / path)


def _warn_if_behind(repository: Repository, ref: str, commit: str) -> None:
    if repository.is_shallow or not repository.commit_of("HEAD"):
        return
    if behind := int(repository.git("rev-list", "--count", f"HEAD..{commit}")):
        log.warning(
            "'%s' has %s that this checkout lacks, and what they mended will count against the change. "
            "Merge or rebase first.",
            one_line(ref, 80),
            count(behind, "commit"),
        )


def _warn_if_unchanged(repository: Repository, ref: str, commit: str) -> None:
    if repository.commit_of("HEAD") != commit:
        return
    if not repository.git("status", "--porcelain", "--untracked-files=no", GIT_OPTIONAL_LOCKS="0"):
        log.warning(
            "no tracked file differs from '%s', so the agent is compared with itself. "
            "If the change is committed, name an earlier base, such as HEAD~1.",
            one_line(ref, 80),
        )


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
