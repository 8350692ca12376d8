"""Turns the many spellings of a score into a pass, a fail, an error or a skip."""

import math
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from evalkit.core.errors import FileError
from evalkit.core.plaintext import listing, one_line
from evalkit.core.trials import Outcome

Result = Outcome | Literal["skip"]

# The foreign words are TRUE and FALSE as a spreadsheet in that language saves them.
_SPELLINGS: dict[Result, str] = {
    "pass": "pass passed true yes y ok success correct ✓ ✔ ✅ wahr vrai verdadero",
    "fail": "fail failed failure false no n incorrect wrong ✗ ✘ ❌ falsch faux falso",
    "error": "error errored",
    "skip": "skip skipped",
}
_WORDS = {word: result for result, words in _SPELLINGS.items() for word in words.split()}
_NEEDS_THRESHOLD = "Give the least score that passes with --threshold, such as --threshold 0.5."


def result_of(score: object, threshold: float | None) -> Result | None:
    """None for an unknown word, and for a number other than 0 or 1 where there is no threshold."""
    if result := _WORDS.get(str(score).strip().lower()):
        return result
    number = _number(score)
    if number is None or (threshold is None and number not in (0, 1)):
        return None
    return "pass" if number >= (1 if threshold is None else threshold) else "fail"


def cure_for(scores: Iterable[object]) -> str:
    """What to do about scores that `result_of` cannot read."""
    if all(_number(score) is not None for score in scores):
        return _NEEDS_THRESHOLD
    return "Each should be pass, fail, error or skip, true or false, or a number."


def read_scores(scores: Iterable[str], scorer: str, threshold: float | None, path: Path) -> dict[str, Result]:
    """What each of a log's scores means. A refusal lists the ones that it has."""
    seen = sorted(set(scores))
    results = {score: result for score in seen if (result := result_of(score, threshold))}
    if unread := [score for score in seen if score not in results]:
        problem = f"'{one_line(scorer, 60)}' gives scores that are not just pass or fail ({listing(seen)})."
        raise FileError(path, f"{problem} {cure_for(unread)}")
    return results


def choose_scorer(offered: Collection[str], wanted: str | None, path: Path) -> str:
    if wanted is None and len(offered) == 1:
        return next(iter(offered))
    if wanted is not None and wanted in offered:
        return wanted
    if not offered:
        raise FileError(path, "has no named scores. Leave out --scorer.")
    problem = "has several scorers" if wanted is None else f"has no scorer '{one_line(wanted, 60)}'"
    raise FileError(path, f"{problem}. Choose one with --scorer: {listing(list(offered), most=30)}.")


def _number(score: object) -> float | None:
    text = str(score).strip().replace(",", ".")
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
