"""The command `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.output import say
from evalkit.core.plaintext import percent, wrapped

if TYPE_CHECKING:
    from evalkit.project.demo import Demo, PullRequest


def demo(
    folder: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="Where to build it. Default: ./evalkit-demo.")
    ] = None,
) -> None:
    """Play the whole story on a scripted model, with reports."""
    from evalkit.project import demo as story

    say(_text(story.demo(folder)))


def _text(played: "Demo") -> str:
    from evalkit.reporting.summaries import comparison
    from evalkit.reporting.summaries.layout import SCRIPTED
    from evalkit.reporting.summaries.verdict import verdict_summary
    from evalkit.reporting.summaries.verdicts import verdict_line

    requests = (played.unchanged.band, played.regressed.band, played.outage)
    upgrade = comparison.comparison_summary(played.upgrade)
    blocks = [
        ["", f"The model is a {SCRIPTED}. Every verdict is computed."],
        ["Ten nights on main", *(f"  {verdict_line(night)}" for night in played.nights)],
        [
            "Three pull requests",
            *(f"  {verdict_line(v)}\n    {verdict_summary(v).headline}" for v in requests),
        ],
        ["How four gates judge the first two", *_table(played.unchanged, played.regressed)],
        [wrapped(verdict_summary(played.regressed.check).headline, first="  check says: ")],
        [
            "Two more, on a suite of help questions with a scripted judge and a budget",
            *(
                f"  {verdict_line(v)}\n{wrapped(verdict_summary(v).headline, first='    ')}"
                for v in (played.ungrounded, played.costly)
            ),
        ],
        [
            "A new model snapshot",
            *(wrapped(line, first="  ") for line in (upgrade.headline, *upgrade.causes)),
        ],
        ["Reports", *(f"  {path}" for path in played.reports.values())],
        [f"Next: open {played.reports['regression']}, then start your own project with `evalkit init`."],
    ]
    return "\n\n".join("\n".join(block) for block in blocks)


def _table(unchanged: "PullRequest", regressed: "PullRequest") -> list[str]:
    gates = ("", "every trial must pass", "the floor alone", "the floor and the band", "check (the evidence)")
    columns = gates, ("unchanged", *_cells(unchanged)), ("lost its refund paragraph", *_cells(regressed))
    return [f"  {gate:<25}{left:<35}{right}" for gate, left, right in zip(*columns, strict=True)]


def _cells(request: "PullRequest") -> list[str]:
    run, band = request.band.run, request.band.baseline
    floor, limit = percent(request.band.thresholds.floor), percent(band.lower_limit if band else None)
    return [
        f"{'fail' if run.fails else 'pass'}  {run.passes}/{len(run.trials)} passed",
        f"{request.floor_alone.verdict}  {percent(run.rate)}, floor {floor}",
        f"{request.band.verdict}  limit {limit}, in {len(run.trials)} calls",
        f"{request.check.verdict}  in {len(request.check.run.trials)} calls",
    ]
