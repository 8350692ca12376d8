"""The commands `stats`, `compare` and `calibrate`. None gives a verdict, so none exits 1 or 2."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.options import ConfigFile, Json, Outputs, with_options
from evalkit.cli.output import emit, say
from evalkit.cli.reports import write_report
from evalkit.core.options import keywords
from evalkit.gating.options import LimitOptions
from evalkit.results.options import ImportOptions

log = logging.getLogger(__name__)


@with_options
def stats(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run file, or another tool's log of one run.")],
    reading: Annotated[ImportOptions, "scorer", "threshold", "columns"],
    limits: Annotated[LimitOptions, "scores"],
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Show a run's rate, pass^k, pass@k, scores, cost and latency."""
    from evalkit.reporting.summaries.run import stats_json, stats_text
    from evalkit.results.measures import stats

    measured = stats(run, config=config, **keywords(reading), **keywords(limits))
    if json:
        emit(stats_json(measured))
    else:
        say(stats_text(measured))


@with_options
def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="What you have: a run, or a folder of its runs.")],
    candidates: Annotated[
        list[Path], typer.Argument(metavar="B...", help="Each candidate: a run, or a folder of its runs.")
    ],
    reading: Annotated[ImportOptions, "scorer", "threshold", "columns"],
    limits: Annotated[LimitOptions, "max_error_share", "scores", "budgets"],
    outputs: Annotated[Outputs, "report", "notebook", "markdown", "json"],
    config: ConfigFile = None,
) -> None:
    """Tell whether each candidate is better or worse than A.

    It reads the cases that both share, overall and by kind. It never exits 1 or 2, and writes no history.
    """
    from evalkit.analysis.comparing import shortlist_of
    from evalkit.reporting.ci.publishing import publish_text
    from evalkit.reporting.summaries import comparison, shortlist

    outputs.check_notebook()
    review = shortlist_of([a, *candidates], config, reading, limits)
    pairs = review.comparisons
    words = shortlist.put_in_words(review) if len(pairs) > 1 else comparison.put_in_words(pairs[0])
    if outputs.json:
        for warning in words.warnings:
            log.warning(warning)
        for pair in pairs:
            emit(comparison.comparison_json(pair))
    else:
        say(shortlist.shortlist_text(review) if len(pairs) > 1 else comparison.comparison_text(pairs[0]))
    sentences = [*words.warnings, *words.causes, *words.notes, *words.next_steps]
    inputs = [run.path for pair in pairs for run in (*pair.a.runs, *pair.b.runs) if run.path]
    publish_text(words.headline, sentences, markdown=outputs.markdown, inputs=inputs)
    write_report(review if len(pairs) > 1 else pairs[0], outputs, config)


@with_options
def calibrate(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="CSV: case, label, and either judge or input and reply.")
    ],
    outputs: Annotated[Outputs, "report", "notebook", "json"],
    rubric: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A yes-or-no question, in place of the suite's rubric.")
    ] = None,
    score: Annotated[
        str | None, typer.Option(metavar="NAME", help="Ask this score's rubric, where a case has several.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Measure how far a judge agrees with people's labels."""
    from evalkit.analysis.calibration import calibrate
    from evalkit.reporting.summaries.calibration import calibration_json, calibration_text

    outputs.check_notebook()
    calibration = calibrate(table, config=config, rubric=rubric, score=score)
    if outputs.json:
        emit(calibration_json(calibration))
    else:
        say(calibration_text(calibration))
    write_report(calibration, outputs, config)
