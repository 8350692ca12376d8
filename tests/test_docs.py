"""Runs the manual's examples. docs/contributing.md says which blocks are run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import evalkit
from evalkit.cli.app import COMMANDS
from evalkit.core.config import Config
from tests.conftest import ROOT
from tests.project.actions import git

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_RUN = ("sh", "python")


def blocks_of(page):
    """The language, the file to save it as, and the text."""
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type == "fence":
            language, _, title = token.info.partition(" title=")
            yield language, title, token.content


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in PAGES if any(b[0] in _RUN for b in blocks_of(p))], ids=name_of)
def test_a_pages_examples_work(page, project):
    if any(block[0] == "js" for block in blocks_of(page)) and not shutil.which("node"):
        pytest.skip("its examples need Node")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, title, text in blocks_of(page):
        if title:
            (project / title).write_text(text, encoding="utf-8")
        elif language in _RUN:
            script = re.sub(r"(.*)# exits (\d+)$", r"code=0; \1|| code=$?; test $code = \2", text, flags=re.M)
            command = ["bash", "-ec", script] if language == "sh" else [sys.executable, "-c", text]
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


@pytest.mark.parametrize(
    "names", [Config.model_fields, evalkit.__all__, COMMANDS], ids=["keys", "api", "commands"]
)
def test_the_reference_names_everything(names):
    text = "".join(
        (ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("reference.md", "reports.md")
    )
    assert [name for name in names if not re.search(rf"`(evalkit\.)?{name}\b", text)] == []


@pytest.mark.parametrize(("judged", "reason"), [(False, "base"), (True, "score")])
def test_the_readme_leads_from_a_spreadsheet_to_a_red_check(judged, reason, folder, cli):
    saved = {title: text for _, title, text in blocks_of(ROOT / "README.md")}
    config = saved["evalkit.toml"]
    if judged:
        scripted = saved["rag.toml"].replace('"anthropic"', '"stub"').replace("latency =", "# latency =")
        config = config.replace("contains =", "reference =") + scripted
    Path("evalkit.toml").write_text(config)
    Path("questions.csv").write_text(
        "question,answer\n" + "".join(f"{n} + {n},{2 * n}\n" for n in range(50, 58))
    )
    Path("agent.py").write_text("def answer(case):\n    return str(2 * int(case.input.split()[0]))\n")
    for step in (["init"], ["add", "."], ["commit", "-m", "Add evals"]):
        git(folder, *step)
    Path("agent.py").write_text("def answer(case):\n    return 'No idea.'\n")
    result = cli("check", "--base", "HEAD", "--json")
    assert (result.code, reason in result.json["reasons"]) == (1, True)
