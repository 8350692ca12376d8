"""Measures one run, or several of one model. Only `stats_of` loads numpy."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, fsum
from statistics import fmean, median

from evalkit.core.errors import EvalkitError
from evalkit.core.measurements import Measurements, answered, costs_of, declared_for, mean_of
from evalkit.core.plaintext import listing
from evalkit.core.runs import Run
from evalkit.core.scores import Score, likely_score
from evalkit.core.tally import Tally, mean_rate
from evalkit.core.trials import Reply, Trial
from evalkit.estimates.repeats import pass_at_k, pass_hat_k
from evalkit.results.loading import (
    ConfigSource,
    RunSource,
    load_runs,
    settle,
)

Interval = tuple[float, float]
"""The low and high ends of a 95% interval."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeUsage:
    """What the judge took, apart from the agent."""

    grades: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    """In dollars; None without a price for the judge's model."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """What the trials took, follow-ups included. A figure is None where no trial reported it."""

    trials: int
    metered: int
    """The trials that reported tokens."""
    input_tokens: int | None
    """Cached ones included."""
    cached_tokens: int | None
    output_tokens: int | None
    median_latency: float | None
    """In seconds, like `p95_latency`, over the trials that were answered."""
    p95_latency: float | None
    cost: float | None
    """In dollars; None without a price."""
    priced: int = 0
    """The trials that `cost` covers."""
    judge: JudgeUsage | None = None

    @property
    def cost_per_trial(self) -> float | None:
        return None if self.cost is None else self.cost / (self.priced or self.metered)


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreStats:
    """One score, in its own units. Each case weighs the same."""

    name: str
    score: Score
    """Its declaration or, if it has none, the one that its values suggest."""
    declared: bool
    mean: float | None
    interval: Interval | None
    """Where the mean would lie on other cases like these."""
    cases: int
    off_range: int
    """The values that were left out."""


@dataclass(frozen=True, slots=True, kw_only=True)
class KindRate:
    """The cases of one kind. Those with no kind are under the empty name."""

    kind: str
    cases: int
    passes: int
    fails: int
    errors: int
    rate: float | None

    @property
    def graded(self) -> int:
        return self.passes + self.fails


@dataclass(frozen=True, kw_only=True, repr=False)
class Stats:
    """Counts, rates and costs. Counts and rates are of the planned trials, never of follow-ups."""

    runs: tuple[Run, ...]
    tally: Tally
    """Each case's counts, summed over the runs."""
    interval: Interval | None
    """Where the rate would lie on other cases like these; None with no graded trial."""
    pass_hat_k: tuple[float, ...]
    """The chance that a case passes all of k trials, from k = 1."""
    pass_at_k: tuple[float, ...]
    """The chance that it passes at least one."""
    kinds: tuple[KindRate, ...]
    failures: dict[str, int]
    """How often each reason failed a trial, commonest first."""
    usage: Usage
    scores: dict[str, ScoreStats] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Stats({self.cases} cases, {self.passes}/{self.graded} passed, rate={self.rate})"

    @property
    def cases(self) -> int:
        return len(self.tally.ids)

    @property
    def passes(self) -> int:
        return sum(self.tally.passes)

    @property
    def fails(self) -> int:
        return sum(self.tally.fails)

    @property
    def errors(self) -> int:
        return sum(self.tally.errors)

    @property
    def graded(self) -> int:
        return self.tally.graded

    @property
    def rate(self) -> float | None:
        return self.tally.rate


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """A part of the set-up that differs from an earlier night's or run's."""

    what: str
    """`prompt`, `tools` (both as hashes), `temperature`, `params`, `served model`, `commit` and so on."""
    before: str | None
    after: str | None


def stats(
    run: RunSource,
    *,
    config: ConfigSource = None,
    scorer: str | None = None,
    threshold: float | None = None,
    columns: Mapping[str, str] | list[str] | None = None,
    scores: Mapping[str, Score] | list[str] | None = None,
) -> Stats:
    """Measure a run: its counts, its rate with an interval, pass^k and pass@k, scores, cost and latency.

    Args:
        run: A run, a run file, or a folder or another tool's file that holds one run.
        config: Its `prices` price a run that was saved without any.
        scorer, threshold, columns: As for `import_results`.
        scores: Declarations, in place of the config's.
    """
    settled = settle(config, scores=scores)
    runs = load_runs(run, config=settled, scorer=scorer, threshold=threshold, columns=columns)
    if len(runs) > 1:
        files = listing([*dict.fromkeys(str(one.path or one.name) for one in runs)], most=3)
        raise EvalkitError(f"{run} holds {len(runs):,} runs, and `stats` measures one. Name one: {files}.")
    return stats_of(runs, scores=settled.scores)


def stats_of(
    runs: Sequence[Run], cases: Tally | None = None, scores: Mapping[str, Score] | None = None
) -> Stats:
    """Measure the runs together, on the cases that `cases` lists: by default, those of the last run."""
    from evalkit.estimates.rates import rate_interval

    tally = pooled(runs, cases or runs[-1].tally)
    rates = [rate for rate in tally.rates if rate is not None]
    kept = [_only(run, tally) for run in runs]
    failed = (trial for run in kept for trial in run.counted_trials if trial.outcome == "fail")
    return Stats(
        runs=tuple(runs),
        tally=tally,
        interval=rate_interval(rates, tally.graded) if rates else None,
        pass_hat_k=tuple(pass_hat_k(tally.passes, tally.fails)),
        pass_at_k=tuple(pass_at_k(tally.passes, tally.fails)),
        kinds=rates_by_kind(tally),
        failures=dict(Counter(t.reason or "failed" for t in failed if not t.follow_up).most_common()),
        usage=usage(kept),
        scores=_score_stats(runs, tally, scores or {}),
    )


def pooled(runs: Iterable[Run], cases: Tally) -> Tally:
    """The runs' planned trials, summed for each of the cases that `cases` lists."""
    tallies = [run.tally.aligned_to(cases) for run in runs]

    def summed(columns: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
        return tuple(map(sum, zip(*columns, strict=True)))

    return replace(
        cases,
        passes=summed(tally.passes for tally in tallies),
        fails=summed(tally.fails for tally in tallies),
        errors=summed(tally.errors for tally in tallies),
        scored=summed(tally.scored for tally in tallies if tally.scored),
    )


def rows_by_kind(kinds: Iterable[str]) -> dict[str, list[int]]:
    """Each kind's rows, in the suite's order."""
    rows = defaultdict(list)
    for row, kind in enumerate(kinds):
        rows[kind].append(row)
    return dict(rows)


def rates_by_kind(tally: Tally) -> tuple[KindRate, ...]:
    """Each kind's counts and rate, in the suite's order; none where no case has a kind."""
    rates = tally.rates
    return tuple(
        KindRate(
            kind=kind,
            cases=len(rows),
            passes=sum(tally.passes[row] for row in rows),
            fails=sum(tally.fails[row] for row in rows),
            errors=sum(tally.errors[row] for row in rows),
            rate=mean_rate(rates[row] for row in rows),
        )
        for kind, rows in rows_by_kind(tally.kinds if any(tally.kinds) else ()).items()
    )


def usage(runs: Run | Sequence[Run]) -> Usage:
    """Tokens, latency and cost. Follow-up trials count, since they were paid for."""
    runs = [runs] if isinstance(runs, Run) else runs
    trials = [trial for run in runs for trial in run.trials]
    metered = list(_metered(trials))
    by_trial = [costs_of(trial, run.price) for run in runs for trial in run.trials]
    paid = [own for own in by_trial if own.keys() - {"latency"}]
    costs = [own["cost"] for own in paid if "cost" in own]
    # An error's latency is that of a refusal or a time-out, not the model's.
    latencies = sorted(t.latency for t in trials if t.latency is not None and t.outcome != "error")
    return Usage(
        trials=len(trials),
        metered=len(metered),
        input_tokens=_total(reply.input_tokens for reply in metered),
        cached_tokens=_total(reply.cached_tokens for reply in metered),
        output_tokens=_total(reply.output_tokens for reply in metered),
        median_latency=median(latencies) if latencies else None,
        p95_latency=latencies[ceil(len(latencies) * 95 / 100) - 1] if latencies else None,
        cost=fsum(costs) if costs and len(costs) == len(paid) else None,
        priced=len(costs),
        judge=_judge_usage(trials),
    )


def changes_between(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[Change, ...]:
    """How two `Setup.summary`s differ. An imported run has none, and so shows no change."""
    return tuple(
        Change(what=what, before=before.get(what), after=after.get(what))
        for what in {**before, **after}
        if before and after and before.get(what) != after.get(what)
    )


def measured(run: Run, cases: Tally) -> Measurements:
    """The run's scores and costs in the rows of `cases`."""
    return Measurements.of(run).in_rows(run.tally.rows_of(cases))


def scores_of(runs: Sequence[Run], settings: Mapping[str, Score]) -> dict[str, tuple[Score, bool]]:
    """Each score that the runs declare or have, with its declaration or a likely one, and which it is."""
    declared = {name: score for run in runs for name, score in declared_for(run, dict(settings)).items()}
    values = defaultdict(list)
    for trial in (trial for run in runs for trial in answered(run)):
        for name, value in trial.scores.items():
            values[name].append(value)
    others = {name: (likely_score(own), False) for name, own in values.items() if name not in declared}
    return {name: (score, True) for name, score in declared.items()} | others


def _score_stats(runs: Sequence[Run], cases: Tally, settings: Mapping[str, Score]) -> dict[str, ScoreStats]:
    scores = scores_of(runs, settings)
    if not scores:
        return {}
    from evalkit.estimates.score_gaps import mean_interval

    found, by_run = {}, [measured(run, cases) for run in runs]
    for name, (score, declared) in scores.items():
        by_case = zip(*(one.case_means(name, score) for one in by_run if name in one.scores), strict=True)
        means = [fmean(known) for own in by_case if (known := [mean for mean in own if mean is not None])]
        values = [value for one in by_run for own in one.values(name) for value in own]
        found[name] = ScoreStats(
            name=name,
            score=score,
            declared=declared,
            mean=mean_of(means),
            interval=mean_interval(means, score.range) if means else None,
            cases=len(means),
            off_range=sum(not score.admits(value) for value in values),
        )
    return found


def _only(run: Run, cases: Tally) -> Run:
    """The run without the trials of other cases, or of other versions of these."""
    wanted = {run.cases[row].id for row in run.tally.rows_of(cases) if row is not None}
    return replace(run, trials=tuple(trial for trial in run.trials if trial.case in wanted))


def _metered(trials: Iterable[Trial]) -> Iterator[Reply]:
    replies = (trial.reply for trial in trials if trial.reply)
    return (reply for reply in replies if reply.input_tokens is not None or reply.output_tokens is not None)


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _judge_usage(trials: Sequence[Trial]) -> JudgeUsage | None:
    calls = [call for trial in trials for call in (*trial.judgements, *trial.judge_waste)]
    costs = [call.cost for call in calls if call.cost is not None]
    if not calls:
        return None
    return JudgeUsage(
        grades=sum(len(trial.judgements) for trial in trials),
        input_tokens=_total(call.input_tokens for call in calls),
        output_tokens=_total(call.output_tokens for call in calls),
        cost=fsum(costs) if len(costs) == len(calls) else None,
    )
