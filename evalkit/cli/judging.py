"""The commands `gate`, `check`, `baseline` and `accept`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from evalkit.cli.options import ConfigFile, Outputs, Printing, Scheduler, with_options
from evalkit.cli.output import say
from evalkit.core.errors import EvalkitError
from evalkit.core.options import keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.results.options import ImportOptions
from evalkit.runner.options import AgentOptions, RunOptions

if TYPE_CHECKING:
    from evalkit.core.config import Config
    from evalkit.gating.verdicts import Verdict

log = logging.getLogger(__name__)

ConfigFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="The config, if not ./evalkit.toml. Repeat it for several suites.",
        show_default=False,
    ),
]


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
    """Judge runs against the history, in time order, or against the base's run.

    Exits 0 for a pass, 1 for a fail and 2 when inconclusive.
    """
    from evalkit.gating.judging import judge_runs
    from evalkit.results.loading import load_runs, settle

    settled = settle(config, **keywords(limits))
    outputs.check([settled], *runs, judging.history, judging.base)
    verdicts = judge_runs(load_runs(runs, config=settled, **keywords(reading)), settled, judging, reading)
    _conclude(verdicts, outputs)


@with_options
def check(
    drawing: RunOptions,
    agent: AgentOptions,
    judging: GateOptions,
    limits: LimitOptions,
    outputs: Outputs,
    scheduler: Scheduler = None,
    config: ConfigFiles = None,
) -> None:
    """Run and judge, sampling until the evidence decides.

    Exits 0 for a pass, 1 for a fail and 2 when inconclusive.
    """
    from evalkit.gating.checking import check_suites
    from evalkit.runner.running import scheduler_executor

    suites = _suites(config, agent, limits)
    outputs.check(suites, judging.history, drawing.out)
    verdicts: list[Verdict] = []
    try:
        with scheduler_executor(scheduler) as executor:
            for verdict in check_suites(suites, replace(drawing, executor=executor), judging):
                verdicts.append(verdict)
    except (EvalkitError, KeyboardInterrupt):
        # No file is written for CI, where the verdicts of some suites would read as those of all.
        if verdicts:
            _print(verdicts, outputs, unjudged=[str(suite.file) for suite in suites[len(verdicts) :]])
        raise
    _conclude(verdicts, outputs)


@with_options
def baseline(
    drawing: Annotated[RunOptions, "seed"],
    agent: AgentOptions,
    judging: Annotated[GateOptions, "history"],
    limits: LimitOptions,
    outputs: Printing,
    runs: Annotated[int, typer.Option("--runs", metavar="N", help="How many. A band needs three.")] = 5,
    restart: Annotated[
        str | None,
        typer.Option(
            "--restart", metavar="REASON", help="Set the earlier runs aside, after an intended change."
        ),
    ] = None,
    scheduler: Scheduler = None,
    config: ConfigFiles = None,
) -> None:
    """Run and record the suite several times, to get a band."""
    from evalkit.gating.checking import baseline_suites
    from evalkit.reporting.summaries.verdict_json import verdict_json
    from evalkit.reporting.summaries.verdicts import baseline_text, verdict_line
    from evalkit.runner.running import scheduler_executor

    suites = _suites(config, agent, limits)
    show = partial(
        outputs.show, as_text=partial(verdict_line, with_suite=len(suites) > 1), as_json=verdict_json
    )
    with scheduler_executor(scheduler) as executor:
        drawing = replace(drawing, executor=executor)
        verdicts = baseline_suites(suites, drawing, judging, runs=runs, restart=restart, on_verdict=show)
    if not outputs.json:
        say(f"\n{baseline_text(verdicts)}")


@with_options
def accept(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The run that shows the intended change.")],
    why: Annotated[str, typer.Option("--why", metavar="TEXT", help="The reason, which the history keeps.")],
    judging: Annotated[GateOptions, "history"],
    limits: LimitOptions,
    reading: ImportOptions,
    outputs: Printing,
    kind: Annotated[
        list[str] | None, typer.Option("--kind", metavar="NAME", help="Accept this kind's cases. Repeatable.")
    ] = None,
    case: Annotated[
        list[str] | None, typer.Option("--case", metavar="ID", help="Accept this case. Repeatable.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Accept an intended change in some cases.

    They start afresh from this run, and the others keep their history. With no --kind or --case, it takes
    the cases that the run's verdict names.
    """
    from evalkit.gating import accepting
    from evalkit.gating.judging import judge_runs
    from evalkit.reporting.summaries.verdict_json import acceptance_json
    from evalkit.reporting.summaries.verdicts import acceptance_text
    from evalkit.results.loading import load_run, settle

    settled = settle(config, **keywords(limits))
    loaded = load_run(run, config=settled, **keywords(reading))
    line = accepting.accept(loaded, why=why, kind=kind, case=case, config=settled, history=judging.history)
    (after,) = judge_runs([loaded], settled, judging)
    outputs.show(after, partial(acceptance_text, line), partial(acceptance_json, line))


def _suites(files: list[Path] | None, agent: AgentOptions, limits: LimitOptions) -> list["Config"]:
    from evalkit.results.loading import settle

    distinct: list[Path | None] = list({file.resolve(): file for file in files or ()}.values()) or [None]
    return [settle(file, **keywords(agent), **keywords(limits)) for file in distinct]


def _conclude(verdicts: Sequence["Verdict"], outputs: Outputs) -> NoReturn:
    from evalkit.gating.verdicts import deciding
    from evalkit.reporting.ci.publishing import publish

    try:
        outputs.write_report(deciding(verdicts), deciding(verdicts).request.config)
    except Exception as error:  # a report only explains the verdict, so it may not change the exit code
        log.warning("the report was not written, and the verdict stands: %s", error)
    _print(verdicts, outputs)
    publish(verdicts, markdown=outputs.markdown, junit=outputs.junit, csv=outputs.csv)
    raise typer.Exit(deciding(verdicts).exit_code)


def _print(verdicts: Sequence["Verdict"], outputs: Outputs, unjudged: Sequence[str] = ()) -> None:
    from evalkit.reporting.summaries.verdict import verdict_summary
    from evalkit.reporting.summaries.verdict_json import verdict_json
    from evalkit.reporting.summaries.verdicts import verdicts_text

    for warning in dict.fromkeys(w for verdict in verdicts for w in verdict_summary(verdict).warnings):
        log.warning(warning)
    outputs.show(verdicts, partial(verdicts_text, unjudged=unjudged), partial(map, verdict_json))
