"""The Markdown of a pull request comment, which is also GitHub's step summary."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from evalkit.core.plaintext import count, one_line
from evalkit.gating.results import CaseResult
from evalkit.gating.verdicts import Verdict, are_of_several_suites, deciding
from evalkit.reporting.ci.cases import as_many_as_fit, marks
from evalkit.reporting.summaries.layout import Summary, Table
from evalkit.reporting.summaries.run import rate_with_counts
from evalkit.reporting.summaries.verdicts import in_brief, leading_summary

PART_BYTES = 19_000
"""For each of a page's three parts: sentences, cases and other tables. A comment holds 65,536 characters."""
CASES_LISTED = 50

_QUOTED_COMMAND = r"`(?:evalkit |git |pytest |--)[^`]+`[.,:;]?(?!\S)|`[a-z_]+`[.,:;]?(?!\S)"
_HARMLESS = re.compile(
    r"""
    (?!.*\bgh-\d)  # GH-12 links to an issue
    [('"]* [-+−]?
    [^\W_]+ (?: (?: [-_/'] | (?<=\d)[.,](?=\d) ) [^\W_]+ )*
    [%)'".,:;?]*
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"\d+[.)]")


def verdicts_markdown(verdicts: Sequence[Verdict], leading: Summary | None = None) -> str:
    """In full, the verdict that decides the exit code, which `leading` words. Of several, a row for each."""
    summary = leading or leading_summary(verdicts)
    # The cases have a table of their own.
    tables = (*(table for table in summary.tables if table.cases is None), _runs(verdicts))
    page = summary_markdown(replace(summary, tables=tables), room=PART_BYTES)
    return "\n".join(filter(None, [page, _cases(deciding(verdicts))]))


def summary_markdown(summary: Summary, room: int = 2 * PART_BYTES) -> str:
    """`room` is the bytes that its tables share."""
    items = (f"- {prose(one_line(sentence, 1500))}" for sentence in summary.sentences)
    listed = _fitted([], items, len(summary.sentences), "more line")
    tables = [one for one in summary.tables if one.rows]
    parts = (_table(one, room // len(tables)) for one in tables)
    verbatim = [_fenced(summary.verbatim)] * bool(summary.verbatim)
    return "\n".join([f"### {prose(one_line(summary.headline, 400))}\n\n{listed}", *verbatim, *parts])


def _fenced(text: str) -> str:
    lines = [one_line(line, 400) for line in text.expandtabs(4).splitlines()]
    shown = "\n".join(as_many_as_fit(lines, PART_BYTES // 3))
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", shown)), default=0))
    cut = "\n…" * (shown.count("\n") + 1 < len(lines))
    return f"{fence}diff\n{shown}{cut}\n{fence}\n"


def _table(table: Table, room: int) -> str:
    rows = (row([prose(one_line(cell, 200)) for cell in cells]) for cells in table.rows[: table.most])
    lines = _fitted(header(*map(prose, table.header)), rows, len(table.rows), "more row", room=room)
    return f"{prose(table.title)}:\n\n{lines}" if table.title else lines


def _cases(verdict: Verdict) -> str:
    named = {*verdict.blamed, *verdict.moved}
    missed = [r for r in verdict.worst_first() if r.fails or not r.answered or r.case in named]
    if not (missed and verdict.calls):
        return ""
    before = "On the base" if verdict.base else "Passed before"
    table = _fitted(
        header("Case", "Kind", "Passed now", before, "Errors", "Marks"),
        (_case_row(result, verdict) for result in missed[:CASES_LISTED]),
        len(missed),
        "more case",
        " `--csv FILE` writes them all.",
    )
    title = f"{len(missed):,} of {count(len(verdict.cases), 'case')} moved, failed a trial or had none graded"
    opened = " open" if verdict.verdict == "fail" else ""
    return f"<details{opened}><summary>{title}</summary>\n\n{table}\n</details>\n"


def _case_row(result: CaseResult, verdict: Verdict) -> str:
    before = f"{result.baseline_passes:,}/{result.baseline_trials:,}"
    return row(
        [
            code(one_line(result.case, 120)),
            code(one_line(result.kind, 60)),
            "" if result.scored else f"{result.passes:,}/{result.graded:,}",
            before if result.baseline_trials else "",
            f"{result.errors:,}",
            prose(", ".join(marks(result, verdict))),
        ]
    )


def _runs(verdicts: Sequence[Verdict]) -> Table:
    by_suite = are_of_several_suites(verdicts)

    def cells(one: Verdict) -> tuple[str, ...]:
        name = one.suite if by_suite else one.run.name
        moves = [f"{cases:,} {how}" for how, cases in Counter(one.moved.values()).items()]
        direction = ", ".join(filter(None, [one.direction, *moves]))
        return name, one.run.model, rate_with_counts(one.run), in_brief(one), direction

    rows = list(map(cells, reversed(verdicts))) * (len(verdicts) > 1)
    return Table(("Suite" if by_suite else "Run", "Model", "Rate", "Verdict", "Direction"), rows)


def _fitted(
    head: list[str], lines: Iterable[str], total: int, noun: str, cure: str = "", room: int = PART_BYTES
) -> str:
    """As many of the lines as one part holds, and a word on the rest."""
    shown = list(as_many_as_fit(lines, room))
    rest = ["", f"Left out: {count(total - len(shown), noun)}.{cure}"] if len(shown) < total else []
    return "".join(f"{line}\n" for line in [*head, *shown, *rest])


def code(text: str) -> str:
    """A code span that shows exactly this text.

    A backslash does not stop GitHub from making mentions, links, emoji or maths of a word. A code span does.
    """
    text = one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if text.strip(" ") and text != text.strip("` ") else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def prose(sentence: str) -> str:
    """A sentence of ours that may hold users' text. Our own `commands` and `keys` stay code."""
    parts = re.findall(rf"({_QUOTED_COMMAND})|(\S+)", one_line(sentence))
    words = [ours or (word if _HARMLESS.fullmatch(word) else code(word)) for ours, word in parts]
    if words and _LIST_NUMBER.fullmatch(words[0]):
        words[0] = code(words[0])
    return " ".join(words)


def row(cells: Sequence[str]) -> str:
    """A table row. A pipe ends a cell even inside a code span."""
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def header(*names: str) -> list[str]:
    return [row(names), row(["---"] * len(names))]
