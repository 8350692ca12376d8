import pytest

from evalkit.core.cases import Case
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


# Joined here, so that no scanner takes this file for a leak.
AWS_KEY = "AKIA" + "Q3EGRT5Y7UW2ZP4M"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"Use {AWS_KEY}.", "Use [hidden]."),
        ("eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln", "[hidden]"),
        ("Sent Bearer 9f8e7d6c5b4a39281706", "Sent Bearer [hidden]"),
        ('{"api_key": "9f8e7d6c5b4a39281706"}', '{"api_key": "[hidden]"}'),
        ("postgres://app:hunter2@db/shop", "postgres://[hidden]@db/shop"),
        (
            "-----BEGIN PRIVATE " + f"KEY-----\n{'Qk9P' * 16}\n-----END",
            "-----BEGIN PRIVATE " + "KEY-----[hidden]-----END",
        ),
    ],
)
def test_a_key_that_is_in_no_variable_is_known_by_its_shape_or_its_label(text, shown):
    assert Scrubber().text(text) == shown
    assert Scrubber().text(text) != text


@pytest.mark.parametrize(
    "text",
    [
        "sk-1234-blue-large-shirt",
        "task-1234567890abcdefgh",
        "The key: turn it twice.",
        "ASIA-PACIFIC-SALES-2026",
    ],
)
def test_ordinary_names_do_not_look_like_keys(text):
    assert Scrubber().text(text) == text


def test_a_made_up_token_of_the_case_itself_stays_in_the_reply():
    case = Case(id="reset", input="Reset with token: abc123456789xyz")
    reply = Reply("Used token: abc123456789xyz", (ToolCall("reset", {"token": "abc123456789xyz"}),))
    assert Scrubber().reply(reply, case) is reply
    assert "abc123" not in repr(Scrubber().reply(reply))


def test_the_keys_of_a_dotenv_file_and_of_another_tools_config_are_learnt(tmp_path):
    (tmp_path / ".env.local").write_text('REGION=eu-west-1\nexport SHOP_TOKEN="0a1b2c3d4e"\n')
    scrubber = Scrubber()
    scrubber.read_dotenv(tmp_path)
    scrubber.learn({"providers": [{"apiKey": "5f6a7b8c9d"}, {"apiKey": "not-needed"}]})
    assert (
        scrubber.text("eu-west-1 0a1b2c3d4e 5f6a7b8c9d not-needed")
        == "eu-west-1 [hidden] [hidden] not-needed"
    )
