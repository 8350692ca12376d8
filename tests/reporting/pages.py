"""A report's page without the seconds that a kernel costs."""

import ast
from unittest.mock import patch

from nbformat.v4 import new_output

from evalkit.core import bundled
from evalkit.reporting import parameters
from evalkit.reporting.execution import read_notebook
from evalkit.reporting.page import to_html
from evalkit.reporting.recipes import recipe_for


def page_of(subject, **given):
    """Run the shipped notebook's cells in this process, with these parameters, and lay them out."""
    notebook, names = read_notebook(bundled.notebook(recipe_for(subject).notebook)), {}
    with patch.object(parameters, "_handed_over", lambda kind: subject):
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            shown = []
            names["display"] = shown.append
            *statements, last = ast.parse(cell.source).body
            if isinstance(last, ast.Expr):
                last = ast.parse(f"display({ast.unparse(last)})").body[0]
            exec(ast.unparse(ast.Module([*statements, last], [])), names)
            names |= given
            cell.outputs = [
                new_output("display_data", {"text/html": one._repr_html_()[0]}) for one in shown if one
            ]
    return to_html(notebook, "A report")
