import asyncio
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from evalkit.core.config import load_config
from evalkit.core.errors import EvalkitError
from evalkit.results.run_file import read_run
from evalkit.runner.drawing import draw_run
from evalkit.runner.ledger import Draw
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run
from tests.loopback import RIGHT, TOOL, WRONG, fault

EVALKIT = Path(sys.executable).with_name("evalkit")


def stop_early(shop, server, **options):
    server.plays(RIGHT, fault(401))
    with pytest.raises(EvalkitError):
        shop.run(concurrency=1, **options)
    server.requests.clear()


def test_resuming_draws_only_the_errored_and_unstarted_trials(shop, server, provider, cli):
    shop.cases(40)
    shop.set(trials=5, concurrency=1, retries=0)
    server.plays(*(answer for _ in range(10) for answer in [fault(503), *[RIGHT, WRONG] * 6]), fault(401))
    assert cli("run").code == 3
    server.requests.clear()
    assert cli("run", "--resume", "--dry-run", "--json").json["calls"] == 80
    resumed = cli("run", "--resume", "--json").json
    assert len(server.requests) == 80
    assert (resumed["passes"], resumed["fails"], resumed["errors"], resumed["finished"]) == (140, 60, 0, True)
    assert cli("run", "--resume", "--out", resumed["path"], "--json").json == resumed
    assert len(server.requests) == 80


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda shop: Path("system.md").write_text("Be rude."), "system prompt"),
        (lambda shop: shop.tools(TOOL | {"description": "Find."}), "tools"),
        (lambda shop: shop.set(temperature=0), "temperature"),
        (lambda shop: shop.set(model="other"), "model"),
        (lambda shop: shop.cases(3), r"cases \(c2\)"),
        (
            lambda shop: shop.cases(2, expect={"tool": "find_order", "args": {"id": True}}),
            r"cases \(c0, c1\)",
        ),
    ],
)
def test_a_change_refuses_to_resume(shop, server, change, named):
    shop.cases(2)
    stop_early(shop, server, out="run.jsonl")
    before = Path("run.jsonl").read_bytes()
    change(shop)
    with pytest.raises(EvalkitError, match=f"have changed: {named}"):
        shop.run(resume=True, out="run.jsonl")
    assert (server.requests, Path("run.jsonl").read_bytes()) == ([], before)


def test_the_filter_shard_and_trials_need_not_be_typed_again(shop, server):
    shop.cases(4, suite="smoke")
    stop_early(shop, server, filter="smoke", shard="2/2", trials=3)
    run = shop.run(resume=True)
    assert (run.passes, run.shard, run.filter, len(server.requests)) == (6, (2, 2), "smoke", 5)


def test_resume_finds_a_run_by_its_seed_and_else_the_unfinished_one(shop, server):
    stop_early(shop, server, seed="first", trials=2)
    stop_early(shop, server, seed="second", trials=2)
    assert shop.run(resume=True, seed="second").name == "second"
    assert shop.run(resume=True).name == "first"


def test_a_finished_run_has_its_errors_drawn_again(shop, server):
    server.plays(fault(503))
    assert shop.run(trials=3, retries=0).errors == 1
    assert (read_run(shop.run(resume=True).path).passes, len(server.requests)) == (3, 4)


def test_a_run_that_is_being_drawn_is_not_resumed_by_a_second_command(shop, server):
    stop_early(shop, server, out="run.jsonl", trials=3)
    config, again = load_config(), RunOptions(resume=True, out="run.jsonl")
    read_early = prepare_run(config, again)

    def resume_meanwhile(run):
        with pytest.raises(EvalkitError, match="is being drawn by another command"):
            shop.run(resume=True, out="run.jsonl")
        return []

    draw_run(prepare_run(config, again), config, again, resume_meanwhile)
    with pytest.raises(EvalkitError, match="added to by another command"):
        draw_run(read_early, config, again)
    assert len(server.requests) == 2


def test_a_line_cut_short_by_a_crash_is_drawn_again(shop):
    path = shop.run(trials=3).path
    path.write_bytes(path.read_bytes()[:-40])
    assert read_run(shop.run(resume=True).path).passes == 3


def test_an_adaptive_run_is_resumed_only_with_its_rounds(shop, server):
    config, again = load_config().with_settings(concurrency=1, retries=0), RunOptions(resume=True)
    server.plays(RIGHT, fault(503), fault(401))
    with pytest.raises(EvalkitError):
        draw_run(
            replace(prepare_run(config, RunOptions()), adaptive=True),
            config,
            RunOptions(),
            lambda run: [Draw(run.cases[0])] * 2,
        )
    with pytest.raises(EvalkitError, match="check --resume"):
        shop.run(resume=True)
    run = draw_run(prepare_run(config, again), config, again, lambda run: [])
    assert [(trial.outcome, trial.follow_up) for trial in run.trials] == [("pass", False), ("pass", True)]


@pytest.mark.parametrize(
    ("sent", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_signal_loses_no_finished_trial(shop, server, sent, code):
    shop.set(trials=30, concurrency=4)
    server.respond = lambda request: RIGHT if request.number < 12 else asyncio.sleep(600)
    with subprocess.Popen(
        [EVALKIT, "run", "--out", "run.jsonl"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        while len(server.requests) < 16 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(sent)
        err = process.communicate()[1]
    saved = read_run(Path("run.jsonl"))
    assert (process.returncode, saved.passes, saved.finished) == (code, 12, False)
    assert "Traceback" not in err
    assert sent == signal.SIGKILL or "--resume --out run.jsonl" in err
    server.plays()
    assert (shop.run(resume=True, out="run.jsonl").passes, len(server.requests)) == (30, 16 + 18)


@pytest.mark.parametrize(
    "source",
    [
        "def answer(case): time.sleep(600)",
        "async def answer(case): await asyncio.to_thread(time.sleep, 600)",
        "def answer(case): ThreadPoolExecutor().submit(time.sleep, 600).result()",
    ],
)
def test_a_hung_agent_never_blocks_the_exit(shop, source):
    shop.agent(f"import asyncio, time\nfrom concurrent.futures import ThreadPoolExecutor\n{source}")
    shop.set(timeout=0.3, retries=0)
    assert subprocess.run([EVALKIT, "run"], capture_output=True, timeout=120).returncode == 0


def test_a_reply_whose_grader_crashed_is_graded_on_resume_with_no_new_call(shop, server, cli):
    (shop.folder / "marks.py").write_text("def grade(case, reply): return bool(open('rules.txt'))")
    shop.cases(1, expect={"grader": "marks:grade"})
    assert cli("run").code == 3
    (shop.folder / "rules.txt").touch()
    assert (cli("run", "--resume", "--json").json["passes"], len(server.requests)) == (1, 1)


def test_two_yardsticks_never_meet_in_one_run(shop, server, cli):
    (shop.folder / "marks.py").write_text("def grade(case, reply): return True")
    shop.cases(2, expect={"grader": "marks:grade"})
    server.plays(fault(503))
    first = shop.run(shard="1/2", trials=3, retries=0).path
    (shop.folder / "marks.py").write_text("def grade(case, reply): return False")
    merged = cli("merge", first, shop.run(shard="2/2", trials=3).path, "--out", "all.jsonl")
    assert (merged.code, "marks:grade" in merged.err) == (3, True)
    assert (shop.run(resume=True, out=first).fails, len(server.requests)) == (3, 7)


def test_a_resume_refuses_another_judge(shop, server, cli):
    shop.cases(1, expect={"judge": "Is it polite?"})
    judge = {"provider": "openai-chat", "base_url": f"{server.root}/v1"}
    server.plays(fault(503))
    shop.run(judge=judge | {"model": "one"}, retries=0)
    with pytest.raises(EvalkitError, match="have changed: judge"):
        shop.run(judge=judge | {"model": "other"}, resume=True)
