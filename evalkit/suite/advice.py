"""Suggests a golden dataset's `[columns]`, from only those columns whose names say what they hold."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.plaintext import listing
from evalkit.core.records import all_are
from evalkit.core.spreadsheet import column_name
from evalkit.suite.cases import JUDGE_CURE, Entry, as_text, parse_case
from evalkit.suite.datasets import ANSWER_LIKE, as_case, leaves, read_records, value_at
from evalkit.suite.expectations.forms import EXPECT_KEYS, expectations_of
from evalkit.suite.files import KEYS, is_sheet, misspelt

_CRITERIA = "criteria rubric expected_behavior expected_behaviour expected_outcome grading_notes"
_SPELLINGS = {
    "id": "id case_id question_id query_id qid test_id test_case_id task_id uid uuid",
    "turns": "turns",
    "input": "input question query user_input user_query user_message prompt instruction messages "
    "conversation problem inputs q",
    "reference": "reference ground_truth ground_truths expected_output expected_answer reference_answer "
    "truth golden_answer gold_answer correct_answer best_answer ideal ideal_answer expected_response "
    f"expected target answer answers gold output outputs response label a {_CRITERIA}",
    "kind": "kind category topic question_type",
    "note": "notes",
}
"""What datasets call each key, likeliest first."""
_UNSURE = ("", "output", "response")
_USUAL_NAMES = {key: names.split() for key, names in _SPELLINGS.items()}
_FIGURE = re.compile(r"(?=.*\b\d)(?!.*\b(should|must|shall)\b)\S{1,40}( \S{1,40}){,3}", re.IGNORECASE)
"""What a right reply holds word for word. Words alone, such as `decline`, may name what it should do."""
_SAMPLE = 200
"""Records that a table is made from and tried on."""
_MOST_RECORDS = 20_000
"""Those that are searched for a blank or a repeated id."""
_MOST_NAMES = 1000
"""A record with more is no dataset's, and a search among them would hold up the refusal."""
_RUBRIC = "Is a right answer, and agrees with any reference"


def columns_advice(config: Config) -> str | None:
    """For a file that is refused as it stands: the table with which it loads, or what to put in one."""
    try:
        entries = read_records(config.cases, [*_USUAL_NAMES["input"], "turns"])[:_MOST_RECORDS]
    except EvalkitError:
        return None
    records, sample = [entry.value for entry in entries], entries[:_SAMPLE]
    if not all_are(dict, records) or max(map(len, records)) > _MOST_NAMES or _is_ours(records[0], config):
        return None
    names = list(dict.fromkeys(name for entry in sample for name in leaves(entry.value)))
    columns = _by_name(names, records)
    # Beside a column that may be the right answer, a `response` may be what some agent once said.
    answer = columns.get("reference", "")
    others = (name for name in names if name not in columns.values() and name.partition(".")[0] != answer)
    unplaced = any(map(ANSWER_LIKE.search, map(column_name, others)))
    if columns.keys().isdisjoint(("input", "turns")) or (unplaced and answer.lower() in _UNSURE):
        question = (
            f"To read the file as it is, say which of its columns ({listing(names, most=30)}) is which."
        )
        table = 'Under [columns] in the config, write input = "NAME", and reference = "NAME" for any answer.'
        return f"{question} {table} {JUDGE_CURE}"
    judged = config.expect or {"judge": _RUBRIC}
    # A name that is one of our keys is set aside, unless the records load as well with it.
    free = (name for entry in sample for name in entry.value if name not in columns.values())
    aside = {key: "" for key in map(column_name, free) if key in KEYS and key not in columns}
    enough = max(1, _loading(sample, columns | aside, judged))
    columns |= {key: "" for key in aside if _loading(sample, columns | aside | {key: key}, judged) < enough}
    if not (loading := _loading(sample, columns, judged)):
        return None
    remark = tables = ""
    if "judge" not in config.expect and _loading(sample, columns, {}) < loading:
        if _has_figures(records, columns.get("reference", "")):
            columns["contains"] = columns["reference"]
            remark = f"With `contains`, a reply must hold the answer word for word. {JUDGE_CURE}\n"
        elif not config.expect:
            remark = (
                "A model is to judge each reply. If a right one holds the answer word for word, map "
                "`contains` to that column too, and leave out what follows [columns].\n"
            )
            tables = _judging(config)
    opening = "To read the file as it is, check what follows and put it at the end of the config:"
    return f"{remark}{opening}\n{_table('columns', columns)}{tables}".rstrip()


def _is_ours(record: dict[str, Any], config: Config) -> bool:
    """Whether it was written for evalkit, so that the cure is to correct it."""
    ours = {key if key in KEYS else misspelt(key, record): value for key, value in record.items()}
    # Many datasets have an `expected` of their own, which holds an answer and no check.
    expect = ours.get("expect")
    has_checks = isinstance(expect, dict) and ("expect" in record or not expect.keys().isdisjoint(KEYS))
    has_checks |= is_sheet(config.cases) and not ours.keys().isdisjoint(EXPECT_KEYS)
    return "id" in ours and ("turns" in ours or ("input" in ours and has_checks))


def _by_name(names: list[str], records: list[dict[str, Any]]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for key, usual in _USUAL_NAMES.items():
        named = _whole_answers(names) if key == "reference" else names
        free = [name for name in named if name not in columns.values()]
        found = [name for word in usual for name in free if column_name(name.rpartition(".")[2]) == word]
        if key == "input":  # Alpaca's `input` is often blank, and its `instruction` never
            found.sort(key=lambda name: not all(value_at(record, name) for record in records))
        if key == "turns":
            found = [name for name in found if isinstance(value_at(records[0], name), list)]
        if found and not (key == "input" and "turns" in columns):
            columns[key] = found[0]
    if "id" in columns and len({repr(value_at(one, columns["id"])) for one in records}) < len(records):
        columns["id"] = ""
    return columns


def _whole_answers(names: list[str]) -> list[str]:
    """An answer with several parts is one answer. `outputs.answer`, with nothing beside it, is the text."""
    usual, outer = _USUAL_NAMES["reference"], [name.partition(".")[0] for name in names]
    whole = []
    for name, top in zip(names, outer, strict=True):
        is_text = outer.count(top) == 1 and column_name(name.rpartition(".")[2]) in usual
        whole.append(top if column_name(top) in usual and not is_text else name)
    return whole


def _has_figures(records: list[dict[str, Any]], name: str) -> bool:
    """A list may hold alternatives, an object has no one spelling, and a choice may go by its number."""
    has_choices = not {"choices", "options"}.isdisjoint(map(column_name, records[0]))
    if not name or has_choices or column_name(name) in ("label", *_CRITERIA.split()):
        return False
    answers = (as_text(value_at(record, name)) for record in records)
    return all(_FIGURE.fullmatch(answer) and answer[0] not in "[{" for answer in answers)


def _loading(entries: list[Entry], columns: dict[str, str], shared: dict[str, Any]) -> int:
    """How many of the records make a case, with these checks added to each."""
    sound = 0
    for entry in entries:
        with suppress(EvalkitError):
            case = as_case(entry, columns)
            expectations_of(parse_case(replace(case, value={"id": "?"} | case.value), shared))
            sound += 1
    return sound


def _judging(config: Config) -> str:
    """The tables that have a model grade every reply: the agent's own, where there is no judge yet."""
    tables = _table("expect", {"judge": _RUBRIC})
    # An address may hold a password, and without it a gateway's key would go to the vendor.
    if config.judge or config.target or config.command or config.url or config.base_url or config.headers:
        return tables
    model = {"provider": config.provider or "stub", "model": config.model, "api_key_env": config.api_key_env}
    return tables + _table("judge", {key: value for key, value in model.items() if value})


def _table(name: str, keys: Mapping[str, str]) -> str:
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items())
    return f"\n[{name}]\n{''.join(lines)}"
