"""The package as a user gets it: built, installed away from the checkout, and asked for its demo."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from tests.conftest import ROOT
from tests.project.actions import git

STORY = {
    "history": "No standing regression",
    "harmless": "Pass: ",
    "improvement": "Pass: it is better",
    "regression": "Fail: this change broke",
    "blame": r"Found: the edit at suite/system.md:\d+ caused",
    "score": "Fail: groundedness",
    "cost": "Fail: .*budget",
    "outage": "Inconclusive: ",
    "upgrade": "Worse: .*refund",
}
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_wheel(source):
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", source / "dist", source)
    (wheel,) = (source / "dist").iterdir()
    return wheel


def as_git_url(source):
    for step in (["init"], ["add", "."], ["commit", "-m", "A copy"]):
        git(source, *step)
    return f"git+{source.as_uri()}"


def installed(tmp_path, packed):
    """Runs Python in an empty folder, on a copy that was installed from a source that is then deleted."""
    source, site, home = (tmp_path / name for name in ("source", "site", "home"))
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "tests", "reports", "runs", "__pycache__")
    )
    run(*PIP, "install", "--no-deps", "--no-build-isolation", "--target", site, packed(source))
    shutil.rmtree(source)
    home.mkdir()
    python = partial(run, sys.executable, cwd=home, env=os.environ | {"PYTHONPATH": str(site)})
    assert str(site) in python("-c", "import evalkit; print(evalkit.__file__)")
    return python


def test_a_copy_from_git_has_the_example_every_notebook_and_the_pytest_plugin(tmp_path):
    python = installed(tmp_path, as_git_url)
    python("-m", "evalkit", "init")
    assert "43 cases" in python("-m", "evalkit", "run")
    assert "--evalkit-record" in python("-m", "pytest", "--help")
    shipped = {path.name for path in (tmp_path / "site" / "evalkit" / "_notebooks").iterdir()}
    assert shipped == {path.name for path in (ROOT / "notebooks").glob("*.ipynb")}


def test_a_copy_from_a_wheel_plays_the_demo(tmp_path):
    text = installed(tmp_path, as_wheel)("-m", "evalkit", "demo")

    reports = tmp_path / "home" / "evalkit-demo" / "reports"
    told = {Path(block.split()[-1]).stem: " ".join(block.split()) for block in text.split("\n\n")[1:-1]}
    assert {page.stem for page in reports.glob("*.html")} == set(told) == set(STORY)
    assert {name: told[name] for name, said in STORY.items() if not re.search(said, told[name])} == {}
    assert max(page.stat().st_size for page in reports.glob("*.html")) < 1_000_000
    assert "evalkit check --case " in (reports / "score.html").read_text()
    assert re.search(r"\$0\.001", (reports / "cost.html").read_text())
    assert "Never call cancel_order." in (reports / "blame.html").read_text()
    assert "scripted" in text
