import json
from pathlib import Path

import pytest

from evalkit.core.config import load_config
from evalkit.project.starting import init
from evalkit.suite.loading import load_suite
from tests.project.actions import git
from tests.repositories import write


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_starter_has_the_example_suite_a_floor_the_age_check_and_no_history(tmp_path):
    started = init(tmp_path / "new")
    config = load_config(tmp_path / "new" / "evalkit.toml")
    assert (config.floor, config.max_history_age_days, config.history.exists()) == (0.75, 7, False)
    assert len(load_suite(config).cases) == 43
    assert set(started.written) == set(contents(tmp_path))
    assert tmp_path / "new" / "notebooks" / "explore.ipynb" in started.written


def test_no_existing_file_is_altered_and_the_lines_to_add_are_named(folder, cli):
    Path("suite").mkdir()
    Path("suite/system.md").write_text("My own prompt.")
    Path(".gitignore").write_bytes(b"\xef\xbb\xbf/runs/*\r\nreports\r\n")
    Path(".gitattributes").write_text("* text=auto")
    before = contents(folder)
    said = cli("init").out
    assert before.items() < contents(folder).items()
    assert "Kept  suite/system.md" in said
    assert "Add to .gitignore, each as a line: `*.jsonl.lock`." in said
    assert "`history/*.jsonl merge=union`" in said


def package(**keys):
    return {"package.json": json.dumps({"name": "@shop/bot", **keys})}


@pytest.mark.parametrize(
    ("files", "setup", "command"),
    [
        (package(), "npm install --no-package-lock", ("node", "index.js")),
        (
            package(main="dist/a.js", scripts={"build": "tsc"}) | {"package-lock.json": "{}"},
            "npm ci && npm run build",
            ("node", "dist/a.js"),
        ),
        (
            package(main="lib.js", bin={"bot": 'my "cli".js'}) | {"../pnpm-lock.yaml": ""},
            "pnpm install --frozen-lockfile",
            ("node", 'my "cli".js'),
        ),
        ({"go.mod": "", "main.go": ""} | package(), "go build -o build/agent .", ("build/agent",)),
        ({"go.mod": "", "cmd/bot/main.go": ""}, "go build -o build/agent ./cmd/bot", ("build/agent",)),
    ],
)
def test_a_node_or_go_program_gets_a_config_that_builds_and_runs_it(files, setup, command, folder):
    git(folder, "init")
    write(folder / "app", files)
    init("app")
    config = load_config("app/evalkit.toml")
    assert (config.provider, config.setup, config.command) == ("command", setup, command)
    assert load_suite(config).cases


@pytest.mark.parametrize("text", ["{ oops", "[]"])
def test_a_broken_package_file_is_named_and_nothing_is_written(text, folder, cli):
    Path("package.json").write_text(text)
    result = cli("init")
    assert (result.code, "package.json" in result.err, len(contents(folder))) == (3, True, 1)


def test_a_second_start_writes_nothing(project):
    again = init()
    assert (again.written, again.notes) == ((), ())


@pytest.mark.parametrize("history", ["history/main.jsonl", "suite/my nights.jsonl", "../nights.jsonl"])
def test_a_project_of_its_own_gets_the_notebook_and_git_files_that_work(history, folder):
    git(folder, "init")
    Path("evals").mkdir()
    Path("evals/evalkit.toml").write_text(f'history = "{history}"')
    assert {path.name for path in init("evals").written} == {".gitignore", ".gitattributes", "explore.ipynb"}
    assert git("evals", "check-attr", "merge", history).endswith("union")
    assert git("evals", "check-attr", "merge", "suite/cases.jsonl").endswith("unspecified")
    assert (
        len(git("evals", "check-ignore", "runs/a.jsonl", "reports/a.html", "a/b.jsonl.lock").splitlines())
        == 3
    )


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["a-file"], "cannot be written"),
        (["--source", "x"], "Add --github"),
        (["--config", "no.toml"], "no such file"),
    ],
)
def test_a_bad_argument_is_one_message_and_writes_nothing(args, said, folder, cli):
    Path("a-file").write_text("")
    result = cli("init", *args)
    assert (result.code, said in result.err, len(contents(folder))) == (3, True, 1)
