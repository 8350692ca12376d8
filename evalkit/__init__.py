"""Tells a team whether its LLM agent really got worse. docs/reference.md describes these names.

Each name is imported on first use, so that the command starts quickly.
"""

import sys
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the same names, for editors and type checkers
    from evalkit.analysis.calibration import Calibration as Calibration, calibrate as calibrate
    from evalkit.analysis.comparing import compare as compare, compare_all as compare_all
    from evalkit.analysis.comparisons import Comparison as Comparison, Shortlist as Shortlist
    from evalkit.analysis.drift import review_history as review_history
    from evalkit.analysis.findings import (
        candidates_frame as candidates_frame,
        changes_frame as changes_frame,
        costs_frame as costs_frame,
        coverage_frame as coverage_frame,
        events_frame as events_frame,
        gaps_frame as gaps_frame,
        labels_frame as labels_frame,
        regressions_frame as regressions_frame,
        reliability_frame as reliability_frame,
        scores_frame as scores_frame,
        usage_frame as usage_frame,
        weak_cases_frame as weak_cases_frame,
    )
    from evalkit.analysis.frames import (
        cases_frame as cases_frame,
        nights_frame as nights_frame,
        replies_frame as replies_frame,
        trials_frame as trials_frame,
    )
    from evalkit.analysis.planning import plan as plan
    from evalkit.analysis.reviews import HistoryReview as HistoryReview
    from evalkit.core.cases import Case as Case, Tool as Tool, Turn as Turn
    from evalkit.core.config import Config as Config, load_config as load_config
    from evalkit.core.errors import (
        EvalkitError as EvalkitError,
        FileError as FileError,
        ProviderError as ProviderError,
        SetupError as SetupError,
    )
    from evalkit.core.history import History as History
    from evalkit.core.runs import Run as Run
    from evalkit.core.scores import Score as Score
    from evalkit.core.trials import (
        Grade as Grade,
        Judgement as Judgement,
        Reply as Reply,
        ToolCall as ToolCall,
        Trial as Trial,
    )
    from evalkit.gating.accepting import accept as accept
    from evalkit.gating.checking import baseline as baseline, check as check
    from evalkit.gating.judging import explain as explain, gate as gate, gate_all as gate_all
    from evalkit.gating.recording import exclude as exclude
    from evalkit.gating.verdicts import Verdict as Verdict
    from evalkit.project.demo import demo as demo
    from evalkit.project.starting import init as init
    from evalkit.reporting import parameters as parameters, plots as plots, sections as sections
    from evalkit.reporting.cases import show as show
    from evalkit.reporting.charts import chart as chart
    from evalkit.reporting.reports import render as render, report as report
    from evalkit.reporting.tables import table as table
    from evalkit.results.importing import from_frame as from_frame, import_results as import_results
    from evalkit.results.loading import (
        load_history as load_history,
        load_run as load_run,
        load_runs as load_runs,
    )
    from evalkit.results.measures import stats as stats
    from evalkit.runner.providers.agent import Context as Context
    from evalkit.runner.regrading import regrade as regrade
    from evalkit.runner.running import run as run
    from evalkit.runner.shards import merge as merge

_HOMES = {
    "analysis.calibration": "Calibration calibrate",
    "analysis.comparing": "compare compare_all",
    "analysis.comparisons": "Comparison Shortlist",
    "analysis.drift": "review_history",
    "analysis.frames": "cases_frame nights_frame replies_frame trials_frame",
    "analysis.findings": "candidates_frame changes_frame costs_frame coverage_frame events_frame gaps_frame "
    "labels_frame regressions_frame reliability_frame scores_frame usage_frame weak_cases_frame",
    "analysis.planning": "plan",
    "analysis.reviews": "HistoryReview",
    "core.cases": "Case Tool Turn",
    "core.config": "Config load_config",
    "core.errors": "EvalkitError FileError ProviderError SetupError",
    "core.history": "History",
    "core.runs": "Run",
    "core.scores": "Score",
    "core.trials": "Grade Judgement Reply ToolCall Trial",
    "gating.accepting": "accept",
    "gating.checking": "baseline check",
    "gating.judging": "explain gate gate_all",
    "gating.recording": "exclude",
    "gating.verdicts": "Verdict",
    "project.demo": "demo",
    "project.starting": "init",
    "reporting": "parameters plots sections",
    "reporting.cases": "show",
    "reporting.charts": "chart",
    "reporting.reports": "render report",
    "reporting.tables": "table",
    "results.importing": "from_frame import_results",
    "results.loading": "load_history load_run load_runs",
    "results.measures": "stats",
    "runner.providers.agent": "Context",
    "runner.regrading": "regrade",
    "runner.running": "run",
    "runner.shards": "merge",
}
_HOME_OF = {name: f"evalkit.{module}" for module, names in _HOMES.items() for name in names.split()}

__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'evalkit' has no attribute '{name}'")
    if "IPython" in sys.modules:
        resolve_name("evalkit.reporting.display:attach")()
    return getattr(__import__(_HOME_OF[name], fromlist=[name]), name)


def __dir__() -> list[str]:
    return __all__
