"""Makes one trial: attempts it until the agent answers or the retries run out, and grades the answer."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from evalkit.core.cases import Case
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import Misbehaved, Rejected, TimedOut
from evalkit.core.secrets import Scrubber
from evalkit.core.trials import Grade, Reply, Trial
from evalkit.runner import pacing
from evalkit.runner.ledger import TIMED_OUT, Draw, Drawn
from evalkit.runner.pacing import Throttle
from evalkit.runner.progress import Progress
from evalkit.runner.providers.base import Provider
from evalkit.suite.grading import Grader

OUTAGE_AFTER = 10
"""Errors in a row, with no answer between, that make a total outage."""

_SPARE_ATTEMPTS = 20
_MESSAGE_LENGTH = 600
_DETAIL_LENGTH = 8000


@dataclass(kw_only=True)
class Attempter:
    provider: Provider
    grader: Grader
    scrubber: Scrubber
    throttle: Throttle
    progress: Progress
    retries: int
    scripted: bool
    """The stub's outages are asked for: they are neither waited out nor given up on."""
    errors_in_a_row: int = field(default=0, init=False)

    @property
    def down(self) -> bool:
        """Whether the provider seems to be wholly out."""
        return not self.scripted and (self.errors_in_a_row >= OUTAGE_AFTER or self.throttle.exhausted)

    async def draw(self, draw: Draw) -> Drawn:
        answers_before, strikes = None, 0
        for attempt in count(1):
            async with self.throttle:
                began = time.perf_counter()
                outcome = await self._attempt(draw)
                latency = None if self.scripted else round(time.perf_counter() - began, 4)
                wait = self._pace(outcome, attempt)
            if not isinstance(outcome, ProviderError):
                break
            # A 429 among others' answers comes of our own pace, and should not cost the run a trial.
            crowded_out = outcome.status == 429 and answers_before not in (None, self.throttle.answers)
            strikes = 0 if crowded_out else strikes + 1
            spent = strikes > self.retries or attempt > self.retries + _SPARE_ATTEMPTS
            if wait is None or spent or self.down:
                break
            answers_before = self.throttle.answers
            self.progress.waiting(wait, self._message(str(outcome)))
            await asyncio.sleep(0 if outcome.status == 429 else wait)  # the throttle holds a 429's pause
        trial = partial(
            Trial,
            case=draw.case.id,
            index=draw.number,
            follow_up=draw.follow_up,
            attempts=attempt,
            latency=latency,
        )
        if isinstance(outcome, Reply):
            reply, grade = await self._graded(draw.case, outcome)
            detail = grade.detail and self._message(grade.detail, _DETAIL_LENGTH)
            reason = grade.reason and self.scrubber.text(grade.reason)
            return Drawn(
                trial(outcome="pass" if grade.passed else "fail", reason=reason, detail=detail, reply=reply)
            )
        if isinstance(outcome, Misbehaved):
            failed = trial(
                outcome="fail", reason=outcome.reason, detail=self._message(outcome.detail, _DETAIL_LENGTH)
            )
            return Drawn(failed, rejected=isinstance(outcome, Rejected))
        self.errors_in_a_row += 1
        return Drawn(trial(outcome="error", reason=_reason(outcome), detail=self._error_detail(outcome)))

    async def _attempt(self, draw: Draw) -> Reply | Misbehaved | ProviderError:
        try:
            return await self.provider.answer(draw.case, draw.number)
        except (Misbehaved, ProviderError) as fault:
            return fault
        except SetupError as error:
            raise SetupError(self._message(str(error), 2 * _MESSAGE_LENGTH)) from None

    def _pace(self, outcome: Reply | Misbehaved | ProviderError, attempt: int) -> float | None:
        """Tell the throttle how an attempt went. Returns the wait before another, if another may help."""
        if not isinstance(outcome, ProviderError):
            self.errors_in_a_row = 0
            self.throttle.answered()
            return None
        if self.scripted or (outcome.retry_after or 0) > pacing.LONGEST_WAIT:
            return None
        if outcome.status == 429:
            return self.throttle.limited(outcome.retry_after, attempt)
        return pacing.backoff(attempt) if outcome.retry_after is None else outcome.retry_after

    async def _graded(self, case: Case, reply: Reply) -> tuple[Reply, Grade]:
        """The reply as it may be saved, and the grade of the reply as it came."""
        saved, grade = self.scrubber.reply(reply), await self._grade(case, reply)
        if saved is not reply and not grade.passed:  # its detail may quote a key, cut too short to be found
            grade = Grade(False, grade.reason, (await self._grade(case, saved)).detail)
        return saved, grade

    async def _grade(self, case: Case, reply: Reply) -> Grade:
        if case.expect and "grader" in case.expect:  # the user's own may be slow, or call a model
            return await asyncio.to_thread(self.grader.grade, case, reply)
        return self.grader.grade(case, reply)

    def _error_detail(self, error: ProviderError) -> str:
        message = self._message(str(error))
        if error.retry_after and error.retry_after > pacing.LONGEST_WAIT:
            return (
                f"{message} (Retry-After is {error.retry_after:g} s, and the limit {pacing.LONGEST_WAIT:g} s)"
            )
        return message

    def _message(self, text: str, length: int = _MESSAGE_LENGTH) -> str:
        """Scrubbed before it is cut, or half a key would stay. A traceback's last lines matter most."""
        text = self.scrubber.text(text)
        return text if len(text) <= length else f"{text[: length // 2]} … {text[-length // 2 :]}"


def _reason(error: ProviderError) -> str:
    if isinstance(error, TimedOut):
        return TIMED_OUT
    return "rate limited" if error.status == 429 else "provider error"
