"""What grades a suite, so that a changed yardstick is never taken for a changed agent."""

from collections.abc import Sequence

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.scores import Score


def graded_by(cases: Sequence[Case], config: Config) -> dict[str, str]:
    """A short text for each part of the yardstick that lies outside the cases themselves."""
    return {}


def declared_scores(cases: Sequence[Case], config: Config) -> dict[str, Score]:
    """The scores that gate these cases."""
    return dict(config.scores)


def judge_calls(case: Case) -> int:
    """The most calls that one trial of a case makes to the judge, before any retry."""
    return 0
