"""Reports through the public API, with their cells run in this process, since a kernel costs seconds."""

import ast
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from nbformat.v4 import new_output
from papermill.parameterize import parameterize_notebook

import evalkit
from evalkit.reporting.execution import Execution


def _execute(notebook, parameters, subject):
    notebook.metadata.papermill = notebook.metadata.get("papermill", {})
    for cell in notebook.cells:
        cell.metadata.setdefault("tags", [])
    if parameters:
        notebook = parameterize_notebook(notebook, parameters, kernel_name="python3", language="python")
    names = {}
    with patch("evalkit.reporting.parameters._handed_over", lambda kind: subject):
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            shown = []
            names["display"] = shown.append
            *statements, last = ast.parse(cell.source).body
            if isinstance(last, ast.Expr):
                last = ast.parse(f"display({ast.unparse(last)})").body[0]
            exec(ast.unparse(ast.Module([*statements, last], [])), names)
            htmls = (one._repr_html_()[0] for one in shown if one)
            cell.outputs = [new_output("display_data", {"text/html": html}) for html in htmls]
    return Execution(notebook, None)


@contextmanager
def no_kernel():
    with patch("evalkit.reporting.reports.execute", _execute):
        yield


def page_of(subject, **parameters):
    with no_kernel(), tempfile.TemporaryDirectory() as folder:
        page = evalkit.report(
            subject, Path(folder, "page.html"), parameters=parameters, config=evalkit.Config()
        )
        return page.read_text(encoding="utf-8")


def section(page, anchor):
    return page.split(f'<section id="{anchor}"')[1].split("</section>")[0]


def cells(html):
    """The text of each row of its tables."""
    rows = re.findall("<tr>(.*?)</tr>", html, re.DOTALL)
    return [[re.sub("<.*?>", "", cell).strip() for cell in re.split("<t[dh][^>]*>", row)[1:]] for row in rows]
