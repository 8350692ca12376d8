"""The parts of promptfoo's output that are read, and what one result says of itself."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from evalkit.results.importers.attempts import GRADER_ERROR, OVERALL, ending_of_fault, is_outside_fault
from evalkit.results.importers.documents import Amount, CamelPart, Number, Text
from evalkit.results.importers.drafts import Ending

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
_NO_GRADE = re.compile(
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


class Provider(CamelPart):
    id: Text = ""
    label: Text = ""


class Prompt(CamelPart):
    raw: Text = ""
    label: Text = Field(default="", validation_alias=AliasChoices("label", "display"))


def _detail(key: str, *others: str) -> Any:
    return Field(default=None, validation_alias=AliasChoices(AliasPath("completionDetails", key), *others))


class Tokens(CamelPart):
    input_tokens: Amount = Field(default=None, validation_alias="prompt")
    output_tokens: Amount = Field(default=None, validation_alias="completion")
    total_tokens: Amount = Field(default=None, validation_alias="total")
    reasoning_tokens: Amount = _detail("reasoning")
    cached_tokens: Amount = _detail("cacheReadInputTokens", "cached")
    cache_write_tokens: Amount = _detail("cacheCreationInputTokens")


class Response(CamelPart):
    output: Any = None
    error: Text = ""
    cached: Any = False
    finish_reason: Text = ""
    token_usage: Tokens = Tokens()
    date: Text = Field(default="", validation_alias=AliasPath("metadata", "http", "headers", "date"))


class Assertion(CamelPart):
    type: Text = ""
    metric: Text = ""
    weight: Number = None
    threshold: Number = None
    provider: Any = None
    inner: Any = Field(default=None, validation_alias="assert")


class Check(CamelPart):
    """The result of one assertion, or of a set of them."""

    passed: Any = Field(default=True, validation_alias="pass")
    score: Number = None
    reason: Text = ""
    assertion: Assertion = Assertion()
    set_metric: Text = Field(default="", validation_alias=AliasPath("metadata", "assertionSet", "metric"))
    grader_error: Any = Field(default=False, validation_alias=AliasPath("metadata", "graderError"))
    component_results: "tuple[Check | None, ...]" = ()
    named_score_weights: Any = None
    judge_wrote: Amount = Field(default=None, validation_alias=AliasPath("tokensUsed", "completion"))

    @property
    def parts(self) -> "list[Check]":
        return [part for part in self.component_results if part]

    @property
    def metric(self) -> str:
        return self.assertion.metric or self.set_metric

    @property
    def leaves(self) -> "list[Check]":
        """The single assertions. One that has a type may have parts of its own making, which stay out."""
        if not self.parts or self.assertion.type not in ("", "assert-set"):
            return [self]
        return [leaf for part in self.parts for leaf in part.leaves]

    @property
    def gave_no_grade(self) -> bool:
        if _met_an_outage(self.reason):
            return True
        # Older versions leave the assertion out of such a result, and name its type in the reason.
        kind = self.assertion.type or "".join(re.findall(r"\bllm-rubric\b", self.reason)[:1])
        if self.grader_error is True or not _ASKS_A_MODEL.match(kind):
            return self.grader_error is True
        # A judge's own prose may speak of rate limits too, so other words count only if it wrote nothing.
        return is_a_judges_fault(self.reason) or (self.judge_wrote == 0 and is_outside_fault("", self.reason))


class Test(CamelPart):
    description: Text = ""
    vars: dict[str, Any] | None = None
    asserts: list[Any] = Field(default_factory=list, validation_alias="assert")
    threshold: Number = None
    judge: Any = Field(default=None, validation_alias=AliasPath("options", "provider"))
    metadata: dict[str, Any] = Field(default_factory=dict)

    @property
    def assertions(self) -> list[Assertion]:
        """With those in sets. One that is a reference to a file has nothing to read."""
        outer = [Assertion.model_validate(one) for one in self.asserts if isinstance(one, dict)]
        inner = (one for check in outer if isinstance(check.inner, list) for one in check.inner)
        return outer + [Assertion.model_validate(one) for one in inner if isinstance(one, dict)]


class Row(CamelPart):
    """One test, put once to one prompt and provider."""

    success: bool
    provider: Provider = Provider()
    prompt: Prompt = Prompt()
    prompt_idx: int | None = None
    test_idx: int = 0
    test_case: Test = Test()
    vars: dict[str, Any] = Field(default_factory=dict)
    response: Response = Response()
    grading_result: Check | None = None
    error: Text = ""
    failure_reason: int | None = None
    score: Number = 0
    named_scores: dict[str, Number] = Field(default_factory=dict)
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
        ungraded = (
            self.failure_reason is None and not self.grading_result and self.error not in ("", _NO_OUTPUT)
        )
        if not self.success and (self.failure_reason == ERRED or ungraded):
            return self._raised()
        # The verdict rests on a judge that gave no grade, unless another assertion settles it.
        deciding = [check for check in self.checks if bool(check.passed) == self.success]
        lost = [check.gave_no_grade for check in deciding]
        return Ending("error", GRADER_ERROR) if (any(lost) if self.success else lost and all(lost)) else None

    def _raised(self) -> Ending:
        if self.was_aborted or self.error.startswith(_STEP_TIMED_OUT):
            return Ending("error", "aborted" if self.was_aborted else "timed out")
        if self.response.output not in (None, "") and not self.response.error:
            return Ending("error", GRADER_ERROR)  # the provider had answered, so an assertion raised
        status = re.search(r"(?:API error|status(?: code)?|HTTP):? ([45]\d\d)\b", self.error[:200])
        outage = f"HTTP {status[1]}" if status else "provider error"
        ending = ending_of_fault("", self.error, outage=outage)
        is_promptfoos_own = ending.reason.startswith("crashed") and _VENDOR.match(self.provider.id)
        return Ending("error", outage) if is_promptfoos_own else ending

    @property
    def scores(self) -> dict[str, float | None]:
        """The overall score and each named one. None where a judge's fault has been counted as a zero."""
        if self.error == _NO_OUTPUT:
            return dict.fromkeys(
                [OVERALL, *filter(None, (one.metric for one in self.test_case.assertions))], 0
            )
        scores = {OVERALL: None if any(check.gave_no_grade for check in self.checks) else self.score}
        by_metric = defaultdict[str, list[Check]](list)
        for part in self.grading_result.parts if self.grading_result else []:
            by_metric[part.metric].append(part)
        for name, value in self.named_scores.items():
            own = by_metric[name]
            lost = any(leaf.gave_no_grade for part in own for leaf in part.leaves)
            scores[name] = None if lost else self._mean_of_summed(value, own)
        return scores

    def _mean_of_summed(self, value: float | None, own: list[Check]) -> float | None:
        """Files from before `namedScoreWeights` hold the sum of the assertions that share a metric."""
        if value is None or len(own) < 2 or (self.grading_result and self.grading_result.named_score_weights):
            return value
        given = [
            (check.score or 0, 1 if check.assertion.weight is None else check.assertion.weight)
            for check in own
        ]
        total = sum(weight for _, weight in given)
        if total and math.isclose(value, sum(score for score, _ in given), abs_tol=1e-6):
            return sum(score * weight for score, weight in given) / total
        return value

    def judges(self, summary: "Summary") -> Iterator[str]:
        """The model behind each assertion that asks one."""
        for assertion in self.test_case.assertions or [check.assertion for check in self.checks]:
            if _ASKS_A_MODEL.match(assertion.type):
                yield _name_of(assertion.provider or self.test_case.judge or summary.default_test.judge)


def is_a_judges_fault(reason: str) -> bool:
    return _NO_GRADE.match(reason) is not None


def _met_an_outage(reason: str) -> bool:
    """Any other exception in the user's own assertion may come of a bad reply, and stays a fail."""
    raised = _OWN_CHECK_RAISED.match(reason)
    return raised is not None and is_outside_fault(raised[2] or "", raised[1])


def _name_of(judge: object) -> str:
    """A provider is an id, an object with one, or one of those for each of text and embeddings."""
    if isinstance(judge, dict) and isinstance(judge.get("text"), dict | str):
        judge = judge["text"]
    if not isinstance(judge, dict):
        return str(judge or _DEFAULT_JUDGE)
    config = judge.get("config")
    names = [judge.get("id") or judge.get("modelName") or judge.get("label") or "a custom provider"]
    return " ".join(
        map(str, names + ([config["model"]] if isinstance(config, dict) and "model" in config else []))
    )


def _in_results(*keys: str) -> Any:
    """The command wraps in `results` what the Node package gives bare."""
    return AliasChoices(AliasPath("results", *keys), AliasPath(*keys))


def _inline(test: object) -> object:
    """A config may name a file in place of the test, or of its variables or assertions."""
    shapes = {"vars": dict, "assert": list, "metadata": dict}
    given = test.items() if isinstance(test, dict) else ()
    return {key: value for key, value in given if isinstance(value, shapes.get(key, object))}


class Summary(CamelPart):
    """A `.json` file. A `.jsonl` file has only the rows."""

    rows: list[Any] = Field(default_factory=list, validation_alias=_in_results("results"))
    timestamp: Text = Field(default="", validation_alias=_in_results("timestamp"))
    prompts: tuple[Prompt, ...] = Field(
        default=(),
        validation_alias=AliasChoices(
            *_in_results("prompts").choices, *_in_results("table", "head", "prompts").choices
        ),
    )
    """One for each provider and prompt, with the template as `raw`."""
    default_test: Annotated[Test, BeforeValidator(_inline)] = Field(
        default=Test(), validation_alias=AliasPath("config", "defaultTest")
    )
    repeat: Amount = Field(default=None, validation_alias=AliasPath("runtimeOptions", "repeat"))
    tests: Any = Field(default=None, validation_alias=AliasPath("config", "tests"))
    failures: Amount = Field(default=None, validation_alias=_in_results("stats", "failures"))
    duration: Amount = Field(default=None, validation_alias=_in_results("stats", "durationMs"))
    """Set when the eval ends, by the versions that also give `repeat`."""
