"""Past each stated limit the command refuses, in a process with little memory and CPU time to spend."""

import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from evalkit.core import limits

DEEP = "[" * 200_000 + "]" * 200_000
ALIASES = "- &a0 [x, x, x, x, x, x, x, x]\n" + "".join(f"- &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
ENTITIES = (
    '<?xml version="1.0"?><!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><testsuite>&b;</testsuite>'
)


def refusal(*args):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 * limits.MB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    done = subprocess.run(
        [sys.executable, "-m", "evalkit", *args], preexec_fn=cap, capture_output=True, text=True
    )
    assert done.returncode == 3, done.stderr
    return done.stderr


def write(name, content):
    """Text, or a size in bytes for a file of nothing."""
    with Path(name).open("w") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("cases.jsonl", limits.SUITE_BYTES + 1, "over the limit of 100 MB"),
        ("cases.yaml", limits.YAML_BYTES + 1, "over the limit of 10 MB"),
        ("cases.jsonl", DEEP, "nested more than"),
        ("cases.yaml", DEEP, "nested more than"),
        ("cases.yaml", ALIASES, "once its aliases are expanded"),
        ("evalkit.toml", limits.CONFIG_BYTES + 1, "over the limit of 1 MB"),
        ("evalkit.toml", f"params = {DEEP}", "nested more than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_suite_or_config_past_a_limit(folder, name, content, said):
    write("evalkit.toml", f'model = "stub-2026-06-01"\ncases = "{name}"\n')
    write(name, content)
    assert said in refusal("run")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (limits.RESULTS_BYTES + 1, "over the limit of 1,024 MB"),
        (f'{{"results": {DEEP}}}', "nested more than 64 levels"),
        (ENTITIES, "declares XML entities"),
        ("<testsuite>" * 200_000, "cut short"),
        ("<testsuite>" * 200_000 + "</testsuite>" * 200_000, "nested more than 64 levels"),
        ("case,outcome\n" + "x" * (limits.REPLY_BYTES + 1), "cell over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_results_past_a_limit(folder, content, said):
    write("results", content)
    assert said in refusal("import", "results", "--out", "runs")


def test_an_archive_that_unpacks_past_the_limit(folder):
    with (
        zipfile.ZipFile("log.eval", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("header.json", "w") as file,
    ):
        for _ in range(limits.UNPACKED_BYTES // 4 // limits.MB + 1):
            file.write(b" " * limits.MB)
    assert "256 MB in one file" in refusal("import", "log.eval", "--out", "runs")
