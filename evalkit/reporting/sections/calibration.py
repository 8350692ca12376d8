"""The sections of a judge's calibration. Each takes the Calibration."""

from evalkit.analysis.calibration import Calibration
from evalkit.core.plaintext import percent
from evalkit.reporting.markup import Section, part
from evalkit.reporting.summaries.calibration import put_in_words
from evalkit.reporting.summaries.layout import model_name


def summary(calibration: Calibration) -> Section:
    """How far the judge agrees with the labels, and what to do next."""
    model, kappa, interval = calibration.judge_model, calibration.kappa, calibration.interval
    about = [
        calibration.path.name,
        model and f"judged by {model_name(model, scripted=calibration.scripted)}",
    ]
    bounds = "95% interval {:.2f} to {:.2f}".format(*interval) if interval else ""
    tiles = [
        ("Agreement", percent(calibration.agreement), f"of {calibration.compared:,} compared"),
        ("Cohen's kappa", "not known" if kappa is None else f"{kappa:.2f}", bounds),
        ("Ungraded", f"{calibration.ungraded:,}", "left out of both figures"),
    ]
    return Section(part("summary", about, "undecided", put_in_words(calibration, in_report=True), tiles))
