"""The whole story on the scripted model. The seeds are fixed, and every verdict is computed."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

from evalkit.analysis.blame.blaming import blame
from evalkit.analysis.blame.results import Blame
from evalkit.analysis.comparing import compare
from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.drift import review_history
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.config import DEFAULT_FILE, Config, load_config
from evalkit.core.plaintext import wrapped
from evalkit.gating.checking import check
from evalkit.gating.judging import gate
from evalkit.gating.verdicts import Verdict
from evalkit.project.starting import init
from evalkit.reporting.recipes import Subject
from evalkit.reporting.reports import report
from evalkit.reporting.summaries.blame import blame_summary
from evalkit.reporting.summaries.comparison import comparison_summary
from evalkit.reporting.summaries.history import history_summary
from evalkit.reporting.summaries.layout import SCRIPTED, Summary
from evalkit.reporting.summaries.verdict import verdict_summary
from evalkit.results.loading import StrPath
from evalkit.results.repository import Repository
from evalkit.runner.drawing import draw_run
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run
from evalkit.runner.running import run

log = logging.getLogger(__name__)

NIGHTS = 10
NEW_SNAPSHOT = "stub-2026-09-15"
RUNS_A_SIDE = 5
FOUR_EDITS = ("Be friendly.", "Thank the customer.", "Never call cancel_order.", "Be polite.")
_SUMMARIES: dict[type, Callable[[Any], Summary]] = {
    Verdict: verdict_summary,
    Blame: blame_summary,
    Comparison: comparison_summary,
    HistoryReview: history_summary,
}


@dataclass(frozen=True)
class Demo:
    folder: Path
    results: dict[str, Subject]
    reports: dict[str, Path]
    """Each result's page, by the same name."""
    text: str
    """The story, for a terminal."""


def demo(folder: StrPath | None = None) -> Demo:
    """Play ten nights, some pull requests and a new model in a new git repository, and write their reports.

    Args:
        folder: Where to build the project. In one that holds files, and by default in the current one,
            a new `evalkit-demo` folder is made.
    """
    home = _unused_folder(folder)
    results, reports, told = {}, {}, [f"The model is a {SCRIPTED}. Every verdict is computed."]
    for name, story, result in _played(home):
        log.info("Rendering the %s report", name)
        results[name], reports[name] = result, report(result, home / "reports" / f"{name}.html")
        summary = _SUMMARIES[type(result)](result)
        said = (wrapped(line, first="  ") for line in (summary.headline, *summary.causes[:1]))
        told.append("\n".join([f"{story}:", *said, f"  Report: {reports[name]}"]))
    told.append(f"Next: open {reports['regression']}, then start your own project with `evalkit init`.")
    return Demo(home, results, reports, "\n\n".join(told))


def _played(home: Path) -> Iterator[tuple[str, str, Subject]]:
    home.mkdir(parents=True, exist_ok=True)
    _git(home, "init", "--initial-branch=main")
    init(home)
    shutil.copytree(Path(__file__).with_name("demo_help"), home / "help")
    shop, answers = load_config(home / DEFAULT_FILE), load_config(home / "help" / DEFAULT_FILE)
    _commit(home, "Add the agent and its suites")
    nights, _ = ([_night(config, number) for number in range(1, NIGHTS + 1)] for config in (shop, answers))
    _commit(home, "Record ten nights")
    yield "history", "Ten nights on main", review_history(config=shop)

    def checked(config: Config, name: str) -> Verdict:
        return check(config, base="main", seed=name, progress=False)

    with _branch(shop, "harmless", add=["Be friendly."]):
        yield "harmless", "A pull request asks the agent to be friendly", checked(shop, "harmless")
    with _branch(shop, "improvement", add=["Double-check each argument before you call a tool."]):
        whole = gate(run(shop, seed="improvement", progress=False), config=shop)
        yield "improvement", "Another has it double-check its arguments, and gets a full run", whole
    with _branch(shop, "regression", add=FOUR_EDITS):
        broken = checked(shop, "regression")
        yield "regression", "A third makes four edits to the prompt", broken
        yield "blame", "`evalkit blame` searches those four", blame(broken, config=shop, progress=False)
    with _branch(shop, "from-memory", drop=" Never answer these from memory."):
        yield "score", "One lets it answer from memory, as a judge notices", checked(answers, "from-memory")
    costly = check(answers, params={"reasoning_effort": "medium"}, seed="more-reasoning", progress=False)
    yield "cost", "One buys more reasoning, for the same answers", costly
    storm = run(shop, seed="outage", outage=0.3, progress=False)
    yield "outage", "The provider has a bad hour", gate(storm, config=shop)
    upgraded = [
        run(shop, model=NEW_SNAPSHOT, seed=f"upgrade-{n}", progress=False) for n in range(RUNS_A_SIDE)
    ]
    before = [night.run for night in nights[-RUNS_A_SIDE:]]
    yield "upgrade", "A new snapshot of the model comes out", compare(before, upgraded, config=shop)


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


@contextmanager
def _branch(config: Config, name: str, *, add: Sequence[str] = (), drop: str = "") -> Iterator[None]:
    """A pull request that edits the prompt. Its branch stays, for the reader to try commands on."""
    assert config.system
    _git(config.folder, "switch", "--create", name)
    prompt = config.system.read_text("utf-8").replace(drop, "") + "".join(f"\n{line}\n" for line in add)
    config.system.write_text(prompt, "utf-8")
    _commit(config.folder, "Edit the prompt")
    yield
    _git(config.folder, "switch", "main")


def _commit(home: Path, message: str) -> None:
    _git(home, "add", "--all")
    _git(home, "-c", "user.name=evalkit", "-c", "user.email=evalkit@localhost", "commit", "-m", message)


def _git(home: Path, *arguments: str) -> None:
    """Without the user's own settings, whose hooks or signing might ask for something."""
    Repository(home).git(*arguments, GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
