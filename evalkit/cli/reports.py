"""The commands `report`, `show` and `render`."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.options import ConfigFile, Json, Outputs, with_options
from evalkit.cli.output import emit, say
from evalkit.core.errors import EvalkitError
from evalkit.core.options import keywords
from evalkit.core.plaintext import one_line
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.results.options import ImportOptions

if TYPE_CHECKING:
    from evalkit.reporting.reports import Subject

log = logging.getLogger(__name__)


@with_options
def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run file, or another tool's log of one run.")],
    judging: Annotated[GateOptions, "history", "baseline_model", "method", "base"],
    limits: LimitOptions,
    reading: ImportOptions,
    outputs: Annotated[Outputs, "notebook", "json"],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="FILE", help="The page. Default: reports/RUN_MODEL.html.", show_default=False
        ),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Explain a run's verdict in one HTML file.

    The executed notebook goes beside it. A recorded run shows its stored verdict. Any verdict exits 0.
    """
    from evalkit.gating.judging import explain
    from evalkit.reporting import reports
    from evalkit.reporting.summaries.verdict import verdict_json
    from evalkit.reporting.summaries.verdict_wording import put_in_words
    from evalkit.results.loading import load_run, settle

    judging.check_one_method()
    settled = settle(config, **keywords(limits))
    parameters = _parameters(outputs.param)
    verdict = explain(load_run(run, config=settled, **keywords(reading)), config=settled, **keywords(judging))
    page = reports.report(verdict, out, notebook=outputs.notebook, parameters=parameters, config=settled)
    if outputs.json:
        emit(verdict_json(verdict) | {"report": str(page)})
    else:
        say(f"{put_in_words(verdict).headline}\nReport: {page}")


@with_options
def show(
    case: Annotated[str, typer.Argument(metavar="CASE", help="The case's id.")],
    judging: Annotated[GateOptions, "history", "baseline_model", "base"],
    reading: ImportOptions,
    run: Annotated[
        Path | None,
        typer.Argument(
            metavar="[RUN]", help="Default: the newest under runs/ that has the case.", show_default=False
        ),
    ] = None,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Show one case: its nights, its expected answer, and its replies then and now."""
    from evalkit.reporting.cases import card_json, card_text, cards_of, verdict_for
    from evalkit.reporting.summaries.run import run_title
    from evalkit.results.loading import load_run, settle

    settled = settle(config)
    verdict = verdict_for(case, run and load_run(run, config=settled, **keywords(reading)), settled, judging)
    (card,) = cards_of([case], verdict, longest=sys.maxsize)
    if json:
        emit(card_json(card) | {"path": verdict.run.path and str(verdict.run.path)})
    else:
        title = run_title(verdict.run) if verdict.run.trials else "No saved run has this case."
        say(f"{title}\n\n{card_text(card)}")


def render(
    notebook: Annotated[Path, typer.Argument(metavar="NOTEBOOK", help="An .ipynb file, executed or not.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The page.")],
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Set a parameter, as text. Repeat for more."),
    ] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Execute it even if it has run.")] = False,
    json: Json = False,
) -> None:
    """Turn any notebook into one HTML file that looks like a report.

    One whose cells have all run is shown as it is, unless it is given a parameter.
    """
    from evalkit.reporting import reports

    page = reports.render(notebook, out, parameters=_parameters(param), execute=execute)
    if json:
        emit({"report": str(page)})
    else:
        say(f"Report: {page}")


def write_report(subject: "Subject", outputs: Outputs, config: Path | None) -> None:
    """What `--report` asks for, on any command."""
    if outputs.report:
        from evalkit.reporting.reports import report

        parameters = _parameters(outputs.param)
        page = report(
            subject, outputs.report, notebook=outputs.notebook, parameters=parameters, config=config
        )
        log.info("Report: %s", page)


def _parameters(given: list[str] | None) -> dict[str, str]:
    for text in given or ():
        if "=" not in text:
            raise EvalkitError(
                f"--param is '{one_line(text, 60)}'. Write NAME=VALUE, as in group=metadata.plan."
            )
    return {name: value for name, _, value in (text.partition("=") for text in given or ())}
