"""Exits 1 and 2 are verdicts. Everything else that goes wrong is exit 3, with one message."""

import subprocess
import sys
from pathlib import Path

import pytest

from evalkit.cli import execute
from evalkit.cli.app import COMMANDS

HISTORY = Path("history/main.jsonl")
HEAVY = {"numpy", "pandas", "scipy", "matplotlib", "statsmodels", "papermill", "nbconvert"}


def append(path, text):
    with Path(path).open("a") as file:
        file.write(text)


@pytest.fixture
def recorded(project, cli):
    cli("baseline", "--runs", 3, "--seed", "night")
    cli("run", "--seed", "pr", "--out", "pr.jsonl")


FAULTS = {
    "missing file": ("gate nowhere.jsonl --record", None, "nowhere.jsonl: no such file"),
    "malformed run": ("gate pr.jsonl --record", lambda: append("pr.jsonl", "oops\n"), "pr.jsonl, line 203"),
    "history as a run": (f"gate {HISTORY} --record", None, "is not a run file"),
    "run as a history": (
        "gate pr.jsonl --history pr.jsonl --record",
        None,
        "not a line of an evalkit history",
    ),
    "duplicate case": (
        "check --record",
        lambda: append("suite/cases.jsonl", Path("suite/cases.jsonl").read_text().splitlines()[0]),
        "cases.jsonl, line 41",
    ),
    "unknown key": ("check --record", lambda: append("evalkit.toml", "trails = 3"), "Did you mean 'trials'"),
    "unknown flag": ("gate pr.jsonl --recrod", None, "--recrod"),
    "unknown command": ("gaet", None, "gaet"),
    "no argument": ("gate", None, "RUN"),
    "bad number": ("gate pr.jsonl --record --floor 75", None, "write 75% as 0.75"),
    "bad method": ("gate pr.jsonl --method vibes", None, "evidence"),
    "empty filter": ("check --filter smok", None, "Did you mean 'smoke'"),
    "no runs": ("baseline --runs 0", None, "1 or more"),
    "newer history": (
        "gate pr.jsonl --record",
        lambda: append(HISTORY, '{"evalkit":"night","format":99}\n'),
        "line 4: is in format 99",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_input_gets_one_message_and_leaves_the_history_untouched(recorded, cli, fault):
    command, spoil, said = FAULTS[fault]
    if spoil:
        spoil()
    before = HISTORY.read_bytes()
    result = cli(*command.split())
    (message,) = result.err.splitlines()
    assert (result.code, result.out, HISTORY.read_bytes()) == (3, "", before)
    assert message.startswith("error: ")
    assert said in message


@pytest.mark.parametrize(
    ("fault", "code"), [(KeyError("x"), 3), (SystemExit(1), 3), (KeyboardInterrupt(), 130)]
)
def test_no_fault_of_ours_looks_like_a_verdict(recorded, monkeypatch, capsys, fault, code):
    def broken(*args, **options):
        raise fault

    monkeypatch.setattr("evalkit.gating.judging.judge", broken)
    assert execute(["gate", "pr.jsonl"]) == code
    assert "Traceback" not in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(cli, command):
    result = cli(command, "--help")
    assert result.code == 0
    assert result.out.startswith(f"Usage: evalkit {command}")


@pytest.mark.parametrize("command", ["--help", "check --help", "gate pr.jsonl", "run"])
def test_the_quick_commands_import_no_heavy_package(recorded, command):
    arguments = [sys.executable, "-X", "importtime", "-m", "evalkit", *command.split()]
    log = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert imported & HEAVY <= ({"numpy", "scipy"} if command.startswith("gate") else set())


def test_a_reader_that_leaves_early_does_not_change_the_exit_code(recorded):
    arguments = [sys.executable, "-m", "evalkit", "gate", "pr.jsonl", "--floor", "0.5"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
@pytest.mark.parametrize(("command", "code"), [("run", 0), ("gate missing.jsonl", 3)])
def test_a_standard_error_that_is_closed_or_full_changes_no_exit_code(project, redirection, command, code):
    script = f'"$0" -m evalkit {command} {redirection}'
    assert subprocess.run(["sh", "-c", script, sys.executable], capture_output=True).returncode == code


def test_a_verdict_that_cannot_be_printed_is_no_verdict(recorded):
    script = '"$0" -m evalkit gate pr.jsonl >/dev/full'
    assert subprocess.run(["sh", "-c", script, sys.executable], capture_output=True).returncode == 3


@pytest.mark.parametrize("code", [0, 1])
def test_a_library_that_ends_the_process_gives_no_verdict(project, code):
    Path("agent.py").write_text(f"import ctypes\ndef answer(case):\n    ctypes.CDLL(None).exit({code})\n")
    Path("evalkit.toml").write_text(
        'provider = "python"\ntarget = "agent:answer"\nmodel = "m"\nconcurrency = 1\n'
    )
    assert subprocess.run([sys.executable, "-m", "evalkit", "check"], capture_output=True).returncode == 3


@pytest.mark.parametrize(
    "command", ["run --config evalkit.toml --config=b.toml", "check --model a --model b"]
)
def test_a_second_suite_or_model_is_never_dropped_unseen(project, cli, command):
    result = cli(*command.split())
    assert (result.code, "takes one --" in result.err) == (3, True)
