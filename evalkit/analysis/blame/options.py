"""The options of `blame` that no other command has."""

from dataclasses import dataclass

from evalkit.core.errors import EvalkitError
from evalkit.core.options import option

SEARCH_CALLS = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class BlameOptions:
    since: str | None = option("REF", "Search the commits after this one.")
    max_calls: int | None = option(
        "N", f"Stop after this many. Default: {SEARCH_CALLS}, and 4 for each case to look through.", int
    )

    def __post_init__(self) -> None:
        if self.max_calls is not None and self.max_calls < 1:
            raise EvalkitError(f"--max-calls is {self.max_calls}. Give 1 or more.")
