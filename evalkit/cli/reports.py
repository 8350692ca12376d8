"""The commands `report`, `show` and `render`."""

from pathlib import Path
from typing import Annotated

import evalkit
from evalkit.cli.options import ConfigFile, OneRun, Outputs, Printing, argument, flag, settled
from evalkit.core.options import keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.results.options import ImportOptions


def report(
    run: OneRun,
    judging: Annotated[GateOptions, "history", "baseline_model", "method", "base"],
    limits: LimitOptions,
    reading: ImportOptions,
    outputs: Annotated[Outputs, "notebook", "json"],
    out: Annotated[Path | None, flag("FILE", "The page. Default: reports/RUN_MODEL.html.")] = None,
    config: ConfigFile = None,
) -> None:
    """Explain a run's verdict in one HTML file.

    The executed notebook goes beside it. The verdict is the one that `gate` or `check` gave, and exits 0.
    """
    from evalkit.reporting.summaries.verdict import verdict_summary
    from evalkit.reporting.summaries.verdict_json import verdict_json

    settings = settled(config, limits)
    loaded = evalkit.load_run(run, config=settings, **keywords(reading))
    verdict = evalkit.explain(loaded, config=settings, **keywords(judging))
    page = outputs.page(verdict, out, settings)
    text = f"{verdict_summary(verdict).headline}\nReport: {page}"
    outputs.show(text, lambda: verdict_json(verdict) | {"report": str(page)})


def show(
    case: Annotated[str, argument("CASE", "The case's id.")],
    judging: Annotated[GateOptions, "history", "baseline_model", "base"],
    reading: ImportOptions,
    outputs: Printing,
    run: Annotated[
        Path | None, argument("[RUN]", "Default: the newest under runs/ that has the case.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Show one case: its nights, its expected answer, and its replies then and now."""
    from evalkit.reporting.cases import card_json, card_text, cards_of, verdict_for
    from evalkit.reporting.summaries.run import run_title

    settings = settled(config)
    loaded = evalkit.load_run(run, config=settings, **keywords(reading)) if run else None
    verdict = verdict_for(case, loaded, settings, judging)
    (card,) = cards_of([case], verdict)
    title = run_title(verdict.run) if verdict.run.trials else "No saved run has this case."
    path = {"path": verdict.run.path and str(verdict.run.path)}
    outputs.show(f"{title}\n\n{card_text(card)}", lambda: card_json(card) | path)


def render(
    notebook: Annotated[Path, argument("NOTEBOOK", "An .ipynb file, executed or not.")],
    out: Annotated[Path, flag("FILE", "The page.")],
    outputs: Annotated[Outputs, "param", "json"],
    execute: Annotated[bool, flag(None, "Execute it even if it has run.", "--execute")] = False,
) -> None:
    """Turn any notebook into one HTML file that looks like a report.

    One whose cells have all run is shown as it is, unless it is given a parameter.
    """
    page = evalkit.render(notebook, out, parameters=outputs.parameters, execute=execute)
    outputs.show(f"Report: {page}", lambda: {"report": str(page)})
