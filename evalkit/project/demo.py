"""The whole story on the scripted model. The seeds are fixed, and every verdict is computed."""

import logging
import re
import shutil
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from evalkit.analysis.comparing import compare
from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.drift import review_history
from evalkit.core.config import DEFAULT_FILE, Config, load_config
from evalkit.core.history import History
from evalkit.gating.checking import check
from evalkit.gating.judging import gate
from evalkit.gating.verdicts import Verdict
from evalkit.project.starting import init
from evalkit.reporting.reports import report
from evalkit.results.loading import StrPath
from evalkit.runner.drawing import draw_run
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run
from evalkit.runner.running import run

log = logging.getLogger(__name__)

NIGHTS = 10
OUTAGE = 0.3
NEW_SNAPSHOT = "stub-2026-09-15"
RUNS_A_SIDE = 5


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    """One change, as each gate judges it."""

    floor_alone: Verdict
    band: Verdict
    check: Verdict


@dataclass(frozen=True, kw_only=True)
class Demo:
    folder: Path
    nights: tuple[Verdict, ...]
    unchanged: PullRequest
    regressed: PullRequest
    """Its prompt has lost the refund paragraph."""
    outage: Verdict
    ungrounded: Verdict
    """On the help suite, with a prompt that lets the agent answer from memory."""
    costly: Verdict
    """On the help suite, with more reasoning for the same answers."""
    upgrade: Comparison
    reports: dict[str, Path]


def demo(folder: StrPath | None = None) -> Demo:
    """Play ten nights, five pull requests and a snapshot upgrade, and write their reports.

    Args:
        folder: Where to build the project. In one that holds files, and by default in the current one,
            a new `evalkit-demo` folder is made.
    """
    home = _unused_folder(folder)
    init(home)
    config = load_config(home / DEFAULT_FILE)
    nights = tuple(_night(config, number) for number in range(1, NIGHTS + 1))
    unchanged = _pull_request(config, "pr-1-unchanged")
    regressed = _pull_request(_without(config, "refunds", r"\n\n[^\n]*refund[^\n]*"), "pr-2-lost-refunds")
    outage = gate(run(config, seed="pr-3-outage", outage=OUTAGE, progress=False), config=config)
    answers = _help_suite(home)
    from_memory = _without(answers, "sources", r" Never answer these from memory\.")
    ungrounded = check(from_memory, seed="pr-4-from-memory", progress=False)
    costly = check(answers, params={"reasoning_effort": "medium"}, seed="pr-5-more-reasoning", progress=False)
    upgraded = [
        run(config, model=NEW_SNAPSHOT, seed=f"upgrade-{number}", progress=False)
        for number in range(1, RUNS_A_SIDE + 1)
    ]
    upgrade = compare([night.run for night in nights[-RUNS_A_SIDE:]], upgraded, config=config)

    reports = {}
    for name, subject in (
        ("unchanged", unchanged.band),
        ("regression", regressed.band),
        ("regression-check", regressed.check),
        ("outage", outage),
        ("score", ungrounded),
        ("cost", costly),
        ("upgrade", upgrade),
        ("history", review_history(config=config)),
    ):
        log.info("Rendering the %s report", name)
        reports[name] = report(subject, home / "reports" / f"{name}.html")
    return Demo(
        folder=home,
        nights=nights,
        unchanged=unchanged,
        regressed=regressed,
        outage=outage,
        ungrounded=ungrounded,
        costly=costly,
        upgrade=upgrade,
        reports=reports,
    )


def _unused_folder(asked: StrPath | None) -> Path:
    parent = Path(asked or "")
    if asked and not (parent.is_dir() and any(parent.iterdir())):
        return parent
    names = ("evalkit-demo" if number == 1 else f"evalkit-demo-{number}" for number in count(1))
    return next(parent / name for name in names if not (parent / name).exists())


def _night(config: Config, number: int) -> Verdict:
    """A nightly run, dated so that the last one was yesterday's."""
    tonight = datetime.now(UTC).replace(hour=3, minute=17, second=0, microsecond=0)
    options = RunOptions(seed=f"night-{number:02}", progress=False)
    planned = replace(prepare_run(config, options), time=tonight - timedelta(days=NIGHTS + 1 - number))
    return gate(draw_run(planned, config, options), config=config, record=True)


def _pull_request(config: Config, name: str) -> PullRequest:
    drawn = run(config, seed=name, progress=False)
    return PullRequest(
        floor_alone=gate(drawn, config=config, history=History()),
        band=gate(drawn, config=config),
        check=check(config, seed=f"{name}-check", progress=False),
    )


def _help_suite(home: Path) -> Config:
    """A second suite, graded by a judge and held to a budget, with nights of its own."""
    shutil.copytree(Path(__file__).with_name("demo_help"), home / "help")
    config = load_config(home / "help" / DEFAULT_FILE)
    for number in range(1, NIGHTS + 1):
        _night(config, number)
    return config


def _without(config: Config, what: str, pattern: str) -> Config:
    """The config with a copy of its prompt that has lost some words."""
    assert config.system is not None
    edited = config.system.with_name(f"system-without-{what}.md")
    edited.write_text(re.sub(pattern, "", config.system.read_text(encoding="utf-8")), encoding="utf-8")
    return config.with_settings(system=edited)
