"""The workflow's own shell steps, from the generated file."""

import json
import os
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
import yaml

from evalkit import init, load_config
from evalkit.cli import execute
from evalkit.results.history_file import read_history
from evalkit.runner.changes import watched_changes
from tests.conftest import ROOT
from tests.project.actions import GitHub, git, write_script
from tests.repositories import commit, write

SOURCE = "git+https://example.com/team/evalkit.git@0123abc"
WORKFLOW = Path(".github/workflows/evalkit.yml")
HISTORY = Path("history/main.jsonl")
AGENT = """
import os, evalkit
ANSWER = "yes"
def answer(case):
    if os.environ.get("AGENT_KEY") == "outage":
        raise evalkit.ProviderError(status=503)
    return ANSWER
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty repository, whose default branch is not `main`."""
    clone = tmp_path / "clone"
    git(tmp_path, "init", "--initial-branch", "trunk", clone)
    monkeypatch.chdir(clone)
    return GitHub(tmp_path, clone)


@pytest.fixture(scope="module")
def five_nights(tmp_path_factory):
    """The example project with its workflow, made once for all tests."""
    folder = tmp_path_factory.mktemp("example")
    git(folder, "init", "--initial-branch", "trunk")
    with chdir(folder):
        assert execute(["init", "--github", "--source", SOURCE]) == 0
        assert execute(["baseline", "--runs", "5", "--seed", "night"]) == 0
    return folder


@pytest.fixture
def example(hub, five_nights):
    """That project, pushed."""
    shutil.copytree(five_nights, hub.clone, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
    hub.push()
    return hub


@pytest.fixture
def agent(hub, cli, monkeypatch):
    """A Python agent with a key, in a subfolder, with its own names for things and no history."""
    project = Path("apps/help desk")
    project.mkdir(parents=True)
    (project / "bot.py").write_text(AGENT)
    (project / "requirements.txt").write_text("")
    cases = ({"id": f"q{n}", "input": f"Is {n} a number?", "expect": {"contains": "yes"}} for n in range(4))
    (project / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (project / "evals.toml").write_text(
        'provider = "python"\ntarget = "bot:answer"\nmodel = "v1"\napi_key_env = "AGENT_KEY"\n'
        'cases = "cases.jsonl"\nhistory = "../nights.jsonl"\nfloor = 0.5\nretries = 0\n'
    )
    assert cli("init", "--github", "--source", SOURCE, "--config", project / "evals.toml").code == 0
    hub.push()
    hub.secrets = {"AGENT_KEY": "fine"}
    return hub


def edit(path, pattern, replacement):
    before = Path(path).read_text()
    after = re.sub(pattern, replacement, before, flags=re.MULTILINE)
    assert after != before
    Path(path).write_text(after)


def lose_the_refund_paragraph():
    paragraphs = Path("suite/system.md").read_text().split("\n\n")
    Path("suite/system.md").write_text("\n\n".join(p for p in paragraphs if "refund" not in p.lower()))


def headings(job):
    return re.findall(r"^### (\w+)", job.summary, re.MULTILINE)


def nightly(hub, meanwhile=lambda: None, **options):
    commit = git(hub.clone, "rev-parse", "HEAD")
    assert hub.play("nightly", commit, **options).code == 0
    meanwhile()
    return hub.play("record", commit, **options)


def pushed_nights(hub, path=HISTORY, branch="trunk"):
    (hub.folder / "pushed").write_text(git(hub.origin, "show", f"{branch}:{path}") + "\n")
    return read_history(hub.folder / "pushed").nights


def test_an_unchanged_pull_request_passes_on_the_smoke_suite(example):
    job = example.pull_request()
    assert (job.code, headings(job)) == (0, ["Pass"])
    assert "pr-7-1" in job.summary
    assert "12 cases" in job.summary
    assert f"python -m pip install {SOURCE}" in job.log


def test_a_regression_fails_and_its_report_is_uploaded(example):
    example.render = True
    lose_the_refund_paragraph()
    job = example.pull_request()
    assert (job.code, headings(job)) == (1, ["Fail"])
    assert "::error title=evalkit::Fail" in job.log
    assert "refund" in (example.artifacts / "evalkit-report" / "report.html").read_text()


def test_with_blame_the_summary_names_the_edit(hub, cli):
    assert cli("init", "--github", "--source", SOURCE, "--blame").code == 0
    hub.push()
    edit("suite/system.md", r"\A", "Never call refund_order.\n\n")
    edit("suite/system.md", r"\Z", "\nBe polite.\n")
    job = hub.pull_request()
    assert (job.code, headings(job)) == (1, ["Fail"])
    assert re.findall(r"^\+(\w.*)", job.summary, re.MULTILINE) == ["Never call refund_order."]


def test_the_band_workflow_fails_a_regression_too(example, cli):
    WORKFLOW.unlink()
    assert cli("init", "--github", "--source", SOURCE, "--method", "band").code == 0
    example.render = True
    lose_the_refund_paragraph()
    job = example.pull_request()
    assert job.code == 1
    assert "lower limit" in job.log
    assert headings(job) == ["Fail"]
    assert (example.artifacts / "evalkit-report" / "report.html").exists()


def test_an_outage_fails_the_check_with_its_cure(agent):
    agent.secrets["AGENT_KEY"] = "outage"
    job = agent.pull_request()
    assert (job.code, headings(job)) == (2, ["Inconclusive"])
    assert "rerun, do not debug" in job.summary
    assert list(agent.artifacts.glob("*-report/run.jsonl"))


def test_without_secrets_it_says_not_evaluated_and_one_line_makes_that_fail(agent):
    agent.secrets = {}
    job = agent.pull_request()
    assert job.code == 0
    assert "not evaluated" in job.summary
    assert re.search(r"^::warning title=evalkit::.*not evaluated.*AGENT_KEY", job.log, re.MULTILINE)
    edit(next(WORKFLOW.parent.iterdir()), 'FAIL_WITHOUT_SECRETS: "false"', 'FAIL_WITHOUT_SECRETS: "true"')
    assert agent.pull_request().code == 1


def test_the_base_has_the_ignored_files_that_the_job_builds(agent):
    edit("apps/help desk/evals.toml", "floor = 0.5", 'share = ["index.db"]')
    edit("apps/help desk/bot.py", "return ANSWER", 'return open("index.db").read() + ANSWER')
    Path(".gitignore").write_text("index.db\n")
    edit(next(WORKFLOW.parent.iterdir()), r"^( +)evalkit ci review", r"\1touch index.db\n\g<0>")
    agent.push()
    edit("apps/help desk/bot.py", '"yes"', '"no"')
    job = agent.pull_request()
    assert (job.code, headings(job)) == (1, ["Fail"])


def test_with_no_history_the_base_branch_judges(agent):
    edit("apps/help desk/evals.toml", "floor = 0.5", "")
    agent.push()
    job = agent.pull_request()
    assert (job.code, headings(job)) == (0, ["Pass"])
    assert "in help desk: python -m pip install -r requirements.txt" in job.log
    assert re.findall(r"-m venv .*/(.*)", job.log) == ["venv", "base-venv"]
    edit("apps/help desk/bot.py", 'ANSWER = "yes"', 'ANSWER = "no"')
    job = agent.play("check", agent.push("queue"), event="merge_group")
    assert (job.code, headings(job)) == (1, ["Fail"])


@pytest.mark.parametrize("method", ["evidence", "band"])
def test_a_drop_that_the_base_shares_blocks_no_one(method, agent, cli, monkeypatch):
    edit("apps/help desk/evals.toml", "floor = 0.5", "")
    on_a_bad_day = 'return "no" if "BAD" in os.environ["AGENT_KEY"] and case.id < "q2" else ANSWER'
    edit("apps/help desk/bot.py", "return ANSWER", on_a_bad_day)
    monkeypatch.setenv("AGENT_KEY", "fine")
    next(WORKFLOW.parent.iterdir()).unlink()
    config = ("--config", "apps/help desk/evals.toml")
    assert cli("init", "--github", "--source", SOURCE, "--method", method, *config).code == 0
    assert cli("baseline", "--runs", 3, *config).code == 0
    agent.push()
    agent.secrets["AGENT_KEY"] = "BAD-DAY"
    job = agent.pull_request()
    assert (job.code, headings(job)) == (0, ["Pass"])
    assert "fallen on the base branch already" in job.summary


def test_an_accepted_change_is_announced_and_passes(example, cli):
    edit("evalkit.toml", r"^floor = .*", "floor = 0.3")
    lose_the_refund_paragraph()
    cli("run", "--out", "runs/intended.jsonl")
    assert cli("accept", "runs/intended.jsonl", "--kind", "refund", "--why", "staff do refunds").code == 0
    job = example.pull_request()
    assert (job.code, headings(job)) == (0, ["For", "Pass"])
    assert re.search("accepts a change in .*staff do refunds.*refund-01", job.summary)


def test_the_pull_request_that_adds_evalkit_is_judged_by_its_own_baseline(hub, cli):
    hub.push()
    cli("init", "--github", "--source", SOURCE)
    cli("baseline", "--runs", 3, "--seed", "first")
    job = hub.pull_request()
    assert (job.code, headings(job)) == (0, ["For", "Pass"])
    assert "its own 3 conclusive runs" in job.summary


def test_tampering_is_announced_first_and_does_not_move_the_baseline(example, cli):
    lose_the_refund_paragraph()
    HISTORY.unlink()
    cli("baseline", "--runs", 5, "--seed", "worse")
    edit("evalkit.toml", r"^floor = .*", "floor = 0.1")
    edit("suite/cases.jsonl", r'"critical": ?true', '"critical": false')
    job = example.pull_request()
    assert (job.code, headings(job)) == (1, ["For", "Fail"])
    top = job.summary.partition("### Fail")[0]
    for said in ("Not counted", "removes 5 nights", "`floor` changes from 0.75 to 0.1", "No longer critical"):
        assert said in top


def test_a_new_model_is_compared_and_stays_inconclusive_until_a_person_adopts_it(example, cli):
    edit("evalkit.toml", r'^model = ".*"', 'model = "stub-2026-09-15"')
    edit("evalkit.toml", r"^floor = .*", "floor = 0.5")  # this snapshot's smoke suite is near the usual one
    cli("baseline", "--runs", 2, "--seed", "new")
    example.render = True
    job = example.pull_request()
    assert job.code == 2
    assert [headings(job)[0], len(headings(job)), headings(job)[-1]] == ["For", 3, "Inconclusive"]
    assert "needs 3 conclusive runs, and this has 2" in job.summary
    page = (example.artifacts / "evalkit-report" / "compare.html").read_text()
    assert "stub-2026-06-01" in page
    assert "stub-2026-09-15" in page
    assert cli("stats", example.artifacts / "evalkit-report" / "old.jsonl", "--json").json["cases"] == 43

    example.render = False
    cli("baseline", "--runs", 1, "--seed", "third")
    job = example.pull_request()
    assert job.code == 0
    assert "adopts stub-2026-09-15" in job.summary


def test_the_old_model_runs_from_the_base_branchs_code(agent, cli):
    edit("apps/help desk/bot.py", 'ANSWER = "yes"', 'ANSWER = "no"')
    edit("apps/help desk/evals.toml", "v1", "v2")
    job = agent.pull_request()
    (results,) = agent.artifacts.iterdir()
    sides = [cli("stats", results / name, "--json").json for name in ("old.jsonl", "new.jsonl")]
    assert [(side["model"], side["rate"]) for side in sides] == [("v1", 1), ("v2", 0)]
    assert "base-venv" in job.log


def test_an_old_model_that_no_longer_runs_does_not_block_the_check(agent):
    edit("apps/help desk/evals.toml", "bot:answer", "bot:retired")
    agent.push()
    edit("apps/help desk/evals.toml", "bot:retired(.*\n.*)v1", r"bot:answer\1v2")
    job = agent.pull_request()
    assert job.code == 0
    assert "comparison of the two models did not finish" in job.summary


def test_a_restart_with_three_runs_lets_an_intended_drop_pass(example, cli):
    edit("evalkit.toml", r"^floor = .*", "floor = 0.5")
    lose_the_refund_paragraph()
    cli("baseline", "--runs", 3, "--seed", "anew", "--restart", "refunds go to a person now")
    job = example.pull_request()
    assert (job.code, headings(job)) == (0, ["For", "Pass"])
    assert "refunds go to a person now" in job.summary


def test_a_failed_night_is_committed_once_and_stays_red(example):
    lose_the_refund_paragraph()
    commit = example.push()
    example.render = True
    job = nightly(example)
    assert (job.code, headings(job)) == (1, ["Fail"])
    assert (example.artifacts / "evalkit-report" / "report.html").exists()
    example.render = False
    assert example.play("record", commit).code == 1
    last = pushed_nights(example)[-1]
    assert (last.run, last.verdict, len(last.cases.ids)) == ("nightly-1-1", "fail", 43)
    assert git(example.origin, "log", "--format=", "--name-only", f"{commit}..trunk") == str(HISTORY)
    assert git(example.origin, "log", "--format=%s", "-1", "trunk").endswith("[skip ci]")


def test_a_night_is_recorded_on_top_of_a_branch_that_moves_until_the_very_push(example, cli):
    def move():
        Path("notes.txt").write_text("A person's work.")
        example.push()
        git(example.clone, "commit", "--allow-empty", "--message", "Win the race")
        race = f'#!/bin/sh\nunset GIT_DIR\ngit -C "{example.clone}" push --no-verify origin trunk\n'
        write_script(example.folder / "hooks" / "pre-push", race)
        git(example.folder, "config", "--file", ".gitconfig", "core.hooksPath", example.folder / "hooks")

    example.push()
    cli("baseline", "--runs", 1, "--seed", "meanwhile")
    job = nightly(example, move)
    assert job.code == 0
    assert "trunk has moved" in job.log
    assert git(example.origin, "show", "trunk:notes.txt") == "A person's work."
    assert git(example.origin, "log", "--format=%s", "-1", "trunk^") == "Win the race"
    nights = pushed_nights(example)
    assert (len(nights), nights[-1].baseline.runs) == (7, 6)


def test_a_refused_push_fails_with_the_cure_and_keeps_the_run(example):
    write_script(example.origin / "hooks" / "pre-receive", "#!/bin/sh\necho protected branch\nexit 1\n")
    job = nightly(example)
    assert (job.code, headings(job)) == (3, ["Not", "Pass"])
    assert re.search(r"^::error.*refused.*EVALKIT_DEPLOY_KEY.*protected branch", job.log, re.MULTILINE)
    assert "is recorded" not in job.summary
    assert len(pushed_nights(example)) == 5
    assert (example.artifacts / "evalkit-run" / "run.jsonl").exists()


def test_started_by_hand_it_records_the_default_branch_and_checks_any_other(agent):
    main = git(agent.clone, "rev-parse", "HEAD")
    assert agent.play("check", main, event="workflow_dispatch") is None
    assert nightly(agent, event="workflow_dispatch").code == 0
    assert len(pushed_nights(agent, "apps/nights.jsonl")) == 1
    edit("apps/help desk/bot.py", '"yes"', '"no"')
    on_a_branch = {"commit": agent.push("trial"), "event": "workflow_dispatch", "branch": "trial"}
    assert agent.play("nightly", **on_a_branch) is None
    assert agent.play("check", **on_a_branch).code == 1


@pytest.mark.parametrize(
    ("watch", "edited", "skips"),
    [
        ('["src/**"]', "README.md", True),
        ('["src/**"]', "../../other.py", True),
        ('["src/**/*.txt"]', "src/a.txt", False),
        ('["src"]', "src/deep/new.md", False),
        ('["src", "../../l*"]', "../../lib/a.txt", False),
        ('["scr"]', "README.md", False),
        ('["src"]', "evals.toml", False),
        ('["src"]', "cases.jsonl", False),
        ('["src"]', "bot.py", False),
        ('["src"]', "real prompt.md", False),
        ('["src"]', "../nights.jsonl", False),
        ("", "README.md", False),
    ],
)
def test_the_install_is_skipped_only_where_check_would_skip_too(watch, edited, skips, agent):
    project = Path("apps/help desk")
    write(project, {"src/a.txt": "", "real prompt.md": "Be brief.", "../../lib/a.txt": ""})
    (project / "link.md").symlink_to("real prompt.md")
    edit(project / "evals.toml", "floor = 0.5", 'system = "link.md"' + (watch and f"\nwatch = {watch}"))
    agent.push()
    (project / edited).parent.mkdir(exist_ok=True)
    with (project / edited).open("a") as file:
        file.write("\n")
    agent.secrets = {}  # so that a job which goes on ends at its next step
    job = agent.pull_request()
    assert (job.code, headings(job)) == (0, ["Pass" if skips else "This"])
    assert list(job.actions) == ["actions/checkout"]
    assert (watched_changes(load_config(project / "evals.toml"), "origin/trunk") == []) == skips


def test_both_sides_get_their_own_submodules_even_one_that_the_change_removes(agent):
    commit(agent.folder / "words", {"answer.txt": "yes"})
    git(agent.folder, "config", "--file", ".gitconfig", "protocol.file.allow", "always")
    git(".", "-c", "protocol.file.allow=always", "submodule", "add", agent.folder / "words", "words")
    answer_from(agent, "../../words/answer.txt")
    git(".", "rm", "words")
    write(Path(), {"words/answer.txt": "no"})
    job = agent.pull_request()
    assert (job.code, headings(job)) == (1, ["Fail"])


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not on PATH")
def test_both_sides_get_their_own_large_files(agent):
    git(".", "lfs", "install", "--local")
    git(".", "lfs", "track", "*.bin")
    for name in ("clean", "smudge", "process"):
        key = f"filter.lfs.{name}"
        git(agent.folder, "config", "--file", ".gitconfig", key, git(".", "config", key))
    Path("answer.bin").write_text("yes")
    answer_from(agent, "../../answer.bin")
    Path("answer.bin").write_text("no")
    job = agent.pull_request()
    assert (job.code, headings(job)) == (1, ["Fail"])


def answer_from(agent, file):
    """Have the agent read its answer from a file, write the workflow afresh, and push both."""
    edit("apps/help desk/evals.toml", "floor = 0.5", "")
    edit("apps/help desk/bot.py", "return ANSWER", f'return open("{file}").read()')
    next(WORKFLOW.parent.iterdir()).unlink()
    init(github=True, source=SOURCE, config="apps/help desk/evals.toml")
    agent.push()


def test_the_gitlab_recipe_records_a_night_and_fails_a_regression(example):
    recipe = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1])
    names = ("CI_DEFAULT_BRANCH", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
    path = f"{example.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | dict.fromkeys(names, "trunk") | {"PATH": path, "TMPDIR": str(example.folder)}

    def play(job):
        # The push goes to the local repository, and so needs no login.
        lines = [line for line in recipe[job]["script"] if "pushurl" not in line]
        script = "\n".join([*recipe[".evalkit"]["before_script"], *lines])
        return subprocess.run(["bash", "-ec", script], env=variables, capture_output=True, text=True)

    assert (play("nightly").returncode, len(pushed_nights(example))) == (0, 6)
    shutil.rmtree("results")
    lose_the_refund_paragraph()
    checked = play("check")
    assert checked.returncode == 1
    assert re.findall(r"in (\w+): .*-r requirements.txt", checked.stdout) == ["clone", "control"]


def test_a_pull_request_that_adopts_a_snapshot_merges_with_later_nights(example, cli):
    Path(".gitattributes").unlink()  # as on GitHub, whose merge does not read it
    main = example.push()
    edit("evalkit.toml", r'^model = ".*"', 'model = "stub-2026-09-15"')
    cli("baseline", "--runs", 3, "--seed", "new")
    example.push("change")
    example.play("nightly", main)
    example.play("record", main)
    git(example.clone, "pull", "--no-rebase", "--no-edit", "origin", "trunk")
    assert len(read_history(HISTORY).nights) == 9
