"""The cost of `evalkit gate` on four scores, and on a year of a large suite whose nights keep their costs."""

import random
import sys
import tempfile
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from evalkit.core.measurements import Measurements
from evalkit.core.scores import COSTS, Score
from evalkit.results import history_file
from evalkit.results.run_file import write_run
from tests.benchmarks.measure import EVALKIT, show, side_by_side
from tests.builders import history_of
from tests.scored import scored_run

SCORES = dict.fromkeys(("groundedness", "relevance", "coherence", "similarity"), Score(range=(1, 5)))


def write_project(folder, cases, nights, scores):
    dice = random.Random(0)
    usual = {f"kind{row % 20}-{row:05}": dice.gauss(4, 1) for row in range(cases)}

    def rating(case):
        return float(min(max(round(dice.gauss(usual[case], 0.8)), 1), 5))

    values = {case: [{name: rating(case) for name in scores} for _ in range(5)] for case in usual}
    run = scored_run(values, outcome="pass", costs=lambda _: (0.5, 0.5), day=nights, scores=scores)
    run = write_run(run, folder / "run.jsonl")
    (night,) = history_of(run).nights
    for age in range(1, nights + 1):
        kept = Measurements(
            scores={name: tuple(tuple(rating(case) for _ in range(5)) for case in usual) for name in scores},
            costs={name: tuple(round(dice.random(), 4) for _ in usual) for name in COSTS},
            declared=scores,
        )
        older = replace(night, run=f"night-{age}", time=run.time - timedelta(days=age), measurements=kept)
        history_file.append(folder / "history.jsonl", [older])
    return [*EVALKIT, "gate", run.path, "--history", folder / "history.jsonl"]


def main():
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "small": write_project(Path(folder, "small"), 400, 30, SCORES),
            "large": write_project(Path(folder, "large"), 4000, 30, SCORES),
            "costs": write_project(Path(folder, "costs"), 5000, 365, {}),
        }
        costs = side_by_side(commands, repeats=1, cwd=folder, exits=(0, 1))
    small, large, year = costs.values()
    met = [
        show("gate, four scores, 400 cases and 30 nights: CPU", small.cpu, 5, "s"),
        show("gate, four scores, 400 cases and 30 nights: memory", small.megabytes, 300, "MB"),
        show("ten times the cases", large.cpu / small.cpu, 12, "x"),
        show("gate, four costs, 5,000 cases and 365 nights: CPU", year.cpu, 3, "s"),
        show("gate, four costs, 5,000 cases and 365 nights: memory", year.megabytes, 400, "MB"),
    ]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
