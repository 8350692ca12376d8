"""The `python` provider: the user's own agent, called in this process or on an executor's worker."""

import asyncio
import copy
import inspect
import json
import math
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.core import limits
from evalkit.core.cases import Case, Tool, after_last_question
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import Fault, Misbehaved, TimedOut, sort_exception
from evalkit.core.reading import too_deep
from evalkit.core.secrets import Scrubber
from evalkit.core.threads import DaemonThreads, Raised, call_user
from evalkit.core.trials import Reply, ToolCall
from evalkit.core.user_code import enter_working_folder, forget_edited, load_function
from evalkit.runner.conversations import Timed
from evalkit.runner.providers.wire import as_messages, read_call

_WORKER_START_SECONDS = 300

_ALLOWED = 'Return text, a {"tool", "args"} dict, a list of those, or an evalkit.Reply.'


_loading = threading.Lock()


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """The settings that a `python` target is to use, as its optional second argument."""

    model: str
    system: str | None = None
    """The system prompt's text."""
    temperature: float | None = None
    params: dict[str, Any] = field(default_factory=dict, repr=False)
    trial: int = 0
    """Counts this case's draws from 0."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Agent:
    """All that a worker needs to find and call the function."""

    target: str
    folders: tuple[Path, ...]
    timeout: float
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Has each run look the function up afresh."""


class Answer(NamedTuple):
    outcome: Timed | Fault
    keys: tuple[str, ...] = ()
    """Those that the reply echoes. The agent may have loaded them itself, and in another process."""


@dataclass(kw_only=True)
class AgentProvider:
    agent: Agent
    context: Context
    tools: tuple[Tool, ...]
    scrubber: Scrubber
    executor: Executor | None
    queued: int
    """How many attempts the executor may hold at once."""

    async def answer(self, case: Case, index: int) -> Timed:
        tools = self.tools if case.tools is None else case.tools
        shown = replace(case, expect=None, reference=None, turns=(), tools=tools)
        outcome, keys = await self._submit(shown, replace(self.context, trial=index))
        if isinstance(outcome, Exception):
            raise outcome
        if keys:
            self.scrubber.add(keys)
        return outcome

    async def _submit(self, case: Case, context: Context) -> Answer:
        executor = self.executor or DaemonThreads()
        try:
            future = executor.submit(ask, self.agent, case, context, uuid.uuid4().hex)
            # A worker times the agent itself, so that waiting in line costs a trial nothing. This limit, the
            # longest that the line could take on a single worker, is for an executor that has none alive.
            async with asyncio.timeout(self.agent.timeout * self.queued + _WORKER_START_SECONDS):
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


def ask(agent: Agent, case: Case, context: Context, attempt: str) -> Answer:
    """One attempt, which ends in time whatever the agent does.

    Args:
        attempt: Unique, since Dask would otherwise answer equal calls from its cache.
    """
    try:
        with _loading:
            call = _load(agent)
    except SetupError as error:
        return Answer(SetupError(Scrubber().text(str(error))))
    try:
        began = time.perf_counter()
        # Copies, since an agent may well append to the messages.
        answer = call_user(lambda: call(*copy.deepcopy((case, context))), agent.timeout, case.id, "the agent")
        if isinstance(answer, Raised):
            return Answer(sort_exception(answer.error))
        seconds, reply = time.perf_counter() - began, _with_calls_of_transcript(as_reply(answer), case)
    except TimeoutError:
        return Answer(TimedOut(f"no answer in {agent.timeout:g} s"))
    except Misbehaved as fault:
        return Answer(Misbehaved(fault.reason, Scrubber().text(fault.detail)))
    return Answer(Timed(reply, seconds), tuple(Scrubber().found_in(reply)))


def context_parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    """One named `context`, or a second one with no default. Any other is an option of the function's own."""
    try:
        _, *others = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    others = [one for one in others if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    named = (one for one in others if one.name in ("context", "ctx"))
    return next(named, None) or next((one for one in others[:1] if one.default is one.empty), None)


@lru_cache(maxsize=8)
def _load(agent: Agent) -> Callable[[Case, Context], Any]:
    forget_edited(agent.folders)
    function = load_function(agent.target, agent.folders)
    enter_working_folder(agent.target)
    if (wanted := context_parameter(function)) is None:
        return lambda case, _: function(case)
    if wanted.kind is wanted.POSITIONAL_ONLY or (
        wanted.kind is not wanted.KEYWORD_ONLY and wanted.default is wanted.empty
    ):
        return function
    return lambda case, context: function(case, **{wanted.name: context})


def as_reply(answer: object) -> Reply:
    """A reply made of plain JSON values, whatever the agent put in it, and of whatever subclass it was."""
    if isinstance(answer, Reply):
        stated = {name: _plain(getattr(answer, name)) for name in _SOUND}
        if answer.text is None and answer.calls:  # as the SDKs have it
            stated["text"] = ""
        for name, is_sound in _SOUND.items():
            if not is_sound(stated[name]):
                raise Misbehaved("unreadable answer", f"The Reply's `{name}` cannot be {stated[name]!r}.")
        calls = tuple(map(_as_call, _as_list(() if answer.calls is None else answer.calls)))
        reply = Reply(calls=calls, messages=_as_transcript(answer.messages), **stated)
    else:
        parts = _as_list(answer)
        text = "\n".join(part for part in parts if isinstance(part, str))
        reply = Reply(text, tuple(_as_call(part) for part in parts if not isinstance(part, str)))
    if len(reply.text) + len(repr((reply.calls, reply.messages))) > limits.REPLY_BYTES:
        raise Misbehaved("reply too large", f"The limit is {limits.REPLY_BYTES // limits.MB} MB.")
    return reply


def _with_calls_of_transcript(reply: Reply, case: Case) -> Reply:
    """Calls that only the transcript shows were still made, and `never_calls` has to see them."""
    if reply.calls or not reply.messages:
        return reply
    given = after_last_question(as_messages(case.input))
    own = (message for message in after_last_question(reply.messages) if message not in given)
    made = (call["function"] for message in own for call in message.get("tool_calls") or ())
    return replace(reply, calls=tuple(read_call(one["name"], one.get("arguments")) for one in made))


def _plain(value: Any) -> Any:
    """Tokens and costs may come as numpy's numbers, as decimals, or as 3.0."""
    if isinstance(value, Real | Decimal) and not isinstance(value, int):
        return int(number) if (number := float(value)).is_integer() else number
    return value


def _is_count(count: object) -> bool:
    return count is None or (type(count) is int and count >= 0)


_SOUND: dict[str, Callable[[Any], bool]] = {
    "text": lambda text: isinstance(text, str),
    "stop": lambda stop: stop in (None, "truncated", "refused", "too many steps"),
    "model": lambda name: isinstance(name, str | None),
    "id": lambda name: isinstance(name, str | None),
    "replayed": lambda flag: isinstance(flag, bool),
    "cost": lambda cost: cost is None or (isinstance(cost, int | float) and 0 <= cost < math.inf),
    **dict.fromkeys(("input_tokens", "output_tokens", "cached_tokens"), _is_count),
}
"""A dataclass takes anything, and the run file must stay readable."""


def _as_transcript(messages: object) -> tuple[dict[str, Any], ...]:
    """An SDK's own message objects may be among them, as they are in most tool loops."""
    try:
        text = json.dumps(
            messages or (), allow_nan=False, default=lambda one: one.model_dump(exclude_none=True)
        )
        plain = json.loads(text)
        called = [call["function"]["name"] for message in plain for call in message.get("tool_calls") or ()]
        names = [*called, *(message["role"] for message in plain)]
        if all(isinstance(name, str) for name in names) and not too_deep(plain):
            return tuple(plain)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        pass
    cure = 'Give a list of chat messages, such as {"role": "assistant", "content": "Hello"}.'
    raise Misbehaved("unreadable answer", f"The Reply's `messages` are no transcript. {cure}")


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


def _unreadable(problem: str) -> Misbehaved:
    return Misbehaved("unreadable answer", f"{problem} {_ALLOWED}")
