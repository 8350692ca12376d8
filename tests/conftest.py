import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from evalkit.cli import execute
from tests.suggestions import try_suggestions

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public eval data is not beside this checkout, in ../shared/data")
    return folder


@pytest.fixture(autouse=True)
def _away_from_ci(monkeypatch):
    """A test that runs on GitHub must not write to the real job's summary."""
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT"):
        monkeypatch.delenv(name, raising=False)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        """Standard output, as `--json` promises it: one object a line."""
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        (only,) = self.lines
        return only


@pytest.fixture
def cli(capsys, tmp_path):
    """Runs the command in this process: `cli("gate", path, "--json").json`."""

    def run(*args):
        capsys.readouterr()
        code = execute([str(arg) for arg in args])
        out, err = capsys.readouterr()
        assert "a bug in evalkit" not in err, err
        return Result(code, out, err)

    def run_and_follow(*args):
        result = run(*args)
        try_suggestions([str(arg) for arg in args], result, run, tmp_path)
        return result

    return run_and_follow


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def project(folder, cli):
    """A working folder that holds what `evalkit init` hands out, with its 40 cases of one turn."""
    assert cli("init").code == 0
    cases = folder / "suite" / "cases.jsonl"
    cases.write_text("".join(line for line in cases.read_text().splitlines(True) if '"turns"' not in line))
    return folder
