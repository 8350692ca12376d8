"""Carries the object being reported into the kernel, so that a page shows exactly what its caller held.

The pickle lives in a private temporary folder. Its path travels in the kernel's environment and is no
notebook parameter: an executed notebook that is run again falls back on the files that it names.
"""

import os
import pickle
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_VARIABLE = "EVALKIT_REPORT_SUBJECT"


def leave(subject: object, folder: Path) -> dict[str, str]:
    """Save the subject, and return the environment that lets a kernel collect it."""
    path = folder / "subject.pickle"
    path.write_bytes(pickle.dumps(subject))
    return {_VARIABLE: str(path)}


def collect(kind: type[T]) -> T | None:
    """The subject of this kind that was left for this kernel; None under plain papermill or Jupyter."""
    path = os.environ.get(_VARIABLE)
    subject = pickle.loads(Path(path).read_bytes()) if path else None
    return subject if isinstance(subject, kind) else None
