"""The `command` provider: the user's own program, in any language, run once for each turn."""

import json
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from evalkit.core import limits
from evalkit.core.cases import Case
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import Misbehaved, TimedOut, sort_logged, too_large
from evalkit.core.trials import Reply
from evalkit.runner.providers.agent import Agent, Provider
from evalkit.runner.providers.answers import read_output
from evalkit.runner.providers.processes import Processes, ended
from evalkit.runner.providers.wire import Json

_OUTAGE = 75
"""EX_TEMPFAIL, of sysexits.h."""


class CommandAgent(Agent):
    @property
    def runs_from_folder(self) -> bool:
        return True

    @property
    def destination(self) -> str:
        return self.setup.target or "the command"

    def check(self, *, dry: bool) -> None:
        if not self.config.command:
            raise SetupError(
                'The `command` provider needs a `command`, as in command = ["node", "agent.js"].'
            )

    def request(self, case: Case) -> Json:
        return self.as_json(case, 0)

    @asynccontextmanager
    async def open(self, root: Path) -> AsyncIterator[Provider]:
        name, *words = self.config.command or ()
        with Processes(root, self.environment, keeps_output=True) as processes:
            sought = str(processes.folder / name) if "/" in name or os.sep in name else name
            if not (program := shutil.which(sought, path=processes.environment.get("PATH"))):
                raise SetupError(
                    f"`command` starts with '{name}', which is no program that can be run. "
                    "Install it, or have `setup` build it. Give each word of the command its own quotes."
                )
            yield _Command(self, processes, [program, *words])


@dataclass(frozen=True, slots=True)
class _Command:
    agent: Agent
    processes: Processes
    words: list[str]

    async def answer(self, case: Case, index: int) -> Reply:
        given, seconds = json.dumps(self.agent.as_json(case, index)) + "\n", self.agent.config.timeout
        try:
            async with self.processes.running(self.words, given.encode()) as child:
                if not await ended(child.exited, seconds):
                    raise TimedOut(f"no answer in {seconds:g} s")
        except OSError as error:
            cure = "Check that it is a program or opens with #!, and that `concurrency` is not too high."
            raise SetupError(f"{self.words[0]} cannot be started ({error.strerror}). {cure}") from None
        if len(child.output) > limits.REPLY_BYTES:
            raise too_large()
        if child.code == _OUTAGE:  # its words may tell of a rate limit, which slows the whole run
            fault = sort_logged("", child.last_words)
            raise fault if isinstance(fault, ProviderError) else ProviderError(child.last_words)
        if child.code:
            raise Misbehaved(f"crashed: {child.ending}", child.last_words)
        return read_output(child.output.decode("utf-8-sig", errors="replace"), case)
