"""The one reader of tables, for cases, results and labels: delimited text or a workbook."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from evalkit.core import limits
from evalkit.core.cells import number_of, word_of
from evalkit.core.errors import FileError
from evalkit.core.plaintext import listing, one_line
from evalkit.core.reading import open_bytes, read_text

log = logging.getLogger(__name__)

Row = tuple[int, Sequence[str]]
"""Trimmed cells, with the number of the line on which they start."""

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

_EMPTY = "is empty. Save it again, or name another file."
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_SEARCHED_FOR_HEADER = 500_000
_TOTAL = re.compile(
    r"(?:(?P<total>(?i:(grand |sub)?totals?( \(.*\))?|pass rate))"
    r"|(?=[A-Z])(?i:sum|average|avg|mean|overall|summary)) ?:?"
)


class Table(NamedTuple):
    """A header and the rows under it, each with at least as many cells. An empty file has no header."""

    path: Path
    header: Sequence[str]
    rows: Callable[[], Iterable[Row]]
    line: int | None = None

    def names(self, aliases: Mapping[str, str] | None = None) -> list[str]:
        """Each column's name in one spelling. An alias stands in for an absent column only."""
        names = list(map(column_name, self.header))
        for alias, proper in (aliases or {}).items():
            if alias in names and proper not in names:
                names[names.index(alias)] = proper
        if repeated := [name for name, uses in Counter(names).items() if name and uses > 1]:
            problem = f"has two columns named '{one_line(repeated[0], 60)}'. Keep one."
            raise FileError(self.path, problem, self.line)
        return names

    def lacks(self, column: str, cure: str) -> str:
        named = listing([cell for cell in self.header if cell], most=30)
        return f"has no '{one_line(column, 60)}' column among {named}. {cure}" if named else _EMPTY


class _Candidate(NamedTuple):
    """A row that may be the header."""

    line: int
    cells: list[str]
    below: Callable[[], Iterable[Row]]
    split_at: str = ""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@lru_cache(maxsize=4096)
def column_name(cell: str) -> str:
    """` Case ID `, `case-id` and `caseId` are all `case_id`."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell.strip())).lower()


def spelt_as(name: str, known: Collection[str]) -> str:
    """A file's `Answer Relevancy` is the score that was declared as `answer_relevancy`."""
    return name if name in known else next((n for n in known if column_name(n) == column_name(name)), name)


def read_table(path: Path, limit: int, known: Collection[str]) -> Table:
    """The table in a file. Whatever stands above its header is passed over, as are empty rows.

    Args:
        limit: The largest file to accept, in bytes.
        known: Names that its columns may have, as `column_name` spells them. They show where the header is.
    """
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    sheets = _worksheets(path, limit) if is_workbook else {"": list(_first_lines(path, limit))}
    headers = {name: _header(rows, known) for name, rows in sheets.items() if rows}
    if not headers:
        return Table(path, (), tuple)
    fits = {name: _fit(header, known) for name, header in headers.items()}
    first, *others = (name for name in headers if fits[name] == max(fits.values()))
    if others and fits[first]:
        cure = "Hide all but one, or put their rows on one sheet."
        raise FileError(path, f"has such a table on several sheets ({listing([first, *others])}). {cure}")
    if unread := [name for name in headers if fits[name] and name != first]:
        log.warning("%s: the sheet '%s' is read, and not %s.", path, one_line(first), listing(unread))
    header = headers[first]
    return Table(path, header.cells, partial(_rows, path, header), header.line)


def named_rows(table: Table, names: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """Each row's cells by name, without the columns that have none, or a last row of totals."""
    rows = list(table.rows())
    for line, cells in rows[-1:]:
        label, *others = filter(None, cells)
        if _TOTAL.fullmatch(label) and all(number_of(cell) is not None for cell in others):
            log.warning("%s, line %d looks like a total, and is left out.", table.path, line)
            rows.pop()
    return [
        (line, {name: cell for name, cell in zip(names, cells, strict=False) if name}) for line, cells in rows
    ]


def without_totals(table: Table, case: int, run: Sequence[int] = (), *, quiet: bool = False) -> Iterator[Row]:
    """The rows, less those that end a run with a label such as `Total`, and are no pass, fail or zero.

    Args:
        case: The position of the column that names the cases.
        run: Those of the columns that tell runs apart.
    """
    held: list[Row] = []
    cases: set[str] = set()  # those with such a name that proved to be cases, since others followed

    def leave_out() -> None:
        for line, _ in () if quiet else held:
            log.warning("%s, line %d looks like a total, and is left out.", table.path, line)
        held.clear()

    for row in table.rows():
        cells = row[1]
        if not held and (name := cells[case]) and not _TOTAL.match(cells[0] if name.isdecimal() else name):
            yield row  # as nearly all of a million are
            continue
        if held and any(cells[at] != held[0][1][at] for at in run):
            leave_out()
        if _is_total(cells, case) and cells[case] not in cases:
            held.append(row)
            if not cells[case]:
                leave_out()
            continue
        if held:
            cases.update(one[case] for _, one in held)
            yield from held
            held.clear()
        yield row
    leave_out()


def _is_total(cells: Sequence[str], case: int) -> bool:
    if not cells[case]:
        return _TOTAL.fullmatch(next(filter(None, cells), "")) is not None
    # The column of cases may hold their count. A kind in the first column may well be called `Summary`.
    in_front = cells[case].isdecimal() and (found := _TOTAL.fullmatch(cells[0])) and found["total"]
    if not (in_front or _TOTAL.fullmatch(cells[case])):
        return False
    return not any(map(word_of, cells)) and set(map(number_of, cells)) - {None} != {0}


def _fit(row: _Candidate, known: Collection[str]) -> int:
    return sum(name in known for name in {column_name(cell) for cell in row.cells if len(cell) < 200})


def _header(rows: list[_Candidate], known: Collection[str]) -> _Candidate:
    """The row with the most known names. Failing that, the first that has the shape of the table."""
    shapes = Counter((row.split_at, len(row.cells)) for row in rows if len(row.cells) > 1)
    usual = max(shapes, key=shapes.__getitem__, default=None)
    shaped = (row for row in rows if (row.split_at, len(row.cells)) == usual)
    top = next((row for row in shaped if 2 * row.filled > len(row.cells)), rows[0])

    def may_be_it(row: _Candidate) -> bool:
        """Further down, a row with the cells `test` and `PASS` is a trial."""
        if row.line <= top.line or len(row.cells) > len(top.cells):
            return True
        has_values = any(
            word_of(cell) in ("pass", "fail") or number_of(cell) is not None for cell in row.cells
        )
        return row.filled >= top.filled and not has_values

    best = max(filter(may_be_it, rows), key=lambda row: (_fit(row, known), row.filled))
    return best if _fit(best, known) else top


def _rows(path: Path, header: _Candidate) -> Iterator[Row]:
    """Files that were joined end to end repeat their header."""
    width, absent = len(header.cells), 0
    for line, cells in header.below():
        if not any(cells) or cells == header.cells:
            continue
        if len(cells) < width:
            if (absent := absent + width - len(cells)) > limits.EXPANDED_VALUES:
                problem = f"has rows far shorter than its header of {width:,} columns."
                raise FileError(path, f"{problem} Delete the columns that are not used.", line)
            cells = [*cells, *[""] * (width - len(cells))]
        elif len(cells) > width and any(cells[width:]):
            cure = f"Put double quotes around any cell that holds {header.split_at!r}."
            raise FileError(path, f"has {len(cells)} cells, and the header has {width}. {cure}", line)
        yield line, cells


def _first_lines(path: Path, limit: int) -> Iterator[_Candidate]:
    """The first rows of delimited text, split at each common delimiter in turn."""
    text = read_text(path, limit)
    csv.field_size_limit(max(csv.field_size_limit(), limits.REPLY_BYTES))
    declared = re.match(r'"?sep=([^"\w \n])"?\W*?\n', text, re.IGNORECASE)  # as Excel reads it
    for delimiter in declared[1] if declared else _DELIMITERS:
        reader = csv.reader(_lines(text[:_SEARCHED_FOR_HEADER]), delimiter=delimiter, skipinitialspace=True)
        line = 1
        with suppress(csv.Error):
            for cells in islice(reader, _ROWS_ABOVE_HEADER + 1):
                if any(cells := [cell.strip() for cell in cells]) and not (declared and line == 1):
                    below = partial(_delimited, text, path, delimiter, reader.line_num)
                    yield _Candidate(line, cells, below, delimiter)
                line = reader.line_num + 1


def _lines(text: str) -> Iterator[str]:
    """Lines without a second copy of the text. Files joined end to end have byte-order marks inside."""
    lines = map(re.Match.group, re.finditer(r".*\n|.+", text))
    return (line.removeprefix("\ufeff") for line in lines) if "\ufeff" in text else lines


def _delimited(text: str, path: Path, delimiter: str, skipped: int) -> Iterator[Row]:
    # Without `strict`, one stray quote would silently swallow the rows after it.
    lines = islice(_lines(text), skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, list(map(str.strip, cells))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            problem = f"has a cell over the limit of {limits.REPLY_BYTES // limits.MB} MB. Trim it."
        else:
            problem = (
                "has a quoted cell that does not end at its closing quote. "
                'Put the whole cell in double quotes, and write each quote inside it as "".'
            )
        raise FileError(path, problem, line) from None


def _worksheets(path: Path, limit: int) -> dict[str, list[_Candidate]]:
    """The first rows of each sheet that is not hidden."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    from evalkit.core.archives import open_archive

    if path.suffix.lower() != ".xls":  # the others are zip archives, whose unpacked size has a limit too
        with open_archive(path, limit):
            pass
    try:
        with open_bytes(path, limit) as file:
            book = CalamineWorkbook.from_filelike(file)
        shown = (sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible)
        loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in shown)
        sheets = {one.name: one.to_python(skip_empty_area=False, preserve_errors=True) for one in loaded}
    except CalamineError as error:
        problem = f"cannot be read as a workbook ({one_line(str(error), 80)})."
        raise FileError(path, f"{problem} Save it again, with no password.") from None

    def below(rows: Sequence[Sequence[object]], skipped: int) -> Iterator[tuple[int, list[str]]]:
        return enumerate((list(map(_as_saved, row)) for row in rows[skipped:]), skipped + 1)

    return {
        name: [
            _Candidate(line, cells, partial(below, rows, line))
            for line, cells in islice(below(rows, 0), _ROWS_ABOVE_HEADER + 1)
            if any(cells)
        ]
        for name, rows in sheets.items()
    }


def _as_saved(cell: object) -> str:
    """A workbook's cell as it would stand in a CSV file. Spreadsheets show 15 digits."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    cell = getattr(cell, "value", cell)  # a formula's error, such as `#REF!`
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell).replace("\r\n", "\n").strip()
