"""The example project, and the lines that any project needs in its git files."""

import json
import os
import re
from pathlib import Path

from evalkit import bundled
from evalkit.config import DEFAULT_FILE, Config

IGNORED = ("runs/", "reports/", "*.jsonl.lock")


def example_files(folder: Path) -> dict[Path, bytes]:
    """The example's files by where they go. The config is last, so that a start cut short can be repeated."""
    example = bundled.example_folder()
    suite = sorted(path for path in (example / "suite").iterdir() if path.is_file())
    files = {folder / path.relative_to(example): path.read_bytes() for path in suite}
    if (notebook := bundled.notebook("explore")).exists():
        files[folder / "notebooks" / notebook.name] = notebook.read_bytes()
    files[folder / DEFAULT_FILE] = _with_the_age_check((example / DEFAULT_FILE).read_text("utf-8")).encode()
    return files


def git_lines(folder: Path, config: Config) -> dict[Path, tuple[str, ...]]:
    """The lines that `.gitignore` and `.gitattributes` should hold."""
    history = Path(os.path.relpath(config.history, folder))
    if history.parts[0] == "..":  # a pattern cannot reach above its own file
        attributes, pattern = Path(os.path.normpath(config.history.parent)), history.name
    else:
        attributes = folder
        pattern = (
            "history/*.jsonl"
            if history.match("history/*.jsonl") and len(history.parts) == 2
            else history.as_posix()
        )
    quoted = json.dumps(pattern, ensure_ascii=False) if re.search(r"\s", pattern) else pattern
    return {folder / ".gitignore": IGNORED, attributes / ".gitattributes": (f"{quoted} merge=union",)}


def lines_missing(path: Path, lines: tuple[str, ...]) -> list[str]:
    """Those of the lines that an existing git file lacks. `/runs/*` does the job of `runs/`."""

    def plain(line: str) -> str:
        return " ".join(line.split()).removesuffix("/*").strip("/")

    present = {plain(line) for line in path.read_text("utf-8-sig", errors="replace").splitlines()}
    return [line for line in lines if plain(line) not in present]


def _with_the_age_check(config: str) -> str:
    """The example's own nights never grow newer, so its last block turns the age check off. A user's do."""
    blocks = config.rstrip().split("\n\n")
    return "\n\n".join(b for b in blocks if not re.search(r"^max_history_age_days = 0", b, re.M)) + "\n"
