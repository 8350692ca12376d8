"""Ready-made parts of a report, a function each. Most are one frame passed to `table` or `chart`."""

from evalkit.reporting.sections import calibration, candidates, comparison, history, run

__all__ = ["calibration", "candidates", "comparison", "history", "run"]
