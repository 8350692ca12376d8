"""Results for CI: Markdown, JUnit XML, CSV, and GitHub's step summary and annotations."""

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from evalkit.analysis.blame.results import Blame
from evalkit.core.errors import FileError
from evalkit.core.plaintext import count, inert, one_line
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.ci.cases import cases_csv
from evalkit.reporting.ci.junit import junit_xml
from evalkit.reporting.ci.markdown import summary_markdown, verdicts_markdown
from evalkit.reporting.summaries.layout import Summary
from evalkit.reporting.summaries.verdicts import leading_summary

log = logging.getLogger(__name__)

Level = Literal["notice", "error"]

SUMMARY_BYTES = 1024 * 1024
"""GitHub drops the whole summary of a step that writes more."""
MESSAGE_BYTES = 4096
"""The runner cuts a longer annotation."""


def publish(
    verdicts: Sequence[Verdict],
    *,
    markdown: Path | None = None,
    junit: Path | None = None,
    csv: Path | None = None,
    blame: Blame | None = None,
) -> None:
    """Write the files asked for. On GitHub, also append the step summary and annotate the job."""
    if markdown or is_running():
        _show(verdicts_markdown(verdicts, blame), markdown)
        annotate_verdicts(verdicts)
    if junit:
        _write(junit, junit_xml(verdicts))
    if csv:
        _write(csv, cases_csv(verdicts))


def publish_summary(summary: Summary, *, markdown: Path | None = None, level: Level = "notice") -> None:
    """Publish what is no verdict, such as a comparison."""
    _show(summary_markdown(summary), markdown)
    annotate(level, summary.headline, [*summary.next_steps, *summary.causes, *summary.warnings])


def _show(page: str, markdown: Path | None) -> None:
    add_to_summary(page)
    if markdown:
        _write(markdown, page)


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", newline="")
    except OSError as error:
        raise FileError(path, f"cannot be written ({error.strerror}). Choose another path.") from None


def is_running() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def add_to_summary(page: str) -> None:
    _append("GITHUB_STEP_SUMMARY", f"{page}\n")


def set_output(name: str, value: bool) -> None:
    """Hand a fact to the job's later steps."""
    _append("GITHUB_OUTPUT", f"{name}={str(value).lower()}\n")


def annotate_verdicts(verdicts: Sequence[Verdict]) -> None:
    """One annotation, for the verdict that decides the exit code: GitHub shows only ten a step."""
    if not verdicts:
        return
    summary = leading_summary(verdicts)
    # The cure stands before the causes, which are what a long message loses.
    lines = [*summary.next_steps, *summary.causes, *summary.warnings, f"{summary.title}."]
    if len(verdicts) > 1:
        lines.append(f"The job's summary has the {count(len(verdicts) - 1, 'other run')}.")
    annotate("notice" if summary.tone == "pass" else "error", summary.headline, lines)


def annotate(level: Level, title: str, lines: Sequence[str]) -> None:
    """The runner reads commands from standard error too, which leaves standard output to `--json`."""
    if not is_running():
        return
    message = inert("\n".join(map(one_line, [title, *lines])))
    if len(message.encode()) > MESSAGE_BYTES:
        ending = "…\nThe rest is in the job's summary."
        message = message.encode()[: MESSAGE_BYTES - len(ending.encode())].decode(errors="ignore") + ending
    escaped = message.replace("%", "%25").replace("\n", "%0A")
    print(f"::{level} title=evalkit::{escaped}", file=sys.stderr, flush=True)


def _append(variable: str, text: str) -> None:
    """A file of the runner's that cannot be written must not cost a verdict."""
    if not is_running() or not (path := os.environ.get(variable)):
        return
    data = text.encode()
    try:
        with Path(path).open("ab") as file:
            if file.tell() + len(data) > SUMMARY_BYTES:
                log.warning("this step's summary is full, so this result is left out of it.")
            else:
                file.write(data)
    except OSError as error:
        log.warning("%s cannot be written (%s), and is left as it is.", variable, error.strerror)
