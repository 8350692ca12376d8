import pytest

from evalkit.core.secrets import Scrubber
from evalkit.core.trials import Reply, ToolCall


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("SEARCH_API_KEY", "tvly-0a1b2c3d\n", "tvly-0a1b2c3d"),
        ("GH_TOKEN", "abcdefghijklmnopqrstuvwxyz", "abcdefghijklmnopqrstuvwxyz"),
        ("https_proxy", "me:hunter%242@127.0.0.1:3128", "hunter$2"),
        ("DATABASE_URL", "postgres://app:s3cr3t@127.0.0.1/app", "s3cr3t"),
        ("ORDERS_DB", "mongodb+srv://app:s3cr3t@127.0.0.1/app", "s3cr3t"),
        ("SHOP_AUTH", "0a1b2c3d4e5f", "0a1b2c3d4e5f"),
        ("STORAGE_CONNECTION_STRING", "Name=a;Key=b1==", "Name=a;Key=b1=="),
        ("DB_PASSWORD", "p4ss/word+", "p4ss%2Fword%2B"),
    ],
)
def test_the_environments_secrets_are_hidden(monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    assert Scrubber().text(f"got {secret}.") == "got [hidden]."


@pytest.mark.parametrize(
    ("name", "value"), [("SORT_KEY", "order_id"), ("MAX_TOKENS", "4096"), ("KEY_FILE", "/etc/shop/key.pem")]
)
def test_a_setting_that_is_only_named_like_a_secret_is_left(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert Scrubber().text(value) == value


def test_the_configured_key_is_hidden_whatever_its_variable_but_a_placeholder_is_not(monkeypatch):
    monkeypatch.setenv("ONE", "password")
    monkeypatch.setenv("OTHER", "ollama")
    assert Scrubber("ONE").text("password") == "[hidden]"
    assert Scrubber("OTHER").text("Run ollama pull.") == "Run ollama pull."


def test_a_reply_is_scrubbed_at_every_depth():
    def reply(word):
        return Reply(
            word, (ToolCall(word, {word: [{"a": word}, 1]}), ToolCall("f", malformed=word)), model=word
        )

    scrubber = Scrubber()
    scrubber.add(["sk-12345"])
    assert scrubber.reply(reply("sk-12345")) == reply("[hidden]")
