"""With `commit_replies`, keeps a sample of one night's replies beside the history, for a fresh clone.

The sample is a run file with each case's commonest passing and failing reply, and the night's prompt and
tools. No verdict reads it, so losing it costs a report its "then" and nothing else.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from evalkit.core.cases import Case
from evalkit.core.errors import FileError
from evalkit.core.history import History, Night
from evalkit.core.runs import Run
from evalkit.core.trials import Reply, Trial
from evalkit.results.lines import replacing
from evalkit.results.run_file import read_run, safe_name, write_run

log = logging.getLogger(__name__)

LONGEST_KEPT = 20_000
"""Characters of one reply. A longer one loses its transcript and the end of its text."""


def replies_folder(history: Path) -> Path:
    """`history/main.replies` for `history/main.jsonl`."""
    return history.with_suffix(".replies")


def keep_replies(run: Run, history: History) -> None:
    """Call it once `history` holds the run's night. A sample that still stands is left, to spare git."""
    night = history.night_of(run)
    if night is None or history.path is None or not night.conclusive:
        return
    if not (run.setup or any(trial.reply for trial in run.trials)):
        return
    kept = kept_replies(history, night.model, night.time)
    if kept and (night.verdict == "fail" or _still_stands(kept, night, history)):
        return
    path = _sample_path(history.path, history, night.model, night.time)
    try:
        with replacing(path) as aside:
            write_run(_sample(run), aside)
        # Where two branches each wrote a sample, the merged file is no run, and the next night replaces it.
        (path.parent / ".gitattributes").write_text("*.jsonl merge=union\n", "utf-8")
    except (OSError, FileError) as error:
        log.warning("the night is recorded, but its replies could not be kept in %s: %s", path, error)


def kept_replies(history: History, model: str, time: datetime) -> Run | None:
    """The sample for this model at this time, if there is one and it is of a night of this history."""
    if history.path is None:
        return None
    return run_of_night(_sample_path(history.path, history, model, time), history)


def run_of_night(path: Path, history: History) -> Run | None:
    """The run in this file, if it can be read and the history recorded it."""
    try:
        run = read_run(path)
    except FileError:
        return None
    return run if history.night_of(run) else None


def alike(trials: Iterable[Trial]) -> list[list[Trial]]:
    """The trials that gave the same reply and got the same grade, the commonest first."""
    groups = defaultdict(list)
    for trial in trials:
        grade = trial.outcome, trial.reason, trial.detail, *sorted(trial.scores.items())
        groups[trial.case, grade, _content(trial.reply or Reply())].append(trial)
    return sorted(groups.values(), key=len, reverse=True)


def _sample_path(file: Path, history: History, model: str, time: datetime) -> Path:
    """A new model or a restart gets a file of its own, so its pull request cannot conflict with a night."""
    restarts = [one.time for one in history.restarts if one.model == model and one.time <= time]
    since = f"_{restarts[-1]:%Y%m%dT%H%M%S}" if restarts else ""
    return replies_folder(file) / f"{safe_name(model)}{since}.jsonl"


def _still_stands(kept: Run, night: Night, history: History) -> bool:
    """Whether the sample is of a good night in the baseline, with this night's set-up and cases."""
    recent = history.usable_nights(night.model, served_model=night.served_model)[-night.thresholds.window :]
    old = history.night_of(kept)
    if old is None or old.verdict == "fail" or old.identity not in {one.identity for one in recent}:
        return False

    def asked(one: Night) -> object:
        return one.setup | {"commit": ""}, one.cases.ids, one.cases.fingerprints

    return old.time > night.time or asked(old) == asked(night)


def _sample(run: Run) -> Run:
    """It is marked unfinished, so that no gate takes it for the whole run."""
    commonest: dict[tuple[str, str | None], Trial] = {}
    for trial, *_ in alike(one for one in run.as_written.trials if one.outcome != "error" and one.reply):
        commonest.setdefault((trial.case, trial.outcome), trial)
    return replace(
        run,
        cases=tuple(Case(id=case.id) for case in run.cases),
        trials=tuple(map(_trimmed, commonest.values())),
        planned={},
        finished=False,
    )


def _trimmed(trial: Trial) -> Trial:
    reply = trial.reply or Reply()
    if len(_content(reply)) <= LONGEST_KEPT:
        return trial
    text = reply.text if len(reply.text) <= LONGEST_KEPT else f"{reply.text[:LONGEST_KEPT]}…"
    return replace(trial, reply=Reply(text, reply.calls))


def _content(reply: Reply) -> str:
    calls = [[call.tool, call.args, call.malformed] for call in reply.calls]
    # Servers give each tool call a fresh id, which would make every transcript look different.
    said = [[message.get("role"), message.get("content")] for message in reply.messages]
    return json.dumps([reply.text, calls, said], sort_keys=True, default=str)
