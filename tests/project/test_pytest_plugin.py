"""Each test runs pytest in this process, on a small folder of tests whose agent is a script of answers."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from xml.etree import ElementTree

import pytest

import evalkit
from evalkit.runner import pacing
from tests.conftest import Result

PLUGIN = ("--disable-plugin-autoload", "-p", "evalkit.project.pytest_plugin", "-p", "no:cacheprovider")
SUITE = """
import collections, os, pytest
calls = collections.Counter()

@pytest.mark.evalkit(kind="refund")
@pytest.mark.parametrize("order", range(6))
def test_refund(order):
    assert "BROKEN" not in os.environ, "no refund"

@pytest.mark.evalkit
def test_flaky():
    calls["flaky"] += 1
    assert calls["flaky"] % 2

def test_plain():
    calls["plain"] += 1
    assert calls["plain"] == 1 and "PLAIN" not in os.environ
"""


@pytest.fixture
def play(folder, monkeypatch, capsys):
    monkeypatch.setattr(pacing, "FIRST_BACKOFF", 0.0)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(*args, source=None):
        if source:
            Path("test_agent.py").write_text(dedent(source))
        capsys.readouterr()
        # That plugin ends each session by collecting this whole process's garbage, which doubles the time.
        quick = ("-p", "no:unraisableexception")
        code = pytest.main([*PLUGIN, *quick, "--capture=sys", "--import-mode=importlib", *args])
        sys.modules.pop("test_agent", None)
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture(scope="module")
def three_nights(tmp_path_factory):
    """Filled by the first test that needs them."""
    return tmp_path_factory.mktemp("nights")


@pytest.fixture
def recorded(play, folder, three_nights):
    if any(three_nights.iterdir()):
        shutil.copytree(three_nights, folder, dirs_exist_ok=True)
        return play
    for _ in range(3):
        assert play("--evalkit-record", source=SUITE).code == 0
    shutil.copytree(folder, three_nights, dirs_exist_ok=True)
    return play


def newest_run():
    return evalkit.load_runs("runs")[-1]


def outcomes():
    found = {}
    for trial in newest_run().trials:
        name = trial.case.rpartition("::")[2]
        found[name] = found.get(name, "") + trial.outcome[0].upper()
    return found


def test_a_test_that_fails_as_often_as_on_main_does_not_fail_the_run(recorded):
    result = recorded("--evalkit")
    assert result.code == 0
    assert "7 passed, 1 xfailed" in result.out
    assert outcomes()["test_flaky"].startswith("PFP")
    assert len(evalkit.load_history().nights) == 3


def test_a_regression_is_the_exit_status_and_shows_in_pytests_own_output(recorded, monkeypatch):
    monkeypatch.setenv("BROKEN", "1")
    result = recorded("--evalkit", "--junitxml", "out.xml", "-x")
    assert result.code == 1
    assert re.search(r"= evalkit =.*\nFail.*refund.*1 failed", result.out, re.DOTALL)
    assert len(ElementTree.parse("out.xml").findall(".//failure")) == 1
    assert newest_run().trials[0].detail.startswith("no refund")


def test_an_unmarked_test_runs_once_and_fails_the_run(recorded, monkeypatch):
    monkeypatch.setenv("PLAIN", "1")
    assert recorded("--evalkit").code == 1


def test_a_selection_is_judged_and_never_recorded(recorded):
    result = recorded("--evalkit", "-k", "refund")
    assert (result.code, "within the filter 'refund'" in result.out) == (0, True)
    assert recorded("--evalkit-record", "-k", "refund").code == 3
    assert len(evalkit.load_history().nights) == 3


@pytest.mark.parametrize(
    "part", [["test_other.py"], ["test_agent.py::test_flaky", "test_other.py"], ["--ignore", "test_other.py"]]
)
def test_a_part_that_is_chosen_by_its_path_is_never_recorded(play, part):
    Path("test_other.py").write_text("import pytest\n@pytest.mark.evalkit\ndef test_other(): pass")
    assert play("--evalkit-record", source=SUITE).code == 0
    result = play("--evalkit-record", *part)
    assert (result.code, "leaves out" in result.out, len(evalkit.load_history().nights)) == (3, True, 1)


def test_a_path_that_holds_every_test_still_there_is_recorded(play):
    Path("test_other.py").write_text("import pytest\n@pytest.mark.evalkit\ndef test_other(): pass")
    play("--evalkit-record", source=SUITE)
    Path("test_other.py").unlink()
    assert play("--evalkit-record", "test_agent.py", source=SUITE.replace("range(6)", "range(5)")).code == 0
    assert len(evalkit.load_history().nights) == 2


def test_tests_that_skip_themselves_are_missing_coverage(recorded):
    result = recorded("--evalkit", source=SUITE.replace('assert "BROKEN"', 'pytest.skip(); assert "BROKEN"'))
    assert result.code == 2
    assert "were skipped" in result.out


@pytest.mark.parametrize("through_junit", [False, True])
@pytest.mark.parametrize(
    "source",
    [SUITE + "pytest.importorskip('no_such_agent')", SUITE.replace("range(6)", "[]")],
    ids=["the file is skipped", "no parameters are found"],
)
def test_tests_that_pytest_skips_without_listing_them_are_missing_coverage(play, cli, source, through_junit):
    def judged(source, *record):
        if not through_junit:
            return play("--evalkit-record" if record else "--evalkit", source=source)
        play("--junitxml", "out.xml", source=source)
        return cli("gate", "out.xml", *record)

    Path("test_other.py").write_text("import pytest\n@pytest.mark.evalkit\ndef test_other(): pass")
    for _ in range(3):
        judged(SUITE, "--record")
    result = judged(source)
    assert (result.code, "were skipped" in result.out) == (2, True)


def test_a_file_that_is_always_skipped_takes_nothing_from_a_pass(recorded):
    Path("test_gpu.py").write_text("import pytest\npytest.importorskip('no_such_driver')")
    assert "Pass: no evidence that it is worse than main.\n" in recorded("--evalkit").out


def test_a_test_that_ends_the_session_cannot_make_it_pass(recorded):
    stopping = SUITE.replace('assert "BROKEN"', 'pytest.exit("", returncode=0); assert "BROKEN"')
    assert recorded("--evalkit", source=stopping).code == 3


def test_broken_fixtures_are_not_called_an_outage(recorded):
    result = recorded("--evalkit", source=SUITE.replace("test_refund(order)", "test_refund(order, absent)"))
    assert (result.code, "'fixture failed', is no outage" in result.out) == (2, True)


def test_with_no_history_it_is_inconclusive(play):
    result = play("--evalkit", "--evalkit-history=nights.jsonl", source=SUITE)
    assert result.code == 2
    assert "`pytest --evalkit-record --evalkit-history=nights.jsonl" in result.out


def test_each_sort_of_ending_is_sorted(play, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-a-long-and-secret-value")
    source = """
    import os, unittest, pytest, evalkit
    pytestmark = pytest.mark.evalkit
    tries = []

    @pytest.fixture
    def broken(): raise KeyError

    def test_outage(): raise evalkit.ProviderError(status=503)
    def test_blip():
        tries.append(1)
        if len(tries) == 1: raise ConnectionResetError
    def test_crash(): raise KeyError(os.environ["SHOP_API_KEY"])
    def test_fixture(broken): pass
    @pytest.mark.xfail
    def test_expected(): assert False
    def test_subtests(subtests):
        with subtests.test(): assert False
    def test_mixed_subtests(subtests):
        with subtests.test(): raise ConnectionResetError
        with subtests.test(): assert False
    def test_skips_once(answers=[None]):
        if answers: pytest.skip(str(answers.pop()))
    class TestOld(unittest.TestCase):
        def test_unittest(self): self.assertEqual(1, 2)
    """
    result = play("--evalkit", "--evalkit-trials", "2", source=source)
    assert result.code == 2
    assert outcomes() == {
        "test_outage": "EE",
        "test_blip": "PP",
        "test_crash": "FF",
        "test_fixture": "EE",
        "test_expected": "FF",
        "test_subtests": "FF",
        "test_mixed_subtests": "FF",
        "test_skips_once": "EP",
        "test_unittest": "FF",
    }
    assert "long-and-secret" not in newest_run().path.read_text()


def test_fixtures_keep_their_scopes_and_numbers_are_scores(play):
    source = """
    import os, pytest
    log = []

    @pytest.fixture(scope="class")
    def wide():
        log.append("up"); yield; log.append("down")

    @pytest.fixture
    def narrow(): return []

    @pytest.mark.evalkit(kind="tone")
    class TestAgent:
        @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.evalkit(critical=True))])
        def test_it(self, n, wide, narrow, record_property, tmp_path):
            os.chdir(tmp_path)
            assert not narrow and not vars(self)
            narrow.append(1); self.used = True
            for name, value in {"tone": n + 1, "cost": 0.005, "note": "text"}.items():
                record_property(name, value)
                record_property(name, n + 3 if name == "tone" else value)

    def test_after(): assert log == ["up", "down"]
    """
    assert play("--evalkit-record", source=source).code == 0
    run = newest_run()
    assert [(case.kind, case.critical) for case in run.cases] == [("tone", False), ("tone", True)]
    assert (run.passes, run.trials[-1].scores, run.trials[-1].reply.cost) == (10, {"tone": 4}, 0.01)


@pytest.mark.parametrize(
    ("source", "config", "said"),
    [
        ("def test_a(): pass", "", "no selected test is marked"),
        ("import pytest\n@pytest.mark.evalkit(kinds='a')\ndef test_a(): pass", "", "write the mark as"),
        (
            "import pytest\n@pytest.mark.evalkit\ndef test_a(): pytest.skip()",
            "",
            "every marked test was skipped",
        ),
        (
            "import pytest, evalkit\n@pytest.mark.evalkit\ndef test_a(): raise evalkit.SetupError('no key')",
            "",
            "no key",
        ),
        (SUITE, "flor = 1", "unknown key 'flor'"),
    ],
)
def test_what_cannot_be_judged_is_one_message_and_exit_3(play, source, config, said):
    Path("evalkit.toml").write_text(config)
    result = play("--evalkit", source=source)
    assert (result.code, said in result.out + result.err) == (3, True)


def test_without_the_flag_it_does_nothing_and_imports_nothing(folder):
    check = "import sys; assert [m for m in sys.modules if m.startswith(('evalkit.core', 'pydantic'))] == []"
    Path("test_a.py").write_text(f"import pytest\n@pytest.mark.evalkit\ndef test_a(): {check}")
    command = [sys.executable, "-m", "pytest", "--strict-markers", *PLUGIN]
    assert subprocess.run(command).returncode == 0
    assert not Path("runs").exists()


def test_a_pass_does_not_hide_missed_coverage(recorded):
    pytest.importorskip("pytest_cov")
    Path("agent.py").write_text("never = 'run'")
    command = [sys.executable, "-m", "pytest", *PLUGIN, "-p", "pytest_cov.plugin", "--evalkit", "--cov=."]
    assert subprocess.run([*command, "--cov-fail-under=100"]).returncode == 1
    assert subprocess.run([*command, "--cov-fail-under=10"]).returncode == 0


def test_another_failure_is_not_turned_into_an_inconclusive_status(play, monkeypatch):
    assert play("--evalkit", source=SUITE).code == 2
    monkeypatch.setenv("PLAIN", "1")
    assert play("--evalkit").code == 1


def test_a_retry_plugin_hides_no_failed_attempt(play):
    pytest.importorskip("pytest_retry")
    play("-p", "pytest_retry.retry_plugin", "--retries=2", "--evalkit", "--evalkit-trials=6", source=SUITE)
    assert outcomes()["test_flaky"] == "PFPFPF"


def test_a_parameter_that_is_named_by_its_position_is_known_by_its_content(play):
    source = """
    import dataclasses, pytest
    Row = dataclasses.make_dataclass("Row", ["question", "tags", "client"])

    @pytest.mark.evalkit
    @pytest.mark.parametrize("row", [Row(q, {"x", "y"}, object()) for q in QUESTIONS])
    def test_it(row): pass
    """
    hashes = []
    for questions in ("'ab'", "'zab'"):
        play("--evalkit", source=source.replace("QUESTIONS", questions))
        hashes.append([case.content_hash for case in newest_run().cases])
    assert (hashes[1][1:], len(set(hashes[1]))) == (hashes[0], 3)


MANY = """
import os, pytest

@pytest.mark.evalkit
@pytest.mark.parametrize("number", range(30))
def test_it(number):
    assert str(number) not in os.environ.get("FAILING", "").split()
"""


def test_an_edit_may_flip_a_test_unless_the_gate_is_strict_and_a_gain_is_called_one(play, monkeypatch):
    weak = "0 1 2 3 4 5 6 7"
    monkeypatch.setenv("FAILING", weak)
    for _ in range(3):
        play("--evalkit-record", "--evalkit-trials=3", source=MANY)
    monkeypatch.setenv("FAILING", f"{weak} 20")
    flipped = play("--evalkit")
    assert flipped.code == 0
    assert re.search(r"Direction +same.*Pass: .*test_it\[20\]", flipped.out, re.DOTALL)
    assert play("--evalkit", "--evalkit-strict").code == 1
    monkeypatch.setenv("FAILING", "")
    assert re.search(r"Direction +better.*Mended .*test_it\[0\]", play("--evalkit").out, re.DOTALL)


def test_a_report_is_never_written_over_an_input(play):
    result = play("--evalkit", "--evalkit-report=test_agent.py", source=SUITE)
    assert (result.code, Path("test_agent.py").read_text(), Path("runs").exists()) == (3, SUITE, False)


def test_strict_is_kept_in_the_settings_that_a_night_was_judged_by(play):
    play("--evalkit-record", "--evalkit-strict", source=SUITE)
    assert evalkit.load_history().nights[0].thresholds.strict
