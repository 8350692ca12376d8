import hashlib
import json
import os
import site
import subprocess
import sys
import venv
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from evalkit.core.config import load_config
from evalkit.core.errors import EvalkitError
from evalkit.runner.base_checkout import base_checkout
from evalkit.runner.base_process import BaseProcess
from tests.repositories import commit, git, write

CONFIG = 'model = "stub-2026-06-01"\nsystem = "system.md"\n'


def snapshot(folder):
    return {
        path: (path.is_file() and hashlib.sha256(path.read_bytes()).digest(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


def prompt_of(ref, file="evalkit.toml"):
    with base_checkout(ref, load_config(file)) as base:
        return base.config.system.read_text()


def test_a_ref_is_read_whole_and_nothing_of_the_users_is_touched_even_on_ctrl_c(folder):
    commit(folder, {"evalkit.toml": CONFIG, "system.md": "old", ".gitattributes": "system.md export-ignore"})
    write(folder, {"system.md": "staged"})
    git(folder, "add", "system.md")
    write(folder, {"system.md": "edited", "notes.txt": "untracked"})
    before = snapshot(folder)
    with suppress(KeyboardInterrupt), base_checkout("main", load_config()) as base:
        seen = {path.name: path.read_text() for path in base.root.iterdir()}
        raise KeyboardInterrupt
    assert (seen["system.md"], "notes.txt" in seen) == ("old", False)
    assert snapshot(folder) == before
    assert not base.root.exists()


def test_the_base_shares_what_git_ignores(folder):
    commit(folder, {"evalkit.toml": CONFIG, ".gitignore": "index/\n.env\n__pycache__/"})
    write(folder, {"index/words": "kept", ".env": "A=1", "__pycache__/agent.pyc": ""})
    with base_checkout("HEAD", load_config()) as base:
        assert (base.root / "index/words").read_text() == "kept"
        assert not (base.root / "__pycache__").exists()
    assert (folder / "index/words").read_text() == "kept"


def test_a_submodule_is_read_at_the_commit_that_the_base_names(folder):
    commit(folder / "prompts", {"system.md": "old"})
    commit(folder, {"evalkit.toml": CONFIG.replace("system.md", "prompts/system.md")})
    commit(folder / "prompts", {"system.md": "new"})
    assert prompt_of("main") == "old"


@pytest.mark.parametrize("named", ["other", "other/evals"])
def test_a_folder_may_be_the_other_checkouts_root_or_its_project(folder, monkeypatch, named):
    for name in ("ours", "other"):
        commit(folder / name, {"evals/evalkit.toml": CONFIG, "evals/system.md": name})
    monkeypatch.chdir(folder / "ours")
    with base_checkout(f"../{named}", load_config("evals/evalkit.toml")) as base:
        assert (base.config.system.read_text(), base.root.name) == ("other", "other")


def test_a_folder_without_the_project_does_not_hide_the_branch_of_its_name(folder):
    commit(folder, {"evalkit.toml": CONFIG, "system.md": "old", "main/code.py": ""})
    assert prompt_of("main") == "old"


def test_a_base_that_cannot_be_had_gets_its_cure(folder, monkeypatch):
    origin = folder / "origin"
    commit(origin, {"README.md": ""})
    commit(origin, {"evalkit.toml": "model = "})
    commit(origin, {"evalkit.toml": CONFIG, "system.md": "old"})
    git(origin, "branch", "release")
    monkeypatch.chdir(origin)
    for ref, cure in [
        ("mian", "git branch --all"),
        ("--output=x", "git branch --all"),
        ("", "is empty"),
        ("HEAD~2", "has no evalkit.toml.*Commit the evalkit config"),
        ("HEAD~1", "Mend the base.*\nevalkit.toml: is not valid TOML"),
        ("system.md", "evalkit gate RUN --base RUN"),
    ]:
        with pytest.raises(EvalkitError, match=cure):
            prompt_of(ref)
    git(folder, "clone", "--depth=1", origin.as_uri(), "shallow")
    monkeypatch.chdir(folder / "shallow")
    with pytest.raises(EvalkitError, match="shallow") as refusal:
        prompt_of("origin/release")
    git(folder / "shallow", *str(refusal.value).split("`")[1].split()[1:])
    assert prompt_of("origin/release") == "old"


def test_a_base_that_has_moved_on_is_warned_of(folder, caplog):
    commit(folder, {"evalkit.toml": CONFIG, "system.md": "old"})
    commit(folder, {"system.md": "newer"})
    git(folder, "checkout", "-b", "topic", "HEAD~1")
    assert prompt_of("main") == "newer"
    assert "has 1 commit that this checkout lacks" in caplog.text


def test_a_process_that_dies_fails_its_calls_and_hangs_nothing(folder):
    with BaseProcess(folder / "base", folder / "ours", [folder / "base"]) as process:
        assert process.submit(os.getpid).result() != os.getpid()
        with pytest.raises(BrokenExecutor):
            process.submit(os._exit, 1).result()
        with pytest.raises(BrokenExecutor):
            process.submit(os.getpid)


FINDER = """
import sys
from importlib.util import spec_from_file_location
class Finder:
    def find_spec(name, path=None, target=None):
        return spec_from_file_location(name, MAPPING[name]) if name in MAPPING else None
sys.meta_path.append(Finder)
"""
PROBE = """
import sys
from contextlib import suppress
from pathlib import Path
from evalkit.runner.base_process import BaseProcess
import shop.rules
def attempt(code):
    return process.submit(eval, code, {}).exception() or process.submit(eval, code, {}).result()
with BaseProcess(Path(sys.argv[1]), Path.cwd(), [Path(sys.argv[1], "evals")]) as process:
    print(shop.rules.SIDE)
    for module in ("shop.rules", "shop.gone", "shop.added", "added", "bumped"):
        print(attempt(f"__import__('importlib').import_module('{module}').SIDE"))
    print(attempt("open('side.txt').read()"))
"""


@pytest.mark.parametrize(("install", "source"), [("path", "src"), ("finder", "lib"), ("copy", "python")])
def test_the_base_never_imports_the_working_trees_code_however_it_is_installed(folder, install, source):
    ours, base, packages = folder / "ours", folder / "base", folder / "packages"
    shop = {"shop/__init__.py": "", "shop/rules.py": "SIDE = 'ours'", "shop/added.py": "SIDE = 'ours'"}
    code = {**shop, "added.py": "SIDE = 'ours'"}
    write(ours / source, code)
    write(
        base / source, {"shop/__init__.py": "", "shop/rules.py": "SIDE='base'", "shop/gone.py": "SIDE='base'"}
    )
    write(base, {"side.txt": "base"})
    write(packages, {"bumped.py": "SIDE = 'base'"})
    venv.create(ours / ".venv")
    installed = next((ours / ".venv").glob("lib/*/site-packages"))
    libraries = [str(Path(__file__).parents[2]), *site.getsitepackages(), *sys.path]
    write(installed, {"libraries.pth": "\n".join(libraries), "bumped.py": "SIDE = 'ours'"})
    mapping = {"shop": str(ours / source / "shop/__init__.py"), "added": str(ours / source / "added.py")}
    about = {"METADATA": "Name: shop", "direct_url.json": json.dumps({"url": ours.as_uri()})}
    write(installed / "shop-1.dist-info", {**about, "RECORD": "\n".join(code) if install == "copy" else ""})
    ways = {
        "path": {"shop.pth": str(ours / source)},
        "finder": {"shop.pth": "import shop_finder", "shop_finder.py": f"MAPPING = {mapping}{FINDER}"},
        "copy": code,
    }
    write(installed, ways[install])
    said = subprocess.run(
        [ours / ".venv/bin/python", "-c", PROBE, base],
        cwd=ours,
        env={**os.environ, "EVALKIT_BASE_PACKAGES": str(packages)},
        capture_output=True,
        text=True,
    )
    lines = ["missing" if line.startswith("No module") else line for line in said.stdout.splitlines()]
    assert lines == ["ours", "base", "base", "missing", "missing", "base", "base"], said.stderr
    assert not list(base.rglob("__pycache__"))


@pytest.mark.parametrize("linked", [False, True])
def test_an_absolute_path_or_link_leads_the_base_to_its_own_prompt(folder, linked):
    (folder / "link.md").symlink_to(folder / "system.md")
    name = "link.md" if linked else str(folder / "system.md")
    commit(folder, {"evalkit.toml": CONFIG.replace("system.md", name), "system.md": "old"})
    write(folder, {"system.md": "new"})
    assert prompt_of("main") == "old"


def test_a_prompt_that_git_ignores_is_said_to_be_shared(folder, caplog):
    commit(folder, {"evalkit.toml": CONFIG, "system.md": "built", ".gitignore": "system.md"})
    assert prompt_of("main") == "built"
    assert "both sides read the working tree's system.md" in caplog.text


def test_a_checkout_inside_the_working_tree_keeps_its_own_prompt(folder):
    commit(folder, {"evalkit.toml": CONFIG, "system.md": "new"})
    write(folder / "review/control", {"evalkit.toml": CONFIG, "system.md": "old"})
    assert prompt_of("review/control") == "old"


def test_a_base_that_is_the_change_itself_does_not_go_unnoticed(folder, caplog):
    commit(folder, {"evalkit.toml": CONFIG, "system.md": "old"})
    with pytest.raises(EvalkitError, match="is the working tree itself"):
        prompt_of(".")
    write(folder, {"system.md": "new"})
    prompt_of("HEAD")
    assert not caplog.text
    commit(folder, {})
    os.utime(folder / "system.md", (0, 0))  # a plain `git status` would now write the index
    before = snapshot(folder)
    prompt_of("HEAD")
    assert "compared with itself" in caplog.text
    assert snapshot(folder) == before
