"""Runs `setup`: in the working tree, or in another tree, whose packages are kept apart from the user's."""

import logging
import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from evalkit.core.config import Config
from evalkit.core.errors import SetupError
from evalkit.core.plaintext import one_line
from evalkit.results.repository import without_git_hook
from evalkit.runner.event_loop import EventLoop
from evalkit.runner.providers.access import scrubber_of
from evalkit.runner.providers.processes import Child, Processes

log = logging.getLogger(__name__)

# Run by the user's own Python, which need not be evalkit's. It prints the new folder of packages.
_OVERLAY = """
import os, pathlib, site, sys, sysconfig, venv
home = sys.argv[1]
venv.create(home, symlinks=os.name != "nt")
place = lambda name: pathlib.Path(sysconfig.get_path(name, "venv", {"base": home, "platbase": home}))
below = [path for path in sys.path if path in (*site.getsitepackages(), site.getusersitepackages())]
(place("purelib") / "zz-user.pth").write_text("\\n".join(below))
for name in ("pip", "pip3"):
    (place("scripts") / name).write_text('#!/bin/sh\\nexec "$(dirname "$0")/python" -m pip "$@"\\n')
    (place("scripts") / name).chmod(0o755)
    (place("scripts") / (name + ".bat")).write_text('@"%~dp0python" -m pip %*')
print(place("scripts"), place("purelib"), sep="\\n")
"""


class SetupFailed(SetupError):
    """The `setup` command ended in failure."""


def run_setup(config: Config, environment: Mapping[str, str] | None = None, *, whose: str = "") -> None:
    """Run the config's `setup`, if it has one, in its folder. Its output is shown only if it fails."""
    if not config.setup:
        return
    scrubber = scrubber_of((config.provider or "", config))
    named = f"`setup` ({one_line(scrubber.text(config.setup), 120)})"
    log.info("Running %s%s.", named, whose and f" for {whose}")

    async def build(command: str) -> Child:
        with Processes(config.folder, without_git_hook(environment or os.environ), scrubber) as processes:
            async with processes.running(command, b"") as child:
                await child.exited.wait()
        return child

    with EventLoop() as loop:
        child = loop.run(build(config.setup))
    if child.code:
        raise SetupFailed(f"{named} failed, with {child.ending}:\n{child.last_words}")


def with_own_packages(environment: Mapping[str, str], home: Path) -> tuple[dict[str, str], list[Path]]:
    """An environment in which pip, uv and poetry install under `home`, and the folder that they install to.

    It lies over the user's packages. Without it, the base's `setup` would replace those of the change.
    """
    python = shutil.which("python") or shutil.which("python3")
    with suppress(OSError, subprocess.CalledProcessError):
        if python:
            made = subprocess.run(
                [python, "-c", _OVERLAY, home], cwd=home.parent, check=True, capture_output=True
            )
            scripts, packages = os.fsdecode(made.stdout).splitlines()[-2:]
            own = {"VIRTUAL_ENV": str(home), "PATH": os.pathsep.join([scripts, environment.get("PATH", "")])}
            return {**environment, **own, "UV_PROJECT_ENVIRONMENT": ".venv"}, [Path(packages)]
    return dict(environment), []
