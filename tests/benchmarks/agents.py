"""What `http` and `command` cost beside a bare loop: `python -m tests.benchmarks.agents`.

Both sides send the example's cases to the same agent, which takes 200 ms over each. Start-up is included.
"""

import asyncio
import json
import shutil
import sys
import tempfile
from pathlib import Path

from aiohttp import web

from evalkit.core.config import load_config
from evalkit.results.run_file import read_run
from evalkit.runner.connecting import agent_for
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run
from tests.benchmarks.measure import EVALKIT, show, side_by_side
from tests.benchmarks.runner import BARE_LOOP, CALLS, CONCURRENCY, LATENCY, write_project
from tests.loopback import Server

PROCESSES, AT_ONCE = {"sh": 400, "node": 160}, 16
REPLY = {"text": "Done.", "calls": [{"tool": "track_order", "args": {"order_id": "A1102"}}], "choices": [1]}
COMMANDS = {
    "sh": ["sh", "-c", f"cat > /dev/null; sleep {LATENCY}; echo '{json.dumps(REPLY)}'"],
    "node": [
        "node",
        "-e",
        f"JSON.parse(fs.readFileSync(0)); setTimeout(console.log, {LATENCY * 1000}, '{json.dumps(REPLY)}')",
    ],
}

BARE_PROCESSES = """
import asyncio, json, sys

async def main(calls, concurrency, words):
    bodies, numbers = json.load(open("bodies.json")), iter(range(calls))
    async def work():
        for number in numbers:
            # A session each, as evalkit gives them, since Linux shares a busy CPU out by session.
            where = {"stdin": -1, "stdout": -1, "stderr": -1, "start_new_session": True}
            process = await asyncio.create_subprocess_exec(*words, **where)
            output, _ = await process.communicate(json.dumps(bodies[number % len(bodies)]).encode())
            assert json.loads(output)["text"]
    await asyncio.gather(*(work() for _ in range(concurrency)))

asyncio.run(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
"""


def compare(folder, label, settings, bare, calls, target):
    (folder / "agent.json").write_text(json.dumps({"extends": "bench.json", "model": label} | settings))
    config = load_config(folder / "agent.json")
    planned = prepare_run(config, RunOptions())
    agent = agent_for(planned, config, RunOptions())
    (folder / "bodies.json").write_text(json.dumps([agent.request(case) for case in planned.cases]))
    ours = [*EVALKIT, "run", "--config", "agent.json", "--trials", calls // len(planned.cases)]
    where = {"cwd": folder, "env": {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}}
    costs = side_by_side({"bare": [sys.executable, "-c", *bare], "evalkit": ours}, repeats=3, **where)
    runs = map(read_run, folder.glob(f"runs/{label}/*.jsonl"))
    assert {sum(bool(trial.reply) for trial in run.trials) for run in runs} == {calls}
    for name, cost in costs.items():
        print(f"{label:<5} {name:<8} {cost.wall:6.2f} s wall {cost.cpu:6.2f} s CPU")
    ratio = costs["evalkit"].wall / costs["bare"].wall
    return show(f"{label}, {calls:,} calls: wall time, over the bare loop's", ratio, target)


def main():
    with Server() as server, tempfile.TemporaryDirectory() as name:

        def respond(request):
            server.requests.clear()
            return asyncio.sleep(LATENCY, web.json_response(REPLY))

        server.respond, folder, url = respond, Path(name), f"{server.root}/chat"
        write_project(folder, server)
        bare = [BARE_LOOP, url, CALLS, CONCURRENCY]
        met = [compare(folder, "http", {"provider": "http", "url": url}, bare, CALLS, 1.15)]
        for label, words in COMMANDS.items():
            if not shutil.which(words[0]):
                print(f"{label} is not installed, and is skipped.")
                continue
            settings = {"provider": "command", "command": words, "concurrency": AT_ONCE}
            bare = [BARE_PROCESSES, PROCESSES[label], AT_ONCE, *words]
            met.append(compare(folder, label, settings, bare, PROCESSES[label], 1.25))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
