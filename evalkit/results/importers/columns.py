"""What each column of a trials table is: a part of the trial, a cost, or perhaps a score."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from evalkit.core.errors import EvalkitError
from evalkit.core.plaintext import one_line
from evalkit.core.spreadsheet import column_name
from evalkit.core.trials import Reply
from evalkit.results.importers.documents import whole
from evalkit.results.importers.scores import number_of, spelt_as
from evalkit.results.options import ImportOptions

# Each of our names, then the names that stand in for it, best first. Ragas's are among them.
_SPELLINGS = {
    "case": "case case_id test_case test_id test id",
    "outcome": "outcome result passed pass score",
    "model": "model model_name model_id",
    "run": "run run_name run_id",
    "time": "time timestamp date",
    "date": "date",
    "kind": "kind",
    "trial": "trial",
    "input": "input user_input question query",
    "expected": "expected expected_output reference ground_truth",
    "reply": "reply response actual_output output answer",
    "reason": "reason",
    "status": "status outcome result",  # where a scorer takes their place, they still show errors and skips
    "error": "error error_message exception",
    "cost": "cost cost_usd cost_($) cost_(usd) total_cost",
    "latency": "latency latency_s latency_(s) latency_seconds duration_s duration_seconds duration",
    "latency_ms": "latency_ms latency_(ms) duration_ms duration_(ms)",
    "input_tokens": "input_tokens prompt_tokens",
    "output_tokens": "output_tokens completion_tokens",
    "cached_tokens": "cached_tokens",
}
_NAMES = {ours: names.split() for ours, names in _SPELLINGS.items()}
_OURS = {name: ours for ours, names in reversed(_NAMES.items()) for name in names}

# Numbers that measure nothing: positions, settings, and texts that may happen to be numbers.
_NEVER_A_SCORE = re.compile(
    r"|#|no\.?|nr\.?|row|line|(.*_)?(id|idx|index|number|tokens)|unnamed:_\d+|level_\d|metadata\..*"
    r"|seed|epoch|repeat|attempts?|turn|follow_up|temperature|top_[pk]|threshold|version|year|commit|weight"
    r"|text|detail|prompt|target|prediction|notes?|comments?|(.*_)?contexts?"
)
TOKENS = ("input_tokens", "output_tokens", "cached_tokens")
_SCORE_PREFIX = re.compile(r"^(scores|metrics)\.")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}|[1-9]\d?\.\d{3}")
_UNIT = re.compile(r"(?:US)?\$|USD|(?<=[\d\s])m?s$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Layout:
    """Where a table keeps what, by position."""

    parts: dict[str, int]
    """By our name for the column."""
    scores: dict[str, int]
    """The columns that are scores if they prove to hold numbers."""
    scorer: str
    """The name of the score that the outcomes are read from; empty where they are just outcomes."""
    lists_scores: bool
    """It has `scores.NAME` columns, as `trials_frame` does, where a trial may have those and no outcome."""
    lacks: list[str]
    """Columns that were asked for by name, and are not there."""

    @property
    def names_cases(self) -> bool:
        return "case" in self.parts or "input" in self.parts


def layout_reader(options: ImportOptions) -> Callable[[Sequence[str]], Layout]:
    """Gives the layout of a header under these options."""
    asked = {_our_name(ours): theirs for ours, theirs in options.column_map.items()}
    # The config's table also names the columns of the cases file, so a results file need not have them.
    settled = options.settings.columns if options.settings else {}
    offered = {_OURS.get(ours, ours): theirs for ours, theirs in settled.items()}
    offered = {ours: theirs for ours, theirs in offered.items() if ours in _NAMES or ours in options.declared}
    return lambda header: _layout(header, asked, offered, options)


def may_be_a_score(name: str) -> bool:
    """Not a part of a trial, a cost, or a number that measures nothing."""
    return name == "score" or not (name in _OURS or _NEVER_A_SCORE.fullmatch(name))


def reply_in(row: Mapping[str, str], text: str = "") -> Reply | None:
    """A reply with this text and the row's cost and tokens, if there is any of them."""
    cost = amount_of(row["cost"]) if row.get("cost") else None
    tokens = [whole(amount_of(row[name], counted=True)) if row.get(name) else None for name in TOKENS]
    if not text and cost is None and tokens == [None] * len(TOKENS):
        return None
    return Reply(text, cost=cost, input_tokens=tokens[0], output_tokens=tokens[1], cached_tokens=tokens[2])


def _our_name(given: str) -> str:
    """Any name that is not one of ours names a score, unless it looks like a slip."""
    name = column_name(given)
    if name in _OURS and name != "score":
        return _OURS[name]
    if near := difflib.get_close_matches(name, _NAMES, n=1, cutoff=0.85):
        raise EvalkitError(f"--column names '{one_line(given, 60)}'. Did you mean '{near[0]}'?")
    return name


def _layout(
    header: Sequence[str], asked: Mapping[str, str], offered: Mapping[str, str], options: ImportOptions
) -> Layout:
    at = {column_name(cell): position for position, cell in enumerate(header)}
    lacks = [theirs for theirs in asked.values() if column_name(theirs) not in at]
    mapped = {ours: theirs for ours, theirs in offered.items() if ours not in at} | dict(asked)
    renamed = {ours: at[name] for ours, theirs in mapped.items() if (name := column_name(theirs)) in at}
    at = {name: position for name, position in at.items() if position not in renamed.values()} | renamed
    # `scores.tone` is the score `tone`, whatever else that word would mean.
    scores = {
        spelt_as(_SCORE_PREFIX.sub("", name), options.declared): position
        for name, position in at.items()
        if spelt_as(name, options.declared) in options.declared
        or (name in renamed and name not in _NAMES)
        or may_be_a_score(name)
        or _SCORE_PREFIX.match(name)
    }
    parts: dict[str, int] = {}
    if options.scorer:
        name = spelt_as(options.scorer, scores)
        if (position := scores.get(name, at.get(column_name(name)))) is None:
            lacks.append(options.scorer)
        else:
            parts["outcome"] = position
    for ours, names in _NAMES.items():
        free = (at[name] for name in names if name in at and (name == ours or at[name] not in parts.values()))
        if ours not in parts and (position := next(free, None)) is not None:
            parts[ours] = position
    if "status" in parts and not options.scorer and "status" not in at:
        del parts["status"]
    if parts.get("date") == parts.get("time"):
        parts.pop("date", None)
    scorer = next((name for name, position in scores.items() if position == parts.get("outcome")), "")
    return Layout(parts, scores, scorer, any(name.startswith("scores.") for name in at), lacks)


def amount_of(cell: str, *, counted: bool = False) -> float | None:
    """Dollars, seconds or tokens. In what is counted in whole units, `1,234` is over a thousand."""
    text = _UNIT.sub("", cell).strip()
    number = number_of(re.sub("[.,]", "", text) if counted and _THOUSANDS.fullmatch(text) else text)
    return number if number is not None and 0 <= number < 1e15 else None


def seconds_of(row: Mapping[str, str]) -> float | None:
    cell = row.get("latency") or row.get("latency_ms")
    if not cell:
        return None
    in_ms = not row.get("latency") or cell.lower().endswith("ms")
    amount = amount_of(cell, counted=in_ms)
    return amount / 1000 if in_ms and amount else amount
