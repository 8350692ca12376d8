"""The commands `history` and `plan`. Neither judges, so neither exits 1 or 2."""

from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.options import ConfigFile, Printing, Reporting, with_options
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.options import keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.runner.options import AgentOptions


@with_options
def history(
    judging: Annotated[GateOptions, "history"],
    outputs: Reporting,
    config: ConfigFile = None,
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="Read this model's nights. Default: the newest night's.")
    ] = None,
    exclude: Annotated[
        str | None, typer.Option(metavar="RUN", help="Set this night aside from every later verdict.")
    ] = None,
    why: Annotated[str | None, typer.Option(metavar="TEXT", help="The reason for --exclude.")] = None,
) -> None:
    """Show the nights, their drift and their regressions.

    With --exclude and --why, it sets one bad night aside instead.
    """
    from evalkit.analysis.drift import review_history
    from evalkit.gating import recording
    from evalkit.reporting.summaries.history import (
        exclusion_json,
        exclusion_summary,
        history_json,
        history_summary,
    )
    from evalkit.results.loading import settle

    history, settled = _existing(judging.history), settle(config)
    outputs.check([settled], history)
    if exclude is not None:
        path = history or settled.history
        exclusion = recording.exclude(exclude, why=why or "", history=path)
        outputs.summarise(exclusion_summary(exclusion, path), lambda: exclusion_json(exclusion))
        if outputs.report:
            outputs.write_report(review_history(history, config=settled, model=model), config)
        return
    if why is not None:
        raise EvalkitError("--why is the reason for an exclusion. Add --exclude RUN, or leave it out.")
    review = review_history(history, config=settled, model=model)
    outputs.summarise(history_summary(review), lambda: history_json(review))
    outputs.write_report(review, config)


@with_options
def plan(
    judging: Annotated[GateOptions, "history"],
    agent: Annotated[AgentOptions, "trials"],
    limits: Annotated[LimitOptions, "floor", "strict"],
    outputs: Printing,
    config: ConfigFile = None,
    model: Annotated[
        str | None, typer.Option(metavar="ID", help="Read this model's nights, in place of the config's.")
    ] = None,
    filter: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also plan this suite or kind; repeat for more. Default: smoke."),
    ] = None,
    simulations: Annotated[
        int | None, typer.Option(metavar="N", help="Unchanged runs behind each row. Default: up to 320.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed the simulation.")] = 0,
) -> None:
    """Tell what this suite can detect, and at what cost.

    It simulates each gate on nights like the history's. It calls no model, and writes nothing.
    """
    from evalkit.analysis.planning import plan
    from evalkit.reporting.summaries.plan import plan_json, plan_summary

    history = _existing(judging.history)
    planned = plan(
        config,
        history=history,
        model=model,
        filter=filter or None,
        trials=agent.trials,
        simulations=simulations,
        seed=seed,
        **keywords(limits),
    )
    outputs.summarise(plan_summary(planned), lambda: plan_json(planned))


def _existing(history: object) -> Path | None:
    """The config's history may not exist yet, but a mistyped path must not pass for an empty one."""
    path = history if isinstance(history, Path) else None
    if path and not path.exists():
        raise FileError(path, "no such file. Check the path.")
    return path
