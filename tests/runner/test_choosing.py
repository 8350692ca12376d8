"""Which cases and models a run draws."""

import json
from pathlib import Path

import pytest

from evalkit.results.loading import load_run
from evalkit.results.run_file import read_run
from evalkit.runner.shards import merge
from tests.loopback import RIGHT, WRONG, fault


@pytest.fixture(autouse=True)
def _six_cases_of_three_kinds(shop):
    shop.cases(6)
    cases = [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]
    lines = (json.dumps(case | {"kind": "abc"[n // 2]}) for n, case in enumerate(cases))
    Path("cases.jsonl").write_text("\n".join(lines))


def ids(run):
    return [case.id for case in run.cases]


def test_filters_cases_and_failures_add_up(shop, server, cli):
    server.respond = lambda request: WRONG if request.case == "c5" else RIGHT
    red = shop.run().path
    result = cli("run", "--filter", "A", "--case", "c2", "--case", "c0", "--failed", red, "--json")
    run = read_run(Path(result.json["path"]))
    assert (ids(run), run.left_out) == (["c0", "c1", "c2", "c5"], ("c3", "c4"))
    assert (shop.run(filter=["c", "a"]).filter, shop.run(filter="b").filter) == ("a, c", "b")


def test_an_unknown_case_and_a_run_with_no_failure_are_refused(shop, server, cli):
    green = shop.run().path
    for flags, message in (
        (["--case", "c11"], "Did you mean 'c1'?"),
        (["--failed", green], "no case that failed"),
    ):
        result = cli("run", *flags)
        assert (result.code, len(server.requests)) == (3, 6)
        assert message in result.err


def test_a_resume_remembers_the_choice(shop, server):
    server.plays(fault(503))
    shop.run(filter=["a", "b"], case="c5", retries=0)
    resumed = shop.run(resume=True)
    assert (resumed.passes, len(server.requests)) == (5, 6)


def test_merged_shards_leave_out_only_what_the_filter_did(shop):
    shards = [shop.run(filter=["a", "b"], shard=(number, 2), seed="night") for number in (1, 2)]
    assert shards[0].left_out == ("c1", "c3", "c4", "c5")
    assert merge(shards).left_out == ("c4", "c5")


def test_several_models_share_their_minutes_and_get_a_file_each(shop, server, cli):
    shop.set(concurrency=1, trials=2)
    result = cli("run", "--model", "old", "--model", "vendor/new", "--out", "both", "--json")
    asked = [(request.case, request.body["model"]) for request in server.requests]
    pairs = list(zip(asked[::2], asked[1::2], strict=True))
    assert all(one[0] == other[0] and one[1] != other[1] for one, other in pairs)
    old, new = (read_run(Path(line["path"])) for line in result.lines)
    assert (old.path, old.passes, new.passes, new.model) == (Path("both/old.jsonl"), 12, 12, "vendor/new")
    assert (old.name, old.time) == (new.name, new.time)


@pytest.mark.parametrize("out", [None, "both"])
def test_one_models_outage_spares_the_other_and_a_resume_draws_only_what_is_missing(shop, server, out):
    server.respond = lambda request: fault(503) if request.body["model"] == "new" else RIGHT
    options = {"model": ["old", "new"], "trials": 5, "retries": 0, "concurrency": 2, "out": out}
    old, new = shop.run(**options)
    assert (old.passes, old.finished, new.errors, new.finished) == (30, True, 30, False)
    server.plays()
    server.requests.clear()
    assert [run.passes for run in shop.run(resume=True, **options)] == [30, 30]
    assert len(server.requests) == 30


def test_a_model_named_twice_or_one_file_for_several_is_refused(server, cli):
    assert "twice" in cli("run", "--model", "m", "--model", "m").err
    assert "give --out a folder" in cli("run", "--model", "m", "--model", "n", "--out", "run.jsonl").err
    assert not server.requests


def test_an_agent_learns_each_model_from_its_context_or_is_warned_of(shop, cli):
    shop.agent("def answer(case, context): return context.model")
    assert [run.trials[0].reply.text for run in shop.run(model=["m", "n"])] == ["m", "n"]
    shop.agent("def answer(case): return 'Hello'")
    assert "runs the same agent" in cli("run", "--model", "m", "--model", "n").err


def test_chosen_cases_that_are_all_too_long_fail_again_and_blame_no_set_up(shop, server):
    server.respond = lambda request: (
        fault(400, code="context_length_exceeded") if request.case < "c2" else RIGHT
    )
    assert shop.run(failed=shop.run(), trials=6).failures == {"context too long": 12}


def test_column_maps_a_cases_file_on_every_command_that_reads_one(folder, cli):
    Path("golden.csv").write_text("question,answer\nWhen do you open?,nine\nDo you ship abroad?,No\n")
    Path("evalkit.toml").write_text(
        'model = "stub-2026-06-01"\ncases = "golden.csv"\n[columns]\ninput = "question"'
    )
    for command in (
        "run --out a.jsonl",
        "regrade a.jsonl --out b.jsonl",
        "baseline --runs 3 --json",
        "check --json",
    ):
        assert cli(*command.split(), "--column", "contains=answer").code == 0
    assert load_run("b.jsonl").cases[0].expect == {"contains": "nine"}
    assert "Write OURS=THEIRS" in cli("run", "--column", "answer").err
