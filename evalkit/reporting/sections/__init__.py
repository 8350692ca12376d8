"""The parts of the reports, a function each. A report's notebook is a list of calls to these."""

from evalkit.reporting.sections import run

__all__ = ["run"]
