"""`init`: a starter project, and a GitHub workflow for it."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.core import bundled
from evalkit.core.config import DEFAULT_FILE, Config, load_config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import Method
from evalkit.core.plaintext import count
from evalkit.gating.options import check_method
from evalkit.results.loading import StrPath

if TYPE_CHECKING:
    from evalkit.project.workflow import Workflow

IGNORED = ("runs/", "reports/", "*.jsonl.lock")


@dataclass(frozen=True, kw_only=True)
class Started:
    """What `init` did, and what it leaves to the user."""

    written: tuple[Path, ...]
    kept: tuple[Path, ...]
    """Files that were there already, and are unchanged."""
    notes: tuple[str, ...]
    next_steps: tuple[str, ...]


def init(
    folder: StrPath = ".",
    *,
    github: bool = False,
    source: str | None = None,
    method: Method | None = None,
    secrets: Sequence[str] = (),
    config: StrPath | None = None,
) -> Started:
    """Start a project. No existing file is overwritten or altered.

    A folder without a config gets the example suite. Any project gets `.gitignore` and `.gitattributes`.

    Args:
        folder: The project's folder, made if need be.
        github: Also write a GitHub workflow, at the root of the repository that holds the project.
        source: What the workflow hands to pip; by default the remote URL and commit of this copy.
        method: How the workflow judges a pull request: `evidence` (the default) or `band`.
        secrets: Variables that the agent needs from GitHub's secrets, beside the config's key.
        config: The project's own config, if it is not `evalkit.toml`. Its folder is the project's.
    """
    if not github and (source is not None or method or secrets):
        raise EvalkitError("--source, --method and --secret shape the workflow. Add --github.")
    if config and Path(folder) != Path():
        raise EvalkitError(
            "a project's folder is the one that holds its config. Give DIR or --config, not both."
        )
    file = Path(config) if config else Path(folder, DEFAULT_FILE)
    example = not config and not os.path.lexists(file)
    settings = Config(history=file.parent / Config().history) if example else load_config(file)

    files, notes = git_files(file.parent, settings)
    workflow = _workflow(file, settings, example, method or "evidence", source, secrets) if github else None
    if workflow:
        files[workflow.path] = workflow.text.encode()
        stale = f"To write {workflow.path} afresh, delete it and run this again."
        notes += [stale] if workflow.path.exists() else workflow.notes
    if example:
        files |= example_files(file.parent)

    kept = [path for path in files if os.path.lexists(path)]
    written = [path for path in files if path not in kept]
    for path in written:
        _create(path, files[path])
    needed = workflow.secrets if workflow else None
    return Started(
        written=tuple(written),
        kept=tuple(kept if example else [file, *kept]),
        notes=tuple(notes),
        next_steps=tuple(next_steps(file, settings, example=example, secrets=needed)),
    )


def _workflow(
    file: Path, config: Config, example: bool, method: Method, source: str | None, secrets: Sequence[str]
) -> "Workflow":
    from evalkit.project.workflow import SMOKE, workflow_for
    from evalkit.suite.loading import load_suite

    check_method(method)
    if not example and not config.model:
        raise FileError(
            file,
            "names no `model`, so a workflow has nothing to run. Set one. If another tool runs your evals, "
            "add `evalkit gate RESULTS` to that tool's job instead, as evalkit's docs/ci.md shows.",
        )
    suite = load_suite(load_config(bundled.example_folder() / DEFAULT_FILE) if example else config)
    has_smoke = any(case.matches(SMOKE) for case in suite.cases)
    return workflow_for(file, config, has_smoke=has_smoke, method=method, source=source, secrets=secrets)


def _create(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise FileError(path, f"cannot be written ({error.strerror}). Choose another folder.") from None


def example_files(folder: Path) -> dict[Path, bytes]:
    """The example's files by where they go. The config is last, so that a start cut short can be repeated."""
    example = bundled.example_folder()
    suite = sorted(path for path in (example / "suite").iterdir() if path.is_file())
    files = {folder / path.relative_to(example): path.read_bytes() for path in suite}
    files[folder / "notebooks" / "explore.ipynb"] = bundled.notebook("explore").read_bytes()
    files[folder / DEFAULT_FILE] = _with_the_age_check((example / DEFAULT_FILE).read_text("utf-8")).encode()
    return files


def git_files(folder: Path, config: Config) -> tuple[dict[Path, bytes], list[str]]:
    """`.gitignore` and `.gitattributes`, and for one that exists, the lines to add to it by hand."""
    attributes, union = _union_rule(folder, config.history)
    wanted = {folder / ".gitignore": IGNORED, attributes: (union,)}
    notes = [
        f"Add to {path}, each as a line: {', '.join(f'`{line}`' for line in missing)}."
        for path, lines in wanted.items()
        if path.is_file() and (missing := _lines_missing(path, lines))
    ]
    return {path: "".join(f"{line}\n" for line in lines).encode() for path, lines in wanted.items()}, notes


def _union_rule(folder: Path, history: Path) -> tuple[Path, str]:
    """The attributes file, and its line, by which git merges two histories by keeping the lines of both."""
    relative = Path(os.path.relpath(history, folder))
    if relative.parts[:1] == ("..",):  # a pattern cannot reach above its own file
        folder, relative = Path(os.path.normpath(history.parent)), Path(history.name)
    pattern = re.sub(r"^history/[^/]+\.jsonl$", "history/*.jsonl", relative.as_posix())
    quoted = json.dumps(pattern, ensure_ascii=False) if " " in pattern else pattern
    return folder / ".gitattributes", f"{quoted} merge=union"


def _lines_missing(path: Path, lines: tuple[str, ...]) -> list[str]:
    """Those of the lines that an existing git file lacks. `/runs/*` does the job of `runs/`."""

    def plain(line: str) -> str:
        return " ".join(line.split()).removesuffix("/*").strip("/")

    present = {plain(line) for line in path.read_text("utf-8-sig", errors="replace").splitlines()}
    return [line for line in lines if plain(line) not in present]


def _with_the_age_check(config: str) -> str:
    """The example's own nights never grow newer, so its last block turns the age check off. A user's do."""
    blocks = config.rstrip().split("\n\n")
    return "\n\n".join(b for b in blocks if not re.search(r"^max_history_age_days = 0", b, re.M)) + "\n"


def next_steps(
    file: Path, config: Config, *, example: bool, secrets: tuple[str, ...] | None
) -> Iterator[str]:
    """In order. `secrets` are the workflow's, and None where there is no workflow."""
    flag = "" if file.name == DEFAULT_FILE.name else f" --config {shlex.quote(file.name)}"
    if file.parent.resolve() != Path.cwd().resolve():
        yield f"`cd {shlex.quote(str(file.parent))}`"
    if example:
        yield "`evalkit baseline --runs 10` records a history. The model is scripted, and needs no key."
        yield "`evalkit check` passes. Delete the refund paragraph from the system prompt, and it fails."
        yield f"Put your own model or agent in {file.name}, and your own cases in suite/."
    elif not config.model:
        yield f"`evalkit gate RESULTS{flag} --record` adds another tool's results to the history."
    elif secrets is None and config.history.exists():
        yield f"`evalkit check{flag}` judges your changes against the history."
    elif secrets is None:
        yield f"Commit the project. `evalkit check --base HEAD{flag}` then judges your changes against it."
        yield f"`evalkit baseline --runs 5{flag}` records a history, which saves calls and shows drift."
    if secrets is None:
        if example or config.model:
            yield f"`evalkit init --github{flag}` adds a check for pull requests, and a nightly run."
        return
    if secrets:
        yield f"Add {count(len(secrets), 'secret')} to the GitHub repository: {', '.join(secrets)}."
    yield "Merge these files, and then make the workflow's check a required one. It needs no history."
