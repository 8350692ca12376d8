"""Reads delimited text as people and spreadsheets save it."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from evalkit.core import limits
from evalkit.core.errors import FileError
from evalkit.core.plaintext import listing, one_line
from evalkit.core.reading import read_text

Row = dict[str, str]

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_LONGEST_HEADER = 100_000


class NoHeaderError(FileError):
    """No line names all the required columns."""


def read_rows(
    path: Path, *, required: Sequence[str], limit: int, aliases: Mapping[str, str] | None = None
) -> Iterator[tuple[int, Row]]:
    """Each row's first line number, and its trimmed cells by column name.

    The header is the first line that names every required column, under any common delimiter. What stands
    above it is passed over, as are empty rows, unnamed columns and repeats of the header.

    Args:
        path: A UTF-8 file.
        required: Columns that the header must have, spelt as `column_names` gives them.
        limit: The largest file to accept, in bytes.
        aliases: Other names that a column may go by, each with its proper name.
    """
    text = read_text(path, limit)
    header_line, delimiter, header = _find_header(text, path, required, aliases or {})
    columns = column_names(header, aliases or {})
    if repeated := [name for name in dict.fromkeys(columns) if name and columns.count(name) > 1]:
        raise FileError(path, f"has two columns named '{one_line(repeated[0], 60)}'. Keep one.", header_line)
    width = len(columns)
    for line, cells in _records(text, path, delimiter, header_line):
        if not any(cells) or cells == header:
            continue
        if len(cells) < width:
            cells += [""] * (width - len(cells))
        elif any(cells[width:]):
            cure = f"Put double quotes around any cell that holds {delimiter!r}."
            raise FileError(path, f"has {len(cells)} cells, and the header has {width}. {cure}", line)
        row = dict(zip(columns, cells, strict=False))
        row.pop("", None)
        yield line, row


def column_names(header: Iterable[str], aliases: Mapping[str, str]) -> list[str]:
    """` Case ID `, `case-id` and `caseId` are all `case_id`. An alias stands in for an absent column only."""
    words = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell.strip()) for cell in header)
    names = [re.sub(r"[\s_-]+", "_", word).lower() for word in words]
    for alias, proper in aliases.items():
        if alias in names and proper not in names:
            names[names.index(alias)] = proper
    return names


def _lines(text: str) -> Iterator[str]:
    """Lines without a second copy of the text. Files joined end to end have byte-order marks inside."""
    return (match[0].removeprefix("\ufeff") for match in re.finditer(r".*\n|.+", text))


def _find_header(
    text: str, path: Path, required: Sequence[str], aliases: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    delimiters = _DELIMITERS
    near_misses = []
    for number, line in enumerate(islice(_lines(text), _LINES_ABOVE_HEADER + 1), 1):
        if declared := re.fullmatch(r'"?sep=([^"\w ])"?\W*', line, re.IGNORECASE):
            delimiters = declared[1] + _DELIMITERS
            continue
        for delimiter in delimiters:
            cells = next(csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True))
            header = [cell.strip() for cell in cells]
            missing = [name for name in required if name not in column_names(header, aliases)]
            if not missing:
                return number, delimiter, header
            if named := [cell for cell in header if cell]:
                near_misses.append((missing, named, number))
    wanted = f"Give it a header row with the columns {', '.join(required)}."
    if not near_misses:
        raise NoHeaderError(path, f"is empty. {wanted}")
    missing, named, number = min(near_misses, key=lambda miss: (len(miss[0]), -len(miss[1])))
    raise NoHeaderError(path, f"has no '{missing[0]}' column among {listing(named)}. {wanted}", number)


def _records(text: str, path: Path, delimiter: str, header_line: int) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.REPLY_BYTES))
    # Without `strict`, one stray quote would silently swallow the rows after it.
    reader = csv.reader(
        islice(_lines(text), header_line, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = header_line + 1
    try:
        for cells in reader:
            yield line, list(map(str.strip, cells))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            problem = f"has a cell over the limit of {limits.REPLY_BYTES // limits.MB} MB. Trim it."
        else:
            problem = (
                "has a quoted cell that does not end at its closing quote. "
                'Put the whole cell in double quotes, and write each quote inside it as "".'
            )
        raise FileError(path, problem, line) from None
