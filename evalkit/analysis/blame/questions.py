"""Settles what `blame` is asked: between which two versions, and on which cases. It makes no call."""

from dataclasses import dataclass, replace

from evalkit.analysis.blame.edits import Edits
from evalkit.analysis.blame.falls import MOST_CASES, Fall, fall_in
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.measurements import declared_for
from evalkit.core.moves import RATE
from evalkit.core.plaintext import listing, one_line
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict
from evalkit.results.replies import replies_folder
from evalkit.results.repository import Repository
from evalkit.runner.changes import changed_files, changed_since
from evalkit.runner.resuming import differences


@dataclass(frozen=True)
class Question:
    config: Config
    repository: Repository
    run: Run
    """A header with the cases to draw and their graders."""
    old: str
    new: str | None = None
    """None for the working tree."""
    by_commit: bool = True
    failed: Run | None = None
    fall: Fall | None = None
    """None where it has yet to be found."""
    model: str | None = None
    """One for every variant, where an edit to `model` is not looked for."""

    @property
    def selection(self) -> Fall | None:
        """The outcome of the cases that were chosen, if they are few enough to be followed as they are."""
        is_few = self.run.filter and len(self.run.cases) <= MOST_CASES
        return Fall(RATE, tuple(case.id for case in self.run.cases)) if is_few else None

    def edits(self, old: str, new: str | None) -> Edits:
        """Every variant gets the same cases, and a file that came after the failed run had no part in it."""
        config, repository = self.config, self.repository
        if new:
            paths = repository.diff("--name-only", "-z", old, new, "--").split("\0")[:-1]
        else:
            paths = changed_files(config, old)
            if self.failed and self.failed.setup and (known := self.failed.setup.edits) is not None:
                paths = list(set(paths) - set(repository.untracked()).difference(known))
        idle = [path.resolve() for path in (config.cases, config.history, replies_folder(config.history))]
        paths = [path for path in paths if not any(map((repository.root / path).is_relative_to, idle))]
        return Edits(repository, old, new, paths)


def since_a_ref(ref: str, planned: Run, config: Config, repository: Repository) -> Question:
    old = repository.fork_point(_commit(repository, ref, "--since"))
    model = config.model if "model" in config.given else None
    question = Question(config, repository, planned, old, model=model)
    has_others = config.budgets or declared_for(planned, config.scores)  # one of which may be what fell
    return question if has_others else replace(question, fall=question.selection)


def of_a_verdict(
    verdict: Verdict, since: str | None, planned: Run, config: Config, repository: Repository
) -> Question:
    """`planned` is a new run's header, with any choice of cases that was made."""
    run, new = verdict.run, _new_end(verdict, planned, config, repository)
    if since is not None:
        old = repository.fork_point(_commit(repository, since, "--since"))
    elif run.base:
        old = _commit(repository, run.base.setup.commit or run.base.ref, "the base")
    else:
        old = repository.fork_point(_commit(repository, _last_good_commit(verdict), "the last good night's"))
    cases = (planned if planned.filter else run).cases
    fall = fall_in(verdict, cases)
    followed = tuple(case for case in cases if not fall or case.id in fall.cases)
    return Question(
        config,
        repository,
        replace(planned, cases=followed, price=run.price),
        old,
        new,
        by_commit=since is not None or not run.base,
        failed=run,
        fall=fall,
        model=None if run.base else run.model,
    )


def _new_end(verdict: Verdict, planned: Run, config: Config, repository: Repository) -> str | None:
    """The commit that a failed run ran, or None where it ran what the working tree still holds."""
    run, name = verdict.run, verdict.run.path or verdict.run.name
    otherwise = "To follow some cases anyway, use `evalkit blame --since REF --case ID`."
    if verdict.verdict != "fail":
        raise FileError(name, f"did not fail, so there is no fall to explain. {otherwise}")
    if not (run.setup and run.setup.commit):
        raise FileError(name, f"does not say which commit it ran. {otherwise}")
    edited = changed_since(run, config)
    # A night's commit can be built again, whatever has been done since.
    if not run.base and (not run.setup.edits or (edited and verdict.recorded)):
        return _commit(repository, run.setup.commit, "the run's")
    if edited:
        cure = "Check again, and blame the new run."
        raise FileError(name, f"ran other files than the tree now has ({listing(edited, most=4)}). {cure}")
    if run.base and (given := differences(run, replace(planned, filter=run.filter, chosen=run.chosen))):
        cure = "Only files can be searched, so write that into the config and check again."
        raise FileError(name, f"was not drawn as the config says: it differs in {listing(given)}. {cure}")
    return None


def _last_good_commit(verdict: Verdict) -> str:
    """Nights may pass until the evidence is in, so it is one from before the fall began."""
    starts = (move.since.time for move in verdict.moves if move.since and move.gates)
    began = min(starts, default=verdict.run.time)
    for night in reversed(verdict.baseline_nights):
        if night.time < began and night.verdict != "fail" and "commit" in night.setup:
            return night.setup["commit"]
    raise EvalkitError("no good night before this run says which commit it ran. Name one with --since REF.")


def _commit(repository: Repository, ref: str, whose: str) -> str:
    if commit := repository.commit_of(ref):
        return commit
    cure = "Run `git fetch --unshallow`." if repository.is_shallow else "Check the name, or fetch it."
    raise EvalkitError(f"{whose} '{one_line(ref, 80)}' is no commit of this clone. {cure}")
