"""The commands `stats` and `compare`. Neither judges, so neither exits 1 or 2."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.options import ConfigFile, Json, Outputs, with_options
from evalkit.cli.output import emit, say
from evalkit.cli.reports import write_report
from evalkit.core.options import keywords
from evalkit.results.options import ImportOptions

log = logging.getLogger(__name__)


@with_options
def stats(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run file, or another tool's log of one run.")],
    reading: Annotated[ImportOptions, "scorer", "threshold"],
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Show a run's rate, pass^k, pass@k, cost and latency."""
    from evalkit.reporting.summaries.run import stats_json, stats_text
    from evalkit.results.measures import stats

    measured = stats(run, config=config, **keywords(reading))
    if json:
        emit(stats_json(measured))
    else:
        say(stats_text(measured))


@with_options
def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="What you have: a run, or a folder of its runs.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The candidate: a run, or a folder of its runs.")],
    reading: Annotated[ImportOptions, "scorer", "threshold"],
    outputs: Annotated[Outputs, "report", "notebook", "markdown", "json"],
    config: ConfigFile = None,
    max_error_share: Annotated[
        float | None, typer.Option(metavar="X", help="Warn when a side's errors exceed this share of trials.")
    ] = None,
) -> None:
    """Tell whether B is better or worse than A.

    It reads the cases that both share, overall and by kind. It never exits 1 or 2, and writes no history.
    """
    from evalkit.analysis.comparing import compare
    from evalkit.reporting.ci.publishing import publish_text
    from evalkit.reporting.summaries.comparison import comparison_json, comparison_text, put_in_words

    outputs.check_notebook()
    comparison = compare(a, b, config=config, max_error_share=max_error_share, **keywords(reading))
    words = put_in_words(comparison)
    if outputs.json:
        for warning in words.warnings:
            log.warning(warning)
        emit(comparison_json(comparison))
    else:
        say(comparison_text(comparison))
    sentences = [*words.warnings, *words.causes, *words.notes, *words.next_steps]
    inputs = [run.path for run in (*comparison.a.runs, *comparison.b.runs) if run.path]
    publish_text(words.headline, sentences, markdown=outputs.markdown, inputs=inputs)
    write_report(comparison, outputs, config)
