"""HTML from templates. Every value is escaped on its way in, so users' and models' text stays text."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from evalkit.core.plaintext import count, one_line, percent
from evalkit.reporting.summaries.layout import SCRIPTED

TEMPLATES = Path(__file__).with_name("templates")
LONGEST_TEXT = 2000
LONGEST_NAME = 160


@dataclass(frozen=True, repr=False)
class Section:
    """A part of a report. As a cell's last value it shows itself; one with nothing to say shows nothing."""

    body: str = ""
    title: str = ""
    """Its heading, and its link in the page's menu."""

    def __repr__(self) -> str:
        return f"Section({self.title!r})" if self.body else ""

    @property
    def anchor(self) -> str:
        return re.sub(r"\W+", "-", self.title.lower())

    def _repr_html_(self) -> tuple[str, dict[str, str]]:
        return standalone(self), {"anchor": self.anchor, "title": self.title}


def section(template: str, title: str = "", **values: Any) -> Section:
    return Section(render(template, **values), title)


def standalone(*sections: Section) -> str:
    """Sections with their styles, for a notebook cell."""
    return style() + str(render("sections.html", sections=sections))


def render(template: str, **values: Any) -> Markup:
    return Markup(_environment().get_template(template).render(values))


@cache
def style() -> str:
    return f"<style>{(TEMPLATES / 'style.css').read_text(encoding='utf-8')}</style>"


def clip(text: str, most: int = LONGEST_TEXT) -> str:
    """Cut the middle out of a long text, since a traceback's point is at its end."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} […{count(len(text) - most, 'character')} left out…] {text[-most // 2 :]}"


def signed_points(change: float | None) -> str:
    """A change of rate in percentage points: `+1.5`, `−20.0`."""
    if change is None:
        return "–"
    rounded = round(change * 100, 1)
    return f"{rounded:+.1f}".replace("-", "−") if rounded else "0.0"


def _visible(value: object) -> object:
    """Spell out control characters, which a browser would hide or obey. Line breaks and tabs stay."""
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return re.sub(r"[^\n\t]+", lambda line: one_line(line[0]), value.replace("\r\n", "\n"))


def _prose(sentence: str) -> Markup:
    """A sentence from the summaries, with its `commands` set as code."""
    parts = re.split(r"`([^`]+)`", one_line(sentence))
    return Markup().join(
        Markup("<code>%s</code>") % part if at % 2 else part for at, part in enumerate(parts)
    )


def _moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals["SCRIPTED"] = SCRIPTED
    environment.filters.update(
        clip=clip,
        counted=count,
        moment=_moment,
        name=lambda text: one_line(text, LONGEST_NAME),
        number="{:,}".format,
        percent=percent,
        points=signed_points,
        prose=_prose,
    )
    return environment
