"""The `command` provider: the user's own program, in any language, run once for each turn."""

import json
import os
import shlex
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from evalkit.core import limits
from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import Misbehaved, TimedOut, sort_logged, too_large
from evalkit.core.trials import Reply
from evalkit.runner.providers.access import scrubber_of
from evalkit.runner.providers.agent import Agent, Provider
from evalkit.runner.providers.answers import read_output
from evalkit.runner.providers.processes import Processes, ended
from evalkit.runner.providers.wire import Json

_OUTAGE = 75
"""EX_TEMPFAIL, of sysexits.h."""


class CommandAgent(Agent):
    @staticmethod
    def target_of(config: Config) -> str:
        return scrubber_of(("", config)).text(shlex.join(config.command or ()))

    def check(self, *, dry: bool) -> None:
        if not self.config.command:
            raise SetupError(
                'The `command` provider needs a `command`, as in command = ["node", "agent.js"].'
            )

    def request(self, case: Case) -> Json:
        return self.as_json(case, 0)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Provider]:
        name, *words = self.config.command or ()
        with Processes(self.config.folder, self.environment, self.scrubber) as processes:
            sought = str(processes.folder / name) if "/" in name or os.sep in name else name
            if not (program := shutil.which(sought, path=processes.environment.get("PATH"))):
                raise SetupError(
                    f"`command` starts with '{name}', which is no program that can be run. "
                    "Install it, or have `setup` build it. Give each word of the command its own quotes."
                )
            yield partial(self._answer, processes, [program, *words])

    async def _answer(self, processes: Processes, words: list[str], case: Case, index: int) -> Reply:
        given, seconds = json.dumps(self.as_json(case, index)) + "\n", self.config.timeout
        try:
            async with processes.running(words, given.encode()) as child:
                if not await ended(child.exited, seconds):
                    raise TimedOut(f"no answer in {seconds:g} s")
        except OSError as error:
            cure = "Check that it is a program or opens with #!, and that `concurrency` is not too high."
            raise SetupError(f"{words[0]} cannot be started ({error.strerror}). {cure}") from None
        if len(child.output) > limits.REPLY_BYTES:
            raise too_large()
        if child.code == _OUTAGE:  # its words may tell of a rate limit, which slows the whole run
            fault = sort_logged("", child.last_words)
            raise fault if isinstance(fault, ProviderError) else ProviderError(child.last_words)
        if child.code:
            raise Misbehaved(f"crashed: {child.ending}", child.last_words)
        return read_output(child.output.decode("utf-8-sig", errors="replace"), case)
