"""For each subject of a report: its notebook, its page's name, and what it takes to make it again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic_core import to_json, to_jsonable_python

from evalkit.analysis.blame.results import Blame
from evalkit.analysis.calibration import Calibration
from evalkit.analysis.comparisons import Comparison, Shortlist, Side
from evalkit.analysis.replies import models_of, pairs_of
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.history import History
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict
from evalkit.results.history_file import append, entries_of
from evalkit.results.run_file import is_run_file, safe_name, write_run

Subject = Verdict | Comparison | Shortlist | Calibration | HistoryReview | Blame


@dataclass(frozen=True)
class Recipe:
    notebook: str
    stem: str
    inputs: Mapping[str, object]
    """By parameter. A run, a side or a history is named by its file."""
    settings: object = field(default_factory=dict)
    """The config's keys as they were, after any flags."""

    def parameters(self, config: Path | None, spare: Path) -> dict[str, str]:
        """As text. An input that has no file from which it would be read the same is saved under `spare`."""
        given = {**self.inputs, "config": self.inputs.get("config") or config}
        settings = json.dumps(to_jsonable_python(self.settings) | {"folder": str(Path.cwd())})
        named = {name: _named(value, spare / name) for name, value in given.items() if value is not None}
        return named | {"settings": settings}


def recipe_for(subject: Subject) -> Recipe:
    if isinstance(subject, Verdict):
        run, base, limits = subject.run, subject.base, subject.thresholds
        inputs = {"run": run, "history": subject.history, "base": base.run if base and not run.base else None}
        how = {
            "method": subject.method,
            "baseline_model": subject.baseline_model,
            "config": subject.request.config,
        }
        given = inputs | how | {"floor": limits.floor, "max_error_share": limits.max_error_share}
        return Recipe("run", f"{safe_name(run.name)}_{safe_name(run.model)}", given, limits)
    if isinstance(subject, Blame):
        return Recipe("blame", "blame", {"result": subject.path})
    if isinstance(subject, Calibration):
        # A judge's grades cost calls, and a report's kernel has no key to make them with.
        labels = subject if subject.judge_model else subject.path
        return Recipe("calibrate", "calibration", {"labels": labels})
    if isinstance(subject, HistoryReview):
        declared = {name: track.measure.score for name, track in subject.scores.items() if track.declared}
        model = subject.model if len(subject.own_nights) == len(subject.nights) else None
        keys = {"window": subject.window, "scores": declared}
        return Recipe("history", "history", {"history": subject.history, "model": model}, keys)
    pairs, (a, *others) = pairs_of(subject), models_of(subject)
    given = {"a": a, "max_error_share": pairs[0].max_error_share}
    budgets = {n: c.budget for pair in pairs for n, c in pair.costs.items() if c.budget is not None}
    declared = {n: gap.measure.score for pair in pairs for n, gap in pair.scores.items() if gap.declared}
    settings = {"scores": declared, "budgets": budgets}
    if isinstance(subject, Comparison):
        stem = f"compare_{safe_name(a.model)}_{safe_name(subject.b.model)}"
        return Recipe("compare", stem, given | {"b": subject.b}, settings)
    return Recipe("candidates", f"candidates_{safe_name(a.model)}", given | {"candidates": others}, settings)


def _named(value: object, spare: Path) -> str:
    match value:
        case list():
            return "\n".join(_named(one, Path(f"{spare}-{place}")) for place, one in enumerate(value, 1))
        case Run():
            value = _saved([value], value.path, spare)
        case Side():
            value = _saved(value.runs, value.path, spare)
        case History(path=Path() as path):
            value = path
        case History():
            append(path := _cleared(spare) / "history.jsonl", entries_of(value))
            value = path
        case Calibration():
            (path := _cleared(spare) / "grades.json").write_bytes(to_json(value))
            value = path
    return str(value.absolute() if isinstance(value, Path) else value)


def _saved(runs: Sequence[Run], path: Path | None, spare: Path) -> Path:
    """Another tool's log is saved too, since it was read under options that the run no longer holds."""
    path = path or (runs[0].path if len(runs) == 1 else None)
    if path and all(run.path and run.path.exists() and is_run_file(run.path) for run in runs):
        return path
    _cleared(spare)
    for place, run in enumerate(runs, 1):
        write_run(run, path := spare / f"run-{place}.jsonl")
    return path if path and len(runs) == 1 else spare


def _cleared(folder: Path) -> Path:
    """Without what an earlier report of this name left in it."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in (*folder.glob("run-*.jsonl"), folder / "history.jsonl"):
        stale.unlink(missing_ok=True)
    return folder
