"""DeepEval's saved run: a `test_run_*.json` file, or `.deepeval/.latest_test_run.json`."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any, Literal

from evalkit.core.cases import Case
from evalkit.core.errors import FileError
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Run
from evalkit.results.ids import name_of, without_repeat_numbers
from evalkit.results.importers import attempts as logged
from evalkit.results.importers.attempts import GRADER_ERROR, Attempt, Ending, Mark
from evalkit.results.importers.drafts import Draft
from evalkit.results.importers.marking import marking_of
from evalkit.results.importers.sources import Amount, Documents, Part, Source, Text, at

# With no name of its own, a test case is named for its position, or for its pytest parameter's.
_BY_POSITION = re.compile(r"|(conversational_)?test_case_\d+|.*\[(.*-)?(test_case|golden|case)\d+(-.*)?]")
_TIME_IN_NAME = re.compile(r"(\d{8})_(\d{6})")


class Metric(Part):
    """A metric's result. Those of `expectations`, which have no name, and of classifiers are alike."""

    name: str = at("name", "metric", default="Expectations")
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

    @property
    def mark(self) -> Mark:
        if self.gave_no_grade:
            return Mark(None, GRADER_ERROR, self.error)
        return Mark(self.success if self.expected_label else self.score, explanation=self.reason)


class Turn(Part):
    """Older versions hold a whole exchange in one turn, which has no role."""

    role: str = ""
    asked: str = at("input", "content", default="")
    answer: str = at("actualOutput", "actual_output", "content", default="")


class Test(Part):
    name: str = ""
    input: Text = ""
    scenario: str = ""
    turns: tuple[Turn, ...] = ()
    actual_output: Text | None = None
    expected_output: Text = ""
    tools_called: tuple[Any, ...] = ()
    success: bool | None = None
    measured: tuple[Metric, ...] | None = at("metricsData", "metrics_data", "metricsMetadata")
    expectations_data: Metric | None = None
    classifications: tuple[Metric, ...] = ()
    trace: Any = None
    token_cost: Amount = None
    input_token_count: Amount = None
    output_token_count: Amount = None
    completion_time: Amount = None
    order: int = 0
    metadata: dict[str, Any] = at("metadata", "additionalMetadata", "additional_metadata", default={})

    @property
    def metrics(self) -> list[Metric]:
        return [*(self.measured or ()), *filter(None, [self.expectations_data]), *self.classifications]


class Log(Part):
    test_cases: tuple[Test, ...] = at("testCases", "test_results", default=())
    """The second is in what `evaluate` returns, which some save themselves."""
    conversational_test_cases: tuple[Test, ...] = ()
    test_failed: Amount = None
    hyperparameters: dict[str, Any] = at("hyperparameters", default={})


def read_json(source: Source, documents: Documents) -> list[Run]:
    path, document = source.path, source.only(documents)
    saved = source.parse(Log, document.get("testRunData", document))
    source.scrub.learn(saved.hyperparameters)
    tests = sorted((*saved.test_cases, *saved.conversational_test_cases), key=lambda test: test.order)
    names, all_repeats_ran = without_repeat_numbers([name_of(test.name) for test in tests])
    attempts = [_attempt(test, name.in_full, source) for test, name in zip(tests, names, strict=True)]
    marking = marking_of(attempts, source)
    draft = Draft(marking, logged.with_short_ids(attempts))
    metrics = defaultdict[str, list[Metric]](list)
    for metric in (metric for test in tests for metric in test.metrics):
        metrics[metric.name].append(metric)
    better: dict[str, str] = {name: use.better for name in metrics for use in metrics[name] if use.better}
    if marking.scorer and better.get(marking.scorer) == "lower":
        cure = "--scorer passes high scores. Leave it out, and DeepEval's own verdicts are read."
        raise FileError(path, f"passes '{one_line(marking.scorer, 60)}' when it is low. {cure}")
    for name, uses in metrics.items():
        if marking.scorer is None:
            draft.note_yardstick(f"threshold of {name}", (use.threshold for use in uses))
        if marking.scorer in (None, name) or name in marking.declared:
            draft.note_yardstick(f"judge of {name}", (use.evaluation_model for use in uses))
    named = {key.lower(): value for key, value in saved.hyperparameters.items()}
    stamp = _TIME_IN_NAME.search(path.stem)
    run = draft.to_run(
        "deepeval",
        source.options.model or str(named.get("model") or ""),
        source.time(f"{stamp[1]}T{stamp[2]}" if stamp else ""),
        name=path.stem.lstrip("."),
        finished=all_repeats_ran and not (saved.test_failed and all(test.success for test in tests)),
    )
    return [replace(run, better=better)]


def _attempt(test: Test, name: str, source: Source) -> Attempt:
    """A case goes by its name where that is its own, and else by what it asks and expects."""
    # A simulated user says something else each time, so a conversation goes by its scenario.
    said = "\n".join(turn.asked for turn in test.turns if turn.role in ("", "user"))
    asked, expected = test.input or test.scenario or said, test.expected_output
    name = "" if _BY_POSITION.fullmatch(name) else name
    case = Case(
        id=source.id_from(name or asked, [name, asked, expected] if name else [asked, expected]),
        input=asked,
        expect={"expected": expected} if expected else None,
        kind=logged.kind_in(test.metadata),
    )
    text = [test.actual_output, *(turn.answer for turn in test.turns if turn.role != "user")][-1]
    calls = logged.calls_among(test.tools_called, "name", "inputParameters", "input_parameters")
    tokens = {"input_tokens": test.input_token_count, "output_tokens": test.output_token_count}
    reply = None if text is None else logged.billed(text, tokens | {"cost": test.token_cost}, calls=calls)
    marks = {metric.name: metric.mark for metric in test.metrics}
    return Attempt(case, marks, _verdict(test), None, reply, test.completion_time, (name,))


def _verdict(test: Test) -> Ending:
    counted = [metric for metric in test.metrics if not metric.flaky]
    if failed := [metric for metric in counted if metric.success is False and not metric.gave_no_grade]:
        return Ending("fail", f"failed {failed[0].name}", failed[0].reason)
    if erred := [metric for metric in counted if metric.gave_no_grade]:
        return Ending("error", GRADER_ERROR, erred[0].error)
    if not test.metrics and (
        test.success is None or (test.success and test.measured == () and not test.trace)
    ):
        return Ending("skip")  # every metric lacked a parameter, and was skipped
    if test.success is None and all(metric.success is None for metric in test.metrics):
        return Ending(None)  # its metrics have no thresholds
    return Ending("fail", "failed") if test.success is False else Ending("pass")
