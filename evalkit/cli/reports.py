"""The command `report`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.options import ConfigFile, Outputs, with_options
from evalkit.cli.output import emit, say
from evalkit.core.options import keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.results.options import ImportOptions

if TYPE_CHECKING:
    from evalkit.reporting.reports import Subject

log = logging.getLogger(__name__)


@with_options
def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run file, or another tool's log of one run.")],
    judging: Annotated[GateOptions, "history", "baseline_model", "method"],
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

    settled = settle(config, **keywords(limits))
    verdict = explain(load_run(run, **keywords(reading)), config=settled, **keywords(judging))
    page = reports.report(verdict, out, notebook=outputs.notebook, config=settled)
    if outputs.json:
        emit(verdict_json(verdict) | {"report": str(page)})
    else:
        say(f"{put_in_words(verdict).headline}\nReport: {page}")


def write_report(subject: "Subject", outputs: Outputs, config: Path | None) -> None:
    """What `--report` asks for, on any command."""
    if outputs.report:
        from evalkit.reporting import reports

        log.info(
            "Report: %s", reports.report(subject, outputs.report, notebook=outputs.notebook, config=config)
        )
