"""The commands that a verdict suggests. Each carries the flags that the verdict was reached with."""

import shlex
from pathlib import Path

from evalkit.core.history import Night
from evalkit.core.plaintext import one_line
from evalkit.gating.recording import shortest_name
from evalkit.gating.verdicts import Verdict

_ONLY_HISTORY = ("record", "method", "baseline_model", "base")
_ONLY_COLUMNS = ("model", "trials")
_MOST_CASES = 8
_INTENDED = "intended change"


def report(verdict: Verdict) -> str | None:
    """None for a run that has no file of its own."""
    run, request = verdict.run, verdict.request
    if run.path is None:
        return None
    without = ["record", *["base"] * request.drawn]  # a run that `check` drew holds its base
    flags = [*request.arguments("judging", "limits", without=without), *run.read_with]
    if verdict.history.night_of(run) and not verdict.recorded:  # `report` would show the stored verdict
        return _command("gate", _file(run.path), *flags, "--report", "report.html")
    return _command("report", _file(run.path), *flags)


def resume(verdict: Verdict) -> str | None:
    run, request = verdict.run, verdict.request
    if run.path is None or run.imported_from or not (request.drawn or request.model):
        return None
    start = ["--resume", "--out", _file(run.path), *_model(verdict)]
    if request.drawn or run.adaptive:
        return _command("check", *start, *request.arguments("judging", "limits", "agent", without=["model"]))
    return _command("run", *start, *request.arguments("agent", without=_ONLY_COLUMNS))


def rerun_failed(verdict: Verdict) -> str | None:
    run = verdict.run
    if run.path is None or not verdict.request.drawn:
        return None
    flags = verdict.request.arguments("judging", "limits", "agent", without=["record"])
    if "score" in verdict.reasons:  # a score can fall with no trial failing
        chosen = [word for case in verdict.blamed[:_MOST_CASES] for word in ("--case", case)]
        return _command("check", *chosen, *flags) if chosen else None
    return _command("check", "--failed", _file(run.path), *flags) if run.fails else None


def record(verdict: Verdict, runs: int = 5, *, restart: bool = False) -> str:
    """For another tool's results, RUN stands for the files that the reader has yet to make."""
    request = verdict.request
    if verdict.run.imported_from == "pytest":
        given = [*request.arguments("judging", without=_ONLY_HISTORY), *_model(verdict)]
        flags = [f"--evalkit{flag[1:]}={value}" for flag, value in zip(given[::2], given[1::2], strict=True)]
        return _command("--evalkit-record", *flags, program="pytest")
    if verdict.run.imported_from:
        reading = list(verdict.run.read_with)
        if "--time" in reading:  # it is this run's alone
            del reading[(at := reading.index("--time")) : at + 2]
        flags = [*request.arguments("judging", "limits", without=_ONLY_HISTORY), *reading]
        return _command("gate", "RUN..." if runs > 1 else "RUN", "--record", *flags)
    flags = request.arguments("judging", "limits", "agent", without=(*_ONLY_HISTORY, "model"))
    return _command(
        "baseline", "--runs", str(runs), *["--restart", _INTENDED] * restart, *_model(verdict), *flags
    )


def regrade(verdict: Verdict) -> tuple[str, str]:
    """The command that grades a night's run again, and the one that records the result."""
    request = verdict.request
    flags = request.arguments("judging", "limits", without=_ONLY_HISTORY)
    return (
        _command("regrade", "RUN", "--out", "FILE", *request.arguments("agent", without=_ONLY_COLUMNS)),
        _command("gate", "FILE...", "--record", *flags),
    )


def check(verdict: Verdict) -> str:
    flags = verdict.request.arguments("judging", "limits", "agent", without=["record"])
    return _command("check", *flags)


def accept(verdict: Verdict) -> str:
    path = verdict.run.path
    flags = [*verdict.request.arguments("judging", "limits", without=_ONLY_HISTORY), *verdict.run.read_with]
    return _command("accept", _file(path) if path else "RUN", "--why", _INTENDED, *flags)


def compare(old: Path, new: Path) -> str:
    return _command("compare", _file(old), _file(new))


def history(verdict: Verdict) -> str:
    model = verdict.baseline_model or verdict.run.model
    newest = verdict.history.nights[-1].model if verdict.history.nights else model
    return _command("history", *["--model", model] * (model != newest), *_history_flags(verdict))


def exclude(verdict: Verdict, night: Night) -> str:
    name = shortest_name(night, verdict.history)
    return _command("history", "--exclude", name, "--why", "outlying night", *_history_flags(verdict))


def _history_flags(verdict: Verdict) -> list[str]:
    return verdict.request.arguments("judging", without=_ONLY_HISTORY)


def _model(verdict: Verdict) -> list[str]:
    model, request = verdict.run.model, verdict.request
    return ["--model", model] if request.agent.model or model != request.model else []


def _file(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _command(*words: str, program: str = "evalkit") -> str:
    return f"`{one_line(shlex.join([program, *words]))}`"
