"""Runs the manual's examples. docs/contributing.md says which blocks are run.

After a change to what evalkit prints, run this file with `UPDATE_SNAPSHOTS=1`, and read the difference.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

import evalkit
from evalkit.cli.app import COMMANDS
from evalkit.core.config import Config
from evalkit.gating.reasons import Rule
from tests.conftest import ROOT
from tests.project.actions import git

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
_RUN = ("sh", "python")
# With one date, a page's commits get the same hashes every time.
_COMMITTER = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in {
        "NAME": "Example",
        "EMAIL": "example@example.com",
        "DATE": "2026-03-01T12:00Z",
    }.items()
}


class Block(NamedTuple):
    language: str
    title: str
    """The file to save it as."""
    text: str
    lines: slice
    """Where its text stands in the page."""


def blocks_of(page):
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type == "fence":
            language, _, title = token.info.partition(" title=")
            yield Block(language, title, token.content, slice(token.map[0] + 1, token.map[1] - 1))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def name_of(page):
    return page.name


def printed_by(block):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = re.sub(r"(.*)# exits (\d+)$", r"code=0; \1|| code=$?; test $code = \2", block.text, flags=re.M)
    command = ["bash", "-ec", script] if block.language == "sh" else [sys.executable, "-c", block.text]
    done = subprocess.run(
        command, env=os.environ | _COMMITTER | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{block.text}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def excerpt_like(shown, printed):
    """From the last line that opens as `shown` does to the end, with the next steps only if it has them."""
    starts = list(re.finditer(rf"^ *{re.escape(shown.split()[0])}", printed, re.MULTILINE))
    assert starts, f"no line opens like:\n{shown}\nin:\n{printed}"
    excerpt = printed[starts[-1].start() :]
    return excerpt if "Next:" in shown else excerpt.partition("Next:")[0]


def words_of(output):
    """Without figures, dates and hashes, which may differ by day and by machine."""
    return re.sub(r"[-+]?[a-f]*\d[\da-f,.]*", "0", output).split()


@pytest.mark.parametrize("page", [p for p in PAGES if any(b[0] in _RUN for b in blocks_of(p))], ids=name_of)
def test_a_pages_examples_work(page, folder, cli):
    blocks, printed, outputs = list(blocks_of(page)), "", []
    if any(block.language == "js" for block in blocks) and not shutil.which("node"):
        pytest.skip("its examples need Node")
    if "evalkit init" not in next(block.text for block in blocks if block.language in _RUN):
        assert cli("init").code == 0
    for block in blocks:
        if block.title:
            (folder / block.title).write_text(block.text, encoding="utf-8")
        elif block.language in _RUN:
            printed = printed_by(block)
        elif block.language == "text output":
            outputs.append((block, excerpt_like(block.text, printed)))
    if os.environ.get("UPDATE_SNAPSHOTS"):
        lines = page.read_text(encoding="utf-8").splitlines(keepends=True)
        for block, real in reversed(outputs):
            lines[block.lines] = [real]
        page.write_text("".join(lines), encoding="utf-8")
        return
    for block, real in outputs:
        assert words_of(block.text) == words_of(real), f"{page.name}:{block.lines.start} now prints:\n{real}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def unnamed(names, *pages):
    text = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in pages)
    return [name for name in names if not re.search(rf"`(evalkit\.)?{name}(?![\w-])", text)]


@pytest.mark.parametrize(
    "names", [Config.model_fields, evalkit.__all__, COMMANDS], ids=["keys", "api", "commands"]
)
def test_the_reference_names_everything(names):
    assert unnamed(names, "reference.md", "reports.md") == []


def test_the_reference_names_every_flag(cli):
    helps = "".join(cli(command, "--help").out for command in COMMANDS)
    flags = set(re.findall(r"^ +(--[a-z-]+)", helps, re.MULTILINE))
    assert "--base" in flags
    assert unnamed(flags, "reference.md") == []


def test_the_reference_names_every_key_of_a_verdict(project, cli):
    assert unnamed(cli("check", "--seed", "keys", "--json").json, "reference.md") == []


def test_the_manual_explains_every_reason():
    assert unnamed({rule.code for rule in Rule}, "verdicts.md") == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_source_files_and_benchmarks_that_a_page_names_exist(page):
    text = page.read_text(encoding="utf-8")
    packages = "|".join(["tests", *(path.parent.name for path in ROOT.glob("evalkit/*/__init__.py"))])
    paths = re.findall(rf"`(?:evalkit/)?((?:{packages})/[\w/]*(?:\.py|/))`", text)
    paths += [f"tests/benchmarks/{name}.py" for name in re.findall(r"tests\.benchmarks\.([a-z_]+)", text)]
    assert [
        path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "evalkit"))
    ] == []


def test_the_readme_lists_every_page():
    listed = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in listed] == []


def test_the_readme_quotes_the_tutorials_real_output():
    readme, tutorial = (
        path.read_text(encoding="utf-8") for path in (PAGES[0], ROOT / "docs" / "tutorial.md")
    )
    quotes = re.findall(r"\| ((?:Pass|Fail|Found): .*) \|", readme)
    assert quotes
    assert [quote for quote in quotes if quote not in " ".join(tutorial.split())] == []


@pytest.mark.parametrize(("judged", "reason"), [(False, "base"), (True, "score")])
def test_the_readme_leads_from_a_spreadsheet_to_a_red_check(judged, reason, folder, cli):
    saved = {block.title: block.text for block in blocks_of(ROOT / "README.md")}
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
