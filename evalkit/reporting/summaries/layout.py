"""What the texts of a verdict, `stats`, `compare`, `history` and `plan` share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evalkit.core.history import Night
from evalkit.core.plaintext import count, one_line, percent, wrapped
from evalkit.results.measures import Interval

SCRIPTED = "scripted stub, not a real model"

WIDTH = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Wording:
    headline: str
    """A verdict's opens with `Pass`, `Fail`, `Inconclusive` or `Recorded`."""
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


def name_of(night: Night) -> str:
    return f"{one_line(night.run, 60)} ({night.time:%Y-%m-%d})"


def rate_of(rate: float | None, passes: int, graded: int, digits: int = 1) -> str:
    """`81.0% (162/200)`. Each case weighs the same in a rate, so with unequal trials it is no fraction."""
    if is_the_fraction(rate, passes, graded, digits):
        return f"{percent(rate, digits)} ({passes:,}/{graded:,})"
    return f"{percent(rate, digits)} (mean of the cases, over {count(graded, 'trial')})"


def is_the_fraction(rate: float | None, passes: int, graded: int, digits: int = 1) -> bool:
    return rate is None or not graded or percent(rate, digits) == percent(passes / graded, digits)


def digits_to_tell_apart(rate: float | None, limit: float | None) -> int:
    """So that a rate is never said to be under a limit that reads the same."""
    return next((digits for digits in range(1, 6) if percent(rate, digits) != percent(limit, digits)), 1)


def points(share: float) -> str:
    return f"{share * 100:.1f} points"


def signed(difference: float) -> str:
    """A difference between rates, in points: `+1.5`."""
    return f"{difference * 100:+z.1f}"


def signed_range(interval: Interval) -> str:
    return f"{signed(interval[0])} to {signed(interval[1])}"
