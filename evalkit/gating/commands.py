"""The commands that a verdict suggests. Each carries the flags that the verdict was reached with."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evalkit.core.history import History, Night
from evalkit.core.runs import Run
from evalkit.gating.requests import Request

_ONLY_HISTORY = ("record", "method", "baseline_model", "base")
_ONLY_COLUMNS = ("model", "trials")
_MOST_CASES = 8
_INTENDED = "intended change"


@dataclass(frozen=True, slots=True)
class Commands:
    """Each is quoted for a sentence. None stands for one that cannot be run on this run."""

    run: Run
    past: History
    request: Request

    def report(self, *, recorded: bool) -> str | None:
        run, request = self.run, self.request
        if run.path is None:
            return None
        without = ["record", *["base"] * request.drawn]  # a run that `check` drew holds its base
        flags = [*request.arguments("judging", "limits", without=without), *run.read_with]
        if self.past.night_of(run) and not recorded:  # `report` would show the stored verdict
            return _command("gate", _file(run.path), *flags, "--report", "report.html")
        return _command("report", _file(run.path), *flags)

    def resume(self) -> str | None:
        run, request = self.run, self.request
        if run.path is None or run.imported_from or not (request.drawn or request.model):
            return None
        start = ["--resume", "--out", _file(run.path), *self._model]
        if self._was_checked:
            flags = request.arguments("judging", "limits", "agent", without=["model"])
            return _command("check", *start, *flags)
        return _command("run", *start, *request.arguments("agent", without=_ONLY_COLUMNS))

    def check(self, *choice: str) -> str:
        flags = self.request.arguments("judging", "limits", "agent", without=["record"])
        if self.run.base and self.request.judging.base is None:  # the run was opened again, by `report`
            flags += ["--base", self.run.base.ref]
        return _command("check", *choice, *flags)

    def recheck(self, cases: Sequence[str] = ()) -> str | None:
        """Of these cases, or else of those that failed a trial."""
        if self.run.path is None or not self._was_checked:
            return None
        if cases:
            return self.check(*(word for case in cases[:_MOST_CASES] for word in ("--case", case)))
        return self.check("--failed", _file(self.run.path)) if self.run.fails else None

    def blame(self, *more: str) -> str | None:
        """`more` is for a search that has begun, which with `--since` needs no run."""
        run = self.run
        can_search = run.path and run.setup and run.setup.commit and not run.imported_from
        if not more and (self.request.searched or not can_search):
            return None
        flags = self.request.arguments("judging", "limits", "agent", without=(*_ONLY_HISTORY, "trials"))
        return _command("blame", *([_file(run.path)] if run.path else []), *flags, *more)

    def record(self, runs: int = 5, *, restart: bool = False) -> str:
        """For another tool's results, RUN stands for the files that the reader has yet to make."""
        run, request = self.run, self.request
        if run.imported_from == "pytest":
            given = [*self._history_flags, *self._model]
            pairs = zip(given[::2], given[1::2], strict=True)
            flags = [f"--evalkit{flag[1:]}={value}" for flag, value in pairs]
            return _command("--evalkit-record", *flags, program="pytest")
        if run.imported_from:
            reading = list(run.read_with)
            if "--time" in reading:  # it is this run's alone
                del reading[(at := reading.index("--time")) : at + 2]
            return _command("gate", "RUN..." if runs > 1 else "RUN", "--record", *self._limits, *reading)
        flags = request.arguments("judging", "limits", "agent", without=(*_ONLY_HISTORY, "model"))
        afresh = ["--restart", _INTENDED] * restart
        return _command("baseline", "--runs", str(runs), *afresh, *self._model, *flags)

    def accept(self) -> str:
        file = _file(self.run.path) if self.run.path else "RUN"
        return _command("accept", file, "--why", _INTENDED, *self._limits, *self.run.read_with)

    def history(self) -> str:
        model = self.request.judging.baseline_model or self.run.model
        newest = self.past.nights[-1].model if self.past.nights else model
        return _command("history", *["--model", model] * (model != newest), *self._history_flags)

    def exclude(self, night: Night) -> str:
        name = self.past.shortest_name(night)
        return _command("history", "--exclude", name, "--why", "outlying night", *self._history_flags)

    def how_to_record(self) -> str:
        record = f"To begin a history, record three or more runs of main with {self.record()}."
        return record + " Or add `--base` and a branch's name, which needs no history." * self._was_checked

    def how_to_regrade(self) -> str:
        flags = self.request.arguments("agent", without=_ONLY_COLUMNS)
        regrade = _command("regrade", "RUN", "--out", "FILE", *flags)
        record = _command("gate", "FILE...", "--record", *self._limits)
        return f"Grade main's saved runs the new way with {regrade}, and record them with {record}."

    def how_to_compare(self, base: Run) -> str:
        if self.run.base is None and base.path and self.run.path:
            return f"Review the upgrade with {_command('compare', _file(base.path), _file(self.run.path))}."
        flags = self.request.arguments("agent", without=["model"])
        runs = (
            _command("run", "--model", model, "--out", file, *flags)
            for model, file in ((base.model, "runs/old.jsonl"), (self.run.model, "runs/new.jsonl"))
        )
        review = _command("compare", "runs/old.jsonl", "runs/new.jsonl", "--report", "upgrade.html")
        return f"Run each model, with {' and '.join(runs)}. Then review the upgrade with {review}."

    @property
    def _was_checked(self) -> bool:
        return self.request.drawn or (self.run.adaptive and not self.run.imported_from)

    @property
    def _history_flags(self) -> list[str]:
        return self.request.arguments("judging", without=_ONLY_HISTORY)

    @property
    def _limits(self) -> list[str]:
        return self.request.arguments("judging", "limits", without=_ONLY_HISTORY)

    @property
    def _model(self) -> list[str]:
        given = self.request.agent.model or self.run.model != self.request.model
        return ["--model", self.run.model] if given else []


def _file(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _command(*words: str, program: str = "evalkit") -> str:
    return f"`{shlex.join([program, *words])}`"
