"""The whole pipeline, for one report."""

from collections.abc import Mapping
from pathlib import Path

from evalkit.errors import FileError
from evalkit.reporting.pipeline import destination
from evalkit.reporting.pipeline.execution import execute
from evalkit.reporting.pipeline.page import to_html


def render(source: Path, page: Path, *, title: str, parameters: Mapping[str, str], subject: object) -> Path:
    """Execute the notebook `source`, and write its page with the executed notebook beside it."""
    execution = execute(source, parameters, subject)
    executed = destination.notebook_beside(page, source)
    destination.write_notebook(execution.notebook, executed)
    if execution.failure:
        cure = f"No page was written. The notebook as far as it ran is {executed}."
        raise FileError(source, f"{execution.failure.rstrip('.')}. {cure}")
    destination.write_text(to_html(execution.notebook, title), page)
    return page
