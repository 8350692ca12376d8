"""Each case's scores and mean costs: what a night keeps of them, and what every comparison reads."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from math import fsum
from typing import Self

from evalkit.core.runs import Price, Run
from evalkit.core.scores import CostName, Score, is_measurement, likely_score
from evalkit.core.trials import Trial

# Significant digits that a history keeps.
SCORE_DIGITS = 6
COST_DIGITS = 4

ScoreColumn = tuple[tuple[float, ...], ...]
CostColumn = tuple[float | None, ...]


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Measurements:
    """Columns with one row a case, in the order of the `Tally` that they go with."""

    scores: dict[str, ScoreColumn] = field(default_factory=dict, hash=False)
    """Each trial's value, in its own units and whether or not it is in range."""
    costs: dict[CostName, CostColumn] = field(default_factory=dict, hash=False)
    """The mean for a trial; None where no trial measured it."""
    declared: dict[str, Score] = field(default_factory=dict, hash=False)
    """The declarations in force, by which a changed scale is told."""
    price: Price | None = None
    """That of the tokens, where `cost` comes from them alone."""

    def __post_init__(self) -> None:
        if len({len(column) for column in (*self.scores.values(), *self.costs.values())}) > 1:
            raise ValueError("each list should have one item for each case")

    def __repr__(self) -> str:
        return f"Measurements(scores={list(self.scores)}, costs={list(self.costs)})"

    @classmethod
    def of(cls, run: Run, *, follow_ups: bool = False) -> Self:
        """Of the planned trials. Follow-ups favour cases that look worse, so they would bias a mean."""
        scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        costs: dict[CostName, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for trial in answered(run, follow_ups=follow_ups):
            for name, value in trial.scores.items():
                if is_measurement(value):
                    scores[name][trial.case].append(value)
            for cost, value in costs_of(trial, run.price).items():
                costs[cost][trial.case].append(value)
        ids = [case.id for case in run.cases]
        priced = (
            run.price and "cost" in costs and all(not t.reply or t.reply.cost is None for t in run.trials)
        )
        return cls(
            scores={name: tuple(tuple(own.get(case, ())) for case in ids) for name, own in scores.items()},
            costs={name: tuple(mean_of(own.get(case, ())) for case in ids) for name, own in costs.items()},
            declared=run.scores,
            price=run.price if priced else None,
        )

    @classmethod
    def for_night(cls, run: Run, declared: dict[str, Score]) -> Self:
        """Rounded, to keep a history small. `declared` are the config's scores."""
        exact = cls.of(run)
        return cls(
            scores={
                name: tuple(tuple(_rounded(value, SCORE_DIGITS) for value in values) for values in column)
                for name, column in exact.scores.items()
            },
            costs={
                name: tuple(mean and _rounded(mean, COST_DIGITS) for mean in column)
                for name, column in exact.costs.items()
            },
            declared=declared_for(run, declared),
            price=exact.price,
        )

    def priced_at(self, price: Price | None) -> Self:
        """With `cost` at this price, so that a new price is not taken for a change in the agent."""
        if price is None or self.price in (None, price) or not (old := self.costs.get("cost")):
            return self
        costs = dict(self.costs)
        del costs["cost"]
        if {price.cached_input, price.cache_write} <= {None, price.input}:  # a night keeps no cache counts
            blank = (None,) * len(old)
            rows = zip(old, costs.get("input_tokens", blank), costs.get("output_tokens", blank), strict=True)
            costs["cost"] = tuple(None if was is None else price_of(price, *tokens) for was, *tokens in rows)
        return replace(self, costs=costs, price=price)

    def in_rows(self, rows: Sequence[int | None]) -> Self:
        """These rows in this order, with nothing measured where a row is None."""
        return replace(
            self,
            scores={
                name: tuple([() if row is None else column[row] for row in rows])
                for name, column in self.scores.items()
            },
            costs={
                name: tuple([None if row is None else column[row] for row in rows])
                for name, column in self.costs.items()
            },
        )

    def other_scale(self, name: str, score: Score) -> Score | None:
        """Its own scale for the score, if it declared another one or its values are mostly off this one."""
        if own := self.declared.get(name):
            return None if (own.worst, own.best) == (score.worst, score.best) else own
        values = Counter(chain.from_iterable(self.scores.get(name, ())))
        admitted = sum(times for value, times in values.items() if score.admits(value))
        return likely_score(values) if 2 * admitted < values.total() else None


def declared_for(run: Run, settings: dict[str, Score]) -> dict[str, Score]:
    """The scores that gate this run: its own declarations, under those of the config and the flags."""
    return run.scores | settings


def answered(run: Run, *, follow_ups: bool = False) -> list[Trial]:
    """The trials whose scores and costs count. An error's latency is a time-out's, not the model's."""
    return [t for t in run.counted_trials if t.outcome != "error" and (follow_ups or not t.follow_up)]


def costs_of(trial: Trial, price: Price | None) -> dict[CostName, float]:
    """The agent's costs that this trial measured. The judge's are on its `judgements`."""
    costs: dict[CostName, float | None] = {"cost": None, "latency": trial.latency}
    if reply := trial.reply:
        costs |= {
            "cost": reply.cost,
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
        }
        if reply.cost is None and price and (reply.input_tokens, reply.output_tokens) != (None, None):
            cache = reply.cached_tokens, reply.cache_write_tokens
            costs["cost"] = price_of(price, reply.input_tokens, reply.output_tokens, *cache)
    return {name: round(v, 15) for name, v in costs.items() if v is not None and v >= 0 and is_measurement(v)}


def price_of(
    price: Price,
    input_tokens: float | None,
    output_tokens: float | None,
    cached_tokens: float | None = None,
    cache_write_tokens: float | None = None,
) -> float:
    """Dollars. The input tokens include those that were read from a cache, and those written to one."""
    fresh, dollars = input_tokens or 0, (output_tokens or 0) * price.output
    for tokens, own in ((cached_tokens, price.cached_input), (cache_write_tokens, price.cache_write)):
        tokens = min(tokens or 0, fresh)
        fresh, dollars = fresh - tokens, dollars + tokens * (price.input if own is None else own)
    return (dollars + fresh * price.input) / 1e6


def mean_of(values: Iterable[float | None]) -> float | None:
    """The mean of those that are known."""
    known = [value for value in values if value is not None]
    try:
        return fsum(known) / len(known) if known else None
    except OverflowError:
        return fsum(value / len(known) for value in known)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
