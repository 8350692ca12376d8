from dataclasses import replace
from pathlib import Path

import pytest

from evalkit.core.errors import EvalkitError
from evalkit.results.run_file import read_run
from evalkit.runner.shards import merge


@pytest.fixture(autouse=True)
def _seven_scripted_cases(shop):
    shop.cases(7, suite="smoke")
    shop.set(provider=None, model="stub-2026-06-01", trials=4)


def test_merged_shards_are_the_run_that_one_machine_would_have_drawn(shop, cli):
    whole = shop.run(seed="night")
    paths = [cli("run", "--seed", "night", "--shard", f"{n}/3", "--json").json["path"] for n in (3, 1, 2)]
    assert cli("merge", *paths, "--out", "merged.jsonl", "--json").json["cases"] == 7
    assert replace(read_run(Path("merged.jsonl")), time=whole.time) == whole


def test_shards_with_default_names_merge_under_the_earliest(shop):
    second, first = shop.run(shard=(2, 2)), shop.run(shard=(1, 2))
    merged = merge([first.path, second])
    assert (merged.name, merged.time, merged.finished, len(merged.trials)) == (
        second.name,
        second.time,
        True,
        28,
    )


def test_a_missing_or_unfinished_shard_leaves_the_run_incomplete(shop, cli):
    one, two, three = (shop.run(shard=(n, 3)) for n in (1, 2, 3))
    result = cli("merge", one.path, three.path, "--out", "merged.jsonl")
    assert (result.code, read_run(Path("merged.jsonl")).finished) == (0, False)
    assert "Missing shards: 2/3" in result.err
    assert not merge([one, replace(two, finished=False), three]).finished


def test_a_resume_draws_the_shard_that_a_merge_lacked(shop, cli):
    whole = shop.run(seed="night")
    merge([shop.run(seed="night", shard="1/2")], "merged.jsonl")
    assert cli("run", "--resume", "--out", "merged.jsonl").code == 0
    merged = read_run(Path("merged.jsonl"))
    assert (merged.finished, merged.left_out) == (True, ())
    assert sorted(merged.trials, key=lambda trial: trial.case) == list(whole.trials)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shard": "1/2"}, "overlap"),
        ({"shard": None}, "is not a shard"),
        ({"shard": "2/3"}, "number of shards"),
        ({"model": "stub-2026-09-15"}, "differ in: model"),
        ({"trials": 2}, "trials a case"),
        ({"filter": "smoke"}, "filter"),
        ({"temperature": 1}, "temperature"),
        ({"seed": "tuesday"}, "--seed"),
    ],
)
def test_overlapping_or_mismatched_shards_are_refused(shop, options, message):
    shards = [shop.run(shard="1/2", seed="monday"), shop.run(**{"shard": "2/2"} | options)]
    with pytest.raises(EvalkitError, match=message):
        merge(shards, "merged.jsonl")
    assert not Path("merged.jsonl").exists()


def test_shards_of_different_versions_of_a_suite_are_refused(shop):
    first = shop.run(shard="1/2")
    shop.cases(7, suite="smoke", input="Reworded")
    with pytest.raises(EvalkitError, match="differ in: cases"):
        merge([first, shop.run(shard="2/2")])


def test_a_lone_shard_cannot_be_recorded(shop, cli):
    assert cli("gate", shop.run(shard="1/2").path, "--record").code == 3
