"""DeepEval's saved run: a `test_run_*.json` file, or `.deepeval/.latest_test_run.json`."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any, Literal

from pydantic import AliasChoices, Field

from evalkit.core.cases import Case, digest
from evalkit.core.errors import FileError
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Run
from evalkit.core.trials import Reply, ToolCall
from evalkit.results.importers.attempts import GRADER_ERROR, Attempt, Mark, Marking
from evalkit.results.importers.documents import Amount, CamelPart, Documents, Text, checked, only
from evalkit.results.importers.drafts import Ending, NoResultsError, Source, kind_in
from evalkit.results.importers.repeats import name_of, without_repeat_numbers
from evalkit.results.importers.tokens import billed

# With no name of its own, a test case is named for its position, or for its pytest parameter's.
_BY_POSITION = re.compile(r"(conversational_)?test_case_\d+|.*\[(.*-)?(test_case|golden|case)\d+(-.*)?]")
_TIME_IN_NAME = re.compile(r"(\d{8})_(\d{6})")


class Metric(CamelPart):
    """A metric's result. Those of `expectations`, which have no name, and of classifiers are alike."""

    name: str = Field(default="Expectations", validation_alias=AliasChoices("name", "metric"))
    threshold: float | None = None
    success: bool | None = None
    score: float | None = None
    reason: str = ""
    error: str = ""
    flaky: bool = False
    evaluation_model: str = ""
    expected_label: Any = None

    @property
    def gave_no_grade(self) -> bool:
        """Without `--ignore-errors`, a metric that raised is saved as failed, with not even its error."""
        is_silent = self.score is None and not (self.reason or self.expected_label)
        return bool(self.error) or (self.success is False and is_silent)

    @property
    def better(self) -> Literal["higher", "lower"] | None:
        """Toxicity, bias and hallucination pass when low in some versions, and when high in others."""
        if self.score is None or self.threshold in (None, self.score) or self.success is None or self.error:
            return None
        return "lower" if self.success == (self.score < (self.threshold or 0)) else "higher"


class Call(CamelPart):
    name: str = ""
    input_parameters: dict[str, Any] = Field(default_factory=dict)


class Turn(CamelPart):
    role: str = ""
    content: str = ""
    input: str = ""
    """Older versions hold a whole exchange in one turn."""
    actual_output: str = ""


class TestCase(CamelPart):
    name: str = ""
    input: Text = ""
    scenario: str = ""
    turns: tuple[Turn, ...] = ()
    actual_output: Text | None = None
    expected_output: Text = ""
    tools_called: tuple[Call | str, ...] = ()
    success: bool | None = None
    metrics: tuple[Metric, ...] | None = Field(
        default=None, validation_alias=AliasChoices("metricsData", "metrics_data", "metricsMetadata")
    )
    expectations_data: Metric | None = None
    classifications: tuple[Metric, ...] = ()
    trace: Any = None
    token_cost: Amount = None
    input_token_count: Amount = None
    output_token_count: Amount = None
    completion_time: Amount = None
    order: int = 0
    metadata: dict[str, Any] = Field(
        default_factory=dict,
        validation_alias=AliasChoices("metadata", "additionalMetadata", "additional_metadata"),
    )

    @property
    def graded(self) -> list[Metric]:
        expectations = [self.expectations_data] if self.expectations_data else []
        return [*(self.metrics or ()), *expectations, *self.classifications]

    @property
    def asked(self) -> str:
        """A simulated user says something else each time, so a conversation goes by its scenario."""
        said = (turn.input or turn.content for turn in self.turns if turn.role in ("", "user"))
        return self.input or self.scenario or "\n".join(said)


class TestRun(CamelPart):
    test_cases: tuple[TestCase, ...] = Field(
        default=(), validation_alias=AliasChoices("testCases", "test_cases", "test_results")
    )
    """The last is in what `evaluate` returns, which some save themselves."""
    conversational_test_cases: tuple[TestCase, ...] = ()
    test_failed: Amount = None
    hyperparameters: dict[str, Any] = Field(default_factory=dict)


def read_json(source: Source, documents: Documents) -> list[Run]:
    path, document = source.path, only(documents, source.path)
    saved = checked(TestRun, document.get("testRunData", document), "its test run", path)
    source.scrub.learn(saved.hyperparameters)
    tests = sorted((*saved.test_cases, *saved.conversational_test_cases), key=lambda test: test.order)
    names, all_repeats_ran = without_repeat_numbers([name_of(test.name) for test in tests])
    for test, (_, function, parameters) in zip(tests, names, strict=True):
        test.name = f"{function}[{parameters}]" if parameters else function
    attempts = list(map(_attempt, tests, _cases(tests, source)))
    marking = Marking.of(attempts, source)
    draft = marking.draft(attempts)
    if not draft.trials:
        raise NoResultsError(path, "has no test case that was measured. Run the evaluation again.")
    metrics, better = defaultdict[str, list[Metric]](list), dict[str, str]()
    for metric in (metric for test in tests for metric in test.graded):
        metrics[metric.name].append(metric)
        if metric.better:
            better[metric.name] = metric.better
    if better.get(marking.scorer or "") == "lower":
        cure = "--scorer passes high scores. Leave it out, and DeepEval's own verdicts are read."
        raise FileError(path, f"passes '{one_line(marking.scorer or '', 60)}' when it is low. {cure}")
    for name, uses in metrics.items():
        if marking.scorer is None:
            draft.note_yardstick(f"threshold of {name}", (use.threshold for use in uses))
        if marking.scorer in (None, name) or name in marking.declared:
            draft.note_yardstick(f"judge of {name}", (use.evaluation_model for use in uses))
    named = {key.lower(): value for key, value in saved.hyperparameters.items()}
    stamp = _TIME_IN_NAME.search(path.stem)
    run = draft.to_run(
        "deepeval",
        name=path.stem.lstrip("."),
        model=source.options.model or str(named.get("model") or ""),
        time=source.time(f"{stamp[1]}T{stamp[2]}" if stamp else ""),
        finished=all_repeats_ran and not (saved.test_failed and all(test.success for test in tests)),
    )
    return [replace(run, better=better)]


def _cases(tests: list[TestCase], source: Source) -> list[Case]:
    """A case goes by its name where that is its own, and else by what it asks and expects."""
    contents = defaultdict[str, set[str]](set)
    for test in tests:
        contents[test.name].add(digest([test.asked, test.expected_output]))
    cases = []
    for test in tests:
        case_id, content = test.name, [test.asked, test.expected_output]
        if not test.name or _BY_POSITION.fullmatch(test.name):
            case_id = source.id_from(test.asked, content)
        elif len(contents[test.name]) > 1:
            case_id = source.id_from(test.name, [test.name, *content])
        expected = {"expected": test.expected_output} if test.expected_output else None
        cases.append(Case(id=case_id, input=test.asked, expect=expected, kind=kind_in(test.metadata)))
    return cases


def _attempt(test: TestCase, case: Case) -> Attempt:
    metrics = test.graded
    failed = [metric for metric in metrics if metric.success is False and not metric.flaky]
    blamed = next((metric for metric in failed if not metric.gave_no_grade), None)
    erred = next((metric for metric in metrics if metric.gave_no_grade and not metric.flaky), None)
    if blamed:
        verdict = Ending("fail", f"failed {blamed.name}", blamed.reason)
    elif erred:
        verdict = Ending("error", GRADER_ERROR, erred.error)
    elif not metrics and (test.success is None or (test.success and test.metrics == () and not test.trace)):
        verdict = Ending("skip")  # every metric lacked a parameter, and was skipped
    elif test.success is None and all(metric.success is None for metric in metrics):
        verdict = Ending(None)  # its metrics have no thresholds
    else:
        verdict = Ending("fail", "failed") if test.success is False else Ending("pass")
    return Attempt(
        case=case,
        verdict=verdict,
        marks={
            metric.name: Mark(None, GRADER_ERROR, metric.error)
            if metric.gave_no_grade
            else Mark(metric.success if metric.expected_label else metric.score, explanation=metric.reason)
            for metric in metrics
        },
        reply=_reply(test),
        latency=test.completion_time,
    )


def _reply(test: TestCase) -> Reply | None:
    answers = [turn.actual_output or turn.content for turn in test.turns if turn.role != "user"]
    text = answers[-1] if answers else test.actual_output
    if text is None:
        return None
    calls = (Call(name=call) if isinstance(call, str) else call for call in test.tools_called)
    return billed(
        text,
        calls=tuple(ToolCall(call.name, call.input_parameters) for call in calls),
        input_tokens=test.input_token_count,
        output_tokens=test.output_token_count,
        cost=test.token_cost,
    )
