"""Runs with scores and costs, from a few numbers."""

from dataclasses import replace

from evalkit.core.trials import Reply, Trial
from tests.builders import run_of, spread


def scored_run(values, *, name="tone", outcome=None, costs=None, **fields):
    """A finished run from `{"refund-01": [5, 4, None]}`. A value may be a dict of several scores.

    `costs` gives each trial's `cost` and `latency` from its case's id.
    """
    trials = []
    for case, own in values.items():
        for index, value in enumerate(own):
            scores = value if isinstance(value, dict) else {} if value is None else {name: value}
            cost, latency = costs(case) if costs else (None, None)
            reply = None if cost is None else Reply(cost=cost)
            trial = Trial(
                case=case, index=index, outcome=outcome, scores=scores, reply=reply, latency=latency
            )
            trials.append(trial)
    return replace(run_of(dict.fromkeys(values, ""), **fields), trials=tuple(trials))


def ratings(rng, *, trials=5, fallen=(), to=4):
    """20 cases in four kinds, nearly always rated 5. Those whose id starts with one of `fallen` get `to`."""
    ids = [f"{kind}-{row}" for kind in ("refunds", "orders", "returns", "chat") for row in range(5)]
    return {
        case: [
            to if case.startswith(fallen) else rng.choices([5, 4, 1], [96, 3, 1])[0] for _ in range(trials)
        ]
        for case in ids
    }


def priced(day, price, tokens=1000, **fields):
    """A run that always passes, and whose cost comes from its tokens."""
    run = run_of(spread(100, cases=20), day=day, price=price, **fields)
    reply = Reply(input_tokens=tokens, output_tokens=tokens // 10)
    return replace(run, trials=tuple(replace(trial, reply=reply) for trial in run.trials))
