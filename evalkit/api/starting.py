"""`init`: a starter project, and a GitHub workflow for it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit import bundled
from evalkit.api.judging import check_method
from evalkit.api.loading import StrPath
from evalkit.config import DEFAULT_FILE, Config, load_config
from evalkit.errors import EvalkitError, FileError
from evalkit.records import Method
from evalkit.scaffold import starter
from evalkit.scaffold.advice import next_steps

if TYPE_CHECKING:
    from evalkit.scaffold.workflow import Workflow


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

    files, notes = starter.git_files(file.parent, settings)
    workflow = _workflow(file, settings, example, method or "evidence", source, secrets) if github else None
    if workflow:
        files[workflow.path] = workflow.text.encode()
        stale = f"To write {workflow.path} afresh, delete it and run this again."
        notes += [stale] if workflow.path.exists() else workflow.notes
    if example:
        files |= starter.example_files(file.parent)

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
    from evalkit.scaffold.workflow import SMOKE, workflow_for
    from evalkit.suite import load_suite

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
