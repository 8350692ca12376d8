"""Keeps text as text in Markdown.

A backslash does not stop GitHub from making mentions, links, emoji or maths of a word. A code span does,
so every word that is not plainly harmless goes into one.
"""

import re
from collections.abc import Sequence

from evalkit.plaintext import one_line

_QUOTED_COMMAND = r"`(?:evalkit |--)[^`]+`[.,:;]?(?!\S)|`[a-z_]+`[.,:;]?(?!\S)"
_HARMLESS = re.compile(
    r"""
    (?!.*\bgh-\d)  # GH-12 links to an issue
    [('"]* [-+−]?
    [^\W_]+ (?: (?: [-_/'] | (?<=\d)[.,](?=\d) ) [^\W_]+ )*
    [%)'".,:;?]*
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"\d+[.)]")


def code(text: str) -> str:
    """A code span that shows exactly this text."""
    text = one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if text.strip(" ") and text != text.strip("` ") else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def prose(sentence: str) -> str:
    """A sentence of ours that may hold users' text. Our own `commands` and `keys` stay code."""
    parts = re.findall(rf"({_QUOTED_COMMAND})|(\S+)", one_line(sentence))
    words = [ours or (word if _HARMLESS.fullmatch(word) else code(word)) for ours, word in parts]
    if words and _LIST_NUMBER.fullmatch(words[0]):
        words[0] = code(words[0])
    return " ".join(words)


def row(cells: Sequence[str]) -> str:
    """A table row. A pipe ends a cell even inside a code span."""
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def header(*names: str) -> list[str]:
    return [row(names), row(["---"] * len(names))]
