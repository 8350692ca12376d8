"""Ready-made parts of a report, a function each. Most are one frame passed to `table` or `chart`."""

from importlib import import_module
from types import ModuleType

__all__ = ["blame", "calibration", "candidates", "comparison", "history", "run"]


def __getattr__(name: str) -> ModuleType:
    """A report loads only its own sections."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return import_module(f"{__name__}.{name}")
