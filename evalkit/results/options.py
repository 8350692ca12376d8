"""How another tool's results are read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Self

from evalkit.core.errors import EvalkitError
from evalkit.core.options import as_arguments, option, parse_column
from evalkit.core.times import TimeError, parse_time

if TYPE_CHECKING:
    from evalkit.core.config import Config
    from evalkit.core.scores import Score

Columns = Mapping[str, str] | list[str] | None
"""Our names for a table's columns, each with the file's own: a mapping, or values of `--column`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportOptions:
    model: str | None = option("ID", "The model of another tool's log, or of rows that name none.")
    time: str | datetime | None = option("ISO", "The time of another tool's log, or of rows that give none.")
    scorer: str | None = option("NAME", "The scorer, metric or column that says whether a trial passed.")
    threshold: float | None = option("X", "The least score that passes, in a log with graded scores.", float)
    columns: Columns = option(
        "OURS=THEIRS", "A table's own name for a column. Repeatable.", list[str], flag="--column"
    )
    settings: "Config | None" = field(default=None, repr=False)
    """Declares scores, and gives names for columns that a table need not have."""

    def __post_init__(self) -> None:
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise EvalkitError(f"--threshold is {self.threshold}. Give the least score that passes.")
        _ = self.given_time  # a wrong one is refused even where the file has times of its own
        object.__setattr__(self, "model", (self.model or "").strip() or None)

    def under(self, config: "Config | None") -> Self:
        return replace(self, settings=config)

    @property
    def arguments(self) -> tuple[str, ...]:
        """As flags, whether they were given as flags or from Python."""
        columns = [f"{ours}={theirs}" for ours, theirs in self.column_map.items()]
        return tuple(as_arguments(replace(self, time=self.time and str(self.time), columns=columns)))

    @property
    def given_time(self) -> datetime | None:
        try:
            return None if self.time is None else parse_time(str(self.time))
        except TimeError as error:
            raise EvalkitError(f"--time {error}") from None

    @property
    def declared(self) -> "dict[str, Score]":
        return self.settings.scores if self.settings else {}

    @property
    def column_map(self) -> dict[str, str]:
        given = self.columns or ()
        return dict(given if isinstance(given, Mapping) else map(parse_column, given))
