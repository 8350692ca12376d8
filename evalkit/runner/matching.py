"""Whether two sets of trials may share a run: a resumed one's old and new, or two shards'."""

from evalkit.plaintext import listing
from evalkit.records import Run

_SETUP_PARTS = {
    "provider": "provider",
    "target": "target",
    "system": "system prompt",
    "tools": "tools",
    "temperature": "temperature",
    "params": "params",
}


def differences(one: Run, other: Run) -> list[str]:
    """What differs in how the agent was asked, by name. The cases are left to the caller."""
    found = []
    for label, a, b in (
        ("model", one.model, other.model),
        ("suite name", one.suite_name, other.suite_name),
        ("filter", one.filter, other.filter),
    ):
        if a != b:
            found.append(f"{label} ({listing([a or 'none', b or 'none'])})")
    for part, label in _SETUP_PARTS.items():
        if getattr(one.setup, part, None) != getattr(other.setup, part, None):
            found.append(label)
    return found


def commits_differ(one: Run, other: Run) -> bool:
    commits = {run.setup and run.setup.commit for run in (one, other)}
    return len(commits - {None}) > 1
