"""Turns the many spellings of a score into a number, and into a pass, a fail, an error or a skip."""

import logging
import math
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal
from unicodedata import normalize

from evalkit.core.errors import FileError
from evalkit.core.plaintext import listing, one_line
from evalkit.core.spreadsheet import column_name
from evalkit.core.trials import Outcome

log = logging.getLogger(__name__)

Result = Outcome | Literal["skip"]

NO_SCORE = "no score"
"""The reason of a trial whose outcome rests on a score that is blank, or off its range."""
WORDS_OR_NUMBERS = "Each should be pass, fail, error or skip, true or false, or a number."

# The foreign words are TRUE and FALSE as a spreadsheet in that language saves them.
_SPELLINGS: dict[Result, str] = {
    "pass": "pass passed true yes y ok success correct ✓ ✔ ✅ wahr vrai verdadero",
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
_SCALES = (1, 5, 10, 100)


def word_of(score: object) -> Result | None:
    return _WORDS.get(str(score).strip().lower().replace(" ", "_"))


def number_of(score: object) -> float | None:
    """A finite number, with a decimal point or comma, or as a percentage."""
    text = normalize("NFKC", str(score)).strip().replace("\N{MINUS SIGN}", "-")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped["between"], "")
    text = text.replace(",", ".")
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def as_number(score: object) -> float | None:
    """A pass is 1 and a fail is 0."""
    word = word_of(score)
    return {"pass": 1.0, "fail": 0.0}.get(word) if word else number_of(score)


def is_blank(score: object) -> bool:
    return _BLANK.fullmatch(str(score).strip()) is not None


def result_of(score: object, threshold: float | None) -> Result | None:
    """None for an unknown word, and for a number other than 0 or 1 where there is no threshold."""
    if result := word_of(score):
        return result
    number = number_of(score)
    if number is None or (threshold is None and number not in (0, 1)):
        return None
    return "pass" if number >= (1 if threshold is None else threshold) else "fail"


def spelt_as(name: str, declared: Iterable[str]) -> str:
    """A file's `Answer Relevancy` is the score that was declared as `answer_relevancy`."""
    names = list(declared)
    return name if name in names else next((n for n in names if column_name(n) == column_name(name)), name)


def cure_for_graded(name: str, numbers: Collection[float]) -> str:
    """What to do about scores that are more than 0 and 1, with figures that fit their scale."""
    least, most = (round(end(numbers), 6) for end in (min, max))  # a cosine may be a hair over 1
    top = next((top for top in _SCALES if most <= top), math.ceil(most))
    bottom = 1 if top in (5, 10) and least >= 1 else min(0, math.floor(least))
    declaration = f"{one_line(column_name(name), 60)}={bottom}..{top}"
    return (
        f"Give the least score that passes, such as --threshold {(bottom + top) / 2:g}, "
        f"or gate on the score itself with --score {declaration}."
    )


def warn_of_idle_threshold(path: Path, threshold: float | None, numbers: Collection[float]) -> None:
    if threshold is None:
        return
    if not numbers:
        log.warning("%s has no numbers for --threshold to apply to. Name a score with --scorer.", path)
    elif not min(numbers) <= threshold <= max(numbers):
        side, fate = ("under", "fails") if threshold < min(numbers) else ("over", "passes")
        log.warning(
            "%s: --threshold %g is %s every score (%g to %g), so no trial %s. Check it against their scale.",
            *(path, threshold, side, min(numbers), max(numbers), fate),
        )


def choose_scorer(offered: Collection[str], wanted: str | None, path: Path) -> str:
    if wanted is None and len(offered) == 1:
        return next(iter(offered))
    if wanted is not None and (chosen := spelt_as(wanted, offered)) in offered:
        return chosen
    if not offered:
        raise FileError(path, "has no named scores. Leave out --scorer.")
    problem = "has several scorers" if wanted is None else f"has no scorer '{one_line(wanted, 60)}'"
    raise FileError(path, f"{problem}. Choose one with --scorer: {listing(list(offered), most=30)}.")
