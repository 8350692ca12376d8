"""Calls the judge, through the providers, pacing and retries that the agent has."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from evalkit.core.config import Config, Judge as JudgeSettings
from evalkit.core.errors import EvalkitError, SetupError
from evalkit.core.faults import Misbehaved, Rejected
from evalkit.core.measurements import price_of
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Price, Run, Setup
from evalkit.core.secrets import Scrubber
from evalkit.core.trials import Reply, Spent
from evalkit.runner.pacing import Caller
from evalkit.runner.providers.endpoint import Endpoint
from evalkit.suite.judge import INSTRUCTIONS, TOOL, Question, Unreadable

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Judge:
    answer: Callable[[Question, int], Awaitable[Reply]]
    caller: Caller
    price: Price | None

    async def ask(self, question: Question, index: int) -> tuple[tuple[float, str] | Exception, Spent]:
        """The score and reason for a case's draw number `index`, or the fault; and every attempt's tokens.

        Raises:
            SetupError: A fault that no retry cures.
        """
        answers: list[Reply] = []

        async def attempt() -> tuple[float, str]:
            try:
                answers.append(await self.answer(question, index))
            except Misbehaved as fault:  # a garbled call may come right, as a rejected request will not
                raise fault if isinstance(fault, Rejected) else Unreadable(fault.detail) from None
            return question.read(answers[-1])

        try:
            outcome = (await self.caller.call(attempt)).outcome
        except SetupError as error:
            raise _of_the_judge(error) from None
        read = sum(one.input_tokens or 0 for one in answers) or None
        written = sum(one.output_tokens or 0 for one in answers) or None
        cache = [
            sum(getattr(one, kind) or 0 for one in answers)
            for kind in ("cached_tokens", "cache_write_tokens")
        ]
        cost = price_of(self.price, read, written, *cache) if self.price and (read or written) else None
        return outcome, Spent(input_tokens=read, output_tokens=written, cost=cost)


def check_judge(case_id: str, run: Run, config: Config, *, dry: bool) -> None:
    """For a run in which this case needs a judge."""
    if config.judge is None:
        raise SetupError(
            f"Case '{one_line(case_id, 80)}' has a `judge` check, and the config names no judge. "
            'Add a [judge] table with its `provider` and `model`. To try it out, give "stub" for both.'
        )
    if config.judge.provider == "stub":
        if not run.scripted:
            log.warning(
                "The judge is scripted, and reads no rubric. Its grades say nothing about your agent."
            )
        return
    try:
        endpoint = _endpoint(config.judge)
        if not dry:
            endpoint.headers()
    except EvalkitError as error:
        raise _of_the_judge(error) from None


@asynccontextmanager
async def open_judge(
    run: Run, config: Config, scrubber: Scrubber, *, needed: bool
) -> AsyncIterator[Judge | None]:
    if not needed or (settings := config.judge) is None:
        yield None
        return
    caller = Caller(concurrency=config.concurrency, retries=config.retries, scrubber=scrubber)
    if settings.provider == "stub":
        from evalkit.runner.providers.stub import scripted_grade

        async def play(question: Question, index: int) -> Reply:
            return scripted_grade(question, run.name, index)

        yield Judge(play, caller, None)
    else:
        from evalkit.runner.providers.transport import connect

        async with connect(_endpoint(settings), config.timeout) as provider:
            price = config.prices.get(settings.model)
            yield Judge(lambda question, index: provider.answer(question.as_case(), index), caller, price)


def _endpoint(judge: JudgeSettings) -> Endpoint:
    setup = Setup(
        provider=judge.provider, system=INSTRUCTIONS, temperature=judge.temperature, params=judge.params
    )
    return Endpoint(judge.model, setup, judge, forced=TOOL)


def _of_the_judge(error: EvalkitError) -> SetupError:
    return SetupError(f"The judge, under [judge] in the config: {error}")
