"""An executed notebook as one page. All but evalkit's own sections is escaped or cleaned."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from nbconvert.exporters.templateexporter import TemplateExporter
from nbconvert.filters.ansi import strip_ansi
from nbconvert.preprocessors.sanitize import SanitizeHTML
from nbformat import NotebookNode

from evalkit.core.plaintext import one_line
from evalkit.reporting.markup import asset, clip, part, style, title_anchor, visible

_TABLE_TAGS = "div p table caption thead tbody tfoot tr th td"
_TEXT_TAGS = "h1 h2 h3 h4 ul ol li b strong i em code pre br hr span small blockquote details summary"
_IMAGES = ("image/svg+xml", "image/png", "image/jpeg", "image/gif")
_LONGEST_OUTPUT = 100_000
_HEADING = re.compile(r'<(?:section|h2) id="([^"]+)"(?:[^>]*>\s*<h2)?>(.*?)</h2>', re.DOTALL)
_OUR_STYLE = re.compile(r"<style>\.evalkit \{.*?</style>", re.DOTALL)


def to_html(notebook: NotebookNode, name: str) -> str:
    """Each Markdown cell and each output in order, without the code or the cells tagged `remove-cell`."""
    cells = [cell for cell in notebook.cells if "remove-cell" not in cell.metadata.get("tags", [])]
    body = _with_sound_links("\n".join(piece for cell in cells for piece in _pieces(cell)))
    script, heading = asset("page.js"), re.search("<h1>(.*?)</h1>", body, re.DOTALL)
    resources = {
        "title": one_line(Markup(heading[1]).striptags() if heading else name, 200),
        "style": style(),
        "menu": [(anchor, re.sub("<[^>]*>", "", text)) for anchor, text in _HEADING.findall(body)],
        "body": body,
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return str(TemplateExporter(raw_template=asset("page.html")).from_notebook_node(notebook, resources)[0])


def _pieces(cell: NotebookNode) -> Iterator[str]:
    if cell.cell_type == "markdown":
        yield _markdown(cell.source, cell.get("attachments", {}))
    yield from map(_output, cell.get("outputs", []))


def _output(output: NotebookNode) -> str:
    data, metadata = output.get("data", {}), output.get("metadata", {})
    plain = data.get("text/plain") or output.get("text", "") * (output.get("name") == "stdout")
    if output.output_type == "error":
        return part("block", clip(f"A cell raised {output.ename}: {output.evalue}"), "warning")
    if ours := _OUR_STYLE.match(data.get("text/html", "")):
        return str(data["text/html"][ours.end() :])
    if "<table" in data.get("text/html", ""):
        return _cleaned(data["text/html"], _TABLE_TAGS)
    if kind := next((kind for kind in _IMAGES if kind in data), None):
        encoded = base64.b64encode(data[kind].encode()).decode() if "svg" in kind else data[kind].strip()
        alt = metadata.get("alt") or metadata.get(kind, {}).get("alt") or "A figure from the notebook"
        width = metadata.get(kind, {}).get("width")
        return part("figure", f"data:{kind};base64,{encoded}", alt, width, plain.startswith("<Figure"))
    if "text/markdown" in data:
        return _markdown(data["text/markdown"], {})
    if len(data.get("text/html", "")) > _LONGEST_OUTPUT:
        return part("aside", "Left out: a large HTML output, such as an interactive chart.")
    if "text/html" in data:
        return _cleaned(data["text/html"], f"{_TABLE_TAGS} {_TEXT_TAGS}")
    # What a plotting call returns is no part of its figure.
    if not plain.strip() or re.match(r"(array\()?\[*<(Axes|matplotlib\.)|Text\(", plain):
        return ""
    return part("block", clip(strip_ansi(plain), _LONGEST_OUTPUT), "whole")


def _cleaned(html: str, tags: str) -> str:
    """Any other tag is shown as text, since a pandas Styler passes its cells' markup through."""
    unstyled = re.sub(r"\A\s*(<div>\s*)?<style[^>]*>.*?</style>", r"\1", html, flags=re.DOTALL)
    spans = dict.fromkeys(["th", "td"], ("rowspan", "colspan"))
    cleaner = SanitizeHTML(tags=tags.split(), attributes=spans, strip=False)
    return _with_framed_tables(visible(cleaner.sanitize_html_tags(unstyled)))


def _with_framed_tables(html: str) -> str:
    framed = html.replace("<table>", '<div class="table" tabindex="0"><table>')
    return framed.replace("</table>", "</table></div>")


def _markdown(source: str, attachments: dict[str, dict[str, str]]) -> str:
    html = _markdown_parser().render(visible(source), {"attachments": attachments})

    def anchored(heading: re.Match[str]) -> str:
        return f'<h2 id="{title_anchor(Markup(heading[1]).striptags()) or "section"}">{heading[1]}</h2>'

    return _with_framed_tables(re.sub("<h2>(.*?)</h2>", anchored, html))


@cache
def _markdown_parser() -> MarkdownIt:
    """It escapes raw HTML. A page loads nothing, so only an attached image is shown."""

    def image(_: Any, tokens: Any, at: int, __: Any, env: dict[str, Any]) -> str:
        source, alt = tokens[at].attrs["src"], tokens[at].content
        attached = env["attachments"].get(source.removeprefix("attachment:"), {})
        urls = [f"data:{kind};base64,{attached[kind]}" for kind in _IMAGES if kind in attached]
        if source.startswith("data:") or urls:
            return str(part("figure", urls[0] if urls else source, alt or "An image", None, False))
        return str(escape(f"![{alt}]({source})"))

    parser = MarkdownIt("js-default")
    parser.add_render_rule("image", image)
    return parser


def _with_sound_links(body: str) -> str:
    """Make each id unique. A case that has no card is linked to at the last place that names it."""
    seen: Counter[str] = Counter()

    def unique(tag: re.Match[str]) -> str:
        seen[tag[2]] += 1
        return tag[0] if seen[tag[2]] == 1 else f'{tag[1]} id="{tag[2]}--{seen[tag[2]]}"'

    body = re.sub(r'(<(?:section|div|h2)) id="([^"]+)"', unique, body)
    link = re.compile(r'<a href="#(case-[^"]+)"')
    last = {escape(unquote(found[1])): found.start() for found in link.finditer(body)}
    homeless = {start: anchor for anchor, start in last.items() if anchor not in seen}
    return link.sub(lambda a: f'{a[0]} id="{homeless[a.start()]}"' if a.start() in homeless else a[0], body)
