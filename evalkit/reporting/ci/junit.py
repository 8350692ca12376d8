"""JUnit XML for a test dashboard: a suite for each run, holding its verdict and then its cases.

The dashboard is red only when the gate is. A case that missed but that the verdict does not blame is
skipped, with its counts: it neither passed nor failed the gate.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalkit.core.plaintext import count, one_line
from evalkit.gating.results import CaseResult
from evalkit.gating.verdicts import Verdict, are_of_several_suites, deciding
from evalkit.reporting.ci.cases import marks
from evalkit.reporting.summaries.layout import Summary
from evalkit.reporting.summaries.verdict import verdict_summary

CASES_BYTES = 20_000_000
"""GitLab reads a file of up to 30 MB."""


def junit_xml(verdicts: Sequence[Verdict], leading: Summary | None = None) -> str:
    """`leading` words the verdict that decides the exit code."""
    suites, room, first = {}, CASES_BYTES, deciding(verdicts)
    for verdict in [first, *reversed(verdicts)]:  # in the order of their claim on the room
        if id(verdict) not in suites:
            cases, room = _cases_that_fit(verdict, room)
            summary = leading if leading and verdict is first else verdict_summary(verdict)
            suites[id(verdict)] = _suite(verdict, summary, cases, _name(verdict, verdicts))
    root = Element("testsuites", name="evalkit")
    root.extend(suites[id(verdict)] for verdict in verdicts)
    _count_results(root)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _name(verdict: Verdict, verdicts: Sequence[Verdict]) -> str:
    """Dashboards follow a test by its names, so those hold the run's only where it takes that to differ."""
    run = verdict.run
    name = one_line(run.suite_name or "evalkit", 80)
    if len(verdicts) == 1:
        return name
    if are_of_several_suites(verdicts):
        return f"{name} {one_line(verdict.suite, 200)}"
    return f"{name} {one_line(run.model, 80)} {one_line(run.name, 80)}"


def _suite(verdict: Verdict, summary: Summary, cases: list[Element], name: str) -> Element:
    run = verdict.run
    suite = Element("testsuite", name=name, timestamp=run.time.isoformat(timespec="seconds"))
    left_out = len(verdict.cases) + len(_absent(verdict)) - len(cases)
    suite.extend([_verdict_test(verdict, summary, left_out), *cases])
    for test in suite:
        test.set("classname", f"{name}.{test.get('classname')}")
    _count_results(suite)
    return suite


def _verdict_test(verdict: Verdict, summary: Summary, left_out: int) -> Element:
    lines = [summary.headline, *summary.sentences, *summary.verbatim.splitlines()]
    if left_out:
        lines.append(f"Left out for size: {count(left_out, 'case')}. `--csv FILE` writes them all.")
    test = Element("testcase", classname="gate", name="verdict")
    if verdict.verdict == "pass":
        body = SubElement(test, "system-out")
    else:
        tag = "failure" if verdict.verdict == "fail" else "error"
        body = SubElement(test, tag, message=one_line(summary.headline), type=",".join(verdict.reasons))
    # GitLab and Jenkins take `[[ATTACHMENT|path]]` in a test's output for a file to show.
    body.text = "\n".join(map(one_line, lines)).replace("[[ATTACHMENT", "[ [ATTACHMENT")
    return test


def _cases_that_fit(verdict: Verdict, room: int) -> tuple[list[Element], int]:
    """The cases' tests, worst first, and the bytes that they leave."""
    if room <= 0:
        return [], room
    at_fault = set(verdict.blamed)
    reasons: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for trial in verdict.run.trials:
        if trial.outcome in ("fail", "error") and trial.wording is None:
            reasons[trial.case][trial.reason or trial.outcome] += 1
    drawn = (
        _case_test(result, verdict, reasons[result.case], at_fault=result.case in at_fault)
        for result in verdict.worst_first()
    )
    tests = []
    for test in chain(drawn, (_absent_test(case, fate) for case, fate in _absent(verdict).items())):
        room -= len(tostring(test, "utf-8"))
        if room < 0:
            break
        tests.append(test)
    return tests, room


def _case_test(result: CaseResult, verdict: Verdict, reasons: Counter[str], *, at_fault: bool) -> Element:
    test = Element(
        "testcase", classname=one_line(result.kind, 80) or "cases", name=one_line(result.case, 500)
    )
    if at_fault or not (result.meets_pass_share or (result.scored and not result.graded)):
        why = ", ".join(f"{one_line(reason, 80)} ({times})" for reason, times in reasons.most_common(3))
        parts = [result.counts * (not result.scored), why, ", ".join(marks(result, verdict))]
        said = one_line("; ".join(filter(None, parts)))
        if at_fault:
            SubElement(test, "failure", message=said).text = said
        else:
            SubElement(test, "skipped", message=f"Not held against this run: {said}")
    return test


def _absent(verdict: Verdict) -> dict[str, str]:
    fates = verdict.coverage.fates if verdict.coverage else {}
    return {case: fate for case, fate in fates.items() if fate in ("missing", "skipped")}


def _absent_test(case: str, fate: str) -> Element:
    test = Element("testcase", classname="not run", name=one_line(case, 500))
    SubElement(test, "skipped", message=f"It is usually graded, and in this run it is {fate}.")
    return test


def _count_results(parent: Element) -> None:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for name, tag in tags.items():
        parent.set(name, str(len(list(parent.iter(tag)))))
