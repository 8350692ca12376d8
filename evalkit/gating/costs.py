"""A run's dollars, seconds and tokens beside its control's, and the budgets that hold them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from evalkit.core.errors import EvalkitError
from evalkit.core.measurements import answered, costs_of
from evalkit.core.plaintext import clip, sentence
from evalkit.core.scores import COSTS, CostName
from evalkit.estimates.costs import compare_costs
from evalkit.gating.control import Control
from evalkit.gating.reasons import Reason, Rule
from evalkit.gating.results import CostResult


def cost_results(control: Control) -> dict[CostName, CostResult]:
    """Each cost that the run measured. A budget on any other is refused."""
    run, ours, theirs, results = control.run, control.planned, control.panel, {}
    models = {control.base.model} if control.base else {night.model for night in control.nights}
    price = ours.lines[0][1].price if models == {run.model} else None

    @cache
    def by_case() -> dict[str, list[dict[CostName, float]]]:
        costs = defaultdict(list)
        for trial in answered(run):
            costs[trial.case].append(costs_of(trial, run.price))
        return costs

    def of_trials(name: CostName, row: int) -> Sequence[float]:
        return [costs[name] for costs in by_case()[run.cases[row].id] if name in costs]

    for name in COSTS:
        now, budget = ours.cost(name), control.limits.budgets.get(name)
        if now.mean is None:
            if budget is not None and ours.answered.any():
                raise unmeasured_budget(name, run.model)
            continue
        before = theirs.cost(name, price)
        unmeasured = int((ours.answered.any(0) & ~now.known).sum())
        results[name] = CostResult(name=name, mean=now.mean, budget=budget, unmeasured=unmeasured)
        change = compare_costs(
            before.cells,
            now.by_case,
            is_latency=name == "latency",
            shared_minutes=control.is_live,
            recording=control.options.record,
            trials_of=partial(of_trials, name),
        )
        if change:
            excused = change.since is not None and not (control.base or control.options.record)
            results[name] = replace(
                results[name],
                mean=change.mean,
                baseline_mean=change.baseline_mean,
                cases=change.cases,
                uncompared=int((theirs.answered.any(0) & now.known & ~before.known).sum()),
                judged=change.nights >= control.least_runs,
                clear_rise=change.clear_rise,
                since=control.nights[change.since or 0] if excused else None,
            )
    return results


def budget_reasons(costs: Mapping[CostName, CostResult]) -> Iterator[Reason]:
    for cost in costs.values():
        if cost.failed:
            yield Reason(
                Rule.BUDGET,
                f"the rise in {cost.measure.label} is over its budget",
                sentence(f"{cost.move.clause}, over its {cost.budget_text}"),
                "Bring it back down or, if the rise is worth paying for, raise the budget.",
            )


def unmeasured_budget(name: CostName, model: str) -> EvalkitError:
    cures = {
        "cost": f"Add '{clip(model)}' to the config's `prices`, or give each reply or row a `cost`",
        "latency": "Give each row a `latency`",
    }
    cure = cures.get(name, f"Have the agent return a `Reply` with `{name}`, or give each row that column")
    return EvalkitError(
        f"there is a budget on {name}, which this run did not measure. {cure}, or drop the budget."
    )
