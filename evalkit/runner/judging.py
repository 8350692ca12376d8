"""Calls the judge, through the providers, pacing and retries that the agent has."""

import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext

from evalkit.core.config import Config, Judge as JudgeSettings
from evalkit.core.errors import EvalkitError, SetupError
from evalkit.core.faults import Misbehaved, Rejected
from evalkit.core.measurements import price_of
from evalkit.core.runs import Run, Setup
from evalkit.core.secrets import Scrubber
from evalkit.core.trials import Reply, Spent
from evalkit.runner.pacing import Caller
from evalkit.suite.judge import INSTRUCTIONS, TOOL, Question, Unreadable

log = logging.getLogger(__name__)


class Judge:
    """Making one checks its settings, and sends nothing."""

    def __init__(self, settings: JudgeSettings, run: Run, config: Config, scrubber: Scrubber) -> None:
        self._run, self._timeout, self._price = run, config.timeout, config.prices.get(settings.model)
        self._caller = Caller(concurrency=config.concurrency, retries=config.retries, scrubber=scrubber)
        self.scripted = settings.provider == "stub"
        if not self.scripted:
            from evalkit.runner.providers.endpoint import Endpoint  # aiohttp takes long to import

            setup = Setup(
                provider=settings.provider,
                system=INSTRUCTIONS,
                temperature=settings.temperature,
                params=settings.params,
            )
            with _of_the_judge():
                self._endpoint = Endpoint(settings.model, setup, settings, forced=TOOL)

    def check(self, *, dry: bool) -> None:
        if self.scripted and not self._run.scripted:
            log.warning(
                "The judge is scripted, and reads no rubric. Its grades say nothing about your agent."
            )
        if not (self.scripted or dry):
            with _of_the_judge():
                self._endpoint.headers()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with nullcontext() if self.scripted else self._endpoint.open(self._timeout) as self._provider:
            yield

    async def _answer(self, question: Question, index: int) -> Reply:
        if self._provider:
            return await self._provider(question.as_case(), index)
        from evalkit.runner.providers.stub import scripted_grade

        return scripted_grade(question, self._run.name, index)

    async def ask(self, question: Question, index: int) -> tuple[tuple[float, str] | Exception, Spent]:
        """The score and reason for a case's draw number `index`, or the fault; and every attempt's tokens.

        Raises:
            SetupError: A fault that no retry cures.
        """
        answers: list[Reply] = []

        async def attempt() -> tuple[float, str]:
            try:
                answers.append(await self._answer(question, index))
            except Misbehaved as fault:  # a garbled call may come right, as a rejected request will not
                raise fault if isinstance(fault, Rejected) else Unreadable(fault.detail) from None
            return question.read(answers[-1])

        with _of_the_judge():
            outcome = (await self._caller.call(attempt)).outcome
        read = sum(one.input_tokens or 0 for one in answers) or None
        written = sum(one.output_tokens or 0 for one in answers) or None
        cache = [
            sum(getattr(one, kind) or 0 for one in answers)
            for kind in ("cached_tokens", "cache_write_tokens")
        ]
        cost = price_of(self._price, read, written, *cache) if self._price and (read or written) else None
        return outcome, Spent(input_tokens=read, output_tokens=written, cost=cost)


@contextmanager
def _of_the_judge() -> Iterator[None]:
    try:
        yield
    except EvalkitError as error:
        raise SetupError(f"The judge, under [judge] in the config: {error}") from None
