"""Verdicts for a terminal: one, several, and what `baseline` and `accept` made of theirs."""

from collections.abc import Sequence
from dataclasses import replace

from evalkit.core.history import MIN_BASELINE_RUNS, Acceptance
from evalkit.core.plaintext import count, listing, one_line, wrapped
from evalkit.gating.verdicts import Verdict, are_of_several_suites, deciding
from evalkit.reporting.summaries import scores
from evalkit.reporting.summaries.caveats import caveat, is_unjudged
from evalkit.reporting.summaries.layout import Summary, model_name, paragraphs, terminal
from evalkit.reporting.summaries.run import rate_with_counts
from evalkit.reporting.summaries.verdict import NOTHING_TO_DO, verdict_summary


def verdict_text(verdict: Verdict) -> str:
    return terminal(verdict_summary(verdict))


def verdicts_text(verdicts: Sequence[Verdict], unjudged: Sequence[str] = ()) -> str:
    """Of several runs, a line for each, and then in full the one that decides the exit code.

    Of several suites, each that did not pass is given in full, and the summary comes last. `unjudged`
    are the suites that a fault left without a verdict.
    """
    if not (unjudged or are_of_several_suites(verdicts)):
        lines = list(map(verdict_line, verdicts)) * (len(verdicts) > 1)
        return paragraphs(lines, [verdict_text(deciding(verdicts))])
    last = f"Stopped, with no verdict on {listing(unjudged)}." if unjudged else suites_headline(verdicts)
    passed = [verdict for verdict in verdicts if verdict.verdict == "pass"]
    return paragraphs(
        *([f"{one_line(one.suite)}: {verdict_text(one)}"] for one in verdicts if one.verdict != "pass"),
        *([wrapped(said, first=f"{one.suite}: ") for said in _worth_saying(one)] for one in passed),
        [verdict_line(verdict, with_suite=True) for verdict in verdicts],
        [wrapped(last)],
    )


def _worth_saying(verdict: Verdict) -> list[str]:
    """Of a suite that passed."""
    summary = verdict_summary(verdict)
    steps = [step for step in summary.next_steps if step != NOTHING_TO_DO]
    is_news = steps or verdict.moved or verdict.direction == "better"
    return [*[summary.headline] * bool(is_news), *steps, *scores.notes(verdict)]


def leading_summary(verdicts: Sequence[Verdict]) -> Summary:
    """That of the verdict which decides the exit code. It opens with each suite that did not pass."""
    verdict = deciding(verdicts)
    summary = verdict_summary(verdict)
    if not are_of_several_suites(verdicts):
        return summary
    others = [one for one in verdicts if one.verdict != "pass" and one is not verdict]
    lines = [f"{one.suite}: {verdict_summary(one).headline}" for one in (*others, verdict)]
    return replace(summary, headline=suites_headline(verdicts), causes=(*lines, *summary.causes))


def suites_headline(verdicts: Sequence[Verdict]) -> str:
    """`Fail: 1 of 3 suites failed (billing.toml).`"""
    status = deciding(verdicts).verdict
    if status == "pass":
        partial = "; ".join(f"{verdict.suite} {said}" for verdict in verdicts if (said := caveat(verdict)))
        every = "both" if len(verdicts) == 2 else f"all {len(verdicts)}"
        return f"Pass: {every} suites{f' ({partial})' * bool(partial)}."
    named = [verdict.suite for verdict in verdicts if verdict.verdict == status]
    what = "failed" if status == "fail" else "could not be judged"
    return f"{status.capitalize()}: {len(named)} of {len(verdicts)} suites {what} ({listing(named)})."


def verdict_line(verdict: Verdict, *, with_suite: bool = False) -> str:
    """One line, for a run among many."""
    parts = [verdict.suite] * with_suite + [one_line(verdict.run.name, 60), rate_with_counts(verdict.run)]
    return one_line("  ".join([*parts, in_brief(verdict)]))


def in_brief(verdict: Verdict) -> str:
    """`fail (band)`, `pass (better)`, `pass (on 12 of 40 cases)`."""
    if is_unjudged(verdict):
        return caveat(verdict)
    said = filter(None, [*verdict.reasons, "better" * (verdict.direction == "better"), caveat(verdict)])
    return f"{verdict.verdict} ({', '.join(said)})".removesuffix(" ()")


def baseline_text(verdicts: Sequence[Verdict]) -> str:
    """What `baseline` achieved in each suite, once its runs are recorded."""
    suites = dict.fromkeys(verdict.suite for verdict in verdicts)
    return paragraphs(*(_recorded([one for one in verdicts if one.suite == suite]) for suite in suites))


def _recorded(verdicts: Sequence[Verdict]) -> list[str]:
    last = verdicts[-1]
    usable = len(last.baseline_nights) + last.enters_baseline
    model = model_name(last.run.model, scripted=last.run.scripted)
    done = f"Recorded {count(len(verdicts), 'run')} of {model} in {last.history.path}."
    if failed := sum(verdict.verdict == "fail" for verdict in verdicts):
        done += f" {failed} failed the gate; failed runs count as nights too."
    if kept_out := sum(not verdict.enters_baseline for verdict in verdicts):
        done += f" {kept_out} missed too much evidence to count."
    step = f"Commit the history. Then change the agent, and run {last.commands.check()}."
    if usable < MIN_BASELINE_RUNS:
        done += f" A comparison needs {MIN_BASELINE_RUNS} conclusive nights, and there are {usable}."
        step = f"Run {last.commands.record(MIN_BASELINE_RUNS - usable)}."
    return [wrapped(done), wrapped(step, first="Next: ")]


def acceptance_text(line: Acceptance, after: Verdict) -> str:
    """`after` is the verdict that the accepted run gets from here on."""
    sentences = [
        f"Accepted {count(len(line.cases), 'case')} in {after.history.path}: {listing(line.cases)}. "
        f"They start afresh from run {one_line(line.run, 60)}, and the others keep their history.",
        "Check again to judge the other cases, as a check against the base branch stops once it has failed."
        if after.base
        else f"This run's verdict is then: {in_brief(after)}.",
    ]
    if later := [night for night in after.history.usable_nights(line.model) if night.time > line.time]:
        sentences.append(
            f"They keep the {count(len(later), 'night')} since that run. If those lack the change, "
            "accept a newer run."
        )
    return "\n".join([*map(wrapped, sentences), "Next: Commit the history with the change."])
