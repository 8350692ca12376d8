"""Results for CI: Markdown, JUnit XML, CSV, and GitHub's step summary and annotations."""

import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from evalkit.analysis.blame.results import Blame
from evalkit.core.errors import FileError
from evalkit.core.plaintext import count, inert, one_line
from evalkit.gating.verdicts import Verdict, are_of_several_suites, deciding
from evalkit.reporting.ci.cases import cases_csv
from evalkit.reporting.ci.junit import junit_xml
from evalkit.reporting.ci.markdown import summary_markdown, verdicts_markdown
from evalkit.reporting.summaries.blame import blame_summary
from evalkit.reporting.summaries.layout import Summary
from evalkit.reporting.summaries.verdict import verdict_summary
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
    """Write the files asked for. On GitHub, also append the step summary and annotate the job.

    `blame` is of the verdict that decides the exit code.
    """
    if markdown or is_running():
        summary = _naming(blame, _with_all_warnings(verdicts))
        _show(verdicts_markdown(verdicts, summary), markdown)
        others = [f"The job's summary has the {count(len(verdicts) - 1, 'other run')}."] * (len(verdicts) > 1)
        _annotate("notice" if summary.tone == "pass" else "error", summary, *others)
    if junit:
        _write(junit, junit_xml(verdicts, _naming(blame, verdict_summary(deciding(verdicts)))))
    if csv:
        _write(csv, cases_csv(verdicts))


def _with_all_warnings(verdicts: Sequence[Verdict]) -> Summary:
    """The leading summary. A suite that passed has only a row beside it, which would hide its warnings."""
    summary = leading_summary(verdicts)
    if not are_of_several_suites(verdicts):
        return summary
    warnings = (f"{one.suite}: {said}" for one in verdicts for said in verdict_summary(one).warnings)
    return replace(summary, warnings=tuple(warnings))


def _naming(blame: Blame | None, summary: Summary) -> Summary:
    """The culprit comes first. Its undo command stays out, since that names a file on the job's machine."""
    if blame is None:
        return summary
    found = blame_summary(blame)
    return replace(
        summary,
        causes=(" ".join([found.headline, *found.causes]), *summary.causes),
        verbatim=found.verbatim,
        next_steps=(*(() if blame.culprits else found.next_steps), *summary.next_steps),
    )


def publish_summary(summary: Summary, *, markdown: Path | None = None, level: Level = "notice") -> None:
    """Publish what is no verdict, such as a comparison."""
    _show(summary_markdown(summary), markdown)
    _annotate(level, summary)


def _show(page: str, markdown: Path | None) -> None:
    _append("GITHUB_STEP_SUMMARY", f"{page}\n")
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


def set_output(name: str, value: bool) -> None:
    """Hand a fact to the job's later steps."""
    _append("GITHUB_OUTPUT", f"{name}={str(value).lower()}\n")


def _annotate(level: Level, summary: Summary, *more: str) -> None:
    """One for a whole command, as GitHub shows only ten a step.

    The runner reads commands from standard error too, which leaves standard output to `--json`.
    """
    if not is_running():
        return
    # The cure stands before the causes, which are what a long message loses.
    lines = [summary.headline, *summary.next_steps, *summary.causes, *summary.warnings]
    message = inert("\n".join(map(one_line, [*lines, *[f"{summary.title}."] * bool(summary.title), *more])))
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
