"""Finds the records in a JSON or YAML object, in the shapes that people and pandas save a table in."""

from collections.abc import Collection
from typing import Any, NamedTuple

from evalkit.core.spreadsheet import column_name


class Records(NamedTuple):
    items: list[Any]
    keys: tuple[str, ...] = ()
    """The object's keys whose lists they are, where they were listed so."""


def records_in(whole: dict[str, Any], known: Collection[str]) -> Records:
    """The records of a file that is one object. At the least, that is the object itself.

    Args:
        known: Names that a record's keys may have, as `column_name` spells them.
    """

    def fit(record: dict[str, Any]) -> int:
        return sum(column_name(key) in known for key in record)

    parts = list(whole.values())
    if len(parts) == 1 and isinstance(parts[0], list) and not fit(whole):
        return Records(parts[0], tuple(whole))
    names, rows = whole.get("columns", []), whole.get("data", [])
    if all_are(str, names) and all_are(list, rows) and {len(row) for row in rows} == {len(names)}:
        return Records([dict(zip(names, row, strict=True)) for row in rows])  # pandas' `split`, and MLflow
    if lists := {key: part for key, part in whole.items() if all_are(dict, part)}:
        best = max(lists.values(), key=lambda part: (fit(part[0]), len(part)))[0]
        if fit(best) >= fit(whole):
            # Each topic may have a list of its own.
            alike = [key for key, part in lists.items() if 2 * len(best.keys() & part[0].keys()) > len(best)]
            keys = tuple(key for key in alike if fit(lists[key][0]) == fit(best))
            return Records([record for key in keys for record in lists[key]], keys)
    if len(parts) > 1 and all_are(list, parts) and len(set(map(len, parts))) == 1 and len(lists) < len(parts):
        return Records([dict(zip(whole, row, strict=True)) for row in zip(*parts, strict=True)])
    are_alike = all_are(dict, parts) and all(part.keys() == parts[0].keys() for part in parts)
    if are_alike and ("0" in parts[0] or fit(whole) > fit(parts[0])):  # columns, by the rows' labels
        return Records([{name: whole[name][row] for name in whole} for row in parts[0]])
    if fit(whole):
        return Records([whole])
    inner = [records_in(part, known) for part in parts if isinstance(part, dict) and not fit(part)]
    if listed := [record for found in inner if found.keys for record in found.items]:
        return Records(listed)
    return Records([{"id": key} | part for key, part in whole.items()] if all_are(dict, parts) else [whole])


def all_are(kind: type, values: Any) -> bool:
    """Whether this is a list of such values, and not an empty one."""
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)
