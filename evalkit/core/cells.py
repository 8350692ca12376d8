"""What a cell of a table means: one vocabulary for passes, fails, numbers and blanks."""

import ast
import json
import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal
from unicodedata import normalize

from evalkit.core.trials import Outcome

Result = Outcome | Literal["skip"]

# The foreign words are TRUE and FALSE as a spreadsheet in that language saves them.
_SPELLINGS: dict[Result, str] = {
    "pass": "pass passed true yes y ok success correct ✓ ✔ ✔️ ✅ wahr vrai verdadero",
    "fail": "fail failed failure false no n incorrect wrong ✗ ✘ ❌ falsch faux falso",
    "error": "error errored",
    "skip": "skip skipped disabled notrun not_run",
}
_WORDS = {word: result for result, words in _SPELLINGS.items() for word in words.split()}
# What pandas, R, SQL and spreadsheets write where there is no value.
_BLANK = re.compile(
    r"|<?n/?a>?|nan|null|none|nil|\\n|[-–—.?]+|[-+]?inf(inity)?|#[a-z/0]+[!?]?", re.IGNORECASE
)
# Thousands that cannot be taken for decimals, as `1,234` can.
_GROUPED = re.compile(
    r"-?\d{1,3}(?![.,]\d{3}$)(?P<between>[.,'’ ])\d{3}((?P=between)\d{3})*((?!(?P=between))[.,]\d+)?"
)
_PLAIN = re.compile(r"[0-9]+(\.[0-9]+)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}|[1-9]\d?\.\d{3}")
_UNIT = re.compile(r"(?:US)?\$|USD|(?<=[\d\s])m?s$", re.IGNORECASE)
_LONGEST_NUMBER = 40
_OPENS_LIST = re.compile(r"""\[\s*['"{]|\{\s*['"]messages['"]""")
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|})(\s+(?=['"{]))?""")
"""A text or the end of an object, and the bare space that numpy puts between items, in place of a comma."""


def word_of(cell: object) -> Result | None:
    return _WORDS.get(text := str(cell)) or _WORDS.get(folded(text).replace(" ", "_"))


@lru_cache(maxsize=4096)
def folded(text: str) -> str:
    """What the spellings of one word share: `Passed.` is `passed`."""
    return normalize("NFKC", text).strip().rstrip(".").casefold()


def number_of(cell: object) -> float | None:
    """A finite number, with a decimal point or comma, or as a percentage."""
    if len(text := str(cell).strip()) > _LONGEST_NUMBER:
        return None
    if _PLAIN.fullmatch(text):  # as a table may have millions
        return float(text)
    text = normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped["between"], "")
    text = text.replace(",", ".")
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def as_number(cell: object) -> float | None:
    """A pass is 1 and a fail is 0."""
    word = word_of(cell)
    return {"pass": 1.0, "fail": 0.0}.get(word) if word else number_of(cell)


def amount_of(cell: object, *, counted: bool = False) -> float | None:
    """Dollars, seconds or tokens. In what is `counted` in whole units, `1,234` is over a thousand."""
    if not _PLAIN.fullmatch(text := str(cell)):
        text = _UNIT.sub("", text).strip()
    number = number_of(re.sub("[.,]", "", text) if counted and _THOUSANDS.fullmatch(text) else text)
    return number if number is not None and 0 <= number < 1e15 else None


def is_blank(cell: object) -> bool:
    return _BLANK.fullmatch(str(cell).strip()) is not None


def result_of(cell: object, threshold: float | None = None) -> Result | None:
    """None for an unknown word, and for a number other than 0 or 1 where there is no threshold."""
    if result := word_of(cell):
        return result
    number = number_of(cell)
    if number is None or (threshold is None and number not in (0, 1)):
        return None
    return "pass" if number >= (1 if threshold is None else threshold) else "fail"


def list_in(cell: str) -> list[Any]:
    """A list of texts or messages, as JSON or pandas writes it into one cell. Empty for any other cell."""
    if not _OPENS_LIST.match(cell):
        return []
    with_commas = _ITEM.sub(lambda item: item[1] + "," * bool(item[2]), cell)
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            items = parse(with_commas)
            items = items["messages"] if isinstance(items, dict) and len(items) == 1 else items
            return items if isinstance(items, list) else []
    return []
