"""The commands `stats`, `compare`, `history` and `plan`. None of them judges, so none exits 1 or 2."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli import options
from evalkit.cli.output import emit, say
from evalkit.errors import EvalkitError, FileError

if TYPE_CHECKING:
    from evalkit.records.comparisons import Comparison
    from evalkit.records.reviews import HistoryReview

log = logging.getLogger(__name__)


def stats(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run file, or another tool's log of one run.")],
    config: options.ConfigFile = None,
    scorer: options.Scorer = None,
    threshold: options.Threshold = None,
    json: options.Json = False,
) -> None:
    """Show a run's rate, pass^k, pass@k, cost and latency."""
    from evalkit.api import reviewing
    from evalkit.reporting.summaries.stats import stats_json, stats_text

    measured = reviewing.stats(run, config=config, scorer=scorer, threshold=threshold)
    if json:
        emit(stats_json(measured))
    else:
        say(stats_text(measured))


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="What you have: a run, or a folder of its runs.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The candidate: a run, or a folder of its runs.")],
    config: options.ConfigFile = None,
    max_error_share: Annotated[
        float | None, typer.Option(metavar="X", help="Warn when a side's errors exceed this share of trials.")
    ] = None,
    scorer: options.Scorer = None,
    threshold: options.Threshold = None,
    report: options.Report = None,
    notebook: options.Notebook = None,
    markdown: options.Markdown = None,
    json: options.Json = False,
) -> None:
    """Tell whether B is better or worse than A.

    It reads the cases that both share, overall and by kind. It never exits 1 or 2, and writes no history.
    """
    from evalkit.api import reviewing
    from evalkit.reporting.ci import publish_text
    from evalkit.reporting.summaries.comparison import comparison_json, comparison_text, put_in_words

    options.check_notebook(notebook, report)
    comparison = reviewing.compare(
        a, b, config=config, max_error_share=max_error_share, scorer=scorer, threshold=threshold
    )
    words = put_in_words(comparison)
    if json:
        for warning in words.warnings:
            log.warning(warning)
        emit(comparison_json(comparison))
    else:
        say(comparison_text(comparison))
    sentences = [*words.warnings, *words.causes, *words.notes, *words.next_steps]
    inputs = [run.path for run in (*comparison.a.runs, *comparison.b.runs) if run.path]
    publish_text(words.headline, sentences, markdown=markdown, inputs=inputs)
    _render(comparison, report, notebook, config)


def history(
    config: options.ConfigFile = None,
    history: options.HistoryFile = None,
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="Read this model's nights. Default: the newest night's.")
    ] = None,
    exclude: Annotated[
        str | None, typer.Option(metavar="RUN", help="Set this night aside from every later baseline.")
    ] = None,
    why: Annotated[str | None, typer.Option(metavar="TEXT", help="The reason for --exclude.")] = None,
    report: options.Report = None,
    notebook: options.Notebook = None,
    json: options.Json = False,
) -> None:
    """Show the nights, their drift and their regressions.

    With --exclude and --why, it sets one bad night aside instead.
    """
    from evalkit.api import reviewing
    from evalkit.api.loading import settle
    from evalkit.reporting.summaries import history as summary

    options.check_notebook(notebook, report)
    _check_named(history)
    if exclude is None and why is not None:
        raise EvalkitError("--why is the reason for an exclusion. Add --exclude RUN, or leave it out.")
    if exclude is not None:
        path = history or settle(config).history
        exclusion = reviewing.exclude(exclude, why=why or "", history=path)
        if json:
            emit(summary.exclusion_json(exclusion))
        else:
            say(summary.exclusion_text(exclusion, path))
        if report is None:
            return
    review = reviewing.review_history(history, config=config, model=model)
    if exclude is None and json:
        emit(summary.history_json(review))
    elif exclude is None:
        say(summary.history_text(review))
    _render(review, report, notebook, config)


def plan(
    config: options.ConfigFile = None,
    history: options.HistoryFile = None,
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="Read this model's nights, in place of the config's.")
    ] = None,
    filter: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also plan this suite or kind; repeat for more. Default: smoke."),
    ] = None,
    trials: options.Trials = None,
    floor: options.Floor = None,
    simulations: Annotated[
        int | None, typer.Option(metavar="N", help="Unchanged runs behind each row. Default: up to 600.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed the simulation.")] = 0,
    json: options.Json = False,
) -> None:
    """Tell what this suite can detect, and at what cost.

    It simulates each gate on nights like the history's. It calls no model, and writes nothing.
    """
    from evalkit.api import reviewing
    from evalkit.reporting.summaries.plan import plan_json, plan_text

    _check_named(history)
    planned = reviewing.plan(
        config,
        history=history,
        model=model,
        filter=filter or None,
        trials=trials,
        simulations=simulations,
        seed=seed,
        floor=floor,
    )
    if json:
        emit(plan_json(planned))
    else:
        say(plan_text(planned))


def _check_named(history: Path | None) -> None:
    """The config's history may not exist yet, but a mistyped path must not pass for an empty one."""
    if history and not history.exists():
        raise FileError(history, "no such file. Check the path.")


def _render(
    subject: "Comparison | HistoryReview", out: Path | None, notebook: Path | None, config: Path | None
) -> None:
    if out:
        from evalkit.api.reports import report

        log.info("Report: %s", report(subject, out, notebook=notebook, config=config))
