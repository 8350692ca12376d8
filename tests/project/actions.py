"""Plays a generated workflow's jobs against a local bare repository, in place of GitHub.

The shell steps are the workflow's own. The actions are imitated, and the installers only log their arguments.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

import yaml

# Rendering takes seconds, so a job skips it unless its test is about the report.
EVALKIT = f"""#!/usr/bin/env bash
if [ -z "$RENDER" ] && [ "${{*: -2:1}}" = --report ]; then set -- "${{@:1:$#-2}}"; fi
exec "{sys.executable}" -c 'import sys, evalkit.cli; sys.exit(evalkit.cli.main())' "$@"
"""
INSTALLER = """#!/bin/sh
echo "in ${PWD##*/}: ${0##*/} $*"
if [ "$2" = venv ]; then mkdir -p "$3/lib/python3/site-packages"; fi
"""


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    done = subprocess.run(["git", *identity, *map(str, args)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@dataclass
class Job:
    workspace: Path
    code: int = 0
    """The exit code of the step that failed the job."""
    log: str = ""
    summary: str = ""
    context: dict = field(default_factory=dict)
    actions: dict = field(default_factory=dict)
    """Those that it used, each with its inputs."""

    def value(self, expression):
        """As much of GitHub's expressions as the workflow uses."""
        python = re.sub(
            r"\b(?:github|steps|secrets)\.[\w.]+",
            lambda name: repr(self.context.get(name[0], "")),
            expression,
        )
        spelt = {"&&": "and", "||": "or", "!cancelled()": "True", "always()": "True", "!(": "not ("}
        for theirs, ours in spelt.items():
            python = python.replace(theirs, ours)
        return eval(python, {"__builtins__": {}, "format": str.format})

    def filled(self, text):
        return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(self.value(found[1].strip())), str(text))

    def wants(self, part):
        condition = part.get("if", "True").strip("${} ")
        return self.value(condition) and (self.code == 0 or "()" in condition)


class GitHub:
    """`origin` is the repository there, and `clone` a developer's copy of it."""

    def __init__(self, folder, clone, branch="trunk"):
        self.folder, self.clone, self.branch = folder, clone, branch
        self.origin, self.artifacts = folder / "origin.git", folder / "artifacts"
        self.secrets, self.render, self.runs = {}, False, 0
        write_script(folder / "bin" / "evalkit", EVALKIT)
        for name in ("python", "pipx"):
            write_script(folder / "bin" / name, INSTALLER)
        (folder / "bin" / "python3").symlink_to(os.path.realpath(sys.executable))
        git(folder, "init", "--bare", "--initial-branch", branch, self.origin)
        git(clone, "remote", "add", "origin", self.origin)

    def push(self, branch=None):
        """Commit all that the developer has changed, and push it."""
        git(self.clone, "add", "--all")
        git(self.clone, "commit", "--allow-empty", "--message", "Change something")
        git(self.clone, "push", "origin", f"HEAD:refs/heads/{branch or self.branch}")
        return git(self.clone, "rev-parse", "HEAD")

    def pull_request(self):
        """Push the developer's changes to a branch, and run the check."""
        return self.play("check", self.push("change"), event="pull_request")

    def play(self, name, commit, *, event="schedule", branch=None):
        self.runs += 1
        (file,) = (self.clone / ".github" / "workflows").iterdir()
        workflow = yaml.safe_load(file.read_text())
        spec, temp = workflow["jobs"][name], Path(mkdtemp(dir=self.folder))
        job = Job(temp / "workspace")
        job.context = {f"secrets.{key}": value for key, value in self.secrets.items()} | {
            "github.event_name": event,
            "github.event.pull_request.number": 7 if event == "pull_request" else "",
            "github.event.merge_group.base_sha": git(self.origin, "rev-parse", self.branch)
            if event == "merge_group"
            else "",
            "github.event.repository.default_branch": self.branch,
            "github.base_ref": self.branch if event == "pull_request" else "",
            "github.ref_name": "7/merge" if event == "pull_request" else branch or self.branch,
            "github.run_number": self.runs,
            "github.run_attempt": 1,
        }
        if not job.wants(spec):
            return None
        job.workspace.mkdir()
        variables = workflow["env"] | spec.get("env", {})
        environment = {key: job.filled(value) for key, value in variables.items()} | {
            "PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.folder),
            "RENDER": "yes" if self.render else "",
            "RUNNER_TEMP": str(temp),
            "GITHUB_ACTIONS": "true",
            "GITHUB_BASE_REF": job.context["github.base_ref"],
            "GITHUB_REF_NAME": job.context["github.ref_name"],
            "GITHUB_SERVER_URL": "https://example.com",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        }
        for step in spec["steps"]:
            job.context[f"steps.{step.get('id')}.outcome"] = "success" if job.wants(step) else "skipped"
            if job.wants(step) and "run" in step:
                self._run(job, workflow["defaults"]["run"] | step, environment)
            elif job.wants(step):
                self._imitate(job, step["uses"], step.get("with", {}), commit)
        return job

    def _run(self, job, step, environment):
        files = {
            name: job.workspace.parent / name
            for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH")
        }
        for path in files.values():
            path.write_text("")
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", job.filled(step["run"])],
            cwd=job.workspace / step.get("working-directory", "."),
            env=environment | files | {key: job.filled(text) for key, text in step.get("env", {}).items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout)
        job.log += done.stdout
        job.summary += files["GITHUB_STEP_SUMMARY"].read_text()
        for key, value in re.findall(r"(\w+)=(.*)", files["GITHUB_OUTPUT"].read_text()):
            job.context[f"steps.{step['id']}.outputs.{key}"] = value
        environment.update(re.findall(r"(\w+)=(.*)", files["GITHUB_ENV"].read_text()))
        if done.returncode:
            job.context[f"steps.{step.get('id')}.outcome"] = "failure"
            job.code = job.code or (0 if step.get("continue-on-error") else done.returncode)

    def _imitate(self, job, action, inputs, commit):
        job.actions[action.partition("@")[0]] = inputs
        if action.startswith("actions/checkout"):
            git(job.workspace, "init")
            git(job.workspace, "remote", "add", "origin", self.origin.as_uri())
            git(
                job.workspace,
                "fetch",
                "origin",
                *([] if inputs.get("fetch-depth") == 0 else ["--depth=1", commit]),
            )
            git(job.workspace, "checkout", "-B", self.branch, commit)
            if job.context["github.event_name"] == "pull_request":
                git(job.workspace, "checkout", "--detach", f"origin/{self.branch}")
                git(job.workspace, "merge", "--no-ff", "--no-edit", commit)
        elif action.startswith("actions/upload-artifact") and (job.workspace / inputs["path"]).exists():
            shutil.rmtree(self.artifacts / inputs["name"], ignore_errors=True)
            shutil.copytree(job.workspace / inputs["path"], self.artifacts / inputs["name"])
        elif action.startswith("actions/download-artifact"):
            shutil.copytree(self.artifacts / inputs["name"], job.workspace / inputs["path"])
