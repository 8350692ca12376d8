"""Finds the run to resume, and refuses it if what it measures has changed since it began."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from evalkit.core.cases import digest
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import listing, one_line
from evalkit.core.runs import Run
from evalkit.results.run_file import read_run
from evalkit.runner.changes import changed_since, code_files
from evalkit.runner.connecting import agent_for, setup_of
from evalkit.runner.grading import with_mended_graders
from evalkit.runner.options import RunOptions
from evalkit.suite.yardstick import grader_specs

log = logging.getLogger(__name__)

_SETUP_PARTS = ("provider", "target", "system", "template", "tools", "max_steps", "temperature", "params")


def find_saved(fresh: Run, options: RunOptions) -> Run:
    """The run that `--out` or `--seed` names; else the newest unfinished one, or newest with errors."""
    path = fresh.path
    assert path
    if options.out or options.seed is not None:
        if not path.exists():
            raise FileError(path, "no such run to resume. Check the name, or drop --resume to start it.")
        saved = read_run(path)
        if options.seed is not None and saved.name != fresh.name:
            raise FileError(path, f"holds the run '{one_line(saved.name, 80)}'. Drop --seed to resume it.")
        return saved
    folder, with_errors = path.parent, None
    for path in sorted(folder.glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns, reverse=True):
        with suppress(FileError):
            saved = read_run(path)
            if saved.setup and fresh.shard in (None, saved.shard) and fresh.filter in (None, saved.filter):
                if not saved.finished:
                    return saved
                with_errors = with_errors or (saved if saved.errors else None)
    if with_errors is None:
        raise EvalkitError(
            f"No run in {folder} is unfinished or has errors. Name one with --out, or drop --resume."
        )
    return with_errors


def resumed(saved: Run, fresh: Run, config: Config, *, dry: bool) -> Run:
    """The saved run, ready to be drawn on. `fresh` is the run that the same command would begin today."""
    whole = _with_missing_shards(saved, fresh)
    mended = with_mended_graders(whole, fresh)
    _check_resumable(mended, fresh, _edited_code(saved, config, mended=mended is not whole))
    if mended is not whole and not dry:
        log.info("A grader has been edited since %s began, so its replies are graded again.", saved.path)
    return mended


def _with_missing_shards(saved: Run, fresh: Run) -> Run:
    """A merge that lacked a shard has left out its cases, and a resume draws them."""
    left_out = set(saved.left_out)
    missing = tuple(case for case in fresh.cases if case.id in left_out)
    if saved.finished or saved.shard or saved.adaptive or not missing:
        return saved
    trials = dict.fromkeys((case.id for case in missing), max(saved.planned.values(), default=1))
    return replace(
        saved, cases=saved.cases + missing, planned=saved.planned | trials, left_out=fresh.left_out
    )


def _edited_code(saved: Run, config: Config, *, mended: bool) -> list[str]:
    """The config and what it names are compared part by part, and an edited grader grades all again."""
    if not (saved.setup and agent_for(saved, config, RunOptions()).runs_from_folder):
        return []
    graders = set(code_files(config, grader_specs(saved.cases)))
    return changed_since(
        saved, config, but=[*config.inputs, *graders.difference(code_files(config) * (not mended))]
    )


def _check_resumable(saved: Run, fresh: Run, edited_code: Sequence[str]) -> None:
    path = saved.path or saved.name
    if saved.setup is None:
        raise FileError(path, "was imported, so evalkit cannot add trials to it. Drop --resume.")
    changed = differences(saved, fresh)
    if saved.shard != fresh.shard:
        changed.append("shard")
    elif edited := _changed_cases(saved, fresh):
        changed.append(f"cases ({listing(edited, most=4)})")
    if edited_code:
        changed.append(f"the agent's files ({listing(edited_code, most=4)})")
    if changed:
        raise FileError(
            path,
            f"cannot be resumed, since these have changed: {', '.join(changed)}. "
            "Change them back, or start a new run without --resume.",
        )
    if saved.setup.edits is None and commits_differ(saved, fresh):  # a file of format 1 or 2
        log.warning("%s began at another commit. Start a new run if the agent's code has changed.", path)
    if not saved.adaptive and saved.planned != fresh.planned:
        log.info(
            "%s keeps the %d trials a case that it began with.", path, max(saved.planned.values(), default=0)
        )


def check_same_base(saved: Run, now: Run) -> None:
    """`now` is the base's side as it has just been built."""
    assert saved.base
    before = replace(now, model=saved.base.model, setup=saved.base.setup)
    if changed := differences(before, now) + ["commit"] * (saved.base.setup.commit != setup_of(now).commit):
        raise FileError(
            saved.path or saved.name,
            f"was begun against the base '{one_line(saved.base.ref, 80)}', and this base differs from that "
            f"in its {listing(changed)}. Name the same one, or start a new run without --resume.",
        )


def _changed_cases(saved: Run, fresh: Run) -> list[str]:
    """Compared as JSON, since Python holds `true` equal to 1 and a grader does not."""
    before, now = (
        {case.id: digest(asdict(replace(case, suite=()))) for case in run.cases} for run in (saved, fresh)
    )
    return [case for case in before | now if before.get(case) != now.get(case)]


def differences(one: Run, other: Run) -> list[str]:
    """What differs in how the agent was asked or graded, by name. The cases are left to the caller."""
    named = {
        "model": (one.model, other.model),
        "suite name": (one.suite_name, other.suite_name),
        "filter": (one.filter, other.filter),
    }
    found = [f"{name} ({listing([a or 'none', b or 'none'])})" for name, (a, b) in named.items() if a != b]
    for part in _SETUP_PARTS:
        if getattr(one.setup, part, None) != getattr(other.setup, part, None):
            found.append("system prompt" if part == "system" else part)
    if one.filter == other.filter and one.chosen != other.chosen:
        found.append("chosen cases")
    # A run that an earlier release began says nothing of its yardstick.
    if one.graded_by and other.graded_by:
        parts = one.graded_by | other.graded_by
        found += [
            one_line(part, 80) for part in parts if one.graded_by.get(part) != other.graded_by.get(part)
        ]
    if any(other.scores.get(name, score).range != score.range for name, score in one.scores.items()):
        found.append("a score's range")
    return found


def commits_differ(one: Run, other: Run) -> bool:
    commits = {run.setup and run.setup.commit for run in (one, other)}
    return len(commits - {None}) > 1
