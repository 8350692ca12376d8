"""The gate on public results of real models: `python -m tests.benchmarks.public_results FOLDER`.

FOLDER holds `politeness.csv`, a trials table of one model's answers under several tones of the question.
No tone is worse than another, so a fail is a false alarm.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit.estimates.edits import Counts, Scales, Side


def polite_pairs(path, cases, trials, runs, rng):
    """The evidence on random pairs of one model's tones, over random subsets of cases and trials."""
    table = pd.read_csv(path).query("outcome != 'error'").assign(passed=lambda rows: rows.outcome == "pass")
    table = table[table.groupby(["model", "run", "case"]).cumcount() < trials]
    kinds = table.groupby("case").kind.first()
    counts = table.groupby(["model", "run", "case"]).passed.agg(["sum", "size"])
    for _ in range(runs):
        own = counts.loc[rng.choice(table.model.unique())]
        chosen = rng.choice(kinds.index, cases, replace=False)
        change, base = (
            Side.of(Counts.of(*own.loc[tone].reindex(chosen, fill_value=0).to_numpy().T))
            for tone in rng.choice(own.index.unique("run"), 2, replace=False)
        )
        yield Scales(kinds[chosen].tolist()).weigh(change, base)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    print("| Cases | Trials | Fail, % | Called better, % |\n|--:|--:|--:|--:|")
    for cases in (20, 40, 100):
        for trials in (1, 5):
            found = list(polite_pairs(args.folder / "politeness.csv", cases, trials, args.runs, rng))
            fails, better = 100 * np.mean([(one.fails, one.direction == "better") for one in found], axis=0)
            print(f"| {cases} | {trials} | {fails:.1f} | {better:.1f} |", flush=True)


if __name__ == "__main__":
    main()
