"""What each column of a trials table is: a part of the trial, a cost, or perhaps a score."""

import difflib
import re
from collections.abc import Mapping
from typing import NamedTuple

from evalkit.core.cells import amount_of
from evalkit.core.errors import EvalkitError
from evalkit.core.plaintext import one_line
from evalkit.core.spreadsheet import Table, column_name, spelt_as
from evalkit.core.trials import Reply
from evalkit.results.importers.attempts import billed
from evalkit.results.importers.sources import NoResultsError
from evalkit.results.options import ImportOptions

# Each of our names, then the names that stand in for it, best first. Ragas's are among them.
COSTS = {
    "cost": "cost cost_usd cost_($) cost_(usd) total_cost estimated_cost",
    "input_tokens": "input_tokens prompt_tokens",
    "output_tokens": "output_tokens completion_tokens",
    "cached_tokens": "cached_tokens cache_read_tokens cache_read_input_tokens",
    "cache_write_tokens": "cache_write_tokens cache_creation_input_tokens",
    "reasoning_tokens": "reasoning_tokens",
    "total_tokens": "total_tokens",
}
_SPELLINGS = COSTS | {
    "case": "case case_id test_case test_id test id",
    "outcome": "outcome result passed pass score",
    "model": "model model_name model_id",
    "run": "run run_name run_id",
    "time": "time timestamp date",
    "date": "date",
    "kind": "kind",
    "trial": "trial",
    "input": "input user_input question query inputs",
    "expected": "expected expected_output reference ground_truth",
    "reply": "reply response actual_output output answer outputs",
    "reason": "reason",
    "status": "status outcome result",  # where a scorer takes their place, they still show errors and skips
    "skipped": "skipped",
    "error": "error error_message exception",
    "latency": "latency latency_s latency_(s) latency_seconds duration_s duration_seconds duration",
    "latency_ms": "latency_ms latency_(ms) duration_ms duration_(ms)",
}
_NAMES = {ours: names.split() for ours, names in _SPELLINGS.items()}
_OURS = {name: ours for ours, names in reversed(_NAMES.items()) for name in names}

# Numbers that grade nothing: positions, times, codes, settings, and texts that may happen to be numbers.
_NEVER_A_SCORE = re.compile(
    r"|#|no\.?|nr\.?|row|line(no)?|unnamed:_\d+|level_\d|metadata\..*|(.*[_./])?(id|idx|index|number|tokens)"
    r"|(.*[_./])?(time|timestamp|date|start(ed)?|end(ed)?|created|updated|status|state|contexts?)"
    r"|(.*[_.])?(at|ms|ns|secs?|seconds|elapsed|token_count|(status|exit|error|return)_?code)"
    r"|seed|epoch|repeat|attempts?|turn|follow_up|temperature|top_[pk]|threshold|version|year|commit|weight"
    r"|text|detail|prompt|target|prediction|notes?|comments?|wording"
)
_LISTED_SCORE = "scores."
"""`scores.tone` is the score `tone`, whatever else that word would mean."""
_GROUP = re.compile(r"^(metrics|usage)\.")


class Layout(NamedTuple):
    """Where a table keeps what, by position."""

    parts: dict[str, int]
    """By our name for the column."""
    scores: dict[str, int]
    """The columns that are scores if they prove to hold numbers."""
    lists_scores: bool
    """It has `scores.NAME` columns, as `trials_frame` does, where a trial may have those and no outcome."""


def telling_names(options: ImportOptions) -> set[str]:
    """The names by which a table's header, or its list of records, is found."""
    given = [*_asked(options).values(), *_offered(options).values(), *filter(None, [options.scorer])]
    return {*_NAMES["case"], *_NAMES["input"], *_NAMES["outcome"], *map(column_name, given)}


def case_of(record: Mapping[str, object], options: ImportOptions) -> str:
    """What a record holds under the name that its case would be read from."""
    cells = {column_name(key): value for key, value in record.items()}
    names = [column_name(_asked(options).get("case", "case")), *_NAMES["case"], *_NAMES["input"]]
    return next((str(cells[name]) for name in names if name in cells), "")


def lacking(table: Table, column: str, cure: str = "") -> NoResultsError:
    cure = f"{cure} with --column {column}=NAME." if cure else "Check its name."
    return NoResultsError(table.path, table.lacks(column, cure), table.line)


def layout_of(table: Table, options: ImportOptions) -> Layout:
    at, asked = {name: position for position, name in enumerate(table.names())}, _asked(options)
    for theirs in asked.values():
        if column_name(theirs) not in at:
            raise lacking(table, theirs)
    mapped = {ours: theirs for ours, theirs in _offered(options).items() if ours not in at} | asked
    renamed = {ours: at[name] for ours, theirs in mapped.items() if (name := column_name(theirs)) in at}
    own = {name: position for name, position in at.items() if position not in renamed.values()}
    ungrouped = {bare if (bare := _GROUP.sub("", name)) not in own else name: own[name] for name in own}
    at = ungrouped | renamed
    scores = {
        spelt_as(name.removeprefix(_LISTED_SCORE), options.declared): position
        for name, position in at.items()
        if spelt_as(name, options.declared) in options.declared
        or (name in renamed and name not in _NAMES)
        or may_be_a_score(name)
        or name.startswith(_LISTED_SCORE)
    }
    parts: dict[str, int] = {}
    if options.scorer:
        name = spelt_as(options.scorer, scores)
        if (position := scores.get(name, (own | at).get(column_name(name)))) is None:
            raise lacking(table, options.scorer)
        parts["outcome"] = position
    for ours, names in _NAMES.items():
        free = (at[name] for name in names if name in at and (name == ours or at[name] not in parts.values()))
        if ours not in parts and (position := next(free, None)) is not None:
            parts[ours] = position
    if "case" not in parts and "input" not in parts:
        raise lacking(table, "case", "Name the column of ids")
    if "status" in parts and not options.scorer and "status" not in at:
        del parts["status"]
    if parts.get("date") == parts.get("time"):
        parts.pop("date", None)
    return Layout(parts, scores, any(name.startswith(_LISTED_SCORE) for name in at))


def may_be_a_score(name: str) -> bool:
    """Not a part of a trial, a cost, or a number that grades nothing."""
    return name == "score" or not (name in _OURS or _NEVER_A_SCORE.fullmatch(name))


def _asked(options: ImportOptions) -> dict[str, str]:
    """`--column`. Any name that is not one of ours names a score, unless it looks like a slip."""
    asked = {}
    for given, theirs in options.column_map.items():
        name = column_name(given)
        if name not in _OURS and (near := difflib.get_close_matches(name, _NAMES, n=1, cutoff=0.85)):
            raise EvalkitError(f"--column names '{one_line(given, 60)}'. Did you mean '{near[0]}'?")
        asked[name if name == "score" else _OURS.get(name, name)] = theirs
    return asked


def _offered(options: ImportOptions) -> dict[str, str]:
    """The config's `[columns]` also serves the cases file, so a table of results need not have them."""
    settled = options.settings.columns if options.settings else {}
    offered = {_OURS.get(ours, ours): theirs for ours, theirs in settled.items() if theirs}
    return {ours: theirs for ours, theirs in offered.items() if ours in _NAMES or ours in options.declared}


def reply_in(row: Mapping[str, str]) -> Reply | None:
    """The row's reply, cost and tokens, if it has any of them."""
    usage = {name: amount_of(row[name], counted=name != "cost") for name in COSTS if row.get(name)}
    text = row.get("reply", "")
    return billed(text, usage) if text or any(one is not None for one in usage.values()) else None


def seconds_of(row: Mapping[str, str]) -> float | None:
    cell = row.get("latency") or row.get("latency_ms", "")
    in_ms = not row.get("latency") or cell.lower().endswith("ms")
    amount = amount_of(cell, counted=in_ms)
    return amount / 1000 if in_ms and amount else amount
