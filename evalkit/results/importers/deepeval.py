"""DeepEval's saved run: a `test_run_*.json` file, or `.deepeval/.latest_test_run.json`."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, ConfigDict, Field
from pydantic.alias_generators import to_camel

from evalkit.core.cases import Case, digest
from evalkit.core.errors import FileError
from evalkit.core.runs import Run
from evalkit.core.trials import Reply, ToolCall
from evalkit.results.importers.attempts import GRADER_ERROR, Attempt, Ending, Mark, Marking
from evalkit.results.importers.documents import Amount, Documents, Part, Text, checked, whole
from evalkit.results.importers.drafts import UNKNOWN_MODEL, NoResultsError, id_from_content, kind_in, time_of
from evalkit.results.importers.repeats import name_of, without_repeat_numbers
from evalkit.results.importers.scores import spelt_as
from evalkit.results.importers.scrubbing import LogScrubber
from evalkit.results.options import ImportOptions

# With no name of its own, a test case is named for its position, or for its pytest parameter's.
_BY_POSITION = re.compile(r"(conversational_)?test_case_\d+|.*\[(.*-)?(test_case|golden|case)\d+(-.*)?]")
_TIME_IN_NAME = re.compile(r"(\d{8})_(\d{6})")


class _Part(Part):
    # Some versions save their fields' names, and others the aliases.
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Metric(_Part):
    name: str = Field(validation_alias=AliasChoices("name", "metric"))
    threshold: float | None = None
    success: bool | None = None
    score: float | None = None
    reason: str = ""
    error: str = ""
    flaky: bool = False
    evaluation_model: str = ""

    @property
    def gave_no_grade(self) -> bool:
        """Without `--ignore-errors`, a metric that raised is saved as failed, with not even its error."""
        return bool(self.error) or (self.success is False and self.score is None and not self.reason)

    @property
    def passes_when_low(self) -> bool:
        """As toxicity, bias and hallucination do."""
        if self.score is None or self.threshold is None or self.error or self.score == self.threshold:
            return False
        return self.success == (self.score < self.threshold)


class Call(_Part):
    name: str = ""
    input_parameters: dict[str, Any] = Field(default_factory=dict)


class Turn(_Part):
    role: str = ""
    content: str = ""
    input: str = ""
    """Older versions hold a whole exchange in one turn."""
    actual_output: str = ""


class TestCase(_Part):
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
    def asked(self) -> str:
        """A simulated user says something else each time, so a conversation goes by its scenario."""
        said = (turn.input or turn.content for turn in self.turns if turn.role in ("", "user"))
        return self.input or self.scenario or "\n".join(said)


class TestRun(_Part):
    test_cases: tuple[TestCase, ...] = Field(
        default=(), validation_alias=AliasChoices("testCases", "test_cases", "test_results")
    )
    """The last is in what `evaluate` returns, which some save themselves."""
    conversational_test_cases: tuple[TestCase, ...] = ()
    test_failed: Amount = None
    hyperparameters: dict[str, Any] = Field(default_factory=dict)


def read_json(path: Path, documents: Documents, options: ImportOptions) -> list[Run]:
    _, document = next(documents)
    if second := next(documents, None):
        raise FileError(path, "starts a second test run. Keep each in its own file.", second[0])
    saved = checked(TestRun, document.get("testRunData", document), "its test run", path)
    scrub = LogScrubber(path)
    scrub.learn(saved.hyperparameters)
    tests = sorted((*saved.test_cases, *saved.conversational_test_cases), key=lambda test: test.order)
    names, all_repeats_ran = without_repeat_numbers([name_of(test.name) for test in tests])
    for test, (_, function, parameters) in zip(tests, names, strict=True):
        test.name = f"{function}[{parameters}]" if parameters else function
    attempts = [_attempt(test, case, scrub) for test, case in zip(tests, _cases(tests, scrub), strict=True)]
    marking = Marking(attempts, options, path)
    draft = marking.draft(attempts)
    if not draft.trials:
        raise NoResultsError(path, "has no test case that was measured. Run the evaluation again.")
    metrics = defaultdict[str, list[Metric]](list)
    for metric in (metric for test in tests for metric in test.metrics or ()):
        metrics[scrub.line(metric.name)].append(metric)
    for name, uses in metrics.items():
        if any(use.passes_when_low for use in uses):
            _refuse_reading_upwards(name, marking, options, path)
        if marking.scorer is None:
            draft.note_yardstick(f"threshold of {name}", (use.threshold for use in uses))
        if marking.scorer in (None, name) or name in marking.declared:
            draft.note_yardstick(f"judge of {name}", (scrub.text(use.evaluation_model) for use in uses))
    named = {key.lower(): value for key, value in saved.hyperparameters.items()}
    stamp = _TIME_IN_NAME.search(path.stem)
    run = draft.to_run(
        "deepeval",
        options,
        name=path.stem.lstrip("."),
        model=options.model or scrub.text(str(named.get("model") or UNKNOWN_MODEL)),
        time=time_of(f"{stamp[1]}T{stamp[2]}" if stamp else "", path, options),
        finished=all_repeats_ran and not (saved.test_failed and all(test.success for test in tests)),
    )
    return [run]


def _refuse_reading_upwards(name: str, marking: Marking, options: ImportOptions, path: Path) -> None:
    """A rise in toxicity must not pass as a better score."""
    declared = options.declared.get(spelt_as(name, options.declared))
    if marking.scorer == name:
        cure = "--scorer passes high scores. Leave it out, and DeepEval's own verdicts are read."
    elif declared and declared.better == "higher":
        cure = f'Declare it in the config, under [scores.{json.dumps(name)}], with better = "lower".'
    else:
        return
    raise FileError(path, f"passes '{name}' when it is low. {cure}")


def _cases(tests: list[TestCase], scrub: LogScrubber) -> list[Case]:
    """A case goes by its name where that is its own, and else by what it asks and expects."""
    contents = defaultdict[str, set[str]](set)
    for test in tests:
        contents[test.name].add(digest([test.asked, test.expected_output]))
    cases = []
    for test in tests:
        content = [test.asked, test.expected_output]
        if not test.name or _BY_POSITION.fullmatch(test.name):
            case_id = id_from_content(scrub.text(test.asked), content)
        elif len(contents[test.name]) > 1:
            case_id = id_from_content(scrub.text(test.name), [test.name, *content])
        else:
            case_id = scrub.name(test.name)
        expected = {"expected": scrub.text(test.expected_output)} if test.expected_output else None
        kind = scrub.line(kind_in(test.metadata))
        cases.append(Case(id=case_id, input=scrub.text(test.asked), expect=expected, kind=kind))
    return cases


def _attempt(test: TestCase, case: Case, scrub: LogScrubber) -> Attempt:
    metrics = test.metrics or ()
    failed = [metric for metric in metrics if metric.success is False and not metric.flaky]
    blamed = next((metric for metric in failed if not metric.gave_no_grade), None)
    erred = next((metric for metric in metrics if metric.gave_no_grade and not metric.flaky), None)
    if blamed:
        verdict = Ending("fail", scrub.line(f"failed {blamed.name}"), scrub.text(blamed.reason))
    elif erred:
        verdict = Ending("error", GRADER_ERROR, scrub.text(erred.error))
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
            scrub.line(metric.name): Mark(None, GRADER_ERROR, scrub.text(metric.error))
            if metric.gave_no_grade
            else Mark(metric.score, explanation=scrub.text(metric.reason))
            for metric in metrics
        },
        reply=_reply(test, scrub),
        latency=test.completion_time,
    )


def _reply(test: TestCase, scrub: LogScrubber) -> Reply | None:
    answers = [turn.actual_output or turn.content for turn in test.turns if turn.role != "user"]
    text = answers[-1] if answers else test.actual_output
    if text is None:
        return None
    calls = (Call(name=call) if isinstance(call, str) else call for call in test.tools_called)
    return Reply(
        text=scrub.text(text),
        calls=tuple(ToolCall(scrub.text(call.name), scrub.json(call.input_parameters)) for call in calls),
        input_tokens=whole(test.input_token_count),
        output_tokens=whole(test.output_token_count),
        cost=test.token_cost,
    )
