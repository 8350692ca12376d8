"""What belongs to one run rather than to the config."""

import re
from concurrent.futures import Executor
from dataclasses import dataclass
from os import PathLike

from evalkit.errors import EvalkitError
from evalkit.plaintext import one_line


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOptions:
    filter: str | None = None
    """A suite or kind."""
    seed: str | None = None
    """The run's name, which also seeds the stub. Unique by default."""
    outage: float | None = None
    """The share of the stub's trials that are errors."""
    out: str | PathLike[str] | None = None
    resume: bool = False
    shard: str | tuple[int, int] | None = None
    """`"2/3"` or `(2, 3)`."""
    executor: Executor | None = None
    """Calls a `python` target."""
    progress: bool = True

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
