"""What differs in the working tree: from a commit, from the time of a run, and under `watch`."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.runs import Run
from evalkit.core.secrets import Scrubber
from evalkit.core.user_code import split_spec
from evalkit.results.replies import replies_folder
from evalkit.results.repository import GitError, Repository
from evalkit.results.run_file import is_run_file
from evalkit.suite.loading import load_suite
from evalkit.suite.yardstick import grader_specs

CLUTTER = (
    *("__pycache__", "*.pyc", "*.egg-info", ".*_cache", ".hypothesis", ".tox", ".nox", ".coverage*"),
    *(".ipynb_checkpoints", ".idea", ".vscode", ".DS_Store", "*.log", "*.swp", ".venv", "venv"),
)
"""What tools leave about, and no agent is made of."""
PYTHON_LOCKS = (
    *("*requirements*.txt", "constraints*.txt", "pyproject.toml", "pylock*.toml"),
    *("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"),
)
LOCKS = (
    *PYTHON_LOCKS,
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml"),
    *("bun.lock*", "deno.lock", "go.mod", "go.sum", "Cargo.lock", "Gemfile.lock", "composer.lock"),
)

_CODE = {
    *(".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx", ".go", ".rs", ".rb", ".php", ".java"),
    *(".kt", ".cs", ".c", ".cpp", ".sh", ".sql", ".j2", ".jinja"),
}
_MOST_FILES = 2_000
_MOST_BYTES = 5 << 20
_MOST_SHOWN, _DIFF_LENGTH = 200, 100_000


def is_named(path: str | Path, patterns: Iterable[str]) -> bool:
    """Whether the file, or a folder on the way to it, has one of these names."""
    return any(fnmatchcase(part, pattern) for pattern in patterns for part in Path(path).parts)


def is_env_file(path: Path) -> bool:
    return (path.name.startswith(".env.") or path.name.endswith(".env")) and not path.is_dir()


def own_paths(config: Config) -> list[Path]:
    """What evalkit itself writes into a project."""
    return [config.folder.resolve() / "runs", config.folder.resolve() / "reports", *_history_paths(config)]


def is_own_output(path: Path) -> bool:
    """A run, or a report with its notebook. Flags put them anywhere, and they are no part of the agent."""
    with suppress(EvalkitError, OSError):
        if path.suffix in (".html", ".ipynb"):
            with path.with_name(path.stem.partition(".executed")[0] + ".html").open("rb") as page:
                return b'<meta name="generator" content="evalkit">' in page.read(200)
        return path.suffix == ".jsonl" and path.is_file() and is_run_file(path)
    return False


def _history_paths(config: Config) -> list[Path]:
    history = config.history.resolve()
    return [history, Path(f"{history}.lock"), replies_folder(history)]


def code_files(config: Config, specs: Iterable[str] | None = None) -> list[Path]:
    """The files that the config names as the agent's code. With `specs`, those of these functions."""
    words = [] if specs is not None else [*(config.command or ()), config.start or "", config.setup or ""]
    names = [*words, *re.findall(r"""[^\s'"=;&|<>()]+""", " ".join(words))]
    for spec in filter(None, [config.target] if specs is None else specs):
        module = split_spec(spec)[0].replace(".", "/")
        names += [f"{top}{module}{end}" for top in ("", "src/") for end in (".py", "/__init__.py")]
    files = (folder / name for folder in config.folders for name in names)
    return [file for file in files if os.path.isfile(file)]  # noqa: PTH113, an argument may be too long for a path


def changed_files(config: Config, commit: str) -> list[str]:
    """What differs from a commit, untracked files included, as paths from the repository's root."""
    repository = Repository.around(config.folder)
    assert repository
    return _changed(repository, commit, config)


def _changed(repository: Repository, commit: str, config: Config) -> list[str]:
    tracked = _without_own(_tracked_changes(repository, commit), repository.root, _history_paths(config))
    return list(dict.fromkeys([*tracked, *_added(repository, config)]))


def _tracked_changes(repository: Repository, *commits: str) -> list[str]:
    return repository.diff("--name-only", "-z", *commits, "--").split("\0")[:-1]


def _added(repository: Repository, config: Config) -> list[str]:
    untracked = _without_own(repository.untracked(), repository.root, own_paths(config))
    return [
        path for path in untracked if not (is_named(path, CLUTTER) or is_own_output(repository.root / path))
    ]


def _without_own(paths: list[str], root: Path, own: list[Path]) -> list[str]:
    starts = tuple(f"{path}/" for path in _from(root, own))
    return [path for path in paths if not f"{path}/".startswith(starts)]


def _from(root: Path, paths: Iterable[Path]) -> set[str]:
    """Those within the root, as git would name them: a link, and what it leads to."""
    ways = (way for path in paths for way in (path.resolve(), path.parent.resolve() / path.name))
    return {way.relative_to(root).as_posix() for way in ways if way.is_relative_to(root)}


def tree_state(config: Config) -> tuple[str | None, dict[str, str]]:
    """The working tree's commit, and a hash of each file that differs. With no commit, of all its code."""
    with suppress(GitError):
        if (repository := Repository.around(config.folder)) and (head := repository.commit_of("HEAD")):
            commit = _last_edit(repository, config) or head
            return commit[:12], _hashes(repository.root, _changed(repository, commit, config))
    return None, _hashes(config.folder, _code_under(config.folder))


def _last_edit(repository: Repository, config: Config) -> str:
    """The newest commit that touches more than the history, or each night would look like an edit."""
    others = [f":(exclude,literal){path}" for path in _from(repository.root, _history_paths(config))]
    newest = ("rev-list", "-1", "--first-parent", "HEAD", "--", ".", *others)
    return repository.git(*newest, GIT_LITERAL_PATHSPECS="0")


def _code_under(folder: Path) -> Iterator[str]:
    for parent, folders, files in islice(os.walk(folder), _MOST_FILES // 10):
        foreign = (*CLUTTER, ".*", "node_modules", "runs")
        folders[:] = sorted(name for name in folders if not is_named(name, foreign))
        for name in sorted(name for name in files if Path(name).suffix in _CODE):
            yield Path(parent, name).relative_to(folder).as_posix()


def _hashes(root: Path, paths: Iterable[str]) -> dict[str, str]:
    # A name that is not UTF-8 could not be saved.
    return {path: _hash(root / path) for path in islice(filter(str.isprintable, paths), _MOST_FILES)}


def _hash(path: Path) -> str:
    try:
        if path.is_dir():  # a submodule
            content = os.fsencode(Repository(path).git("rev-parse", "HEAD") + Repository(path).diff("HEAD"))
        elif (status := path.stat()).st_size > _MOST_BYTES or is_env_file(path) or not path.is_file():
            content = f"{status.st_size} {status.st_mtime_ns}".encode()  # a key's hash might be guessed
        else:
            content = path.read_bytes()
    except (OSError, GitError):
        return "gone"
    return hashlib.sha256(content).hexdigest()[:10]


def changed_since(run: Run, config: Config, *, but: Iterable[Path] = ()) -> list[str]:
    """The files that have been edited since a run began. Committing them is no edit.

    Of untracked files only code and what the config names count: the rest are mostly logs and reports.
    """
    if run.setup is None or (then := run.setup.edits) is None:
        return []
    repository = Repository.around(config.folder) if run.setup.commit else None
    if repository is None or run.setup.commit is None:
        root, tracked = config.folder.resolve(), []
        now = _hashes(root, _code_under(root))
    elif commit := repository.commit_of(run.setup.commit):
        root, tracked = repository.root, repository.paths("ls-tree", "-r", "--name-only", "-z", commit)
        now = _hashes(root, _changed(repository, commit, config))
        tracked += repository.paths("ls-files", "-z")
    else:
        return [f"the commit {run.setup.commit}, which this clone lacks"]
    counted = {*tracked, *_from(root, [*config.inputs, *code_files(config)])}
    edited = {path for path, _ in then.items() ^ now.items()} - _from(root, but)
    return sorted(path for path in edited if path in counted or PurePosixPath(path).suffix in _CODE)


def watched_changes(config: Config, ref: str) -> list[str] | None:
    """The watched files that differ from the merge base with `ref`. It imports none of the user's code.

    None means that a check has to run anyway: `watch` is unset, or the answer cannot be told.
    """
    watch = config.watch
    if watch is None or not config.file or Path(ref, config.file.name).is_file():
        return None
    with suppress(EvalkitError):  # the check itself then names the fault
        repository, idle = Repository.around(config.folder), unmatched_watch(config)
        # A slip in `watch` would otherwise pass every change unseen.
        if repository and not (idle and (len(idle) == len(watch) or {"{", "!"} & set("".join(idle)))):
            commit, graders = repository.fork_point(ref), grader_specs(load_suite(config).cases)
            named = _from(
                repository.root, [*config.inputs, *code_files(config), *code_files(config, graders)]
            )
            patterns = named | _from(repository.root, (config.folder / pattern for pattern in watch))
            changed = [*_tracked_changes(repository, commit), *_added(repository, config)]
            return [path for path in changed if _watched(path, patterns)]
    return None


def unmatched_watch(config: Config) -> list[str]:
    """The entries of `watch` under which git tracks no file."""
    if not (config.watch and (repository := Repository.around(config.folder))):
        return []
    files = repository.paths("ls-files", "-z")
    places = {pattern: _from(repository.root, [config.folder / pattern]) for pattern in config.watch}
    return [pattern for pattern in places if not any(_watched(path, places[pattern]) for path in files)]


def _watched(path: str, patterns: Iterable[str]) -> bool:
    """A star also crosses folders, and a submodule counts for all that is in it: both err towards a check."""
    globs = (pattern.replace("**/", "*") for pattern in patterns)
    inner = path.rstrip("/") + "/"
    return any(
        glob == "."
        or fnmatchcase(inner, f"{glob}/*")
        or glob.startswith(inner)
        or inner.startswith(f"{glob}/")
        for glob in globs
    )


def locks_touched(paths: Iterable[str], roots: tuple[Path, Path], names: Iterable[str]) -> list[str]:
    """Those of these paths that pin packages, and pin others in the one tree than in the other."""
    locks = (path for path in paths if is_named(Path(path).name, names) or _in_requirements(Path(path)))
    return [path for path in locks if _pins(roots[0] / path) != _pins(roots[1] / path)]


def _in_requirements(path: Path) -> bool:
    return (path.parent.name, path.suffix) == ("requirements", ".txt")


def _pins(file: Path) -> object:
    """A manifest holds much besides its dependencies, such as a version or a linter's settings."""
    if not file.is_file():
        return None
    text = file.read_text("utf-8-sig", errors="replace")
    with suppress(ValueError, AttributeError):
        if file.name == "package.json":
            return json.loads(text).get("dependencies")
        if file.name == "pyproject.toml":
            return tomllib.loads(text).get("project", {}).get("dependencies")
    return [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]


def diff_between(folder: Path, old: str, new: str | None = None, scrubber: Scrubber | None = None) -> str:
    """The change from one commit to another, or to the working tree, fit to save. Empty if unknown."""
    text = ""
    with suppress(GitError, OSError):
        if repository := Repository.around(folder):
            ends = [repository.commit_of(end) or "" for end in (old, new) if end is not None]
            if all(ends):
                text = "\n".join([*_tracked_diff(repository, ends), *([] if new else _new_code(repository))])
    text = (scrubber or Scrubber()).text(os.fsencode(text).decode(errors="replace"))
    return text if len(text) <= _DIFF_LENGTH else text[:_DIFF_LENGTH].rpartition("\n")[0] + "\n…"


def _tracked_diff(repository: Repository, ends: list[str]) -> list[str]:
    """Keys, lock files, data and histories would only crowd out the code."""
    shown = [
        path
        for path in _tracked_changes(repository, *ends)
        if not (is_env_file(repository.root / path) or is_named(path, (*LOCKS, "*.jsonl", "*.replies")))
    ]
    form = ("--src-prefix=a/", "--dst-prefix=b/")
    whole = repository.diff(*form, *ends, "--", *shown[:_MOST_SHOWN]) if shown else ""
    return [one for one in re.split(r"\n(?=diff --git )", whole) if 0 < len(one) <= _DIFF_LENGTH * 10]


def _new_code(repository: Repository) -> Iterator[str]:
    """Of untracked files only code is shown, since the others may be anyone's notes."""
    code = (path for path in repository.untracked() if Path(path).suffix in _CODE)
    for path in islice((path for path in code if not is_named(path, CLUTTER)), _MOST_SHOWN):
        if not (file := repository.root / path).is_symlink() and file.stat().st_size <= _DIFF_LENGTH:
            added = file.read_text("utf-8", errors="replace").splitlines()
            head = f"diff --git a/{path} b/{path}\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,{len(added)} @@"
            yield "\n+".join([head, *added])
