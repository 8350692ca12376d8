"""The parts of the reports, a function each. A report's notebook is a list of calls to these."""

from evalkit.reporting.sections import comparison, history, run

__all__ = ["comparison", "history", "run"]
