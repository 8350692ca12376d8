"""The package as a user gets it: built, installed away from the checkout, and asked for its demo."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial

from tests.conftest import ROOT
from tests.project.actions import git

REPORTS = {"unchanged", "regression", "regression-check", "outage", "score", "cost", "upgrade", "history"}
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
    assert {page.stem for page in reports.glob("*.html")} == REPORTS
    assert re.search(r"pr-4.*fail \(score\)", text)
    assert re.search(r"pr-5.*fail \(budget\)", text)
    assert "evalkit check --case " in (reports / "score.html").read_text()
    assert re.search(r"dollars<td[^>]*>0\.001", (reports / "cost.html").read_text())
    table = {
        gate: verdicts for gate, *verdicts in re.findall(r"  (\w.*?)  +(pass|fail)  .*(pass|fail)  ", text)
    }
    assert table == {
        "every trial must pass": ["fail", "fail"],
        "the floor alone": ["pass", "pass"],
        "the floor and the band": ["pass", "fail"],
        "check (the evidence)": ["pass", "fail"],
    }
    assert re.search(r"inconclusive.*pr-3-outage|pr-3-outage.*inconclusive", text, re.IGNORECASE)
    assert re.search(r"check says: .*refund", text)
    assert "scripted" in text
