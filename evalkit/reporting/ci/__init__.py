"""Results for CI: Markdown, JUnit XML, CSV, and GitHub's step summary and annotations."""

from collections.abc import Sequence
from pathlib import Path

from evalkit.errors import FileError
from evalkit.records import Verdict
from evalkit.reporting.ci import github
from evalkit.store.run_file import is_run_file


def publish(
    verdicts: Sequence[Verdict],
    *,
    markdown: Path | None = None,
    junit: Path | None = None,
    csv: Path | None = None,
) -> None:
    """Write the files asked for. On GitHub, also append the step summary and annotate the job."""
    # Each writer is imported only when it is wanted, since most gates want none.
    inputs = [path for verdict in verdicts for path in (verdict.run.path, verdict.history.path) if path]
    if markdown or github.is_running():
        from evalkit.reporting.ci.summary import verdicts_markdown

        page = verdicts_markdown(verdicts)
        github.add_to_summary(page)
        github.annotate_verdicts(verdicts)
        if markdown:
            _write(markdown, page, inputs)
    if junit:
        from evalkit.reporting.ci.junit import junit_xml

        _write(junit, junit_xml(verdicts), inputs)
    if csv:
        from evalkit.reporting.ci.case_table import cases_csv

        _write(csv, cases_csv(verdicts), inputs)


def publish_text(
    title: str,
    sentences: Sequence[str],
    *,
    markdown: Path | None = None,
    level: github.Level = "notice",
    inputs: Sequence[Path] = (),
) -> None:
    """Publish what is no verdict, such as a comparison: a title and a list of plain sentences."""
    if markdown or github.is_running():
        from evalkit.reporting.ci.summary import list_markdown

        page = list_markdown(title, sentences)
        github.add_to_summary(page)
        github.annotate(level, title, sentences)
        if markdown:
            _write(markdown, page, inputs)


def _write(path: Path, text: str, inputs: Sequence[Path]) -> None:
    try:
        if path.resolve() in {one.resolve() for one in inputs} or (path.is_file() and is_run_file(path)):
            raise FileError(path, "is a run or a history, which is never overwritten. Name another file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", newline="")
    except OSError as error:
        raise FileError(path, f"cannot be written ({error.strerror}). Choose another path.") from None
