import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.project.actions import INSTALLER, git, write_script
from tests.repositories import write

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
    write(folder, {"node/package.json": "{}", "node/yarn.lock": "", "node/.nvmrc": "", "go/go.mod": ""})
    write(folder, {".gitmodules": "", ".gitattributes": "*.bin filter=lfs", "index.bin": ""})
    for variant in [*variants, ["band", "--method", "band"], ["node", "--blame"], ["go"]]:
        assert cli(*GITHUB, *variant).code == 0
    files = list(Path(".github/workflows").iterdir())
    assert len(files) == 6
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


@pytest.mark.parametrize(
    ("files", "installer"),
    [
        ({"pyproject.toml": "[project]"}, "pipx run uv pip install -r pyproject.toml"),
        ({"pyproject.toml": "[project]\n[build-system]"}, "python -m pip install -e ."),
        ({"pyproject.toml": "[project]", "uv.lock": "", "requirements.txt": ""}, "pipx run uv sync --locked"),
        ({"evals/pyproject.toml": "[project]", "uv.lock": ""}, "pipx run uv sync --locked"),
        ({"pyproject.toml": "[tool.poetry]", "poetry.lock": ""}, "pipx run poetry install"),
        ({"evals/pyproject.toml": "[tool.ruff]", "requirements.txt": ""}, "-r requirements.txt"),
    ],
)
def test_a_python_agents_packages_come_from_its_lock_file_or_list(files, installer, folder, cli):
    git(folder, "init")
    own_project("evals", AGENT)
    write(folder, files)
    cli(*GITHUB, "evals")
    for name in ("python", "pipx"):
        write_script(folder / "bin" / name, INSTALLER)
    script = ["bash", "-ec", workflow("evalkit-evals")["env"]["INSTALL_PACKAGES"], "-", folder / "venv"]
    path = {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    assert installer in subprocess.check_output(script, env=path, text=True)


@pytest.mark.parametrize(
    ("files", "action", "inputs"),
    [
        ({"app/package.json": "{}"}, "setup-node", {"node-version": "lts/*"}),
        ({"app/package.json": "{}", ".nvmrc": "22"}, "setup-node", {"node-version-file": ".nvmrc"}),
        ({"app/go.mod": ""}, "setup-go", {"go-version-file": "app/go.mod"}),
    ],
)
def test_the_jobs_that_run_the_agent_set_its_toolchain_up(files, action, inputs, folder, cli):
    git(folder, "init")
    write(folder, files)
    cli(*GITHUB, "app")
    used = {
        name: [step["with"] for step in job["steps"] if action in step.get("uses", "")]
        for name, job in workflow("evalkit-app")["jobs"].items()
    }
    assert used == {"check": [inputs], "nightly": [inputs], "record": []}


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
