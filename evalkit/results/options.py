"""How another tool's results are read."""

from dataclasses import dataclass
from datetime import datetime

from evalkit.core.options import option


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportOptions:
    model: str | None = option("ID", "The model of another tool's log, or of rows that name none.")
    time: str | datetime | None = option("ISO", "The time of another tool's log, or of rows that give none.")
    scorer: str | None = option("NAME", "The scorer to read, in a log that has several.")
    threshold: float | None = option("X", "The least score that passes, in a log with graded scores.", float)
