"""How a run is judged: against what, and under which limits."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from evalkit.core.errors import EvalkitError
from evalkit.core.options import option, switch
from evalkit.core.plaintext import one_line

if TYPE_CHECKING:
    from evalkit.core.history import History, Method
    from evalkit.core.runs import Run


@dataclass(frozen=True, slots=True, kw_only=True)
class GateOptions:
    history: "History | str | PathLike[str] | None" = option(
        "FILE", "The history, in place of the config's.", Path
    )
    record: bool = switch("Append the run and its verdict to the history.")
    baseline_model: str | None = option("ID", "Read this model's nights, for a renamed snapshot.")
    method: "Method | None" = option(
        "band|evidence",
        "How the history is read. Default: by the evidence of each case. The band is a plain control limit.",
        Literal["band", "evidence"],
    )
    base: "Run | str | PathLike[str] | None" = option(
        "BASE", "Judge against the base: a git ref or a checkout for `check`, a finished run for `gate`."
    )

    def __post_init__(self) -> None:
        if self.base is not None and self.record:
            raise EvalkitError(
                "--record does not go with --base: a night is judged by its history. Drop one."
            )
        if self.method not in (None, "band", "evidence"):
            raise EvalkitError(f"unknown method '{one_line(str(self.method), 60)}'. Use band or evidence.")
        if self.method == "band" and self.base is not None:
            raise EvalkitError("--method band reads the history, and --base the base branch. Drop one.")


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitOptions:
    """Keys of the config that a flag replaces. `Config.with_settings` takes them as they are."""

    floor: float | None = option("X", "Fail under this rate, such as 0.75.", float)
    max_error_share: float | None = option(
        "X", "Inconclusive when errors exceed this share of trials.", float
    )
    min_coverage: float | None = option(
        "X", "Inconclusive when under this share of the usual cases is compared.", float
    )
    scores: list[str] | None = option(
        "NAME=LOW..HIGH", "Gate on this score, which has this range. Repeatable.", list[str], flag="--score"
    )
    budgets: list[str] | None = option(
        "COST=SHARE", "Fail on a larger rise, as in cost=0.25. Repeatable.", list[str], flag="--budget"
    )
    strict: bool = switch("Fail on any case that clearly fell, even a borderline one.")
