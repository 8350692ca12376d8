"""Reads times as people and spreadsheets spell them, and refuses to guess."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from evalkit.core.plaintext import one_line

_CURE = "Write it year first, such as 2026-04-03 or 2026-04-03T14:30:00Z."
_LONGEST = 64
_YEARS = range(1990, 2200)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})(?!\d),?(.*)", re.ASCII)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?", re.ASCII)
_NUMBER = re.compile(r"(\d{5}|\d{10}|\d{13})([.,]\d+)?", re.ASCII)
_ORDERS = ("ymd", "dmy", "mdy")
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)


class TimeError(ValueError):
    def __init__(self, text: str, problem: str) -> None:
        super().__init__(f"'{one_line(text, 60)}' {problem} {_CURE}")
        self.text = text


def parse_time(text: str) -> datetime:
    """One time, in UTC. A time with no zone is taken as UTC."""
    return parse_times([text])[text]


def parse_times(texts: Collection[str]) -> dict[str, datetime]:
    """Times from one column, where `29/09/2026` shows that `03/04/2026` has its day first too."""
    orders = set(_ORDERS)
    for text in texts:
        if not text[:4].isdecimal() and (match := _NUMERIC_DATE.match(text)):
            possible = _readings(match[1], match[3], match[4]).keys()
            if possible and not orders & possible:
                raise TimeError(text, "has its day and month in another order than the dates before it.")
            orders &= possible or orders
    return {text: _parse(text, orders) for text in texts}


def _parse(text: str, orders: set[str]) -> datetime:
    try:
        is_usual = _ISO_TIME.fullmatch(text)  # which a table may have a million times
        moment = datetime.fromisoformat(text) if is_usual else _from_any_spelling(text.strip(), orders)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except TimeError:
        raise
    except (ValueError, ArithmeticError):
        moment = None
    if moment is None or moment.year not in _YEARS:
        raise TimeError(text, "is not a full date, with any zone given as an offset.")
    return moment


def _from_any_spelling(text: str, orders: set[str]) -> datetime:
    if len(text) > _LONGEST:
        raise ValueError(text)
    if match := _NUMBER.fullmatch(text):
        return _from_number(float(text.replace(",", ".")), digits=len(match[1]))
    if match := _NUMERIC_DATE.match(text):
        readings = _readings(match[1], match[3], match[4])
        days = sorted({day for order, day in readings.items() if order in orders or len(match[1]) == 4})
        if len(days) > 1:
            raise TimeError(text, f"is ambiguous: it could be {' or '.join(days)}.")
        if not days:
            raise ValueError(text)
        text = days[0] + match[5]
    elif not re.match(r"\d{8}(?!\d)|.*[A-Za-z]{3}.*\b\d{4}\b|.*\b\d{4}\b.*[A-Za-z]{3}", text):
        raise ValueError(text)  # with a month's name, only a four-digit year is safe from the day
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return _from_words(text)


@lru_cache(maxsize=4096)
def _readings(*parts: str) -> dict[str, str]:
    """The ISO date that each order of year, month and day gives, where it gives one."""
    readings = {}
    for order in _ORDERS:
        year, month, day = (parts[order.index(letter)] for letter in "ymd")
        if len(year) in (2, 4):
            with suppress(ValueError):
                readings[order] = date(int(("20" + year)[-4:]), int(month), int(day)).isoformat()
    return readings


def _from_number(number: float, digits: int) -> datetime:
    """A spreadsheet's count of days, or a Unix time in seconds or milliseconds."""
    if digits == 5:
        return _SPREADSHEET_DAY_ZERO + timedelta(seconds=round(number * 86400))
    return datetime.fromtimestamp(number / 1000 if digits == 13 else number, UTC)


def _from_words(text: str) -> datetime:
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            raise ValueError(name)  # CST, IST and BST each name several zones
        return offset

    # dateutil reads GMT+2 as two hours behind, and fills in a missing day or month from its default.
    text = re.sub(r"(?:GMT|UTC)(?=[+-])", "", text)
    first, second = (
        parser.parse(text, default=datetime.fromisoformat(default), tzinfos=zone)
        for default in ("2000-01-01", "2004-03-02")
    )
    if first != second:
        raise ValueError(text)
    return first
