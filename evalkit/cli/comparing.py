"""The commands `stats`, `compare` and `calibrate`. None gives a verdict, so none exits 1 or 2."""

from pathlib import Path
from typing import Annotated

import evalkit
from evalkit.cli.options import ConfigFile, OneRun, Outputs, Printing, Reporting, argument, flag, settled
from evalkit.core.options import keywords
from evalkit.gating.options import LimitOptions
from evalkit.results.options import ImportOptions


def stats(
    run: OneRun,
    reading: Annotated[ImportOptions, "scorer", "threshold", "columns"],
    limits: Annotated[LimitOptions, "scores"],
    outputs: Printing,
    config: ConfigFile = None,
) -> None:
    """Show a run's rate, pass^k, pass@k, scores, cost and latency."""
    from evalkit.reporting.summaries.stats import stats_json, stats_summary

    measured = evalkit.stats(run, config=config, **keywords(reading), **keywords(limits))
    outputs.show(stats_summary(measured), lambda: stats_json(measured))


def compare(
    a: Annotated[Path, argument("A", "What you have: a run, or a folder of its runs.")],
    candidates: Annotated[list[Path], argument("B...", "Each candidate: a run, or a folder of its runs.")],
    reading: Annotated[ImportOptions, "scorer", "threshold", "columns"],
    limits: Annotated[LimitOptions, "max_error_share", "scores", "budgets"],
    outputs: Annotated[Outputs, "report", "notebook", "markdown", "json"],
    config: ConfigFile = None,
) -> None:
    """Tell whether each candidate is better or worse than A.

    It reads the cases that both share, overall and by kind. It never exits 1 or 2, and writes no history.
    """
    from evalkit.analysis.comparing import shortlist_of
    from evalkit.reporting.ci.publishing import publish_summary
    from evalkit.reporting.summaries.comparison import comparison_json, comparison_summary
    from evalkit.reporting.summaries.shortlist import shortlist_summary

    outputs.check([settled(config)], a, *candidates)
    review = shortlist_of([a, *candidates], config, reading, limits)
    pairs = review.comparisons
    words = shortlist_summary(review) if len(pairs) > 1 else comparison_summary(pairs[0])
    outputs.show(words, lambda: map(comparison_json, pairs))
    publish_summary(words, markdown=outputs.markdown)
    outputs.write_report(review if len(pairs) > 1 else pairs[0], config)


def calibrate(
    table: Annotated[Path, argument("TABLE", "CSV: case, label, and either judge or input and reply.")],
    outputs: Reporting,
    rubric: Annotated[
        str | None, flag("TEXT", "A yes-or-no question, in place of the suite's rubric.")
    ] = None,
    score: Annotated[str | None, flag("NAME", "Ask this score's rubric, where a case has several.")] = None,
    config: ConfigFile = None,
) -> None:
    """Measure how far a judge agrees with people's labels."""
    from evalkit.reporting.summaries.calibration import calibration_json, calibration_summary

    outputs.check([settled(config)], table)
    calibration = evalkit.calibrate(table, config=config, rubric=rubric, score=score)
    outputs.show(calibration_summary(calibration), lambda: calibration_json(calibration))
    outputs.write_report(calibration, config)
