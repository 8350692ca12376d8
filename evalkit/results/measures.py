"""Measures one run, or several of one model."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from math import ceil, fsum
from statistics import median
from typing import Self

from evalkit.core.errors import EvalkitError
from evalkit.core.measurements import Measurements, costs_of, declared_for
from evalkit.core.moves import Interval, Measure
from evalkit.core.panel import Panel, Series
from evalkit.core.plaintext import listing
from evalkit.core.runs import Run
from evalkit.core.scores import Score, likely_score
from evalkit.core.trials import Reply, Spent
from evalkit.estimates.rates import mean_interval, rate_interval
from evalkit.estimates.repeats import pass_at_k, pass_hat_k
from evalkit.results.loading import ConfigSource, RunSource, load_runs, settle


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeUsage(Spent):
    grades: int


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
    """In dollars; None unless every trial that was paid for has a price."""
    cost_per_trial: float | None
    judge: JudgeUsage | None
    reworded: "Usage | None"
    """The trials that were asked in other words. They were paid for, but are not what the agent costs."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreStats:
    """One score, in its own units. Each case weighs the same."""

    measure: Measure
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


@dataclass(frozen=True, repr=False, eq=False)
class Stats:
    """Counts, rates and costs. Counts and rates are of the planned trials, never of follow-ups."""

    runs: Sequence[Run]
    panel: Panel
    """The runs, in the cases that are measured."""

    @classmethod
    def of(cls, runs: Sequence[Run], scores: dict[str, Score]) -> Self:
        """In the last run's cases. `scores` are those that the config and the flags declare."""
        lines = [
            (run.tally, replace(Measurements.of(run), declared=declared_for(run, scores))) for run in runs
        ]
        return cls(runs, Panel.of(runs[-1].tally, lines))

    def __repr__(self) -> str:
        return f"Stats({self.cases} cases, {self.passes}/{self.graded} passed, rate={self.rate})"

    @cached_property
    def outcome(self) -> Series:
        return self.panel.outcome.pooled()

    @property
    def cases(self) -> int:
        return len(self.panel.cases.ids)

    @property
    def passes(self) -> int:
        return int(self.panel.passes.sum())

    @property
    def fails(self) -> int:
        return int(self.panel.fails.sum())

    @property
    def errors(self) -> int:
        return int(self.panel.errors.sum())

    @property
    def graded(self) -> int:
        return self.passes + self.fails

    @property
    def rate(self) -> float | None:
        return self.outcome.mean

    @property
    def interval(self) -> Interval | None:
        """Where the rate would lie on other cases like these."""
        return rate_interval(self.outcome.by_case[self.outcome.known], self.graded) if self.graded else None

    @cached_property
    def pass_hat_k(self) -> tuple[float, ...]:
        """The chance that a case passes all of k trials, from k = 1."""
        return tuple(pass_hat_k(self.panel.passes.sum(0).tolist(), self.panel.fails.sum(0).tolist()))

    @cached_property
    def pass_at_k(self) -> tuple[float, ...]:
        """The chance that it passes at least one."""
        return tuple(pass_at_k(self.panel.passes.sum(0).tolist(), self.panel.fails.sum(0).tolist()))

    @property
    def ungraded(self) -> tuple[str, ...]:
        return self.panel.ids(~self.panel.answered.any(0))

    @property
    def kinds(self) -> tuple[KindRate, ...]:
        """In the suite's order; none where no case has a kind."""
        panel = self.panel
        return tuple(
            KindRate(
                kind=kind,
                cases=len(columns),
                passes=int(panel.passes[:, columns].sum()),
                fails=int(panel.fails[:, columns].sum()),
                errors=int(panel.errors[:, columns].sum()),
                rate=self.outcome[:, columns].mean,
            )
            for kind, columns in columns_by_kind(panel.cases.kinds).items()
        )

    @property
    def failures(self) -> dict[str, int]:
        """How often each reason failed a trial, commonest first."""
        trials = (trial for run in self._trimmed for trial in run.counted_trials if not trial.follow_up)
        return dict(Counter(t.reason or "failed" for t in trials if t.outcome == "fail").most_common())

    @cached_property
    def usage(self) -> Usage:
        return usage(self._trimmed)

    @cached_property
    def scores(self) -> dict[str, ScoreStats]:
        found = {}
        for name, (score, declared) in scores_of(self.panel).items():
            series = self.panel.score(name, score)
            means = series.by_case[series.known]
            found[name] = ScoreStats(
                measure=Measure(name, score),
                declared=declared,
                mean=series.mean,
                interval=mean_interval(means, score.range) if len(means) else None,
                cases=len(means),
                off_range=len(self.panel.values(name).value) - int(series.count.sum()),
            )
        return found

    @cached_property
    def _trimmed(self) -> list[Run]:
        """The runs without the trials of other cases, or of other versions of these."""
        wanted = (set(self.panel.ids(rows >= 0)) for rows in self.panel.rows)
        return [
            replace(run, trials=tuple(trial for trial in run.trials if trial.case in ids))
            for run, ids in zip(self.runs, wanted, strict=True)
        ]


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
    return Stats.of(runs, settled.scores)


def columns_by_kind(kinds: Sequence[str]) -> dict[str, list[int]]:
    """Each kind's cases, in the suite's order. Empty where no case has a kind."""
    columns: dict[str, list[int]] = {}
    for column, kind in enumerate(kinds):
        columns.setdefault(kind, []).append(column)
    return columns if any(columns) else {}


def scores_of(panel: Panel) -> dict[str, tuple[Score, bool]]:
    """Each score that the runs declare or have, with its declaration or a likely one, and which it is."""
    declared = {name: score for _, own in panel.lines for name, score in own.declared.items()}
    return {
        name: (declared.get(name) or likely_score(panel.values(name).value.tolist()), name in declared)
        for name in dict.fromkeys(chain(declared, panel.score_names))
    }


def usage(runs: Sequence[Run], *, reworded: bool = False) -> Usage:
    """Tokens, latency and cost of the trials that were asked as written, or else of the others."""
    priced = [(t, run.price) for run in runs for t in run.trials if (t.wording is not None) == reworded]
    trials = [trial for trial, _ in priced]
    replies = [trial.reply or Reply() for trial in trials]
    paid = [own for trial, price in priced if (own := costs_of(trial, price)).keys() - {"latency"}]
    cost = _sum_of_all([own.get("cost") for own in paid])
    # An error's latency is that of a refusal or a time-out, not the model's.
    latencies = sorted(t.latency for t in trials if t.latency is not None and t.outcome != "error")
    judged = [call for trial in trials for call in (*trial.judgements, *trial.judge_waste)]
    judge = JudgeUsage(
        grades=sum(len(trial.judgements) for trial in trials),
        input_tokens=_sum_of_known(call.input_tokens for call in judged),
        output_tokens=_sum_of_known(call.output_tokens for call in judged),
        cost=_sum_of_all([call.cost for call in judged]),
    )
    has_others = not reworded and len(trials) < sum(len(run.trials) for run in runs)
    return Usage(
        trials=len(trials),
        metered=sum((reply.input_tokens, reply.output_tokens) != (None, None) for reply in replies),
        input_tokens=_sum_of_known(reply.input_tokens for reply in replies),
        cached_tokens=_sum_of_known(reply.cached_tokens for reply in replies),
        output_tokens=_sum_of_known(reply.output_tokens for reply in replies),
        median_latency=median(latencies) if latencies else None,
        p95_latency=latencies[ceil(len(latencies) * 95 / 100) - 1] if latencies else None,
        cost=cost,
        cost_per_trial=cost and cost / len(paid),
        judge=judge if judged else None,
        reworded=usage(runs, reworded=True) if has_others else None,
    )


def _sum_of_known(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _sum_of_all(costs: Sequence[float | None]) -> float | None:
    """A cost that is partly unknown is unknown, since its known part would pass for the whole."""
    return fsum(filter(None, costs)) if costs and None not in costs else None
