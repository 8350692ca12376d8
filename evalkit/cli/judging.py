"""The commands `gate`, `check` and `baseline`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from evalkit.cli.options import ConfigFile, Json, Outputs, Scheduler, with_options
from evalkit.cli.output import emit, say
from evalkit.cli.reports import write_report
from evalkit.core.options import keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.results.options import ImportOptions
from evalkit.runner.options import AgentOptions, RunOptions

if TYPE_CHECKING:
    from evalkit.gating.verdicts import Verdict

log = logging.getLogger(__name__)


@with_options
def gate(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Run files, other tools' logs, or folders of them.")
    ],
    judging: GateOptions,
    limits: LimitOptions,
    reading: ImportOptions,
    outputs: Outputs,
    config: ConfigFile = None,
) -> None:
    """Judge runs against the history, in time order.

    The default method is the band. Exits 0 for a pass, 1 for a fail and 2 when inconclusive.
    """
    from evalkit.gating.judging import judge_runs
    from evalkit.results.loading import load_runs, settle

    outputs.check_notebook()
    settled = settle(config, **keywords(limits))
    verdicts = judge_runs(load_runs(runs, config=settled, **keywords(reading)), settled, judging, reading)
    _conclude(verdicts, outputs, config)


@with_options
def check(
    drawing: RunOptions,
    agent: AgentOptions,
    judging: GateOptions,
    limits: LimitOptions,
    outputs: Outputs,
    scheduler: Scheduler = None,
    config: ConfigFile = None,
) -> None:
    """Run and judge, sampling until the evidence decides.

    Exits 0 for a pass, 1 for a fail and 2 when inconclusive.
    """
    from evalkit.gating import checking
    from evalkit.results.loading import settle
    from evalkit.runner.running import scheduler_executor

    outputs.check_notebook()
    settled = settle(config, **keywords(agent), **keywords(limits))
    with scheduler_executor(scheduler) as executor:
        verdict = checking.check_suite(settled, replace(drawing, executor=executor), judging)
    _conclude([verdict], outputs, config)


@with_options
def baseline(
    drawing: Annotated[RunOptions, "seed"],
    agent: AgentOptions,
    judging: Annotated[GateOptions, "history"],
    limits: LimitOptions,
    runs: Annotated[int, typer.Option("--runs", metavar="N", help="How many. A band needs three.")] = 5,
    restart: Annotated[
        str | None,
        typer.Option(
            "--restart", metavar="REASON", help="Set the earlier runs aside, after an intended change."
        ),
    ] = None,
    scheduler: Scheduler = None,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Run and record the suite several times, to get a band."""
    from evalkit.gating import checking
    from evalkit.reporting.summaries.verdict import baseline_text, verdict_json, verdict_line
    from evalkit.results.loading import settle
    from evalkit.runner.running import scheduler_executor

    with scheduler_executor(scheduler) as executor:
        verdicts = checking.baseline(
            settle(config, **keywords(agent), **keywords(limits)),
            runs=runs,
            restart=restart,
            seed=drawing.seed,
            history=judging.history,
            executor=executor,
            on_verdict=lambda verdict: emit(verdict_json(verdict)) if json else say(verdict_line(verdict)),
        )
    if not json:
        say(f"\n{baseline_text(verdicts)}")


def _conclude(verdicts: Sequence["Verdict"], outputs: Outputs, config: Path | None) -> NoReturn:
    from evalkit.gating.verdicts import deciding
    from evalkit.reporting.ci.publishing import publish
    from evalkit.reporting.summaries.verdict import verdict_json, verdicts_text
    from evalkit.reporting.summaries.verdict_wording import put_in_words

    try:
        write_report(deciding(verdicts), outputs, config)
    except Exception as error:  # a report only explains the verdict, so it may not change the exit code
        log.warning("the report was not written, and the verdict stands: %s", error)
    for warning in dict.fromkeys(w for verdict in verdicts for w in put_in_words(verdict).warnings):
        log.warning(warning)
    if outputs.json:
        for verdict in verdicts:
            emit(verdict_json(verdict))
    else:
        say(verdicts_text(verdicts))
    publish(verdicts, markdown=outputs.markdown, junit=outputs.junit, csv=outputs.csv)
    raise typer.Exit(deciding(verdicts).exit_code)
