"""How to make side B what the gate holds runs to."""

import shlex

from evalkit.gating.rules import MIN_BASELINE_RUNS
from evalkit.plaintext import one_line
from evalkit.records.comparisons import Comparison, Side

BASELINE_RUNS = 5


def adoption_commands(comparison: Comparison) -> list[str]:
    """Shell commands that give B a baseline. Imported runs cannot be drawn again, so they are recorded."""
    a, b = comparison.a, comparison.b
    if b.runs[-1].imported_from:
        words = ["gate", *_files(b), "--record"]
    elif a.model != b.model:
        words = ["baseline", "--runs", str(BASELINE_RUNS), "--model", b.model]
    else:
        changed = [change.what for change in comparison.changes if change.what != "commit"]
        reason = f"new {', '.join(changed)}" if changed else "reviewed change"
        words = ["baseline", "--runs", str(BASELINE_RUNS), "--restart", reason]
    return [one_line(shlex.join(["evalkit", *words]))]


def how_to_adopt(comparison: Comparison) -> str:
    b = comparison.b
    commands = ", then ".join(f"`{command}`" for command in adoption_commands(comparison))
    if b.runs[-1].imported_from:
        thin = f" (a band needs {MIN_BASELINE_RUNS} runs)" if len(b.runs) < MIN_BASELINE_RUNS else ""
        return f"To adopt B, record it with {commands}{thin}, and commit the history."
    setting = "set `model` to it in the config" if comparison.a.model != b.model else "keep its set-up"
    return f"To adopt B, {setting}, run {commands}, and commit the history."


def _files(side: Side) -> list[str]:
    paths = [side.path] if side.path else [run.path for run in side.runs if run.path]
    return [f"./{path}" if str(path).startswith("-") else str(path) for path in paths] or ["RUN..."]
