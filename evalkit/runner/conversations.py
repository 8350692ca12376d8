"""Gets one trial's reply: a single answer, or a whole conversation with its tool loops."""

from dataclasses import dataclass, field, replace
from math import fsum

from evalkit.core.cases import Case, after_last_question
from evalkit.core.errors import ProviderError
from evalkit.core.faults import Misbehaved
from evalkit.core.trials import Reply
from evalkit.runner.pacing import Called, Caller
from evalkit.runner.providers.agent import Agent, Provider, Timed
from evalkit.runner.providers.wire import NATIVE, Json, as_messages, assistant_message, tool_message
from evalkit.suite.template import prompted

UNSCRIPTED = '{"error": "This tool is not available."}'
"""The result of a call that `tool_results` has none for. The APIs refuse a call that is left unanswered."""


async def converse(
    agent: Agent, provider: Provider, caller: Caller, case: Case, index: int
) -> "Conversation":
    """Play draw number `index` of a case, which is already in the wording that is to be sent."""
    scripted = agent.run.scripted  # the stub plays a whole case at once, and reads no template
    sent = case if scripted else prompted(case, agent.setup.template)
    talk = Conversation(provider=provider, caller=caller, case=sent, index=index)
    max_steps = agent.loop_limit(case)
    talk.reply = await (
        talk.hold(max_steps) if (max_steps or case.turns) and not scripted else talk.ask(sent)
    )
    return talk


@dataclass(slots=True, kw_only=True)
class Conversation:
    """One trial's calls to a provider. Each is retried alone, so an outage repeats no earlier step."""

    provider: Provider
    caller: Caller
    case: Case
    index: int
    reply: Reply | None = None
    fault: Misbehaved | ProviderError | None = None
    """What ended it early."""
    turn: int | None = None
    """The turn that it has reached, for a case that has turns."""
    attempts: int = 1
    """One, and the retries of every step."""
    latency: float | None = None
    _steps: list[Reply] = field(default_factory=list)
    _messages: list[Json] = field(default_factory=list)

    async def hold(self, max_steps: int | None) -> Reply | None:
        """Send each turn after the agent's own earlier replies. After a fault, the reply is unfinished.

        Args:
            max_steps: The most calls in a turn, where the tool loop is ours to run.
        """
        turns: list[Reply] = []
        for number, sent in enumerate([turn.input for turn in self.case.turns] or [self.case.input], 1):
            self.turn = number if self.case.turns else None
            self._messages += as_messages(sent)
            if answer := await self._answer_turn(max_steps):
                turns.append(answer)
            if answer is None or _is_broken(answer):
                break
        if not self._steps:
            return None
        steps = self._steps
        return Reply(
            text=steps[-1].text,
            calls=tuple(call for step in steps for call in step.calls),
            stop="unfinished" if self.fault else turns[-1].stop,
            model=steps[-1].model,
            input_tokens=_total([step.input_tokens for step in steps]),
            output_tokens=_total([step.output_tokens for step in steps]),
            cached_tokens=_total([step.cached_tokens for step in steps]),
            cache_write_tokens=_total([step.cache_write_tokens for step in steps]),
            cost=_stated_cost(steps),
            messages=tuple(map(_as_saved, self._messages)),
            id=steps[-1].id,
            replayed=all(step.replayed for step in steps),
            turns=tuple(turns) if self.case.turns else (),
        )

    async def _answer_turn(self, max_steps: int | None) -> Reply | None:
        first = len(self._steps)
        while step := await self.ask(replace(self.case, input=list(self._messages))):
            self._steps.append(step)
            stop = step.stop
            goes_on = bool(max_steps and step.calls and not _is_broken(step))
            if goes_on and len(self._steps) - first == max_steps:
                stop, goes_on = "too many steps", False
            self._record(step)
            if not goes_on:
                return Reply(
                    step.text, tuple(call for one in self._steps[first:] for call in one.calls), stop
                )
        return None

    async def ask(self, case: Case) -> Reply | None:
        """One call to the provider."""
        called: Called[Reply | Timed] = await self.caller.call(lambda: self.provider(case, self.index))
        self.attempts += called.attempts - 1
        outcome, seconds = (
            called.outcome if isinstance(called.outcome, Timed) else (called.outcome, called.latency)
        )
        if seconds is not None:
            self.latency = round((self.latency or 0) + seconds, 4)
        if isinstance(outcome, Reply):
            return outcome
        self.fault = outcome
        return None

    def _record(self, step: Reply) -> None:
        """Add what the agent said to the transcript, and a result for each call that it left open."""
        said = after_last_question(step.messages)
        if not said and step.calls:
            calls = [(f"call_{len(self._messages)}_{n}", call) for n, call in enumerate(step.calls)]
            said = [assistant_message("", calls)]
        self._messages += said
        if said and not _is_broken(step):
            self._messages += map(self._result, said[-1].get("tool_calls") or ())
        if not said or (step.text and not any(m["role"] == "assistant" and m.get("content") for m in said)):
            self._messages.append(assistant_message(step.text))

    def _result(self, call: Json) -> Json:
        result = (self.case.tool_results or {}).get(call["function"]["name"], UNSCRIPTED)
        return tool_message(call.get("id"), result)


def _is_broken(reply: Reply) -> bool:
    """Such a reply fails whatever follows, and no API takes it back."""
    return reply.stop is not None or any(call.malformed is not None for call in reply.calls)


def _as_saved(message: Json) -> Json:
    return {key: message[key] for key in message if key != NATIVE} if NATIVE in message else message


def _total(counts: list[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _stated_cost(steps: list[Reply]) -> float | None:
    """A turn with neither a cost nor tokens, such as a canned greeting, does not void the others' costs."""
    paid = [step.cost for step in steps if step.cost is not None or step.input_tokens or step.output_tokens]
    return fsum(filter(None, paid)) if paid and None not in paid else None
