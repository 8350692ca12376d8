from pathlib import Path

import pytest

from evalkit.core.config import Config, load_config
from evalkit.core.errors import EvalkitError, FileError


def config_of(text, name="evalkit.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(name)


def test_with_no_file_the_defaults_hold(folder):
    assert load_config() == Config()


def test_paths_are_relative_to_the_file_defaults_included(folder):
    config = config_of("system = 'suite\\prompt.md'", "evals/evalkit.toml")
    assert (config.system, config.history) == (
        Path("evals/suite/prompt.md"),
        Path("evals/history/main.jsonl"),
    )


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("\ufefffloor = 0\r\nmaxErrorShare = 0.2\r\n", "evalkit.toml"),
        ("Floor = 0\nmax-error-share = 0.2", "evalkit.toml"),
        ('\ufeff{"floor": 0, "Max Error Share": 0.2}', "evalkit.json"),
    ],
)
def test_a_config_as_people_save_it_reads_like_a_clean_one(folder, text, name):
    config = config_of(text, name)
    assert (config.floor, config.max_error_share) == (0, 0.2)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("trials = 5\nflor = 0.75", "line 2: unknown key 'flor'. Did you mean 'floor'"),
        ("floor = 75", r"line 1: 'floor' is 75, but .* \(write 75% as 0.75\)"),
        ("floor = nan", "line 1: 'floor' is nan"),
        ("\ntrials = true", "line 2: 'trials' is True"),
        ('provider = "openai"', "line 1: .*'openai-chat'"),
        ("model = gpt", "not valid TOML.*line 1.*straight quotes"),
        ("max_error_share = 0.1\nmaxErrorShare = 0.2", "are the same setting"),
        ("params = " + "[" * 5000 + "]" * 5000, "nested more than 64"),
        ("#" * 2_000_000, "over the limit of 1 MB"),
        ("floor = 0.5".encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_config_is_refused_with_its_line_and_cure(folder, text, said):
    with pytest.raises(FileError, match=f"^evalkit.toml.*{said}"):
        config_of(text)


def test_a_key_pasted_into_the_config_is_not_repeated(folder):
    with pytest.raises(FileError) as refusal:
        config_of('api_key = "sk-proj-abc123secret"')
    assert "abc123secret" not in str(refusal.value)


def test_a_flag_replaces_a_key_and_is_checked_like_one(folder):
    config = config_of("floor = 0.75\ntrials = 7")
    changed = config.with_settings(floor=0, trials=None)
    assert (changed.floor, changed.trials, changed.file) == (0, 7, config.file)
    with pytest.raises(EvalkitError, match="fraction from 0 to 1"):
        config.with_settings(floor=75)


def test_a_config_extends_another_whose_paths_stay_its_own(folder):
    Path("shared.toml").write_text(
        'model = "m"\nsystem = "prompt.md"\ntrials = 9\n'
        "[params]\na = 1\nb = 1\n[scores.tone]\nrange = [1, 5]\n"
    )
    Path("refunds").mkdir()
    Path("refunds/evalkit.toml").write_text('extends = "../shared.toml"\ntrials = 2\n[params]\nb = 2\n')
    config = load_config("refunds/evalkit.toml")
    assert (config.model, config.trials, config.params) == ("m", 2, {"a": 1, "b": 2})
    assert config.scores["tone"].range == (1, 5)
    assert config.system.resolve() == folder / "prompt.md"
    assert config.history == Path("refunds/history/main.jsonl")
    assert [one.resolve() for one in config.folders] == [folder / "refunds", folder]


@pytest.mark.parametrize(("parent", "said"), [("a.toml", "circle"), ("gone.toml", "no file")])
def test_a_broken_extends_is_refused(folder, parent, said):
    Path("a.toml").write_text('extends = "b.toml"')
    Path("b.toml").write_text(f'extends = "{parent}"')
    with pytest.raises(FileError, match=f"b.toml.*{said}"):
        load_config("a.toml")


def test_flags_add_to_the_scores_and_budgets(folder):
    Path("evalkit.toml").write_text(
        '[scores.harm]\nrange = [0, 1]\nbetter = "lower"\n[budgets]\ncost = 0.25\n'
    )
    config = load_config().with_settings(scores=["harm=0..10", "tone=-1..1.5"], budgets=["latency=0.5"])
    assert [(s.range, s.better) for s in config.scores.values()] == [
        ((0, 10), "lower"),
        ((-1, 1.5), "higher"),
    ]
    assert config.budgets == {"cost": 0.25, "latency": 0.5}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[scores.tone]\nrange = [5, 1]", "lowest value"),
        ("[scores.tone]\nrange = [1, 5]\nflor = 2", "unknown key 'scores.tone.flor'"),
        ("[budgets]\nmoney = 0.2", "output_tokens"),
        ('[judge]\nmodel = "m"', "'judge.provider' is missing"),
        ('headers = "Bearer hunter2"', "'headers' is wrong"),
        ('[judge]\nprovider = "stub"\nmodel = "m"\napi_key = "hunter2"', "unknown key"),
    ],
)
def test_a_mistake_in_a_table_is_named_and_no_key_is_repeated(folder, text, said):
    Path("evalkit.toml").write_text(text)
    with pytest.raises(FileError, match=said) as refusal:
        load_config()
    assert "hunter2" not in str(refusal.value)
