from pathlib import Path

from evalkit.results.repository import Repository
from tests.repositories import commit, git, write


def test_a_commit_takes_the_other_paths_that_exist_and_are_not_ignored(folder):
    commit(folder, {".gitignore": "secret\n", "replies/old": ""})
    (folder / "replies/old").unlink()
    write(folder, {"history": "", "replies/new": "text", "secret/one": "", "unrelated": ""})
    Repository(folder).commit(Path("history"), "Record", Path("replies"), Path("secret"), Path("absent"))
    assert git(folder, "ls-tree", "-r", "--name-only", "HEAD").split() == [
        ".gitignore",
        "history",
        "replies/new",
    ]
