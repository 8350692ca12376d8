"""A report's page without the seconds that a kernel costs."""

from nbformat.v4 import new_output

from evalkit import sections
from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.reviews import HistoryReview
from evalkit.core import bundled
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.rendering import read_notebook, to_html

_NOTEBOOKS = {Verdict: "run", Comparison: "compare", HistoryReview: "history"}


def page_of(subject):
    """Evaluate the shipped notebook's section cells in this process, and lay them out."""
    notebook = read_notebook(bundled.notebook(_NOTEBOOKS[type(subject)]))
    names = {"sections": sections} | dict.fromkeys(["verdict", "comparison", "review"], subject)
    for cell in notebook.cells:
        if cell.source.startswith("sections."):
            html, metadata = eval(cell.source, names)._repr_html_()
            cell.outputs = [new_output("display_data", {"text/html": html}, metadata={"text/html": metadata})]
    return to_html(notebook, "A report")
