"""Runs the commands that a verdict suggests, in whichever test provokes them. The `cli` fixture calls it."""

import json
import re
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import evalkit

_JUDGING = ("gate", "check", "baseline")
_PLACEHOLDER = re.compile(r"[A-Z]+(\.\.\.)?")
_tried = set()


def try_suggestions(args, result, run, folder):
    """`run` is the command, and `folder` holds all that the test wrote. Each shape of advice runs once."""
    if not args or args[0] not in _JUDGING or result.code > 2 or "--help" in args or "-h" in args:
        return
    text = result.out
    if "--json" in args:
        text = "\n".join(step for line in result.lines[-1:] for step in line["next_steps"])
    for command in re.findall(r"`evalkit ([^`]+)`", text):
        words = shlex.split(command)
        shape = (args[0], result.code, words[0], *(word for word in words if word.startswith("--")))
        if shape not in _tried:
            _tried.add(shape)
            with _restored(folder):
                _try(words, args, result, run)


def _try(words, args, result, run):
    offered = run(words[0], "--help").out
    assert all(word in offered for word in words if word.startswith("--")), f"no such flag in {words}"
    if any(map(_PLACEHOLDER.fullmatch, words)) or (_draws(words) and not _is_scripted(words)):
        return  # a further call would upset a test's own server or agent
    with patch("evalkit.report", return_value=Path("report.html")):
        done = run(*words, *["--json"] * (words[0] == "report"))
    assert done.code != 3, f"`evalkit {shlex.join(words)}` does not run: {done.err}"
    if words[0] == "report" and args.count("--config") < 2:
        verdict = json.loads(done.out)
        assert ("pass", "fail", "inconclusive")[result.code] == verdict["verdict"], words
        if "--json" in args and len(result.lines) == 1:
            assert (verdict["reasons"], verdict["method"]) == (result.json["reasons"], result.json["method"])


def _draws(words):
    return words[0] in ("run", "check", "baseline", "blame")


def _is_scripted(words):
    config = evalkit.load_config(words[words.index("--config") + 1] if "--config" in words else None)
    scripted_judge = config.judge is None or config.judge.provider == "stub"
    return config.provider in ("stub", None) and (config.model or "").startswith("stub-") and scripted_judge


@contextmanager
def _restored(folder):
    """The test goes on as if nothing had been run."""
    with TemporaryDirectory() as aside:
        shutil.copytree(folder, aside, dirs_exist_ok=True, symlinks=True)
        before = set(folder.rglob("*"))
        try:
            yield
        finally:
            for path in sorted(set(folder.rglob("*")) - before, reverse=True):
                path.rmdir() if path.is_dir() else path.unlink()
            for path in before:
                kept = Path(aside, path.relative_to(folder))
                if path.suffix == ".jsonl" and path.is_file() and path.read_bytes() != kept.read_bytes():
                    shutil.copy2(kept, path)
