"""No output is ever written over an input."""

import os
from pathlib import Path

import pytest

from evalkit.results.run_file import write_run
from tests.builders import run_of, spread

CONFIG = (
    'provider = "python"\ntarget = "bot:answer"\nmodel = "m1"\ncases = "cases.csv"\nsystem = "prompt.md"\n'
)


@pytest.fixture
def files(folder):
    Path("logs").mkdir()
    texts = {
        "shared.cfg": CONFIG,
        "evalkit.toml": 'extends = "shared.cfg"',
        "cases.csv": "id,input,contains\na,Hi,ok\n",
        "prompt.md": "Be brief.",
        "bot.py": "def answer(case): return 'ok'",
        ".env": "A=1",
        "logs/trials.csv": "case,outcome\na,pass\n",
    }
    for name, text in texts.items():
        Path(name).write_text(text)
    write_run(run_of(spread(150)), Path("other.run"))
    Path("link.html").symlink_to("prompt.md")
    os.link("cases.csv", "twin.csv")
    return lambda: {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "check --csv cases.csv",
        "check --csv logs/../twin.csv",
        "check --markdown prompt.md",
        "check --report link.html",
        "check --junit evalkit.toml",
        "check --junit shared.cfg",
        "check --junit bot.py",
        "check --markdown .env",
        "check --csv other.run",
        "check --record --csv history/main.jsonl",
        "check --out both --csv both",
        "check --junit both --csv both",
        "gate logs --csv logs/trials.csv",
        "gate other.run --base logs/trials.csv --csv logs/trials.csv",
        "compare other.run logs/trials.csv --markdown logs/trials.csv",
        "compare other.run other.run --markdown prompt.md",
        "history --report link.html",
        "ci review --base main --out review --markdown prompt.md",
    ],
)
def test_it_is_refused_before_anything_is_drawn_or_written(command, files, cli):
    before = files()
    result = cli(*command.split())
    assert (result.code, result.out, files()) == (3, "", before)
    assert Path(command.split()[-1]).name in result.err


def test_an_earlier_output_is_replaced(files, cli):
    Path("out.csv").write_text("old")
    done = cli("gate", "other.run", "--floor", 0.1, "--csv", "out.csv", "--junit", os.devnull)
    assert (done.code, Path("out.csv").read_text() != "old") == (0, True)
