"""The gate: a run and a history in, the facts that the rules read, and a verdict out."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple, TypeVar

from evalkit.core import bundled
from evalkit.core.history import History, Night, Thresholds
from evalkit.core.measurements import Measurements
from evalkit.core.runs import Run
from evalkit.core.scores import CostName
from evalkit.core.tally import mean_rate
from evalkit.gating import rules
from evalkit.gating.band import (
    MIN_BASELINE_RUNS,
    band_of,
    could_miss_floor,
    is_under_floor,
    outliers_that_hide,
)
from evalkit.gating.baseline import (
    Baseline,
    baseline_of,
    case_results,
    changed_parts,
    comparable_nights,
    largest_drops,
)
from evalkit.gating.coverage import coverage_of, gathered_blanks, gathered_errors
from evalkit.gating.options import GateOptions
from evalkit.gating.rules import Facts
from evalkit.gating.scores import CostResult, ScoreCheck, ScoreResult, budget_failed, score_doubts, unsettled
from evalkit.gating.verdicts import CaseResult, Finding, Verdict, was_judged
from evalkit.results.ids import with_known_ids
from evalkit.results.measures import Change, changes_between

T = TypeVar("T")


def judge(run: Run, history: History, thresholds: Thresholds, options: GateOptions | None = None) -> Verdict:
    """Judge a run against the nights before it. A pure function: it reads no clock, and writes nothing."""
    options = options or GateOptions()
    if options.base is not None or (run.base and not options.record):
        from evalkit.gating.against_base import judge_against_base

        return judge_against_base(run, history, thresholds, options)
    run = with_known_ids(run, (night.cases for night in history.nights))
    return Assessment(run, history, thresholds, options).verdict()


def is_conclusive(run: Run, thresholds: Thresholds) -> bool:
    return rules.is_conclusive(Assessment(run, History(), thresholds, GateOptions()).first_facts())


class _Blindness(NamedTuple):
    """Why the gate could not have failed a run. With no nights, the run is as bad as can be."""

    nights: tuple[Night, ...] = ()
    score: str | None = None


class Assessment:
    """Works out each fact once, and the costly ones only where a rule will read them."""

    def __init__(self, run: Run, history: History, thresholds: Thresholds, options: GateOptions) -> None:
        self._run, self._history, self._thresholds, self._options = run, history, thresholds, options
        self._nights, self._graded_otherwise = comparable_nights(run, history, options.baseline_model)
        self.baseline = baseline_of(run, self._nights, thresholds.window)
        if run.chosen and self._would_miss_the_floor_anyway():
            self._thresholds = replace(thresholds, floor=None)

    def verdict(self) -> Verdict:
        run, baseline, thresholds, results = self._run, self.baseline, self._thresholds, self._results
        compared = [row for row in run.tally.graded_rows if results[row].baseline_rate is not None]
        graded = run.tally.graded_by_case
        trials, rates = sum(graded[row] for row in compared), baseline.rates_over(compared)
        gathered = gathered_errors(run.full_tally, baseline.tallies)
        scores, costs = self.score_check.scores(), self.score_check.costs()
        blanks = gathered_blanks(run, scores, zip(baseline.tallies, self._past, strict=True))
        recent = self._nights[-thresholds.window :]
        critical = set(recent[-1].critical if recent else ())
        first = self.first_facts()
        facts = replace(
            with_scores(first, scores, costs, recording=self._options.record),
            band=band_of(rates, trials, thresholds.sigma),
            compared_rate=mean_rate(results[row].rate for row in compared),
            collapsed=any(result.collapsed for result in results),
            coverage=coverage_of(run, [night.cases for night in recent], critical),
            errors_gather=bool(gathered or blanks),
        )
        finding = None
        if facts.method == "evidence" and facts.band and rules.is_comparable(facts):
            finding = self._weigh(baseline)
            facts = replace(facts, regressed=finding.regressed)
        blind = None
        if rules.is_open(facts):
            blind = self._blind_to_the_rate(facts, finding, rates, trials) or self._blind_to_a_score(scores)
        facts = replace(facts, could_not_fail=blind is not None)
        status, reasons = rules.decide(facts)
        all_in_doubt = not rules.is_comparable(first) or (blind == _Blindness() and run.rate is None)
        scores = unsettled(scores, scores if all_in_doubt else {*blanks, blind.score if blind else None})

        since = self._last_night()
        return Verdict(
            run=run,
            verdict=status,
            reasons=reasons,
            method=facts.method,
            thresholds=thresholds,
            conclusive=rules.is_conclusive(facts),
            recorded=self._options.record,
            baseline=facts.band,
            baseline_model=self._options.baseline_model,
            baseline_nights=baseline.nights,
            baseline_rates=rates,
            outlying_nights=blind.nights if blind else (),
            hidden_score=blind.score if blind else None,
            compared_rate=facts.compared_rate,
            coverage=facts.coverage,
            gathered_errors=gathered,
            gathered_blanks=blanks,
            cases=results,
            drops=largest_drops(results),
            evidence=finding,
            scores=scores,
            costs=costs,
            also_failing_on_main=self._shared_with_main(reasons),
            changes=_changes(run, since) if since else (),
            changed_since=since,
            history=self._history,
        )

    def first_facts(self) -> Facts:
        """Those of the run alone and of its history: enough to tell whether the two are worth comparing."""
        run, counts = self._run, self._run.full_tally
        answered = counts.answered_by_case
        critical = [row for row, case in enumerate(run.cases) if case.critical]
        facts = Facts(
            thresholds=self._thresholds,
            method=self._options.method or "band",
            rate=run.rate,
            finished=run.finished,
            error_share=max(run.tally.error_share, counts.error_share),
            unanswered=not any(run.tally.answered_by_case) or not all(answered[row] for row in critical),
            failed_critical=any(counts.fails[row] for row in critical),
        )
        if self._options.record:
            return facts
        nights, enough = self.baseline.nights, self.baseline.is_enough
        otherwise = len(self._graded_otherwise)
        return replace(
            facts,
            new_snapshot=self._options.baseline_model is None and _is_new_snapshot(run, self._history),
            new_grader=not enough and otherwise > 0 and len(nights) + otherwise >= MIN_BASELINE_RUNS,
            days_since_baseline=(run.time - nights[-1].time) / timedelta(days=1) if nights else 0,
            lacks_baseline=not (enough and self._can_compare),
            had_baseline=self._history.has_had_a_baseline,
        )

    def _would_miss_the_floor_anyway(self) -> bool:
        """The floor is set for the suite, and the cases that are chosen after a failure are its hardest."""
        usual = [mean for mean in self.baseline.case_means if mean is not None]
        trials = min(self._run.planned.values(), default=1)
        return self.baseline.is_enough and could_miss_floor(usual, trials, self._thresholds.floor)

    @property
    def _can_compare(self) -> bool:
        """Nights of scores alone are no baseline for outcomes."""
        rows = self._run.tally.graded_rows
        return not rows or any(self.baseline.case_means[row] is not None for row in rows)

    @cached_property
    def score_check(self) -> ScoreCheck:
        return self._score_check(without=())

    def _score_check(self, without: Collection[int]) -> ScoreCheck:
        """Against the baseline, less the nights in these places."""
        nights, past = _without(self.baseline.nights, without), _without(self._past, without)
        recording = self._options.record
        return ScoreCheck.against_nights(self._run, self._thresholds, nights, past, recording=recording)

    @cached_property
    def _past(self) -> list[Measurements]:
        return [night.measurements_for(self._run.tally) for night in self.baseline.nights]

    @cached_property
    def _results(self) -> tuple[CaseResult, ...]:
        return case_results(self._run, self.baseline, self._thresholds.pass_share)

    def _weigh(self, baseline: Baseline) -> Finding:
        from evalkit.gating.weighing import Scales

        scales = Scales(baseline, self._run, recording=self._options.record)
        finding = scales.weigh(self._run, self._results, self._thresholds.max_trials)
        return replace(finding, budget_spent=False) if self._run.copies else finding

    def _blind_to_the_rate(
        self, facts: Facts, finding: Finding | None, rates: Sequence[float], trials: int
    ) -> _Blindness | None:
        rate, nights = facts.compared_rate, self.baseline.nights
        # That main scores nothing either excuses a part of the suite, but not the whole.
        if rate is None or not facts.band or (finding and finding.inherited and (rate or self._run.filter)):
            return None
        far = outliers_that_hide(rate, rates, trials, self._thresholds.sigma)
        if far and finding:  # the evidence may pass the run without them too
            others = baseline_of(self._run, _without(nights, far), len(nights))
            far = far if not others.is_enough or self._weigh(others).regressed else []
        return _Blindness(tuple(nights[place] for place in far)) if far or rate == 0 else None

    def _blind_to_a_score(self, scores: dict[str, ScoreResult]) -> _Blindness | None:
        """As for the rate, with each declared score's range taken as 0 to 1."""
        judged = [result for result in scores.values() if was_judged(result)]
        for result in judged:
            places = [place for place, mean in enumerate(result.night_means) if mean is not None]
            worst, span = result.score.worst, result.score.best - result.score.worst
            means = (mean for mean in (result.compared_mean, *result.night_means) if mean is not None)
            now, *past = (min(max((mean - worst) / span, 0), 1) for mean in means)
            far = [
                places[at] for at in outliers_that_hide(now, past, result.expected, self._thresholds.sigma)
            ]
            if far and not result.inherited:
                others = self._score_check(without=far).scores()[result.name]
                if others.fall or others.doubt:
                    return _Blindness(tuple(self.baseline.nights[place] for place in far), result.name)
        dead = bool(judged) and all(result.compared_mean == result.score.worst for result in judged)
        excused = self._run.filter and any(result.inherited for result in judged)
        return _Blindness() if dead and self._run.rate is None and not excused else None

    def _last_night(self) -> Night | None:
        """The night that changes are told from."""
        if self._graded_otherwise and not self.baseline.is_enough:
            return self._graded_otherwise[-1]
        earlier = self.baseline.nights or self._history.usable_nights(self._run.model, before=self._run.time)
        return earlier[-1] if earlier else None

    def _shared_with_main(self, reasons: tuple[str, ...]) -> tuple[str, ...]:
        """Those of the run's own failures that the newest baseline night has too, on the same cases."""
        run, baseline = self._run, self.baseline
        if self._options.record or not (reasons and baseline.nights):
            return ()
        rates = baseline.rates_over(run.tally.graded_rows)
        fails, main_fails = run.full_tally.fails, baseline.tallies[-1].fails
        failed = [row for row, case in enumerate(run.cases) if case.critical and fails[row]]
        shared = {
            "floor": bool(rates) and is_under_floor(rates[-1], self._thresholds.floor),
            "critical": all(main_fails[row] for row in failed),
        }
        return tuple(reason for reason in reasons if shared.get(reason))


def with_scores(
    facts: Facts,
    scores: dict[str, ScoreResult],
    costs: dict[CostName, CostResult],
    *,
    recording: bool = False,
) -> Facts:
    """A score that has no baseline yet holds up only a run that has no rate, and in which nothing fell."""
    declared, doubts = [result for result in scores.values() if result.verdict], score_doubts(scores)
    uncompared = facts.rate is None and (not declared or any(r.doubt == "no-baseline" for r in declared))
    fell, over_budget = any(result.fall for result in declared), budget_failed(costs)
    return replace(
        facts,
        has_score_floor=bool(declared) and "no-baseline" not in doubts and uncompared,
        under_score_floor=any(result.under_floor for result in declared),
        new_grader=facts.new_grader or ("new-grader" in doubts and not recording),
        lacks_baseline=facts.lacks_baseline or (uncompared and not (recording or fell or over_budget)),
        score_fell=fell,
        over_budget=over_budget,
        scores_missing="errors" in doubts,
    )


def _without(items: Sequence[T], places: Collection[int]) -> list[T]:
    return [item for place, item in enumerate(items) if place not in places]


def _is_new_snapshot(run: Run, history: History) -> bool:
    if run.model not in {night.model for night in history.nights}:
        return bool(history.nights)
    if run.served_model is None:
        return False
    served = {night.served_model for night in replace(history, acceptances=()).usable_nights(run.model)}
    return bool(served - {None}) and run.served_model not in served


def _changes(run: Run, night: Night) -> tuple[Change, ...]:
    """The yardstick comes first, since a change to it moves the results of an agent that is the same."""
    yardstick = (
        Change(what=part, before=night.graded_by[part], after=run.graded_by[part])
        for part in changed_parts(night.graded_by, run.graded_by)
    )

    def single(what: str, before: str | None, after: str | None) -> tuple[Change, ...]:
        return (
            (Change(what=what, before=before, after=after),) if before and after and before != after else ()
        )

    return (
        *yardstick,
        *changes_between(night.setup, run.setup.summary() if run.setup else {}),
        *single("served model", night.served_model, run.served_model),
        *single("evalkit version", night.version, night.version and bundled.version()),
    )
