"""Draws trials of any version of the agent for a search, within its limit, and saves each for a resume."""

import hashlib
import re
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from evalkit.analysis.blame.questions import Question
from evalkit.core.errors import EvalkitError, SetupError
from evalkit.core.faults import TIMED_OUT
from evalkit.core.plaintext import count
from evalkit.core.trials import Trial
from evalkit.results.run_file import read_run
from evalkit.runner.drawing import Drawing
from evalkit.runner.ledger import Draw
from evalkit.runner.progress import Progress
from evalkit.runner.trees import Source, Unbuildable
from evalkit.runner.variants import open_variant

Ask = tuple[str, bool]
"""A case's id, and whether to put it in other words."""

_MOST_OPEN = 6
_OUTAGE = 12
"""Errors in a row that show that nothing answers."""


class Variants:
    """Each variant has a run file in `folder`. The trials that it holds already are used before new ones.

    `ends` are the `old` version and the `new`.
    """

    def __init__(
        self, drawing: Drawing, folder: Path, ends: Mapping[str, Source], question: Question, limit: int
    ) -> None:
        self._ends, self._limit, self.calls = ends, limit, 0
        self.outage: str | None = None
        """What the last error said, if nothing answers."""
        self.passed_over: dict[str, str] = {}
        """Why each variant that does not run does not, by its name."""
        self._drawing, self._model = drawing, question.model
        self.folder, self.scrubber = folder, drawing.scrubber
        self._cases = {case.id: case for case in drawing.run.cases}
        self._saved: dict[Path, defaultdict[Ask, deque[Trial]]] = {}
        self._given: defaultdict[Path, list[Trial]] = defaultdict(list)
        self._open: dict[Path, int] = {}
        self._faults = set(map(_fault, question.failed.trials if question.failed else ()))
        self._errors = 0

    def calls_left(self) -> int:
        return 0 if self.outage else max(self._limit - self.calls, 0)

    @property
    def stop(self) -> Literal["outage", "limit"] | None:
        """Why no more can be drawn."""
        return "outage" if self.outage else None if self.calls_left() else "limit"

    def draw_end(self, end: str, asks: Sequence[Ask]) -> list[Trial]:
        return self.draw(self._ends[end], f"the {end} version", asks) or []

    def draw(self, source: Source, name: str, asks: Sequence[Ask]) -> list[Trial] | None:
        """A trial for each ask, as far as the limit goes. None if the variant does not run.

        A crash that neither end has is a sign of that, and is no failure: a hunk may use a name that another
        defines, and a command has no import at which to fail.
        """
        end = next((end for end in self._ends if self._ends[end] == source), None)
        try:
            trials = self._trials(source, name, asks[: self.calls_left()])
            if end:
                self._faults.update(map(_fault, trials))
            elif crashed := list(filter(self._is_foreign, trials)):
                self.draw_end("new", [(crashed[0].case, False)])
            given = self._given[self._file(source)]
            foreign = list(filter(self._is_foreign, given))
            if 2 * len(foreign) > len(given):
                raise Unbuildable(f"{foreign[-1].reason}\n{foreign[-1].detail or ''}")
        except (Unbuildable, SetupError) as error:
            said = self.scrubber.message(str(error), 4000)
            if end:
                other = (
                    "Otherwise name a later commit with --since." if end == "old" else "Otherwise mend it."
                )
                cure = f"If it lacks git-ignored files, name them in `share`. {other}"
                raise EvalkitError(f"the {end} version cannot be run. {cure}\n{said}") from None
            if isinstance(error, SetupError):  # a spent quota would stop the old version too
                self.draw_end("old", asks[:1])
            self.passed_over[name] = said
            return None
        return [replace(trial, outcome="error") if trial in foreign else trial for trial in trials]

    def _is_foreign(self, trial: Trial) -> bool:
        return _fault(trial) not in (None, *self._faults)

    def _file(self, source: Source) -> Path:
        whole = repr((source.commit, sorted(source.files.items()))).encode(errors="backslashreplace")
        return self.folder / f"{source.commit[:8]}-{hashlib.sha256(whole).hexdigest()[:10]}.jsonl"

    def _trials(self, source: Source, name: str, asks: Sequence[Ask]) -> list[Trial]:
        file = self._file(source)
        if file not in self._saved:
            so_far = count(self.calls, "call")
            Progress(shown=self._drawing.options.progress).say(f"Trying {name} ({so_far} so far).")
            self._saved[file] = defaultdict(deque)
            for trial in read_run(file).trials if file.exists() else ():
                if trial.outcome != "error":
                    self._saved[file][trial.case, trial.wording is not None].append(trial)
        saved = [self._saved[file][ask].popleft() if self._saved[file][ask] else ask for ask in asks]
        trials = [one for one in saved if isinstance(one, Trial)]
        if wanted := [one for one in saved if not isinstance(one, Trial)]:
            side = self._side(source, file)
            draws = [Draw(self._cases[case], side=side, reworded=reworded) for case, reworded in wanted]
            for trial in self._drawing.round(draws):
                trials.append(self._noted(trial))
        self.calls += len(trials)
        self._given[file] += trials
        return trials

    def _noted(self, trial: Trial) -> Trial:
        if trial.outcome == "error" and trial.reason == TIMED_OUT and TIMED_OUT in self._faults:
            return replace(trial, outcome="fail")  # the fall is a hang
        self._errors = self._errors + 1 if trial.outcome == "error" else 0
        if self._errors >= _OUTAGE:
            self.outage = self.outage or trial.detail or trial.reason
        return trial

    def _side(self, source: Source, file: Path) -> int:
        """Each open one holds a copy of the project and a process, so the one least lately used is closed."""
        side = self._open.pop(file, None)
        if side is None:
            if len(self._open) >= _MOST_OPEN:
                self._drawing.close_side(self._open.pop(next(iter(self._open))))
            side = open_variant(self._drawing, source, file, model=self._model)
        self._open[file] = side
        return side


def _fault(trial: Trial) -> str | None:
    """How the agent crashed or hung, if it did. A command's exit code says little, so its error is added."""
    if trial.outcome != "fail" or not (trial.reason or "").startswith(("crashed", TIMED_OUT)):
        return None
    return " ".join([trial.reason or "", *re.findall(r"\b[A-Z]\w+Error\b", trial.detail or "")[-1:]])
