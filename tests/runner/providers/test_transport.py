"""Addresses, keys, proxies and certificates."""

import base64
import ssl

import pytest
import trustme
from aiohttp import web

from evalkit.core.errors import EvalkitError
from evalkit.runner.preparing import floats
from tests.loopback import KEY, PATHS, Says, Server, fault


def everything_written(shop, result):
    return result.out + result.err + "".join(path.read_text() for path in shop.folder.glob("runs/*/*"))


@pytest.mark.parametrize("key", [None, "", " \n", "sk-one\nsk-two"])
def test_a_missing_or_empty_key_is_refused_before_anything_is_sent_or_written(
    shop, server, provider, cli, monkeypatch, key
):
    shop.set(api_key_env="SHOP_KEY")
    if key is not None:
        monkeypatch.setenv("SHOP_KEY", key)
    result = cli("run")
    assert (result.code, server.requests, (shop.folder / "runs").exists()) == (3, [], False)
    assert "SHOP_KEY" in result.err


def test_an_empty_api_key_env_sends_no_key(shop, server, provider):
    shop.run(api_key_env="")
    assert "Authorization" not in server.requests[0].raw.headers


def test_a_key_pasted_in_place_of_its_variable_is_not_repeated(shop, cli):
    shop.set(api_key_env="sk-live-9d8c7b6a5f")
    result = cli("run")
    assert result.code == 3
    assert "9d8c7b6a5f" not in result.err


@pytest.mark.parametrize("status", [401, 400, 500, 200])
def test_a_key_that_the_server_echoes_is_written_nowhere(shop, server, provider, cli, status):
    shop.cases(2)
    echo = "Incorrect API key: " + f"{KEY}, " * 500
    says = Says(echo, [("find_order", f'{{"id": "{echo}"}}')])
    server.respond = lambda request: says if status == 200 or request.case == "c1" else fault(status, echo)
    written = everything_written(shop, cli("run"))
    assert "Incorrect API key" in written
    assert KEY[:9] not in written


def test_credentials_in_the_base_url_are_sent_and_never_shown(shop, server, cli):
    shop.set(base_url=f"http://shop:open%40sesame@127.0.0.1:{server.port}/v1?key=q7Hx92kLp0")
    server.respond = lambda request: fault(
        401, f"open@sesame {request.raw.headers['Authorization']} {request.raw.url}"
    )
    written = everything_written(shop, cli("run")) + cli("run", "--dry-run").out
    sent = server.requests[0].raw
    login = base64.b64encode(b"shop:open@sesame").decode()
    assert (sent.headers["Authorization"], sent.query["key"]) == (f"Basic {login}", "q7Hx92kLp0")
    assert not any(secret in written for secret in ("sesame", login, "q7Hx92kLp0"))


def test_a_redirect_is_not_followed(shop, server, provider, cli):
    with Server() as elsewhere:
        server.plays(web.Response(status=307, headers={"Location": elsewhere.root + PATHS[provider]}))
        result = cli("run")
    assert (result.code, elsewhere.requests) == (3, [])
    assert f"redirects to {elsewhere.root}" in result.err


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("anthropic", ""),
        ("anthropic", "/v1/"),
        ("anthropic", "/v1/messages"),
        ("openai-chat", "/v1/chat/completions"),
    ],
)
def test_base_url_may_be_written_in_any_usual_way(shop, server, name, ending):
    shop.run(provider=name, base_url=server.root + ending)
    assert server.requests[0].raw.path == PATHS[name]


@pytest.mark.parametrize("url", ["127.0.0.1:8000/v1", "http://", "http://127.0.0.1:port", "http://[::1"])
def test_a_base_url_that_is_no_address_is_refused(shop, url):
    with pytest.raises(EvalkitError, match="`base_url` is not a web address"):
        shop.run(base_url=url)


def test_params_cannot_turn_streaming_on(shop):
    with pytest.raises(EvalkitError, match="`params` sets `stream`"):
        shop.run(params={"stream": True})


def test_the_environments_proxy_is_used_unless_no_proxy_exempts_the_host(shop, server, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://me:pr0xy-word@127.0.0.1:{proxy.port}")
        shop.run()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        shop.run()
    (proxied,), (direct,) = proxy.requests, server.requests
    assert proxied.raw.headers["Host"] == f"127.0.0.1:{server.port}"
    assert (
        proxied.raw.headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:pr0xy-word').decode()}"
    )
    assert "Proxy-Authorization" not in direct.raw.headers


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_private_authority_is_trusted_once_the_environment_names_it(shop, monkeypatch, variable):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("authority.pem")
    with Server(context) as secure:
        shop.set(base_url=f"{secure.root}/v1")
        with pytest.raises(EvalkitError, match=r"not trusted.*SSL_CERT_FILE"):
            shop.run()
        monkeypatch.setenv(variable, "authority.pem")
        assert shop.run().passes == 1


def test_a_floating_name_draws_a_warning_to_pin_it(shop, cli):
    assert "Pin `model`" in cli("run", "--model", "gpt-4o").err
    assert "Pin `model`" not in cli("run", "--model", "gpt-4o-2024-08-06").err


def test_only_names_known_to_float_are_called_floating():
    floating = [
        "gpt-5.4-mini",
        "openai/gpt-4.1",
        "o3",
        "claude-haiku-4-5",
        "mistral-large-latest",
        "llama3:latest",
    ]
    pinned = ["gpt-5.5-2026-04-23", "gpt-6-sol", "claude-opus-4-6", "claude-haiku-4-5-20251001", "my-agent"]
    assert [name for name in floating + pinned if floats(name)] == floating
