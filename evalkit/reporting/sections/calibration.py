"""The sections of a judge's calibration. Each takes the Calibration."""

from evalkit.analysis.calibration import Calibration
from evalkit.reporting.markup import Section
from evalkit.reporting.summaries.calibration import calibration_summary
from evalkit.reporting.summary import summarised


def summary(calibration: Calibration) -> Section:
    """How far the judge agrees with the labels, and what to do next."""
    return summarised(calibration_summary(calibration, in_report=True))
