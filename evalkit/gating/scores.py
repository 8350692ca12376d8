"""What a run's scores and costs show, against its baseline's nights or against a run of the base branch."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

from evalkit.core.errors import EvalkitError
from evalkit.core.history import Night, Status, Thresholds
from evalkit.core.measurements import (
    CostColumn,
    Measurements,
    ScoreColumn,
    answered,
    costs_of,
    declared_for,
    mean_of,
)
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Run
from evalkit.core.scores import COSTS, CostName, Score, likely_score
from evalkit.core.tally import Tally, has_too_many_errors, is_under
from evalkit.estimates.costs import compare_costs
from evalkit.gating.band import MIN_BASELINE_RUNS

if TYPE_CHECKING:
    from evalkit.estimates.scores import Fall, ScoreTest

LARGE_DROP = 0.3
"""Of a score's range: more than one step of a rating from 1 to 5."""

Means = Sequence[float | None]
Doubt = Literal["errors", "new-grader", "no-baseline"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreFall:
    """Where a score got worse. The means are over that kind, those cases or all cases, in its own units."""

    shape: Literal["cases", "kind", "diffuse"]
    kind: str | None
    cases: tuple[str, ...]
    """Those that carry it, strongest first."""
    before: float
    after: float
    since: Night | None = None
    """For a fall that main already shows, the night on which it began."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreResult:
    """One score in this run, beside its baseline. All figures are in the score's own units."""

    name: str
    score: Score
    """Its declaration or, if it has none, the one that its values suggest."""
    declared: bool
    mean: float | None
    """Over the planned trials of all cases, each case weighing the same."""
    compared_mean: float | None = None
    """Like `baseline_mean`, over the cases that both have."""
    baseline_mean: float | None = None
    nights: int = 0
    """How many baseline nights have it, on this range."""
    expected: int = 0
    """The planned trials that should have it."""
    missing: int = 0
    """Those of them in which it is blank or off its range."""
    unmeasured: int = 0
    """The cases that used to have it, and now have a trial that should and none that does."""
    uncompared: int = 0
    """Those that have it now, and lacked it so in the baseline."""
    earlier_scale: Score | None = None
    """The baseline's declaration, where that has another range or direction."""
    doubt: Doubt | None = None
    """Why it could not be held against a baseline."""
    unsettled: bool = False
    """It was held against one, but the run gives no ground to pass it."""
    under_floor: bool = False
    bayes_factor: float | None = None
    fall: ScoreFall | None = None
    """A fall that fails the run or, for an undeclared score, one that is clear."""
    inherited: ScoreFall | None = None
    drops: tuple[ScoreFall, ...] = field(default=(), repr=False)
    """Each case whose mean is far worse than usual, worst first. They gate nothing."""
    case_means: tuple[float | None, ...] = field(default=(), repr=False)
    """Like `case_baseline_means`, in the order of the run's cases."""
    case_baseline_means: tuple[float | None, ...] = field(default=(), repr=False)
    night_means: tuple[float | None, ...] = field(default=(), repr=False)
    """Each baseline night's mean over the compared cases that it has."""

    @property
    def verdict(self) -> Status | None:
        """None if it is not declared, or belongs to none of the cases that were run."""
        if not self.declared or (self.mean is None and not self.doubt):
            return None
        if self.fall or self.under_floor:
            return "fail"
        floor_suffices = self.doubt == "no-baseline" and self.score.floor is not None
        return "inconclusive" if self.unsettled or (self.doubt and not floor_suffices) else "pass"


@dataclass(frozen=True, slots=True, kw_only=True)
class CostResult:
    """One cost's mean for a planned trial. With a baseline, both means are over the cases that both have."""

    name: CostName
    mean: float
    baseline_mean: float | None = None
    budget: float | None = None
    cases: int = 0
    """Those that the means are over."""
    unmeasured: int = 0
    """The cases that were answered, and in which this run did not measure it."""
    uncompared: int = 0
    """Those in which it did, and which the baseline answered and did not measure."""
    judged: bool = False
    """Whether there is enough of a baseline to hold it to a budget."""
    clear_rise: bool = False
    since: Night | None = None
    """Where main had already risen as far: the night on which that began."""

    @property
    def change(self) -> float | None:
        """As a share of the baseline's."""
        return self.mean / self.baseline_mean - 1 if self.baseline_mean else None

    @property
    def over_budget(self) -> bool:
        if self.budget is None or self.baseline_mean is None:
            return False
        return self.mean > 0 if self.change is None else is_under(self.budget, self.change)

    @property
    def is_held(self) -> bool:
        """Whether a budget is applied to it."""
        return self.judged and self.budget is not None

    @property
    def failed(self) -> bool:
        return self.judged and self.over_budget and self.clear_rise and self.since is None


class ScoreCheck:
    """A run's scores and costs beside a control. `against_nights` and `against_base` make one."""

    def __init__(
        self,
        run: Run,
        thresholds: Thresholds,
        past: Sequence[Measurements],
        *,
        nights: Sequence[Night] = (),
        base: Run | None = None,
        falls: "Mapping[str, Fall] | None" = None,
        recording: bool = False,
    ) -> None:
        self._falls = falls or {}
        self._run, self._thresholds, self._past = run, thresholds, past
        self._nights, self._base, self._recording = nights, base, recording
        self._planned = Measurements.of(run)
        self._declared = declared_for(run, thresholds.scores)
        self._least_nights = 1 if base else MIN_BASELINE_RUNS

    @classmethod
    def against_nights(
        cls,
        run: Run,
        thresholds: Thresholds,
        nights: Sequence[Night],
        past: Sequence[Measurements],
        *,
        recording: bool = False,
    ) -> "ScoreCheck":
        """`past` are the nights' measurements in the rows of the run's cases, oldest first."""
        return cls(run, thresholds, past, nights=nights, recording=recording)

    @classmethod
    def against_base(
        cls, run: Run, thresholds: Thresholds, base: Run, falls: "Mapping[str, Fall] | None" = None
    ) -> "ScoreCheck":
        """`falls` are what the paired test found. The base holds no case that differs from the run's."""
        return cls(run, thresholds, [Measurements.of(replace(base, cases=run.cases))], base=base, falls=falls)

    def scores(self) -> dict[str, ScoreResult]:
        """Declared scores first. They share one false-alarm rate, and the others share a stricter one."""
        results = {name: self._measure(name) for name in (*self._declared, *self._planned.scores)}
        if self._base:
            falls = {name: self._located(results[name], fall) for name, fall in self._falls.items()}
            return {name: replace(result, fall=falls.get(name)) for name, result in results.items()}
        for declared in (True, False):
            family = [result for result in results.values() if result.declared == declared and _fit(result)]
            if family:
                test = self._test(family, strict=self._run.adaptive or not declared)
                for result, evidence, fell in zip(family, test.scores, test.fell, strict=True):
                    results[result.name] = replace(
                        result,
                        bayes_factor=evidence.bayes_factor,
                        fall=self._located(result, evidence.fall) if fell else None,
                        inherited=self._located(result, evidence.inherited) if evidence.inherited else None,
                    )
        return results

    def next_draws(self, budget: int) -> dict[str, int]:
        """Further trials where a declared score is in doubt; none once the scores are decided."""
        results = [self._measure(name) for name in self._declared]
        family = [result for result in results if _fit(result)]
        if not family or any(result.under_floor for result in results):
            return {}
        drawn, scored = defaultdict[str, int](int), defaultdict[str, int](int)
        for trial in self._run.trials:  # copies too
            drawn[trial.case] += 1
        for trial in answered(self._run, follow_ups=True):
            scored[trial.case] += any(result.name in trial.scores for result in family)
        # Each draw of a critical case is another chance to fail; one that is seldom scored tells little.
        drawable = [not case.critical and 2 * scored[case.id] > drawn[case.id] for case in self._run.cases]
        draws = self._test(family, strict=True).next_draws(budget=budget, drawable=drawable)
        return {case.id: int(count) for case, count in zip(self._run.cases, draws, strict=True) if count}

    def costs(self, *, shared_minutes: bool = False) -> dict[CostName, CostResult]:
        """Each cost that the run measured. A budget on any other is refused."""
        budgets, results = self._thresholds.budgets, {}
        cases, replied = self._run.cases, {trial.case for trial in answered(self._run)}
        models = {self._base.model} if self._base else {night.model for night in self._nights}
        price = self._planned.price if models == {self._run.model} else None
        past = [one.priced_at(price) for one in self._past]
        for name in COSTS:
            column = self._planned.costs.get(name, ())
            result = cost_result(
                name,
                column,
                past,
                budgets.get(name),
                nights=() if self._recording else self._nights,
                least_nights=self._least_nights,
                shared_minutes=shared_minutes,
                trials_of=partial(self._costs_of_trials, name),
            )
            if result:
                blank = sum(
                    mean is None and case.id in replied for case, mean in zip(cases, column, strict=True)
                )
                results[name] = replace(result, unmeasured=blank)
                if result.is_held and result.cases + blank < len(replied):
                    gained = _measured(column).difference(
                        *(_measured(one.costs.get(name, ())) for one in past)
                    )
                    uncompared = self._known_to_the_control(gained, _answered)
                    results[name] = replace(results[name], uncompared=uncompared)
            elif name in budgets and replied:
                raise unmeasured_budget(name, self._run.model)
        return results

    @cached_property
    def _tallies(self) -> list[Tally]:
        """The control's counts, in the rows of the run's cases."""
        tallies = [self._base.tally] if self._base else [night.cases for night in self._nights]
        return [tally.aligned_to(self._run.tally) for tally in tallies]

    def _known_to_the_control(self, rows: set[int], rows_of: Callable[[Tally], set[int]]) -> int:
        return len(rows & set().union(*map(rows_of, self._tallies))) if rows else 0

    def _costs_of_trials(self, name: CostName, row: int) -> list[float]:
        return [costs[name] for costs in self._costs_by_case[self._run.cases[row].id] if name in costs]

    @cached_property
    def _costs_by_case(self) -> dict[str, list[dict[CostName, float]]]:
        by_case = defaultdict(list)
        for trial in answered(self._run):
            by_case[trial.case].append(costs_of(trial, self._run.price))
        return by_case

    def _measure(self, name: str) -> ScoreResult:
        """All that needs no test."""
        declared, size = self._declared.get(name), len(self._run.cases)
        everywhere = (night.scores.get(name, ()) for night in (self._planned, *self._past))
        score = declared or likely_score(v for column in everywhere for values in column for v in values)
        nightly = [[mean_of(values) for values in column] for column in self._columns(name, score)]
        means = self._planned.case_means(name, score) or [None] * size
        usual = [mean_of(case) for case in zip(*nightly, strict=True)] or [None] * size
        rows = [row for row in range(size) if means[row] is not None and usual[row] is not None]
        night_means = tuple(mean_of(night[row] for row in rows) for night in nightly)
        nights = sum(mean is not None for mean in night_means)
        expected, missing = self._count_missing(name, score)
        lost = sum(means[row] is None and usual[row] is not None for row in _scorable(self._run.tally))
        gained = {row for row in range(size) if means[row] is not None and usual[row] is None}
        earlier_scale = next(filter(None, (self._other_scale(one, name) for one in self._past[::-1])), None)

        mean = mean_of(means)
        doubt: Doubt | None = None
        if mean is None and not expected and self._may_belong_to_others(name):
            pass  # it belongs to cases that were left out
        elif mean is None or has_too_many_errors(missing, expected, self._thresholds.max_error_share):
            doubt = "errors"
        elif nights < self._least_nights:
            doubt = "new-grader" if earlier_scale else "no-baseline"
        return ScoreResult(
            name=name,
            score=score,
            declared=declared is not None,
            mean=mean,
            compared_mean=mean_of(means[row] for row in rows),
            baseline_mean=mean_of(usual[row] for row in rows),
            nights=nights,
            expected=expected,
            missing=missing,
            unmeasured=lost,
            uncompared=self._known_to_the_control(gained, _scorable),
            earlier_scale=earlier_scale,
            doubt=doubt,
            under_floor=mean is not None and doubt != "errors" and score.misses_floor(mean),
            drops=self._drops(score, usual, means),
            case_means=tuple(means),
            case_baseline_means=tuple(usual),
            night_means=night_means,
        )

    def _drops(self, score: Score, usual: Means, means: Means) -> tuple[ScoreFall, ...]:
        span = score.best - score.worst
        drops = [
            ScoreFall(shape="cases", kind=None, cases=(case.id,), before=before, after=after)
            for case, before, after in zip(self._run.cases, usual, means, strict=True)
            if before is not None and after is not None and (before - after) / span > LARGE_DROP
        ]
        return tuple(sorted(drops, key=lambda drop: round((drop.after - drop.before) / span, 9)))

    def _columns(self, name: str, score: Score) -> list[ScoreColumn]:
        """Each night's values. A night that was scored on another scale has none."""
        blank = ((),) * len(self._run.cases)
        return [
            blank if self._other_scale(night, name) else night.values(name, score) or blank
            for night in self._past
        ]

    def _other_scale(self, night: Measurements, name: str) -> Score | None:
        """The night's scale for a declared score, if it declared another or its values suggest one."""
        if not (score := self._declared.get(name)):
            return None
        if name in night.declared:
            return night.other_scale(name, score)
        values = [value for own in night.values(name) for value in own]
        return likely_score(values) if 2 * sum(map(score.admits, values)) < len(values) else None

    def _count_missing(self, name: str, score: Score) -> tuple[int, int]:
        owners = {self._run.cases[row].id for row in self._owners(name)}
        # A trial that failed a cheap check is never put to the judge.
        values = [
            trial.scores.get(name)
            for trial in answered(self._run)
            if trial.case in owners and (name in trial.scores or trial.outcome != "fail")
        ]
        return len(values), sum(value is None or not score.admits(value) for value in values)

    def _owners(self, name: str) -> set[int]:
        """A score may belong to some cases only: those that have it now, or had it when last they could."""
        owners = _rows_with(self._planned.scores.get(name, ()))
        unknown = set(range(len(self._run.cases))) - owners
        for place in reversed(range(len(self._past))):
            if unknown and (column := self._past[place].scores.get(name)):
                owners |= unknown & _rows_with(column)
                unknown -= owners
                if unknown and place:
                    unknown -= _scorable(self._tallies[place])
        return owners

    def _may_belong_to_others(self, name: str) -> bool:
        """Whether the run left cases out, or is a plain subset with none of those that last had the score."""
        if self._run.left_out or self._run.filter:
            return True
        for night in reversed(self._nights):
            if rows := _rows_with(night.measurements.scores.get(name, ())):
                return {night.cases.ids[row] for row in rows}.isdisjoint(self._run.tally.ids)
        return False

    def _test(self, family: Sequence[ScoreResult], *, strict: bool) -> "ScoreTest":
        from evalkit.estimates.scores import Sample, weigh_history

        kinds = [case.kind for case in self._run.cases]
        drawn = Measurements.of(self._run, follow_ups=True) if self._run.adaptive else self._planned
        samples = []
        for result in family:
            sample = Sample.of(
                [*self._columns(result.name, result.score), drawn.values(result.name, result.score)]
            )
            samples.append(sample.scaled(result.score.worst, result.score.best))
        return weigh_history(samples, kinds, sequential=strict, excuse_inherited=not self._recording)

    def _located(self, result: ScoreResult, fall: "Fall") -> ScoreFall:
        """The fall in the score's units. One in a few cases is measured on all their trials."""
        cases, name, score = self._run.cases, result.name, result.score
        before: Means = result.case_baseline_means
        after: Means = result.case_means
        if fall.since is not None or fall.aside:
            columns = enumerate(self._columns(name, score)[: fall.since])
            earlier = zip(*(column for night, column in columns if night not in fall.aside), strict=True)
            before = [mean_of(map(mean_of, nights)) for nights in earlier]
        rows: Sequence[int] = [row for row, case in enumerate(cases) if fall.kind in (None, case.kind)]
        if fall.shape == "cases" and fall.cases:
            rows = fall.cases
        if fall.shape == "cases" or self._base:
            after = Measurements.of(self._run, follow_ups=True).case_means(name, score)
        if self._base:
            before = Measurements.of(replace(self._base, cases=cases), follow_ups=True).case_means(
                name, score
            )
        rows = [row for row in rows if before[row] is not None and after[row] is not None]
        return ScoreFall(
            shape=fall.shape,
            kind=fall.kind,
            cases=tuple(cases[row].id for row in fall.cases),
            before=mean_of(before[row] for row in rows) or 0.0,
            after=mean_of(after[row] for row in rows) or 0.0,
            since=None if fall.since is None else self._nights[fall.since],
        )


def cost_result(
    name: CostName,
    column: CostColumn,
    past: Sequence[Measurements],
    budget: float | None,
    *,
    nights: Sequence[Night] = (),
    least_nights: int = 1,
    shared_minutes: bool = False,
    trials_of: Callable[[int], Sequence[float]] | None = None,
) -> CostResult | None:
    """None where no case measured it. Without `nights`, a rise that the past already shows is no excuse."""
    if (mean := mean_of(column)) is None:
        return None
    columns = [night.costs.get(name) or [None] * len(column) for night in past]
    change = compare_costs(
        columns, column, is_latency=name == "latency", shared_minutes=shared_minutes, trials_of=trials_of
    )
    if change is None:
        return CostResult(name=name, mean=mean, budget=budget)
    return CostResult(
        name=name,
        mean=change.mean,
        baseline_mean=change.baseline_mean,
        budget=budget,
        cases=change.cases,
        judged=change.nights >= least_nights,
        clear_rise=change.clear_rise,
        since=nights[change.since] if nights and change.since is not None else None,
    )


def score_failed(scores: Mapping[str, ScoreResult]) -> bool:
    return any(result.verdict == "fail" for result in scores.values())


def unsettled(scores: Mapping[str, ScoreResult], names: Collection[str | None]) -> dict[str, ScoreResult]:
    """With no pass for the scores of these names."""
    return {
        name: replace(result, unsettled=True) if name in names and _fit(result) else result
        for name, result in scores.items()
    }


def budget_failed(costs: Mapping[CostName, CostResult]) -> bool:
    return any(result.failed for result in costs.values())


def score_doubts(scores: Mapping[str, ScoreResult]) -> set[Doubt]:
    """Why declared scores could not be judged."""
    return {result.doubt for result in scores.values() if result.doubt and result.verdict == "inconclusive"}


def unmeasured_budget(name: CostName, model: str) -> EvalkitError:
    cures = {
        "cost": f"Add '{one_line(model, 80)}' to the config's `prices`, or give each reply or row a `cost`",
        "latency": "Give each row a `latency`",
    }
    cure = cures.get(name, f"Have the agent return a `Reply` with `{name}`, or give each row that column")
    return EvalkitError(
        f"there is a budget on {name}, which this run did not measure. {cure}, or drop the budget."
    )


def _rows_with(column: ScoreColumn) -> set[int]:
    return {row for row, values in enumerate(column) if values}


def _measured(column: CostColumn) -> set[int]:
    return {row for row, mean in enumerate(column) if mean is not None}


def _answered(tally: Tally) -> set[int]:
    return {row for row, answered in enumerate(tally.answered_by_case) if answered}


def _scorable(tally: Tally) -> set[int]:
    """The rows with a trial that neither failed nor erred."""
    return {row for row, answered in enumerate(tally.answered_by_case) if answered > tally.fails[row]}


def _fit(result: ScoreResult) -> bool:
    return result.baseline_mean is not None and result.doubt is None
