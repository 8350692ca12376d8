"""The `python` provider: the user's own agent, called in this process or on an executor's worker."""

import asyncio
import copy
import inspect
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import Fault, Misbehaved, TimedOut, sort_exception
from evalkit.core.secrets import Scrubber
from evalkit.core.threads import DaemonThreads, Raised, call_user
from evalkit.core.user_code import enter_working_folder, forget_edited, load_function
from evalkit.runner.providers.agent import Agent, Context, Provider, Timed
from evalkit.runner.providers.answers import as_reply

_WORKER_START_SECONDS = 300

_loading = threading.Lock()


@dataclass(frozen=True, slots=True, kw_only=True)
class _Target:
    """All that a worker needs to find and call the function."""

    spec: str
    folders: tuple[Path, ...]
    timeout: float
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Has each run look the function up afresh."""


class Answer(NamedTuple):
    outcome: Timed | Fault
    keys: tuple[str, ...] = ()
    """Those that the reply echoes. The agent may have loaded them itself, and in another process."""


class PythonAgent(Agent):
    in_process = True

    @staticmethod
    def target_of(config: Config) -> str | None:
        return config.target

    @property
    def _loads_later(self) -> bool:
        """A heavy agent may be installed only on the workers, and `setup` may install what it imports."""
        return bool(self.options.executor or self.config.setup)

    def check(self, *, dry: bool) -> None:
        if not self.setup.target:
            raise SetupError('The `python` provider needs a `target`, as in target = "agent:answer".')
        if not self._loads_later:
            load_function(self.setup.target, self.config.folders)

    def heeds_model(self) -> bool:
        return self._loads_later or bool(
            _context_parameter(load_function(self.destination, self.config.folders))
        )

    def open(self) -> AbstractAsyncContextManager[Provider]:
        folders = tuple(dict.fromkeys(folder.resolve() for folder in self.config.folders))
        target = _Target(spec=self.destination, folders=folders, timeout=self.config.timeout)
        return nullcontext(partial(self._answer, target))

    async def _answer(self, target: _Target, case: Case, index: int) -> Timed:
        outcome, keys = await self._submit(target, *self.arguments(case, index))
        if isinstance(outcome, Exception):
            raise outcome
        if keys:
            self.scrubber.add(keys)
        return outcome

    async def _submit(self, target: _Target, case: Case, context: Context) -> Answer:
        executor = self.options.executor or DaemonThreads()
        try:
            future = executor.submit(ask, target, case, context, uuid.uuid4().hex)
            # A worker times the agent itself, so that waiting in line costs a trial nothing. This limit, the
            # longest that the line could take on a single worker, is for an executor that has none alive.
            async with asyncio.timeout(target.timeout * self.config.concurrency + _WORKER_START_SECONDS):
                return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ProviderError("the executor cancelled the trial") from None
        except SetupError:
            raise
        except (BrokenExecutor, RuntimeError) as error:
            cure = "Resume the run with a new one."
            raise SetupError(f"The executor takes no more work ({error}). {cure}") from None
        except Exception as error:
            raise ProviderError(f"the executor lost the trial ({type(error).__name__}: {error})") from None


def ask(target: _Target, case: Case, context: Context, attempt: str) -> Answer:
    """One attempt, which ends in time whatever the agent does.

    Args:
        attempt: Unique, since Dask would otherwise answer equal calls from its cache.
    """
    try:
        with _loading:
            call = _load(target)
    except SetupError as error:
        return Answer(SetupError(Scrubber().text(str(error))))
    try:
        began = time.perf_counter()
        # Copies, since an agent may well append to the messages.
        answer = call_user(
            lambda: call(*copy.deepcopy((case, context))), target.timeout, case.id, "the agent"
        )
        if isinstance(answer, Raised):
            return Answer(sort_exception(answer.error))
        seconds, reply = time.perf_counter() - began, as_reply(answer, case)
    except TimeoutError:
        return Answer(TimedOut(f"no answer in {target.timeout:g} s"))
    except Misbehaved as fault:
        return Answer(Misbehaved(fault.reason, Scrubber().text(fault.detail)))
    return Answer(Timed(reply, seconds), tuple(Scrubber().found_in(reply)))


def _context_parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    """One named `context`, or a second one with no default. Any other is an option of the function's own."""
    try:
        _, *others = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    others = [one for one in others if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    named = (one for one in others if one.name in ("context", "ctx"))
    return next(named, None) or next((one for one in others[:1] if one.default is one.empty), None)


@lru_cache(maxsize=8)
def _load(target: _Target) -> Callable[[Case, Context], Any]:
    forget_edited(target.folders)
    function = load_function(target.spec, target.folders)
    enter_working_folder(target.spec)
    if (wanted := _context_parameter(function)) is None:
        return lambda case, _: function(case)
    if wanted.kind is wanted.POSITIONAL_ONLY or (
        wanted.kind is not wanted.KEYWORD_ONLY and wanted.default is wanted.empty
    ):
        return function
    return lambda case, context: function(case, **{wanted.name: context})
