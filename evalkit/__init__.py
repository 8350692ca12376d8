"""Tells a team whether its LLM agent really got worse. docs/api.md describes these names.

Each name is imported on first use, so that the command starts quickly.
"""

import sys
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the same names, for editors and type checkers
    from evalkit.api import parameters as parameters
    from evalkit.api.checking import baseline as baseline, check as check
    from evalkit.api.demo import demo as demo
    from evalkit.api.frames import (
        cases_frame as cases_frame,
        nights_frame as nights_frame,
        trials_frame as trials_frame,
    )
    from evalkit.api.importing import from_frame as from_frame, import_results as import_results
    from evalkit.api.judging import explain as explain, gate as gate, gate_all as gate_all
    from evalkit.api.loading import load_history as load_history, load_run as load_run, load_runs as load_runs
    from evalkit.api.reports import report as report
    from evalkit.api.reviewing import (
        compare as compare,
        exclude as exclude,
        plan as plan,
        review_history as review_history,
        stats as stats,
    )
    from evalkit.api.running import merge as merge, run as run
    from evalkit.api.starting import init as init
    from evalkit.config import Config as Config, load_config as load_config
    from evalkit.errors import (
        EvalkitError as EvalkitError,
        FileError as FileError,
        ProviderError as ProviderError,
        SetupError as SetupError,
    )
    from evalkit.graders import Grade as Grade
    from evalkit.records import (
        Case as Case,
        History as History,
        Reply as Reply,
        Run as Run,
        Tool as Tool,
        ToolCall as ToolCall,
        Trial as Trial,
        Verdict as Verdict,
    )
    from evalkit.records.comparisons import Comparison as Comparison
    from evalkit.records.reviews import HistoryReview as HistoryReview
    from evalkit.reporting import plots as plots, sections as sections

_HOMES = {
    "api.checking": ("baseline", "check"),
    "api.demo": ("demo",),
    "api.frames": ("cases_frame", "nights_frame", "trials_frame"),
    "api.importing": ("from_frame", "import_results"),
    "api.judging": ("explain", "gate", "gate_all"),
    "api.loading": ("load_history", "load_run", "load_runs"),
    "api.reports": ("report",),
    "api.reviewing": ("compare", "exclude", "plan", "review_history", "stats"),
    "api.running": ("merge", "run"),
    "api.starting": ("init",),
    "config": ("Config", "load_config"),
    "errors": ("EvalkitError", "FileError", "ProviderError", "SetupError"),
    "graders": ("Grade",),
    "records": ("Case", "History", "Reply", "Run", "Tool", "ToolCall", "Trial", "Verdict"),
    "records.comparisons": ("Comparison",),
    "records.reviews": ("HistoryReview",),
}
_TARGETS = {name: f"evalkit.{module}:{name}" for module, names in _HOMES.items() for name in names} | {
    "parameters": "evalkit.api.parameters",
    "plots": "evalkit.reporting.plots",
    "sections": "evalkit.reporting.sections",
}


def __getattr__(name: str) -> Any:
    if name not in _TARGETS:
        raise AttributeError(f"module 'evalkit' has no attribute '{name}'")
    if "IPython" in sys.modules:
        resolve_name("evalkit.reporting.display:attach")()
    return resolve_name(_TARGETS[name])


def __dir__() -> list[str]:
    return sorted(_TARGETS)
