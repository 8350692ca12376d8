"""HTML from templates. Every value is escaped on its way in, so users' and models' text stays text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from evalkit.core.plaintext import count, one_line
from evalkit.reporting.diffs import folded

TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True, repr=False)
class Section:
    """A part of a report. As a cell's last value it shows itself; one with nothing to say shows nothing.

    `first + second` puts both under the first one's heading.
    """

    body: str = ""
    title: str = ""
    """Its heading, and its link in the page's menu."""

    def __repr__(self) -> str:
        return f"Section({self.title!r})" if self.body else ""

    def __add__(self, other: "Section") -> "Section":
        if not (self.body and other.body):
            return self if self.body else other
        return Section(Markup(self.body) + part("below", other), self.title)

    @property
    def anchor(self) -> str:
        return title_anchor(self.title)

    def _repr_html_(self) -> tuple[str, dict[str, str]]:
        html = style() + str(part("section", self)) if self.body else ""
        return html, {"anchor": self.anchor, "title": self.title}


def part(name: str, /, *values: Any, **named: Any) -> Markup:
    """Call a macro of `parts.html`."""
    return Markup(getattr(_macros(), name)(*values, **named))


def asset(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")


@cache
def style() -> str:
    return f"<style>{asset('style.css')}</style>"


def title_anchor(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower()).strip("-")


def case_anchor(case: str) -> str:
    """The id as it is, so that a reader can type the link. A browser decodes `%20` before it looks."""
    return f"case-{one_line(case)}"


def within_budget(pieces: Iterable[Markup], most_bytes: int) -> list[Markup]:
    """The first piece, and as many more as fit."""
    kept: list[Markup] = []
    for piece in pieces:
        most_bytes -= len(piece.encode(errors="replace"))
        if most_bytes < 0 and kept:
            break
        kept.append(piece)
    return kept


def clip(text: str, most: int = 2000) -> str:
    """Cut the middle out of a long text, since a traceback's point is at its end."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} […{count(len(text) - most, 'character')} left out…] {text[-most // 2 :]}"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%d %H:%M}"


def visible(value: Any) -> Any:
    """Spell out control characters, which a browser would hide or obey. Line breaks and tabs stay."""
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return re.sub(r"[^\n\t]+", lambda line: one_line(line[0]), value.replace("\r\n", "\n"))


def prose(sentence: str) -> Markup:
    """A sentence from the summaries, with its `commands` set as code."""
    pieces = re.split(r"`([^`]+)`", one_line(sentence))
    return Markup().join(Markup("<code>%s</code>") % one if at % 2 else one for at, one in enumerate(pieces))


@cache
def _macros() -> object:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        finalize=visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {one.__name__: one for one in (case_anchor, clip, folded, moment, prose)}
    environment.filters["counted"] = count
    return environment.get_template("parts.html").module
