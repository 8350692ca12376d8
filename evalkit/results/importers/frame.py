"""A DataFrame, read as the trials table."""

from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import listing
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import column_names
from evalkit.results.importers.drafts import Options
from evalkit.results.importers.table import columns_for, runs_from_rows


def read_frame(frame: pd.DataFrame, name: str, options: Options) -> list[Run]:
    """`name` names a run that has no `run` column. One that has no time is dated now."""
    required, aliases = columns_for(options)
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    given = list(map(str, frame.columns))
    columns = column_names(given, aliases)
    if missing := [column for column in required if column not in columns]:
        raise EvalkitError(f"the frame has no '{missing[0]}' column among {listing(given)}. Rename one.")
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise EvalkitError(f"the frame has two columns named '{repeated[0]}'. Keep one.")
    cells = [_texts(frame.iloc[:, position]) for position in range(len(columns))]
    rows = (
        (number, dict(zip(columns, row, strict=True)))
        for number, row in enumerate(zip(*cells, strict=True), 1)
        if any(row)
    )
    try:
        return runs_from_rows(rows, Path("the frame"), name, options, "frame", lambda: datetime.now(UTC))
    except FileError as error:
        where = f"the frame, at iloc[{error.line - 1}]" if error.line else "the frame"
        raise EvalkitError(f"{where}: {error.problem}") from None


def _texts(column: pd.Series) -> list[str]:
    """Cells as a CSV file would hold them. One missing value makes floats of a column of integer ids."""
    return [
        "" if missing else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
        for cell, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]
