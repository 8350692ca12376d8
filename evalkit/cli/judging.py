"""The commands `gate`, `check` and `baseline`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli import options
from evalkit.cli.output import emit, say

if TYPE_CHECKING:
    from evalkit.records import Verdict

log = logging.getLogger(__name__)


def gate(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Run files, other tools' logs, or folders of them.")
    ],
    config: options.ConfigFile = None,
    history: options.HistoryFile = None,
    record: options.Record = False,
    floor: options.Floor = None,
    max_error_share: options.MaxErrorShare = None,
    baseline_model: options.BaselineModel = None,
    method: options.MethodName = None,
    model: options.LogModel = None,
    time: options.LogTime = None,
    scorer: options.Scorer = None,
    threshold: options.Threshold = None,
    report: options.Report = None,
    notebook: options.Notebook = None,
    markdown: options.Markdown = None,
    junit: options.Junit = None,
    csv: options.Csv = None,
    json: options.Json = False,
) -> None:
    """Judge runs against the history, in time order.

    The default method is the band. Exits 0 for a pass, 1 for a fail and 2 when inconclusive.
    """
    from evalkit.api.judging import gate_all
    from evalkit.api.loading import load_runs, settle
    from evalkit.records.verdicts import deciding

    options.check_notebook(notebook, report)
    settled = settle(config, floor=floor, max_error_share=max_error_share)
    verdicts = gate_all(
        load_runs(runs, model=model, time=time, scorer=scorer, threshold=threshold),
        config=settled,
        history=history,
        record=record,
        method=method or "band",
        baseline_model=baseline_model,
    )
    if report:
        _render(deciding(verdicts), report, notebook, config)
    _announce(verdicts, json=json, markdown=markdown, junit=junit, csv=csv)
    raise typer.Exit(deciding(verdicts).exit_code)


def check(
    config: options.ConfigFile = None,
    filter: options.Filter = None,
    seed: options.Seed = None,
    model: options.Model = None,
    trials: options.Trials = None,
    outage: options.Outage = None,
    out: options.Out = None,
    resume: options.Resume = False,
    shard: options.Shard = None,
    scheduler: options.Scheduler = None,
    history: options.HistoryFile = None,
    record: options.Record = False,
    floor: options.Floor = None,
    max_error_share: options.MaxErrorShare = None,
    baseline_model: options.BaselineModel = None,
    method: options.MethodName = None,
    report: options.Report = None,
    notebook: options.Notebook = None,
    markdown: options.Markdown = None,
    junit: options.Junit = None,
    csv: options.Csv = None,
    json: options.Json = False,
) -> None:
    """Run and judge, sampling until the evidence decides.

    Exits 0 for a pass, 1 for a fail and 2 when inconclusive.
    """
    from evalkit.api import checking
    from evalkit.api.loading import settle
    from evalkit.api.running import scheduler_executor

    options.check_notebook(notebook, report)
    with scheduler_executor(scheduler) as executor:
        verdict = checking.check(
            settle(config, model=model, trials=trials, floor=floor, max_error_share=max_error_share),
            filter=filter,
            seed=seed,
            outage=outage,
            out=out,
            resume=resume,
            shard=shard,
            executor=executor,
            history=history,
            record=record,
            method=method or "evidence",
            baseline_model=baseline_model,
        )
    if report:
        _render(verdict, report, notebook, config)
    _announce([verdict], json=json, markdown=markdown, junit=junit, csv=csv)
    raise typer.Exit(verdict.exit_code)


def baseline(
    runs: Annotated[int, typer.Option("--runs", metavar="N", help="How many. A band needs three.")] = 5,
    restart: Annotated[
        str | None,
        typer.Option(
            "--restart", metavar="REASON", help="Set the earlier runs aside, after an intended change."
        ),
    ] = None,
    config: options.ConfigFile = None,
    seed: options.Seed = None,
    model: options.Model = None,
    trials: options.Trials = None,
    scheduler: options.Scheduler = None,
    history: options.HistoryFile = None,
    floor: options.Floor = None,
    max_error_share: options.MaxErrorShare = None,
    json: options.Json = False,
) -> None:
    """Run and record the suite several times, to get a band."""
    from evalkit.api import checking
    from evalkit.api.loading import settle
    from evalkit.api.running import scheduler_executor
    from evalkit.reporting.summaries.verdict import baseline_text, verdict_json, verdict_line

    with scheduler_executor(scheduler) as executor:
        verdicts = checking.baseline(
            settle(config, model=model, trials=trials, floor=floor, max_error_share=max_error_share),
            runs=runs,
            restart=restart,
            seed=seed,
            history=history,
            executor=executor,
            on_verdict=lambda verdict: emit(verdict_json(verdict)) if json else say(verdict_line(verdict)),
        )
    if not json:
        say(f"\n{baseline_text(verdicts)}")


def _render(verdict: "Verdict", out: Path, notebook: Path | None, config: Path | None) -> None:
    """A report only explains the verdict, so no fault in it may change the exit code."""
    try:
        from evalkit.api.reports import report

        log.info("Report: %s", report(verdict, out, notebook=notebook, config=config))
    except Exception as error:
        log.warning("the report was not written, and the verdict stands: %s", error)


def _announce(
    verdicts: Sequence["Verdict"], *, json: bool, markdown: Path | None, junit: Path | None, csv: Path | None
) -> None:
    from evalkit.reporting.ci import publish
    from evalkit.reporting.summaries.verdict import put_in_words, verdict_json, verdicts_text

    for warning in dict.fromkeys(w for verdict in verdicts for w in put_in_words(verdict).warnings):
        log.warning(warning)
    if json:
        for verdict in verdicts:
            emit(verdict_json(verdict))
    else:
        say(verdicts_text(verdicts))
    publish(verdicts, markdown=markdown, junit=junit, csv=csv)
