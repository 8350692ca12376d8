"""What to do after `init`."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from evalkit.config import DEFAULT_FILE, Config
from evalkit.plaintext import count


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
    elif not config.history.exists():
        yield f"`evalkit baseline --runs 5{flag}` records a history to judge changes by."
    elif secrets is None:
        yield f"`evalkit check{flag}` judges your changes against the history."
    if secrets is None:
        if example or config.model:
            yield f"`evalkit init --github{flag}` adds a check for pull requests, and a nightly run."
        return
    if secrets:
        yield f"Add {count(len(secrets), 'secret')} to the GitHub repository: {', '.join(secrets)}."
    yield "Commit these files and the history, push them, and make the workflow's check a required one."
