import asyncio
import io
import sys
import time
from collections import Counter
from dataclasses import replace

import pytest

from evalkit.core.config import load_config
from evalkit.gating.judging import gate
from evalkit.results.run_file import read_run
from evalkit.runner import pacing, progress
from evalkit.runner.drawing import draw_run
from evalkit.runner.ledger import Draw
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run
from tests.loopback import RIGHT, WRONG, fault


def test_trials_go_round_the_cases_in_turn_and_the_file_holds_the_run(shop, server):
    shop.cases(3)
    run = shop.run(trials=2, concurrency=1)
    assert [request.case for request in server.requests] == ["c0", "c1", "c2"] * 2
    assert run.finished
    assert read_run(run.path) == run


def test_as_many_requests_are_in_flight_as_concurrency_allows_and_no_more(shop, server):
    full, in_flight, seen = asyncio.Event(), set(), []

    async def respond(request):
        in_flight.add(request.number)
        seen.append(len(in_flight))
        if len(in_flight) == 120:
            full.set()
        await full.wait()
        in_flight.remove(request.number)
        return RIGHT

    server.respond = respond
    assert shop.run(trials=300, concurrency=120).passes == 300
    assert max(seen) == 120


def test_follow_up_rounds_use_the_same_connection_and_stay_out_of_the_rate(shop, server):
    shop.cases(2)
    ports = set()

    def respond(request):
        ports.add(request.raw.transport.get_extra_info("peername"))
        return RIGHT if request.number < 2 else WRONG

    server.respond = respond
    config, options, seen = load_config().with_settings(concurrency=1), RunOptions(), []

    def next_round(so_far):
        seen.append(len(so_far.trials))
        return [Draw(so_far.cases[1])] * 2 if len(seen) < 3 else []

    run = draw_run(replace(prepare_run(config, options), adaptive=True), config, options, next_round)
    assert [(trial.case, trial.index) for trial in run.trials if trial.follow_up] == [
        ("c1", n) for n in (1, 2, 3, 4)
    ]
    assert (seen, run.rate, len(ports)) == ([2, 4, 6], 1, 1)


def test_a_run_works_inside_a_running_event_loop(shop):
    async def as_in_jupyter():
        return shop.run()

    assert asyncio.run(as_in_jupyter()).passes == 1


@pytest.mark.parametrize("headers", [None, {"retry-after-ms": "20"}])
def test_under_a_limit_on_requests_a_second_the_run_slows_down_and_loses_nothing(shop, server, headers):
    shop.cases(40)
    used = Counter()

    def respond(request):
        used[window := int(time.monotonic() / 0.05)] += 1
        return RIGHT if used[window] <= 10 else fault(429, headers=headers)

    server.respond = respond
    assert shop.run(trials=5, concurrency=50).passes == 200
    assert len(server.requests) < 500


def test_a_trial_that_was_crowded_out_still_has_its_retries(shop, server):
    shop.cases(8)
    answered, refused_since = [], []

    def respond(request):
        if request.case != "c0":
            answered.append(request)
            return RIGHT
        if len(answered) == 7:
            refused_since.append(request)
        return RIGHT if len(refused_since) > 2 else fault(429)

    server.respond = respond
    assert shop.run(concurrency=2, retries=3).passes == 8


def test_under_a_limit_on_requests_in_flight_the_run_narrows_to_it(shop, server):
    shop.cases(40)
    in_flight = set()

    async def respond(request):
        if len(in_flight) == 4:
            return fault(429, headers={"retry-after-ms": "100"})
        in_flight.add(request.number)
        await asyncio.sleep(0.01)
        in_flight.remove(request.number)
        return RIGHT

    server.respond = respond
    assert shop.run(trials=2, concurrency=50).passes == 80
    assert len(server.requests) < 250


@pytest.mark.parametrize("status", [503, 429])
def test_a_total_outage_is_given_up_early_as_inconclusive(shop, server, provider, cli, status):
    shop.cases(40)
    shop.set(trials=5, floor=0.5)
    server.respond = lambda request: fault(status)
    result = cli("run", "--json")
    assert (result.code, result.json["errors"]) == (0, 200)
    assert len(server.requests) <= 110
    assert "Gave up" in result.err
    verdict = gate(result.json["path"])
    assert verdict.verdict == "inconclusive"
    assert "errors" in verdict.reasons


def test_a_rate_limit_that_never_lifts_is_given_up_too(shop, server, monkeypatch):
    monkeypatch.setattr(pacing, "PATIENCE", 0.2)
    shop.cases(40)
    server.respond = lambda request: RIGHT if request.number < 20 else fault(429)
    run = shop.run(trials=5, retries=100)
    assert (run.passes, run.errors, run.finished) == (20, 180, False)


def test_neighbouring_cases_that_all_error_are_not_taken_for_a_total_outage(shop, server):
    shop.cases(600)
    server.respond = lambda request: fault(500) if int(request.case[1:]) < 15 else RIGHT
    run = shop.run(concurrency=1, retries=0)
    assert (run.passes, run.errors, run.finished) == (585, 15, True)


def test_a_grader_that_raises_stops_the_run_and_keeps_its_trials(shop, server, cli):
    (shop.folder / "judge.py").write_text("left = [True, True]\ndef grade(case, reply): return left.pop()")
    shop.cases(1, expect={"grader": "judge:grade"})
    shop.set(concurrency=1, trials=5)
    result = cli("run", "--out", "run.jsonl")
    saved = read_run(shop.folder / "run.jsonl")
    assert (result.code, saved.passes, saved.errors, len(server.requests)) == (3, 2, 1, 3)
    assert "IndexError" in result.err
    assert saved.trials[2].reply.calls


def test_a_log_gets_a_few_plain_lines_of_progress(shop, cli, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    result = cli("run", "--trials", 100, "--json")
    assert "50/100 trials: 50 passed, 0 failed, 0 errored" in result.err
    assert len(result.err.splitlines()) == 10
    assert "\x1b" not in result.err


def test_a_terminal_gets_a_bar(shop, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    shop.run(trials=7)
    assert "━" in terminal.getvalue()
    assert "7 passed" in terminal.getvalue()


def test_a_servers_words_stay_text_in_the_log(shop, server, cli):
    server.plays(fault(503, "\n::error::x ##[error] \x1b[31m"), fault(401, "\n::error::x ##[error] \x1b[31m"))
    err = cli("run").err
    assert err.count("::error::x") == 2
    assert not any(live in err for live in ("\n::", "##[", "\x1b"))


def test_replies_in_flight_are_saved_when_a_set_up_fault_stops_the_run(shop, server, cli):
    server.respond = lambda request: fault(402) if request.number == 3 else asyncio.sleep(0.2, RIGHT)
    result = cli("run", "--trials", 50, "--out", "run.jsonl")
    assert result.code == 3
    assert read_run(shop.folder / "run.jsonl").passes == len(server.requests) - 1 < 49
