"""Times whole processes side by side, and prints each figure beside its target."""

import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

EVALKIT = [str(Path(sys.executable).with_name("evalkit"))]

# A child starts with its parent's peak memory, so a bare interpreter stands between us and the command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss
with open(sys.argv[1], "w") as file:
    print(os.waitstatus_to_exitcode(status), *figures, file=file)
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float


def cost_of(command, *, cwd=None, env=None, exits=(0,)):
    """Seconds and peak memory of one process, with the children that it waited for."""
    with tempfile.NamedTemporaryFile("r") as figures:
        launcher = [sys.executable, "-IS", "-c", _LAUNCHER, figures.name, *map(str, command)]
        done = subprocess.run(
            launcher, cwd=cwd, env=os.environ | (env or {}), capture_output=True, check=True
        )
        code, wall, cpu, peak = map(float, figures.read().split())
    if code not in exits:
        raise RuntimeError(f"{command} exited {code:g}: {done.stderr.decode()}")
    return Cost(wall, cpu, peak / (1024**2 if sys.platform == "darwin" else 1024))


def side_by_side(commands, *, repeats=5, **options):
    """The median cost of each named command. They take turns, so that a busy minute falls on all alike."""
    rounds = [
        {name: cost_of(command, **options) for name, command in commands.items()} for _ in range(repeats)
    ]
    return {
        name: Cost(
            *(statistics.median(vars(costs[name])[part] for costs in rounds) for part in Cost.__annotations__)
        )
        for name in commands
    }


def show(what, measured, at_most, unit=""):
    """Print a figure beside its target, and return whether it is met."""
    met = measured <= at_most
    print(f"{what:<62} {measured:>8.2f}{unit:<3} target {at_most:g}{unit:<3} {'met' if met else 'MISSED'}")
    return met
