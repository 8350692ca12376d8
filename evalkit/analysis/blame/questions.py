"""Settles what `blame` is asked: between which two versions, and on which cases. It makes no call."""

from dataclasses import dataclass, replace

from evalkit.analysis.blame.falls import MOST_CASES, fallen_in, spread
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.measurements import declared_for
from evalkit.core.moves import RATE, Measure
from evalkit.core.plaintext import listing, one_line
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict
from evalkit.results.replies import replies_folder
from evalkit.results.repository import GitError, Repository
from evalkit.runner.changes import changed_files, changed_since
from evalkit.runner.resuming import differences

_SINCE = "`evalkit blame --since REF --case ID`"
_MOST_LOOKED_AT = 40
"""The cases of a failed run in which a fall of a score or a cost is looked for."""


@dataclass(frozen=True, kw_only=True)
class Question:
    run: Run
    """The cases to draw and their graders, with the failed run's trials if there is one."""
    old: str
    new: str
    uncommitted: bool
    """Whether the new end is the working tree, which is then at `new`."""
    by_commit: bool
    measures: tuple[Measure, ...]
    """Those to look for a fall in, at both ends. Empty if the outcome is known to have fallen."""
    budgets: dict[str, float]
    model: str | None
    """One for every variant, where the search is not to find an edit to `model`."""


def since_a_ref(ref: str, planned: Run, config: Config, repository: Repository) -> Question:
    scores = (Measure(name, score) for name, score in declared_for(planned, config.scores).items())
    measures = (RATE, *scores, *map(Measure, config.budgets))
    is_told = planned.chosen and len(planned.cases) <= MOST_CASES and measures == (RATE,)
    return Question(
        run=planned,
        old=_fork_point(repository, ref, "HEAD", f"--since '{one_line(ref, 80)}'"),
        new=repository.commit_of("HEAD") or "",
        uncommitted=True,
        by_commit=True,
        measures=() if is_told else measures,
        budgets={str(name): budget for name, budget in config.budgets.items()},
        model=config.model if "model" in config.given else None,
    )


def of_a_verdict(
    verdict: Verdict, since: str | None, planned: Run, config: Config, repository: Repository
) -> Question:
    """`planned` is a new run's header, with any choice of cases that was made."""
    run, name = verdict.run, verdict.run.path or verdict.run.name
    if verdict.verdict != "fail":
        word = "passed" if verdict.verdict == "pass" else "is inconclusive"
        raise FileError(
            name, f"{word}, so there is no fall to explain. To follow a case anyway, use {_SINCE}."
        )
    if not (run.setup and run.setup.commit):
        raise FileError(name, f"does not say which commit it ran. Use {_SINCE}.")
    # A night's commit can be built again, whatever has been committed since.
    uncommitted = bool(run.base) or not (run.setup.clean or run.setup.edits is None)
    if uncommitted and (edited := changed_since(run, config)):
        raise FileError(
            name,
            f"ran other files than the tree now has ({listing(edited, most=4)}). "
            "Check again, and blame the new run.",
        )
    if run.base and (given := differences(run, replace(planned, filter=run.filter, chosen=run.chosen))):
        cure = "Only files can be searched, so write that into the config and check again."
        raise FileError(name, f"was not drawn as the config says: it differs in {listing(given)}. {cure}")
    new = _commit(
        repository, "HEAD" if uncommitted else run.setup.commit, f"the run's commit {run.setup.commit}"
    )
    if since is None and run.base:
        old = _commit(repository, run.base.setup.commit or "", f"the base '{one_line(run.base.ref, 80)}'")
    else:
        ref = _last_good_commit(verdict) if since is None else since
        old = _fork_point(repository, ref, new, f"'{one_line(ref, 80)}', where the search begins,")
    measure, ids = fallen_in(verdict)
    cases = planned.cases if planned.filter else run.cases
    allowed = dict.fromkeys(case.id for case in cases)
    ids = [case for case in ids if case in allowed] or list(allowed)
    followed = spread(ids, cases, MOST_CASES if measure == RATE else _MOST_LOOKED_AT)
    return Question(
        run=replace(
            planned,
            cases=tuple(case for case in cases if case.id in followed),
            trials=run.trials,
            time=run.time,
        ),
        old=old,
        new=new,
        uncommitted=uncommitted,
        by_commit=since is not None or not run.base,
        measures=() if measure == RATE else (measure,),
        budgets={},
        model=None if run.base else run.model,
    )


def _last_good_commit(verdict: Verdict) -> str:
    for night in reversed(verdict.baseline_nights):
        if night.verdict != "fail" and "commit" in night.setup:
            return night.setup["commit"]
    raise EvalkitError(
        "no good night before this run says which commit it ran. Name a good one with --since REF."
    )


def _commit(repository: Repository, ref: str, named: str) -> str:
    if commit := repository.commit_of(ref):
        return commit
    cure = (
        "Run `git fetch --unshallow`, or set `fetch-depth: 0` in CI."
        if repository.is_shallow
        else "Check the name, or fetch it."
    )
    raise EvalkitError(f"{named} is no commit of this clone. {cure}")


def _fork_point(repository: Repository, ref: str, new: str, named: str) -> str:
    commit = _commit(repository, ref, named)
    try:
        return repository.git("merge-base", commit, new)
    except GitError:
        raise EvalkitError(
            f"{named} shares no commit with this branch. Fetch all its commits, or name another."
        ) from None


def edited_paths(
    repository: Repository, config: Config, old: str, new: str | None, then: Run | None
) -> list[str]:
    """The files that differ between two commits, or from the working tree, and could change the agent.

    Every variant gets the same cases. An untracked file that came after the run `then` had no part in it.
    """
    if new:
        paths = repository.diff("--name-only", "-z", old, new, "--").split("\0")[:-1]
    else:
        known = then.setup.edits if then and then.setup else None
        later = set(repository.untracked()) - known.keys() if known is not None else set()
        paths = [path for path in changed_files(config, old) if path not in later]
    idle = [path.resolve() for path in (config.cases, config.history, replies_folder(config.history))]
    return [path for path in paths if not any(map((repository.root / path).is_relative_to, idle))]
