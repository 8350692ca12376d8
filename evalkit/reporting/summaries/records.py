"""Records as JSON, from their types."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from evalkit.core.history import Night


def picked(record: object, names: str) -> dict[str, Any]:
    """These attributes, whose names are parted by spaces."""
    return {name: as_json(getattr(record, name)) for name in names.split()}


def as_json(value: Any) -> Any:
    """A night is given by its run and its time, and any other record by all its fields."""
    if isinstance(value, Night):
        return picked(value, "run time")
    if is_dataclass(value):
        return picked(value, " ".join(field.name for field in fields(value)))
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    return str(value) if isinstance(value, Path) else value
