"""How long `check --base` takes to set up a large base, and then at one second a call.

Run it with `python -m tests.benchmarks.base`. It needs 3 GB in the temporary folder.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import evalkit
from evalkit.core.config import load_config
from evalkit.runner.base_drawing import open_sides
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run
from tests.benchmarks.measure import EVALKIT, cost_of, show
from tests.repositories import commit, write

CASES, CONCURRENCY = 40, 16
FILES, SHARED_FILES, SHARED_BYTES = 20_000, 1_000, 1 << 30
CONFIG = 'provider = "python"\nmodel = "m-1"\ntarget = "agent:answer"\ncases = "cases.jsonl"\n'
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


def suite(settings=""):
    cases = ({"id": str(n), "input": "Well?", "expect": {"contains": "yes"}} for n in range(CASES))
    return {"evalkit.toml": CONFIG + settings, "cases.jsonl": "\n".join(map(json.dumps, cases))}


def setting_up(repeats=3):
    """The wall time until the base's agent is ready, over that of a `git archive` and a `cp` of the same."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        code = {f"src/part{n % 400}/file{n}.txt": f"Line {n}.\n" * 300 for n in range(FILES)}
        commit(folder, code | suite('share = ["index"]') | agent("0", 1) | {".gitignore": "index/\n"})
        write(folder, agent("0", 0.9))
        (folder / "index").mkdir()
        for number in range(SHARED_FILES):
            (folder / "index" / str(number)).write_bytes(os.urandom(SHARED_BYTES // SHARED_FILES))
        config, options = load_config(folder / "evalkit.toml"), RunOptions(progress=False)
        run, ours, bare = prepare_run(config, options), [], []
        for _ in range(repeats):
            os.sync()
            began = perf_counter()
            with open_sides(run, "main", config, options, lambda _: set()):
                ours.append(perf_counter() - began)
            os.sync()
            with TemporaryDirectory() as copy:
                began = perf_counter()
                command = 'git archive main | tar -x -C "$0" && cp -a index "$0"'
                subprocess.run(["sh", "-c", command, copy], cwd=folder, check=True)
                bare.append(perf_counter() - began)
    print(f"Setting up the base took {median(ours):.2f} s, and `git archive` with `cp` {median(bare):.2f} s.")
    return median(ours) / median(bare)


def slowdown(wait, kept):
    """The wall time of the whole command, over that of its calls with every slot always busy."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        commit(folder, suite() | agent(wait, 1))
        write(folder, agent(wait, kept))
        command = [*EVALKIT, "check", "--base", "main", "--seed", "timed", "--out", "run.jsonl"]
        cost = cost_of(command, cwd=folder, exits=(0, 1))
        run = evalkit.load_run(folder / "run.jsonl")
    return cost.wall / (len(run.trials + run.base.trials) / CONCURRENCY)


if __name__ == "__main__":
    met = [
        show("setting up a large base, over `git archive` and `cp`", setting_up(), 1.5, "×"),
        show("check --base, unchanged: wall time over calls ÷ concurrency", slowdown(STEADY, 1), 1.5, "×"),
        show("  with every case 10% worse", slowdown(STEADY, 0.9), 1.5, "×"),
    ]
    print(f"  unchanged, with calls that vary by half about their second: {slowdown(VARIED, 1):.2f}×")
    sys.exit(not all(met))
