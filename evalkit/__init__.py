"""Tells a team whether its LLM agent really got worse. docs/api.md describes these names.

Each name is imported on first use, so that the command starts quickly.
"""

import sys
from pkgutil import resolve_name
from typing import Any

_HOMES = {
    "api.checking": ("baseline", "check"),
    "api.demo": ("demo",),
    "api.importing": ("from_frame", "import_results"),
    "api.judging": ("explain", "gate", "gate_all"),
    "api.loading": ("load_history", "load_run"),
    "api.reports": ("report",),
    "api.reviewing": ("compare", "exclude", "plan", "review_history", "stats"),
    "api.running": ("merge", "run"),
    "api.starting": ("init",),
    "config": ("Config", "load_config"),
    "errors": ("EvalkitError", "FileError", "ProviderError", "SetupError"),
    "graders": ("Grade",),
    "records": ("Case", "History", "Reply", "Run", "Tool", "ToolCall", "Trial", "Verdict"),
    "reporting.frames": ("cases_frame", "nights_frame", "trials_frame"),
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
