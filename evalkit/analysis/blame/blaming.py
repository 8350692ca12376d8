"""`blame`: searches a change's edits, or the commits and then the guilty one's edits."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import get_args

from pydantic_core import to_json

from evalkit.analysis.blame.edits import MOST_CANDIDATES
from evalkit.analysis.blame.ends import check_ends
from evalkit.analysis.blame.falls import Fall, fall_in
from evalkit.analysis.blame.questions import Question, of_a_verdict, since_a_ref
from evalkit.analysis.blame.results import Blame, Candidate
from evalkit.analysis.blame.searching import Inquiry, Line, line_of_commits, line_of_edits
from evalkit.analysis.blame.undoing import undo_command
from evalkit.analysis.blame.variants import Variants
from evalkit.core.cases import digest
from evalkit.core.errors import EvalkitError
from evalkit.core.history import History
from evalkit.core.moves import RATE
from evalkit.core.options import as_arguments
from evalkit.core.plaintext import count
from evalkit.core.user_code import forget_edited
from evalkit.estimates.blame.search import Clearing
from evalkit.gating.commands import Commands
from evalkit.gating.judging import explain
from evalkit.gating.options import GateOptions
from evalkit.gating.requests import Request
from evalkit.gating.verdicts import Verdict
from evalkit.results.loading import ConfigSource, HistorySource, RunSource, settle
from evalkit.results.repository import Repository
from evalkit.runner.drawing import Drawing
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import plan_run
from evalkit.runner.wordings import can_reword

SEARCH_CALLS = 500
_CHECK_CALLS = 6
"""Are added to the limit for each case, where the ends have to be checked first."""


def blame(
    run: Verdict | RunSource | None = None,
    *,
    since: str | None = None,
    filter: str | Sequence[str] | None = None,
    case: str | Sequence[str] | None = None,
    failed: RunSource | Sequence[RunSource] | None = None,
    max_calls: int | None = None,
    resume: bool = False,
    progress: bool = True,
    config: ConfigSource = None,
    history: HistorySource = None,
    **settings: object,
) -> Blame:
    """Name the edit or the commit that made some cases fall. The working tree and `.git` are only read.

    Args:
        run: A failed verdict, or its run. After `check --base` the change's edits are searched, and
            otherwise the commits since the last good night.
        since: Search the commits after this git ref. With no `run`, it first finds what fell.
        filter, case, failed: Follow only these cases, chosen as for `run`.
        max_calls: Answer `unsure` after this many, those before a resume included.
        resume: Use the trials that the last such search saved, before drawing any.
        config, history, **settings: As for `check`.

    Raises:
        EvalkitError: The run did not fail, the tree has changed since it ran, or an end cannot be run.
    """
    if run is None and since is None:
        raise EvalkitError("name the run that failed, or a commit that was good with --since REF.")
    if max_calls is not None and max_calls < 1:
        raise EvalkitError(f"--max-calls is {max_calls}. Give 1 or more.")
    options = RunOptions(filter=filter, case=case, failed=failed, resume=resume, progress=progress)
    settled = settle(config, **settings)
    forget_edited(settled.folders)
    planned = plan_run(settled, options)
    if not (settled.file and (repository := Repository.around(settled.folder))):
        raise EvalkitError("blame builds other versions from git. Keep the config file in a repository.")
    if run is None:
        commands = Commands(replace(planned, path=None), History(), Request.as_given(settled, GateOptions()))
        question = since_a_ref(since or "", planned, settled, repository)
    else:
        verdict = run if isinstance(run, Verdict) else explain(run, config=settled, history=history)
        commands, question = verdict.commands, of_a_verdict(verdict, since, planned, settled, repository)
    usual = SEARCH_CALLS + _CHECK_CALLS * len(question.run.cases) * (not question.fall)
    limit = max_calls or usual
    again = [*(["--since", since] if since else []), *as_arguments(replace(options, resume=True))]
    found = _answer(question, replace(options, advice=f"To go on, run {commands.blame(*again)}."), limit)
    higher = limit if found.outage else max(2 * limit, usual)
    found = replace(found, resume=commands.blame(*again, "--max-calls", str(higher)) or "")
    if found.path:
        found.path.write_bytes(to_json(found))
    return found


def _answer(question: Question, options: RunOptions, limit: int) -> Blame:
    folder = _folder(question, resume=options.resume)
    header = replace(question.run, name=f"blame-{folder.name}", path=None)
    with Drawing(header, question.config, options) as drawing:
        if question.by_commit:
            line = line_of_commits(question)
        else:
            line = line_of_edits(question.edits(question.old, None), drawing.scrubber)
        size = len(line.candidates)
        searched = f"{count(size, 'edit' if line.edits else 'commit')} since {question.old[:8]}"
        found = Blame(searched=searched, model=question.model or header.model, scripted=header.scripted)
        if not size:
            return replace(found, confidence=1.0, reason="unchanged")
        folder.mkdir(parents=True, exist_ok=True)
        (folder.parent / ".gitignore").write_text("*\n")
        ends = {"old": line.source(()), "new": line.source(range(size))}
        variants = Variants(drawing, folder, ends, question, limit)
        if fall := question.fall or _what_fell(question, variants):
            found = _searched(found, question, line, fall, variants)
        else:
            stop = variants.stop
            found = replace(found, verdict="unsure" if stop else "none", reason=stop or "nothing-fell")
    return replace(
        found,
        calls=variants.calls,
        passed_over=variants.passed_over,
        outage=variants.outage,
        path=folder / "blame.json",
    )


def _folder(question: Question, *, resume: bool) -> Path:
    """A new one for each search. A variant's file is named by its source, so no edit makes it stale."""
    run, failed = question.run, question.failed.name if question.failed else None
    key = digest([question.old, question.model, failed, run.graded_by, list(map(asdict, run.cases))])
    home = question.config.folder / "runs" / "blame"
    newest = max((int(path.name.partition("-")[2]) for path in home.glob(f"{key}-*")), default=0)
    if resume and not newest:
        raise EvalkitError("no search of these cases from this commit is saved. Drop --resume to start one.")
    return home / f"{key}-{newest + (not resume)}"


def _what_fell(question: Question, variants: Variants) -> Fall | None:
    verdict = check_ends(question, variants)
    if variants.stop:
        return None
    if verdict.has_fallen:
        return fall_in(verdict, question.run.cases)
    if verdict.verdict == "inconclusive" and not question.selection:  # something may yet have fallen
        raise EvalkitError(
            f"cannot tell what fell: {verdict.grounds[0].headline}. {verdict.grounds[0].cause} "
            "To follow some cases anyway, name them with --case."
        )
    return question.selection


def _searched(found: Blame, question: Question, line: Line, fall: Fall, variants: Variants) -> Blame:
    """Search the line, and then the edits of each guilty commit."""
    config = question.config
    # A wording changes a cost, and under `strict` a borderline case fails the run too.
    reworded = (fall.measure == RATE or fall.measure.score) and not config.strict
    rewordable = {case.id for case in question.run.cases if reworded and can_reword(case, config)}
    first = Inquiry(line, fall, variants, rewordable)
    inquiries, culprits = [first], list[Candidate]()
    patches = [line.edits.diff(first.culprits, undoing=True)] if line.edits else []
    for place, culprit in first.culprits.items():
        guilty = dict[int, Candidate]()
        if not line.edits:
            edits = question.edits(line.source(range(place)).commit, culprit.commit)
            if 0 < len(edits.all) <= MOST_CANDIDATES and not culprit.inseparable:
                inner = line_of_edits(edits, variants.scrubber, culprit)
                if len(edits.all) == 1:  # it needs no trial
                    guilty = {0: replace(inner.candidates[0], cases=culprit.cases, confidence=1)}
                else:
                    inquiries.append(Inquiry(inner, replace(fall, cases=culprit.cases), variants, rewordable))
                    guilty = inquiries[-1].culprits
            patches.insert(0, edits.diff(guilty, undoing=True))
        narrowed = [replace(one, confidence=one.confidence * culprit.confidence) for one in guilty.values()]
        culprits += narrowed or [culprit]
    suspects = tuple(suspect for one in inquiries for suspect in one.suspects)
    cleared = {fall.cases[case]: why for case, why in first.finding.cleared.items()}
    # Where the cases differ, the reason that most needs looking into is given.
    why = next((why for why in get_args(Clearing) if why in cleared.values() and not culprits), None)
    otherwise = suspects[0].confidence if suspects else first.finding.nobody
    commits = dict.fromkeys(one.commit or "" for one in reversed(culprits))
    return replace(
        found,
        verdict="found" if culprits else "unsure" if suspects else "none",
        confidence=min((one.confidence for one in culprits), default=otherwise),
        culprits=tuple(culprits),
        suspects=suspects,
        reason=variants.stop if suspects else why,
        undo=undo_command(question.repository, patches, commits, variants) if culprits else None,
        measure=fall.measure,
        cases=fall.cases,
        borderline=tuple(case for case in cleared if cleared[case] == "borderline"),
        edits=tuple(edit for one in inquiries if one.line.edits for edit in one.line.candidates),
        tried=tuple(row for one in inquiries for row in one.tried),
    )
