"""A Node agent with a build step, from `init` to a green check and a red one, as a new user meets it."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.repositories import commit, git, write
from tests.runner.providers.programs import all_ended
from tests.runner.test_base_checkout import snapshot

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="Node and npm are not installed")

AGENT = """
const { json } = require("stream/consumers");
const answer = (input) => String(2 * input.match(/double (\\d+)/)[1]);
require("fs").appendFileSync(process.env.PIDS, `${process.pid}\\n`);
if (process.env.PORT) {
  require("http").createServer(async (request, response) => {
    response.end(JSON.stringify({ answer: answer((await json(request)).message) }));
  }).listen(process.env.PORT, "127.0.0.1");
} else json(process.stdin).then(({ input }) => console.log(answer(input)));
"""
SCRIPTS = {"build": "mkdir -p build && cp src/* build", "start": "node build/agent.js"}
PROJECT = {
    "package.json": json.dumps({"name": "doubler", "main": "build/agent.js", "scripts": SCRIPTS}),
    "package-lock.json": json.dumps({"name": "doubler", "lockfileVersion": 3, "packages": {"": {}}}),
    ".npmrc": "offline=true\naudit=false\nupdate-notifier=false\n",
    ".gitignore": "build/\nnode_modules/\n",
    "src/agent.js": AGENT,
}
CASES = [{"id": f"c{n}", "input": f"Please double {n}", "expect": {"equals": str(2 * n)}} for n in range(8)]


def as_a_service(config):
    """What the comment in the config says to do."""
    config = re.sub(r"(?m)^(provider|command) =.*", "", config)
    return re.sub(r"(?m)^# (?=(provider|start|url|body|reply) =)", "", config)


def users_files(folder):
    """All but the runs, and what `setup` builds."""
    return snapshot(folder / ".git"), git(folder, "--no-optional-locks", "status", "--porcelain")


@pytest.mark.parametrize("edit_config", [str, as_a_service], ids=["command", "service"])
def test_from_init_to_a_green_edit_and_a_red_one(edit_config, folder, cli, monkeypatch, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    monkeypatch.setenv("PIDS", str(outside / "pids"))
    monkeypatch.setattr("tempfile.tempdir", str(outside))
    monkeypatch.delenv("PORT", raising=False)
    commit(folder, PROJECT)
    assert cli("init").code == 0
    config = edit_config(Path("evalkit.toml").read_text())
    commit(folder, {"evalkit.toml": config, "suite/cases.jsonl": "\n".join(map(json.dumps, CASES))})

    for agent, code, broke in [(f"// Doubles.{AGENT}", 0, 0), (AGENT.replace("2 *", "1 + 2 *"), 1, 8)]:
        write(folder, {"src/agent.js": agent})
        before = users_files(folder)
        result = cli("check", "--base", "main", "--json")
        assert (result.code, len(result.json["broke"]), result.json["base"]["rate"]) == (code, broke, 1)
        assert (users_files(folder), Path("build/agent.js").read_text()) == (before, agent)
    assert all_ended(outside / "pids")
    assert not list(outside.glob("evalkit-*"))
