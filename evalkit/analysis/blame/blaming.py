"""`blame`: searches a change's edits, or the commits and then the guilty one's edits."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import count as numbers, takewhile
from pathlib import Path
from statistics import fmean

from pydantic_core import to_json

from evalkit.analysis.blame.edits import MOST_CANDIDATES, Edits
from evalkit.analysis.blame.falls import FIRST_LOOK, Ends, Fall
from evalkit.analysis.blame.options import SEARCH_CALLS, BlameOptions
from evalkit.analysis.blame.questions import Question, edited_paths, of_a_verdict, since_a_ref
from evalkit.analysis.blame.results import Blame, Candidate, Reason
from evalkit.analysis.blame.searching import Inquiry, Line, line_of_commits, line_of_edits
from evalkit.analysis.blame.undoing import undo_command
from evalkit.analysis.blame.variants import END_NAMES, Variants
from evalkit.core.cases import digest
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.moves import RATE
from evalkit.core.options import as_arguments, picked
from evalkit.core.plaintext import count
from evalkit.core.runs import Run
from evalkit.core.trials import Trial
from evalkit.core.user_code import forget_edited
from evalkit.gating.judging import explain
from evalkit.gating.options import GateOptions
from evalkit.gating.requests import Request
from evalkit.gating.verdicts import Verdict
from evalkit.results.loading import ConfigSource, HistorySource, RunSource, settle
from evalkit.results.repository import Repository
from evalkit.runner.drawing import RESUME, Drawing
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import plan_run
from evalkit.runner.wordings import can_reword

_WELL = 0.8
"""With no culprit, cases that went well this often in all are said not to fail today."""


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
    options, drawing = picked(BlameOptions, locals()), picked(RunOptions, locals())
    settled = settle(config, **settings)
    if run is None and since is None:
        raise EvalkitError("name the run that failed, or a commit that was good with --since REF.")
    forget_edited(settled.folders)
    planned = plan_run(settled, drawing)
    if not (settled.file and (repository := Repository.around(settled.folder))):
        raise EvalkitError(
            "blame builds earlier versions from git, so the config must be a file in a repository."
        )
    if run is None:
        verdict, question = None, since_a_ref(since or "", planned, settled, repository)
    else:
        verdict = run if isinstance(run, Verdict) else explain(run, config=settled, history=history)
        question = of_a_verdict(verdict, since, planned, settled, repository)
    job = _Job(question, verdict.run if verdict else None, settled, repository)
    limit = max_calls or SEARCH_CALLS + 2 * FIRST_LOOK * len(question.run.cases) * bool(question.measures)
    found = job.answer(replace(drawing, advice=f"{RESUME}."), limit)
    request = (
        verdict.request
        if isinstance(run, Verdict) and verdict
        else Request.as_given(settled, GateOptions(history=history))
    )
    again = [
        *([str(verdict.run.path or "RUN")] if verdict else []),
        *as_arguments(replace(options, max_calls=max_calls if found.outage else 2 * limit)),
        *as_arguments(replace(drawing, resume=True)),
        *request.arguments(
            "judging", "limits", "agent", without=("record", "method", "baseline_model", "base", "trials")
        ),
    ]
    found = replace(found, resume=shlex.join(["evalkit", "blame", *again]))
    if found.path:
        found.path.write_bytes(to_json(found))
    return found


class _Job:
    def __init__(
        self, question: Question, failed: Run | None, config: Config, repository: Repository
    ) -> None:
        self.question, self.failed, self.config, self.repository = question, failed, config, repository

    def answer(self, options: RunOptions, limit: int) -> Blame:
        question, folder = self.question, self._folder(resume=options.resume)
        header = replace(question.run, name=f"blame-{folder.name}", trials=(), path=None)
        with Drawing(header, self.config, options) as drawing:
            self.scrubber = drawing.scrubber
            line = self._first_line()
            size = len(line.candidates)
            searched = f"{count(size, 'edit' if line.edits else 'commit')} since {question.old[:8]}"
            blank = partial(
                Blame, searched=searched, model=question.model or header.model, scripted=header.scripted
            )
            if not size:
                return blank(verdict="none", confidence=1.0, calls=0, reason="unchanged")
            folder.mkdir(parents=True, exist_ok=True)
            (folder.parent / ".gitignore").write_text("*\n")
            ends = line.source(()), line.source(range(size))
            variants = Variants(
                drawing, folder, ends, limit=limit, model=question.model, failures=question.run.trials
            )
            fall = self._fall(variants)
            first, within = self._search(line, fall, variants) if fall else (None, {})
        stopped: Reason | None = "outage" if variants.outage else None if variants.calls_left() else "limit"
        blank = partial(
            blank,
            calls=variants.calls,
            passed_over=variants.passed_over,
            outage=variants.outage,
            path=folder / "blame.json",
        )
        if first is None:
            return blank(
                verdict="unsure" if stopped else "none", confidence=None, reason=stopped or "nothing-fell"
            )
        inquiries, finding = [first, *within.values()], first.finding
        culprits = _narrowed(first, within)
        unsettled = next((one for one in inquiries if not one.finding.settled), None)
        explained = {case for one in culprits for case in one.cases}
        return blank(
            verdict="found" if culprits else "none" if finding.settled else "unsure",
            confidence=min(
                (one.confidence for one in culprits),
                default=finding.nobody if finding.settled else max(finding.suspects.values()),
            ),
            culprits=culprits,
            suspects=tuple(unsettled.suspects if unsettled else ()),
            reason=stopped if unsettled else _why_nobody(first, explained),
            undo=self._undo(first, within, folder) if culprits else None,
            measure=first.fall.measure,
            cases=first.fall.cases,
            borderline=tuple(first.fall.cases[case] for case in finding.borderline),
            edits=tuple(edit for one in inquiries if one.line.edits for edit in one.line.candidates),
            tried=tuple(row for one in inquiries for row in one.tried),
        )

    def _folder(self, *, resume: bool) -> Path:
        """A new one for each search. A variant's file is named by its source, so no edit makes it stale."""
        question, run = self.question, self.question.run
        failed = self.failed and self.failed.name
        key = digest(
            [question.old, question.model, failed, run.graded_by, [asdict(case) for case in run.cases]]
        )
        folders = (self.config.folder / "runs" / "blame" / f"{key}-{number}" for number in numbers(1))
        earlier = list(takewhile(Path.exists, folders))
        if resume and not earlier:
            raise EvalkitError(
                "no search of these cases from this commit is saved. Drop --resume to start one."
            )
        return self.config.folder / "runs" / "blame" / f"{key}-{len(earlier) + (not resume)}"

    def _edits(self, old: str, new: str | None) -> Edits:
        return Edits(
            self.repository, old, new, edited_paths(self.repository, self.config, old, new, self.failed)
        )

    def _first_line(self) -> Line:
        question = self.question
        if not question.by_commit:
            return line_of_edits(self._edits(question.old, None), None, self.repository, self.scrubber)
        rest = self._edits(question.new, None) if question.uncommitted else None
        last = rest.source(range(len(rest.all))) if rest and rest.all else None
        return line_of_commits(self.repository, question.old, question.new, last)

    def _fall(self, variants: Variants) -> Fall | None:
        run = self.question.run
        if not self.question.measures:
            return Fall(RATE, tuple(case.id for case in run.cases))

        def draw(end: int, ids: list[str]) -> list[Trial]:
            return variants.draw(variants.ends[end], END_NAMES[end], [(case, False) for case in ids]) or []

        return Ends(draw, run.cases, run.price).clearest(self.question.measures, self.question.budgets)

    def _search(self, line: Line, fall: Fall, variants: Variants) -> tuple[Inquiry, dict[int, Inquiry]]:
        """The search of the line, and that of each guilty commit's edits, by the commit's place."""
        # A wording changes a cost, and under `strict` a borderline case fails the run too.
        heeds_wordings = (fall.measure == RATE or fall.measure.score) and not self.config.strict
        rewordable = {
            case.id for case in self.question.run.cases if heeds_wordings and can_reword(case, self.config)
        }
        first, within = Inquiry(line, fall, variants), {}
        first.run(rewordable)
        for place, commit in first.culprits.items():
            if line.edits or commit.inseparable:
                continue
            edits = self._edits(line.source(range(place)).commit, commit.commit)
            if 0 < len(edits.all) <= MOST_CANDIDATES:
                inner = line_of_edits(edits, commit, self.repository, self.scrubber)
                within[place] = Inquiry(inner, replace(fall, cases=commit.cases), variants)
                within[place].run(rewordable, known=commit)
        return first, within

    def _undo(self, first: Inquiry, within: dict[int, Inquiry], folder: Path) -> str | None:
        places = sorted(first.culprits, reverse=True)
        searches = [first] if first.line.edits else [within.get(place) for place in places]
        patches = [
            one.line.edits.diff(one.culprits, undoing=True) if one and one.line.edits else ""
            for one in searches
        ]
        commits = [first.line.candidates[place].commit or "" for place in places]
        return undo_command(self.repository, patches, commits, folder / "undo.patch", self.scrubber)


def _narrowed(first: Inquiry, within: dict[int, Inquiry]) -> tuple[Candidate, ...]:
    """Each guilty commit gives way to its guilty edits, where those were found."""
    named: list[Candidate] = []
    for place, commit in first.culprits.items():
        edits = within[place].culprits.values() if place in within else ()
        named += [replace(edit, confidence=edit.confidence * commit.confidence) for edit in edits] or [commit]
    return tuple(named)


def _why_nobody(inquiry: Inquiry, explained: set[str]) -> Reason | None:
    fall = inquiry.fall
    steady = set(fall.cases) - explained - {fall.cases[case] for case in inquiry.finding.borderline}
    if not steady:
        return "borderline" if inquiry.finding.borderline else None
    went_well = [fall.went_well(trial) for _, trial in inquiry.drawn if trial.case in steady]
    return "well-today" if fmean(went_well or [1]) >= _WELL else "outside"
