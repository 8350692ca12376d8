"""Numbers that a trial carries beside its outcome: scores, which a grader gives, and costs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, floor
from typing import Any, Literal, get_args

from pydantic import ConfigDict, with_config

from evalkit.core.errors import EvalkitError
from evalkit.core.plaintext import one_line

CostName = Literal["cost", "latency", "input_tokens", "output_tokens"]
COSTS: tuple[CostName, ...] = get_args(CostName)
LARGEST_VALUE = 1e15
COMMON_RANGES = ((0.0, 1.0), (1.0, 5.0), (0.0, 5.0), (0.0, 10.0), (0.0, 100.0), (-1.0, 1.0))


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """A score's declaration, without which it gates nothing."""

    range: tuple[float, float]
    better: Literal["higher", "lower"] = "higher"
    floor: float | None = None
    """The worst mean that passes."""

    def __post_init__(self) -> None:
        low, high = self.range
        if not (is_measurement(low) and is_measurement(high) and low < high):
            raise ValueError("its range should be the lowest value and then the highest, as in [1, 5]")
        if self.floor is not None and not self.admits(self.floor):
            raise ValueError("its floor should lie in its range")

    def admits(self, value: Any) -> Any:
        """Whether a number, or each in an array, is on the range. A cosine of 1.0000001 is: it is rounded."""
        low, high = self.range
        slack = 1e-6 * (high - low)
        return (low - slack <= value) & (value <= high + slack)

    @property
    def range_text(self) -> str:
        """As `--score` takes it."""
        return "{:.12g}..{:.12g}".format(*self.range)

    @property
    def best(self) -> float:
        return self.range[self.better == "higher"]

    @property
    def worst(self) -> float:
        return self.range[self.better == "lower"]

    def misses_floor(self, mean: float) -> bool:
        """A mean that equals the floor meets it, however the floats were summed."""
        return self.floor is not None and (self.floor - mean) / (self.best - self.worst) > 1e-9


def is_measurement(value: float) -> bool:
    """NaN, and the huge numbers that stand in for infinity, are blanks."""
    return abs(value) <= LARGEST_VALUE


def likely_score(values: Iterable[float]) -> Score:
    """A declaration for an undeclared score: the first common range that holds its values."""
    seen = set(filter(is_measurement, values))
    low, high = min(seen, default=0), max(seen, default=0)
    own = (float(min(floor(low), 0)), float(max(ceil(high), 1)))
    common = (Score(range=ends) for ends in COMMON_RANGES)
    return next((score for score in common if score.admits(low) and score.admits(high)), Score(range=own))


def parse_score(text: str) -> tuple[str, Score]:
    """The value of `--score`."""
    name, _, ends = text.rpartition("=")
    try:
        low, high = map(float, re.split(r"\.\.", ends))
        if name.strip():
            return name.strip(), Score(range=(low, high))
    except ValueError:
        pass
    raise EvalkitError(f"--score is '{one_line(text, 60)}'. Write NAME=LOW..HIGH, as in tone=1..5.")


def parse_budget(text: str) -> tuple[str, float]:
    """The value of `--budget`."""
    name, _, share = text.partition("=")
    try:
        return name.strip(), float(share)
    except ValueError:
        cure = "Write COST=SHARE, as in cost=0.25 for a rise of 25%."
        raise EvalkitError(f"--budget is '{one_line(text, 60)}'. {cure}") from None
