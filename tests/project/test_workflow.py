import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.project.actions import git

GITHUB = ("init", "--github", "--source", "git+https://example.com/team/evalkit.git@0123abc")
CASE = '{"id": "a", "input": "Hello", "expect": {"contains": "Hi"}}\n'
AGENT = 'provider = "python"\ntarget = "bot:answer"\nmodel = "v1"\n'


def own_project(folder, settings):
    Path(folder, "suite").mkdir(parents=True)
    Path(folder, "suite", "cases.jsonl").write_text(CASE)
    Path(folder, "evalkit.toml").write_text(settings)


def workflow(name="evalkit"):
    return yaml.safe_load(Path(f".github/workflows/{name}.yml").read_text())


def scripts(job):
    return "".join(step.get("run", "") for step in job["steps"])


def test_every_shape_of_workflow_passes_actionlint_and_keeps_expressions_out_of_the_shell(folder, cli):
    git(folder, "init")
    own_project("it's an agent", AGENT)
    Path("it's an agent/requirements.txt").write_text("")
    own_project("api", 'provider = "anthropic"\nmodel = "m"\n')
    Path("api/evalkit.toml").rename("api/my evals.toml")
    variants = [[], ["it's an agent", "--secret", "A", "--secret", "B"], ["--config", "api/my evals.toml"]]
    for variant in [*variants, ["band", "--method", "band"]]:
        assert cli(*GITHUB, *variant).code == 0
    files = list(Path(".github/workflows").iterdir())
    assert len(files) == 4
    assert not [
        job for file in files for job in workflow(file.stem)["jobs"].values() if "${{" in scripts(job)
    ]
    if not (shutil.which("actionlint") and shutil.which("shellcheck")):
        pytest.skip("actionlint and shellcheck are not on PATH")
    linted = subprocess.run(["actionlint", *files], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ('provider = "openai-chat"', "OPENAI_API_KEY"),
        ('provider = "anthropic"', "ANTHROPIC_API_KEY"),
        ('provider = "openai-chat"\napi_key_env = "ROUTER_KEY"', "ROUTER_KEY"),
        ('provider = "openai-chat"\napi_key_env = ""', ""),
    ],
)
def test_only_the_jobs_that_cannot_push_get_the_configs_key(settings, key, folder, cli):
    own_project(folder, f'model = "m"\n{settings}')
    cli(*GITHUB)
    jobs = workflow()["jobs"]
    assert jobs["check"]["env"]["REQUIRED_SECRETS"] == key
    access = {name: (job["permissions"], key in job.get("env", {})) for name, job in jobs.items()}
    reader = ({"contents": "read"}, bool(key))
    assert access == {"check": reader, "nightly": reader, "record": ({"contents": "write"}, False)}


def test_the_judges_key_and_the_headers_variables_are_secrets_too(folder, cli):
    tables = '[headers]\nx-team = "${GATEWAY_KEY}"\n[judge]\nprovider = "anthropic"\nmodel = "j"\n'
    own_project(folder, f'provider = "openai-chat"\nmodel = "m"\n{tables}')
    cli(*GITHUB)
    needed = workflow()["jobs"]["check"]["env"]["REQUIRED_SECRETS"]
    assert needed == "OPENAI_API_KEY GATEWAY_KEY ANTHROPIC_API_KEY"


def test_without_a_smoke_suite_every_case_runs(folder, cli):
    own_project(folder, 'model = "stub-2026-06-01"')
    assert "run every case" in cli(*GITHUB).out
    assert "--filter" not in scripts(workflow()["jobs"]["check"])


@pytest.mark.parametrize(("pyproject", "installed"), [("[project]", True), ("[tool.ruff]", False)])
def test_an_agent_that_is_a_package_is_installed_where_it_runs(pyproject, installed, folder, cli):
    git(folder, "init")
    own_project("evals", AGENT)
    Path("pyproject.toml").write_text(pyproject)
    assert ("No requirements" in cli(*GITHUB, "evals").out) != installed
    installs = [
        name for name, job in workflow("evalkit-evals")["jobs"].items() if "install .\n" in scripts(job)
    ]
    assert installs == (["check", "nightly"] if installed else [])


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("floor = 0.5", "names no `model`"),
        (AGENT + 'api_key_env = "gsk_4hunter2"', "never the key"),
        (AGENT + 'history = "../elsewhere.jsonl"', "outside the repository"),
    ],
)
def test_a_project_that_no_workflow_could_serve_is_refused_before_any_file_is_written(
    settings, said, folder, cli
):
    own_project(folder, settings)
    result = cli(*GITHUB)
    assert (result.code, said in result.err, "hunter2" in result.err) == (3, True, False)
    assert {path.name for path in folder.iterdir()} == {"evalkit.toml", "suite"}
