"""The cost of `evalkit --help` and of a small gate, beside a process that only imports their libraries."""

import sys
import tempfile
from pathlib import Path

import evalkit
from tests.benchmarks.measure import EVALKIT, show, side_by_side

BARE = "import typer, rich, pydantic\nclass Model(pydantic.BaseModel):\n    rate: float"


def main():
    with tempfile.TemporaryDirectory() as folder:
        evalkit.init(folder)
        config = Path(folder, "evalkit.toml")
        evalkit.baseline(config, runs=30, progress=False)
        run = evalkit.run(config, progress=False)
        commands = {
            "bare": [sys.executable, "-c", BARE],
            "evalkit --help": [*EVALKIT, "--help"],
            "evalkit gate, 40 cases and 30 nights": [*EVALKIT, "gate", run.path],
        }
        costs = side_by_side(commands, repeats=21, cwd=folder, exits=(0, 1))
    bare = costs.pop("bare")
    print(f"Importing typer, rich and pydantic, and defining one model: {bare.cpu:.3f} s of CPU")
    quick, gate = costs.values()
    print(f"evalkit gate, 40 cases and 30 nights: {gate.cpu:.3f} s of CPU")
    return not show(f"evalkit --help: {quick.cpu:.3f} s of CPU", quick.cpu / bare.cpu, 1.5, "x")


if __name__ == "__main__":
    sys.exit(main())
