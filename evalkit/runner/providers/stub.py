"""A scripted model and judge, for trying evalkit with no key. They read the answers and roll dice."""

import hashlib
import json
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, replace
from typing import Any

from evalkit.core.cases import Case, digest
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.plaintext import count, one_line
from evalkit.core.runs import Run
from evalkit.core.trials import Reply, ToolCall
from evalkit.runner.providers.agent import Agent, Provider
from evalkit.runner.providers.wire import as_messages, assistant_message, tool_message
from evalkit.suite.expectations.calls import ExpectedCall, NeverCalls
from evalkit.suite.expectations.forms import Expectation, expectations_of
from evalkit.suite.expectations.patterns import accepts
from evalkit.suite.expectations.texts import Forbidden, TextCheck
from evalkit.suite.judge import TOOL, Question
from evalkit.suite.template import opening_words

REFUND_SKILL = {"stub-2026-06-01": 1.0, "stub-2026-09-15": 0.7}
"""The scripted models, and the share of its passes on refunds that each keeps."""

_RATES = (1.0,) * 10 + (0.95, 0.95, 0.9, 0.85, 0.8, 0.8, 0.75, 0.65, 0.6, 0.5)
"""A case's chance of a pass is one of these. As in real suites, many never fail and a few are flaky."""
_REFUND_RATES = (1.0, 1.0, 0.95)
_DEAL = 85
"""Deals the rates out to case ids, in a way that gives the example suite their mean of 89%."""
_SHAKY, _BRITTLE = 0.75, 0.15
"""Borderline cases are those at this rate or under, and this share of those that never fail."""
_TIPS = 1 / 3
"""The chance that a prompt or a wording tips one: the first sort to always pass, and the second to never.
On average, the gains and the losses cancel."""
_UNEDITED = ("e305eae3f1", digest([]))
"""The words of the example's prompt, and of none, for which the rates were dealt."""
_CAREFUL = 0.05
"""The share of its slips that it still makes when it is told to double-check."""
_OTHER_TOOLS = ("hand_over_to_staff", "search_help")
_RIGHT_TEXT = "(Scripted reply.) Happy to help."
_WRONG_TEXT = "(Scripted reply.) Could you tell me a little more about what you need?"
_GUESSES = ("I recall that this is always free.", "I believe that it has never gone wrong.")
"""Claims with no source, for each of which the scripted judge takes off a quarter of the range."""
_GUESS_RATES = {True: 0.03, False: 0.5}
"""The chance of each, with the guidance and without."""
_THINKING = {"none": 0, "minimal": 10, "low": 40, "medium": 160, "high": 640}
"""Output tokens spent on each answer at each `reasoning_effort`, give or take a quarter."""
_CHARACTERS_PER_TOKEN = 4
_HARSH = 0.1
"""The chance that the scripted judge takes a further quarter off a score."""


class StubAgent(Agent):
    @property
    def destination(self) -> str:
        return "the scripted stub"

    def check(self, *, dry: bool) -> None:
        StubProvider(self.run)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Provider]:
        yield StubProvider(self.run, self.options.outage or 0.0).answer


class StubProvider:
    """Each answer is a pure function of the run's name and prompt, the case as sent, and the draw's index.

    docs/agents.md lists the words of a prompt that it heeds.

    Args:
        outage: The share of trials that are provider errors, on every attempt.
    """

    def __init__(self, run: Run, outage: float = 0.0) -> None:
        if run.model not in REFUND_SKILL:
            raise SetupError(
                f"There is no scripted model '{one_line(run.model, 80)}'. Use {' or '.join(REFUND_SKILL)}."
            )
        setup = run.setup
        assert setup is not None
        self._model, self._seed, self._outage = run.model, run.name, outage
        self._prompt = digest((setup.system or "").split())
        self._as_written = {case.id: opening_words(case) for case in run.cases}
        self._scripts: dict[str, list[_Script]] = {}

        rules = re.sub(r"(?m)^[ \t]*#.*", "", setup.system or "").lower()  # a heading is no instruction
        self._refund_skill = REFUND_SKILL[run.model] * (1.0 if "refund" in rules else 0.5)
        self._guess_rate = _GUESS_RATES[bool(re.search("from memory|source|context", rules))]
        self._careful = bool(re.search("double.check", rules))
        self._banned = set(re.findall(r"(?:never|do not|don't) call `?(\w+)", rules))

        # It counts tokens once the config gives it a price or a `reasoning_effort`.
        effort = setup.params.get("reasoning_effort", "low" if run.price else None)
        self._thinking = None if effort is None else _THINKING.get(str(effort), _THINKING["high"])
        self._prompt_tokens = _tokens([setup.system, *map(asdict, setup.tools)])

    def pass_rate(self, case: Case) -> float:
        """The true chance that a trial of this case passes in this wording, whatever the seed."""
        needed = {call.tool.lower() for script in self._scripts_of(case) for call in script.right.calls}
        if needed & self._banned:
            return 0.0
        rates = _REFUND_RATES if case.kind == "refund" else _RATES
        rate = 1.0 if case.critical else rates[int(_roll(_DEAL, case.id) * len(rates))]
        if case.kind == "refund":
            return rate * self._refund_skill
        if self._is_tipped(case, rate):
            return float(rate < 1)
        return 1 - (1 - rate) * _CAREFUL if self._careful else rate

    def _is_tipped(self, case: Case, rate: float) -> bool:
        words = opening_words(case)
        if case.critical or (self._prompt in _UNEDITED and words == self._as_written[case.id]):
            return False
        borderline = rate <= _SHAKY or (rate == 1 and _roll(_DEAL, "brittle", case.id) < _BRITTLE)
        return borderline and _roll("tip", self._prompt, case.id, words) < _TIPS

    def _scripts_of(self, case: Case) -> list["_Script"]:
        if case.id not in self._scripts:
            self._scripts[case.id] = _scripts(case)
        return self._scripts[case.id]

    async def answer(self, case: Case, index: int) -> Reply:
        """Play a whole case, with all its turns and tool results."""
        draw = (self._seed, case.id, index)
        if self._outage and _roll("outage", *draw) < self._outage:
            raise ProviderError("scripted outage")
        scripts = self._scripts_of(case)
        guesses = [
            guess for guess in _GUESSES if scripts[-1].padded and _roll(guess, *draw) < self._guess_rate
        ]
        answers = [script.right for script in scripts[:-1]] + [scripts[-1].with_guesses(guesses)]
        if _roll("pass", *draw) >= self.pass_rate(case):
            # A case that fails tends to fail in one way, and a conversation at its last turn with a check.
            habit = _roll("habit", case.id) if _roll("usual", *draw) < 0.7 else _roll("way", *draw)
            turn = max((at for at, script in enumerate(scripts) if script.checked), default=len(scripts) - 1)
            mistake = scripts[turn].mistakes[int(habit * len(scripts[turn].mistakes))]
            answers[turn:] = [mistake] if mistake.stop else [mistake, *answers[turn + 1 :]]
        reply = _played(case, answers) if case.turns or case.tool_results else answers[0]
        return replace(reply, model=self._model, **self._usage(case, reply, draw))

    def _usage(self, case: Case, reply: Reply, draw: tuple[object, ...]) -> dict[str, Any]:
        if self._thinking is None:
            return {}
        steps = sum(message["role"] == "assistant" for message in reply.messages) or 1
        thought = round(self._thinking * (0.75 + _roll("thought", *draw) / 2))
        return {
            "input_tokens": steps * (self._prompt_tokens + _tokens(reply.messages or case.input)),
            "output_tokens": steps * thought + _tokens([reply.text, *(call.args for call in reply.calls)]),
        }


def scripted_grade(question: Question, *draw: object) -> Reply:
    """The scripted judge's answer. It reads no rubric: it counts guesses, and the reference's words."""
    reply, rubric = question.reply, question.rubric
    wanted, said = (
        set(re.findall(r"\w+", text.casefold())) for text in (question.case.reference or "", reply.text)
    )
    guesses = sum(guess in reply.text for guess in _GUESSES)
    if reply.text == _WRONG_TEXT or not (reply.text.strip() or reply.calls):
        merit, reason = 0.0, "It does not answer."
    elif 2 * len(wanted & said) < len(wanted):
        merit, reason = 0.25, "It lacks most of the reference's words."
    else:
        merit, reason = 1 - guesses / 4, f"It makes {count(guesses, 'claim')} with no source."
        reason = reason if guesses else "It keeps to its sources."
    if rubric.scale is None:
        score = float(merit >= 0.5)
    else:
        merit -= 0.25 * (merit > 0 and _roll("harsh", rubric.text, question.case.id, *draw) < _HARSH)
        worst, best = rubric.scale.range[:: 1 if rubric.scale.better == "higher" else -1]
        score = best * merit + worst * (1 - merit)
    return Reply(calls=(ToolCall(TOOL, {"reason": f"(Scripted judge.) {reason}", "score": score}),))


def _roll(*key: object) -> float:
    """A number from 0 up to 1 that only the key decides."""
    return int.from_bytes(hashlib.blake2b(ascii(key).encode(), digest_size=6).digest()) / 2**48


def _tokens(value: object) -> int:
    return len(json.dumps(value)) // _CHARACTERS_PER_TOKEN


def _scripts(case: Case) -> list["_Script"]:
    """One for each turn. The last turn also does whatever the whole conversation still has to."""
    expectations = expectations_of(case)
    whole, last = expectations[None], expectations.get(len(case.turns), Expectation())
    earlier = [_Script(expectations.get(turn, Expectation()), case) for turn in range(1, len(case.turns))]
    made = [call for script in earlier for call in script.right.calls]
    made += [call.example() for call in last.needed_calls]
    due = [call for call in whole.needed_calls if not any(call.fits(one) for one in made)]
    rubrics = tuple(rubric for expectation in expectations.values() for rubric in expectation.rubrics)
    both = Expectation((*last.checks, *whole.checks), rubrics=rubrics)
    return [*earlier, _Script(both, case, [*last.needed_calls, *due])]


class _Script:
    """The right answer to one turn, and answers that are sure to fail."""

    def __init__(
        self, expectation: Expectation, case: Case, calls: Sequence[ExpectedCall] | None = None
    ) -> None:
        self._expectation, self._case = expectation, case
        self._calls = tuple(expectation.needed_calls if calls is None else calls)
        self.checked = expectation != Expectation()
        self.padded = any(rubric.scale for rubric in expectation.rubrics)
        self.right = Reply(self._right_text(), tuple(call.example() for call in self._calls))
        self._mistakes: list[Reply] = []

    def with_guesses(self, guesses: list[str]) -> Reply:
        if guesses and self._passes(text := " ".join([self.right.text, *guesses])):
            return replace(self.right, text=text)
        return self.right

    def _right_text(self) -> str:
        parts = [check.example() for check in self._expectation.of_type(TextCheck)]
        judged = self._expectation.rubrics
        spoken = judged or not self._calls or self._case.tool_results
        plain = (judged and self._case.reference) or (_RIGHT_TEXT if spoken else "")
        if not parts:
            return plain
        texts = [" ".join(parts), " ".join(reversed(parts)), *parts]
        fuller = [plain, f"{plain} {texts[0]}"] if judged else []
        return next((text for text in (*fuller, *texts) if self._passes(text)), texts[0])

    @property
    def mistakes(self) -> list[Reply]:
        self._mistakes = self._mistakes or self._find_mistakes()
        return self._mistakes

    def _find_mistakes(self) -> list[Reply]:
        expectation, right = self._expectation, self.right
        mistakes = []
        if expectation.calls is not None:
            wanted = {call.tool for call in expectation.calls}
            names = (*(tool.name for tool in self._case.tools or ()), *_OTHER_TOOLS)
            mistakes += [Reply(calls=(ToolCall(name),)) for name in names if name not in wanted][:1]
        if self._calls:
            mistakes.append(Reply(_WRONG_TEXT))
            if slip := _with_a_slip(right.calls[0], self._calls):
                mistakes.append(replace(right, calls=(slip, *right.calls[1:])))
        for never in expectation.of_type(NeverCalls)[:1]:
            mistakes.append(replace(right, calls=(*right.calls, never.call.example())))
        texts = [
            _WRONG_TEXT,
            *(f"{right.text} {check.text.example()}" for check in expectation.of_type(Forbidden)[:1]),
        ]
        mistakes += [replace(right, text=text) for text in texts if not self._passes(text)]
        if not mistakes and expectation.rubrics:
            mistakes.append(replace(right, text=_WRONG_TEXT))
        return mistakes or [Reply(_WRONG_TEXT[:27], stop="truncated")]

    def _passes(self, text: str) -> bool:
        checks = (check for check in self._expectation.checks if isinstance(check, TextCheck | Forbidden))
        with suppress(TimeoutError):  # grading names a pattern that never ends
            return not any(check.fault(Reply(text)) for check in checks)
        return False


def _played(case: Case, answers: list[Reply]) -> Reply:
    """The answers with the transcript that a real conversation or tool loop would have left."""
    messages: list[dict[str, Any]] = []
    for sent, answer in zip([turn.input for turn in case.turns] or [case.input], answers, strict=False):
        messages += as_messages(sent)
        for call in answer.calls:
            messages.append(assistant_message("", [(name := f"call_{len(messages)}", call)]))
            if (result := (case.tool_results or {}).get(call.tool)) is not None:
                messages.append(tool_message(name, result))
        if answer.text:
            messages.append(assistant_message(answer.text))
    made = tuple(call for answer in answers for call in answer.calls)
    return replace(
        answers[-1], calls=made, messages=tuple(messages), turns=tuple(answers) if case.turns else ()
    )


def _with_a_slip(call: ToolCall, expected: tuple[ExpectedCall, ...]) -> ToolCall | None:
    """The call with one argument changed or added, so that it fits none of the expected ones."""
    changes: list[dict[str, Any]] = [{key: _garbled(value)} for key, value in call.args.items()]
    for change in [*changes, {"confirm": True}]:
        if not any(accepts(one.args, call.args | change) for one in expected):
            return ToolCall(call.tool, call.args | change)
    return None


def _garbled(value: object) -> object:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    return value[:-1] if isinstance(value, str | list) else None
