"""One item of a cases or tools file, before it has a meaning."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.errors import FileError


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    line: int
    value: Any

    def __post_init__(self) -> None:
        # Such values parse, and would then be changed on their way to a run file or an API.
        try:
            json.dumps(self.value, allow_nan=False, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise self.refusal("holds half of a \\u surrogate pair. Write the whole character.") from None
        except ValueError:
            raise self.refusal("holds a number that is too large. Put it in quotes.") from None

    def refusal(self, problem: str) -> FileError:
        return FileError(self.path, problem, self.line)
