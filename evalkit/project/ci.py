"""The two steps of a CI job that need git: reviewing a pull request, and committing a night."""

import logging
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from evalkit.core.config import Config, load_config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import History
from evalkit.core.plaintext import count, one_line
from evalkit.gating.band import MIN_BASELINE_RUNS
from evalkit.gating.judging import gate_all
from evalkit.gating.verdicts import Verdict, deciding
from evalkit.project.adoption import (
    brings_a_baseline,
    changed_cases,
    changed_settings,
    trusted_history,
)
from evalkit.results import history_file
from evalkit.results.loading import load_runs
from evalkit.results.replies import replies_folder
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
    base: str | None
    """The commit for `check --base`, whose files are in `control/`. None where the two cannot be paired."""
    new_model: bool
    """Whether the model changes. The files to run the old one from are then in `base/`."""
    has_baseline: bool


def review_change(base: str, out: Path, config: Config) -> Review:
    """Hold this checkout against the commit `base`, and write what its check needs into a new folder."""
    repository = _repository_of(config)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise FileError(out, "is already in use. Name a new or empty folder.")
    proposed, fork = history_file.read_history(config.history), repository.fork_point(base)
    # `export` gives it the LFS content and the submodules that this checkout has, and needs no login.
    tree = Repository(out.resolve() / "control")
    repository.git("worktree", "add", "--force", "--detach", "--no-checkout", "--", tree.root, fork)
    repository.export(fork, tree.root)
    theirs, findings = _config_in(tree, config, repository)
    before = theirs or config.with_settings(history=tree.root / repository.relative(config.history))
    findings += changed_settings(before, config) + _changed_cases(before, config)
    history_path, at_fork = tree.relative(before.history), history_file.read_history(before.history)
    if history_path != repository.relative(config.history):
        findings.append(f"`history` changes from {history_path} to {repository.relative(config.history)}.")
    judged_by = out / "history.jsonl"
    if replies_folder(config.history).is_dir():
        shutil.copytree(replies_folder(config.history), replies_folder(judged_by))
    at_tip = _history_at(repository, base, history_path, judged_by)

    # `check --base` would take an acceptance that the fork lacks for this change's own, and spare its cases.
    known = (*at_fork.acceptances, *proposed.acceptances)
    at_tip = replace(at_tip, acceptances=tuple(line for line in at_tip.acceptances if line in known))
    trusted, own_lines = trusted_history(proposed, base=at_tip, fork=at_fork, now=datetime.now(UTC))
    history_file.append(judged_by, history_file.entries_of(trusted))
    new_model = before.model and config.model and before.model != config.model
    # A new model or an announced restart differs from the base on purpose.
    paired = theirs and theirs.model and not new_model and not brings_a_baseline(trusted, at_tip)
    if new_model:
        repository.git("worktree", "move", tree.root, out.resolve() / "base")
    elif not paired:
        repository.git("worktree", "remove", "--force", tree.root)
    return Review(
        findings=(*own_lines, *findings),
        history=judged_by,
        base=fork if paired else None,
        new_model=bool(new_model),
        has_baseline=len(trusted.usable_nights(config.model or "")) >= MIN_BASELINE_RUNS,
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
            commit = tree.commit(history, _commit_message(verdicts), replies_folder(history))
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


def _history_at(repository: Repository, commit: str, path: Path, copy: Path) -> History:
    """A commit's history. Its sample of replies is left beside `copy`, and that file is left empty."""
    for name in repository.paths(
        "ls-tree", "-r", "--name-only", "-z", commit, "--", path, replies_folder(path)
    ):
        file = copy if Path(name) == path else replies_folder(copy) / Path(name).name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(os.fsencode(repository.git("cat-file", "--filters", f"{commit}:{name}") + "\n"))
    history = history_file.read_history(copy)
    copy.write_bytes(b"")
    return history


def _config_in(tree: Repository, config: Config, repository: Repository) -> tuple[Config | None, list[str]]:
    """The config as another commit has it, or a finding on why it has none."""
    if config.file is None:
        return None, []
    if not (file := tree.root / repository.relative(config.file)).exists():
        return None, [
            f"The base branch has no {config.file}, so all its settings are new, and this pull request "
            "cannot be run beside it. Later ones will be."
        ]
    try:
        return load_config(file), []
    except FileError as error:  # this may be the pull request that repairs it
        return None, [f"Settings and cases are not compared, since the base branch's config {error.problem}"]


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
    # A push with a deploy key, unlike one with the job's token, would start every workflow.
    return f"Record {what} in the eval history: {deciding(verdicts).verdict} [skip ci]"


def _refused(branch: str, refusal: GitError) -> str:
    return (
        f"the push to {branch} was refused, so this run is not in the history. Let this job push there: on "
        "GitHub, add a deploy key with write access that may bypass the branch's rules, and save its private "
        "half as the secret EVALKIT_DEPLOY_KEY. Then rerun this job. Or download the run from the job's "
        f"artifacts, and commit the history after `evalkit gate RUN --record`. ({refusal})"
    )
