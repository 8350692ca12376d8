import subprocess

import pytest

from evalkit.core.config import load_config
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({"model": None}, [], "sets no `model`"),
        ({"provider": None}, [], "sets no `provider`"),
        ({"provider": "python"}, [], "needs a `target`"),
        ({"provider": "python", "target": "absent:answer"}, [], "Cannot load 'absent:answer'"),
        ({"cases": "absent.jsonl"}, [], "no such file"),
        ({}, ["--filter", "smok"], "Did you mean 'smoke'?"),
        ({}, ["--outage", "0.3"], "for the scripted stub"),
        ({}, ["--outage", "30"], "from 0 to 1"),
        ({}, ["--trials", "0"], "'trials' is 0"),
        ({}, ["--seed", ""], "--seed is empty"),
        ({}, ["--shard", "0/2"], "I from 1 to N"),
        ({}, ["--shard", "1/2"], "too many for 1 case"),
        ({}, ["--out", "system.md"], "never overwritten"),
        ({}, ["--resume"], "is unfinished"),
    ],
)
def test_what_can_be_refused_is_refused_before_any_request(shop, server, cli, settings, flags, message):
    shop.cases(1, suite="smoke")
    shop.set(**settings)
    result = cli("run", *flags)
    assert (result.code, server.requests, (shop.folder / "runs").exists()) == (3, [], False)
    assert message in result.err


def test_a_run_of_the_same_name_is_never_overwritten(shop, cli):
    path = shop.run(seed="nightly").path
    before = path.read_bytes()
    assert cli("run", "--seed", "nightly").code == 3
    assert path.read_bytes() == before


def test_runs_made_back_to_back_are_ordered_and_named_apart(shop):
    first, second = (prepare_run(load_config(), RunOptions()) for _ in range(2))
    assert first.time < second.time
    assert first.path != second.path


def test_the_header_holds_the_plan_the_price_and_the_commit(shop):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    prices = {"pinned-2026-06-01": {"input": 2, "output": 8}}
    run = prepare_run(load_config().with_settings(name="shop", trials=4, prices=prices), RunOptions())
    assert (run.suite_name, run.planned, run.price.output, run.trials) == ("shop", {"c0": 4}, 8, ())
    assert subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).startswith(run.setup.commit)


def test_a_dry_run_needs_no_key_and_shows_the_request_that_would_go_first(shop, server, provider, cli):
    shop.cases(3)
    shop.set(trials=2, concurrency=1, api_key_env="UNSET_KEY")
    shown, text = cli("run", "--dry-run", "--json").json, cli("run", "--dry-run").out
    assert (server.requests, (shop.folder / "runs").exists()) == ([], False)
    assert f"6 calls for 3 cases would go to {server.root}/v1/" in text
    shop.run(api_key_env="")
    assert (shown["calls"], shown["request"]) == (len(server.requests), server.requests[0].body)


def test_the_stub_repeats_for_a_seed_and_its_outage_is_neither_retried_nor_given_up(shop):
    shop.cases(40)
    shop.set(provider=None, model="stub-2026-06-01", trials=5)
    one, again, other = (shop.run(seed=seed, out=out, outage=0.9) for seed, out in ("ax", "ay", "bz"))
    assert one.trials == again.trials != other.trials
    assert (one.finished, {trial.attempts for trial in one.trials}) == (True, {1})
    assert 160 < one.errors < 200
