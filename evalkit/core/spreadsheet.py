"""Reads delimited text as people and spreadsheets save it."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from evalkit.core import limits
from evalkit.core.errors import FileError
from evalkit.core.plaintext import listing, one_line
from evalkit.core.reading import read_text

log = logging.getLogger(__name__)

Row = dict[str, str]

TOTAL = re.compile(
    r"((?P<total>(grand |sub)?totals?( \(.*\))?|pass rate)|sum|average|avg|mean|overall|summary) ?:?",
    re.IGNORECASE,
)
"""The label of a row that sums up those above it."""

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_LONGEST_HEADER = 100_000


class NoHeaderError(FileError):
    """No line names all the required columns."""


class Header(NamedTuple):
    """A line, read as a header."""

    line: int
    delimiter: str
    cells: list[str]
    lines: int = 1

    @property
    def named(self) -> list[str]:
        return [cell for cell in self.cells if cell]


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
    sheet = Sheet(path, limit)

    def missing(header: Header) -> list[str]:
        return [name for name in required if name not in column_names(header.cells, aliases or {})]

    header = next((header for header in sheet.headers if not missing(header)), None)
    if header is None:
        wanted = f"Give it a header row with the columns {', '.join(required)}."
        likeliest = sheet.likeliest_header(wanted)
        problem = f"has no '{missing(likeliest)[0]}' column among {listing(likeliest.named)}."
        raise NoHeaderError(path, f"{problem} {wanted}", likeliest.line)
    columns = column_names(header.cells, aliases or {})
    refuse_repeats(columns, path, header.line)
    for line, cells in sheet.records(header):
        row = dict(zip(columns, cells, strict=False))
        row.pop("", None)
        yield line, row


def column_name(cell: str) -> str:
    """` Case ID `, `case-id` and `caseId` are all `case_id`."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell.strip())).lower()


def column_names(header: Iterable[str], aliases: Mapping[str, str]) -> list[str]:
    """An alias stands in for an absent column only."""
    names = list(map(column_name, header))
    for alias, proper in aliases.items():
        if alias in names and proper not in names:
            names[names.index(alias)] = proper
    return names


def refuse_repeats(columns: Iterable[str], path: Path, line: int | None) -> None:
    if repeated := [name for name, uses in Counter(columns).items() if name and uses > 1]:
        raise FileError(path, f"has two columns named '{one_line(repeated[0], 60)}'. Keep one.", line)


def warn_of_total(path: Path, line: int) -> None:
    log.warning("%s, line %d looks like a total, and is left out. If it is a case, rename it.", path, line)


class Sheet:
    """Delimited text whose header is yet to be found."""

    def __init__(self, path: Path, limit: int) -> None:
        self.path = path
        self._text = read_text(path, limit)
        self.headers = list(_first_lines(self._text))
        """Each of the first lines that is not empty, split at each common delimiter."""

    def likeliest_header(self, cure: str) -> Header:
        """The line to blame where none will do: the first that is as wide as most, and mostly filled in."""
        if not self.headers:
            raise NoHeaderError(self.path, f"is empty. {cure}")
        shapes = Counter((one.delimiter, len(one.cells)) for one in self.headers if len(one.cells) > 1)
        usual = max(shapes, key=shapes.__getitem__, default=None)
        fitting = (
            one
            for one in self.headers
            if (one.delimiter, len(one.cells)) == usual and 2 * len(one.named) > len(one.cells)
        )
        return next(fitting, self.headers[0])

    def whole(self, header: Header) -> Header:
        """The header with the further lines that its quoted cells run over."""
        _, cells = next(_records(self._text, self.path, header.delimiter, header.line - 1, trim=False))
        lines = 1 + sum(cell.count("\n") for cell in cells)
        return header._replace(cells=[cell.strip() for cell in cells], lines=lines)

    def records(self, header: Header) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line number and its trimmed cells, at least as many as the header has."""
        width, absent = len(header.cells), 0
        for line, cells in _records(self._text, self.path, header.delimiter, header.line + header.lines - 1):
            if not any(cells) or cells == header.cells:
                continue
            if len(cells) < width:
                if (absent := absent + width - len(cells)) > limits.EXPANDED_VALUES:
                    problem = f"has rows far shorter than its header of {width:,} columns."
                    raise FileError(self.path, f"{problem} Delete the columns that are not used.", line)
                cells += [""] * (width - len(cells))
            elif any(cells[width:]):
                cure = f"Put double quotes around any cell that holds {header.delimiter!r}."
                raise FileError(
                    self.path, f"has {len(cells)} cells, and the header has {width}. {cure}", line
                )
            yield line, cells


def _lines(text: str) -> Iterator[str]:
    """Lines without a second copy of the text. Files joined end to end have byte-order marks inside."""
    lines = map(re.Match.group, re.finditer(r".*\n|.+", text))
    return (line.removeprefix("\ufeff") for line in lines) if "\ufeff" in text else lines


def _first_lines(text: str) -> Iterator[Header]:
    delimiters = _DELIMITERS
    for number, line in enumerate(islice(_lines(text), _LINES_ABOVE_HEADER + 1), 1):
        if declared := re.fullmatch(r'"?sep=([^"\w ])"?\W*', line, re.IGNORECASE):
            delimiters = "".join(dict.fromkeys(declared[1] + _DELIMITERS))
            continue
        for delimiter in delimiters:
            cells = next(csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True))
            if any(cells := [cell.strip() for cell in cells]):
                yield Header(number, delimiter, cells)


def _records(
    text: str, path: Path, delimiter: str, header_line: int, *, trim: bool = True
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.REPLY_BYTES))
    # Without `strict`, one stray quote would silently swallow the rows after it.
    reader = csv.reader(
        islice(_lines(text), header_line, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = header_line + 1
    try:
        for cells in reader:
            yield line, list(map(str.strip, cells)) if trim else cells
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
