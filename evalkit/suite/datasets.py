"""Reads a golden dataset as it is, through `[columns]`."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evalkit.core import limits
from evalkit.core.cases import digest
from evalkit.core.cells import list_in
from evalkit.core.config import DEFAULT_FILE, Config
from evalkit.core.errors import FileError
from evalkit.core.plaintext import count, one_line
from evalkit.core.reading import suggest
from evalkit.core.records import all_are
from evalkit.core.scores import COSTS
from evalkit.core.secrets import Scrubber
from evalkit.core.spreadsheet import column_name, named_rows, read_table, spelt_as
from evalkit.suite.cases import Entry, as_text
from evalkit.suite.files import ANSWER_KEYS, KEYS, gathered, is_sheet, misspelt, parse_cell, read_items

log = logging.getLogger(__name__)

Steps = tuple[str | int, ...]
"""The way to a value inside a record."""

ANSWER_LIKE = re.compile(r"expect|answer|truth|reference|output|target|ideal|gold|solution|assert")
"""Names of columns that may hold an answer."""
_AN_ANSWER = re.compile(
    r"(?!.*(format|type|language|style|context|doc|document|option|choice)s?$)"
    r"((.*_)?(expected|expectation|answer|(ground)?truth|ideal|golden|solution|correct|assert).*"
    r"|(.*_)?(reference|target|output|label|gold|rubric|criteria)s?(_?\d+)?|(reference|gold)_.*)"
)
"""Names that say so plainly enough to keep a column from the agent, which needs a `target_language`."""

_TEXT_KEYS = ("id", "input", "kind", "reference", "equals", "contains", "not_contains")
_TABLE_KEYS = (
    *("case", "outcome", "score", "model", "run", "time", "date", "trial", "expected", "reply", "reason"),
    *("status", "error", "skipped", "latency_ms"),
    *("cached_tokens", "cache_write_tokens", "reasoning_tokens", "total_tokens"),
)


def case_columns(config: Config) -> dict[str, str]:
    """The part of `[columns]` that speaks of cases. The rest is for trials tables."""
    for ours, theirs in config.columns.items():
        if ours not in (*KEYS, *_TABLE_KEYS, *COSTS, *config.scores):
            turned = f"Write evalkit's key first: {theirs} = {json.dumps(one_line(ours, 60))}."
            problem = f"[columns] has the unknown key '{one_line(ours, 60)}'."
            cure = turned if theirs in KEYS else suggest(ours, KEYS)
            raise FileError(config.file or DEFAULT_FILE, f"{problem} {cure}")
    return {ours: theirs for ours, theirs in config.columns.items() if ours in KEYS}


def read_dataset(config: Config) -> Iterator[Entry]:
    """Each record as the entry of an ordinary case, for a config that has only its `case_columns`."""
    asked = config.columns.get("input") or config.columns.get("turns") or "input"
    texts = [theirs for ours, theirs in config.columns.items() if ours in _TEXT_KEYS]
    entries = read_records(config.cases, [asked], texts)
    for entry in entries:
        if not isinstance(entry.value, dict):
            raise entry.refusal("a record should be an object, with a name for each of its parts.")
    if entries:
        _check_names(entries, config.columns)
        _check_blanks(entries, config)
    yield from _with_ids(as_case(entry, config.columns) for entry in entries)


def read_records(path: Path, inputs: Sequence[str], texts: Sequence[str] = ()) -> list[Entry]:
    """A file's records under their own names.

    Args:
        inputs: Names that the input may have, by which a sheet's header and the list of records are found.
        texts: Names whose values are text, even where YAML would read a number.
    """
    known = {column_name(part) for name in inputs for part in (name, name.partition(".")[0])}
    if not is_sheet(path):
        return read_items(path, known, texts)
    table = read_table(path, limits.SUITE_BYTES, known | set(map(column_name, texts)))
    return [Entry(path, line, row) for line, row in named_rows(table, table.names())]


def value_at(record: object, name: str) -> Any:
    """None where the record has no such value."""
    steps = _find(record, name)
    return None if steps is None else _at(record, steps)


def leaves(record: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """The dotted names of the values that are not objects."""
    for key, value in record.items():
        yield from leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


def _find(record: object, name: str) -> Steps | None:
    """`Question` finds `question`, and `inputs.question` or `answers.0` a value further in."""
    for head, rest in ((name, ""), name.partition(".")[::2]):
        step: str | int | None = None
        if isinstance(record, dict):
            step = key if (key := spelt_as(head, record)) in record else None
        elif isinstance(record, list) and re.fullmatch(r"\d{1,9}", head) and int(head) < len(record):
            step = int(head)
        if step is not None:
            further = _find(_at(record, (step,)), rest) if rest else ()
            return None if further is None else (step, *further)
    return None


def _at(value: Any, steps: Steps) -> Any:
    for step in steps:
        value = value[step]
    return value


def _without(value: Any, taken: Sequence[Steps]) -> Any:
    """A record without the values that were mapped, so that the agent never finds the answer in it."""
    if not isinstance(value, dict):
        return {}
    inside = {key: [steps[1:] for steps in taken if steps[0] == key] for key in value}
    left = {
        key: _without(value[key], ways) if ways else value[key]
        for key, ways in inside.items()
        if () not in ways
    }
    return {key: part for key, part in left.items() if part or not inside[key]}


def without_answers(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """What the agent may see of the columns that `[columns]` leaves over. Graders and the judge see all."""
    return {
        name: without_answers(value) if isinstance(value, dict) else value
        for name, value in metadata.items()
        if not _AN_ANSWER.fullmatch(column_name(name))
    }


def _check_names(entries: list[Entry], columns: Mapping[str, str]) -> None:
    names = list(leaves(entries[0].value))
    for ours, theirs in columns.items():
        if column_name(theirs).startswith("_expected"):  # as a sheet's `__expected` is read, and listed
            problem = f"'{one_line(theirs, 60)}' holds promptfoo's checks, which are no plain answers."
            raise FileError(entries[0].path, f"{problem} Move each to a column such as equals or contains.")
        if theirs and not any(_find(entry.value, theirs) for entry in entries):
            problem = f"has no '{one_line(theirs, 60)}', which [columns] gives for '{ours}'."
            raise FileError(entries[0].path, f"{problem} {one_line(suggest(theirs, names), 400)}")
    present = {*names, *columns}
    for name in set(map(column_name, names)) - {*KEYS, *map(column_name, columns.values())}:
        if near := misspelt(name, present):
            cure = f"If it means '{near}', say so in [columns]."
            log.warning("%s: '%s' is kept as metadata. %s", entries[0].path, one_line(name, 60), cure)


def _check_blanks(entries: list[Entry], config: Config) -> None:
    """A record with no answer must not pass unnoticed, on whatever other checks there are."""
    for ours, theirs in config.columns.items():
        if not theirs or ours not in ("input", "equals", "contains", "reference"):
            continue
        blank = [entry for entry in entries if _is_blank(value_at(entry.value, theirs), ours)]
        if not blank or (ours == "input" and "turns" in config.columns):
            continue
        others = f", and in {count(len(blank) - 1, 'more record')}" if blank[1:] else ""
        problem = f"'{one_line(theirs, 60)}' is blank here{others}."
        own = as_case(blank[0], config.columns).value
        if not ("turns" in own or ("input" in own and (own.get("expect") or config.expect))):
            raise blank[0].refusal(f"{problem} Fill it in, or remove the record.")
        log.warning("%s", blank[0].refusal(f"{problem} Such a case has no '{ours}'."))


def as_case(entry: Entry, columns: Mapping[str, str]) -> Entry:
    """A name that is one of evalkit's keys means that key, unless `[columns]` says otherwise."""
    record = entry.value
    ways = {ours: steps for ours, theirs in columns.items() if theirs and (steps := _find(record, theirs))}
    mapped = {steps[0] for steps in ways.values()} - {"metadata"}
    ways |= {
        key: (name,)
        for name in record
        if (key := column_name(name)) in KEYS and key not in columns and name not in mapped
    }
    flat = {}
    for key, steps in ways.items():
        if _is_blank(value := _at(record, steps), key):
            continue
        if key in ("contains", "not_contains") and isinstance(value, str):
            value = words if all_are(str, words := list_in(value)) else value
        if key in _TEXT_KEYS and isinstance(value, int | float):
            value = as_text(value)
        flat[key] = parse_cell(entry, key, value) if isinstance(value, str) else value
    # The rest of a structured answer is no metadata, which the agent would see.
    taken = [
        steps[:1] if key in ANSWER_KEYS and ANSWER_LIKE.search(column_name(str(steps[0]))) else steps
        for key, steps in ways.items()
        if key != "metadata"
    ]
    rest = _without(record, taken)
    if ways.get("metadata") == ("metadata",) and isinstance(record["metadata"], dict):
        flat["metadata"] = rest.pop("metadata", {})
    elif "metadata" in ways:
        rest = _without(rest, [ways["metadata"]])
    if isinstance(own := flat.get("metadata", {}), dict):
        flat["metadata"] = rest | own
    return gathered(entry, flat, has_input="input" in ways)


def _is_blank(value: object, key: str) -> bool:
    """An empty list is no answer, though under `calls` or `tools` it has a meaning."""
    return (
        value is None or (isinstance(value, str) and not value.strip()) or (value == [] and key in _TEXT_KEYS)
    )


def id_for(asked: object, scrub: Scrubber | None = None) -> str:
    """A hash of the input, after a few of its words, so that a verdict's reader knows the case."""
    text = (scrub or Scrubber()).text(asked) if isinstance(asked, str) else ""
    words = re.findall(r"\w+", text[:200].lower())[:6]
    return f"{'-'.join(words)[:36]}-{digest(asked)}".lstrip("-")


def _with_ids(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A case with no id gets one from its input, and a repeated input is numbered."""
    seen, scrub = Counter[str](), Scrubber()
    for entry in entries:
        if "id" not in (case := entry.value):
            seen[name := id_for(case.get("input") or case.get("turns"), scrub)] += 1
            case["id"] = name if seen[name] == 1 else f"{name}-{seen[name]}"
        yield entry
    if repeats := seen.total() - len(seen):
        where = count(repeats, "record")
        log.warning("%s repeats an earlier input in %s. Each is a case of its own.", entry.path, where)
