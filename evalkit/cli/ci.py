"""The commands `ci review` and `ci record`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.options import ConfigFile, Outputs, Runs, flag, settled, with_options
from evalkit.cli.output import say
from evalkit.gating.options import LimitOptions

ci = typer.Typer(help="The two steps of a CI job that need git.")


@ci.command()
@with_options
def review(
    base: Annotated[str, flag("REF", "The base branch, such as origin/main.")],
    out: Annotated[Path, flag("DIR", "A new folder to write into.")],
    outputs: Annotated[Outputs, "markdown"],
    config: ConfigFile = None,
) -> None:
    """Prepare a pull request's check, and say what it changes in its own gate.

    Writes DIR/history.jsonl, the history to judge it against, and a checkout without the change: DIR/control,
    whose commit is for `check --base`, or DIR/base where the model changes, to run the old one from.
    """
    from evalkit.core.plaintext import wrapped
    from evalkit.project.ci import review_change
    from evalkit.reporting.ci.publishing import publish_summary, set_output
    from evalkit.reporting.summaries.layout import Summary

    settings = settled(config)
    outputs.check([settings])
    found = review_change(base, out, settings)
    for finding in found.findings or ["No change to the model, the thresholds, the cases or the history."]:
        say(wrapped(finding))
    flags = ["--history", str(found.history), *(["--base", found.base[:12]] if found.base else [])]
    say(f"Next: judge it with `{shlex.join(flags)}`.")
    if found.findings:
        headline = "For the reviewer: this pull request changes its own gate"
        publish_summary(Summary(headline=headline, causes=tuple(found.findings)), markdown=outputs.markdown)
    set_output("model_changed", found.new_model)
    set_output("has_control", found.base is not None)
    set_output("has_baseline", found.has_baseline)


@ci.command()
@with_options
def record(
    runs: Runs,
    branch: Annotated[str, flag("NAME", "The branch of origin to push to.")],
    limits: Annotated[LimitOptions, "strict"],
    config: ConfigFile = None,
) -> None:
    """Record runs in a remote branch's history, and push it.

    Exits 0 once they are pushed, whatever their verdicts. This checkout is left as it is.
    """
    from evalkit.core.errors import EvalkitError
    from evalkit.project.ci import record_and_push
    from evalkit.reporting.ci.publishing import publish_summary
    from evalkit.reporting.summaries.layout import Summary
    from evalkit.reporting.summaries.verdicts import verdict_line

    try:
        verdicts = record_and_push(runs, branch, settled(config, limits))
    except EvalkitError as error:
        publish_summary(Summary(headline="Not recorded", causes=(str(error),)), level="error")
        raise
    for verdict in verdicts:
        say(verdict_line(verdict))
    say(f"Recorded on {branch}.")
