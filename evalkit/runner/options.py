"""What belongs to one run rather than to the config."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.core.errors import EvalkitError
from evalkit.core.options import option, switch
from evalkit.core.plaintext import one_line

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from evalkit.results.loading import RunSource


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOptions:
    filter: str | Sequence[str] | None = option(
        "NAME", "Only this suite or kind. Repeat for more.", list[str]
    )
    case: str | Sequence[str] | None = option("ID", "Only this case. Repeat for more.", list[str])
    failed: "RunSource | Sequence[RunSource] | None" = option(
        "RUN", "Only the cases that failed or erred in this run.", list[Path]
    )
    seed: str | None = option("NAME", "Name the run, and seed the stub. Default: unique.")
    outage: float | None = option("SHARE", "Make this share of the scripted stub's trials errors.", float)
    out: str | PathLike[str] | None = option("FILE", "The run file. Default: runs/MODEL/NAME.jsonl.", Path)
    resume: bool = switch("Go on from the saved trials: draw only the unstarted and errored ones.")
    shard: str | tuple[int, int] | None = option("I/N", "Draw part I of N of the cases, for `merge`.")
    executor: "Executor | None" = None
    """Calls a `python` target."""
    progress: bool = True
    advice: str | None = None
    """What to do after an interruption, where `--resume` is not the way."""

    def __post_init__(self) -> None:
        if self.outage is not None and not 0 <= self.outage <= 1:
            raise EvalkitError(f"--outage is {self.outage:g}. Give a share from 0 to 1 (write 30% as 0.3).")
        if self.seed is not None and not str(self.seed).strip():
            raise EvalkitError("--seed is empty. Give the run a name, or leave the flag out.")

    @property
    def part(self) -> tuple[int, int] | None:
        """The shard, as I and N."""
        if self.shard is None:
            return None
        text = self.shard if isinstance(self.shard, str) else "/".join(map(str, self.shard))
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise EvalkitError(f"--shard is '{one_line(text, 40)}'. Write I/N with I from 1 to N, as in 2/3.")
        return int(match[1]), int(match[2])


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentOptions:
    """Keys of the config that a flag replaces. `Config.with_settings` takes them as they are."""

    model: str | None = option("ID", "The model, in place of the config's.")
    trials: int | None = option("N", "Trials a case, in place of the config's.", int)
    columns: list[str] | None = option(
        "OURS=THEIRS", "The cases file's own name for a key. Repeatable.", list[str], flag="--column"
    )
