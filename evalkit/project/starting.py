"""`init`: a starter project, and a GitHub workflow for it."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from evalkit.core import bundled
from evalkit.core.config import DEFAULT_FILE, Config, load_config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count
from evalkit.gating.options import GateOptions
from evalkit.project.options import WorkflowOptions
from evalkit.project.toolchains import Program, Toolchain
from evalkit.project.workflow import filled, workflow_for
from evalkit.results.loading import StrPath
from evalkit.results.repository import Repository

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
    folder: StrPath = ".", *, github: bool = False, config: StrPath | None = None, **workflow: Any
) -> Started:
    """Start a project. No existing file is overwritten or altered.

    A folder without a config gets one for its Node or Go program, or else the example suite. Any project
    gets `.gitignore`, `.gitattributes` and `notebooks/explore.ipynb`.

    Args:
        folder: The project's folder, made if need be.
        github: Also write a GitHub workflow, at the root of the repository that holds the project.
        config: The project's own config, if it is not `evalkit.toml`. Its folder is the project's.
        **workflow: `source`, `secrets`, `blame` and `method`, which are the flags of `init --github`.
    """
    options = WorkflowOptions(**workflow)
    if not github and options != WorkflowOptions():
        raise EvalkitError("--source, --method, --blame and --secret shape the workflow. Add --github.")
    if config and Path(folder) != Path():
        raise EvalkitError(
            "a project's folder is the one that holds its config. Give DIR or --config, not both."
        )
    GateOptions(method=options.method)  # refuses an unknown one
    file = Path(config) if config else Path(folder, DEFAULT_FILE)
    is_new = not config and not os.path.lexists(file)
    program = _program_in(file.parent) if is_new else None
    settings, starter = _starter(file, program) if is_new else (load_config(file), {})

    files, notes = _git_files(file.parent, settings, (*IGNORED, *(program.ignored if program else ())))
    files[file.parent / "notebooks" / "explore.ipynb"] = bundled.notebook("explore").read_bytes()
    needed = None
    if github:
        made = workflow_for(file, settings, options, has_cases=not program)
        files[made.path], needed = made.text.encode(), made.secrets
        stale = f"To write {made.path} afresh, delete it and run this again."
        notes += [stale] if made.path.exists() else made.notes
    files |= starter  # the config comes last, so that a start cut short can be repeated

    kept = [path for path in files if os.path.lexists(path)]
    written = [path for path in files if path not in kept]
    for path in written:
        _create(path, files[path])
    return Started(
        written=tuple(written),
        kept=tuple(kept if is_new else [file, *kept]),
        notes=tuple(notes),
        next_steps=tuple(_next_steps(file, settings, is_new=is_new, secrets=needed)),
    )


def _program_in(folder: Path) -> Program | None:
    repository = Repository.around(folder)
    return Toolchain(folder.resolve(), repository.root if repository else folder.resolve()).program()


def _starter(file: Path, program: Program | None) -> tuple[Config, dict[Path, bytes]]:
    """A new project's settings, and its files by where they go."""
    history = file.parent / Config().history
    if program:
        files = {file.parent / Config().cases: "cases.jsonl", file: "evalkit.toml"}
        settings = Config(provider="command", model=program.name, setup=program.setup, history=history)
        return settings, {path: filled(name, **asdict(program)).encode() for path, name in files.items()}
    example = bundled.example_folder()
    suite = sorted(path for path in (example / "suite").iterdir() if path.is_file())
    contents = {file.parent / path.relative_to(example): path.read_bytes() for path in suite}
    # The example's own nights never grow newer, so one block turns the age check off. A user's do.
    blocks = (example / DEFAULT_FILE).read_text("utf-8").rstrip().split("\n\n")
    contents[file] = ("\n\n".join(one for one in blocks if "max_history_age_days" not in one) + "\n").encode()
    return load_config(example / DEFAULT_FILE).with_settings(history=history), contents


def _create(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise FileError(path, f"cannot be written ({error.strerror}). Choose another folder.") from None


def _git_files(folder: Path, config: Config, ignored: tuple[str, ...]) -> tuple[dict[Path, bytes], list[str]]:
    """`.gitignore` and `.gitattributes`, and for one that exists, the lines to add to it by hand."""
    attributes, union = _union_rule(folder, config.history)
    wanted = {folder / ".gitignore": ignored, attributes: (union,)}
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


def _next_steps(
    file: Path, config: Config, *, is_new: bool, secrets: tuple[str, ...] | None
) -> Iterator[str]:
    """In order. `secrets` are the workflow's, and None where there is no workflow."""
    flag = "" if file.name == DEFAULT_FILE.name else f" --config {shlex.quote(file.name)}"
    if file.parent.resolve() != Path.cwd().resolve():
        yield f"`cd {shlex.quote(str(file.parent))}`"
    if is_new and config.setup:
        yield f"Point `command` in {file.name} at a program that reads a question and prints its answer."
        yield "Put your own cases in suite/cases.jsonl. `evalkit run` then tries them."
    if is_new and not config.setup:
        yield "Commit these files to git. The model is scripted, and needs no key."
        yield "Delete the refund paragraph from suite/system.md, and `evalkit check --base HEAD` fails."
        yield "Add `--blame` to that command, and it names the edit."
        yield f"Put your own model or agent in {file.name}, and your own cases in suite/."
    elif not config.model:
        yield f"`evalkit gate RESULTS{flag} --record` adds another tool's results to the history."
    elif secrets is None and config.history.exists():
        yield f"`evalkit check{flag}` judges your changes against the history."
    elif secrets is None:
        yield f"Commit the project. `evalkit check --base HEAD{flag}` then judges your changes against it."
        yield f"`evalkit baseline --runs 5{flag}` records a history, which saves calls and shows drift."
    if secrets is None:
        if config.model:
            yield f"`evalkit init --github{flag}` adds a check for pull requests, and a nightly run."
        return
    if secrets:
        yield f"Add {count(len(secrets), 'secret')} to the GitHub repository: {', '.join(secrets)}."
    yield "Merge these files, and then make the workflow's check a required one. It needs no history."
