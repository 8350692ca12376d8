"""How long `check --base` takes at one second a call: `python -m tests.benchmarks.base`."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import evalkit
from tests.benchmarks.measure import EVALKIT, cost_of, show
from tests.repositories import commit, write

CASES, CONCURRENCY = 40, 16
AGENT = """
import random, time
def answer(case, context):
    dice = random.Random(f"{__file__.count('evalkit-base')} {case.id} {context.trial}")
    time.sleep(WAIT)
    rate = (1, 1, 1, 0.95, 0.9, 0.6)[int(case.id) % 6] * KEPT
    return "yes" if dice.random() < rate else "no"
"""
STEADY, VARIED = "1", "dice.lognormvariate(-0.125, 0.5)"
"""Both average one second."""


def agent(wait, kept):
    return {"agent.py": AGENT.replace("WAIT", wait).replace("KEPT", str(kept))}


def slowdown(wait, kept):
    """The wall time of the whole command, over that of its calls with every slot always busy."""
    cases = ({"id": str(n), "input": "Well?", "expect": {"contains": "yes"}} for n in range(CASES))
    config = 'provider = "python"\nmodel = "m-1"\ntarget = "agent:answer"\ncases = "cases.jsonl"\n'
    with TemporaryDirectory() as name:
        folder = Path(name)
        files = {"evalkit.toml": config, "cases.jsonl": "\n".join(map(json.dumps, cases))}
        commit(folder, files | agent(wait, 1))
        write(folder, agent(wait, kept))
        command = [*EVALKIT, "check", "--base", "main", "--seed", "timed", "--out", "run.jsonl"]
        cost = cost_of(command, cwd=folder, exits=(0, 1))
        run = evalkit.load_run(folder / "run.jsonl")
    return cost.wall / (len(run.trials + run.base.trials) / CONCURRENCY)


if __name__ == "__main__":
    met = [
        show("check --base, unchanged: wall time over calls ÷ concurrency", slowdown(STEADY, 1), 1.5, "×"),
        show("  with every case 10% worse", slowdown(STEADY, 0.9), 1.5, "×"),
    ]
    print(f"  unchanged, with calls that vary by half about their second: {slowdown(VARIED, 1):.2f}×")
    sys.exit(not all(met))
