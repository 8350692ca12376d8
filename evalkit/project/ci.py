"""The two steps of a CI job that need git: reviewing a pull request, and committing a night."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from evalkit.core.config import Config, load_config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count, one_line
from evalkit.gating.judging import gate_all
from evalkit.gating.verdicts import Verdict, deciding
from evalkit.project.adoption import changed_cases, changed_settings, trusted_history
from evalkit.results import history_file
from evalkit.results.loading import load_runs
from evalkit.results.repository import GitError, Repository
from evalkit.suite.loading import load_suite

log = logging.getLogger(__name__)

PUSH_ATTEMPTS = 5


@dataclass(frozen=True, kw_only=True)
class Review:
    """What a pull request does to its own gate."""

    findings: tuple[str, ...]
    """Sentences for the top of the summary."""
    history: Path
    """The history to judge it against."""
    base_checkout: Path | None
    """Where the model changes: the repository without the pull request, to run the old model from."""


def review_change(base: str, out: Path, config: Config) -> Review:
    """Hold this checkout against the commit `base`, and write what its check needs into a new folder."""
    repository = _repository_of(config)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise FileError(out, "is already in use. Name a new or empty folder.")
    proposed, fork = history_file.read_history(config.history), repository.fork_point(base)
    with repository.checked_out(fork) as tree:
        before, findings = _config_in(tree, config, repository)
        findings += changed_settings(before, config) + _changed_cases(before, config)
        history_path = tree.relative(before.history)
        at_fork = history_file.read_history(before.history)
    if history_path != repository.relative(config.history):
        findings.append(f"`history` changes from {history_path} to {repository.relative(config.history)}.")
    with repository.checked_out(base) as tree:
        at_tip = history_file.read_history(tree.root / history_path)

    trusted, own_lines = trusted_history(proposed, base=at_tip, fork=at_fork, now=datetime.now(UTC))
    out.mkdir(parents=True, exist_ok=True)
    history_file.append(out / "history.jsonl", [*trusted.nights, *trusted.restarts, *trusted.exclusions])
    new_model = before.model and config.model and before.model != config.model
    return Review(
        findings=(*own_lines, *findings),
        history=out / "history.jsonl",
        base_checkout=repository.check_out(fork, out / "base").root if new_model else None,
    )


def record_and_push(runs: Sequence[Path], branch: str, config: Config) -> list[Verdict]:
    """Record runs on top of the remote branch and push them, afresh each time that the branch has moved.

    Recording again, where a merge would do, judges each run against all the nights before it.
    """
    repository = _repository_of(config)
    history, loaded = repository.relative(config.history), load_runs(runs)
    tip = repository.fetch(branch)
    for _ in range(PUSH_ATTEMPTS):
        with repository.checked_out(tip) as tree:
            verdicts = gate_all(loaded, config=config, history=tree.root / history, record=True)
            commit = tree.commit(history, _commit_message(verdicts))
        if commit == tip:  # an earlier attempt of this job got through
            return verdicts
        try:
            repository.push(commit, branch)
        except GitError as refusal:
            tried, tip = tip, repository.fetch(branch)
            if tip == tried:
                raise EvalkitError(_refused(branch, refusal)) from None
            log.info("%s has moved, so the run is recorded again on top of it.", branch)
        else:
            return verdicts
    raise EvalkitError(f"{branch} moved during each of {PUSH_ATTEMPTS} pushes. Run this job again.")


def _repository_of(config: Config) -> Repository:
    if repository := Repository.around(config.folder):
        return repository
    raise FileError(
        config.folder.resolve(),
        "is not in a repository that git can open. Run this in a checkout, with git installed.",
    )


def _config_in(tree: Repository, config: Config, repository: Repository) -> tuple[Config, list[str]]:
    """The config as another commit has it. Where that has none to read, ours stands in, with a finding."""
    stand_in = config.with_settings(history=tree.root / repository.relative(config.history))
    if config.file is None or not (file := tree.root / repository.relative(config.file)).exists():
        return stand_in, [
            f"The base branch has no {config.file}, so all its settings are new."
        ] if config.file else []
    try:
        return load_config(file), []
    except FileError as error:  # this may be the pull request that repairs it
        return stand_in, [
            f"Settings and cases are not compared, since the base branch's config {error.problem}"
        ]


def _changed_cases(before: Config, after: Config) -> list[str]:
    if not before.cases.exists():  # a team that only imports results has no cases here
        return []
    cases = load_suite(after).cases
    try:
        return changed_cases(load_suite(before).cases, cases)
    except EvalkitError:
        return ["Critical marks are not compared, since the base branch's suite does not load."]


def _commit_message(verdicts: list[Verdict]) -> str:
    what = one_line(verdicts[0].run.name, 60) if len(verdicts) == 1 else count(len(verdicts), "run")
    return f"Record {what} in the eval history: {deciding(verdicts).verdict}"


def _refused(branch: str, refusal: GitError) -> str:
    return (
        f"the push to {branch} was refused, so this run is not in the history. Let this job push there: on "
        "GitHub, add a deploy key with write access that may bypass the branch's rules, and save its private "
        "half as the secret EVALKIT_DEPLOY_KEY. Then rerun this job. Or download the run from the job's "
        f"artifacts, and commit the history after `evalkit gate RUN --record`. ({refusal})"
    )
