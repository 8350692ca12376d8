"""Keeps users' and models' text inert in a terminal and in a CI log."""

import re
import textwrap
from collections.abc import Sequence

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def one_line(text: str, width: int | None = None) -> str:
    """Spell out control characters, line breaks included, and cut the text to `width` characters."""
    return clip(_CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text), width)


def clip(text: str, width: int | None = 80) -> str:
    """Cut a name that goes into a sentence. Escaping it is left to the output."""
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def sentence(clause: str) -> str:
    """For a clause that opens with a word of ours, not with a user's name."""
    return f"{clause[:1].upper()}{clause[1:]}."


def inert(text: str) -> str:
    """Make lines safe to print: no escape code, and nothing that a CI runner takes for a command.

    GitHub obeys `::` after leading white space, and it and Azure obey `##[` or `##vso[` anywhere.
    """
    lines = (re.sub(r"^(\s*)::", r"\1\\::", one_line(line)) for line in text.split("\n"))
    return re.sub(r"(##\w*)\[", r"\1\\[", "\n".join(lines))


def count(number: int, noun: str, plural: str | None = None) -> str:
    """`1 case`, `1,200 cases`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(rate: float | None, digits: int = 1) -> str:
    """Halves round up, however the floats were summed, so that one rate has one spelling."""
    return "no rate" if rate is None else f"{rate + 1e-9:.{digits}%}"


def listing(names: Sequence[str], most: int = 8) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(one_line(name, 80) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def points(share: float) -> str:
    return f"{share * 100:.1f} points"


def signed(difference: float) -> str:
    """A difference between rates, in points: `+1.5`."""
    return f"{difference * 100:+z.1f}"


def rate_of(rate: float | None, passes: int, graded: int, digits: int = 1) -> str:
    """`81.0% (162/200)`. Each case weighs the same in a rate, so with unequal trials it is no fraction."""
    if is_the_fraction(rate, passes, graded, digits):
        return f"{percent(rate, digits)} ({passes:,}/{graded:,})"
    return f"{percent(rate, digits)} (mean of the cases, over {count(graded, 'trial')})"


def is_the_fraction(rate: float | None, passes: int, graded: int, digits: int = 1) -> bool:
    return rate is None or not graded or percent(rate, digits) == percent(passes / graded, digits)


def wrapped(sentences: str, *, first: str = "") -> str:
    """Break sentences at 100 columns, opening with `first`. A `command` stays whole, so it can be copied."""
    whole = re.sub("`[^`]*`", lambda command: command[0].replace(" ", "\0"), one_line(sentences))
    first = one_line(first)
    lines = textwrap.wrap(
        whole,
        100,
        initial_indent=first,
        subsequent_indent=" " * (len(first) or 2),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines).replace("\0", " ")
