"""The commands `gate`, `check`, `baseline` and `accept`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NoReturn

import typer

import evalkit
from evalkit.cli.options import ConfigFile, Json, Outputs, Printing, Runs, Scheduler, argument, flag, settled
from evalkit.cli.output import say
from evalkit.core.errors import EvalkitError
from evalkit.core.options import keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.results.options import ImportOptions
from evalkit.runner.options import AgentOptions, RunOptions

log = logging.getLogger(__name__)

Verdicts = Sequence["evalkit.Verdict"]
ConfigFiles = Annotated[
    list[Path] | None, flag("FILE", "The config, if not ./evalkit.toml. Repeat it for several suites.")
]


def gate(
    runs: Runs,
    judging: GateOptions,
    limits: LimitOptions,
    reading: ImportOptions,
    outputs: Outputs,
    config: ConfigFile = None,
) -> None:
    """Judge runs against the history, in time order, or against the base's run.

    By default it reads each case's evidence, as `check` and `report` do, so all three agree on a run.
    Exits 0 for a pass, 1 for a fail and 2 when inconclusive.
    """
    from evalkit.gating.judging import judge_runs

    settings = settled(config, limits)
    outputs.check([settings], *runs, judging.history, judging.base)
    loaded = evalkit.load_runs(runs, config=settings, **keywords(reading))
    _conclude(judge_runs(loaded, settings, judging, reading), outputs)


def check(
    drawing: RunOptions,
    agent: AgentOptions,
    judging: GateOptions,
    limits: LimitOptions,
    outputs: Outputs,
    blame: Annotated[bool, flag(None, "With --base, name the edit behind a fail.", "--blame")] = False,
    scheduler: Scheduler = None,
    config: ConfigFiles = None,
) -> None:
    """Run and judge, sampling until the evidence decides.

    `gate` and `report` give the same verdict on the run that it saves.
    Exits 0 for a pass, 1 for a fail and 2 when inconclusive.
    """
    from evalkit.gating.checking import check_suites
    from evalkit.gating.verdicts import deciding
    from evalkit.runner.running import scheduler_executor

    if blame and judging.base is None and not drawing.resume:
        raise EvalkitError("--blame searches the edits since the base branch. Add --base REF.")
    suites = _suites(config, agent, limits)
    outputs.check(suites, judging.history, drawing.out)
    verdicts: list[evalkit.Verdict] = []
    try:
        with scheduler_executor(scheduler) as executor:
            for verdict in check_suites(suites, replace(drawing, executor=executor), judging):
                verdicts.append(verdict)
    except (EvalkitError, KeyboardInterrupt):
        # No file is written for CI, where the verdicts of some suites would read as those of all.
        if verdicts:
            _print(verdicts, outputs, unjudged=[str(suite.file) for suite in suites[len(verdicts) :]])
        raise
    found, worst = None, deciding(verdicts)
    if blame and worst.verdict == "fail":
        with _only_explaining("no edit was blamed"):
            at = [one is worst for one in verdicts].index(True)
            found = evalkit.blame(worst, config=suites[at])
            verdicts[at] = replace(worst, request=replace(worst.request, searched=True))
    _conclude(verdicts, outputs, found)


def baseline(
    drawing: Annotated[RunOptions, "seed"],
    agent: AgentOptions,
    judging: Annotated[GateOptions, "history"],
    limits: LimitOptions,
    outputs: Printing,
    runs: Annotated[int, flag("N", "How many. Default: 5. A history needs three.")] = 5,
    restart: Annotated[str | None, flag("WHY", "Set earlier runs aside, after an intended change.")] = None,
    scheduler: Scheduler = None,
    config: ConfigFiles = None,
) -> None:
    """Run and record the suite several times, to begin a history."""
    from evalkit.gating.checking import baseline_suites
    from evalkit.reporting.summaries.verdict_json import verdict_json
    from evalkit.reporting.summaries.verdicts import baseline_text, verdict_line
    from evalkit.runner.running import scheduler_executor

    suites = _suites(config, agent, limits)

    def show(verdict: "evalkit.Verdict") -> None:
        outputs.show(verdict_line(verdict, with_suite=len(suites) > 1), lambda: verdict_json(verdict))

    with scheduler_executor(scheduler) as executor:
        drawing = replace(drawing, executor=executor)
        verdicts = baseline_suites(suites, drawing, judging, runs=runs, restart=restart, on_verdict=show)
    if not outputs.json:
        say(f"\n{baseline_text(verdicts)}")


def accept(
    run: Annotated[Path, argument("RUN", "The run that shows the intended change.")],
    why: Annotated[str, flag("TEXT", "The reason, which the history keeps.")],
    judging: Annotated[GateOptions, "history"],
    limits: LimitOptions,
    reading: ImportOptions,
    outputs: Printing,
    kind: Annotated[list[str] | None, flag("NAME", "Accept this kind's cases. Repeatable.")] = None,
    case: Annotated[list[str] | None, flag("ID", "Accept this case. Repeatable.")] = None,
    config: ConfigFile = None,
) -> None:
    """Accept an intended change in some cases.

    They start afresh from this run, and the others keep their history. With no --kind or --case, it takes
    the cases that the run's verdict names.
    """
    from evalkit.gating.judging import judge_runs
    from evalkit.reporting.summaries.verdict_json import acceptance_json
    from evalkit.reporting.summaries.verdicts import acceptance_text

    settings = settled(config, limits)
    loaded = evalkit.load_run(run, config=settings, **keywords(reading))
    line = evalkit.accept(loaded, why=why, kind=kind, case=case, config=settings, history=judging.history)
    (after,) = judge_runs([loaded], settings, judging)
    outputs.show(acceptance_text(line, after), lambda: acceptance_json(line, after))


def _suites(files: list[Path] | None, agent: AgentOptions, limits: LimitOptions) -> list["evalkit.Config"]:

    distinct: list[Path | None] = list({file.resolve(): file for file in files or ()}.values()) or [None]
    return [settled(file, agent, limits) for file in distinct]


def _conclude(verdicts: Verdicts, outputs: Outputs, blame: "evalkit.Blame | None" = None) -> NoReturn:
    from evalkit.gating.verdicts import deciding
    from evalkit.reporting.ci.publishing import publish

    with _only_explaining("the report was not written"):
        outputs.write_report(deciding(verdicts), deciding(verdicts).request.config)
    _print(verdicts, outputs, blame=blame)
    publish(verdicts, markdown=outputs.markdown, junit=outputs.junit, csv=outputs.csv, blame=blame)
    raise typer.Exit(deciding(verdicts).exit_code)


@contextmanager
def _only_explaining(loss: str) -> Iterator[None]:
    """What only explains a verdict may not change the exit code."""
    try:
        yield
    except Exception as error:
        log.warning("%s, and the verdict stands: %s", loss, error)


def _print(
    verdicts: Verdicts, outputs: Outputs, unjudged: Sequence[str] = (), blame: "evalkit.Blame | None" = None
) -> None:
    from evalkit.reporting.summaries.blame import blame_json, blame_summary
    from evalkit.reporting.summaries.layout import terminal
    from evalkit.reporting.summaries.verdict import verdict_summary
    from evalkit.reporting.summaries.verdict_json import verdict_json
    from evalkit.reporting.summaries.verdicts import verdicts_text

    def as_json() -> Iterator[Json]:
        for one in verdicts:
            yield verdict_json(one) | ({"blame": blame_json(blame)} if blame and one.request.searched else {})

    for warning in dict.fromkeys(w for verdict in verdicts for w in verdict_summary(verdict).warnings):
        log.warning(warning)
    ending = f"\n\n{terminal(blame_summary(blame))}" if blame else ""
    outputs.show(verdicts_text(verdicts, unjudged) + ending, as_json)
