"""Puts a case to the agent, in this process or on an executor's worker."""

import asyncio
import copy
import inspect
import time
import uuid
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalkit.errors import ProviderError, SetupError
from evalkit.providers.agent.answers import as_reply
from evalkit.providers.agent.crashes import sort_exception
from evalkit.providers.base import Misbehaved, TimedOut
from evalkit.providers.faults import Fault
from evalkit.providers.threads import Abandoned, DaemonThreads, await_within, call_within
from evalkit.records import Case, Reply, Tool
from evalkit.secrets import Scrubber
from evalkit.user_code import load_function

_WORKER_START_SECONDS = 300


@dataclass(frozen=True, slots=True, kw_only=True)
class Agent:
    """All that a worker needs to find and call the function."""

    target: str
    folder: Path
    timeout: float
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Has each run look the function up afresh."""


class AgentProvider:
    def __init__(self, agent: Agent, tools: tuple[Tool, ...], executor: Executor | None, queued: int) -> None:
        """`queued` is how many attempts the executor may hold at once."""
        self._agent, self._tools = agent, tools
        self._executor = executor or DaemonThreads()
        # A worker times the agent itself, so that waiting in line costs a trial nothing. This limit, the
        # longest that the line could take on a single worker, is for an executor that has none alive.
        self._patience = agent.timeout * queued + _WORKER_START_SECONDS

    async def answer(self, case: Case, index: int) -> Reply:
        shown = replace(case, expect=None, tools=self._tools if case.tools is None else case.tools)
        outcome = await self._submit(shown)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _submit(self, case: Case) -> Reply | Fault:
        try:
            future = self._executor.submit(ask, self._agent, case, uuid.uuid4().hex)
            async with asyncio.timeout(self._patience):
                return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return ProviderError("the executor cancelled the trial")
        except (BrokenExecutor, RuntimeError) as error:
            return SetupError(f"The executor takes no more work ({error}). Resume the run with a new one.")
        except Exception as error:
            return ProviderError(f"the executor lost the trial ({type(error).__name__}: {error})")


def ask(agent: Agent, case: Case, attempt: str) -> Reply | Fault:
    """One attempt, which ends in time whatever the agent does.

    Args:
        attempt: Unique, since Dask would otherwise answer equal calls from its cache.
    """
    try:
        function = _load(agent)
    except SetupError as error:
        return SetupError(Scrubber().text(str(error)))
    try:
        answer = _call(function, case, agent.timeout)
        if isinstance(answer, _Raised):
            return sort_exception(answer.error)
        return as_reply(answer)
    except TimeoutError:
        return TimedOut(f"no answer in {agent.timeout:g} s")
    except Misbehaved as fault:
        return fault


@lru_cache(maxsize=8)
def _load(agent: Agent) -> Callable[..., Any]:
    return load_function(agent.target, agent.folder)


@dataclass(frozen=True, slots=True)
class _Raised:
    """An agent's exception, carried as a value: its `TimeoutError` is not ours, nor its `SystemExit`."""

    error: BaseException


def _call(function: Callable[..., Any], case: Case, seconds: float) -> object:
    def start() -> Any:
        try:
            return function(copy.deepcopy(case))  # an agent may well append to the messages
        except BaseException as error:
            return _Raised(error)

    async def finish() -> object:
        try:
            return await (begun.pop() if begun else function(copy.deepcopy(case)))
        except BaseException as error:
            return _Raised(error)

    began = time.monotonic()
    answer = call_within(start, seconds)
    if inspect.isawaitable(answer):
        begun = [answer]
        answer = await_within(finish, seconds - (time.monotonic() - began), case.id)
    if isinstance(answer, _Raised) and isinstance(answer.error, Abandoned):
        raise TimeoutError
    return answer
