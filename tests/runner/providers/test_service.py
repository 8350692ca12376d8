import asyncio
import json
import shlex
import signal
from pathlib import Path

import pytest
from aiohttp import web

import evalkit
from evalkit.core.config import load_config
from evalkit.core.errors import EvalkitError
from evalkit.core.trials import ToolCall
from tests.loopback import Server, fault
from tests.repositories import commit, git
from tests.runner.providers.programs import (
    CALL,
    HOSTILE,
    PYTHON,
    TURNS,
    all_ended,
    eventually,
    noted_pids,
    start_evalkit,
)

SENT_CALL = {"type": "function", "function": {"name": "find_order", "arguments": '{"id": 1}'}}


@pytest.fixture
def service(shop, server):
    shop.set(provider="http", url=f"{server.root}/chat", base_url=None)
    server.respond = lambda request: web.json_response({"calls": [CALL]})
    return server


def answers(server, text, media_type="application/json"):
    body = text if isinstance(text, str) else json.dumps(text)
    server.respond = lambda request: web.Response(text=body, content_type=media_type)


def events(*data):
    return "".join(f"data: {one if isinstance(one, str) else json.dumps(one)}\r\n\r\n" for one in data)


def test_by_default_it_gets_what_a_command_does_and_no_vendors_key(shop, service):
    assert shop.trial().outcome == "pass"
    (request,) = service.requests
    assert (request.body["input"], request.body["system"]) == ("c0", "Help with orders.")
    assert not {"expect", "reference"} & request.body.keys()
    assert "Authorization" not in request.raw.headers


def test_a_users_text_stays_a_string_in_the_body(shop, service):
    body = {"q": "{{ input }}", "deep": [{"say": "Q: {{ input }}\n"}], "n": "{{ metadata.n }}", "top": 3}
    for text in (HOSTILE, "42", '{"a": 1}', "null"):
        shop.cases(1, input=text, metadata={"n": 7})
        shop.run(body=body)
        assert service.requests[-1].body == {"q": text, "deep": [{"say": f"Q: {text}\n"}], "n": 7, "top": 3}


def test_a_conversation_has_its_messages_its_last_words_and_a_session_of_its_own(shop, service):
    Path("cases.jsonl").write_text(json.dumps({"id": "talk", "turns": TURNS}))
    answers(service, {"text": "Yes", "calls": [CALL], "input_tokens": 10})
    body = {"all": "{{ messages }}", "last": "{{ message }}", "thread": "{{ session }}"}
    runs = [shop.run(body=body, trials=2, concurrency=1, seed="same", out=f"{n}.jsonl") for n in range(2)]
    first, second, *_ = sent = [request.body for request in service.requests]
    assert (first["last"], second["last"], first["thread"]) == ("Hello", "Order 1", second["thread"])
    assert [message["role"] for message in second["all"]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert len({one["thread"] for one in sent}) == 4
    assert (runs[0].passes, runs[0].trials[0].reply.input_tokens) == (2, 20)


CHAT = {"text": "message.content", "calls": "message.tool_calls"}
DELTAS = {"text": "delta", "calls": "call", "output_tokens": "usage.out"}


@pytest.mark.parametrize(
    ("media_type", "sent", "paths", "text", "called"),
    [
        ("text/plain", "naïve\n", {}, "naïve", False),
        ("application/json", '"Hello"', {}, "Hello", False),
        ("application/json", {"message": {"content": None, "tool_calls": [SENT_CALL]}}, CHAT, "", True),
        ("application/json", {"message": {"content": "Hi", "tool_calls": None}}, CHAT, "Hi", False),
        ("application/json", {"a": "Hi", "error": None}, {"text": "a", "calls": "b || `[]`"}, "Hi", False),
        ("application/json", {"a": {"label": "x"}}, {"text": "a"}, '{"label": "x"}', False),
        ("text/event-stream", events("It is", " 4", "2", "[DONE]"), {}, "It is 42", False),
        ("text/event-stream", ": ping\n\nevent: token\ndata: a\ndata: b\n\n", {}, "a\nb", False),
        ("text/event-stream", events({"text": "A"}, {"text": "B"}, {"calls": [CALL]}), {}, "AB", True),
        (
            "text/event-stream",
            events({"delta": "A"}, {"call": CALL}, {"delta": " B"}, {"usage": {"out": 2}}, "[DONE]"),
            DELTAS,
            "A B",
            True,
        ),
    ],
)
def test_a_reply_may_be_text_json_or_a_stream(shop, service, media_type, sent, paths, text, called):
    answers(service, sent, media_type)
    reply = shop.trial(reply=paths).reply
    assert (reply.text, reply.calls) == (text, (ToolCall("find_order", {"id": 1}),) * called)


@pytest.mark.parametrize(
    ("media_type", "sent", "paths", "said"),
    [
        ("application/json", {"result": "Hi"}, {"text": "answer"}, "`reply.text` is 'answer'"),
        ("application/json", {"result": "Hi"}, {"text": "result", "calls": "tools"}, "`reply.calls`"),
        ("text/html", "<p>No result</p>", {"text": "answer"}, "matches nothing"),
        ("text/event-stream", events({"result": "Hi"}), {"text": "delta"}, "matches nothing"),
        ("text/event-stream", events({"result": "Hi"}), {}, "has no text"),
    ],
)
def test_a_path_that_matches_nothing_stops_the_run_and_shows_the_reply(
    shop, service, media_type, sent, paths, said
):
    answers(service, sent, media_type)
    with pytest.raises(EvalkitError, match=f"(?s){said}.*result"):
        shop.run(reply=paths, trials=5, concurrency=1)
    assert len(service.requests) == 1


@pytest.mark.parametrize(
    ("respond", "reason"),
    [
        (lambda: fault(429), "rate limited"),
        (lambda: fault(503), "provider error"),
        (lambda: fault(200), "provider error"),
        (
            lambda: web.Response(
                text="data: a\n\nevent: error\ndata: b\n\n", content_type="text/event-stream"
            ),
            "provider error",
        ),
        (lambda: asyncio.sleep(5), "timed out"),
    ],
)
def test_an_outage_is_retried_and_resumed(shop, service, respond, reason):
    well, service.respond = service.respond, lambda request: respond()
    trial = shop.trial(retries=1, timeout=0.3, out="run.jsonl")
    assert (trial.outcome, trial.reason, trial.attempts) == ("error", reason, 2)
    service.respond = well
    assert shop.trial(resume=True, out="run.jsonl").outcome == "pass"


@pytest.mark.parametrize(("status", "said"), [(401, "key was refused"), (404, "Check `url`")])
def test_a_wrong_key_or_address_stops_the_run(shop, service, status, said):
    service.respond = lambda request: fault(status)
    with pytest.raises(EvalkitError, match=said):
        shop.run()


def test_no_key_is_written(shop, service, cli, monkeypatch):
    monkeypatch.setenv("SHOP_A", "plum-4471-velvet")
    monkeypatch.setenv("SHOP_B", "pear-9921-velvet")
    settings = {
        "extends": "evalkit.toml",
        "url": f"{service.root}/chat?key=${{SHOP_B}}",
        "headers": {"X-Auth": "${SHOP_A}"},
        "body": {"q": "{{ input }}", "api_key": "lime-1207-velvet"},
    }
    Path("keyed.json").write_text(json.dumps(settings))
    service.respond = lambda request: web.Response(
        text=" ".join([request.raw.headers["X-Auth"], request.raw.query["key"], request.body["api_key"]])
    )
    dry, done = (
        cli("run", "--config", "keyed.json", *flag) for flag in (["--dry-run"], ["--out", "r.jsonl"])
    )
    assert evalkit.load_run("r.jsonl").trials[0].reply.text == "[hidden] [hidden] [hidden]"
    assert "velvet" not in dry.out + dry.err + done.out + done.err + Path("r.jsonl").read_text()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"url": ""}, "needs a `url`"),
        ({"url": "shop/chat"}, "not a web address"),
        ({"url": "http://127.0.0.1:${UNSET_PORT}/"}, "UNSET_PORT, which is empty or not set"),
        ({"start": "true"}, "has to use it"),
        ({"body": {"q": "Hello"}}, "every case the same"),
        ({"body": {"q": "{{ input"}}, "no Jinja template"),
        ({"body": {"q": "{{ input }}", "who": "{{ metadata.user }}"}}, "cannot be filled in for case 'c0'"),
        ({"body": {"q": "{{ input }}", "leak": "{{ expect }}"}}, "'expect' is undefined"),
        ({"reply": {"txt": "a"}}, "unknown key 'txt'"),
        ({"reply": {"text": "$.answer"}}, "not JMESPath"),
        ({"reply": {"cost": "a"}}, "where the answer is"),
    ],
)
def test_bad_settings_are_refused_before_any_call(shop, service, settings, said):
    with pytest.raises(EvalkitError, match=said):
        shop.run(**settings)
    assert service.requests == []


def test_against_a_base_it_needs_a_service_for_each_side(shop, service, cli):
    shop.cases(12)
    commit(shop.folder, {})
    answers(service, {"text": "No idea."})
    refused = cli("check", "--base", "main")
    assert (refused.code, "url_on_base" in refused.err, service.requests) == (3, True, [])
    shop.set(url_on_base=f"{load_config().url}/")
    assert (cli("check", "--base", "main").code, service.requests) == (3, [])
    shop.set(url_on_base=load_config().url.replace("127.0.0.1", "localhost"))
    assert (cli("check", "--base", "main").code, service.requests) == (3, [])
    with Server() as deployed:
        answers(deployed, {"calls": [CALL]})
        shop.set(url_on_base=f"{deployed.root}/chat")
        assert cli("check", "--base", "main").code == 1
        assert deployed.requests


SERVER = """
import http.server, os, subprocess, time
print(os.getpid(), subprocess.Popen(["sleep", "60"]).pid, file=open("pids", "a"), flush=True)
time.sleep(0.3)

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        {before}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"Hello")

http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


@pytest.fixture
def started(shop):
    def write_server(before="pass"):
        Path("server.py").write_text(SERVER.replace("{before}", before))
        start = shlex.join([*PYTHON, "server.py"])
        shop.set(provider="http", url="http://127.0.0.1:${PORT}/chat", start=start, retries=0)

    return write_server


def test_start_is_awaited_and_then_stopped(shop, started, cli):
    started()
    assert (cli("run", "--dry-run").code, noted_pids()) == (0, [])
    assert shop.trial().reply.text == "Hello"
    assert all_ended()


def test_a_change_that_adds_start_is_judged_with_it_and_one_that_drops_it_is_refused(
    shop, service, started, cli
):
    commit(shop.folder, {"server.py": SERVER.replace("{before}", "pass")})
    started()
    assert cli("check", "--base", "main", "--json").json["base"]["calls"]
    commit(shop.folder, {})
    git(shop.folder, "checkout", "HEAD~", "evalkit.toml")
    refused = cli("check", "--base", "main")
    assert (refused.code, "Set `start`" in refused.err, service.requests) == (3, True, [])


def test_a_service_that_dies_shows_its_output(shop, started):
    started(before="print('out of memory', flush=True); os._exit(9)")
    with pytest.raises(EvalkitError, match=r"(?s)middle of the run \(exit 9\).*out of memory"):
        shop.run()
    assert all_ended()
    with pytest.raises(EvalkitError, match=r"(?s)before it answered \(exit 4\).*no database"):
        shop.run(start="echo no database >&2; exit 4")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("awaited", ["pids", "asked"], ids=["starting", "answering"])
def test_no_service_outlives_evalkit(started, sent, awaited):
    started(before="open('asked', 'w').write('1'); time.sleep(60)")
    with start_evalkit("run") as process:
        reached = eventually(lambda: noted_pids(awaited))
        process.send_signal(sent)
    assert reached
    assert all_ended()
