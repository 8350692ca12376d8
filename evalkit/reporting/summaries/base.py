"""What a verdict says of the base: what the change broke, and apart from that, what fell on both sides."""

from collections.abc import Iterator, Sequence
from typing import Any

from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.tally import is_under
from evalkit.gating.baseline import new_grader_parts
from evalkit.gating.verdicts import BaseDrop, BaseFinding, CaseResult, Verdict
from evalkit.reporting.summaries import commands
from evalkit.reporting.summaries.layout import rate_of

Said = tuple[str, str, str]
"""A reason's headline, cause and cure."""


def explanation(reason: str, verdict: Verdict, base: BaseFinding) -> Said | None:
    """For the reasons that read differently against a base. None leaves a reason to its usual words."""
    if reason == "new-snapshot":
        return _other_model(verdict, base)
    if reason == "new-grader" and new_grader_parts(base.run.graded_by, verdict.run.graded_by):
        return _other_grader(verdict, base)
    if reason == "no-baseline":
        return "the base gives nothing to judge by", *_why_blind(verdict, base)
    if reason == "incomplete" and verdict.run.finished:
        return "the base's run is unfinished", f"{_name(base)} stopped before its end.", "Finish that run."
    if reason == "errors" and not verdict.conclusive and base.run.errors:
        return _errors_of_the_base(verdict, base)
    return None


def worse(verdict: Verdict, base: BaseFinding) -> Said:
    is_subset = base.shape == "diffuse" and verdict.run.filter
    who = "the cases that were run" if is_subset else _who(base.shape, base.kind, base.cases)
    given = "" if base.same_minutes else "if nothing else moved, "
    sure = f"Bad luck is a poor explanation: {given}an unchanged agent fails this test at most once in 50."
    if base.score:
        return "this run is worse than the base", sure, ""
    by_id = {result.case: result for result in verdict.cases}
    hurt = [
        r for r in verdict.cases if r.baseline_trials and (base.shape == "diffuse" or r.kind == base.kind)
    ]
    group = "" if base.shape == "cases" else f"Passes of {who}: {both_sides(*hurt)}. "
    clearest = f"The fall is clearest in {with_counts([by_id[case] for case in base.cases])}. "
    headline = f"made {who} worse" if base.shape == "diffuse" else f"broke {who}"
    headline = f"this change {headline}" if base.same_minutes else f"{who} did worse than on the base"
    return headline, f"{group}{clearest if base.cases else ''}{sure}", ""


def _other_model(verdict: Verdict, base: BaseFinding) -> Said:
    run, theirs = verdict.run, base.run
    named = (
        (theirs.model, run.model) if theirs.model != run.model else (theirs.served_model, run.served_model)
    )
    old, new = (one_line(model or "", 80) for model in named)
    review = "Run each model with `evalkit run`, and review the upgrade with `evalkit compare OLD NEW`."
    if not base.same_minutes and theirs.path and run.path:
        review = f"Review the upgrade with {commands.compare(theirs.path, run.path)}."
    return (
        "the two sides use different models",
        f"The base uses {old}, and this change {new}. That is an upgrade to review, not a regression.",
        f"{review} If the model is only renamed, pass `--baseline-model OLD`.",
    )


def _other_grader(verdict: Verdict, base: BaseFinding) -> Said:
    before, after = base.run.graded_by, verdict.run.graded_by
    parts = new_grader_parts(before, after)
    changed = (
        f"The {one_line(part, 60)} is {one_line(after[part], 120)}, and the base's is "
        f"{one_line(before[part], 120)}."
        for part in parts
    )
    return (
        f"the {listing(parts, most=3)} is not the base's",
        " ".join(changed),
        "Grade both runs the same way.",
    )


def _why_blind(verdict: Verdict, base: BaseFinding) -> tuple[str, str]:
    if all(result.new or result.case in base.accepted for result in verdict.cases):
        if base.accepted:
            return "Every case is accepted, so none was compared.", "Check more cases."
        return "The two runs share no graded case.", "Give two runs of the same cases."
    if base.run.fails and not base.run.passes:
        why = listing(list(base.run.failures), most=3)
        return (
            f"The base passed none of its {count(base.run.fails, 'trial')} ({why}), so none could do worse.",
            "See why in the report. The base has the files that are committed or ignored, and no others.",
        )
    if base.could_fail:
        return "The base lacks a declared score.", "Score both sides."
    cure = "Raise `max_trials`." if base.same_minutes else "Run more cases, or more trials of each."
    return "With so few trials, even a case that failed them all could have been unlucky.", cure


def _errors_of_the_base(verdict: Verdict, base: BaseFinding) -> Said | None:
    run, theirs, allowed = verdict.run, base.run, verdict.thresholds.max_error_share
    if is_under(allowed, max(run.tally.error_share, run.full_tally.error_share)):
        return None
    if not is_under(allowed, theirs.full_tally.error_share):
        return None
    resume = f" {command} draws only what is missing." if (command := commands.resume(verdict)) else ""
    return (
        "too many of the base's trials ended in errors",
        f"{theirs.errors:,} of its {count(len(theirs.trials), 'trial')} did "
        f"({listing(list(theirs.outages), most=3)}). A pair with an error counts for neither side.",
        f"An outage says nothing about the change: rerun, do not debug.{resume if base.same_minutes else ''}",
    )


def why_it_passed(base: BaseFinding) -> str:
    if not base.could_fail:
        return "on the floor alone"
    aside = f", {count(len(base.accepted), 'accepted case')} aside" if base.accepted else ""
    if base.down:
        return f"{_down(base.down)}, so this change is not to blame{aside}"
    evidence = "the budget is spent, without enough evidence" if base.budget_spent else "no evidence"
    return f"{evidence} that this change is worse than the base{aside}"


def grounds_for_a_pass(verdict: Verdict, base: BaseFinding) -> Iterator[str]:
    if not base.could_fail:
        yield _why_blind(verdict, base)[0]
    elif not base.calls:
        yield f"The results are like the last {count(base.nights, 'night')}, so the base was not called."
    elif base.same_minutes:
        yield f"{count(base.pairs, 'pair')} of trials, drawn side by side, showed no clear drop."
    if base.could_fail:
        yield "A small drop in every case could have gone unseen."


def other_finding(base: BaseFinding) -> Iterator[str]:
    if down := base.down:
        named = [
            f"{one_line(r.case, 50)} ({r.passes:,}/{r.graded:,} on the base today, "
            f"{r.baseline_passes:,}/{r.baseline_trials:,} on past nights)"
            for r in down.cases
        ]
        yield f"Something else moved, since {_down(down)}: {listing(named, most=3)}."


def next_steps(verdict: Verdict, base: BaseFinding) -> Iterator[str]:
    if base.down:
        yield (
            "For the drop that the base shares, look outside this change: at the provider, the agent's data "
            "and what was merged since the last night."
        )
    elif verdict.verdict == "pass" and not base.could_fail:
        yield _why_blind(verdict, base)[1]
    elif verdict.verdict == "pass" and base.budget_spent:
        yield "To settle it, raise `max_trials`."
    elif verdict.verdict == "pass" and dead_on_both_sides(verdict):
        yield "Look at the cases that fail on both sides: they cannot show a regression."


def warnings(base: BaseFinding) -> Iterator[str]:
    if not base.same_minutes:
        yield (
            "The two runs did not share their minutes, so all else that moved between them counts against "
            "the change. `evalkit check --base` draws both sides together."
        )


def notes(verdict: Verdict, base: BaseFinding) -> Iterator[str]:
    lists = {
        "Accepted by this change, so not compared": base.accepted,
        "Failed every trial on both sides": dead_on_both_sides(verdict),
    }
    yield from (f"{label}: {listing(names, most=6)}." for label, names in lists.items() if names)


def dead_on_both_sides(verdict: Verdict) -> list[str]:
    return [
        r.case for r in verdict.cases if r.fails and r.baseline_trials and not r.passes + r.baseline_passes
    ]


def facts(verdict: Verdict, base: BaseFinding) -> dict[str, str]:
    """Labelled lines for under the run's own."""
    tally, setup = base.run.tally, base.run.setup
    commit = f" ({setup.commit[:7]})" if base.same_minutes and setup and setup.commit else ""
    rate = "" if base.rate is None else f", {rate_of(base.rate, sum(tally.passes), tally.graded)}"
    if base.same_minutes and rate and (cases := len(tally.graded_rows)) < len(verdict.run.cases):
        rate += f" on {count(cases, 'case')}"
    calls = {"Calls": f"{verdict.calls:,}, of which {base.calls:,} to the base"} if base.same_minutes else {}
    return {"Base": f"{_name(base)}{commit}{rate}", **calls}


def base_json(base: BaseFinding) -> dict[str, Any]:
    down = base.down
    return {
        "ref": base.ref,
        "commit": base.run.setup and base.run.setup.commit,
        "model": base.run.model,
        "rate": base.rate,
        "calls": base.calls,
        "errors": base.run.errors,
        "same_minutes": base.same_minutes,
        "pairs": base.pairs,
        "wealth": base.wealth,
        "shape": base.shape if base.regressed else None,
        "kind": base.kind,
        "score": base.score,
        "cases": list(base.cases),
        "accepted": list(base.accepted),
        "budget_spent": base.budget_spent,
        "down_on_base": down
        and {"shape": down.shape, "kind": down.kind, "cases": [r.case for r in down.cases]},
    }


def both_sides(*results: CaseResult) -> str:
    """`1/5 with the change, 5/5 on the base`, summed over the cases."""
    ours = f"{sum(r.passes for r in results):,}/{sum(r.graded for r in results):,}"
    passes, trials = sum(r.baseline_passes for r in results), sum(r.baseline_trials for r in results)
    return f"{ours} with the change, {passes:,}/{trials:,} on the base" if trials else f"{ours} passed"


def with_counts(results: Sequence[CaseResult]) -> str:
    return listing([f"{one_line(result.case, 50)} ({both_sides(result)})" for result in results], most=3)


def _name(base: BaseFinding) -> str:
    return one_line(base.ref, 70)


def _who(shape: str, kind: str | None, cases: Sequence[str]) -> str:
    if shape == "kind" and kind:
        return f"the '{one_line(kind, 60)}' cases"
    return listing(cases, most=3) if shape == "cases" and cases else "the suite as a whole"


def _down(down: BaseDrop) -> str:
    one = down.shape == "diffuse" or (down.shape == "cases" and len(down.cases) == 1)
    who = _who(down.shape, down.kind, [result.case for result in down.cases])
    return f"{who} {'is' if one else 'are'} down on the base too"
