"""The commands `history` and `plan`. Neither judges, so neither exits 1 or 2."""

from pathlib import Path
from typing import Annotated, Any

import evalkit
from evalkit.cli.options import ConfigFile, Printing, Reporting, flag, settled
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.options import keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.runner.options import AgentOptions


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

    given: dict[str, Any] = {
        "model": model,
        "filter": filter or None,
        "simulations": simulations,
        "seed": seed,
    }
    settings = given | keywords(agent) | keywords(limits)
    planned = evalkit.plan(config, history=_existing(judging.history), **settings)
    outputs.show(plan_summary(planned), lambda: plan_json(planned))


def _existing(history: object) -> Path | None:
    """The config's history may not exist yet, but a mistyped path must not pass for an empty one."""
    path = history if isinstance(history, Path) else None
    if path and not path.exists():
        raise FileError(path, "no such file. Check the path.")
    return path
