"""`blame` on real git repositories."""

import json
import shlex
import subprocess
import sys

import pytest

import evalkit
from tests.repositories import commit, git, write

CASES = "".join(
    json.dumps(
        {
            "id": f"{kind}-{n}",
            "kind": kind,
            "input": f"A question on {kind}, no. {n}",
            "expect": {"contains": "ok"},
        }
    )
    + "\n"
    for kind in ("refund", "order")
    for n in range(4)
)
SHARED = 'model = "m"\ncases = "cases.jsonl"\n'
PYTHON = SHARED + 'provider = "python"\ntarget = "agent:answer"\n'
COMMAND = SHARED + f'provider = "command"\ncommand = {json.dumps([sys.executable, "-S", "agent.py"])}\n'
GRADER = """import evalkit
def tone(case, reply):
    return evalkit.Grade(True, scores={"tone": 6 - int(reply.text[3])})
"""
MEASURED = """expect.grader = "graders:tone"
budgets.output_tokens = 0.25
scores.tone.range = [1, 5]
"""


def agent(*, a="1", refunds="True", b="1", orders="True", c="1", reply="'ok' if well else 'no'"):
    """Each keyword is a hunk of its own."""
    return (
        f"import json, os, sys\nA = {a}\n\nREFUNDS = {refunds}\n\n"
        f"B = {b}\n\nORDERS = {orders}\n\nC = {c}\n\n\n"
        "def respond(text):\n    well = REFUNDS if 'refund' in text else ORDERS\n"
        f"    return {reply}\n\n\ndef answer(case):\n    return respond(case.input)\n\n\n"
        "if __name__ == '__main__':\n    print(respond(json.load(sys.stdin)['input']))\n"
    )


def start(folder, config=COMMAND, **hunks):
    files = {"evalkit.toml": config, "cases.jsonl": CASES, ".gitignore": "__pycache__\n"}
    commit(folder, files | {"agent.py": agent(**hunks)})
    return git(folder, "rev-parse", "HEAD")


def step(folder, files):
    commit(folder, files)
    return git(folder, "rev-parse", "HEAD")


def failed_check(cli, *flags):
    assert cli("check", "--out", "runs/failed.jsonl", *(flags or ("--base", "main"))).code == 1
    return "runs/failed.jsonl"


def state(folder):
    files = (
        path
        for path in folder.rglob("*")
        if not {"runs", "__pycache__"} & set(path.relative_to(folder).parts)
    )
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files if path.is_file()}


def undo(found):
    subprocess.run(shlex.split(found["undo"]), check=True, capture_output=True)


@pytest.mark.parametrize("config", [PYTHON, COMMAND], ids=["python", "command"])
def test_it_names_one_edit_of_six_and_touches_nothing(folder, cli, config):
    start(folder, config)
    git(folder, "switch", "-c", "change")
    step(folder, {"agent.py": agent(a="2", refunds="False"), "README.md": "Hello.\n"})
    write(folder, {"agent.py": agent(a="2", refunds="False", b="2", c="2"), "new.py": "x = 1\n"})
    run, before = failed_check(cli), state(folder)
    result = cli("blame", run, "--json")
    assert state(folder) == before
    found = result.json
    assert (result.code, found["verdict"], found["calls"] <= 60) == (0, "found", True)
    (culprit,) = found["culprits"]
    assert (culprit["commit"], culprit["file"]) == (None, "agent.py")
    assert [line for line in culprit["diff"].splitlines()[3:] if line[0] in "+-"] == [
        "-REFUNDS = True",
        "+REFUNDS = False",
    ]
    assert {case.split("-")[0] for case in culprit["cases"]} == {"refund"}
    undo(found)
    assert (folder / "agent.py").read_text() == agent(a="2", b="2", c="2")


def test_a_prompt_s_paragraph_is_named_among_harmless_ones(project, cli, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):  # the commit's hash seeds the scripted model's dice
        monkeypatch.setenv(f"GIT_{role}_DATE", "2026-03-01T12:00Z")
    commit(project, {})
    prompt = project / "suite" / "system.md"
    harmless = prompt.read_text() + "\nBe friendly.\n\nThank the customer.\n"
    prompt.write_text(harmless + "\nNever call cancel_order.\n\nBe polite.\n")
    found = evalkit.blame(failed_check(cli, "--base", "main", "--seed", "1"))
    (culprit,) = found.culprits
    assert "+Never call cancel_order." in culprit.diff
    undo({"undo": found.undo})
    assert prompt.read_text() == harmless + "\nBe polite.\n"
    trials = evalkit.blame_frame(found)
    assert len(trials) == found.calls
    rates = trials.groupby("guilty")["value"].mean()
    assert rates[True] < 0.2 < 0.7 < rates[False]


def test_two_culprits_are_both_named_with_their_own_cases(folder, cli):
    start(folder)
    write(folder, {"agent.py": agent(a="2", refunds="False", orders="False")})
    found = cli("blame", failed_check(cli), "--json").json
    kinds = {one["label"]: {case.split("-")[0] for case in one["cases"]} for one in found["culprits"]}
    assert kinds == {"agent.py:4": {"refund"}, "agent.py:8": {"order"}}
    undo(found)
    assert (folder / "agent.py").read_text() == agent(a="2")


def test_two_edits_that_break_only_together_are_named_together(folder, cli):
    start(folder, orders="A + B < 4")
    write(folder, {"agent.py": agent(a="2", b="2", c="2", orders="A + B < 4")})
    found = evalkit.blame(failed_check(cli))
    assert [(one.label, one.together) for one in found.culprits] == [
        ("agent.py:2", True),
        ("agent.py:6", True),
    ]


def test_a_hunk_that_crashes_for_want_of_another_is_not_blamed(folder, cli):
    start(folder)
    code = agent(reply="__import__('words').YES if well else 'no'").replace("['input']))", "['input'])[:1])")
    write(folder, {"agent.py": code, "words.py": "YES = 'ok'\n", "zz.py": ""})
    found = evalkit.blame(failed_check(cli))
    (culprit,) = found.culprits
    assert "+    print(" in culprit.diff
    assert "words" in " ".join(found.passed_over.values())


def history(folder, guilty, length=12, broken=()):
    commits = []
    for number in range(length):
        code = agent(a=str(number + 2), refunds=str(number < guilty), c=str(number + 2))
        commits.append(step(folder, {"agent.py": code + "(" * (number in broken)}))
    return commits


def test_since_finds_what_fell_then_the_commit_and_then_its_edit(folder, cli):
    first = start(folder)
    commits = history(folder, guilty=7)
    result = cli("blame", "--since", first, "--json")
    (culprit,) = result.json["culprits"]
    assert (culprit["commit"], culprit["label"], len(culprit["cases"])) == (commits[7], "agent.py:4", 4)
    assert f"Trying {commits[7][:8]}" in result.err
    undo(result.json)
    assert (folder / "agent.py").read_text() == agent(a="13", c="13")


@pytest.mark.parametrize("config", [PYTHON, COMMAND], ids=["python", "command"])
def test_commits_that_do_not_run_leave_a_range(folder, cli, config):
    first = start(folder, config)
    commits = history(folder, guilty=3, length=7, broken=(2, 3))
    found = evalkit.blame(since=first, case="refund-0")
    assert [one.commit for one in found.culprits] == commits[2:5]
    assert all(len(one.inseparable) == 3 for one in found.culprits)


def test_a_merge_is_one_commit_and_uncommitted_edits_are_the_last(folder):
    first = start(folder)
    git(folder, "switch", "-c", "topic")
    history(folder, guilty=1, length=2)
    git(folder, "switch", "main")
    git(folder, "merge", "--no-ff", "topic", "-m", "Merge topic")
    write(folder, {"agent.py": agent(a="3", refunds="False", orders="False", c="3")})
    found = evalkit.blame(since=first, case=["refund-0", "order-0"])
    named = {one.cases: (one.subject, one.label) for one in found.culprits}
    assert named == {("refund-0",): ("Merge topic", "agent.py:4"), ("order-0",): (None, "agent.py:8")}


def test_a_failed_night_is_searched_from_the_last_good_one_even_after_more_commits(folder, cli):
    start(folder)
    evalkit.baseline(runs=3)
    commits = history(folder, guilty=2, length=5)
    run = failed_check(cli, "--record")
    step(folder, {"agent.py": agent(refunds="False", orders="False")})
    found = evalkit.blame(run)
    assert ([one.commit for one in found.culprits], found.searched[:9]) == ([commits[2]], "5 commits")


def test_an_outside_cause_has_no_culprit(folder, cli, monkeypatch):
    start(folder, refunds="'DOWN' not in os.environ")
    evalkit.baseline(runs=3)
    step(folder, {"README.md": "Hello."})
    monkeypatch.setenv("DOWN", "1")
    result = cli("blame", failed_check(cli, "--record"), "--json")
    assert (result.code, result.json["verdict"], result.json["reason"]) == (0, "none", "outside")


def test_since_says_so_when_nothing_fell(folder):
    first = start(folder)
    assert (evalkit.blame(since=first).reason, evalkit.blame(since=first).calls) == ("unchanged", 0)
    step(folder, {"agent.py": agent(a="2")})
    found = evalkit.blame(since=first)
    assert (found.verdict, found.reason, found.calls) == ("none", "nothing-fell", 32)


@pytest.mark.parametrize("since", [False, True])
@pytest.mark.parametrize("measure", ["tone", "output_tokens"])
def test_it_follows_a_score_or_a_cost(folder, cli, measure, since):
    reply = "json.dumps({'text': f'ok {B}', 'output_tokens': 100 * C + len(text) % 7})"
    write(folder, {"graders.py": GRADER})
    start(folder, COMMAND + MEASURED, reply=reply)
    write(folder, {"agent.py": agent(a="2", reply=reply, **{"b" if measure == "tone" else "c": "4"})})
    found = evalkit.blame(since="main") if since else evalkit.blame(failed_check(cli))
    assert found.measure.name == measure
    assert [one.label for one in found.culprits] == ["agent.py:6" if measure == "tone" else "agent.py:10"]


def test_a_score_that_the_old_version_lost_too_has_an_outside_cause(folder, cli, monkeypatch):
    write(folder, {"graders.py": GRADER})
    reply = "json.dumps({'text': 'ok ' + os.environ.get('RUDE', '1'), 'output_tokens': 9})"
    start(folder, COMMAND + MEASURED, reply=reply)
    evalkit.baseline(runs=3, trials=2)
    step(folder, {"README.md": "Hello."})
    monkeypatch.setenv("RUDE", "4")
    found = evalkit.blame(failed_check(cli, "--record"))
    assert (found.verdict, found.reason, found.measure.name) == ("none", "outside", "tone")


def test_a_case_that_fails_only_as_written_is_borderline_unless_strict(folder):
    reply = "'no' if B == 2 and text == 'A question on order, no. 0' else 'ok'"
    start(folder, reply=reply)
    write(folder, {"agent.py": agent(a="2", b="2", reply=reply)})
    found = evalkit.blame(since="main", case="order-0")
    assert (found.verdict, found.reason, found.borderline) == ("none", "borderline", ("order-0",))
    strictly = evalkit.blame(since="main", case="order-0", strict=True)
    assert [one.label for one in strictly.culprits] == ["agent.py:6"]


def test_since_finds_an_edit_to_the_model(project, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_DATE", "2026-03-01T12:00Z")
    commit(project, {})
    config = (project / "evalkit.toml").read_text()
    write(project, {"evalkit.toml": config.replace("stub-2026-06-01", "stub-2026-09-15"), "notes.md": "Hi."})
    (culprit,) = evalkit.blame(since="main", filter="refund").culprits
    assert '+model = "stub-2026-09-15"' in culprit.diff


def test_the_limit_holds_while_it_finds_what_fell_and_the_resume_goes_on(folder, cli):
    start(folder)
    write(folder, {"agent.py": agent(refunds="False")})
    stopped = cli("blame", "--since", "main", "--max-calls", 10, "--json")
    assert (stopped.code, stopped.json["reason"], stopped.json["calls"]) == (2, "limit", 10)
    _, *again = shlex.split(stopped.json["next_steps"][0].split("`")[1])
    assert cli(*again, "--json").json["culprits"][0]["label"] == "agent.py:4"


def test_an_outage_is_unsure_and_no_culprit(folder, cli):
    start(folder, COMMAND + "retries = 0\n", reply="sys.exit(75)")
    step(folder, {"README.md": "Hello."})
    result = cli("blame", "--since", "HEAD~1", "--json")
    assert (result.code, result.json["verdict"], result.json["reason"]) == (2, "unsure", "outage")


def test_at_the_limit_it_is_unsure_and_a_resume_pays_for_no_trial_twice(folder, cli, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "calls"
    reply = f"open({str(log)!r}, 'a').write('.') and ('ok' if well else 'no')"
    start(folder, reply=reply)
    write(folder, {"agent.py": agent(a="2", refunds="False", b="2", c="2", reply=reply)})
    run = failed_check(cli)
    log.unlink()
    result = cli("blame", run, "--max-calls", 8, "--json")
    assert (result.code, result.json["verdict"], result.json["calls"], log.read_text()) == (
        2,
        "unsure",
        8,
        "." * 8,
    )
    assert "agent.py:4" in [one["label"] for one in result.json["suspects"]]
    assert f"`evalkit blame {run} --resume --max-calls 500`" in result.json["next_steps"][0]
    found = cli("blame", run, "--resume", "--json").json
    assert (found["verdict"], found["calls"]) == ("found", len(log.read_text()))


def test_a_key_is_neither_shown_nor_saved(folder, cli):
    key = "sk-proj-" + "a1B2c3D4" * 5
    start(folder)
    write(folder, {"agent.py": agent(a="2", refunds=f"False  # {key}")})
    result = cli("blame", failed_check(cli))
    assert "REFUNDS = False" in result.out
    assert key not in result.out + result.err + "".join(
        one.read_text() for one in folder.glob("runs/blame/*/*")
    )


def test_what_cannot_be_searched_is_refused_before_any_call(folder, cli):
    def refusal(*args):
        result = cli("blame", *args)
        assert (result.code, list(folder.glob("runs/blame/*/*.jsonl"))) == (3, [])
        return result.err

    start(folder)
    cli("check", "--base", "main", "--out", "runs/passed.jsonl")
    write(folder, {"agent.py": agent(refunds="False")})
    run = failed_check(cli)
    assert "--since" in refusal()
    assert "no fall to explain" in refusal("runs/passed.jsonl")
    assert "no commit of this clone" in refusal("--since", "nowhere")
    assert "Drop --resume" in refusal(run, "--resume")
    assert "1 or more" in refusal(run, "--max-calls", 0)
    write(folder, {"agent.py": agent(refunds="False", a="2")})
    assert "ran other files than the tree now has (agent.py)" in refusal(run)
