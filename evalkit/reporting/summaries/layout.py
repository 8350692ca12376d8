"""`Summary`, which every result is worded as, and its rendering for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from evalkit.core.plaintext import is_the_fraction, one_line, percent, rate_of, signed, wrapped

SCRIPTED = "scripted stub, not a real model"

WIDTH = 100


@dataclass(frozen=True, slots=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    right: Sequence[int] = ()
    """The columns that hold figures."""
    elastic: int = 0
    """The column that a terminal cuts to fit."""
    most: int | None = None
    """The rows that a terminal or a comment shows. A page shows all."""
    cases: int | None = None
    """The column that holds the ids of cases, which a page links."""

    @classmethod
    def of_figures(
        cls, header: Sequence[str], rows: Iterable[Sequence[str]], *, names: int = 1, **how: Any
    ) -> Self:
        """Figures between some `names` and any verdict. A column with nothing in it is left out."""
        kept = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
        header, *body = zip(*kept, strict=True) if kept else [header]
        return cls(header, body, right=range(names, len(header) - (header[-1] == "verdict")), **how)


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """A result in raw text, users' words included. Each output renders it, and escapes it once."""

    title: str = ""
    """What was looked at."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Figures under their labels."""
    tables: tuple[Table, ...] = ()
    verbatim: str = ""
    """Lines that keep their form, such as a diff."""
    tone: str = ""
    """The answer in a word, by which a page colours it: `pass`, `worse`, `undecided` and so on."""
    headline: str
    """The answer. A verdict's opens with `Pass`, `Fail`, `Inconclusive` or `Recorded`."""
    causes: tuple[str, ...] = ()
    """Why, with the counts."""
    warnings: tuple[str, ...] = ()
    """What makes the answer less sure than it looks."""
    notes: tuple[str, ...] = ()
    """What else a reviewer should know. None of it gates."""
    next_steps: tuple[str, ...] = ()

    @property
    def sentences(self) -> list[str]:
        """All but the headline and the tables, as one list, with what a reader needs most at the top."""
        return [
            *self.causes,
            *(f"Warning: {warning}" for warning in self.warnings),
            *(f"Next: {step}" for step in self.next_steps),
            *[f"{self.title}."] * bool(self.title),
            *(f"{label}: {text}." for label, text in self.facts.items() if text),
            *self.notes,
        ]

    @property
    def words(self) -> dict[str, object]:
        """The sentences, for `--json`."""
        return {key: getattr(self, key) for key in ("headline", "causes", "warnings", "notes", "next_steps")}


def terminal(summary: Summary) -> str:
    """It ends with the answer and what to do. Warnings are left out, since they go to standard error."""
    facts = {label: text for label, text in summary.facts.items() if text}
    width = max(map(len, facts), default=0) + 4
    return paragraphs(
        [one_line(summary.title)] * bool(summary.title)
        + [wrapped(text, first=f"  {label}".ljust(width)) for label, text in facts.items()],
        *(_table_lines(one) for one in summary.tables if one.rows),
        [f"  {one_line(line)}" for line in summary.verbatim.expandtabs(4).splitlines()],
        [wrapped(note) for note in summary.notes],
        [wrapped(summary.headline)]
        + [wrapped(cause, first="  ") for cause in summary.causes]
        + [wrapped(step, first="Next: ") for step in summary.next_steps],
    )


def _table_lines(one: Table) -> list[str]:
    shown = one.rows[: one.most]
    lines = table([one.header, *shown] if any(one.header) else shown, right=one.right, elastic=one.elastic)
    more = [f"  and {len(one.rows) - len(shown):,} more (--json lists them all)"] * (shown != one.rows)
    return [wrapped(f"{one.title}:")] * bool(one.title) + lines + more


def table(rows: Sequence[Sequence[str]], *, right: Sequence[int] = (), elastic: int = 0) -> list[str]:
    """Indented, aligned lines. The `right` columns hold figures; the `elastic` one is cut to fit."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    spare = WIDTH - sum(widths) - 2 * len(widths)
    widths[elastic] = min(widths[elastic], max(widths[elastic] + spare, 12))
    aligns = [">" if column in right else "<" for column in range(len(widths))]
    return [
        "".join(
            f"  {one_line(cell, width):{align}{width}}"
            for cell, align, width in zip(row, aligns, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def paragraphs(*blocks: Sequence[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def model_name(model: str, *, scripted: bool) -> str:
    return one_line(model, 80) + (f" ({SCRIPTED})" if scripted else "")


def kind_name(kind: str) -> str:
    return one_line(kind, 60) or "(no kind)"


def signed_range(interval: tuple[float, float]) -> str:
    return f"{signed(interval[0])} to {signed(interval[1])}"


def rate_cell(rate: float | None, passes: int, graded: int) -> str:
    """For a table, which has no room to explain a rate that is not the fraction of its trials."""
    return rate_of(rate, passes, graded) if is_the_fraction(rate, passes, graded) else percent(rate)
