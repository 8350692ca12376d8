import json
from types import SimpleNamespace

import pytest

from evalkit.core.errors import EvalkitError
from evalkit.project import source
from evalkit.project.source import install_source
from tests.project.actions import git


@pytest.fixture
def installed(monkeypatch):
    """Sets pip's record of where this copy came from."""

    def record(origin):
        distribution = SimpleNamespace(read_text=lambda name: origin and json.dumps(origin))
        monkeypatch.setattr(source.metadata, "distribution", lambda name: distribution)

    return record


@pytest.fixture
def clone(tmp_path):
    (tmp_path / "pyproject.toml").write_text("")
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "--message", "Start")
    return tmp_path


@pytest.mark.parametrize(
    ("given", "written"),
    [
        (
            "git+https://example.com/a/b.git@v1#subdirectory=c",
            "git+https://example.com/a/b.git@v1#subdirectory=c",
        ),
        ("https://example.com/a/b", "git+https://example.com/a/b"),
        ("evalkit-ci[dask] @ git+https://example.com/a/b", "evalkit-ci[dask] @ git+https://example.com/a/b"),
        ("git@example.com:a/b.git", "git+https://example.com/a/b.git"),
        ("git+ssh://git@example.com/a/b.git@v1", "git+ssh://git@example.com/a/b.git@v1"),
        ("git+https://me:hunter2@example.com/a/b@v1", "git+https://example.com/a/b@v1"),
        ("git+https://hunter2@example.com:8443/a/b", "git+https://example.com:8443/a/b"),
        (
            "https://me:hun@ter2@example.com/e.whl?token=hunter2#sha256=1",
            "https://example.com/e.whl#sha256=1",
        ),
    ],
)
def test_a_source_becomes_what_pip_takes_less_its_credentials(given, written, tmp_path):
    spec, notes = install_source(given, tmp_path)
    assert spec == written
    assert ("credentials" in " ".join(notes)) == ("ter2" in given)


@pytest.mark.parametrize(
    "given", ["evalkit", "evalkit-ci==0.1", "", "missing.whl", "https://me:hun/ter2@example.com/a"]
)
def test_a_bare_name_or_a_broken_source_is_refused_without_being_repeated(given, folder):
    (folder / "evalkit").mkdir()
    with pytest.raises(EvalkitError, match="Pass --source") as refusal:
        install_source(given, folder)
    assert "ter2" not in str(refusal.value)


def test_a_wheel_in_the_repository_is_named_from_its_root(folder, monkeypatch):
    (folder / "vendor").mkdir()
    (folder / "vendor" / "e.whl").write_text("")
    monkeypatch.chdir("vendor")
    assert install_source("e.whl", folder.resolve()) == ("./vendor/e.whl", [])


def test_the_default_is_the_url_and_commit_of_this_install(installed, tmp_path):
    installed({"url": "https://example.com/a/b.git", "vcs_info": {"vcs": "git", "commit_id": "0123abc"}})
    assert install_source(None, tmp_path) == ("git+https://example.com/a/b.git@0123abc", [])


@pytest.mark.parametrize("remote", ["https://me:hunter2@example.com/a/b.git", "git@example.com:a/b.git"])
def test_an_install_from_a_clone_follows_it_to_its_remote(remote, installed, clone):
    git(clone, "remote", "add", "origin", remote)
    installed({"url": clone.as_uri(), "dir_info": {"editable": True}})
    assert (
        install_source(None, clone)[0] == f"git+https://example.com/a/b.git@{git(clone, 'rev-parse', 'HEAD')}"
    )


def test_with_no_remote_it_says_what_to_pass(installed, clone):
    def is_refused(origin):
        installed(origin)
        with pytest.raises(EvalkitError, match="Pass --source"):
            install_source(None, clone)

    is_refused(None)
    is_refused({"url": clone.as_uri(), "dir_info": {}})
    git(clone, "remote", "add", "origin", "/another/folder")
    is_refused({"url": clone.as_uri(), "dir_info": {}})
    git(clone, "remote", "set-url", "origin", "https://example.com/another/project.git")
    (clone / "untracked").mkdir()
    is_refused({"url": (clone / "untracked").as_uri(), "dir_info": {}})
    is_refused({"url": (clone / "e.whl").as_uri(), "archive_info": {}})
