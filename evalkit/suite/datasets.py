"""Reads a golden dataset as it is, through `[columns]`, and works out that table for a file that has none."""

import ast
import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from evalkit.core import limits
from evalkit.core.cases import digest
from evalkit.core.config import DEFAULT_FILE, Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.reading import read_text, suggest
from evalkit.core.scores import COSTS
from evalkit.core.spreadsheet import column_name, read_rows
from evalkit.suite.cases import JUDGE_CURE, Entry, as_text, parse_case
from evalkit.suite.expectations.forms import expectations_of
from evalkit.suite.files import KEYS, is_sheet, misspelt, parse_cell, read_items, with_expect_gathered

log = logging.getLogger(__name__)

Steps = tuple[str | int, ...]
"""The way to a value inside a record."""

_USUAL_NAMES = {
    "id": (
        "id",
        "case_id",
        "question_id",
        "query_id",
        "qid",
        "test_id",
        "test_case_id",
        "task_id",
        "uid",
        "uuid",
    ),
    "input": (
        "input",
        "question",
        "query",
        "user_input",
        "prompt",
        "instruction",
        "messages",
        "conversation",
        "problem",
        "q",
    ),
    "reference": (
        *(
            "reference",
            "ground_truth",
            "ground_truths",
            "expected_output",
            "expected_answer",
            "reference_answer",
            "truth",
        ),
        *("golden_answer", "gold_answer", "correct_answer", "best_answer", "ideal", "expected_response"),
        *("expected", "target", "answer", "answers", "gold", "output", "response", "label", "a"),
    ),
    "kind": ("kind", "category", "topic", "question_type"),
    "note": ("notes",),
}
"""What datasets call each key, likeliest first."""
_TEXT_KEYS = ("id", "input", "kind", "reference", "equals", "contains", "not_contains")
_TABLE_KEYS = (
    *("case", "outcome", "score", "model", "run", "time", "date", "trial", "expected", "reply", "reason"),
    *("status", "error", "latency_ms", "cached_tokens"),
)
_SAMPLE = 200
"""Records that a guess is made from and tried on."""
_MOST_RECORDS = 20_000
"""Those that are searched for a blank or a repeated id."""
_RUBRIC = "Is a right answer, and agrees with any reference"
_MOST_NAMES = 1000
"""A record with more is no dataset's, and guessing among them would hold up the refusal."""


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
    records, passed_over = _records(config.cases, [asked], texts)
    entries = list(records)
    if passed_over:
        log.warning("%s: these keys stand outside its cases, and are ignored: %s.", config.cases, passed_over)
    _check_names(entries, config.columns)
    _check_blanks(entries, config)
    yield from _with_ids(_mapped(entry, config.columns) for entry in entries)


def _records(path: Path, inputs: Sequence[str], texts: Sequence[str] = ()) -> tuple[Iterator[Entry], str]:
    """A file's records under their own names, and any lists or objects around them that are passed over.

    Args:
        inputs: Names that the input may have, by which a sheet's header and a lone record are told.
        texts: Names whose values are text, even where YAML would read a number.
    """
    if is_sheet(path):
        return _rows(path, inputs), ""
    entries = read_items(path, None, as_text=texts)
    first = list(islice(entries, 2))
    whole = first[0].value if len(first) == 1 else None
    if not isinstance(whole, dict) or not whole:
        return chain(first, entries), ""
    parts = list(whole.values())
    named = any(_find(whole, name) for name in inputs)
    keys = [] if named else _lists_of_records(whole)
    others = listing([name for name in whole if name not in keys and isinstance(whole[name], dict | list)])
    if len(keys) == 1:
        return read_items(path, keys[0], among_others=True, as_text=texts), others
    inner = [part for part in parts if isinstance(part, dict) and _lists_of_records(part)]
    if keys:
        records = [record for key in keys for record in whole[key]]
    elif not named and inner and not any(_find(part, name) for part in parts for name in inputs):
        records = [record for part in inner for key in _lists_of_records(part) for record in part[key]]
    elif _all(dict, parts) and "0" in parts[0] and all(part.keys() == parts[0].keys() for part in parts):
        records = [{name: whole[name][row] for name in whole} for row in parts[0]]  # as pandas saves a frame
    elif _all(dict, parts) and not named:
        records = [{"id": key} | part for key, part in whole.items()]
    elif _all(list, parts) and len(set(map(len, parts))) == 1 and any(_all(str, part) for part in parts):
        records = [dict(zip(whole, row, strict=True)) for row in zip(*parts, strict=True)]
    else:
        records = [whole]
    return (replace(first[0], value=record) for record in records), others if keys else ""


def _lists_of_records(whole: dict[str, Any]) -> list[str]:
    """The keys of the longest list of objects, and of those like it: each topic may have its own."""
    lists = {key: part for key, part in whole.items() if isinstance(part, list) and _all(dict, part)}
    names = max(lists.values(), key=len)[0].keys() if lists else set()
    return [key for key, part in lists.items() if 2 * len(names & part[0].keys()) > len(names)]


def _all(kind: type, values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _rows(path: Path, inputs: Sequence[str]) -> Iterator[Entry]:
    words = re.split(r'["\n,;\t|]', read_text(path, limits.SUITE_BYTES)[:10_000])
    found = [_plain(word) for word in words if word.strip()]
    usual = [name for name in map(_plain, inputs) if name in found]
    required = usual[:1] or (found[:1] if len(inputs) > 1 else [_plain(inputs[0])])
    for line, row in read_rows(path, required=required, limit=limits.SUITE_BYTES):
        yield Entry(path, line, row)


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return column_name(name)


def _find(record: object, name: str) -> Steps | None:
    """`Question` finds `question`, and `inputs.question` or `answers.0` a value further in."""
    for head, rest in ((name, ""), name.partition(".")[::2]):
        step: str | int | None = None
        if isinstance(record, dict):
            step = head if head in record else next((k for k in record if _plain(k) == _plain(head)), None)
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


def _check_names(entries: list[Entry], columns: Mapping[str, str]) -> None:
    if not entries or not isinstance(entries[0].value, dict):
        return
    names = list(_leaves(entries[0].value))
    for ours, theirs in columns.items():
        if theirs and not any(_find(entry.value, theirs) for entry in entries):
            problem = f"has no '{one_line(theirs, 60)}', which [columns] gives for '{ours}'."
            raise FileError(entries[0].path, f"{problem} {one_line(suggest(theirs, names), 400)}")
    present = {*names, *columns}
    for name in set(map(_plain, names)) - {*KEYS, *map(_plain, columns.values())}:
        if near := misspelt(name, present):
            log.warning(
                "%s: '%s' is kept as metadata. If it means '%s', say so in [columns].",
                entries[0].path,
                one_line(name, 60),
                near,
            )


def _check_blanks(entries: list[Entry], config: Config) -> None:
    """A record with no answer must not pass unnoticed, on whatever other checks there are."""
    for ours, theirs in config.columns.items():
        if not theirs or ours not in ("input", "equals", "contains", "reference"):
            continue
        blank = [entry for entry in entries if not _holds(entry, theirs, ours)]
        if not blank or (ours == "input" and "turns" in config.columns):
            continue
        others = f", and in {count(len(blank) - 1, 'more record')}" if blank[1:] else ""
        problem = f"'{one_line(theirs, 60)}' is blank here{others}."
        own = _mapped(blank[0], config.columns).value
        if (
            isinstance(own, dict)
            and "turns" not in own
            and (ours == "input" or not (own.get("expect") or config.expect))
        ):
            raise blank[0].refusal(f"{problem} Fill it in, or remove the record.")
        log.warning("%s", blank[0].refusal(f"{problem} Such a case has no '{ours}'."))


def _mapped(entry: Entry, columns: Mapping[str, str]) -> Entry:
    """A name that is one of evalkit's keys means that key, unless `[columns]` says otherwise."""
    if not isinstance(record := entry.value, dict):
        return entry
    ways = {ours: steps for ours, theirs in columns.items() if theirs and (steps := _find(record, theirs))}
    mapped = {steps[0] for steps in ways.values()} - {"metadata"}
    ways |= {
        key: (name,)
        for name in record
        if (key := _plain(name)) in KEYS and key not in columns and name not in mapped
    }
    flat = {}
    for key, steps in ways.items():
        if _is_blank(value := _at(record, steps), key):
            continue
        if key in ("contains", "not_contains") and isinstance(value, str):
            value = _as_list(value) or value
        if key in _TEXT_KEYS and isinstance(value, int | float):
            value = as_text(value)
        flat[key] = parse_cell(entry, key, value) if isinstance(value, str) else value
    rest = _without(record, [steps for key, steps in ways.items() if key != "metadata"])
    if ways.get("metadata") == ("metadata",) and isinstance(record["metadata"], dict):
        flat["metadata"] = rest.pop("metadata", {})
    elif "metadata" in ways:
        rest = _without(rest, [ways["metadata"]])
    if isinstance(own := flat.get("metadata", {}), dict):
        flat["metadata"] = rest | own
    return with_expect_gathered(entry, flat)


def _is_blank(value: object, key: str) -> bool:
    """An empty list is no answer, though under `calls` or `tools` it has a meaning."""
    return (
        value is None or (isinstance(value, str) and not value.strip()) or (value == [] and key in _TEXT_KEYS)
    )


def _holds(entry: Entry, name: str, key: str) -> bool:
    steps = _find(entry.value, name)
    return steps is not None and not _is_blank(_at(entry.value, steps), key)


def _as_list(text: str) -> list[str] | None:
    """A list of keywords, as JSON or pandas writes it into one cell."""
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
        if re.match(r"\[\s*['\"]", text) and _all(str, words := ast.literal_eval(text)):
            return list(words)
    return None


def id_for(asked: object) -> str:
    """A hash of the input, after a few of its words, so that a verdict's reader knows the case."""
    words = re.findall(r"\w+", asked[:200].lower())[:6] if isinstance(asked, str) else []
    return f"{'-'.join(words)[:36]}-{digest(asked)}".lstrip("-")


def _with_ids(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A case with no id gets one from its input, and a repeated input is numbered."""
    seen: Counter[str] = Counter()
    for entry in entries:
        if isinstance(case := entry.value, dict) and "id" not in case:
            seen[name := id_for(case.get("input") or case.get("turns"))] += 1
            case["id"] = name if seen[name] == 1 else f"{name}-{seen[name]}"
        yield entry
    if repeats := seen.total() - len(seen):
        log.warning(
            "%s repeats an earlier input in %s. Each is a case of its own.",
            entry.path,
            count(repeats, "record"),
        )


def columns_advice(config: Config) -> str | None:
    """For a file that is refused as it stands: the `[columns]` table with which it loads, if one is found."""
    entries: list[Entry] = []
    with suppress(EvalkitError):  # a fault further down shows once the table is in
        entries.extend(islice(_records(config.cases, _USUAL_NAMES["input"])[0], _MOST_RECORDS))
    records, sample = [entry.value for entry in entries], entries[:_SAMPLE]
    if not _all(dict, records) or max(map(len, records)) > _MOST_NAMES or _is_ours(records[0]):
        return None
    guess = _guess(entries)
    names = dict.fromkeys(name for entry in sample for name in entry.value if name not in guess.values())
    # A name that is one of our keys is set aside, unless the records load as well with it.
    aside = {key: "" for key in map(_plain, names) if key in KEYS and key not in guess}
    judged = config.expect or {"judge": _RUBRIC}
    for key in list(aside):
        fewer = {other: "" for other in aside if other != key}
        if _loading(sample, guess | fewer, judged) >= max(1, _loading(sample, guess | aside, judged)):
            aside = fewer
    columns = guess | aside
    if not (loading := _loading(sample, columns, judged)):
        return None
    if "judge" in config.expect or _loading(sample, columns, {}) >= loading:
        return _advice(columns)
    if answer := guess.get("reference"):
        matched = columns | {"contains": answer}
        answered = config.expect or all(_holds(entry, answer, "contains") for entry in entries)
        if answered and _loading(sample, matched, config.expect) >= loading:
            return _advice(matched)
    return _advice(columns, "" if config.expect else _judging(config))


def _is_ours(record: dict[str, Any]) -> bool:
    """Whether it was written for evalkit, so that the cure is to correct it."""
    ours = {key if key in KEYS else misspelt(key, record): value for key, value in record.items()}
    # Many datasets have an `expected` of their own, which holds an answer and no check.
    expect = ours.get("expect")
    has_checks = isinstance(expect, dict) and ("expect" in record or not expect.keys().isdisjoint(KEYS))
    return "id" in ours and ("turns" in ours or ("input" in ours and has_checks))


def _guess(entries: list[Entry]) -> dict[str, str]:
    found = (_leaves(entry.value).items() for entry in entries[:_SAMPLE])
    leaves = {name: value for items in found for name, value in items if value}
    guess = {"turns": "turns"} if isinstance(leaves.get("turns"), list) else {}
    for key, usual in _USUAL_NAMES.items():
        if key == "input" and "turns" in guess:
            continue
        free = [name for name in leaves if name not in guess.values()]
        exact = [name for word in usual for name in free if _plain(name.rpartition(".")[2]) == word]
        if key == "input":  # Alpaca's `input` is often blank, and its `instruction` never
            exact.sort(key=lambda name: not all(_holds(entry, name, key) for entry in entries))
        holding = (
            name
            for word in usual
            for name in free
            if len(word) > 4 and word in _plain(name) and not name.endswith("_id")
        )
        texts = [name for name in free if isinstance(leaves[name], str) and not name.endswith("id")]
        if key == "input":  # a sheet's rows are often numbered
            texts.sort(key=lambda name: leaves[name].isdigit())
        # Under names that say nothing, the question comes first, and an answer is the only other text.
        by_place = (
            texts if key == "input" or ("input" in guess and len(leaves) - ("id" in guess) == 2) else ()
        )
        unsure = chain(holding, by_place) if key in ("input", "reference") else ()
        if name := next(chain(exact, unsure), ""):
            guess[key] = name
    if "id" in guess:
        ids = {repr(_at(entry.value, _find(entry.value, guess["id"]) or ())) for entry in entries}
        guess["id"] = guess["id"] if len(ids) == len(entries) else ""
    return guess


def _leaves(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The values that are not objects, by their dotted names."""
    found: dict[str, Any] = {}
    for key, value in record.items():
        found |= _leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return found


def _loading(entries: list[Entry], columns: dict[str, str], shared: dict[str, Any]) -> int:
    """How many of the records make a case, with these checks added to each."""
    sound = 0
    for entry in entries:
        with suppress(EvalkitError):
            case = _mapped(entry, columns)
            expectations_of(parse_case(replace(case, value={"id": "?"} | case.value), shared))
            sound += 1
    return sound


def _judging(config: Config) -> str:
    """The tables that have a model grade every reply: the agent's own, where there is no judge yet."""
    tables = _table("expect", {"judge": _RUBRIC})
    # An address may hold a password, and without it a gateway's key would go to the vendor.
    if config.judge or config.target or config.base_url or config.headers:
        return tables
    model = {"provider": config.provider or "stub", "model": config.model, "api_key_env": config.api_key_env}
    return tables + _table("judge", {key: value for key, value in model.items() if value})


def _table(name: str, keys: Mapping[str, str]) -> str:
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items())
    return f"\n[{name}]\n{''.join(lines)}"


def _advice(columns: dict[str, str], judging: str = "") -> str:
    check = ""
    if "contains" in columns:
        check = "With `contains`, a reply must hold the answer word for word, and each item of a list."
        check += f" {JUDGE_CURE}\n"
    elif judging:
        check = "Not every record has an answer to look for in the reply, so a model is to judge it.\n"
    opening = "To read the file as it is, check what follows and put it at the end of the config:"
    return f"{check}{opening}\n{_table('columns', columns)}{judging}".rstrip()
