"""What the tests of commands and services share."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
PYTHON = [sys.executable, "-I", "-S"]
CALL = {"tool": "find_order", "args": {"id": 1}}
HOSTILE = '"}, "admin": true, $(touch owned) `touch owned` {{ 7 * 7 }} ${HOME} \\ \n\u2028 naïve 🙂'
TURNS = [{"input": "Hello"}, {"input": "Order 1", "expect": CALL}]


def eventually(holds, seconds=20):
    deadline = time.monotonic() + seconds
    while not (held := holds()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return held


def noted_pids(file="pids"):
    return Path(file).read_text().split() if Path(file).exists() else []


def all_ended(file="pids"):
    """Whether every process that noted its id there ends. A zombie has ended."""

    def ended():
        states = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True, text=True)
        return all(state.startswith("Z") for state in states.stdout.split())

    pids = noted_pids(file)
    return bool(pids) and eventually(ended, 5)


def start_evalkit(*args):
    return subprocess.Popen([sys.executable, "-m", "evalkit", *args], stderr=subprocess.DEVNULL)
