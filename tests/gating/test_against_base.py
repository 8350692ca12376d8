import asyncio
import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import evalkit
from evalkit.core.errors import EvalkitError
from evalkit.reporting.summaries.verdict import verdict_summary
from tests.builders import run_of
from tests.loopback import KEY, RIGHT, WRONG, server as server, shop as shop
from tests.repositories import commit, git, write

AGENT = """
import evalkit, rules
def answer(case, context):
    print("thinking")
    if rules.DOWN(case, context):
        raise evalkit.ProviderError("down")
    text = "no" if rules.WRONG(case) or case.kind in open(rules.WORLD).read().split() else "yes"
    return evalkit.Reply(text + rules.TONE, output_tokens=rules.TOKENS)
"""
GRADER = """
import evalkit
def grade(case, reply):
    return evalkit.Grade(reply.text.startswith("yes"), scores={"tone": 4 if "!" in reply.text else 5})
"""
PYTHON = 'provider = "python"\nmodel = "m-1"\ntarget = "agent:answer"\ncases = "cases.jsonl"\nretries = 0\n'
KINDS = ("refund", "tracking", "product")


def cases(count=18, expect=None, critical=()):
    rows = (
        {"id": f"c{n}", "kind": KINDS[n % 3], "input": f"q{n}", "critical": n in critical}
        for n in range(count)
    )
    return "\n".join(json.dumps(row | {"expect": expect or {"contains": "yes"}}) for row in rows)


@pytest.fixture
def agent(folder, monkeypatch):
    """A committed Python agent that always passes. Gives a function that edits a module which it imports."""
    world = folder / "world.txt"

    def edit(wrong="False", down="False", tone="", tokens=10):
        lambdas = f"WRONG = lambda case: {wrong}\nDOWN = lambda case, context: {down}\n"
        write(folder / "app", {"rules.py": f"{lambdas}TONE, TOKENS, WORLD = {tone, tokens, str(world)}"})

    world.write_text("")
    edit()
    files = {
        "evalkit.toml": PYTHON,
        "agent.py": AGENT,
        "cases.jsonl": cases(),
        ".gitignore": "runs\n__pycache__",
    }
    commit(folder / "app", files)
    monkeypatch.chdir(folder / "app")
    return edit


@pytest.fixture
def stub(project):
    """The example project, committed. Gives a function that takes refunds out of its prompt."""
    commit(project, {})
    prompt = project / "suite" / "system.md"
    return lambda: prompt.write_text(prompt.read_text().lower().replace("refund", "return"))


def check(**options):
    return evalkit.check(base="main", progress=False, **options)


def test_a_harmful_prompt_fails_with_no_history_and_the_saved_run_says_the_same(stub, cli):
    harmless = cli("check", "--base", "main", "--seed", "before", "--json")
    stub()
    harmful = cli("check", "--base", "main", "--seed", "after", "--floor", "0", "--json")
    assert (harmless.code, harmful.code) == (0, 1)
    said = harmful.json
    assert (said["method"], said["reasons"], said["base"]["ref"]) == ("base", ["base"], "main")
    assert said["headline"] == "Fail: this change broke the 'refund' cases."
    run = evalkit.load_run(said["path"])
    assert said["calls"] == len(run.trials) + said["base"]["calls"] == len(run.trials + run.base.trials)
    again = cli("gate", said["path"], "--floor", "0", "--json").json
    assert (again["base"], again["headline"]) == (said["base"], said["headline"])


def test_each_side_of_a_pair_goes_first_about_half_of_the_time(agent, folder):
    agent(wrong="case.id == 'c4'")
    write(folder / "app", {"cases.jsonl": cases().replace('"q4"', '"Where is my order?"')})
    lines = check(seed="a", concurrency=1).run.path.read_text().splitlines()[1:-1]
    for later in (False, True):
        order = {}
        for trial in map(json.loads, lines):
            if bool(trial.get("round")) == later:
                pair = trial["case"], trial.get("wording", trial["index"])
                order.setdefault(pair, []).append(trial.get("on_base", False))
        firsts = [sides[0] for sides in order.values() if len(sides) == 2]
        assert len(firsts) >= 8
        assert 0.15 < sum(firsts) / len(firsts) < 0.85


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_resumed_check_keeps_its_trials_and_reaches_the_same_verdict(stub, project, share):
    stub()
    whole = check(seed="a", floor=0)
    lines = whole.run.path.read_text().splitlines(keepends=True)
    whole.run.path.write_text("".join(lines[: int(share * len(lines))]))
    assert evalkit.gate(whole.run.path, floor=0).reasons == ("incomplete",)
    commit(project, {})  # main moves on, and the run keeps the base that it began with
    resumed = evalkit.check(resume=True, floor=0, progress=False)
    assert (resumed.reasons, resumed.base.kind) == (whole.reasons, whole.base.kind)
    assert resumed.run.path.read_text().startswith("".join(lines[: int(share * len(lines))]))


def test_a_resume_against_another_base_is_refused(stub, project):
    path = check(seed="a", outage=0.05).run.path
    stub()
    commit(project, {})
    git(project, "checkout", "HEAD~", "--", "suite")
    with pytest.raises(EvalkitError, match="differs from that in its system prompt"):
        evalkit.check(base="HEAD", resume=True, out=path)


def test_the_base_runs_its_own_modules_on_the_working_trees_new_cases(agent, folder, cli):
    agent(wrong="case.id == 'c19'")
    write(folder / "app", {"cases.jsonl": cases(20)})
    said = cli("check", "--base", "main", "--json").json
    assert (said["reasons"], said["base"]["cases"], said["base"]["rate"]) == (["base"], ["c19"], 1)
    assert said["coverage"]["compared"] == 20

    accept = next(step for step in said["next_steps"] if "evalkit accept" in step).split("`")[1]
    assert cli(*shlex.split(accept)[1:]).code == 0
    assert "1 accepted case aside" in cli("check", "--base", "main", "--json").json["headline"]


@pytest.mark.parametrize("how_often", ["True", "next(TURNS) % 3 == 0"])
def test_a_new_crash_fails_by_name_though_it_comes_only_now_and_then(agent, folder, how_often):
    agent(wrong=f"case.id == 'c4' and {how_often} and {{}}['key']")
    with (folder / "app/rules.py").open("a") as rules:
        rules.write("\nimport itertools\nTURNS = itertools.count()\n")
    assert verdict_summary(check()).headline == "Fail: the agent now crashes on c4."


def test_an_ignored_report_is_nothing_that_the_base_lacks(agent, folder, cli):
    commit(folder / "app", {".gitignore": "runs\n__pycache__\nreport.*"})
    assert cli("check", "--base", "main", "--report", "report.html").code == 0
    assert check().run.base.lacks == ()
    write(folder / "app", {"report.html": "<html>The agent's own page</html>"})
    assert check().run.base.lacks == ("report.html", "report.ipynb")


def test_with_a_history_the_two_findings_are_told_apart(agent, folder, cli):
    evalkit.baseline(runs=3, progress=False)
    unchanged = check()
    assert (unchanged.verdict, unchanged.base.calls) == ("pass", 0)

    (folder / "world.txt").write_text("refund")
    innocent = cli("check", "--base", "main", "--json").json
    assert innocent["headline"] == (
        "Pass: this change is not to blame, but the 'refund' cases had fallen on the base branch already."
    )

    agent(wrong="case.id == 'c1'")
    guilty = check()
    assert (guilty.blamed, guilty.base.down_on_base.kind) == (("c1",), "refund")


def test_a_case_that_an_edit_broke_on_both_sides_is_no_pass_where_the_history_knew_it(stub, project):
    evalkit.baseline(runs=3, seed="night", progress=False)
    file = project / "suite" / "cases.jsonl"
    first, *others = file.read_text().splitlines()
    impossible = json.loads(first) | {"expect": {"contains": "yes", "not_contains": "e"}}
    file.write_text("\n".join([json.dumps(impossible), *others]))
    verdict = check(seed="a")
    assert (verdict.reasons, verdict.coverage.broken_by_edit) == (("coverage",), (impossible["id"],))


def test_a_critical_case_and_the_floor_fail_a_change_even_where_the_base_fails_too(agent, folder):
    write(folder / "app", {"cases.jsonl": cases(critical=[0])})
    evalkit.baseline(runs=3, progress=False)
    (folder / "world.txt").write_text("refund")
    assert check().also_failing_on_main == ("critical",)
    verdict = check(floor=0.9, history="none.jsonl")
    assert verdict.reasons == verdict.also_failing_on_main == ("floor", "critical")


def test_a_score_and_a_budget_fail_a_change_that_passes_every_trial(agent, folder):
    write(folder / "app", {"cases.jsonl": cases(expect={"grader": "marks:grade"}), "marks.py": GRADER})
    agent(tone="!", tokens=20)
    undeclared = check()
    assert (undeclared.verdict, undeclared.scores["tone"].fall.after.mean) == ("pass", 4)
    verdict = check(scores=["tone=1..5"], budgets=["output_tokens=0.5"])
    assert (verdict.rate, verdict.reasons) == (1, ("base", "score", "budget"))
    assert (verdict.scores["tone"].baseline_mean, verdict.costs["output_tokens"].change) == (5, 1)


def test_a_case_that_the_base_cannot_answer_is_not_passed_as_compared(agent, folder):
    agent(down="case.id == 'c4'")
    commit(folder / "app", {})
    agent(wrong="case.id == 'c4'")
    verdict = check()
    assert (verdict.verdict, verdict.coverage.errored) == ("inconclusive", ("c4",))
    assert check(min_coverage=1, max_error_share=1).reasons == ("coverage", "errors")


@pytest.mark.parametrize(
    ("base", "headline"),
    [
        ({"down": "int(case.id[1:]) % 3"}, "too many trials of the base branch ended in errors"),
        ({"wrong": "1 / 0"}, "the base branch gives nothing to judge by"),
    ],
)
def test_a_base_that_does_not_work_passes_nothing(agent, folder, cli, base, headline):
    agent(**base)
    commit(folder / "app", {})
    agent()
    assert cli("check", "--base", "main", "--json").json["headline"] == f"Inconclusive: {headline}."


def test_a_base_that_cannot_be_imported_is_refused_before_any_call(agent, folder, cli):
    commit(folder / "app", {"agent.py": "import absent_module"})
    write(folder / "app", {"agent.py": AGENT})
    result = cli("check", "--base", "main")
    assert result.code == 3
    assert "the base 'main' cannot be run" in result.err
    assert "absent_module" in result.err
    assert not (folder / "app/runs").exists()


def test_another_model_is_an_upgrade_review_unless_it_is_only_renamed(stub):
    options = {"model": "stub-2026-09-15", "floor": 0, "seed": "a"}
    assert check(**options).reasons == ("new-snapshot",)
    assert "new-snapshot" not in check(**options | {"seed": "b"}, baseline_model="stub-2026-06-01").reasons


def test_the_budget_counts_both_sides_and_one_too_small_to_fail_on_passes_nothing(stub):
    stub()
    assert check(max_trials=5, floor=0, seed="a").calls <= 200
    assert check(max_trials=4, floor=0, seed="b", case="refund-04").was_compared is False


def test_a_budget_that_the_first_round_uses_up_does_not_pass_a_broken_kind(agent):
    agent(wrong="case.id in ('c0', 'c3', 'c6', 'c9')")
    assert check(max_trials=4).verdict != "pass"


def test_the_base_does_not_inherit_the_variables_that_the_change_sets(agent, folder, monkeypatch):
    monkeypatch.setenv("BROKEN_KIND", "")  # so that it is gone again after the test
    monkeypatch.delenv("BROKEN_KIND")
    setting = "import os; os.environ.setdefault('BROKEN_KIND', '{}')" + AGENT
    agent(wrong="case.kind == __import__('os').environ['BROKEN_KIND']")
    commit(folder / "app", {"agent.py": setting.format("none")})
    write(folder / "app", {"agent.py": setting.format("refund")})
    assert check().base.kind == "refund"


def test_a_merged_acceptance_is_no_drop_on_the_base(agent, folder):
    evalkit.baseline(runs=4, progress=False)
    commit(folder / "app", {})
    agent(wrong="case.kind == 'refund'")
    evalkit.accept(check().run, why="intended")
    commit(folder / "app", {})
    verdict = check()
    assert (verdict.verdict, verdict.base.down_on_base) == ("pass", None)


def test_cases_that_the_change_deletes_are_named_but_not_those_that_a_filter_leaves_out(agent, folder, cli):
    write(folder / "app", {"cases.jsonl": cases(16)})
    said = cli("check", "--base", "main", "--filter", "refund").err
    assert "says nothing of 2 cases that only the base has: c16, c17." in said


def test_cases_that_the_change_deletes_count_as_missing_with_no_history_until_accepted(agent, folder):
    write(folder / "app", {"cases.jsonl": cases(12)})
    assert verdict_summary(check()).headline.endswith("on 12 of 18 cases.")
    assert check(filter="refund").coverage.missing == ("c12", "c15")
    verdict = check(min_coverage=0.9)
    assert verdict.reasons == evalkit.gate(verdict.run.path, min_coverage=0.9).reasons == ("coverage",)
    evalkit.accept(verdict.run.path, why="retired", case="c12")
    assert "c12" not in check().coverage.missing
    evalkit.accept(verdict.run.path, why="retired", min_coverage=0.9)
    assert check(min_coverage=0.9).verdict == "pass"


def test_a_fall_in_chosen_cases_is_not_laid_on_the_whole_suite(agent):
    agent(wrong="case.kind == 'refund'")
    words = verdict_summary(check(filter="refund"))
    assert words.headline == "Fail: this change made the cases that were run worse."


def test_cases_that_fail_on_both_sides_are_something_to_do(agent, folder):
    (folder / "world.txt").write_text("refund")
    assert "fail on both sides" in verdict_summary(check()).next_steps[0]


@pytest.mark.parametrize("flags", [["--record"], ["--shard", "1/2"], ["--method", "band"]])
def test_what_does_not_go_with_a_base_is_refused(stub, cli, flags):
    result = cli("check", "--base", "main", *flags)
    assert (result.code, flags[0] in result.err, "Drop one" in result.err) == (3, True, True)


def test_conversations_over_http_get_each_sides_prompt_and_share_one_concurrency(shop, server):
    flying, most = 0, 0

    async def respond(request):
        nonlocal flying, most
        flying += 1
        most = max(most, flying)
        await asyncio.sleep(0.01)
        flying -= 1
        curt = request.messages[0]["content"] == "Be curt."
        return WRONG if curt or request.case != "Order 1" else RIGHT

    server.respond = respond
    turns = [{"input": "Help"}, {"input": "Order 1", "expect": {"tool": "find_order", "args": {"id": 1}}}]
    write(
        shop.folder, {"cases.jsonl": "\n".join(json.dumps({"id": f"c{n}", "turns": turns}) for n in range(4))}
    )
    shop.set(concurrency=4)
    commit(shop.folder, {})
    write(shop.folder, {"system.md": "Be curt."})
    verdict = check()
    assert (verdict.reasons, verdict.base.rate, most) == (("base",), 1, 4)
    assert {trial.turn for trial in verdict.run.trials} == {2}
    assert len(server.requests) == 2 * verdict.calls
    assert KEY not in verdict.run.path.read_text()


def test_an_executor_runs_the_change_alone(agent):
    agent(wrong="True")
    with ThreadPoolExecutor(4) as executor:
        verdict = check(executor=executor)
    assert (verdict.rate, verdict.base.rate) == (0, 1)


def test_each_of_several_suites_has_its_own_base(stub, project, cli):
    write(project, {"other/prompt.md": "Offer a refund."})
    commit(project, {"other/evalkit.toml": 'extends = "../evalkit.toml"\nsystem = "prompt.md"'})
    stub()
    configs = ["--config", "evalkit.toml", "--config", "other/evalkit.toml"]
    result = cli("check", "--base", "main", *configs, "--seed", "a", "--floor", "0", "--json")
    assert [line["reasons"] for line in result.lines] == [["base"], []]


STEADY = {f"case-{n}": "PPPPP" for n in range(10)}


def test_two_finished_runs_are_compared_on_the_cases_that_they_share(folder):
    base = run_of(STEADY | {"old-1": "PPPPP"})
    verdict = evalkit.gate(
        run_of(STEADY | {"case-3": "FFFFF", "new": "FFFFF"}, day=1), base=base, strict=True
    )
    assert (verdict.method, verdict.reasons, verdict.blamed) == ("base", ("base",), ("case-3",))
    assert (verdict.coverage.missing, verdict.new_cases) == (("old-1",), ["new"])
    assert evalkit.gate(run_of(STEADY | {"case-3": "PFPPE"}, day=1), base=base).verdict == "pass"


@pytest.mark.parametrize(
    ("base", "reason"),
    [
        (run_of({"other": "PPPPP"}), "no-baseline"),
        (run_of({"case-0": "P"}), "no-baseline"),
        (run_of(dict.fromkeys(STEADY, "PPEEE")), "errors"),
        (replace(run_of(STEADY), finished=False), "incomplete"),
        (replace(run_of(STEADY), model="older"), "new-snapshot"),
        (replace(run_of(STEADY), graded_by={"threshold": "0.9"}), "new-grader"),
    ],
)
def test_a_finished_base_that_cannot_vouch_for_the_run_is_inconclusive(folder, base, reason):
    verdict = evalkit.gate(replace(run_of(STEADY, day=1), graded_by={"threshold": "0.5"}), base=base)
    assert (verdict.verdict, verdict.reasons) == ("inconclusive", (reason,))


def test_a_compilers_broken_release_fails_against_the_one_before_and_its_mended_one_passes(
    shared_data, folder, cli
):
    runs = evalkit.import_results(shared_data / "trials" / "ailang.csv", out=folder / "runs")
    path = {run.name: run.path for run in runs if run.model == "gpt5-mini"}
    broken, mended = (
        cli("gate", path[name], "--base", path["v0.3.9"], "--json") for name in ("v0.3.10", "v0.3.12")
    )
    assert (broken.code, broken.json["base"]["kind"], mended.code) == (1, "ailang", 0)
    assert "did not share their minutes" in broken.err


def test_a_budget_that_the_base_measured_on_one_case_is_not_passed_as_whole(agent, folder):
    write(folder / "app", {"agent.py": AGENT.replace("rules.TOKENS", "10 if case.id == 'c0' else None")})
    commit(folder / "app", {})
    write(folder / "app", {"agent.py": AGENT.replace("rules.TOKENS", "10 if case.id == 'c0' else 900")})
    words = verdict_summary(check(budgets={"output_tokens": 0.25}))
    assert words.headline.endswith("with output tokens not compared on 17 cases.")
