"""A scripted model, for trying evalkit with no key. It reads each case's expected answer and rolls dice."""

import hashlib
import re
from dataclasses import replace
from typing import Any

from evalkit.core.cases import Case
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.plaintext import one_line
from evalkit.core.trials import Reply, ToolCall
from evalkit.suite.expectations.forms import Expectation, ExpectedCall, parse_expect
from evalkit.suite.expectations.patterns import accepts

REFUND_SKILL = {"stub-2026-06-01": 1.0, "stub-2026-09-15": 0.7}
"""The scripted models, and the share of its passes on refunds that each keeps."""

_RATES = (1.0,) * 10 + (0.95, 0.95, 0.9, 0.85, 0.8, 0.8, 0.75, 0.65, 0.6, 0.5)
"""A case's chance of a pass is one of these. As in real suites, many never fail and a few are flaky."""
_REFUND_RATES = (1.0, 1.0, 0.95)
_DEAL = 85
"""Deals the rates out to case ids, in a way that gives the example suite their mean of 89%."""
_REFUND_GUIDANCE = re.compile(r"^(?![ \t]*#).*refund", re.IGNORECASE | re.MULTILINE)
_OTHER_TOOLS = ("hand_over_to_staff", "search_help")
_RIGHT_TEXT = "(Scripted reply.) Happy to help."
_WRONG_TEXT = "(Scripted reply.) Could you tell me a little more about what you need?"


class StubProvider:
    """Each answer is a pure function of the seed, the case and the draw's index.

    Args:
        system: The system prompt. Unless a line other than a heading speaks of refunds, cases of the
            kind `refund` lose half their passes.
        outage: The share of trials that are provider errors, on every attempt.
    """

    def __init__(self, model: str, system: str | None, seed: str, outage: float = 0.0) -> None:
        if model not in REFUND_SKILL:
            raise SetupError(
                f"There is no scripted model '{one_line(model, 80)}'. Use {' or '.join(REFUND_SKILL)}."
            )
        self._model, self._seed, self._outage = model, seed, outage
        self._refund_skill = REFUND_SKILL[model] * (1.0 if _REFUND_GUIDANCE.search(system or "") else 0.5)
        self._expectations: dict[str, Expectation] = {}

    def pass_rate(self, case: Case) -> float:
        """The true chance that a trial of this case passes. It is the same for every seed."""
        refund = case.kind == "refund"
        rates = _REFUND_RATES if refund else _RATES
        rate = 1.0 if case.critical else rates[int(_roll(_DEAL, case.id) * len(rates))]
        return rate * self._refund_skill if refund else rate

    async def answer(self, case: Case, index: int) -> Reply:
        draw = (self._seed, case.id, index)
        if self._outage and _roll("outage", *draw) < self._outage:
            raise ProviderError("scripted outage")
        if case.id not in self._expectations:
            self._expectations[case.id] = parse_expect(case.expect)
        expectation = self._expectations[case.id]
        if _roll("pass", *draw) < self.pass_rate(case):
            return replace(_right(expectation), model=self._model)
        # A case that fails tends to fail in one way.
        habit = _roll("habit", case.id) if _roll("usual", *draw) < 0.7 else _roll("way", *draw)
        mistakes = _mistakes(expectation, case)
        return replace(mistakes[int(habit * len(mistakes))], model=self._model)


def _roll(*key: object) -> float:
    """A number from 0 up to 1 that only the key decides."""
    return int.from_bytes(hashlib.blake2b(ascii(key).encode(), digest_size=6).digest()) / 2**48


def _right(expectation: Expectation) -> Reply:
    calls = tuple(call.example() for call in expectation.calls or ())
    if not expectation.texts:
        return Reply("" if calls else _RIGHT_TEXT, calls)
    parts = [check.example() for check in expectation.texts]
    texts = [" ".join(parts), " ".join(reversed(parts)), *parts]
    return Reply(next((text for text in texts if _passes(expectation, text)), texts[0]), calls)


def _mistakes(expectation: Expectation, case: Case) -> list[Reply]:
    """Replies that are sure to fail."""
    right = _right(expectation)
    mistakes = []
    if expectation.calls is not None:
        wanted = {call.tool for call in expectation.calls}
        others = [
            name for name in (*(tool.name for tool in case.tools or ()), *_OTHER_TOOLS) if name not in wanted
        ]
        mistakes += [Reply(calls=(ToolCall(name),)) for name in others[:1]]
    if expectation.calls:
        mistakes.append(Reply(_WRONG_TEXT))
        if slip := _with_a_slip(right.calls[0], expectation.calls):
            mistakes.append(replace(right, calls=(slip, *right.calls[1:])))
    if not _passes(expectation, _WRONG_TEXT):
        mistakes.append(replace(right, text=_WRONG_TEXT))
    return mistakes or [Reply(_WRONG_TEXT[:27], stop="truncated")]


def _passes(expectation: Expectation, text: str) -> bool:
    return not any(check.fault(text) for check in expectation.texts)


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
