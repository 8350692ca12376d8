"""The parts of promptfoo's output that are read, and what one result says of itself."""

import math
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any

from pydantic import BeforeValidator

from evalkit.results.importers.attempts import (
    GRADER_ERROR,
    OVERALL,
    Ending,
    ending_of_fault,
    is_outside_fault,
)
from evalkit.results.importers.sources import Amount, Number, Part, Text, at

FAILED, ERRED = 1, 2
"""Values of `failureReason`."""

_NO_OUTPUT = "No output"
_RUNTIME_VARS = ("__evalId", "__evalStepId", "__repeatIndex", "_conversation", "sessionId")
_DEFAULT_JUDGE = "promptfoo's default"
_ASKS_A_MODEL = re.compile(
    r"(not-)?(\w+-rubric|model-graded-|factuality|g-eval|answer-relevance|context-"
    r"|conversation-relevance|select-best|similar|classifier|moderation|pi$|trajectory:goal|promptfoo:redteam)"
)
# promptfoo's own words for a judge that gave no grade. Only its later versions also set `graderError`.
NO_GRADE = re.compile(
    r"(\w+ )?API (call |response )?error|Could not (extract JSON|perform remote grading)"
    r"|No (output|embedding)$|Error parsing (output|response)"
    r"|([\w-]+ ){1,3}produced (a )?malformed response(:|$| - )|Search rubric evaluation failed"
    r"|Invalid (select-best verdict|similarity score|value|category value)|Embedding not found"
    r"|Unknown error fetching|\w*Error: "
    r"|Request (failed after|timed out)|Rate limit(ed:| exceeded| reached)|Error calling \w+"
    r"|LLM-proposed evaluation"
)
_OWN_CHECK_RAISED = re.compile(
    r"(?:Custom function threw error|(?:Python|Ruby) code execution failed|Webhook error): "
    r"(?:Error running \w+ script: )?(.*)(?:\nStack Trace: (\w+): )?"
)
"""promptfoo logs an exception in the user's own assertion as a failed assertion."""
_ABORTED = re.compile(
    r"Aborted: |(Error: )?(Operation cancelled|Evaluation exceeded max duration)|AbortError"
)
_STEP_TIMED_OUT = "Evaluation timed out"
_VENDOR = re.compile(r"(?!(file|exec|python|golang|ruby|package|https?|wss?):)[\w-]{2,}:")
"""A provider such as `google:gemini` runs no code of the user's, so there is no agent that could crash."""


class Prompt(Part):
    raw: Text = ""
    label: Text = at("label", "display", default="")


class Tokens(Part):
    input_tokens: Amount = at("prompt")
    output_tokens: Amount = at("completion")
    total_tokens: Amount = at("total")
    reasoning_tokens: Amount = at("completionDetails.reasoning")
    cached_tokens: Amount = at("completionDetails.cacheReadInputTokens", "cached")
    cache_write_tokens: Amount = at("completionDetails.cacheCreationInputTokens")


class Assertion(Part):
    type: Text = ""
    metric: Text = ""
    threshold: Number = None
    provider: Any = None
    inner: Any = at("assert")


class Check(Part):
    """The result of one assertion, or of a set of them."""

    passed: Any = at("pass", default=True)
    score: Number = None
    reason: Text = ""
    assertion: Assertion = Assertion()
    metric: Text = at("assertion.metric", "metadata.assertionSet.metric", default="")
    weight: float = at("assertion.weight", default=1)
    grader_error: Any = at("metadata.graderError")
    component_results: "tuple[Check | None, ...]" = ()
    named_score_weights: Any = None
    judge_wrote: Amount = at("tokensUsed.completion")

    @property
    def parts(self) -> "list[Check]":
        return [part for part in self.component_results if part]

    @property
    def leaves(self) -> "list[Check]":
        """The single assertions. One that has a type may have parts of its own making, which stay out."""
        if not self.parts or self.assertion.type not in ("", "assert-set"):
            return [self]
        return [leaf for part in self.parts for leaf in part.leaves]

    @property
    def gave_no_grade(self) -> bool:
        # Any other exception in the user's own assertion may come of a bad reply, and stays a fail.
        if (raised := _OWN_CHECK_RAISED.match(self.reason)) and is_outside_fault(raised[2] or "", raised[1]):
            return True
        # Older versions leave the assertion out of such a result, and name its type in the reason.
        kind = self.assertion.type or "".join(re.findall(r"\bllm-rubric\b", self.reason)[:1])
        if self.grader_error is True or not _ASKS_A_MODEL.match(kind):
            return self.grader_error is True
        # A judge's own prose may speak of rate limits too, so other words count only if it wrote nothing.
        return bool(
            NO_GRADE.match(self.reason) or (self.judge_wrote == 0 and is_outside_fault("", self.reason))
        )


class Test(Part):
    description: Text = ""
    vars: dict[str, Any] | None = None
    asserts: list[Any] = at("assert", default=[])
    threshold: Number = None
    judge: Any = at("options.provider")
    metadata: dict[str, Any] = at("metadata", default={})

    @property
    def assertions(self) -> list[Assertion]:
        """With those in sets. One that is a reference to a file has nothing to read."""
        outer = [Assertion.model_validate(one) for one in self.asserts if isinstance(one, dict)]
        inner = (one for check in outer if isinstance(check.inner, list) for one in check.inner)
        return outer + [Assertion.model_validate(one) for one in inner if isinstance(one, dict)]


class Row(Part):
    """One test, put once to one prompt and provider."""

    success: bool
    provider_id: Text = at("provider.id", default="")
    provider_label: Text = at("provider.label", default="")
    prompt: Prompt = Prompt()
    prompt_idx: int | None = None
    test_idx: int = 0
    test_case: Test = Test()
    vars: dict[str, Any] = at("vars", default={})
    output: Any = at("response.output")
    provider_error: Any = at("response.error")
    cached: Any = at("response.cached")
    finish_reason: Text = at("response.finishReason", default="")
    tokens: Tokens = at("response.tokenUsage", default=Tokens())
    date: Text = at("response.metadata.http.headers.date", default="")
    grading_result: Check | None = None
    error: Text = ""
    failure_reason: int | None = None
    score: Number = 0
    named_scores: dict[str, Number] = at("namedScores", default={})
    latency_ms: Amount = None
    cost: Amount = None

    @property
    def vars_of_test(self) -> dict[str, Any]:
        given = self.vars if self.test_case.vars is None else self.test_case.vars
        return {name: value for name, value in given.items() if name not in _RUNTIME_VARS}

    @cached_property
    def checks(self) -> list[Check]:
        return self.grading_result.leaves if self.grading_result else []

    @property
    def was_aborted(self) -> bool:
        return self.failure_reason != FAILED and _ABORTED.match(self.error) is not None

    @property
    def verdict(self) -> Ending:
        """promptfoo's own. A fail is named for the first assertion that failed."""
        if self.success:
            return Ending("pass")
        if self.error == _NO_OUTPUT:
            return Ending("fail", "no output")
        types = (one.assertion.type for one in self.checks if not (one.passed or one.gave_no_grade))
        return Ending("fail", f"failed {next(filter(None, types), 'assertion')}")

    @property
    def fault(self) -> Ending | None:
        """Why it was never graded, if so. `error` does not tell: a failed assertion sets it too."""
        # Files from before `failureReason` show a fault as an error that was never graded.
        is_old = self.failure_reason is None
        ungraded = is_old and not self.grading_result and self.error not in ("", _NO_OUTPUT)
        if not self.success and (self.failure_reason == ERRED or ungraded):
            return self._raised()
        # The verdict rests on a judge that gave no grade, unless another assertion settles it.
        deciding = [check for check in self.checks if bool(check.passed) == self.success]
        lost = [check.gave_no_grade for check in deciding]
        return Ending("error", GRADER_ERROR) if (any(lost) if self.success else lost and all(lost)) else None

    def _raised(self) -> Ending:
        if self.was_aborted or self.error.startswith(_STEP_TIMED_OUT):
            return Ending("error", "aborted" if self.was_aborted else "timed out")
        if self.output not in (None, "") and not self.provider_error:
            return Ending("error", GRADER_ERROR)  # the provider had answered, so an assertion raised
        status = re.search(r"(?:API error|status(?: code)?|HTTP):? ([45]\d\d)\b", self.error[:200])
        outage = f"HTTP {status[1]}" if status else "provider error"
        ending = ending_of_fault("", self.error, outage=outage)
        is_promptfoos_own = ending.reason.startswith("crashed") and _VENDOR.match(self.provider_id)
        return Ending("error", outage) if is_promptfoos_own else ending

    @property
    def scores(self) -> dict[str, float | None]:
        """The overall score and each named one. None where a judge's fault has been counted as a zero."""
        if self.error == _NO_OUTPUT:
            return {OVERALL: 0} | {one.metric: 0 for one in self.test_case.assertions if one.metric}
        scores = {OVERALL: None if any(check.gave_no_grade for check in self.checks) else self.score}
        parts = self.grading_result.parts if self.grading_result else []
        for name, value in self.named_scores.items():
            own = [part for part in parts if part.metric == name]
            lost = any(leaf.gave_no_grade for part in own for leaf in part.leaves)
            scores[name] = None if lost else self._mean_of_summed(value, own)
        return scores

    def _mean_of_summed(self, value: float | None, own: list[Check]) -> float | None:
        """Files from before `namedScoreWeights` hold the sum of the assertions that share a metric."""
        if value is None or len(own) < 2 or (self.grading_result and self.grading_result.named_score_weights):
            return value
        if not (total := sum(check.weight for check in own)):
            return value
        is_sum = math.isclose(value, sum(check.score or 0 for check in own), abs_tol=1e-6)
        return sum((check.score or 0) * check.weight for check in own) / total if is_sum else value

    def judges(self, summary: "Summary") -> Iterator[str]:
        """The model behind each assertion that asks one."""
        for assertion in self.test_case.assertions or [check.assertion for check in self.checks]:
            if _ASKS_A_MODEL.match(assertion.type):
                yield _name_of(assertion.provider or self.test_case.judge or summary.default_test.judge)


def _name_of(judge: object) -> str:
    """A provider is an id, an object with one, or one of those for each of text and embeddings."""
    if isinstance(judge, dict) and isinstance(judge.get("text"), dict | str):
        judge = judge["text"]
    if not isinstance(judge, dict):
        return str(judge or _DEFAULT_JUDGE)
    config = judge.get("config")
    name = judge.get("id") or judge.get("modelName") or judge.get("label") or "a custom provider"
    return f"{name} {config['model']}" if isinstance(config, dict) and "model" in config else str(name)


def _inline(test: object) -> object:
    """A config may name a file in place of the test, or of its variables or assertions."""
    shapes = {"vars": dict, "assert": list, "metadata": dict}
    given = test.items() if isinstance(test, dict) else ()
    return {key: value for key, value in given if isinstance(value, shapes.get(key, object))}


class Summary(Part):
    """A `.json` file. The command wraps in `results` what the Node package gives bare."""

    rows: list[Any] = at("results.results", "results", default=[])
    timestamp: Text = at("results.timestamp", "timestamp", default="")
    prompts: tuple[Prompt, ...] = at(
        "results.prompts", "prompts", "results.table.head.prompts", "table.head.prompts", default=()
    )
    """One for each provider and prompt, with the template as `raw`."""
    default_test: Annotated[Test, BeforeValidator(_inline)] = at("config.defaultTest", default=Test())
    repeat: Amount = at("runtimeOptions.repeat")
    tests: Any = at("config.tests")
    failures: Amount = at("results.stats.failures", "stats.failures")
    duration: Amount = at("results.stats.durationMs", "stats.durationMs")
    """Set when the eval ends, by the versions that also give `repeat`."""
