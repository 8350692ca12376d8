"""Adds nights, restarts, exclusions and acceptances to a history, under its lock."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from evalkit.core import bundled
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import Exclusion, History, Night, Restart, changed_parts, is_in_the_future
from evalkit.core.measurements import Measurements
from evalkit.core.panel import Panel
from evalkit.core.plaintext import listing, one_line
from evalkit.core.reading import suggest
from evalkit.core.runs import Run
from evalkit.gating.judge import control_for, judge
from evalkit.gating.options import GateOptions
from evalkit.gating.requests import Request
from evalkit.gating.verdicts import Verdict
from evalkit.results import history_file
from evalkit.results.ids import with_known_ids
from evalkit.results.loading import ConfigSource, StrPath, settle
from evalkit.results.replies import keep_replies

log = logging.getLogger(__name__)


def record(
    runs: Sequence[Run], path: Path, config: Config, options: GateOptions, request: Request
) -> list[Verdict]:
    """Judge each run against the nights before it, and append them all, or none if one is refused."""
    verdicts, added = [], []
    with history_file.locked(path) as history:
        for run in runs:
            check_recordable(run, history)
            verdict = stored_verdict(run, history, request)
            if verdict is None:
                revision = _revision(run, history)
                verdict = judge(control_for(run, history, config.thresholds, options, request))
                added.append((verdict.run, replace(night_of(verdict), revision=revision)))
                history = history_file.extended(history, [added[-1][1]])
            verdicts.append(verdict)
        history_file.append(path, [night for _, night in added])
        if config.commit_replies:
            for run, _ in added:
                keep_replies(run, history)
    return verdicts


def path_of(history: History) -> Path:
    """The file to record into."""
    if history.path is None:
        raise EvalkitError("this history has no file to record into. Pass a path as `history`.")
    return history.path


def check_recordable(run: Run, history: History) -> None:
    """Refuse a run that is no whole night of this history. Call it before paying for the run."""
    name = one_line(run.name, 80)
    if run.filter:
        flags = "--case and --failed" if run.chosen else "--filter"
        raise EvalkitError(
            f"run '{name}' is filtered to '{one_line(run.filter, 80)}', and a history holds whole runs. "
            f"Leave out {flags}, or leave out --record."
        )
    if run.shard and run.shard[1] > 1:
        raise EvalkitError(
            f"run '{name}' is shard {run.shard[0]} of {run.shard[1]}, and a history holds whole runs. "
            "Join the shards with `evalkit merge`, and record the result."
        )
    check_belongs(run, history)


def check_belongs(run: Run, history: History) -> None:
    """Refuse a run from the future, or of another suite."""
    name = one_line(run.name, 80)
    if is_in_the_future(run):
        raise EvalkitError(
            f"run '{name}' is dated {run.time:%Y-%m-%d}, which is in the future, so no run could be judged "
            "by it. Correct the clock or the date in its file; for another tool's log, pass --time."
        )
    others = sorted({night.suite_name for night in history.nights if night.suite_name} - {run.suite_name})
    if run.suite_name and others:
        raise FileError(
            history.path or "the history",
            f"is the history of the suite '{listing(others)}', and run '{name}' is of "
            f"'{one_line(run.suite_name, 80)}'. "
            "Give each suite its own history, or correct `name` in the config.",
        )


def restart(path: Path, model: str, reason: str, *, time: datetime) -> Restart:
    """Set the model's nights from before `time` aside."""
    entry = Restart(time=time, model=model, reason=reason)
    with history_file.locked(path):
        history_file.append(path, [entry])
    return entry


def exclude_night(path: Path, run_name: str, reason: str) -> Exclusion:
    """Set one night aside. Where nights share a name, `NAME@TIME` or `MODEL/NAME` tells them apart."""
    reason = required_reason(reason, "--why")
    if not path.exists():
        raise FileError(path, "no such file. Check the path.")
    with history_file.locked(path) as history:
        night = _night_named(run_name, history, path)
        entry = Exclusion(time=night.time, model=night.model, run=night.run, reason=reason)
        if night.identity not in {exclusion.identity for exclusion in history.exclusions}:
            history_file.append(path, [entry])
    return entry


def _revision(run: Run, history: History) -> int:
    """A run may replace its own night if it is regraded, or is resumed after a night that missed evidence."""
    night = history.night_of(run)
    if night is None:
        return 0
    if _is_regraded(run, night):
        log.info("%s is graded anew, and takes the place of its night.", one_line(run.name, 80))
        return night.revision + 1
    if night.conclusive or sum(run.tally.answered_by_case) <= sum(night.cases.answered_by_case):
        raise FileError(
            history.path or "the history",
            f"already holds a run '{one_line(run.name, 80)}' of this model and time, with other results. "
            "Give this one its own name or time.",
        )
    return night.revision


def _is_regraded(run: Run, night: Night) -> bool:
    """Another tool's log shows it only by its yardstick. `regrade` may change the cases or add scores too."""
    if not run.regraded:
        return bool(changed_parts(night.graded_by, run.graded_by))
    scores = Measurements.for_night(run, {}).scores
    return (night.graded_by, night.cases, night.measurements.scores) != (run.graded_by, run.tally, scores)


def required_reason(reason: str, flag: str) -> str:
    if not reason.strip():
        raise EvalkitError(f"{flag} needs a reason, which the history keeps for whoever reads it next.")
    return reason.strip()


def _night_named(name: str, history: History, path: Path) -> Night:
    found = [night for night in history.nights if name in night.names]
    if len(found) == 1:
        return found[0]
    if found:
        distinct = [history.shortest_name(night) for night in found[:9]]
        raise FileError(
            path, f"has {len(found)} nights of that name. Name one of: {listing(distinct, most=9)}."
        )
    newest = {night.run for night in history.nights[-10:]}
    cure = one_line(suggest(name, newest), 400) if newest else "It has no nights yet."
    raise FileError(path, f"has no night named '{one_line(name, 80)}'. {cure}")


def night_of(verdict: Verdict) -> Night:
    run = verdict.run
    return Night(
        time=run.time,
        run=run.name,
        model=run.model,
        verdict=verdict.verdict,
        reasons=verdict.reasons,
        rate=run.rate,
        conclusive=verdict.enters_baseline,
        method=verdict.method,
        baseline=verdict.baseline,
        thresholds=verdict.thresholds,
        baseline_model=verdict.baseline_model,
        suite_name=run.suite_name,
        served_model=run.served_model,
        setup=run.setup.summary() if run.setup else {},
        graded_by=run.graded_by,
        version=bundled.version(),
        critical=tuple(case.id for case in run.cases if case.critical),
        cases=run.tally,
        measurements=Measurements.for_night(run, verdict.thresholds.scores),
    )


def stored_verdict(run: Run, history: History, request: Request) -> Verdict | None:
    """The verdict that these very trials were recorded with, whatever has changed since."""
    night = history.night_of(run)
    if night is None or _is_regraded(run, night):
        return None
    both = Panel.of_counts((run := with_known_ids(run, [night.cases])).tally, night.cases)
    counts = both.passes, both.fails, both.errors
    if len(night.cases.ids) != len(run.cases) or any((ours != theirs).any() for ours, theirs in counts):
        return None
    options = GateOptions(method=night.method, baseline_model=night.baseline_model, record=True)
    limits = replace(night.thresholds, strict=night.thresholds.strict or "collapsed" in night.reasons)
    details = judge(control_for(run, history, limits, options, request))
    grounds = tuple(reason for reason in details.grounds if reason.code in night.reasons)
    return replace(
        details, verdict=night.verdict, reasons=night.reasons, grounds=grounds, baseline=night.baseline
    )


def exclude(run: str, *, why: str, history: StrPath | None = None, config: ConfigSource = None) -> Exclusion:
    """Set one night aside from every later verdict, by appending a line to the history.

    Args:
        run: The night's name. Where nights share a name, the error says how to tell them apart.
        why: The reason, which the history keeps.
        history: The history's path; by default the config's.
        config: Gives the history's path.
    """
    return exclude_night(settle(config).history if history is None else Path(history), run, why)
