"""The real gate on simulated trials: its own rounds and rules, with no provider and no files."""

from collections import Counter
from dataclasses import replace

import numpy as np

from evalkit.core.runs import Base, Setup
from evalkit.core.trials import Trial
from evalkit.gating.options import GateOptions
from evalkit.gating.rounds import Rounds
from tests.builders import judge, run_of


def results_of(ids, passes, trials):
    """As `run_of` takes them."""
    return {case: "P" * n + "F" * (trials - n) for case, n in zip(ids, passes, strict=True)}


def played(method, history, config, draw, draw_base=None):
    """The verdict and its calls, by a method of `plan`. `draw(counts, reworded=False)` gives the passes."""
    night, day = history.nights[-1], len(history.nights)
    ids = night.cases.ids
    if method in ("band", "evidence"):
        results = results_of(ids, draw(np.full(len(ids), config.trials)), config.trials)
        run = run_of(results, day=day, critical=night.critical)
        return judge(run, history, config.thresholds, method=method), len(run.trials)

    base = Base(ref="main", model=night.model, setup=Setup(provider="python")) if method == "base" else None
    rounds = Rounds(history, config, GateOptions(base=base and base.ref))
    blank = run_of(
        dict.fromkeys(ids, ""), day=day, critical=night.critical, wordings=config.wordings, base=base
    )
    run, sides = rounds.planned(blank), ([], [])
    wanted, follow_up = {(0, False): run.planned, (1, False): rounds.first_pairs(run) if base else {}}, False
    while wanted:
        for (side, reworded), counts in sorted(wanted.items()):
            if counts:
                passes = (draw, draw_base)[side](np.array([counts.get(c, 0) for c in ids]), reworded=reworded)
                how = {
                    "follow_up": follow_up,
                    "on_base": bool(side),
                    "wording": "Hi. {{ input }}" * reworded or None,
                }
                _add(sides[side], counts, dict(zip(ids, passes, strict=True)), how)
        run = replace(run, trials=tuple(sides[0]), base=base and replace(base, trials=tuple(sides[1])))
        wanted, follow_up = {}, True
        for one in rounds.next_draws(run):
            wanted.setdefault((one.side, one.reworded), Counter())[one.case.id] += 1
    return judge(run, history, config.thresholds), sum(map(len, sides))


def _add(trials, counts, passes, how):
    had = Counter(trial.case for trial in trials)
    trials += [
        Trial(case=case, index=had[case] + place, outcome="pass" if place < passes[case] else "fail", **how)
        for case, times in counts.items()
        for place in range(times)
    ]
