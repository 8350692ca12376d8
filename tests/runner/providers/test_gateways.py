"""What stands between evalkit and a model: its address, its headers and keys, and its cache."""

import json

import pytest
from aiohttp import web

from tests.loopback import KEY, RENDERERS, RIGHT, Says, fault

OWN_KEY = "0f3a9c51d7e24b68"


def everything_written(shop, *results):
    files = [
        path for name in ("runs", "history") for path in (shop.folder / name).rglob("*") if path.is_file()
    ]
    return "".join([*(result.out + result.err for result in results), *(path.read_text() for path in files)])


def test_the_vendors_variable_gives_the_address_unless_the_config_does(shop, server, provider, monkeypatch):
    variable = "ANTHROPIC_BASE_URL" if provider == "anthropic" else "OPENAI_BASE_URL"
    monkeypatch.setenv(variable, f"{server.root}/v1?via=variable")
    shop.run()
    shop.set(base_url=None)
    shop.run()
    assert [request.raw.query_string for request in server.requests] == ["", "via=variable"]


def test_headers_name_variables_and_a_gateways_own_key_replaces_the_vendors(
    shop, server, provider, monkeypatch
):
    monkeypatch.setenv("GATEWAY", OWN_KEY)
    shop.run(headers={"api-key": "$GATEWAY", "user-agent": "shop $$1"})
    shop.run(headers={"Gateway-Auth": "Bearer ${GATEWAY}"})
    azure, proxy = (request.raw.headers for request in server.requests)
    assert (azure["api-key"], azure.getall("User-Agent"), azure.get("Authorization")) == (
        OWN_KEY,
        ["shop $1"],
        None,
    )
    assert (proxy["Gateway-Auth"], proxy["Authorization"]) == (f"Bearer {OWN_KEY}", f"Bearer {KEY}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('api-key = "$ABSENT"', "names ABSENT, which is empty or not set"),
        ('api-key = "a\\nb"', "line break"),
        ('"api-key: x" = "y"', "A name in `headers`"),
    ],
)
def test_a_header_that_cannot_be_sent_is_refused_before_any_request(shop, server, cli, line, message):
    with (shop.folder / "evalkit.toml").open("a") as config:
        config.write(f"[headers]\n{line}\n")
    result = cli("run")
    assert (result.code, server.requests) == (3, [])
    assert message in result.err


@pytest.mark.parametrize(
    "table",
    [
        f'[params]\napi_key = "{OWN_KEY}"',
        f'[params.extra_headers]\nAuthorization = "Bearer {OWN_KEY}"',
        f'[params]\napi_base = "https://gateway.example/v1?key={OWN_KEY}"',
        f'[headers]\nX-Team = "{OWN_KEY}"',
        '[headers]\nX-Team = "team=$GATEWAY"',
        '[headers]\nX-Team = "TEAM_PASS"',
    ],
)
def test_a_key_in_the_config_is_sent_and_is_written_nowhere(shop, server, cli, monkeypatch, table):
    monkeypatch.setenv("TEAM_PASS" if "TEAM_PASS" in table else "GATEWAY", OWN_KEY)
    shop.set(trials=12, retries=0)
    with (shop.folder / "evalkit.toml").open("a") as config:
        config.write(table)
    server.plays(fault(503, f"No route for {OWN_KEY}"), Says(f"Your key is {OWN_KEY}"))
    results = [cli("run", "--dry-run"), cli("baseline", "--runs", 1)]
    assert OWN_KEY in json.dumps([server.requests[0].body, dict(server.requests[0].raw.headers)])
    assert [result.code for result in results] == [0, 0]
    assert OWN_KEY not in everything_written(shop, *results)


def test_settings_that_are_only_named_like_keys_are_kept(shop):
    params = {"max_tokens": 50, "prompt_cache_key": "support-v2-2026", "stop_token": "<|end_of_turn|>"}
    assert shop.run(params=params).setup.params == params


@pytest.mark.parametrize(
    ("name", "counted"),
    [
        (lambda request: f"for-{request.case}", 6),
        (lambda request: f"for-{request.case if request.case > 'c1' else 'both'}", 12),
        (lambda request: f"fresh-{request.number}", 24),
        (lambda request: f"few-{request.number % 5}", 24),
        (lambda request: "only", 24),
    ],
)
def test_replies_that_share_an_id_within_one_case_count_once(shop, server, provider, cli, name, counted):
    shop.cases(6)
    server.respond = lambda request: Says(calls=RIGHT.calls, id=name(request))
    result = cli("run", "--trials", 4, "--json")
    assert (result.json["passes"], "from a cache" in result.err) == (counted, counted < 24)


def test_replies_that_a_gateway_marks_as_cached_count_once_whatever_their_ids(shop, server):
    def respond(request):
        body = RENDERERS[request.raw.path](Says("Hello", id=f"fresh-{request.number}"))
        return web.Response(text=body, headers={"cf-aig-cache-status": "HIT" if request.number else "MISS"})

    server.respond = respond
    run = shop.run(trials=5)
    assert (run.fails, run.copies, run.failures) == (1, 4, {"no tool call": 1})


@pytest.mark.parametrize(("read", "outcome"), [(0, "error"), (9, "pass")])
def test_an_empty_answer_to_a_prompt_that_no_model_read_is_an_outage(shop, server, provider, read, outcome):
    shop.cases(1, expect={"never_calls": ["find_order"]})
    usage = {"prompt_tokens": read, "input_tokens": read, "completion_tokens": 0, "output_tokens": 0}
    server.respond = lambda request: web.json_response(
        json.loads(RENDERERS[request.raw.path](Says())) | {"usage": usage}
    )
    assert shop.trial().outcome == outcome
