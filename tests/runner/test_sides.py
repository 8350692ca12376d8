"""How each side is built, and what a run's header says of its base."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import evalkit
from evalkit.core.config import load_config
from evalkit.core.errors import EvalkitError
from evalkit.results.run_file import read_run
from evalkit.runner.base_drawing import open_sides, skipped_run
from evalkit.runner.changes import changed_since, watched_changes
from evalkit.runner.drawing import Drawing
from evalkit.runner.ledger import Draw
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run
from evalkit.runner.trees import Source, Unbuildable
from evalkit.runner.variants import open_variant
from tests.repositories import commit, git, write
from tests.runner.test_base_checkout import snapshot

CASES = "\n".join(
    json.dumps({"id": name, "input": "Is it so?", "expect": {"contains": "yes"}}) for name in "ab"
)
PYTHON = 'provider = "python"\ntarget = "agent:answer"\nmodel = "m"\ncases = "cases.jsonl"\ntrials = 1\n'
STUB = 'model = "stub-2026-06-01"\ncases = "cases.jsonl"\nsystem = "system.md"\n'
YES = "def answer(case): return 'yes'\n"
READS = """
from pathlib import Path
SAID = Path(__file__).with_name("built").read_text()
def answer(case): return SAID
"""
STOPS = """
import os, evalkit, helper
def answer(case):
    if os.path.exists("STOP"):
        raise evalkit.SetupError("quota spent")
    return "yes"
"""
QUIET = RunOptions(progress=False)


def project(folder, settings="", files=(), config=PYTHON):
    ignored = "built\nbuild/\n.env\n__pycache__/\n.venv/\n.cache/\nnode_modules/\n"
    own = {"evalkit.toml": config + settings, "cases.jsonl": CASES, "agent.py": YES, ".gitignore": ignored}
    commit(folder, own | dict(files))


def beside(ref="main"):
    """One trial of each case on each side, as it was saved."""
    config = load_config()
    with open_sides(prepare_run(config, QUIET), ref, config, QUIET, lambda _: set()) as sides:
        return read_run(sides.draw({"a": 1, "b": 1}, lambda run: []).path)


def said(run):
    return {trial.reply.text for trial in run.trials}


def test_each_side_runs_what_its_own_setup_built(folder):
    project(folder, 'setup = "cat source >> built"', {"agent.py": READS, "source": "yes"})
    write(folder, {"source": "no"})
    run = beside()
    assert (said(run), said(run.base), Path("built").read_text()) == ({"no"}, {"yes"}, "no")
    assert (run.base.lacks, run.base.failure, run.base.same_code, run.base.warnings) == ((), None, (), ())


def test_a_setup_that_fails_stops_a_run_and_on_the_base_is_saved_with_its_output(folder, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "npm1234567890secret")
    project(folder, 'setup = "sh build.sh"', {"build.sh": "echo no compiler for $NPM_TOKEN; exit 7"})
    with pytest.raises(EvalkitError, match=r"exit 7:\nno compiler for \[hidden\]"):
        evalkit.run()
    write(folder, {"build.sh": ""})
    run = beside()
    assert run.base.failure.endswith("exit 7:\nno compiler for [hidden]")
    assert (run.finished, run.trials, run.base.trials) == (True, (), ())


def test_a_base_that_lacks_an_ignored_file_says_which_until_share_is_set(folder):
    project(folder, files={"agent.py": READS})
    write(folder, {"built": "yes", ".env": "A=1", ".venv/pyvenv.cfg": "", "README": ""})
    base = beside().base
    assert (base.lacks, "FileNotFoundError" in base.failure) == (("built",), True)
    write(folder, {"evalkit.toml": PYTHON + "share = []"})
    with pytest.raises(EvalkitError, match="the base 'main' cannot be run"):
        beside()
    write(folder, {"evalkit.toml": PYTHON + 'share = ["built", "bilt"]'})
    base = beside().base
    assert (base.lacks, said(base), len(base.warnings), "bilt" in base.warnings[0]) == ((), {"yes"}, 1, True)


def test_a_run_that_was_saved_in_the_project_is_no_edit_and_nothing_that_the_base_lacks(folder):
    project(folder, files={".gitignore": "ignored*.jsonl\n__pycache__/\n"})
    evalkit.run(out="ignored.jsonl")
    evalkit.run(out="untracked.jsonl")
    write(folder, {"ignored-index.jsonl": '{"text": "yes"}'})
    run = beside()
    assert (run.base.lacks, run.setup.edits) == (("ignored-index.jsonl",), {})


def test_committing_the_history_leaves_the_commit_of_the_agent_as_it_was(folder):
    project(folder)
    before = evalkit.run().setup.commit
    commit(folder, {"history/main.jsonl": ""})
    assert (evalkit.run().setup.commit, evalkit.run().setup.edits) == (before, {})
    commit(folder, {"history/main.jsonl": "\n", "agent.py": YES + "# edited"})
    assert evalkit.run().setup.commit == git(folder, "rev-parse", "HEAD")[:12] != before


def test_a_shared_build_is_the_same_code_and_a_shared_prompt_or_a_cache_is_warned_of(folder):
    project(folder, 'share = ["build"]\nsystem = "build/system.md"')
    write(folder, {"build/system.md": "Be kind.", "README": ""})
    base = beside().base
    assert (base.same_code, "working tree's build/system.md" in base.warnings[0]) == (("build",), True)
    shutil.rmtree("build")
    project(folder)
    write(folder, {".cache/reply": "yes", "README": "more"})
    base = beside().base
    assert (base.lacks, ".cache" in base.warnings[0]) == ((), True)


@pytest.mark.parametrize(
    ("settings", "name", "after", "uninstalled"),
    [
        ("", "requirements.txt", "lib==2", True),
        ("", "requirements.txt", "# pinned\nlib==1", False),
        ('setup = "true"', "requirements.txt", "lib==2", False),
        ('setup = "true"\nshare = ["node_modules"]', "requirements.txt", "lib==2", True),
        ("", "pyproject.toml", "[project]\ndependencies = ['lib>2']", True),
        ("", "pyproject.toml", "[project]\nversion = '2'", False),
        ("", "package-lock.json", "{}", False),
    ],
)
def test_a_touched_lock_file_that_nothing_installs_is_named(folder, settings, name, after, uninstalled):
    project(folder, settings, {"requirements.txt": "lib==1", "pyproject.toml": "[project]"})
    write(folder, {name: after, "node_modules/lib.js": ""})
    assert beside().base.uninstalled == (name,) * uninstalled


def test_pip_in_the_bases_setup_installs_apart_from_the_users_packages(folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    pytest.importorskip("pip")
    with zipfile.ZipFile("pinned-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pinned.py", "SAID = 'yes, pinned'")
        about = {"METADATA": "Metadata-Version: 2.1\nName: pinned\nVersion: 1", "RECORD": ""}
        for name, text in (about | {"WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true"}).items():
            wheel.writestr(f"pinned-1.dist-info/{name}", text)
    install = 'test "$VIRTUAL_ENV" = "${PWD%/tree/*}/venv" && pip install --no-index *.whl'
    agent = "from pinned import SAID\ndef answer(case): return SAID"
    project(folder, 'setup = "sh install.sh"', {"install.sh": install, "agent.py": agent})
    write(folder, {"install.sh": "", "agent.py": YES})
    assert said(beside().base) == {"yes, pinned"}
    assert not list(Path(sys.prefix).glob("lib/*/site-packages/pinned.py"))


@pytest.mark.skipif(os.name == "nt", reason="Its program is a script with #!.")
@pytest.mark.parametrize("edited", ["bin/tool", "src/shop.py"])
def test_a_command_on_the_base_finds_its_own_programs_and_modules(folder, monkeypatch, edited):
    files = {"bin/tool": f"#!{sys.executable}\nimport shop\nprint(shop.SAID)", "src/shop.py": "SAID = 'yes'"}
    write(folder, files)
    Path("bin/tool").chmod(0o755)
    project(
        folder, config=PYTHON.replace('"python"\ntarget = "agent:answer"', '"command"\ncommand = ["tool"]')
    )
    write(folder, {edited: files[edited].replace("yes", "no").replace("shop.SAID", "'no'")})
    monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(folder / "src"))
    run = beside()
    assert ({text.strip() for text in said(run)}, run.base_run.rate) == ({"no"}, 1)


def test_a_variable_leads_the_base_to_its_own_file_wherever_it_has_one(folder, monkeypatch):
    agent = """
import os, pathlib
def answer(case): return " ".join(pathlib.Path(os.environ[name]).read_text() for name in ("PROMPT", "LOGIN"))
"""
    project(folder, 'setup = "touch $WORKSPACE/built"', {"agent.py": agent, "prompt.txt": "old"})
    write(folder, {"prompt.txt": "new", ".cache/login": "ours"})
    for name, path in {"PROMPT": "prompt.txt", "LOGIN": ".cache/login", "WORKSPACE": ""}.items():
        monkeypatch.setenv(name, str(folder / path))
    run = beside()
    assert (said(run), said(run.base), run.base.lacks) == ({"new ours"}, {"old ours"}, ())


def test_a_base_with_no_merge_base_or_no_difference_says_so_and_git_is_left_alone(folder):
    project(folder)
    os.utime("agent.py", (0, 0))  # a plain `git diff` would now write the index
    before = snapshot(folder / ".git")
    run = beside()
    assert (run.base.identical, run.setup.clean, "with itself" in run.base.warnings[0]) == (True, True, True)
    assert snapshot(folder / ".git") == before
    git(folder, "checkout", "--orphan", "apart")
    commit(folder, {"README": ""})
    base = beside().base
    assert (base.identical, "no merge base" in base.warnings[0]) == (False, True)


def test_a_change_of_model_makes_no_call(folder):
    project(folder, files={"agent.py": f"def answer(case): open({str(folder / 'called')!r}, 'w')"})
    write(folder, {"evalkit.toml": PYTHON.replace('"m"', '"m2"')})
    verdict = evalkit.check(base="main")
    assert (verdict.reasons, Path("called").exists()) == (("new-snapshot",), False)


def test_two_sides_on_which_most_cases_never_pass_are_no_control(folder):
    cases = (
        {"id": str(n), "input": "Well?", "expect": {"contains": "yes" if n < 9 else "no"}} for n in range(48)
    )
    project(folder, files={"cases.jsonl": "\n".join(map(json.dumps, cases))})
    write(folder, {"agent.py": f"{YES}# edited"})
    assert evalkit.check(base="main").reasons == ("same-agent",)


def test_the_diff_has_tracked_edits_and_new_code_and_no_key_or_ignored_file(folder):
    project(folder, files={"prod.env": "A=1"})
    key = "sk-" + "a1B2" * 8
    edits = {"agent.py": f"{YES}KEY = '{key}'\n", "helper.py": "NEW = 1", "prod.env": "A=2"}
    write(folder, edits | {"build/x.py": "IGNORED", "notes.txt": "PRIVATE"})
    run = beside()
    added = [line for line in run.base.diff.splitlines() if line.startswith("+")]
    assert added == ["+++ b/agent.py", "+KEY = '[hidden]'", "+++ b/helper.py", "+NEW = 1"]
    assert (run.setup.clean, git(folder, "status", "--porcelain", "runs")) == (False, "")


@pytest.mark.parametrize(
    ("edited", "watched"),
    [
        *((name, False) for name in ("README.md", "evals/notes.md", "srcs/a.py", "lib/a.txt")),
        *((name, True) for name in ("src/a.py", "src/new/b.txt", "lib/top.py", "evals/agent.py")),
        *((f"evals/{name}", True) for name in ("evalkit.toml", "cases.jsonl", "marks.py", "make.sh")),
    ],
)
def test_watch_counts_its_paths_the_config_and_all_that_it_names(folder, edited, watched):
    config = PYTHON + 'watch = ["../src/**", "../lib/**/*.py"]\nexpect = {grader = "marks:grade"}\n'
    config += 'setup = "(sh ./make.sh)"\n'
    own = {"evalkit.toml": config, "cases.jsonl": CASES, "agent.py": "raise", "marks.py": "raise"}
    commit(folder, {f"evals/{name}": own[name] for name in own} | {"src/a.py": "", "lib/in/b.py": ""})
    git(folder, "checkout", "-b", "topic")
    write(folder, {edited: own.get(Path(edited).name, "") + "\n"})
    assert watched_changes(load_config("evals/evalkit.toml"), "main") == [edited] * watched


def test_a_check_is_skipped_with_no_setup_or_import_and_only_under_a_sound_watch(folder):
    project(folder, 'setup = "false"\nwatch = ["src", "prompts"]', {"agent.py": "raise", "src/a.py": ""})
    write(folder, {"README.md": ""})
    run = read_run(skipped_run(load_config(), QUIET, "main").path)
    assert (run.base.skipped, run.finished, run.trials, "prompts" in run.base.warnings[0]) == (
        True,
        True,
        (),
        True,
    )
    assert not skipped_run(load_config().with_settings(model="other"), QUIET, "main")
    for settings in ("", 'watch = ["scr/**"]', 'watch = ["src", "lib/*.{js,ts}"]'):
        project(folder, settings)
        assert not skipped_run(load_config(), QUIET, "main")


@pytest.mark.parametrize("in_git", [True, False])
def test_a_resume_is_refused_once_the_agents_code_has_been_edited(folder, in_git):
    project(folder, files={"agent.py": STOPS, "helper.py": ""})
    if not in_git:
        shutil.rmtree(".git")
    write(folder, {"helper.py": "A = 1", "STOP": ""})
    with pytest.raises(EvalkitError, match="--resume"):
        evalkit.run(out="run.jsonl")
    Path("STOP").unlink()
    write(folder, {"helper.py": "A = 2", "summary.md": "", "evalkit.toml": PYTHON + "timeout = 9"})
    with pytest.raises(EvalkitError, match=r"have changed: the agent's files \(helper.py\)"):
        evalkit.run(out="run.jsonl", resume=True)
    write(folder, {"helper.py": "A = 1"})
    if in_git:
        git(folder, "commit", "--all", "--message=Same")
    assert evalkit.run(out="run.jsonl", resume=True).passes == 2


def test_an_edit_that_was_undone_since_a_run_is_a_change(folder):
    project(folder, files={"doc.txt": "old"})
    write(folder, {"doc.txt": "new"})
    run = evalkit.run()
    assert changed_since(run, load_config()) == []
    write(folder, {"doc.txt": "old", "page.html": "", "added.ts": ""})
    assert changed_since(run, load_config()) == ["added.ts", "doc.txt"]


def test_sides_join_during_a_search_and_one_that_does_not_build_is_passed_over(folder):
    project(folder)
    config, head = load_config(), git(folder, "rev-parse", "HEAD")
    run = prepare_run(config, QUIET)
    waiting = {
        "same": {},
        "broken": {"agent.py": b"def"},
        "worse": {"agent.py": YES.replace("yes", "no").encode()},
    }
    faults = []

    def next_draws(runs):
        while waiting:
            name, files = waiting.popitem()
            try:
                side = open_variant(drawing, Source(head, files), folder / f"{name}.jsonl")
                return [Draw(case, side=side) for case in run.cases]
            except Unbuildable as fault:
                faults.append(str(fault))
        return []

    with Drawing(run, config, QUIET) as drawing:
        worse, same = drawing.draw(next_draws)
    assert (worse.fails, same.passes, len(faults), "SyntaxError" in faults[0]) == (2, 2, 1, True)
    with Drawing(run, config, QUIET) as drawing:
        open_variant(drawing, Source(head), folder / "same.jsonl")
        assert drawing.runs[0].trials == same.trials


def test_a_variant_of_the_prompt_alone_needs_no_checkout(folder, monkeypatch):
    project(folder, files={"system.md": "old"}, config=STUB)
    monkeypatch.delattr("evalkit.results.repository.Repository.export")
    config, head = load_config(), git(folder, "rev-parse", "HEAD")
    with Drawing(prepare_run(config, QUIET), config, QUIET) as drawing:
        for name, files in {"old": {}, "new": {"system.md": b"new"}}.items():
            open_variant(drawing, Source(head, files), folder / f"{name}.jsonl")
        assert [run.setup.system for run in drawing.runs] == ["old", "new"]
