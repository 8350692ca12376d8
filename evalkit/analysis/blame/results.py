"""What `blame` found, and every trial that it rests on."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from evalkit.core.moves import RATE, Level, Measure
from evalkit.core.trials import Reply, Trial

if TYPE_CHECKING:
    import pandas as pd

Reason = Literal["unchanged", "nothing-fell", "outside", "well-today", "borderline", "limit", "outage"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """A commit, an edit, or an edit within a commit."""

    label: str
    commit: str | None = None
    """None for an edit of a pull request, and for what is not committed."""
    subject: str | None = None
    file: str | None = None
    diff: str | None = field(default=None, repr=False)
    confidence: float = 0.0
    """The chance that it, or the range that it is in, is at fault."""
    cases: tuple[str, ...] = ()
    """Those that it was found to hurt."""
    together: bool = False
    """It does harm only beside another culprit."""
    inseparable: tuple[str, ...] = ()
    """The labels of a whole range, if it is in one that no variant that runs can part."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Tried:
    """A trial of the search."""

    search: str
    """What was searched: `commits`, `edits`, or the edits of one commit."""
    variant: str
    guilty: bool | None
    """Whether it has the culprits of this case. None if it has only some, or none was found."""
    value: float
    trial: Trial


@dataclass(frozen=True, kw_only=True)
class Blame:
    verdict: Literal["found", "none", "unsure"] = "none"
    confidence: float | None = None
    """The chance that the least sure culprit is one, or that there is none. None if nothing was weighed."""
    calls: int = 0
    culprits: tuple[Candidate, ...] = ()
    suspects: tuple[Candidate, ...] = ()
    """Those still in question when the search had to stop, the likeliest first."""
    reason: Reason | None = None
    """Why no culprit was found, or why the search was cut short."""
    undo: str | None = None
    """A command that takes the culprits out of the working tree."""
    measure: Measure = field(default=RATE, repr=False)
    cases: tuple[str, ...] = field(default=(), repr=False)
    """Those that were followed."""
    borderline: tuple[str, ...] = field(default=(), repr=False)
    searched: str = field(repr=False)
    """`20 commits since 3fa2c1d9`."""
    model: str = field(repr=False)
    scripted: bool = field(repr=False)
    edits: tuple[Candidate, ...] = field(default=(), repr=False)
    """All that were searched. Variants are named by their numbers."""
    passed_over: dict[str, str] = field(default_factory=dict, repr=False)
    """Why each variant that does not run does not."""
    outage: str | None = field(default=None, repr=False)
    """Why there were too few answers."""
    resume: str = field(default="", repr=False)
    """The command that goes on with the search, quoted for a sentence."""
    tried: tuple[Tried, ...] = field(default=(), repr=False)
    path: Path | None = field(default=None, repr=False)
    """The file that holds all this, beside the variants' runs."""

    @property
    def exit_code(self) -> int:
        return 2 if self.verdict == "unsure" else 0

    def level(self, case: str, *, guilty: bool) -> Level | None:
        """A case's mean with its culprits, or without them."""
        values = [one.value for one in self.tried if (one.trial.case, one.guilty) == (case, guilty)]
        counted = Level.counted(sum(values), len(values))
        return (counted if self.measure == RATE else Level(counted.mean)) if values else None


def blame_frame(blame: Blame) -> "pd.DataFrame":
    """One row for each trial of the search, by variant from the old end to the new.

    `value` is the measure that was followed, with 1 for a pass. `guilty` says whether the variant has the
    case's culprits. `reply` holds the text, and a line for each tool call.
    """
    from evalkit.analysis.frames import frame_of, typed

    rows = (
        {name: getattr(one, name) for name in ("search", "variant", "guilty", "value")}
        | {name: getattr(one.trial, name) for name in ("case", "wording", "outcome", "reason")}
        | {"reply": one.trial.reply and _as_text(one.trial.reply)}
        for one in blame.tried
    )
    about = typed(str="search variant case", boolean="guilty", float64="value")
    return frame_of(rows, about | typed(string="wording outcome reason reply"))


def _as_text(reply: Reply) -> str:
    calls = (
        f"{call.tool}({call.malformed or json.dumps(call.args, ensure_ascii=False)})" for call in reply.calls
    )
    return "\n".join([reply.text, *calls]).strip()
