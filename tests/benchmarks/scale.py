"""The cost of `evalkit gate` on a year of a large suite, and on a tenth of that."""

import random
import sys
import tempfile
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from evalkit.results import history_file
from evalkit.results.run_file import write_run
from tests.benchmarks.measure import EVALKIT, show, side_by_side
from tests.builders import history_of, run_of

TRIALS = 5


def write_project(folder, cases, nights):
    """A run and a history. The suite churns as real ones do: each night, one case is edited."""
    dice = random.Random(0)
    rates = {f"kind{row % 20}-{row:05}": dice.betavariate(2, 0.25) for row in range(cases)}

    def passes():
        return tuple(sum(dice.random() < rate for _ in range(TRIALS)) for rate in rates.values())

    results = {case: "P" * won + "F" * (TRIALS - won) for case, won in zip(rates, passes(), strict=True)}
    run = write_run(run_of(results, day=nights), folder / "run.jsonl")
    (night,) = history_of(run).nights
    fingerprints = list(night.cases.fingerprints)
    for age in range(1, nights + 1):
        fingerprints[dice.randrange(cases)] = f"{dice.getrandbits(40):010x}"
        won = passes()
        counts = replace(
            night.cases, fingerprints=tuple(fingerprints), passes=won, fails=tuple(TRIALS - n for n in won)
        )
        older = replace(night, run=f"day-{nights - age}", time=run.time - timedelta(days=age), cases=counts)
        history_file.append(folder / "history.jsonl", [older])
    return [*EVALKIT, "gate", run.path, "--history", folder / "history.jsonl"]


def main():
    with tempfile.TemporaryDirectory() as folder:
        large = write_project(Path(folder, "large"), 5000, 365)
        commands = {
            "large": large,
            "band": [*large, "--method", "band"],
            "fewer cases": write_project(Path(folder, "narrow"), 500, 365),
            "fewer nights": write_project(Path(folder, "short"), 5000, 37),
        }
        costs = side_by_side(commands, repeats=3, cwd=folder, exits=(0, 1))
    gate, band = costs["large"], costs["band"]
    met = [
        show("gate, 5,000 cases and 365 nights: time", gate.wall, 3, "s"),
        show("gate, 5,000 cases and 365 nights: memory", gate.megabytes, 400, "MB"),
        show("ten times the cases", gate.cpu / costs["fewer cases"].cpu, 12, "x"),
        show("ten times the nights", gate.cpu / costs["fewer nights"].cpu, 12, "x"),
    ]
    print(f"With --method band: {band.wall:.2f} s, {band.megabytes:.0f} MB.")
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
