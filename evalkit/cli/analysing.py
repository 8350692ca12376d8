"""The commands that explain: `blame`, `compare`, `history`, `plan`, `stats` and `calibrate`. None exits 1."""

from pathlib import Path
from typing import Annotated

import typer

import evalkit
from evalkit.cli.options import ConfigFile, OneRun, Outputs, Printing, Reporting, argument, flag, settled
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.options import keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.results.options import ImportOptions
from evalkit.runner.options import AgentOptions, RunOptions


def blame(
    drawing: Annotated[RunOptions, "filter", "case", "failed", "resume"],
    agent: Annotated[AgentOptions, "model", "columns"],
    judging: Annotated[GateOptions, "history"],
    limits: LimitOptions,
    outputs: Annotated[Outputs, "report", "notebook", "markdown", "json"],
    run: Annotated[Path | None, argument("[RUN]", "The run of a failed check or night.")] = None,
    since: Annotated[str | None, flag("REF", "Search the commits after this one.")] = None,
    max_calls: Annotated[int | None, flag("N", "Answer `unsure` after this many.")] = None,
    config: ConfigFile = None,
) -> None:
    """Name the edit or the commit that made some cases fall.

    Exits 0 when it has found the culprit or that there is none, and 2 when unsure.
    """
    from evalkit.reporting.ci.publishing import publish_summary
    from evalkit.reporting.summaries.blame import blame_json, blame_summary

    settings = settled(config, agent, limits)
    outputs.check([settings], run, judging.history)
    given = keywords(drawing) | keywords(judging)
    found = evalkit.blame(run, config=settings, since=since, max_calls=max_calls, **given)
    summary = blame_summary(found)
    outputs.show(summary, lambda: blame_json(found))
    publish_summary(summary, markdown=outputs.markdown)
    outputs.write_report(found, settings)
    raise typer.Exit(found.exit_code)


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


def history(
    judging: Annotated[GateOptions, "history"],
    outputs: Reporting,
    config: ConfigFile = None,
    model: Annotated[str | None, flag("ID", "Read this model's nights. Default: the newest night's.")] = None,
    exclude: Annotated[str | None, flag("RUN", "Set this night aside from every later verdict.")] = None,
    why: Annotated[str | None, flag("TEXT", "The reason for --exclude.")] = None,
) -> None:
    """Show the nights, their drift and their regressions.

    With --exclude and --why, it sets one bad night aside instead.
    """
    from evalkit.reporting.summaries import history as words

    history, settings = _existing(judging.history), settled(config)
    outputs.check([settings], history)
    if exclude is not None:
        path = history or settings.history
        exclusion = evalkit.exclude(exclude, why=why or "", history=path)
        outputs.show(words.exclusion_summary(exclusion, path), lambda: words.exclusion_json(exclusion))
        if outputs.report:
            outputs.write_report(evalkit.review_history(history, config=settings, model=model), config)
        return
    if why is not None:
        raise EvalkitError("--why is the reason for an exclusion. Add --exclude RUN, or leave it out.")
    review = evalkit.review_history(history, config=settings, model=model)
    outputs.show(words.history_summary(review), lambda: words.history_json(review))
    outputs.write_report(review, config)


def plan(
    judging: Annotated[GateOptions, "history"],
    agent: Annotated[AgentOptions, "trials"],
    limits: Annotated[LimitOptions, "floor", "strict"],
    outputs: Printing,
    config: ConfigFile = None,
    model: Annotated[str | None, flag("ID", "Read this model's nights, in place of the config's.")] = None,
    filter: Annotated[
        list[str] | None, flag("NAME", "Also plan this suite or kind; repeat for more. Default: smoke.")
    ] = None,
    simulations: Annotated[
        int | None, flag("N", "Unchanged runs behind each row. Default: up to 320.")
    ] = None,
    seed: Annotated[int, flag("N", "Seed the simulation.")] = 0,
) -> None:
    """Tell what this suite can detect, and at what cost.

    It simulates each gate on nights like the history's. It calls no model, and writes nothing.
    """
    from evalkit.reporting.summaries.plan import plan_json, plan_summary

    given = keywords(agent) | keywords(limits)
    given.update(model=model, history=_existing(judging.history))
    planned = evalkit.plan(config, filter=filter or None, simulations=simulations, seed=seed, **given)
    outputs.show(plan_summary(planned), lambda: plan_json(planned))


def _existing(history: object) -> Path | None:
    """The config's history may not exist yet, but a mistyped path must not pass for an empty one."""
    path = history if isinstance(history, Path) else None
    if path and not path.exists():
        raise FileError(path, "no such file. Check the path.")
    return path
