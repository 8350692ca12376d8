# The public names. `__init__.py` reads this list, and imports each name on first use.

from .analysis.blame.blaming import blame as blame
from .analysis.blame.results import Blame as Blame, blame_frame as blame_frame
from .analysis.calibration import Calibration as Calibration, calibrate as calibrate
from .analysis.comparing import compare as compare, compare_all as compare_all
from .analysis.comparisons import Comparison as Comparison, Shortlist as Shortlist
from .analysis.drift import review_history as review_history
from .analysis.findings import (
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
from .analysis.frames import (
    cases_frame as cases_frame,
    nights_frame as nights_frame,
    replies_frame as replies_frame,
    trials_frame as trials_frame,
)
from .analysis.planning import plan as plan
from .analysis.reviews import HistoryReview as HistoryReview
from .core.cases import Case as Case, Tool as Tool, Turn as Turn
from .core.config import Config as Config, load_config as load_config
from .core.errors import (
    EvalkitError as EvalkitError,
    FileError as FileError,
    ProviderError as ProviderError,
    SetupError as SetupError,
)
from .core.history import History as History
from .core.runs import Run as Run
from .core.scores import Score as Score
from .core.trials import (
    Grade as Grade,
    Judgement as Judgement,
    Reply as Reply,
    ToolCall as ToolCall,
    Trial as Trial,
)
from .gating.accepting import accept as accept
from .gating.checking import baseline as baseline, check as check
from .gating.judging import explain as explain, gate as gate, gate_all as gate_all
from .gating.recording import exclude as exclude
from .gating.verdicts import Verdict as Verdict
from .project.demo import demo as demo
from .project.starting import init as init
from .reporting import parameters as parameters, plots as plots, sections as sections
from .reporting.cases import show as show
from .reporting.charts import chart as chart
from .reporting.reports import render as render, report as report
from .reporting.tables import table as table
from .results.importing import from_frame as from_frame, import_results as import_results
from .results.loading import (
    load_history as load_history,
    load_run as load_run,
    load_runs as load_runs,
)
from .results.measures import stats as stats
from .runner.providers.agent import Context as Context
from .runner.regrading import regrade as regrade
from .runner.running import run as run
from .runner.shards import merge as merge
