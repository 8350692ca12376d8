"""The command `regrade`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.options import ConfigFile, Printing, with_options
from evalkit.core.options import keywords
from evalkit.runner.options import AgentOptions

if TYPE_CHECKING:
    from evalkit.runner.regrading import Changes


@with_options
def regrade(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run file, or a log that holds replies.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="Where to save the regraded run.")],
    agent: Annotated[AgentOptions, "columns"],
    outputs: Printing,
    config: ConfigFile = None,
) -> None:
    """Grade saved replies again, with no call to the agent."""
    import shlex
    from dataclasses import asdict

    from evalkit.reporting.summaries.run import run_json, run_text
    from evalkit.results.loading import load_run, settle
    from evalkit.runner import regrading

    settled = settle(config, **keywords(agent))
    before = load_run(run, config=settled)
    after = regrading.regrade(before, settled, out=out)
    changes = regrading.Changes.between(before, after)
    command = shlex.join(["evalkit", "gate", str(out), *(["--config", str(config)] if config else [])])
    saved = f"Saved {shlex.quote(str(out))}. To judge it, and with --record to replace its night: {command}"
    text = f"{run_text(after)}\n{_in_words(changes)}\n{saved}"
    outputs.show(after, lambda _: text, lambda _: run_json(after) | {"regrade": asdict(changes)})


def _in_words(changes: "Changes") -> str:
    from evalkit.core.plaintext import count, listing

    graded = f"Graded {count(changes.regraded, 'reply', 'replies')} again"
    if not changes.changed_cases:
        return f"{graded}, and no outcome changed."
    moves = {"to a pass": changes.now_pass, "to a fail": changes.now_fail, "to an error": changes.now_error}
    moved = ", ".join(f"{number:,} {way}" for way, number in moves.items() if number) or "all to scores alone"
    return f"{graded}. Outcomes changed ({moved}) in {listing(changes.changed_cases)}."
