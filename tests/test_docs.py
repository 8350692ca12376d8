"""Runs the manual's examples. docs/contributing.md says which blocks are run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import evalkit
from evalkit.core.config import Config
from tests.conftest import ROOT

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
    ("page", "names"), [("configuration.md", Config.model_fields), ("api.md", dir(evalkit))]
)
def test_a_reference_page_names_everything(page, names):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []
