"""What `evalkit run` costs beside a bare aiohttp loop: `python -m tests.benchmarks.runner`.

Both send the example project's requests to one loopback server, which takes 200 ms over each. Then both
send the requests of conversations of five steps: three turns, two of them with a tool loop.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from evalkit.core.config import load_config
from evalkit.project.starting import init
from evalkit.results.run_file import read_run
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run
from evalkit.runner.providers.endpoint import Endpoint
from evalkit.runner.running import run
from tests.benchmarks.measure import EVALKIT, cost_of, show, side_by_side
from tests.loopback import RIGHT, Says, Server

CALLS, MANY_CALLS, CONCURRENCY, LATENCY = 2_000, 20_000, 100, 0.2
CONVERSATIONS, STEPS = 40, 5

BARE_LOOP = """
import asyncio, json, sys
import aiohttp

async def main(url, calls, concurrency):
    bodies, numbers = json.load(open("bodies.json")), iter(range(calls))
    async def work():
        for number in numbers:
            async with session.post(url, json=bodies[number % len(bodies)]) as response:
                assert (await response.json())["choices"]
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(work() for _ in range(concurrency)))

asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
"""


def write_project(folder, server):
    """The example project's cases of one turn, pointed at the server. Returns its number of cases."""
    init(folder)
    example = load_config(folder / "evalkit.toml")
    lines = example.cases.read_text().splitlines()
    example.cases.write_text("\n".join(line for line in lines if "turns" not in json.loads(line)))
    settings = {key: str(getattr(example, key)) for key in ("cases", "system", "tools")}
    settings |= {"provider": "openai-chat", "model": "bench", "concurrency": CONCURRENCY}
    (folder / "bench.json").write_text(
        json.dumps(settings | {"base_url": f"{server.root}/v1", "api_key_env": ""})
    )
    config = load_config(folder / "bench.json")
    planned = prepare_run(config, RunOptions())
    endpoint = Endpoint(planned.model, planned.setup, config)
    (folder / "bodies.json").write_text(json.dumps([endpoint.request(case).body for case in planned.cases]))
    return len(planned.cases)


def write_conversations(folder, server):
    """Cases of five steps, and the bodies that evalkit sends for them."""
    turns = [
        {"input": "Hello, I have a question.", "expect": {"contains": "help"}},
        {"input": "Where is order A1001?", "expect": {"tool": "track_order", "contains": "help"}},
        {"input": "And order A1002?", "expect": {"tool": "track_order", "contains": "help"}},
    ]
    results = {"track_order": {"status": "shipped", "arrives": "2026-06-03"}}
    cases = ({"id": f"talk-{n}", "turns": turns, "tool_results": results} for n in range(CONVERSATIONS))
    (folder / "talks.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (folder / "talks.json").write_text(json.dumps({"extends": "bench.json", "cases": "talks.jsonl"}))
    bodies = []

    def respond(request):
        server.requests.clear()
        if len(bodies) < CONVERSATIONS * STEPS:
            bodies.append(request.body)
        asks = request.messages[-1]["role"] == "user" and "A100" in request.case
        return asyncio.sleep(LATENCY, Says(calls=[("track_order", "{}")]) if asks else Says("Glad to help."))

    server.respond = respond
    assert run(folder / "talks.json", trials=1, out=folder / "first.jsonl", progress=False).rate == 1
    (folder / "bodies.json").write_text(json.dumps(bodies))


def main():
    with Server() as server, tempfile.TemporaryDirectory() as name:

        def respond(request):
            server.requests.clear()
            return asyncio.sleep(LATENCY, RIGHT)

        server.respond, folder = respond, Path(name)
        cases = write_project(folder, server)
        ours = [*EVALKIT, "run", "--config", "bench.json", "--trials"]
        bare = [sys.executable, "-c", BARE_LOOP, f"{server.root}/v1/chat/completions", CALLS, CONCURRENCY]
        where = {"cwd": folder, "env": {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}}
        costs = side_by_side({"bare": bare, "evalkit": [*ours, CALLS // cases]}, **where)
        costs["many"] = cost_of([*ours, MANY_CALLS // cases], **where)
        graded = {one.passes + one.fails for one in map(read_run, folder.glob("runs/*/*.jsonl"))}
        write_conversations(folder, server)
        talks = [*EVALKIT, "run", "--config", "talks.json", "--trials", CALLS // STEPS // CONVERSATIONS]
        bare_talks, our_talks = side_by_side({"bare": bare, "evalkit": talks}, **where).values()
    assert graded == {CALLS, MANY_CALLS}, graded
    for label, cost in zip(
        ("bare loop", "evalkit run", f"{MANY_CALLS:,} calls"), costs.values(), strict=True
    ):
        print(f"{label:<14} {cost.wall:6.2f} s wall {cost.cpu:6.2f} s CPU {cost.megabytes:5.0f} MB")
    bare, few, many = costs.values()
    return all(
        [
            show(f"{CALLS:,} calls: wall time, over the bare loop's", few.wall / bare.wall, 1.25),
            show(f"{CALLS:,} calls: CPU time, over the bare loop's", few.cpu / bare.cpu, 1.6),
            show(f"{CALLS:,} calls: memory", few.megabytes, 120, " MB"),
            show(
                f"{MANY_CALLS:,} calls: CPU time a call, over that at {CALLS:,}",
                (many.cpu / MANY_CALLS) / (few.cpu / CALLS),
                1,
            ),
            show(f"{MANY_CALLS:,} calls: memory", many.megabytes, 200, " MB"),
            show("Conversations: CPU time, over the bare loop's", our_talks.cpu / bare_talks.cpu, 2),
        ]
    )


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
