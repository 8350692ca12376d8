"""A report's page without the seconds that a kernel costs."""

from nbformat.v4 import new_output

from evalkit import bundled, sections
from evalkit.records import Verdict
from evalkit.records.comparisons import Comparison
from evalkit.records.reviews import HistoryReview
from evalkit.reporting.pipeline.execution import read_notebook
from evalkit.reporting.pipeline.page import to_html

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
