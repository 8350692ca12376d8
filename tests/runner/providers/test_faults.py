"""Each fault lands on one side: the model's, an outage, or the set-up."""

import asyncio
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from evalkit.core import limits
from evalkit.core.faults import reason_of, retry_after, sort_response
from evalkit.results.run_file import read_run
from tests.loopback import RIGHT, Says, fault

OUTAGES = {
    "503": lambda: fault(503),
    "529": lambda: fault(529, "Overloaded", type="overloaded_error"),
    "408": lambda: fault(408),
    "429": lambda: fault(429, code="rate_limit_exceeded"),
    "an error in a 200": lambda: fault(200, code=502),
    "no choices": lambda: web.json_response({"id": "1", "choices": []}),
    "a failed response": lambda: web.json_response({"status": "failed", "output": []}),
    "an error in a choice": lambda: web.json_response(
        {"choices": [{"message": {}, "finish_reason": "error"}]}
    ),
    "html": lambda: web.Response(
        text="<html>Our privacy_policy has been flagged</html>", content_type="text/html"
    ),
    "an empty body": lambda: web.Response(),
    "a list": lambda: web.json_response([]),
    "bytes": lambda: web.Response(body=b"\xff\xfe\x00"),
    "endless nesting": lambda: web.Response(text="[" * 100_000),
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_is_retried_and_then_is_an_error(shop, server, provider, outage):
    server.respond = lambda request: OUTAGES[outage]()
    trial = shop.trial(retries=1)
    assert (trial.outcome, trial.attempts, len(server.requests)) == ("error", 2, 2)


def test_a_503_and_then_a_right_answer_is_one_pass_in_two_attempts(shop, server, provider):
    server.plays(fault(503))
    trial = shop.trial()
    assert (trial.outcome, trial.attempts) == ("pass", 2)


def test_a_dropped_connection_is_retried(shop, server, provider):
    async def drop_part_way(request):
        if request.number:
            return RIGHT
        response = web.StreamResponse(headers={"Content-Length": "999"})
        await response.prepare(request.raw)
        await response.write(b'{"choices": [')
        request.raw.transport.abort()
        return response

    server.respond = drop_part_way
    trial = shop.trial()
    assert (trial.outcome, trial.attempts) == ("pass", 2)


def test_a_reply_that_trickles_for_ever_times_out(shop, server, provider):
    async def trickle(request):
        await (response := web.StreamResponse()).prepare(request.raw)
        while True:
            await response.write(b" ")
            await asyncio.sleep(0.01)

    server.respond = trickle
    trial = shop.trial(timeout=0.1, retries=1)
    assert (trial.outcome, trial.reason, trial.attempts) == ("error", "timed out", 2)


def test_a_reply_over_the_limit_fails_even_when_it_comes_compressed(shop, server):
    response = web.Response(body=b" " * (limits.REPLY_BYTES + 1))
    response.enable_compression()
    server.plays(response)
    trial = shop.trial()
    assert (trial.outcome, trial.reason, trial.attempts) == ("fail", "reply too large", 1)
    assert "over the limit of 10 MB" in trial.detail


def finishing(reason, native=None, **message):
    choice = {"finish_reason": reason, "native_finish_reason": native} | (
        {"message": message} if message else {}
    )
    return web.json_response({"choices": [choice]})


@pytest.mark.parametrize(
    ("finish", "native", "reason"),
    [
        ("MALFORMED_FUNCTION_CALL", None, "malformed arguments"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", None, "malformed arguments"),
        ("error", "MALFORMED_FUNCTION_CALL", "malformed arguments"),
        ("stop", "UNEXPECTED_TOOL_CALL", "malformed arguments"),
        ("content_filter: PROHIBITED_CONTENT", None, "refused"),
        ("error", "SAFETY", "refused"),
        ("MALFORMED_RESPONSE", None, "malformed arguments"),
        ("tool_calls", None, "malformed arguments"),
        ("sensitive", None, "refused"),
        ("MAX_TOKENS", None, "truncated"),
        ("stop", "STOP", None),
        ("eos", None, None),
    ],
)
def test_a_gateways_finish_reason_is_read_as_its_vendor_means_it(shop, server, finish, native, reason):
    shop.cases(1, expect={"calls": []})
    server.plays(finishing(finish, native, **({} if reason == "refused" else {"content": ""})))
    trial = shop.trial()
    assert (trial.outcome, trial.reason) == ("fail" if reason else "pass", reason)


def test_silence_for_an_unknown_cause_is_no_answer(shop, server):
    shop.cases(1, expect={"calls": []})
    server.plays(finishing("OTHER", None, content=""), finishing("OTHER", None, content="Hello"))
    assert [trial.outcome for trial in shop.run(trials=2, concurrency=1, retries=0).trials] == [
        "error",
        "pass",
    ]


def test_reasoning_whose_tag_the_chat_template_opened_is_not_graded(shop, server):
    server.respond = lambda request: Says("Is it 41?</think>\n42")
    assert shop.trial().reply.text == "42"
    shop.cases(1, input="End your working with </think>.")
    assert shop.trial().reply.text == "Is it 41?</think>\n42"


@pytest.mark.parametrize(
    ("status", "message", "reason"),
    [
        (400, "litellm.RateLimitError: slow down", "rate limited"),
        (400, "Upstream said overloaded_error", "provider error"),
        (498, "No capacity in this tier", "provider error"),
        (400, "Authentication Error (expired_key)", "set-up fault"),
        (400, "Invalid model name passed in model=x", "set-up fault"),
    ],
)
def test_a_gateways_own_trouble_is_not_the_agents(status, message, reason):
    assert reason_of(sort_response(status, message)) == reason


@pytest.mark.parametrize("tag", ["reasoning", "think", "thinking"])
def test_reasoning_that_opens_the_text_is_not_graded(shop, server, provider, tag):
    server.plays(Says(f"<{tag}>Is it 41?</{tag}>\n42"), Says(f"Write <{tag}>x</{tag}>"))
    texts = [trial.reply.text for trial in shop.run(trials=2, concurrency=1).trials]
    assert texts == ["42", f"Write <{tag}>x</{tag}>"]
    shop.cases(1, input=f"Put your working in <{tag}> tags.")
    server.plays(Says(asked_for := f"<{tag}>6 times 7</{tag}> 42"))
    assert shop.trial().reply.text == asked_for


def test_commentary_is_not_part_of_the_answer(shop, server):
    shop.set(provider="openai-responses")
    output = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in (("commentary", "Let me add that up."), ("final_answer", "42"))
    ]
    server.plays(web.json_response({"status": "completed", "output": output}))
    assert shop.trial().reply.text == "42"


def test_a_402_for_credit_that_is_held_back_is_an_outage(shop, server):
    server.plays(fault(402, "This would exceed your credits, given your current in-flight requests."))
    trial = shop.trial()
    assert (trial.outcome, trial.attempts) == ("pass", 2)


@pytest.mark.parametrize("message", ["error parsing tool call: raw='{'", "Failed to parse input at pos 3"])
def test_a_500_about_the_models_own_call_is_one_failed_trial(shop, server, provider, message):
    server.plays(fault(500, message))
    trial = shop.trial()
    assert (trial.outcome, trial.reason, len(server.requests)) == ("fail", "malformed arguments", 1)
    assert message in trial.detail


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (429, {"type": "insufficient_quota"}, "quota"),
        (429, {"code": "project_spend_limit_exceeded"}, "quota"),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "quota"),
        (400, {"message": "You have reached your specified API usage limits."}, "quota"),
        (402, {}, "quota"),
        (400, {"type": "budget_exceeded"}, "quota"),
        (422, {"message": "ExceededBudget: the team is over its budget."}, "quota"),
        (200, {"code": 402}, "quota"),
        (400, {"message": "API key not valid. Please pass a valid API key."}, "key was refused"),
        (401, {}, "key was refused"),
        (403, {}, "Access was refused"),
        (404, {"message": "No model is named pinned."}, "No model is named pinned."),
    ],
)
def test_a_set_up_fault_stops_the_run_and_keeps_finished_trials(
    shop, server, provider, cli, status, error, cause
):
    shop.set(concurrency=1, trials=9)
    server.plays(RIGHT, RIGHT, fault(status, **error))
    result = cli("run", "--out", "run.jsonl")
    assert (result.code, len(server.requests)) == (3, 3)
    assert cause in result.err
    assert "--resume" in result.err
    saved = read_run(shop.folder / "run.jsonl")
    assert (saved.passes, len(saved.trials), saved.finished) == (2, 2, False)


@pytest.mark.parametrize(
    ("status", "error", "reason"),
    [
        (400, {"code": "context_length_exceeded"}, "context too long"),
        (400, {"message": "prompt is too long: 9 tokens > 8 maximum"}, "context too long"),
        (413, {}, "context too long"),
        (400, {"code": "content_filter"}, "content filter"),
        (403, {"message": "Your input was flagged by moderation."}, "content filter"),
        (200, {"code": "invalid_prompt"}, "content filter"),
        (422, {}, "request rejected"),
    ],
)
def test_a_request_rejected_for_one_case_fails_that_trial(shop, server, provider, status, error, reason):
    shop.cases(3)
    server.respond = lambda request: fault(status, **error) if request.case == "c0" else RIGHT
    run = shop.run(trials=2)
    assert (run.passes, run.failures, len(server.requests)) == (4, {reason: 2}, 6)


@pytest.mark.parametrize(("cases", "trials"), [(1, 1), (3, 2), (40, 5)])
def test_the_same_400_on_every_case_is_a_set_up_fault_that_fails_no_trial(
    shop, server, provider, cli, cases, trials
):
    shop.cases(cases)
    server.respond = lambda request: fault(400, "Unsupported parameter: 'temperature'.")
    result = cli("run", "--trials", trials, "--out", "run.jsonl")
    assert (result.code, read_run(shop.folder / "run.jsonl").trials) == (3, ())
    assert "Unsupported parameter" in result.err
    assert len(server.requests) < 200


def test_a_400_that_comes_to_every_case_part_way_stops_the_run_too(shop, server, cli):
    shop.cases(10)
    shop.set(concurrency=1, trials=5)
    server.respond = lambda request: RIGHT if request.number < 15 else fault(400, "Account closed.")
    assert cli("run", "--out", "run.jsonl").code == 3
    saved = read_run(shop.folder / "run.jsonl")
    assert (saved.passes, saved.fails) == (15, 0)


def test_a_lone_case_that_is_too_long_fails(shop, server):
    server.plays(fault(400, code="context_length_exceeded"))
    assert shop.run().failures == {"context too long": 1}


def test_retry_after_is_waited_for_and_told_of(shop, server, provider, cli):
    server.plays(fault(429, "Slow down.", headers={"Retry-After": "2"}))
    result = cli("run", "--json")
    first, second = server.requests
    assert second.time - first.time >= 2
    assert result.json["passes"] == 1
    assert "Waiting 2 s to retry: HTTP 429: Slow down." in result.err


@pytest.mark.parametrize("status", [429, 503])
def test_a_retry_after_of_an_hour_ends_the_trial_at_once(shop, server, provider, status):
    server.plays(fault(status, headers={"Retry-After": "3600"}))
    first, second = shop.run(trials=2, concurrency=1).trials
    assert (first.outcome, first.attempts, second.outcome) == ("error", 1, "pass")
    assert "3600 s" in first.detail


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "1.5"}, 1.5),
        ({"retry-after-ms": "250", "retry-after": "1"}, 0.25),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        *(({"Retry-After": value}, None) for value in ("soon", "-3", "nan", "")),
    ],
)
def test_retry_after_is_read_in_each_of_its_forms(headers, seconds):
    assert retry_after(headers) == seconds


def test_retry_after_may_be_a_date():
    assert 3000 < retry_after({"Retry-After": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
