import hashlib
import json
import os
import site
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from evalkit.core.config import load_config
from evalkit.core.errors import EvalkitError
from evalkit.runner.base_checkout import base_tree
from evalkit.runner.base_process import BaseProcess, Mirror
from evalkit.runner.trees import scratch_folder
from tests.repositories import commit, git, write

CONFIG = 'model = "stub-2026-06-01"\nsystem = "system.md"\n'


def snapshot(folder):
    return {
        path: (path.is_file() and hashlib.sha256(path.read_bytes()).digest(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


@contextmanager
def base_checkout(ref, config):
    with scratch_folder() as scratch:
        yield base_tree(ref, config, scratch)


def prompt_of(ref, file="evalkit.toml"):
    with base_checkout(ref, config := load_config(file)) as base:
        return base.config(config).system.read_text()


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


def files_of(ref="HEAD"):
    with base_checkout(ref, load_config()) as base:
        found = (path for path in base.root.rglob("*") if path.is_file())
        return {path.relative_to(base.root).as_posix(): path.read_text() for path in found}


def test_the_base_gets_env_files_and_what_share_names_but_keeps_its_own_tracked_files(folder):
    config = CONFIG + 'share = ["index/words", "data", "*.bin"]'
    commit(folder, {"evalkit.toml": config, ".gitignore": "index/\n.env*\n*.bin\nbuild/", "data/doc": "old"})
    shared = {"index/words": "a", ".env": "A=1", "api/.env.local": "B=2", "data/x.bin": "b", "y.bin": "c"}
    write(folder, shared | {"index/other": "", "build/agent.js": "", "data/doc": "new", "data/added": ""})
    got = files_of()
    assert {name: got[name] for name in got.keys() - {"evalkit.toml", ".gitignore"}} == shared | {
        "data/doc": "old"
    }


@pytest.mark.parametrize("platform", [sys.platform, "win32"])
def test_nothing_in_the_base_leads_back_to_the_users_files(folder, monkeypatch, platform):
    ours, elsewhere = folder / "ours", folder / "elsewhere"
    write(ours, {"index/words": "kept", "private/notes": "kept"})
    write(elsewhere, {"big": "kept"})
    (ours / "tracked").symlink_to(ours / "doc")
    for name, target in {"far": elsewhere, "near": "../private/notes", "whole": ours / "doc"}.items():
        (ours / "index" / name).symlink_to(target)
    (ours / "data").symlink_to(elsewhere)
    config = CONFIG + 'share = ["index", "data"]'
    commit(ours, {"evalkit.toml": config, ".gitignore": "index/\nprivate/\ndata", "doc": "kept"})
    monkeypatch.chdir(ours)
    monkeypatch.setattr("evalkit.runner.trees.sys", SimpleNamespace(platform=platform))
    before = snapshot(folder)
    with base_checkout("HEAD", load_config()) as base:
        for name in ("index/words", "index/far/big", "index/near", "index/whole", "data/big", "tracked"):
            assert (base.root / name).read_text() == "kept"
            (base.root / name).write_text("lost")
    assert snapshot(folder) == before


def test_the_folder_of_a_killed_check_is_removed_by_the_next_and_one_in_use_is_not(folder, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    code = "import os; from evalkit.runner.trees import scratch_folder as s\nwith s(): os._exit(0)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(folder)}, check=True)
    (left,) = folder.iterdir()
    with scratch_folder() as first, scratch_folder():
        assert (left.exists(), first.exists()) == (False, True)


@pytest.mark.parametrize("change", ["mv prompts texts", "rm prompts"])
def test_the_base_has_a_submodule_that_the_change_moves_or_removes_or_else_stops(folder, monkeypatch, change):
    ours = folder / "ours"
    commit(folder / "prompts", {"system.md": "old"})
    commit(ours, {"evalkit.toml": CONFIG})
    git(ours, "-c", "protocol.file.allow=always", "submodule", "add", "../prompts")
    commit(ours, {})
    git(ours, *change.split())
    monkeypatch.chdir(ours)
    assert files_of()["prompts/system.md"] == "old"
    git(folder, "clone", "ours", "clone")
    monkeypatch.chdir(folder / "clone")
    assert "prompts/system.md" not in files_of()  # nor has the working tree
    git(folder / "clone", "rm", "prompts")
    with pytest.raises(EvalkitError, match="submodule prompts is not in this clone"):
        files_of()


def test_the_base_has_lfs_content_just_where_the_working_tree_has(folder):
    pointer = "version https://git-lfs.github.com/spec/v1\n"
    commit(
        folder,
        {"evalkit.toml": CONFIG, ".gitattributes": "*.bin filter=lfs", "a.bin": pointer, "b.bin": pointer},
    )
    # Stands in for git-lfs, and fails as a private server would for the file that was never fetched.
    smudge = (
        'if [ "$GIT_LFS_SKIP_SMUDGE" ]; then cat; else cat >/dev/null; [ %f = a.bin ] && echo content; fi'
    )
    for key, value in {"smudge": smudge, "clean": "cat", "required": "true"}.items():
        git(folder, "config", f"filter.lfs.{key}", value)
    write(folder, {"a.bin": "content\n"})
    assert (files_of()["a.bin"], files_of()["b.bin"]) == ("content\n", pointer)


def test_a_hook_in_a_linked_worktree_does_not_mislead_git(folder, monkeypatch):
    commit(folder / "ours", {"evals/evalkit.toml": CONFIG, "evals/system.md": "old"})
    git(folder / "ours", "worktree", "add", "../linked")
    monkeypatch.chdir(folder / "linked/evals")
    monkeypatch.setenv("GIT_DIR", str(folder / "ours/.git/worktrees/linked"))
    assert prompt_of("main") == "old"


def test_a_checkout_of_another_user_is_refused_for_that_cause(folder, monkeypatch):
    commit(folder, {"evalkit.toml": CONFIG})
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with pytest.raises(EvalkitError, match=r"safe\.directory"):
        prompt_of("main")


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
        assert ((base.root / "evals/system.md").read_text(), base.root.name) == ("other", "other")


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


def test_the_base_is_the_merge_base(folder):
    commit(folder, {"evalkit.toml": CONFIG, "system.md": "old"})
    commit(folder, {"system.md": "newer"})
    git(folder, "checkout", "-b", "topic", "HEAD~1")
    assert prompt_of("main") == "old"


def test_a_process_that_dies_fails_its_calls_and_hangs_nothing(folder):
    with BaseProcess(Mirror(folder / "base", folder / "ours"), [folder / "base"], [], os.environ) as process:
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
import os, sys
from pathlib import Path
from evalkit.runner.base_process import BaseProcess, Mirror, given_packages
import shop.rules
def attempt(code):
    return process.submit(eval, code, {}).exception() or process.submit(eval, code, {}).result()
base = Path(sys.argv[1])
with BaseProcess(Mirror(base, Path.cwd()), [base / "evals"], given_packages(), os.environ) as process:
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


def test_a_checkout_inside_the_working_tree_keeps_its_own_prompt(folder):
    commit(folder, {"evalkit.toml": CONFIG, "system.md": "new"})
    write(folder / "review/control", {"evalkit.toml": CONFIG, "system.md": "old"})
    assert prompt_of("review/control") == "old"


def test_the_working_tree_is_no_base(folder):
    commit(folder, {"evalkit.toml": CONFIG})
    with pytest.raises(EvalkitError, match="is the working tree itself"):
        prompt_of(".")
