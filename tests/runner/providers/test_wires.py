"""What is sent and what is read, in each wire format, over real HTTP."""

import json

import pytest
from aiohttp import web

from evalkit.core import limits
from evalkit.core.errors import EvalkitError
from evalkit.core.measurements import costs_of
from evalkit.core.trials import Reply, ToolCall, unpriced
from evalkit.results.run_file import read_run
from tests.loopback import PATHS, RIGHT, SERVED, TOOL, WRONG, Says


def test_a_trial_records_the_reply_its_served_model_tokens_latency_and_attempts(shop, server, provider):
    server.plays(Says("Looking.", RIGHT.calls))
    trial = shop.trial()
    assert server.requests[0].raw.path == PATHS[provider]
    calls = (ToolCall("find_order", {"id": 1}),)
    rest = {"id": trial.reply.id, "cache_write_tokens": None if provider == "openai-chat" else 10}
    assert trial.reply == Reply("Looking.", calls, None, SERVED, 100, 20, 60, **rest)
    assert trial.reply.id in ("chatcmpl-1", "resp_1", "msg_1")
    assert (trial.outcome, trial.attempts) == ("pass", 1)
    assert trial.latency > 0


def test_every_trial_is_a_fresh_request_with_no_seed(shop, server, provider):
    for runs in (1, 2):
        server.plays(RIGHT, WRONG, RIGHT, WRONG, RIGHT)
        run = shop.run(trials=5)
        assert (run.passes, run.fails, len(server.requests)) == (3, 2, 5 * runs)
    assert not any("seed" in request.body for request in server.requests)


def test_sampling_settings_are_sent_only_when_configured(shop, server, provider):
    shop.run()
    shop.run(temperature=0, params={"seed": 7, "max_tokens": 9})
    bare, configured = (request.body for request in server.requests)
    assert not {"temperature", "top_p", "seed", "n"} & set(bare)
    assert configured == bare | {"temperature": 0, "seed": 7, "max_tokens": 9}


def test_the_expected_answer_is_never_sent(shop, server, provider):
    shop.cases(1, expect={"contains": "xylophone"})
    shop.run()
    assert "xylophone" not in json.dumps(server.requests[0].body)


def test_a_cases_own_tools_replace_the_suites(shop, server, provider):
    shop.cases(1, tools=[{"name": "ping"}], expect={"calls": []})
    shop.run()
    (tool,) = server.requests[0].body["tools"]
    tool = tool.get("function", tool)
    assert tool["name"] == "ping"
    assert (tool.get("parameters") or tool["input_schema"]) == {"type": "object", "properties": {}}


@pytest.mark.parametrize("stop", ["truncated", "refused"])
def test_a_cut_off_or_refused_answer_fails_even_where_no_call_is_expected(shop, server, provider, stop):
    shop.cases(1, expect={"calls": []})
    server.plays(Says("I can", stop=stop))
    trial = shop.trial()
    assert (trial.outcome, trial.reason, trial.reply.text, trial.attempts) == ("fail", stop, "I can", 1)


@pytest.mark.parametrize("raw", ['{"id":', '{}""', '{"a":1}{"a":2}', "[]", '{"a": NaN}', '{"a": Infinity}'])
def test_malformed_arguments_are_kept_and_never_repaired(shop, server, provider, raw):
    server.plays(Says(calls=[("find_order", raw)]))
    run = shop.run()
    (trial,) = read_run(run.path).trials
    assert (trial.reason, trial.attempts, trial.reply.calls[0].malformed) == ("malformed arguments", 1, raw)


@pytest.mark.parametrize(("got", "outcome"), [("1.0", "pass"), ('"1"', "fail"), ("true", "fail")])
def test_argument_types_survive_the_wire(shop, server, provider, got, outcome):
    server.plays(Says(calls=[("find_order", f'{{"id": {got}}}')]))
    assert shop.trial().outcome == outcome


@pytest.mark.parametrize("depth", [limits.NESTING + 1, 500])
def test_arguments_nested_past_the_limit_are_malformed(shop, server, provider, depth):
    server.plays(Says(calls=[("find_order", '{"a":' * depth + "1" + "}" * depth)]))
    assert read_run(shop.run().path).failures == {"malformed arguments": 1}


def test_half_a_surrogate_pair_in_a_reply_leaves_the_file_readable(shop, server, provider):
    server.plays(Says("cut \ud83d", [("find_order", '{"id": "\\ud83d", "\\ud83d": 1}')]))
    assert read_run(shop.run().path).failures == {"wrong arguments": 1}


def test_names_that_the_apis_refuse_are_mapped_there_and_back(shop, server, provider):
    names = ["orders.find", "orders_find", "x." * 40]
    shop.tools(*(TOOL | {"name": name} for name in names))
    shop.cases(1, expect={"calls": [{"tool": name, "args": {"id": 1}} for name in names]})

    def call_each_tool(request):
        sent = [tool.get("function", tool)["name"] for tool in request.body["tools"]]
        assert not any("." in name or len(name) > 64 for name in sent)
        return Says(calls=[(name, '{"id": 1}') for name in sent])

    server.respond = call_each_tool
    trial = shop.trial()
    assert (trial.outcome, [call.tool for call in trial.reply.calls]) == ("pass", names)


def test_a_sparse_reply_from_a_compatible_server_is_read(shop, server):
    call = {"function": {"name": "find_order", "arguments": {"id": 1}}}
    body = {
        "choices": [{"message": {"tool_calls": [call]}, "finish_reason": "stop"}],
        "usage": None,
        "model": 3,
    }
    server.plays(web.json_response(body))
    assert shop.trial().reply == Reply(calls=(ToolCall("find_order", {"id": 1}),))


@pytest.mark.parametrize(
    ("name", "body", "reason"),
    [
        ("openai-chat", {"choices": [{"finish_reason": "content_filter"}]}, "refused"),
        (
            "openai-responses",
            {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}, "output": []},
            "refused",
        ),
        ("anthropic", {"content": [], "stop_reason": "model_context_window_exceeded"}, "truncated"),
        ("anthropic", {"content": [], "stop_reason": "schema_enforcement_failed"}, "malformed arguments"),
    ],
)
def test_each_apis_other_endings_fail_the_trial(shop, server, name, body, reason):
    server.plays(web.json_response(body))
    trial = shop.trial(provider=name)
    assert (trial.outcome, trial.reason, trial.attempts) == ("fail", reason, 1)


def test_a_misshapen_message_is_refused_before_any_request(shop, server):
    shop.cases(1, input=[{"role": "user", "content": "Hello"}, {"role": "tool", "content": "Shipped"}])
    with pytest.raises(EvalkitError, match="tool_call_id"):
        shop.run(provider="anthropic")
    assert not server.requests


@pytest.mark.parametrize(
    ("usage", "output"),
    [
        ({"total_tokens": 120, "completion_tokens_details": {"reasoning_tokens": 15}}, 20),
        ({"total_tokens": 135, "completion_tokens_details": {"reasoning_tokens": 15}}, 35),
        ({"total_tokens": 900}, 800),
        ({"completion_tokens_details": {"reasoning_tokens": 400}}, 420),
        ({"total_tokens": 0}, 20),
    ],
)
def test_reasoning_counts_once_as_output_wherever_the_server_puts_it(shop, server, usage, output):
    choice = {"message": {"content": "Yes"}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 20} | usage
    server.plays(web.json_response({"choices": [choice], "usage": usage}))
    assert shop.trial().reply.output_tokens == output


@pytest.mark.parametrize("api", ["openai-responses", "anthropic"])
def test_tokens_written_to_a_cache_have_their_own_price_or_are_named(shop, api):
    price = {"input": 1e6, "output": 0, "cached_input": 0}
    for more, dollars, lacking in (({}, 40, ["cache_write"]), ({"cache_write": 2e6}, 50, [])):
        run = shop.run(provider=api, prices={"pinned-2026-06-01": price | more})
        assert (costs_of(run.trials[0], run.price)["cost"], unpriced(run.trials, run.price)) == (
            dollars,
            lacking,
        )


@pytest.mark.parametrize("scripted_in", ["input", "tool_results"])
def test_an_image_in_a_tools_result_is_sent_as_one(shop, server, provider, scripted_in):
    url = "data:image/png;base64,QUJD"
    parts = [{"type": "text", "text": "The parcel"}, {"type": "image_url", "image_url": {"url": url}}]
    call = {"id": "a", "type": "function", "function": {"name": "find_order", "arguments": "{}"}}
    earlier = [
        {"role": "user", "content": "Show me"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": parts},
    ]
    shop.cases(1, **{scripted_in: earlier if scripted_in == "input" else {"find_order": parts}})
    server.plays(RIGHT, WRONG)
    shop.run()
    image = {
        "openai-chat": parts[1],
        "openai-responses": {"type": "input_image", "image_url": url, "detail": "auto"},
        "anthropic": {
            "type": "image",
            "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"},
        },
    }
    assert json.dumps(image[provider]) in json.dumps(server.requests[-1].messages[-1])


@pytest.mark.parametrize(
    ("said", "graded"),
    [
        ("[THINK]Oslo?[/THINK]Bergen", "Bergen"),
        ("Oslo?[/THINK] Bergen", "Bergen"),
        ("\n◁think▷Oslo?◁/think▷Bergen", "Bergen"),
        ("<|channel|>analysis<|message|>Oslo?<|end|><|channel|>final<|message|>Bergen", "Bergen"),
        ("[think]Oslo, and no end", ""),
        ("Write [THINK] and then [/THINK].", "Write [THINK] and then [/THINK]."),
    ],
)
def test_reasoning_in_any_models_brackets_is_not_graded(shop, server, said, graded):
    server.plays(Says(said))
    assert shop.trial().reply.text == graded
