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
