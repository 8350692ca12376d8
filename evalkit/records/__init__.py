"""Frozen, typed records. The store gives the ones that reach a file their format version."""

from evalkit.records.cases import Case, Tool
from evalkit.records.history import Band, Exclusion, History, Method, Night, Restart, Status, Thresholds
from evalkit.records.runs import Price, Run, Setup
from evalkit.records.tally import Tally
from evalkit.records.trials import Outcome, Reply, ToolCall, Trial
from evalkit.records.verdicts import CaseResult, Change, Finding, InheritedDrop, Verdict

__all__ = [
    "Band",
    "Case",
    "CaseResult",
    "Change",
    "Exclusion",
    "Finding",
    "History",
    "InheritedDrop",
    "Method",
    "Night",
    "Outcome",
    "Price",
    "Reply",
    "Restart",
    "Run",
    "Setup",
    "Status",
    "Tally",
    "Thresholds",
    "Tool",
    "ToolCall",
    "Trial",
    "Verdict",
]
