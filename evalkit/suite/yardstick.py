"""What grades a suite, so that a changed yardstick is never taken for a changed agent."""

from collections.abc import Iterator, Sequence

from evalkit.core.cases import Case, digest
from evalkit.core.config import Config
from evalkit.core.errors import SetupError
from evalkit.core.plaintext import one_line
from evalkit.core.scores import Score
from evalkit.core.secrets import without_keys
from evalkit.core.user_code import load_function, split_spec
from evalkit.suite.expectations.forms import Expectation, expectations_of
from evalkit.suite.expectations.rubrics import Rubric, span
from evalkit.suite.source import source_digest


def graded_by(cases: Sequence[Case], config: Config) -> dict[str, str]:
    """A short text for each part of the yardstick that no case's fingerprint tells apart."""
    parts = {}
    if config.judge and any(_rubrics(cases)):
        judge = config.judge
        settings = (
            f" ({digest([judge.temperature, without_keys(judge.params)])})"
            if judge.temperature is not None or judge.params
            else ""
        )
        parts["judge"] = f"{judge.model}{' (scripted)' if judge.provider == 'stub' else settings}"
        if "judge" in config.expect:
            parts["rubric"] = digest(config.expect["judge"])
    for spec in grader_specs(cases):
        load_function(spec, config.folders)
        module, attributes = split_spec(spec)
        parts[f"grader {spec}"] = source_digest(module, attributes[0], config.folders)
    return parts


def grader_specs(cases: Sequence[Case]) -> list[str]:
    return sorted({grader.spec for expectation in _expectations(cases) for grader in expectation.graders})


def declared_scores(cases: Sequence[Case], config: Config) -> dict[str, Score]:
    """The config's scores, and those that a rubric names.

    Raises:
        SetupError: Two rubrics give one score different ranges.
    """
    scores = dict(config.scores)
    for rubric in _rubrics(cases):
        own = rubric.under(config.scores).declared
        if rubric.score and (first := scores.setdefault(rubric.score, own)) != own:
            raise SetupError(
                f"The score '{one_line(rubric.score, 60)}' runs {span(first)} in one rubric, and {span(own)} "
                "in another. Give it one range, or use two names."
            )
    return scores


def judge_calls(case: Case) -> int:
    """The most calls that one trial of a case makes to the judge, before any retry."""
    return sum(1 for _ in _rubrics([case]))


def _rubrics(cases: Sequence[Case]) -> Iterator[Rubric]:
    return (rubric for expectation in _expectations(cases) for rubric in expectation.rubrics)


def _expectations(cases: Sequence[Case]) -> Iterator[Expectation]:
    """Those that call for a judge or a grader. The others need no second reading."""
    for case in cases:
        if case.turns or {"judge", "grader"} & set(case.expect or ()):
            yield from expectations_of(case).values()
