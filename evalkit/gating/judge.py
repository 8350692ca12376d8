"""The gate: a run and its control in, a verdict out. It reads no file, and writes none."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from evalkit.core.history import History, Thresholds
from evalkit.core.moves import RATE, Level, Move
from evalkit.core.plaintext import clip, count, listing, percent, points, sentence
from evalkit.core.runs import Run
from evalkit.core.tally import is_under
from evalkit.gating import reasons as rules
from evalkit.gating.base import FinishedRun, LiveBase, OtherSide
from evalkit.gating.control import Control
from evalkit.gating.costs import budget_reasons, cost_results
from evalkit.gating.findings import Weighing
from evalkit.gating.nights import Nights
from evalkit.gating.options import GateOptions
from evalkit.gating.reasons import Reason, Rule
from evalkit.gating.requests import Request
from evalkit.gating.results import DROPS_LISTED, ScoreResult
from evalkit.gating.scores import score_reasons, score_results
from evalkit.gating.soundness import fixed_limits, local_errors, missing_evidence
from evalkit.gating.verdicts import Verdict
from evalkit.gating.weighing import direction_of, weigh
from evalkit.results.ids import with_known_ids


def control_for(
    run: Run,
    history: History,
    limits: Thresholds,
    options: GateOptions | None = None,
    request: Request | None = None,
) -> Control:
    """The finished run that the options hold, else the base that was drawn with the run, else the nights."""
    options, request = options or GateOptions(), request or Request()
    if isinstance(options.base, Run):
        run = replace(with_known_ids(run, [options.base.tally]), base=None)
        return FinishedRun(run, history, limits, options, request, options.base)
    if run.base and not options.record:
        return LiveBase(run, history, limits, options, request, run.base)
    run = with_known_ids(run, (night.cases for night in history.nights))
    return Nights(run, history, limits, options, request)


def is_conclusive(run: Run, limits: Thresholds) -> bool:
    """Whether enough of its trials were graded for the run to begin a history."""
    return rules.is_conclusive(missing_evidence(Nights(run, History(), limits, GateOptions(), Request())))


def first_reasons(control: Control, scores: Mapping[str, ScoreResult]) -> list[Reason]:
    """Those that need no weighing, and that tell whether it is worth while."""
    if control.was_not_run:
        return list(control.doubts())
    return [
        *missing_evidence(control),
        *fixed_limits(control),
        *control.doubts(),
        *score_reasons(control, scores),
    ]


def judge(control: Control) -> Verdict:
    run, limits, coverage = control.run, control.limits, control.coverage
    scores, costs = {} if control.was_not_run else score_results(control), cost_results(control)
    reasons, weighing = first_reasons(control, scores), Weighing()
    if comparable := rules.is_comparable(reasons) and not control.was_not_run:
        weighing = _with_plain_rules(weigh(control, scores), control, reasons)
        reasons += [*_falls(control, weighing), *budget_reasons(costs)]
        if rules.status_of(reasons) != "fail":
            reasons += control.blind_spots(weighing, scores)
    accept = f"If this is intended, run {control.commands.accept()} and commit the history."
    uncovered = coverage.reason(limits, accept * control.has_follow_ups) if coverage else None
    reasons += filter(None, [uncovered, erring := local_errors(control)])
    grounds = rules.prevailing(reasons)
    unsure = {Rule.SAME_AGENT, Rule.NOTHING_COMPARED, Rule.WIDE_BAND} & {reason.rule for reason in grounds}
    if Rule.SAME_AGENT in unsure:  # what looks like a gain may be the base's lack
        weighing = Weighing()
    return Verdict(
        run=run,
        verdict=rules.status_of(grounds),
        reasons=tuple(dict.fromkeys(reason.code for reason in grounds)),
        grounds=tuple(grounds),
        method=control.method,
        control=control.label,
        thresholds=replace(limits, floor=control.floor),
        conclusive=rules.is_conclusive(reasons),
        recorded=control.options.record,
        was_compared=control.could_fail(weighing),
        weighing=weighing,
        baseline=control.band,
        baseline_model=control.options.baseline_model,
        baseline_nights=() if control.base else control.nights,
        baseline_rates=() if control.base else control.rates,
        compared_rate=control.compared_rate,
        base=control.base_result(weighing) if isinstance(control, OtherSide) else None,
        coverage=coverage,
        gathered_errors=erring.cases if erring else (),
        cases=control.cases,
        scores={
            name: replace(
                result,
                moves=tuple(move for move in weighing.moves if move.measure == result.measure),
                bayes_factor=weighing.odds.get(result.measure),
                unsettled=result.can_be_weighed and bool(unsure or result.gathered_blanks or not comparable),
            )
            for name, result in scores.items()
        },
        costs=costs,
        changes=control.changes,
        changed_since=control.changed_since,
        history=control.history,
        request=control.request,
    )


def _with_plain_rules(weighing: Weighing, control: Control, reasons: list[Reason]) -> Weighing:
    """With the falls that rules of counts find: under the band, of collapsed cases, and of critical ones."""
    moves, band, rate = list(weighing.moves), control.band, control.compared_rate
    if control.method == "band":
        moves = [replace(move, gates=False) if move.measure == RATE else move for move in moves]
        if band and rate is not None and is_under(rate, band.lower_limit):
            fallen = [result.case for result in control.cases if is_under(0, result.drop or 0)]
            cases = sorted(fallen, key=lambda case: -weighing.weights.get(case, 0))[:DROPS_LISTED]
            moves.insert(
                0,
                Move(
                    before=Level(band.mean),
                    after=Level(rate),
                    cases=tuple(cases),
                    limit=band.lower_limit,
                    gates=True,
                ),
            )
    broke = [result.case for result in control.cases if result.collapsed and control.limits.strict]
    critical = {case for reason in reasons if reason.rule is Rule.CRITICAL for case in reason.cases}
    broke += [
        r.case for r in control.cases if r.case in critical and 0 < r.baseline_trials == r.baseline_passes
    ]
    if weighing.direction is None or not (broke or any(move.gates for move in moves)):
        return replace(weighing, moves=tuple(moves))
    return replace(
        weighing,
        moves=tuple(moves),
        direction=direction_of(worse=True, better=weighing.direction in ("better", "mixed")),
        broke=tuple(dict.fromkeys((*weighing.broke, *broke))),
        borderline=tuple(case for case in weighing.borderline if case not in broke),
    )


def _falls(control: Control, weighing: Weighing) -> Iterator[Reason]:
    """A reason for each move that fails the run."""
    for move in (move for move in weighing.moves if move.gates):
        members = [case.id for case in control.run.cases if move.shape == "kind" and case.kind == move.kind]
        # A fall in every case singles out none.
        acceptable = (*move.cases, *members) if move.shape != "diffuse" else ()
        rule, headline, cause = _in_words(move, control)
        yield Reason(rule, headline, " ".join(filter(None, cause)), cases=move.cases, acceptable=acceptable)
        if control.base and move.measure.score:
            yield Reason(Rule.BASE, "", "")
    if control.limits.strict and (collapsed := [result for result in control.cases if result.collapsed]):
        cases = tuple(result.case for result in collapsed)
        named = listing([f"{clip(result.case, 50)} ({result.counts})" for result in collapsed], most=5)
        headline = f"{count(len(cases), 'case')} that always passed failed every trial"
        yield Reason(Rule.COLLAPSED, headline, f"Collapsed: {named}.", cases=cases, acceptable=cases)


def _in_words(move: Move, control: Control) -> tuple[Rule, str, list[str]]:
    if move.measure.score:
        return Rule.SCORE, move.clause, [move.clearest, move.sureness]
    if control.band and move.limit is not None:
        rate, limit = RATE.apart(move.after.mean, move.limit, digits=3)
        whose = f" of the {count(control.compared.sum(), 'case')} with a history" * (
            move.after.mean != control.run.rate
        )
        nights = f"The last {count(control.band.runs, 'night')} averaged {percent(move.before.mean)}"
        cause = f"The rate{whose}, {rate}, is under the lower limit of {limit}."
        spread = f"{nights}, give or take {points(control.band.noise)}."
        return Rule.BAND, "the rate fell further than nightly noise explains", [cause, spread]
    who = "the cases that were run" if move.shape == "diffuse" and control.run.filter else move.who
    headline = f"{who} got worse"
    if control.is_live:
        headline = f"this change made {who} worse" if move.shape == "diffuse" else f"this change broke {who}"
    if move.shown_by == "crash":
        headline = f"the agent now crashes on {who}"
    rule = Rule.BASE if control.base else Rule.EVIDENCE
    return rule, headline, [sentence(move.clause), move.clearest, move.sureness]
