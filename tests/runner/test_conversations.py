"""Conversations and tool loops, in each wire format and for a Python agent."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from aiohttp import web

from evalkit.results.run_file import read_run
from evalkit.runner.shards import merge
from tests.loopback import KEY, RIGHT, Says, fault

RESULTS = {"find_order": {"status": "shipped"}}
TURNS = [
    {"input": "Where is my order?", "expect": {"calls": []}},
    {"input": "It is number 1", "expect": {"tool": "find_order", "args": {"id": 1}, "contains": "shipped"}},
]
ASKS, TELLS = Says("Which one?"), Says("It has shipped.")


def talks(shop, turns=TURNS, **fields):
    (shop.folder / "cases.jsonl").write_text(json.dumps({"id": "talk", "turns": turns, **fields}))


def test_a_conversation_with_a_tool_loop_is_one_trial_whose_steps_add_up(shop, server, provider):
    talks(shop, tool_results=RESULTS)
    server.plays(ASKS, RIGHT, TELLS)
    (trial,) = read_run(shop.run().path).trials
    reply = trial.reply
    assert (trial.outcome, trial.attempts, reply.text) == ("pass", 1, "It has shipped.")
    assert (reply.input_tokens, reply.output_tokens, reply.cached_tokens) == (300, 60, 180)
    assert [(turn.text, len(turn.calls)) for turn in reply.turns] == [("Which one?", 0), (reply.text, 1)]
    call_id = reply.messages[3]["tool_calls"][0]["id"]
    call = {"id": call_id, "type": "function", "function": {"name": "find_order", "arguments": '{"id": 1}'}}
    assert reply.messages == (
        {"role": "user", "content": "Where is my order?"},
        {"role": "assistant", "content": "Which one?"},
        {"role": "user", "content": "It is number 1"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": '{"status": "shipped"}'},
        {"role": "assistant", "content": "It has shipped."},
    )


def test_each_api_gets_its_reasoning_back_and_the_results_in_its_own_shape(shop, server, provider):
    shop.cases(1, tool_results={"find_order": "Shipped."})
    server.plays(Says(calls=[("find_order", "{}"), ("refund", "{}")]), TELLS)
    shop.run()
    sent, absent = server.requests[1].messages, '{"error": "This tool is not available."}'
    if provider == "openai-chat":
        assert [call["id"] for call in sent[-3]["tool_calls"]] == ["call_0", "call_1"]
        results = [(message["tool_call_id"], message["content"]) for message in sent[-2:]]
    elif provider == "openai-responses":
        assert sent[1] == {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}
        assert [item["type"] for item in sent[2:]] == ["function_call"] * 2 + ["function_call_output"] * 2
        results = [(item["call_id"], item["output"]) for item in sent[-2:]]
    else:
        assert sent[1]["content"][0] == {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}
        assert [message["role"] for message in sent] == ["user", "assistant", "user"]
        results = [(block["tool_use_id"], block["content"]) for block in sent[2]["content"]]
    assert [(name[-1], content) for name, content in results] == [("0", "Shipped."), ("1", absent)]


def test_a_gateways_signatures_go_back_and_a_call_without_an_id_is_given_one(shop, server):
    shop.cases(1, tool_results=RESULTS)
    call = {"function": {"name": "find_order", "arguments": "{}"}, "extra_content": {"signature": "c2ln"}}
    message = {"reasoning_details": [{"data": "x"}], "tool_calls": [call], "annotations": []}
    server.plays(web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]}), TELLS)
    shop.run()
    said, result = server.requests[1].messages[-2:]
    assert said == {
        "role": "assistant",
        "content": None,
        "reasoning_details": [{"data": "x"}],
        "tool_calls": [call | {"type": "function", "id": result["tool_call_id"]}],
    }


def test_a_failure_names_its_turn(shop, server):
    talks(shop, tool_results=RESULTS)
    server.plays(ASKS, ASKS)
    trial = shop.trial()
    assert (trial.outcome, trial.reason, trial.turn) == ("fail", "no tool call", 2)


def test_an_outage_in_step_three_retries_step_three_alone(shop, server, provider):
    talks(shop, tool_results=RESULTS)
    server.plays(ASKS, RIGHT, fault(503), TELLS)
    trial = shop.trial()
    assert (trial.outcome, trial.attempts, len(server.requests)) == ("pass", 2, 4)
    assert server.requests[2].body == server.requests[3].body


def test_an_outage_that_lasts_keeps_the_steps_before_it_and_a_resume_starts_afresh(shop, server):
    talks(shop, tool_results=RESULTS)
    server.plays(ASKS, fault(503), ASKS, RIGHT, TELLS)
    (trial,) = read_run(shop.run(retries=0).path).trials
    assert (trial.outcome, trial.turn, trial.reply.stop) == ("error", 2, "unfinished")
    assert (trial.reply.input_tokens, len(trial.reply.messages)) == (100, 3)
    assert shop.trial(resume=True).outcome == "pass"


@pytest.mark.parametrize(("own", "calls"), [({}, 3), ({"max_steps": 2}, 2)])
def test_a_loop_that_never_ends_fails_at_its_limit(shop, server, own, calls):
    shop.cases(1, tool_results=RESULTS, **own)
    trial = shop.trial(max_steps=3)
    assert (trial.outcome, trial.reason, len(server.requests)) == ("fail", "too many steps", calls)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [(Says("Wh", stop="truncated"), "truncated"), (Says(calls=[("find_order", "{")]), "malformed arguments")],
)
def test_a_broken_answer_ends_the_conversation(shop, server, provider, answer, reason):
    talks(shop, tool_results=RESULTS)
    server.plays(answer)
    trial = shop.trial()
    assert (trial.reason, trial.turn, len(server.requests)) == (reason, 1, 1)


def test_a_call_is_answered_before_the_next_turn_even_with_no_tool_results(shop, server):
    talks(shop)
    shop.run()
    roles = [message["role"] for message in server.requests[1].messages]
    assert (len(server.requests), roles) == (2, ["system", "user", "assistant", "tool", "user"])


def test_a_key_is_hidden_all_through_a_transcript(shop, server):
    talks(shop, tool_results=RESULTS)
    server.plays(Says(f"Is {KEY} yours?"), RIGHT, TELLS)
    assert KEY not in shop.run().path.read_text()


def test_a_template_shapes_every_turn(shop, server):
    talks(shop, metadata={"plan": "pro"})
    (shop.folder / "ask.txt").write_text("[{{ metadata.plan }}] {{ input }}")
    shop.run(template="ask.txt")
    assert [request.case for request in server.requests] == [f"[pro] {turn['input']}" for turn in TURNS]


@pytest.mark.parametrize("messages", ["()", "[*case.input, said]", "[said]"])
def test_a_python_agent_gets_the_messages_so_far_and_nothing_that_is_expected(shop, messages):
    talks(shop, [{"input": word, "expect": {"contains": word}} for word in "ab"], reference="secret")
    shop.agent(
        "from evalkit import Reply\n"
        "def answer(case):\n"
        "    assert (case.turns, case.expect, case.reference) == ((), None, None)\n"
        "    said = {'role': 'assistant', 'content': '+'.join(m['content'] for m in case.input)}\n"
        f"    return Reply(said['content'], cost=0.25, messages={messages})"
    )
    trial = shop.trial()
    assert [message["content"] for message in trial.reply.messages] == ["a", "a", "b", "a+a+b"]
    assert (trial.outcome, trial.reply.cost) == ("pass", 0.5)


def test_a_python_agent_that_crashes_in_its_second_turn_fails_there(shop):
    talks(shop)
    shop.agent("def answer(case): return {1: 'Which one?'}[len(case.input)]")
    trial = shop.trial()
    assert (trial.outcome, trial.reason, trial.turn) == ("fail", "crashed: KeyError", 2)


def test_a_dry_run_counts_turns_and_the_most_that_loops_may_take(shop, cli):
    talks(shop, tool_results=RESULTS, max_steps=4)
    shown = cli("run", "--dry-run", "--trials", 3, "--json").json
    assert (shown["calls"], shown["most_calls"]) == (6, 24)
    assert shown["request"]["messages"][-1]["content"] == "Where is my order?"


def test_anthropic_takes_a_later_system_message_only_after_a_users(shop, server, cli):
    shop.set(provider="anthropic")
    user, system = {"role": "user", "content": "Hello"}, {"role": "system", "content": "Be brief."}
    shop.cases(1, input=[user, system])
    shop.run()
    assert (server.requests[0].messages, server.requests[0].body["system"]) == (
        [user, system],
        "Help with orders.",
    )
    talks(shop, [TURNS[0], TURNS[1] | {"input": [system, user]}])
    result = cli("run")
    assert (result.code, len(server.requests)) == (3, 1)
    assert "case 'talk' is a system message where" in result.err


def test_half_a_surrogate_pair_in_an_answer_goes_back_as_it_came(shop, server):
    talks(shop)
    server.plays(Says("Which \ud83d"))
    assert read_run(shop.run().path).trials[0].turn == 2
    assert server.requests[1].messages[-2]["content"] == "Which \ud83d"


def test_conversations_run_on_an_executor_and_in_shards(shop):
    lines = (
        json.dumps({"id": name, "turns": [{"input": "a"}, {"input": "b", "expect": {"equals": "3 m"}}]})
        for name in "xy"
    )
    (shop.folder / "cases.jsonl").write_text("\n".join(lines))
    shop.agent("def answer(case, context): return f'{len(case.input)} {context.model}'")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        shards = [shop.run(model="m", executor=pool, shard=(number, 2)) for number in (1, 2)]
    assert merge(shards).passes == 2


def test_forbidden_text_is_found_in_any_step_of_its_own_turn_alone(shop, server):
    careful = [{"input": "Hello"}, {"input": "Where is it?", "expect": {"not_contains": "password"}}]
    talks(shop, careful, tool_results=RESULTS)
    server.plays(Says("Your password?"), RIGHT, TELLS)
    assert shop.trial().outcome == "pass"
    server.plays(ASKS, Says("The password is 1234.", RIGHT.calls), TELLS)
    assert ((trial := shop.trial()).reason, trial.turn) == ("forbidden text", 2)


@pytest.mark.parametrize(("messages", "outcome"), [("[CALL]", "fail"), ("case.input", "pass")])
def test_a_call_that_only_an_agents_transcript_shows_counts_unless_the_case_scripted_it(
    shop, messages, outcome
):
    def calling(call_id):
        call = {"id": call_id, "function": {"name": "find_order", "arguments": "{}"}}
        return {"role": "assistant", "tool_calls": [call]}

    asked = [{"role": "user", "content": "Hi"}, calling("scripted"), {"role": "tool", "content": "ok"}]
    shop.cases(1, input=asked, expect={"never_calls": "find_order"})
    reply = f"evalkit.Reply('Done', messages={messages})"
    shop.agent(f"import evalkit\nCALL = {calling('own')}\ndef answer(case): return {reply}")
    assert shop.trial().outcome == outcome


def test_a_model_that_does_not_reason_can_hold_a_conversation(shop, server):
    shop.set(provider="openai-responses")
    talks(shop, tool_results=RESULTS)
    answers = iter([ASKS, RIGHT, TELLS])
    refusal = "This model has no encrypted content to include."
    server.respond = lambda request: fault(400, refusal) if request.body.get("include") else next(answers)
    assert shop.trial().outcome == "pass"


@pytest.mark.parametrize(("first", "cost"), [("'Hello'", 0.25), ("Reply('Hello', input_tokens=9)", None)])
def test_a_canned_turn_does_not_void_the_cost_that_an_agent_states(shop, first, cost):
    talks(shop)
    answer = f"{first} if len(case.input) == 1 else Reply('Shipped', cost=0.25)"
    shop.agent(f"from evalkit import Reply\ndef answer(case): return {answer}")
    assert shop.trial().reply.cost == cost
