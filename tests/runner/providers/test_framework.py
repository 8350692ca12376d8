"""The manual's recipe for an agent framework, run against the local server."""

import json

import pytest

from tests.conftest import ROOT
from tests.loopback import SERVED, Says, fault
from tests.test_docs import blocks_of


def test_the_recipe_holds_a_conversation_with_a_tool_loop_and_outlasts_an_outage(shop, server, monkeypatch):
    pytest.importorskip("pydantic_ai")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.root}/v1")
    shop.agent({title: text for _, title, text, *_ in blocks_of(ROOT / "docs" / "agents.md")}["support.py"])
    shop.set(tools=None)
    expect = {"tool": "track_order", "args": {"order_id": "A1"}, "contains": "shipped"}
    turns = [{"input": "Where is it?", "expect": {"calls": []}}, {"input": "A1", "expect": expect}]
    case = {"id": "track", "turns": turns, "metadata": {"orders": {"A1": "on a van"}}}
    (shop.folder / "cases.jsonl").write_text(json.dumps(case))
    tracks = Says(calls=[("track_order", '{"order_id": "A1"}')])
    server.plays(Says("Which order?"), fault(503), tracks, Says("It has shipped."))

    trial = shop.trial(model="next-snapshot")

    assert (trial.outcome, trial.attempts) == ("pass", 2), trial.detail
    assert (trial.reply.model, trial.reply.input_tokens) == (SERVED, 300)
    last = server.requests[-1]
    said = [message["content"] for message in last.messages]
    assert said == ["Help with orders.", "Where is it?", "Which order?", "A1", None, "on a van"]
    assert last.body["model"] == "next-snapshot"
