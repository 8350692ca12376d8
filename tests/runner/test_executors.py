import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

from evalkit.core.errors import EvalkitError
from evalkit.results.run_file import read_run

AGENT = """
import os, pathlib, signal, uuid
mark = pathlib.Path(__file__).with_name("killed")
def answer(case):
    if case.id == "c7" and not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return [{"tool": "find_order", "args": {"id": 1}}, f"{os.getpid()} {uuid.uuid4()}"]
"""
"""Kills its own process the first time that it meets case c7."""


def test_a_process_pool_runs_the_agent_and_a_broken_one_leaves_a_run_to_resume(shop):
    shop.cases(10)
    shop.agent(AGENT)

    def run(**options):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return shop.run(executor=pool, concurrency=1, out="run.jsonl", **options)

    with pytest.raises(EvalkitError, match=r"takes no more work(.|\n)*7 graded trials"):
        run()
    resumed = run(resume=True)
    assert resumed.passes == 10
    assert str(os.getpid()) not in {trial.reply.text.split()[0] for trial in resumed.trials}


def test_waiting_for_a_worker_does_not_count_against_the_timeout(shop):
    shop.agent("import time\ndef answer(case): return time.sleep(0.1) or 'Hello'")
    with ThreadPoolExecutor(1) as pool:
        assert shop.run(executor=pool, trials=16, timeout=1, retries=0).errors == 0


def test_a_hung_agent_gives_its_worker_back(shop):
    shop.cases(2)
    shop.agent("import time\ndef answer(case): return time.sleep(600 * (case.id == 'c0')) or 'Hello'")
    with ThreadPoolExecutor(1) as pool:
        run = shop.run(executor=pool, timeout=1, retries=0)
    assert [trial.reason for trial in run.trials] == ["timed out", "no tool call"]


def test_a_dask_cluster_finishes_the_run_though_a_worker_is_killed(shop, cli):
    distributed = pytest.importorskip("distributed")
    shop.cases(10)
    shop.agent(AGENT)
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        result = cli("run", "--trials", 3, "--scheduler", cluster.scheduler_address, "--json")
        with distributed.Client(cluster, set_as_default=False) as client:
            cached_by_default = shop.run(trials=3, executor=client.get_executor())
    assert Path("killed").exists()
    for run in (read_run(Path(result.json["path"])), cached_by_default):
        assert (run.passes, len({trial.reply.text for trial in run.trials})) == (30, 30)


def test_scheduler_without_dask_says_what_to_install(shop, cli, server, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = cli("run", "--scheduler", f"tcp://127.0.0.1:{server.port}")
    assert result.code == 3
    assert "pip install distributed" in result.err


def test_waiting_for_a_worker_is_no_part_of_the_latency(shop):
    class Busy(ThreadPoolExecutor):
        def submit(self, function, *args):
            return super().submit(lambda: time.sleep(0.5) or function(*args))

    shop.agent("def answer(case): return 'Hello'")
    with Busy() as executor:
        trial = shop.trial(executor=executor)
    assert trial.reply.text == "Hello"
    assert trial.latency < 0.5
