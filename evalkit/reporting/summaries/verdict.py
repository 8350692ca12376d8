"""A verdict as terminal text, which ends with what to do, and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from evalkit.core.history import Acceptance
from evalkit.core.plaintext import count, listing, one_line, percent, wrapped
from evalkit.gating.band import MIN_BASELINE_RUNS
from evalkit.gating.verdicts import CaseResult, Finding, Verdict, are_of_several_suites, deciding
from evalkit.reporting.summaries import base, commands, layout, scores
from evalkit.reporting.summaries.reasons import compared_rate, now_and_before
from evalkit.reporting.summaries.run import labelled, rate_with_counts, run_facts, run_json, run_title
from evalkit.reporting.summaries.verdict_wording import (
    NOTHING_TO_DO,
    caveat,
    is_unjudged,
    put_in_words,
    suites_headline,
)


def verdict_text(verdict: Verdict) -> str:
    """All but the warnings, which belong on standard error."""
    words, said = put_in_words(verdict), caveat(verdict)
    return layout.paragraphs(
        [
            run_title(verdict.run) + (f": {said}" if said else ""),
            *labelled(run_facts(verdict.run) | _limits(verdict)),
        ],
        scores.measure_table(verdict.scores, verdict.costs, "base" if verdict.base else "baseline"),
        _drops(verdict),
        [wrapped(note) for note in words.notes],
        layout.ending(words),
    )


def verdicts_text(verdicts: Sequence[Verdict], unjudged: Sequence[str] = ()) -> str:
    """Of several runs, a line for each, and then in full the one that decides the exit code.

    Of several suites, each that did not pass is given in full, and the summary comes last. `unjudged`
    are the suites that a fault left without a verdict.
    """
    if not (unjudged or are_of_several_suites(verdicts)):
        lines = "\n".join(map(verdict_line, verdicts)) + "\n\n" if len(verdicts) > 1 else ""
        return lines + verdict_text(deciding(verdicts))
    told = [verdict for verdict in verdicts if verdict.verdict != "pass"]
    return layout.paragraphs(
        *([f"{one_line(verdict.suite)}: {verdict_text(verdict)}"] for verdict in told),
        *(
            [wrapped(note, first=f"{one_line(verdict.suite)}: ") for note in _moves(verdict)]
            for verdict in verdicts
            if verdict.verdict == "pass"
        ),
        [verdict_line(verdict, with_suite=True) for verdict in verdicts],
        [
            wrapped(
                f"Stopped, with no verdict on {listing(unjudged)}." if unjudged else suites_headline(verdicts)
            )
        ],
    )


def _moves(verdict: Verdict) -> list[str]:
    """What is worth saying of a suite that passed."""
    words = put_in_words(verdict)
    plain = words.next_steps == (NOTHING_TO_DO,)
    return [
        *(() if plain else (words.headline, *words.next_steps)),
        *scores.measure_notes(verdict.scores, verdict.costs),
    ]


def verdict_line(verdict: Verdict, *, with_suite: bool = False) -> str:
    """One line, for a run among many."""
    suite = f"{one_line(verdict.suite)}  " if with_suite else ""
    return f"{suite}{one_line(verdict.run.name, 60)}  {rate_with_counts(verdict.run)}  {in_brief(verdict)}"


def in_brief(verdict: Verdict) -> str:
    """`fail (band)`, `pass (on 12 of 40 cases)`."""
    if is_unjudged(verdict):
        return caveat(verdict)
    said = ", ".join(verdict.reasons) or caveat(verdict)
    return f"{verdict.verdict} ({said})" if said else verdict.verdict


def baseline_text(verdicts: Sequence[Verdict]) -> str:
    """What `baseline` achieved in each suite, once its runs are recorded."""
    suites = dict.fromkeys(verdict.suite for verdict in verdicts)
    return "\n\n".join(_baseline_of([one for one in verdicts if one.suite == suite]) for suite in suites)


def _baseline_of(verdicts: Sequence[Verdict]) -> str:
    last = verdicts[-1]
    usable = len(last.baseline_nights) + last.enters_baseline
    model = layout.model_name(last.run.model, scripted=last.run.scripted)
    done = f"Recorded {count(len(verdicts), 'run')} of {model} in {last.history.path}."
    if failed := sum(verdict.verdict == "fail" for verdict in verdicts):
        done += f" {failed} failed the gate; failed runs stay in the baseline."
    if kept_out := sum(not verdict.enters_baseline for verdict in verdicts):
        done += f" {kept_out} missed too much evidence to enter the baseline."
    if usable < MIN_BASELINE_RUNS:
        done += f" There is no band yet: it needs {MIN_BASELINE_RUNS} conclusive runs, and has {usable}."
        step = f"Run {commands.record(last, MIN_BASELINE_RUNS - usable)}."
    else:
        step = f"Commit the history. Then change the agent, and run {commands.check(last)}."
    return f"{wrapped(done)}\n{wrapped(step, first='Next: ')}"


def acceptance_text(line: Acceptance, after: Verdict) -> str:
    """`after` is the verdict that the accepted run gets from here on."""
    sentences = [
        f"Accepted {count(len(line.cases), 'case')} in {after.history.path}: {listing(line.cases)}. "
        f"They start afresh from run {one_line(line.run, 60)}, and the others keep their history.",
        "Check again to judge the other cases, as a check against the base stops at its first finding."
        if after.base
        else f"This run's verdict is then: {in_brief(after)}.",
    ]
    if later := [night for night in after.history.usable_nights(line.model) if night.time > line.time]:
        sentences.append(
            f"They keep the {count(len(later), 'night')} since that run. If those lack the change, "
            "accept a newer run."
        )
    return "\n".join([*map(wrapped, sentences), "Next: Commit the history with the change."])


def acceptance_json(line: Acceptance, after: Verdict) -> dict[str, Any]:
    return {
        **{key: getattr(line, key) for key in ("run", "model", "reason", "cases")},
        "time": line.time.isoformat(),
        "history": str(after.history.path),
        "verdict": after.verdict,
        "reasons": list(after.reasons),
    }


def _limits(verdict: Verdict) -> dict[str, str]:
    facts = base.facts(verdict, verdict.base) if verdict.base else {}
    if band := verdict.baseline:
        if verdict.has_uncompared_rates:  # or the run's rate would seem to be what the limit is for
            facts["Compared"] = f"{compared_rate(verdict)}, over the cases with a history"
        limit = f", lower limit {percent(max(band.lower_limit, 0))}" if verdict.method == "band" else ""
        facts["Baseline"] = f"{percent(band.mean)} (mean of {count(band.runs, 'night')}){limit}"
    if verdict.thresholds.floor is not None:
        facts["Floor"] = percent(verdict.thresholds.floor)
    if verdict.method == "evidence":
        facts["Calls"] = f"{len(verdict.run.trials):,}"
    return facts


def _drops(verdict: Verdict) -> list[str]:
    """Left out where the evidence names the cases, since an unlucky one may drop as far as a broken one."""
    if not verdict.drops or not verdict.conclusive or {"evidence", "base"} & set(verdict.reasons):
        return []
    names = [one_line(result.case, 60) for result in verdict.drops]
    width = max(map(len, names))
    counts = base.both_sides if verdict.base else now_and_before
    rows = (f"  {name:<{width}}  {counts(r)}" for name, r in zip(names, verdict.drops, strict=True))
    return ["Largest drops (for the reviewer; they gate nothing):", *rows]


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    return {
        **run_json(verdict.run),
        "config": verdict.suite,
        "verdict": verdict.verdict,
        "method": verdict.method,
        "reasons": list(verdict.reasons),
        "calls": verdict.calls,
        "recorded": verdict.recorded,
        "floor": verdict.thresholds.floor,
        "baseline": verdict.baseline and asdict(verdict.baseline),
        "compared_rate": verdict.compared_rate,
        "coverage": verdict.coverage and asdict(verdict.coverage),
        "gathered_errors": list(verdict.gathered_errors),
        "gathered_blanks": {name: list(cases) for name, cases in verdict.gathered_blanks.items()},
        "outlying_nights": [night.run for night in verdict.outlying_nights],
        "evidence": verdict.evidence and _finding(verdict.evidence),
        "base": verdict.base and base.base_json(verdict.base),
        "scores": scores.scores_json(verdict.scores),
        "costs": scores.costs_json(verdict.costs),
        "drops": [_case(result) for result in verdict.drops],
        "collapsed": [result.case for result in verdict.cases if result.collapsed],
        "failed_critical": [result.case for result in verdict.failed_critical],
        "also_failing_on_main": list(verdict.also_failing_on_main),
        "flaky": verdict.flaky,
        "unstable": verdict.unstable,
        "new_cases": verdict.new_cases,
        "ungraded": verdict.ungraded,
        "changes": [asdict(change) for change in verdict.changes],
        **put_in_words(verdict).words,
    }


def _case(result: CaseResult) -> dict[str, Any]:
    keys = ("case", "kind", "passes", "fails", "errors", "rate")
    history = ("baseline_passes", "baseline_trials", "baseline_rate", "drop")
    return {key: getattr(result, key) for key in keys + history}


def _finding(finding: Finding) -> dict[str, Any]:
    inherited = finding.inherited
    return {
        "ratio": finding.ratio,
        "threshold": finding.threshold,
        "shape": finding.shape if finding.regressed else None,
        "kind": finding.kind if finding.regressed else None,
        "cases": [_case(result) for result in finding.cases],
        "unseen_drop": finding.unseen_drop,
        "budget_spent": finding.budget_spent,
        "already_failing_on_main": inherited
        and {
            "cases": [_case(result) for result in inherited.cases],
            "kind": inherited.kind,
            "since": inherited.since.run,
            "since_time": inherited.since.time.isoformat(),
        },
    }
