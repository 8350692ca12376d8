"""The `python` provider: the user's own agent, called in this process or on an executor's worker."""

import asyncio
import copy
import inspect
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalkit.core import limits
from evalkit.core.cases import Case, Tool
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import Fault, Misbehaved, TimedOut, sort_exception
from evalkit.core.secrets import Scrubber
from evalkit.core.threads import Abandoned, DaemonThreads, await_within, call_within
from evalkit.core.trials import Reply, ToolCall
from evalkit.core.user_code import load_function
from evalkit.runner.providers.wire import read_call

_WORKER_START_SECONDS = 300

_ALLOWED = 'Return text, a {"tool", "args"} dict, a list of those, or an evalkit.Reply.'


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


def as_reply(answer: object) -> Reply:
    """A reply made of plain JSON values, whatever the agent put in it."""
    if isinstance(answer, Reply):
        _check_fields(answer)
        reply = replace(answer, calls=tuple(map(_as_call, _as_list(answer.calls))))
    else:
        parts = _as_list(answer)
        text = "\n".join(part for part in parts if isinstance(part, str))
        reply = Reply(text, tuple(_as_call(part) for part in parts if not isinstance(part, str)))
    if len(reply.text) + len(repr(reply.calls)) > limits.REPLY_BYTES:
        raise Misbehaved("reply too large", f"The limit is {limits.REPLY_BYTES // limits.MB} MB.")
    return reply


def _as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_call(call: object) -> ToolCall:
    if isinstance(call, ToolCall):
        if isinstance(call.malformed, str) and isinstance(call.tool, str):
            return ToolCall(call.tool, malformed=call.malformed)
        call = {"tool": call.tool, "args": call.args}
    if not isinstance(call, Mapping):
        raise _unreadable(f"The agent returned {'None' if call is None else f'a {type(call).__name__}'}.")
    if not isinstance(call.get("tool"), str) or ("args" not in call and len(call) > 1):
        raise _unreadable(f"The agent returned a dict with the keys {list(call)}.")
    try:
        return read_call(call["tool"], call.get("args"))
    except (TypeError, ValueError, RecursionError) as error:
        return ToolCall(call["tool"], malformed=f"not JSON values: {error}")


def _check_fields(reply: Reply) -> None:
    """A dataclass takes anything, and the run file must stay readable."""
    counts = {name: getattr(reply, name) for name in ("input_tokens", "output_tokens", "cached_tokens")}
    sound = {
        "text": isinstance(reply.text, str),
        "stop": reply.stop in (None, "truncated", "refused"),
        "model": isinstance(reply.model, str | None),
        **{name: count is None or (type(count) is int and count >= 0) for name, count in counts.items()},
    }
    for name in sound:
        if not sound[name]:
            raise Misbehaved("unreadable answer", f"The Reply's `{name}` cannot be {getattr(reply, name)!r}.")


def _unreadable(problem: str) -> Misbehaved:
    return Misbehaved("unreadable answer", f"{problem} {_ALLOWED}")
