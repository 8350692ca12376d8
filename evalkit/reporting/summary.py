"""A `Summary`, and any table of text, as HTML. Each text is escaped here, once."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from evalkit.reporting.diffs import compared, of_patch
from evalkit.reporting.markup import Section, part, within_budget
from evalkit.reporting.summaries.layout import Summary, Table

_BUDGET_BYTES = 3_500_000
_MINUS = re.compile(r"(?<!\w)-(?=[\d$])")
_STATUSES = ("status", "moved", "verdict", "outcome")
_MACROS = {"case": "link", "marks": "tags"} | dict.fromkeys(_STATUSES, "status")
_FILTERS = {*_STATUSES, "marks", "kind", "scope", "model", "measure", "why", "label", "judge", "score"}


class Column(NamedTuple):
    name: str
    """It says how the texts are shown: `case` is linked, `verdict` coloured, and so on."""
    heading: str
    texts: Iterable[str]
    numeric: bool = False

    @property
    def has_filter(self) -> bool:
        return not self.numeric and (self.name in _FILTERS or self.name.startswith("metadata."))


def summarised(
    summary: Summary, title: str = "", *, cases: Mapping[str, Sequence[str]] | None = None
) -> Section:
    """The top of a page or, with a `title`, of a part of it. `cases` are linked under their labels."""
    named = {label: ids for label, ids in (cases or {}).items() if ids}
    tables = [one for one in map(laid_out, summary.tables) if one.body]
    return Section(part("summary", summary, named, of_patch(summary.verbatim), tables, bool(title)), title)


def laid_out(table: Table) -> Section:
    columns = [
        Column("case" if at == table.cases else heading.lower(), heading, texts, at in table.right)
        for at, (heading, *texts) in enumerate(zip(table.header, *table.rows, strict=True))
    ]
    return Section(table_of(columns, len(table.rows), at_first=table.most) if table.rows else "", table.title)


def table_of(
    columns: Sequence[Column],
    total: int,
    note: str = "",
    *,
    folded: bool = False,
    at_first: int | None = None,
) -> Markup:
    """As many of the `total` rows as fit a page. Only `at_first` show until the reader asks for all."""
    names = [column.name for column in columns]

    def row(*texts: str) -> Markup:
        named = dict(zip(names, texts, strict=True))
        edit = compared(named["before"], named["after"]) if {"before", "after"} <= named.keys() else None
        return Markup().join(_cell(one, text, edit) for one, text in zip(columns, texts, strict=True))

    rows = within_budget(map(row, *(column.texts for column in columns)), _BUDGET_BYTES)
    return part("table", columns, rows, total, note, folded, at_first)


def _cell(column: Column, text: str, edit: Sequence[object] | None) -> Markup:
    if column.numeric or not text:
        return part("cell", _MINUS.sub("−", text) or "–", "n" * column.numeric)
    if macro := _MACROS.get(column.name):
        return part("cell", part(macro, text))
    spans = edit[column.name == "after"] if edit and column.name in ("before", "after") else [("", text)]
    shown = part("patch", of_patch(text)) if column.name == "diff" else part("marked", spans)
    return part("cell", shown, "long" * (len(text) > 40))
