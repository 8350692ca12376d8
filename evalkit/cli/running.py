"""The commands that make runs: `run`, `merge`, `regrade` and `import`."""

import json
import shlex
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import evalkit
from evalkit.cli.options import ConfigFile, OneRun, Outputs, Printing, Scheduler, argument, flag, settled
from evalkit.core.options import keywords
from evalkit.core.plaintext import count, listing, wrapped
from evalkit.gating.options import LimitOptions
from evalkit.results.options import ImportOptions
from evalkit.runner.options import AgentOptions, RunOptions

if TYPE_CHECKING:
    from evalkit.runner.connecting import Preview
    from evalkit.runner.regrading import Changes


def run(
    options: RunOptions,
    agent: Annotated[AgentOptions, "trials", "columns"],
    outputs: Printing,
    model: Annotated[
        list[str] | None, flag("ID", "In place of the config's. Repeat for several; --out is then a folder.")
    ] = None,
    scheduler: Scheduler = None,
    dry_run: Annotated[
        bool, flag(None, "Show the calls and the first request; send none.", "--dry-run")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Draw several trials of each case, and save them as a run."""
    from evalkit.runner import running

    models, settings = model or [], keywords(agent)
    if dry_run:
        for preview in running.dry_run(config, options, model=models, **settings):
            outputs.show(_preview_text(preview, with_model=len(models) > 1), partial(asdict, preview))
        return
    with running.scheduler_executor(scheduler) as executor:
        runs = running.run(config, model=models, executor=executor, **keywords(options), **settings)
    _show(runs, outputs, config)


def merge(
    runs: Annotated[list[Path], argument("RUN...", "The shards' run files.")],
    out: Annotated[Path, flag("FILE", "Where to save the whole run.")],
    outputs: Printing,
) -> None:
    """Join the shards of one run."""
    _show([evalkit.merge(runs, out)], outputs)


def regrade(
    run: OneRun,
    out: Annotated[Path, flag("FILE", "Where to save the regraded run.")],
    agent: Annotated[AgentOptions, "columns"],
    outputs: Printing,
    config: ConfigFile = None,
) -> None:
    """Grade saved replies again, with no call to the agent."""
    from evalkit.reporting.summaries.run import run_json, run_text
    from evalkit.runner.regrading import Changes

    settings = settled(config, agent)
    before = evalkit.load_run(run, config=settings)
    after = evalkit.regrade(before, settings, out=out)
    changes = Changes.between(before, after)
    lines = [
        run_text(after),
        _in_words(changes),
        _next_step([after], config),
        "With --record, that replaces the night of the run that it came from.",
    ]
    outputs.show("\n".join(lines), lambda: run_json(after) | {"regrade": asdict(changes)})


def import_(
    files: Annotated[list[Path], argument("FILE...", "Tables, other tools' logs, or folders of them.")],
    out: Annotated[Path, flag("DIR", "The folder to save the runs in.")],
    reading: ImportOptions,
    declaring: Annotated[LimitOptions, "scores"],
    outputs: Printing,
    config: ConfigFile = None,
) -> None:
    """Turn tables and other tools' results into runs.

    It reads promptfoo, Inspect, DeepEval, Ragas, ADK, lm-eval, JUnit XML and tables in CSV, Excel or JSON.
    Each model, prompt and run gets its own file, DIR/MODEL/RUN.jsonl. Importing again changes nothing.
    """
    from evalkit.reporting.summaries.run import labelled, run_facts, run_json, run_title

    runs = evalkit.import_results(files, out, scores=declaring.scores, config=config, **keywords(reading))
    lines = []
    for run in runs:
        facts = {"Time": f"{run.time:%Y-%m-%d %H:%M} UTC", **run_facts(run), "Saved as": str(run.path)}
        lines += [run_title(run), *labelled(facts), ""]
    step = f"`evalkit gate {shlex.quote(str(out))} --record` judges them in time order, and records them."
    lines += [f"Imported {count(len(runs), 'run')}.", wrapped(step, first="Next: ")]
    outputs.show("\n".join(lines), lambda: map(run_json, runs))


def _show(runs: list["evalkit.Run"], outputs: Outputs, config: Path | None = None) -> None:
    from evalkit.reporting.summaries.run import run_json, run_text

    text = "\n\n".join(map(run_text, runs))
    outputs.show(f"{text}\n{_next_step(runs, config)}", lambda: map(run_json, runs))


def _in_words(changes: "Changes") -> str:
    graded = f"Graded {count(changes.regraded, 'reply', 'replies')} again"
    if not changes.changed_cases:
        return f"{graded}, and no outcome changed."
    moves = {"to a pass": changes.now_pass, "to a fail": changes.now_fail, "to an error": changes.now_error}
    moved = ", ".join(f"{number:,} {way}" for way, number in moves.items() if number) or "all to scores alone"
    return f"{graded}. Outcomes changed ({moved}) in {listing(changes.changed_cases)}."


def _next_step(runs: list["evalkit.Run"], config: Path | None) -> str:
    paths = shlex.join(str(one.path) for one in runs)
    flags = f" --config {shlex.quote(str(config))}" if config else ""
    if runs[0].shard:
        whose = "each with its model's" if len(runs) > 1 else "it with the"
        return f"Saved {paths}. Join {whose} other shards: evalkit merge RUN... --out FILE"
    if len(runs) > 1:
        return f"Saved {len(runs)} runs. Compare them: evalkit compare {paths}{flags}"
    return f"Saved {paths}. Judge it: evalkit gate {paths}{flags}"


def _preview_text(preview: "Preview", *, with_model: bool) -> str:
    calls, cases = count(preview.calls, "call"), count(preview.cases, "case")
    lines = [f"\n{preview.model}"] if with_model else []
    lines.append(f"Dry run: {calls} for {cases} would go to {preview.destination}. Nothing was sent.")
    if preview.most_calls > preview.calls:
        lines.append(f"Tool loops may bring that to {count(preview.most_calls, 'call')}.")
    if preview.judge_calls:
        lines.append(f"The judge would get up to {count(preview.judge_calls, 'call')}.")
    if preview.request:
        lines.append(f"The first request:\n{json.dumps(preview.request, indent=2, ensure_ascii=False)}")
    return "\n".join(lines)
