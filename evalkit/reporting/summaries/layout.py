"""What the texts of a verdict, `stats`, `compare`, `history` and `plan` share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evalkit.core.plaintext import one_line, percent, wrapped
from evalkit.results.measures import Interval

SCRIPTED = "scripted stub, not a real model"

WIDTH = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Wording:
    headline: str
    """A verdict's opens with `Pass`, `Fail` or `Inconclusive`."""
    causes: tuple[str, ...]
    """Why, with the counts."""
    warnings: tuple[str, ...]
    """What makes this verdict less sure than it looks."""
    notes: tuple[str, ...]
    """What else a reviewer should know. None of it gates."""
    next_steps: tuple[str, ...]


def table(rows: Sequence[Sequence[str]], *, right: Iterable[int] = (), elastic: int = 0) -> list[str]:
    """Indented, aligned lines. The `right` columns hold figures; the `elastic` one is cut to fit."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    spare = WIDTH - sum(widths) - 2 * len(widths)
    widths[elastic] = min(widths[elastic], max(widths[elastic] + spare, 12))
    aligns = ["<"] * len(widths)
    for column in right:
        aligns[column] = ">"
    return [
        "".join(
            f"  {one_line(cell, width):{align}{width}}"
            for cell, align, width in zip(row, aligns, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def ending(words: Wording) -> list[str]:
    """The verdict, why, and what to do next."""
    return [
        wrapped(words.headline),
        *(wrapped(cause, first="  ") for cause in words.causes),
        *(wrapped(step, first="Next: ") for step in words.next_steps),
    ]


def paragraphs(*blocks: Sequence[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def left_out(total: int, shown: int, where: str = "--json lists them all") -> list[str]:
    return [f"  and {total - shown:,} more ({where})"] if total > shown else []


def model_name(model: str, *, scripted: bool) -> str:
    return one_line(model, 80) + (f" ({SCRIPTED})" if scripted else "")


def kind_name(kind: str) -> str:
    return one_line(kind, 60) or "(no kind)"


def rate_of(rate: float | None, passes: int, graded: int) -> str:
    """`81.0% (162/200)`."""
    return f"{percent(rate)} ({passes:,}/{graded:,})"


def signed(difference: float) -> str:
    """A difference between rates, in points: `+1.5`."""
    return f"{difference * 100:+z.1f}"


def signed_range(interval: Interval) -> str:
    return f"{signed(interval[0])} to {signed(interval[1])}"
