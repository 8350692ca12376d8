"""Grades a run's saved replies again, by today's checks, graders and judge, with no call to the agent."""

import logging
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evalkit.core.cases import Case, digest
from evalkit.core.config import DEFAULT_FILE, Config
from evalkit.core.errors import FileError, SetupError
from evalkit.core.plaintext import count, listing
from evalkit.core.runs import Run
from evalkit.core.secrets import HIDDEN
from evalkit.core.trials import Trial
from evalkit.core.user_code import forget_edited
from evalkit.results.loading import ConfigSource, RunSource, StrPath, load_run, settle
from evalkit.results.outputs import check_outputs
from evalkit.results.run_file import write_run
from evalkit.runner.connecting import running_user_code, scrubber_for
from evalkit.runner.drawing import Drawing
from evalkit.runner.grading import all_trials, check_grading, with_trials, without_grade
from evalkit.runner.options import RunOptions
from evalkit.runner.progress import Progress
from evalkit.suite.loading import load_suite
from evalkit.suite.yardstick import declared_scores, graded_by

log = logging.getLogger(__name__)


def regrade(
    run: RunSource,
    config: ConfigSource = None,
    *,
    out: StrPath | None = None,
    progress: bool = True,
    **settings: object,
) -> Run:
    """Grade a run's replies again. It keeps its name and time, so recording it replaces its night.

    Args:
        run: A run, its file, or another tool's log that holds replies.
        config: Settings, or a config file's path, whose cases say what passes. By default, `evalkit.toml`.
        out: Where to save the regraded run. By default it is not saved.
        progress: Show progress on standard error.
        **settings: Keys of the config to replace, such as `expect` or `judge`.

    Raises:
        EvalkitError: No reply can be graded again, or a grader or the judge is broken.
    """
    settled = settle(config, **settings)
    path = None if out is None else Path(out).absolute()
    if out is not None and Path(out).exists():
        raise FileError(out, "already exists, and is never overwritten. Choose another name.")
    check_outputs([path], configs=[settled])
    forget_edited(settled.folders)
    fresh = _with_todays_cases(load_run(run, config=settled), settled)
    graded = grade_replies(fresh, settled, path, shown=progress)
    return graded if out is None else write_run(graded, Path(out))


@dataclass(frozen=True, slots=True, kw_only=True)
class Changes:
    """How a regraded run differs from the one that it came from."""

    regraded: int
    """Trials whose reply was graded again."""
    now_pass: int
    now_fail: int
    now_error: int
    changed_cases: list[str]
    """Those in which an outcome changed, most changes first."""
    left_out: list[str]
    """Cases that the suite has dropped, or whose question it has changed."""

    @classmethod
    def between(cls, before: Run, after: Run) -> "Changes":
        earlier = {(trial.case, trial.index): trial.outcome for trial in before.trials}
        changed = [trial for trial in after.trials if trial.outcome != earlier[trial.case, trial.index]]
        outcomes, kept = Counter(trial.outcome for trial in changed), {case.id for case in after.cases}
        return cls(
            regraded=sum(trial.gradable for trial in after.trials),
            now_pass=outcomes["pass"],
            now_fail=outcomes["fail"],
            now_error=outcomes["error"],
            changed_cases=[case for case, _ in Counter(trial.case for trial in changed).most_common()],
            left_out=[case.id for case in before.cases if case.id not in kept],
        )


def _with_todays_cases(saved: Run, config: Config) -> Run:
    """The run with no grade left on it, and without the cases whose replies answer another question."""
    name = saved.path or saved.name
    today = {case.id: case for case in _todays_cases(saved, config)}
    cases = tuple(
        today[case.id] for case in saved.cases if case.id in today and _same_question(case, today[case.id])
    )
    if not cases:
        raise FileError(
            name,
            f"shares no case's id and input with {config.cases}. Name the config that it was drawn with.",
        )
    kept = {case.id for case in cases}
    if lost := [case.id for case in saved.cases if case.id not in kept]:
        log.warning("Left out, as %s no longer asks what they answered: %s.", config.cases, listing(lost))
    trials = tuple(_for_regrading(trial, saved) for trial in all_trials(saved) if trial.case in kept)
    if not any(trial.gradable for trial in trials):
        raise FileError(name, "holds no reply to grade. Name a run whose replies were saved.")
    if hidden := {trial.case: None for trial in trials if HIDDEN in repr(trial.reply)}:
        log.warning(
            "Keys were hidden in the saved replies of %s, so no check can find them.", listing(list(hidden))
        )
    with running_user_code(scrubber_for((saved, config))):
        yardstick = graded_by(list(today.values()), config)
    return replace(
        with_trials(saved, trials),
        # The tools stay those that the replies were drawn with.
        cases=tuple(replace(today[case.id], tools=case.tools) for case in saved.cases if case.id in kept),
        planned={case: number for case, number in saved.planned.items() if case in kept},
        scores=declared_scores(cases, config),
        graded_by=yardstick,
        regraded=True,
        path=None,
    )


def _todays_cases(saved: Run, config: Config) -> Sequence[Case]:
    """Another tool's log needs no cases file, where `[expect]` says what passes."""
    unnamed = config.cases == config.folder / Config().cases
    if saved.imported_from and config.expect and unnamed and not config.cases.exists():
        return [replace(case, expect=dict(config.expect)) for case in saved.cases]
    return load_suite(config).cases


def _same_question(then: Case, now: Case) -> bool:
    """Metadata may have been added since, for a grader. Another tool's log may not hold the input."""
    if not (then.input or then.turns):
        return True
    asked = (
        [
            case.input,
            [turn.input for turn in case.turns],
            case.tool_results,
            [case.metadata.get(k) for k in then.metadata],
        ]
        for case in (then, now)
    )
    return len(set(map(digest, asked))) == 1 or (then.expect is None and then.input == now.input)


def _for_regrading(trial: Trial, run: Run) -> Trial:
    """The agent's own failures stay. Another tool's grade goes, even where it kept no reply."""
    empty = not (trial.reply and (trial.reply.text or trial.reply.calls))
    if run.imported_from and empty:
        if trial.outcome == "error" or (trial.reason or "").startswith("crashed"):
            return replace(trial, reply=None)
        trial = replace(trial, reply=None)
    elif not trial.gradable:
        return trial
    return replace(without_grade(trial), judge_waste=())  # the earlier judge is the earlier run's cost


def grade_replies(run: Run, config: Config, path: Path | None = None, *, shown: bool) -> Run:
    """Grade a run's ungraded replies. If it is stopped, the judge's grades so far are saved to `path`."""
    with running_user_code(scrubber := scrubber_for((run, config))):
        check_grading(run, config, scrubber)
    replies = count(sum(trial.gradable for trial in all_trials(run)), "saved reply", "saved replies")
    Progress(shown=shown).say(f"Grading {replies} again.")
    with Drawing(run, config, RunOptions(progress=shown)) as drawing:
        for side in filter(None, (run, run.base_run)):
            drawing.add_replies(side)
        try:
            return with_trials(run, (trial for side in drawing.draw() for trial in side.trials))
        except (KeyboardInterrupt, SetupError):
            trials = [trial for side in drawing.runs for trial in side.trials]
            if path and any(trial.judgements for trial in trials):  # those are paid for
                write_run(with_trials(run, trials), path)
                resume = f" To grade the rest: {_resuming(run, config, path)}"
                log.warning("The grades so far are in %s.%s", path, "" if run.imported_from else resume)
            raise


def _resuming(run: Run, config: Config, path: Path) -> str:
    words = ["evalkit", "run", "--resume", "--out", str(path)]
    words += ["--config", str(config.file)] * (config.file not in (None, DEFAULT_FILE))
    words += ["--model", run.model] * (run.model != config.model)
    for pair in config.columns.items():  # some may have come from flags
        words += ["--column", "=".join(pair)]
    return shlex.join(words)
