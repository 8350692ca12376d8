"""Finds the records in a JSON or YAML object, in the shapes that people and pandas save a table in."""

from collections.abc import Collection
from typing import Any

from evalkit.core.spreadsheet import column_name


def records_in(whole: dict[str, Any], known: Collection[str]) -> dict[str, list[Any]]:
    """The records of a file that is one object, by the key of their list, or else under an empty key.

    Args:
        known: Names that a record's keys may have, as `column_name` spells them.
    """

    def fit(record: dict[str, Any]) -> int:
        return sum(column_name(key) in known for key in record)

    parts = list(whole.values())
    if parts == [[]]:
        return whole
    names, rows = whole.get("columns", []), whole.get("data", [])
    if all_are(str, names) and all_are(list, rows) and {len(row) for row in rows} == {len(names)}:
        return {"": [dict(zip(names, row, strict=True)) for row in rows]}  # pandas' `split`, and MLflow
    if lists := {key: part for key, part in whole.items() if all_are(dict, part)}:
        best = max(lists.values(), key=lambda part: (fit(part[0]), len(part)))[0]
        if fit(best) >= fit(whole):
            # Each topic may have a list of its own.
            alike = [key for key, part in lists.items() if 2 * len(best.keys() & part[0].keys()) > len(best)]
            return {key: lists[key] for key in alike if fit(lists[key][0]) == fit(best)}
    if len(parts) > 1 and all_are(list, parts) and len(set(map(len, parts))) == 1 and len(lists) < len(parts):
        return {"": [dict(zip(whole, row, strict=True)) for row in zip(*parts, strict=True)]}
    are_alike = all_are(dict, parts) and all(part.keys() == parts[0].keys() for part in parts)
    if are_alike and ("0" in parts[0] or fit(whole) > fit(parts[0])):  # columns, by the rows' labels
        return {"": [{name: whole[name][row] for name in whole} for row in parts[0]]}
    if fit(whole):
        return {"": [whole]}
    inner = {
        key: records_in(part, known) for key, part in whole.items() if type(part) is dict and not fit(part)
    }
    if listed := {f"{key}.{name}": found[name] for key, found in inner.items() for name in found if name}:
        return listed
    return {"": [{"id": key} | part for key, part in whole.items()] if all_are(dict, parts) else [whole]}


def all_are(kind: type, values: Any) -> bool:
    """Whether this is a list of such values, and not an empty one."""
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)
