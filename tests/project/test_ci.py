"""`ci review` and `ci record` outside the workflow, which tests.project plays."""

from pathlib import Path

import pytest

from evalkit.results.history_file import read_history
from tests.project.actions import GitHub, git

REVIEW = ("ci", "review", "--base", "origin/trunk", "--out", "../review")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    git(tmp_path, "init", "--initial-branch", "trunk", "clone")
    monkeypatch.chdir(tmp_path / "clone")
    hub = GitHub(tmp_path, tmp_path / "clone")
    hub.push()
    return hub


def test_a_team_with_no_config_records_and_reviews_another_tools_results(hub, cli):
    for day in (1, 2):
        Path("../results.csv").write_text(f"case,outcome,time\na,pass,2026-03-0{day}T00:00Z\n")
        assert cli("ci", "record", "../results.csv", "--branch", "trunk").code == 0
    assert git(hub.clone, "status", "--porcelain") == ""
    assert cli(*REVIEW).out.startswith("No change")
    assert len(read_history(Path("../review/history.jsonl")).nights) == 2
    assert len(git(hub.clone, "worktree", "list").splitlines()) == 1


def test_pointing_the_config_at_another_history_does_not_escape_the_bases(hub, cli):
    cli("init")
    cli("baseline", "--runs", 3)
    hub.push()
    with Path("evalkit.toml").open("a") as config:
        config.write('history = "empty.jsonl"\n')
    assert "`history` changes from history/main.jsonl to empty.jsonl" in cli(*REVIEW).out
    assert len(read_history(Path("../review/history.jsonl")).nights) == 3


def test_an_acceptance_that_main_gained_since_the_fork_spares_nothing_on_the_branch(hub, cli):
    cli("init")
    cli("baseline", "--runs", 3)
    hub.push()
    cli("run", "--out", "runs/intended.jsonl")
    assert cli("accept", "runs/intended.jsonl", "--kind", "refund", "--why", "another change").code == 0
    hub.push()
    git(hub.clone, "checkout", "-b", "behind", "HEAD~1")
    flags = cli(*REVIEW).out.split("`")[-2].split()
    assert cli("check", *flags, "--json").json["base"]["accepted"] == []


@pytest.mark.parametrize("broken", ["evalkit.toml", "suite/cases.jsonl"])
def test_the_pull_request_that_repairs_the_base_can_be_reviewed(broken, hub, cli):
    cli("init")
    sound = Path(broken).read_text()
    Path(broken).write_text("{ oops")
    hub.push()
    Path(broken).write_text(sound)
    result = cli(*REVIEW)
    assert (result.code, "not compared" in result.out) == (0, True)


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["review", "--base", "origin/main", "--out", "new"], "fetch-depth: 0"),
        (["review", "--base", "origin/trunk", "--out", "."], "new or empty folder"),
        (["record", "results.csv", "--branch", "main"], "Check the name"),
    ],
)
def test_a_bad_argument_is_one_message(args, said, hub, cli):
    Path("results.csv").write_text("case,outcome\na,pass\n")
    result = cli("ci", *args)
    assert (result.code, said in result.err) == (3, True)


def test_outside_a_repository_it_says_so(folder, cli):
    assert "is not in a repository" in cli(*REVIEW).err
