"""Judging a change against its base: drawn beside it by `check --base`, or finished, for `gate --base`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.history import History, Thresholds
from evalkit.core.measurements import Measurements, declared_for
from evalkit.core.runs import Run
from evalkit.core.scores import Score
from evalkit.core.tally import mean_rate
from evalkit.estimates.evidence import Reference
from evalkit.estimates.paired import FEWEST_PAIRS, FIRST_PAIRS, Difference
from evalkit.estimates.scores import Fall
from evalkit.gating import rules
from evalkit.gating.band import is_under_floor
from evalkit.gating.baseline import Baseline, case_results, changed_parts, largest_drops, new_grader_parts
from evalkit.gating.coverage import Coverage, coverage_of, gathered_blanks, gathered_errors
from evalkit.gating.judgement import Assessment, with_scores
from evalkit.gating.options import GateOptions
from evalkit.gating.pairing import Columns, Entry, Replay, is_whole, rounds_of, shuffle
from evalkit.gating.rules import Facts
from evalkit.gating.scores import ScoreCheck, ScoreResult, unsettled
from evalkit.gating.verdicts import BaseDrop, BaseFinding, CaseResult, Verdict
from evalkit.results.history_file import read_history
from evalkit.results.ids import with_known_ids
from evalkit.results.measures import Change, changes_between
from evalkit.runner.base_drawing import CHANGE, open_sides
from evalkit.runner.ledger import Draw
from evalkit.runner.options import RunOptions

MOST_CALLS = 40
"""For each case on average, over both sides, unless the config states `max_trials`."""
_UNDECLARED_SCORES = 4
"""So many of the scores that gate nothing are looked at for a fall worth naming."""


@contextmanager
def drawer_against_base(
    run: Run, history: History, config: Config, drawing: RunOptions, judging: GateOptions
) -> Iterator[Callable[[], Run]]:
    """Get a prepared run's base ready, and give the function that draws both."""
    if judging.record:
        raise EvalkitError(f"{run.path} was begun with --base, so it cannot be recorded. Drop --record.")
    if judging.method == "band":
        raise EvalkitError("--method does not go with --base, which has a test of its own. Drop one.")
    if run.shard:
        raise EvalkitError("--shard does not go with --base, since each round reads all cases. Drop one.")
    ref = run.base.ref if run.base and judging.base is None else str(judging.base)

    def accepted(their_history: Path) -> set[str]:
        known = read_history(their_history).acceptances
        lines = [line for line in history.acceptances if line.model == run.model and line not in known]
        return {case for line in lines for case in line.cases}

    with open_sides(run, ref, config, drawing, accepted) as sides:
        start = _Drawn(sides.run, history, config.thresholds, judging)
        if not (drawing.resume or run.adaptive):
            # With no history, nothing says that fewer trials would not miss the floor by chance.
            first = max(config.trials, config.min_trials) if config.floor else config.min_trials
            planned = {case.id: config.trials if case.critical else first for case in run.cases}
            sides = replace(sides, run=replace(sides.run, planned=planned, adaptive=True))
        first_pairs = start.first_pairs(sides.run.planned)
        yield lambda: sides.draw(first_pairs, _rounds_for(history, config, judging))


def _rounds_for(history: History, config: Config, judging: GateOptions) -> Callable[[Run], Sequence[Draw]]:
    """Each round follows from those before it, so a resumed run fills in the one that was cut short."""
    replay: Replay | None = None
    per_case = config.max_trials if "max_trials" in config.model_fields_set else MOST_CALLS

    def next_draws(run: Run) -> Sequence[Draw]:
        nonlocal replay
        so_far = _Drawn(replace(run, finished=True), history, config.thresholds, judging)
        if not rules.is_comparable(so_far.first_facts()):
            return []
        if config.budgets:  # one that cannot be applied is refused before any more is spent
            so_far.score_check({}).costs()
        rounds = so_far.rounds
        if replay is None or replay.rounds != rounds[: len(replay.rounds)]:
            replay = so_far.replay(rounds[:1])
        saved = {(t.case, t.index, t.on_base) for side in (run, so_far.base) for t in side.trials}
        for entries in rounds[len(replay.rounds) : -1]:  # only the last can have been cut short
            replay.settle(entries)
        while True:
            draws = replay.next_round(per_case * len(run.cases), config.concurrency)
            missing = [one for one in draws if (one.case.id, one.number, one.side != CHANGE) not in saved]
            if missing or len(replay.rounds) == len(rounds):
                return missing
            replay.settle(rounds[len(replay.rounds)])

    return next_draws


def judge_against_base(run: Run, history: History, thresholds: Thresholds, options: GateOptions) -> Verdict:
    """Against the finished run that the options hold, or else the base that was drawn with the run."""
    if isinstance(options.base, Run):
        run = with_known_ids(run, [options.base.tally])
        return _Finished(run, options.base, history, thresholds, options).verdict()
    return _Drawn(run, history, thresholds, options).verdict()


class _Comparison(ABC):
    """What the two ways of judging share. `base` has the run's cases, and no trial of any other."""

    def __init__(
        self, run: Run, base: Run, history: History, thresholds: Thresholds, options: GateOptions
    ) -> None:
        self.run, self.base = run, base
        self._history, self._thresholds, self._options = history, thresholds, options
        self._scores = declared_for(run, thresholds.scores)

    def first_facts(self) -> Facts:
        """Enough to tell whether the two sides can be compared."""
        run, base = self.run, self.base
        alone = Assessment(run, History(), self._thresholds, GateOptions(record=True)).first_facts()
        models = {run.model, base.model}, {run.served_model, base.served_model} - {None}
        renamed = self._options.baseline_model == base.model
        return replace(
            alone,
            method="base",
            new_snapshot=not renamed and any(len(names) > 1 for names in models),
            new_grader=bool(new_grader_parts(base.graded_by, run.graded_by)),
        )

    def score_check(self, falls: dict[str, Fall]) -> ScoreCheck:
        return ScoreCheck.against_base(self.run, self._thresholds, self.base, falls)

    def verdict(self) -> Verdict:
        run, facts = self.run, self.first_facts()
        finding, difference = self._test(Columns(run, self._scores))
        falls = {}
        if not rules.is_comparable(facts):
            finding = replace(finding, wealth=None, down=None)
        elif difference:
            ids = tuple(run.cases[row].id for row in difference.cases)
            score = Columns(run, self._scores).score_in(difference.column)
            finding = replace(
                finding, regressed=True, shape=difference.shape, kind=difference.kind, score=score, cases=ids
            )
            falls = {score: _fall(difference)} if score else {}
        if rules.is_comparable(facts):
            falls |= self._undeclared_fall()
        check = self.score_check(falls)
        scores, costs = check.scores(), check.costs(shared_minutes=finding.same_minutes)
        gathered = gathered_errors(run.full_tally, [self.base.full_tally, *self._past.tallies])
        blanks = gathered_blanks(
            run, scores, [(self.base.tally, Measurements.of(self.base))] if scores else []
        )
        blind = not (finding.could_fail or finding.regressed)
        in_doubt = scores if blind or not rules.is_comparable(facts) else blanks
        facts = replace(
            with_scores(replace(facts, lacks_baseline=blind), scores, costs),
            worse_than_base=finding.regressed,
            coverage=self._coverage(),
            errors_gather=bool(gathered or blanks),
        )
        status, reasons = rules.decide(facts)
        results = self._results
        return Verdict(
            run=run,
            verdict=status,
            reasons=reasons,
            method="base",
            thresholds=self._thresholds,
            conclusive=rules.is_conclusive(facts),
            recorded=False,
            baseline=None,
            baseline_model=self._options.baseline_model,
            baseline_nights=(),
            baseline_rates=(),
            outlying_nights=(),
            compared_rate=mean_rate(result.rate for result in results if not result.new),
            coverage=facts.coverage,
            gathered_errors=gathered,
            gathered_blanks=blanks,
            cases=results,
            # One trial of the base is too little to rank a flaky case by.
            drops=largest_drops(tuple(r for r in results if r.baseline_trials >= min(r.graded, 2))),
            evidence=None,
            base=finding,
            scores=unsettled(scores, in_doubt),
            costs=costs,
            also_failing_on_main=self._shared_with_base(reasons),
            changes=self._changes(),
            changed_since=None,
            history=self._history,
        )

    @abstractmethod
    def _test(self, columns: Columns) -> tuple[BaseFinding, Difference | None]:
        """What is known whatever the test says, and where the change is worse, if it is."""

    @abstractmethod
    def _coverage(self) -> Coverage | None: ...

    @cached_property
    def _past(self) -> Baseline:
        return Baseline(nights=(), tallies=(), size=len(self.run.cases))

    def _undeclared_fall(self) -> dict[str, Fall]:
        results: dict[str, ScoreResult] = self.score_check({}).scores()
        lower = [
            (name, one.score)
            for name, one in results.items()
            if not one.declared and one.baseline_mean is not None and one.compared_mean != one.baseline_mean
        ]
        scores: dict[str, Score] = dict(lower[:_UNDECLARED_SCORES])
        columns = Columns(self.run, scores, outcomes=False)
        difference = self._test(columns)[1] if scores else None
        return {columns.score_in(difference.column) or "": _fall(difference)} if difference else {}

    @cached_property
    def _results(self) -> tuple[CaseResult, ...]:
        """Each case beside the base, on all its trials."""
        control = Baseline(nights=(), tallies=(self.base.full_tally,), size=len(self.run.cases))
        results = case_results(self.run, control, self._thresholds.pass_share)
        return tuple(
            replace(
                result,
                drop=None if rate is None or result.baseline_rate is None else result.baseline_rate - rate,
                new=result.new and self.run.base is None,
            )
            for result, rate in zip(results, self.run.full_tally.rates, strict=True)
        )

    def _shared_with_base(self, reasons: tuple[str, ...]) -> tuple[str, ...]:
        """Those of the run's own failures that the base has too."""
        run, base = self.run, self.base
        rates = [base.tally.rates[row] for row in run.tally.graded_rows] if "floor" in reasons else []
        failed = [row for row, case in enumerate(run.cases) if case.critical and run.full_tally.fails[row]]
        shared = {
            "floor": None not in rates and is_under_floor(mean_rate(rates), self._thresholds.floor),
            "critical": all(base.full_tally.fails[row] for row in failed),
        }
        return tuple(reason for reason in reasons if shared.get(reason))

    def _changes(self) -> tuple[Change, ...]:
        run, base = self.run, self.base
        before, after = (
            {"model": side.model, **(side.setup.summary() if side.setup else {})} for side in (base, run)
        )
        if run.served_model and base.served_model:
            before["served model"], after["served model"] = base.served_model, run.served_model
        for part in changed_parts(base.graded_by, run.graded_by):
            before[part], after[part] = base.graded_by[part], run.graded_by[part]
        return changes_between(before, after)


def _fall(difference: Difference) -> Fall:
    return Fall(difference.shape, difference.kind, difference.cases)


class _Drawn(_Comparison):
    """A run of `check --base`. A history only steers it, and tells whether the base is down as well."""

    def __init__(self, run: Run, history: History, thresholds: Thresholds, options: GateOptions) -> None:
        base = run.base_run
        assert run.base is not None
        assert base is not None
        super().__init__(run, base, history, thresholds, options)
        self._ref, self._accepted = run.base.ref, run.base.accepted
        self._removed = run.base.removed
        self.rounds = rounds_of(run)
        # The first round alone picks the nights, so that every later round has the same ones.
        first = replace(run, trials=tuple(trial for trial in run.trials if not trial.follow_up))
        self._nights = Assessment(first, history, thresholds, replace(options, base=None, record=False))

    @cached_property
    def _past(self) -> Baseline:
        return self._nights.baseline

    @cached_property
    def guide(self) -> Baseline | None:
        """The nights that steer the check, if there are enough and they are fresh."""
        age, limit = self._nights.first_facts().days_since_baseline, self._thresholds.max_history_age_days
        return self._past if self._past.is_enough and not 0 < limit < age else None

    def first_pairs(self, planned: dict[str, int]) -> dict[str, int]:
        """Scores and costs are read from pairs alone, so with any declared every case is paired at once."""
        always = bool(self._scores or self._thresholds.budgets)
        unknown = self.replay([]).test.first_pairs()
        return {
            case.id: planned[case.id] if case.critical else min(FIRST_PAIRS, planned[case.id])
            for case, wanted in zip(self.run.cases, unknown, strict=True)
            if (wanted or always) and case.id not in self._accepted
        }

    def replay(self, rounds: Sequence[list[Entry]], columns: Columns | None = None) -> Replay:
        replay = Replay(columns or Columns(self.run, self._scores), self.guide)
        for entries in rounds:
            replay.settle(entries)
        return replay

    def first_facts(self) -> Facts:
        facts, both = super().first_facts(), (self.run, self.base)
        share = sum(side.errors for side in both) / max(sum(len(side.trials) for side in both), 1)
        return replace(facts, error_share=max(facts.error_share, share))

    def _test(self, columns: Columns) -> tuple[BaseFinding, Difference | None]:
        replay = self.replay(self.rounds, columns)
        calls = len(self.run.trials) + len(self.base.trials)
        pairs = [entry for entries in self.rounds for entry in entries if is_whole(entry)]
        wanted = bool(replay.next_round(2 * calls + 2, 2))
        # The first round's one pair a case shows only the widest of falls, so the later ones must be enough.
        later = sum(is_whole(entry) for entries in self.rounds[1:] for entry in entries)
        # A side that passes nothing cannot be done worse than.
        has_passes = self.base.passes > 0 or (self.guide is not None and self.run.passes > 0)
        has_scores = any(ours and ours.scores.keys() & self._scores.keys() for ours, _ in pairs)
        finding = BaseFinding(
            ref=self._ref,
            run=self.base,
            same_minutes=True,
            could_fail=(has_passes or has_scores) and not (wanted and later < FEWEST_PAIRS),
            wealth=replay.test.wealth,
            pairs=len(pairs),
            nights=len(self.guide.nights) if self.guide else 0,
            budget_spent=wanted,
            accepted=self._accepted,
            down=self._down_on_the_base,
        )
        return finding, replay.test.difference()

    @cached_property
    def _down_on_the_base(self) -> BaseDrop | None:
        """The base's trials are fresh, however their cases were chosen, so its history can be asked."""
        past, counts = self.guide, self.base.full_tally
        if past is None or not counts.graded:
            return None
        history = [tally.passes for tally in past.tallies], [tally.graded_by_case for tally in past.tallies]
        reference = Reference(*history, counts.kinds, excuse_inherited=False)
        evidence = reference.weigh(counts.passes, counts.graded_by_case, sequential=False)
        results = case_results(self.base, past, self._thresholds.pass_share)
        # The verdict quotes these counts, so it names only the cases whose own counts are down.
        cases = tuple(
            result
            for result in (results[row] for row in evidence.carriers)
            if result.passes * result.baseline_trials < result.baseline_passes * result.graded
        )
        return BaseDrop(shape=evidence.shape, kind=evidence.kind, cases=cases) if cases else None

    def _coverage(self) -> Coverage:
        """New and edited cases are compared like any other. Missing ones are the history's or the base's."""
        run = self.run
        known = coverage_of(run, [night.cases for night in self._past.nights])
        pairs = [(ours, theirs) for entries in self.rounds for ours, theirs in entries if ours and theirs]
        unpaired = {pair[0].case for pair in pairs} - {pair[0].case for pair in pairs if is_whole(pair)}
        lost = tuple(
            case.id
            for case, answered in zip(run.cases, run.full_tally.answered_by_case, strict=True)
            if case.id not in self._accepted and (not answered or case.id in unpaired)
        )
        missing, broken = (known.missing, known.broken_by_edit) if known else ((), ())
        missing = tuple(dict.fromkeys((*missing, *self._removed)))
        usual = len(run.cases) - len(self._accepted)
        return Coverage(
            usual=usual + len(missing),
            compared=usual - len(lost),
            missing=missing,
            skipped=(),
            errored=lost,
            edited=(),
            broken_by_edit=tuple(case for case in broken if case not in self._accepted),
        )


class _Finished(_Comparison):
    """Two runs that were drawn apart. No history has a part in it."""

    def __init__(
        self, run: Run, base: Run, history: History, thresholds: Thresholds, options: GateOptions
    ) -> None:
        self._whole = base
        rows = base.tally.rows_of(run.tally)
        shared = {case.id for case, row in zip(run.cases, rows, strict=True) if row is not None}
        trials = tuple(trial for trial in base.trials if trial.case in shared and not trial.follow_up)
        super().__init__(
            run, replace(base, cases=run.cases, trials=trials, base=None), history, thresholds, options
        )

    def first_facts(self) -> Facts:
        facts, base = super().first_facts(), self._whole
        return replace(
            facts,
            finished=facts.finished and base.finished,
            error_share=max(facts.error_share, self.base.tally.error_share),
        )

    def _test(self, columns: Columns) -> tuple[BaseFinding, Difference | None]:
        shuffled = shuffle(columns, self.base)
        finding = BaseFinding(
            ref=str(self._whole.path or self._whole.name),
            run=self._whole,
            same_minutes=False,
            could_fail=shuffled.could_fail,
        )
        return finding, shuffled.difference

    def _coverage(self) -> Coverage | None:
        critical = {case.id for case in self._whole.cases if case.critical}
        return coverage_of(self.run, [self._whole.tally], critical)
