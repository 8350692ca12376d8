"""What was taken out of the prompt and the tools, and what was put in."""

import json
import re
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from evalkit.core.errors import FileError
from evalkit.core.runs import Setup
from evalkit.gating.verdicts import Verdict
from evalkit.results.run_file import read_run, safe_name

_MOST_SENTENCES = 3000


class Edit(NamedTuple):
    what: Literal["removed", "added"]
    text: str


def edits_between(before: Setup | None, after: Setup | None) -> dict[str, list[Edit]]:
    """By part. A part is absent if it is unchanged, not known, or too long to compare quickly."""
    if before is None or after is None:
        return {}
    parts = {
        "prompt": _edits(_sentences(before.system or ""), _sentences(after.system or "")),
        "tools": _edits(_tool_lines(before), _tool_lines(after)),
    }
    return {part: edits for part, edits in parts.items() if edits}


def baseline_setup(verdict: Verdict) -> Setup | None:
    """The set-up before the changes, if that night's run file lies beside this one. A history has hashes."""
    night, changed = verdict.changed_since, {change.what for change in verdict.changes}
    if night is None or verdict.run.path is None or not {"prompt", "tools"} & changed:
        return None
    try:
        run = read_run(verdict.run.path.with_name(f"{safe_name(night.run)}.jsonl"))
    except FileError:
        return None
    return run.setup if verdict.history.night_of(run) == night else None


def _sentences(text: str) -> list[str]:
    """A prompt's line is often a whole paragraph, in which one changed word would be hard to find."""
    return [sentence for sentence in re.split(r"(?<=[.!?]) |\n", text) if sentence.strip()]


def _tool_lines(setup: Setup) -> list[str]:
    return [
        f"{tool.name}: {line}"
        for tool in setup.tools
        for line in (*_sentences(tool.description), json.dumps(tool.parameters, ensure_ascii=False))
    ]


def _edits(before: list[str], after: list[str]) -> list[Edit]:
    if max(len(before), len(after)) > _MOST_SENTENCES:
        return []
    edits = []
    for action, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if action != "equal":
            edits.append(Edit("removed", "\n".join(before[start:end])))
            edits.append(Edit("added", "\n".join(after[new_start:new_end])))
    return [edit for edit in edits if edit.text]
