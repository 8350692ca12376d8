"""The package as a user gets it: built, installed away from the checkout, and asked for its demo."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.project.actions import git

REPORTS = {"unchanged", "regression", "regression-check", "outage", "upgrade", "history"}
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


@pytest.mark.parametrize("packed", [as_wheel, as_git_url])
def test_an_installed_copy_plays_the_demo(tmp_path, packed):
    source, site, home = (tmp_path / name for name in ("source", "site", "home"))
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "tests", "reports", "runs", "__pycache__")
    )
    run(*PIP, "install", "--no-deps", "--no-build-isolation", "--target", site, packed(source))
    shutil.rmtree(source)
    home.mkdir()
    options = {"cwd": home, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in run(sys.executable, "-c", "import evalkit; print(evalkit.__file__)", **options)

    text = run(sys.executable, "-m", "evalkit", "demo", **options)

    assert {page.stem for page in (home / "evalkit-demo" / "reports").glob("*.html")} == REPORTS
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
