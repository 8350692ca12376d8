"""Shows how a run is going, on standard error: a bar on a terminal, a few plain lines anywhere else."""

import sys
import time
from collections import Counter
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from evalkit.core.plaintext import inert
from evalkit.core.trials import Outcome

if TYPE_CHECKING:
    import rich.progress

_LINES = 10
_QUIET_SECONDS = 2.0
"""The least time between two plain lines, so that a quick run prints none."""


class Progress(ExitStack):
    def __init__(self, *, shown: bool) -> None:
        super().__init__()
        self._shown = shown
        self._bar: rich.progress.Progress | None = None
        self._outcomes: Counter[Outcome | None] = Counter()
        self._total = self._done = self._done_at_line = 0
        self._line_at = time.monotonic()

    def __enter__(self) -> Self:
        if self._shown and sys.stderr.isatty():
            self._bar = self.enter_context(_bar())
        return self

    def say(self, text: str) -> None:
        if self._shown:
            print(inert(text), file=sys.stderr, flush=True)

    def expect(self, trials: int) -> None:
        self._total += trials
        self._show()

    def advance(self, outcome: Outcome | None) -> None:
        self._outcomes[outcome] += 1
        self._done += 1
        self._show()

    def _show(self) -> None:
        if self._bar:
            self._bar.update(
                self._bar.task_ids[0], total=self._total, completed=self._done, counts=self._counts()
            )
        elif self._line_is_due():
            self._line_at, self._done_at_line = time.monotonic(), self._done
            self.say(f"{self._done:,}/{self._total:,} trials: {self._counts()}")

    def _line_is_due(self) -> bool:
        far_enough = self._done < self._total <= (self._done - self._done_at_line) * _LINES
        return far_enough and time.monotonic() - self._line_at >= _QUIET_SECONDS

    def _counts(self) -> str:
        passes, fails, errors = self._outcomes["pass"], self._outcomes["fail"], self._outcomes["error"]
        scored = f", {self._outcomes[None]:,} scored" if self._outcomes[None] else ""
        return f"{passes:,} passed, {fails:,} failed, {errors:,} errored{scored}"


def _bar() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(bar_width=24),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[counts]}"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", total=None, counts="")
    return bar
