"""Lays out an executed notebook's prose and outputs as one page that needs no network."""

from nbconvert.exporters.templateexporter import TemplateExporter
from nbformat import NotebookNode

from evalkit.plaintext import one_line
from evalkit.reporting import markup


def to_html(notebook: NotebookNode, title: str) -> str:
    exporter = TemplateExporter(raw_template=(markup.TEMPLATES / "page.html").read_text(encoding="utf-8"))
    resources = {"title": one_line(title, 200), "style": markup.style()}
    page: str = exporter.from_notebook_node(notebook, resources)[0]
    return page
