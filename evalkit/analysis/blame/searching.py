"""Puts commits, and then a commit's edits, to the one search, and names what it finds."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import isnan
from pathlib import Path
from statistics import fmean

from evalkit.analysis.blame.edits import MOST_CANDIDATES, Edits
from evalkit.analysis.blame.falls import Fall
from evalkit.analysis.blame.questions import Question
from evalkit.analysis.blame.results import Candidate, Reason, Tried
from evalkit.analysis.blame.variants import Variants
from evalkit.core.errors import EvalkitError
from evalkit.core.plaintext import clip
from evalkit.core.secrets import Scrubber
from evalkit.core.trials import Trial
from evalkit.estimates.blame.search import Ask, Culprit, Finding, Search
from evalkit.estimates.blame.stories import Variant
from evalkit.runner.changes import is_env_file
from evalkit.runner.trees import Source

_NO_COMMIT = Candidate(label="")
_LEAST_SUSPECT = 0.02
_WELL = 0.8
"""With no culprit, cases that went well this often in all are said not to fail today."""


@dataclass(frozen=True)
class Line:
    """Candidates in their order, and how to build and to name the variant that has some of them."""

    name: str
    candidates: list[Candidate]
    source: Callable[[Collection[int]], Source]
    variant: Callable[[Variant], str]
    edits: Edits | None = None
    """None for commits."""

    def __post_init__(self) -> None:
        if len(self.candidates) > MOST_CANDIDATES:
            what, cure = (
                ("changed files", "Search its commits with") if self.edits else ("commits", "Give a later")
            )
            raise EvalkitError(f"there are over {MOST_CANDIDATES} {what} to search. {cure} --since REF.")


def line_of_commits(question: Question) -> Line:
    """The first-parent line, with what is not committed as its last step."""
    repository, old = question.repository, question.old
    new = question.new or repository.commit_of("HEAD") or old
    listed = repository.git("rev-list", "--first-parent", "--reverse", "--format=%s", f"{old}..{new}", "--")
    found = (entry.partition("\n") for entry in re.split(r"^commit (?=\w{40})", listed, flags=re.M)[1:])
    subjects = {sha: said.strip() for sha, _, said in found}
    commits = [
        Candidate(label=f"{sha[:8]} {said}", commit=sha, subject=said) for sha, said in subjects.items()
    ]
    sources = [Source(sha) for sha in (old, *subjects)]
    if question.new is None and (rest := question.edits(new, None)).all:
        commits.append(Candidate(label="the uncommitted edits"))
        sources.append(rest.source(range(len(rest.all))))
    names = [f"{old[:8]} (the old end)", *(clip(one.label, 70) for one in commits)]
    return Line("commits", commits, lambda some: sources[len(some)], lambda some: names[len(some)])


def line_of_edits(edits: Edits, scrubber: Scrubber, within: Candidate = _NO_COMMIT) -> Line:
    def described(number: int, file: str) -> Candidate:
        diff = "" if is_env_file(Path(file)) else scrubber.text(edits.diff([number]))
        return replace(
            within, label=edits.label(number), file=file, diff=diff or None, cases=(), confidence=0
        )

    def name(applied: Variant) -> str:
        rest = set(range(len(edits.all))) - applied
        if not (applied and rest):
            return "every edit" if applied else "no edit"
        return min(f"only {_numbers(applied)}", f"all but {_numbers(rest)}", key=len)

    candidates = [described(number, edit.file) for number, edit in enumerate(edits.all)]
    return Line(
        f"edits of {within.label}" if within.commit else "edits", candidates, edits.source, name, edits
    )


def _numbers(edits: Collection[int]) -> str:
    """`edits 1-3, 5`."""
    runs = (
        [one + 1 for _, one in run] for _, run in groupby(enumerate(sorted(edits)), lambda at: at[1] - at[0])
    )
    spans = (f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"edit{'s' * (len(edits) > 1)} {', '.join(spans)}"


@dataclass
class Inquiry:
    """One search of one line."""

    line: Line
    fall: Fall
    variants: Variants
    finding: Finding = field(default_factory=Finding)
    drawn: list[tuple[Variant, Trial]] = field(default_factory=list)

    def run(self, rewordable: Collection[str], *, is_guilty: bool = False) -> None:
        """`is_guilty` says that these are a guilty commit's edits. An only one then needs no trial."""
        if is_guilty and len(self.line.candidates) == 1:
            cases = frozenset(range(len(self.fall.cases)))
            only = Culprit(candidates=frozenset([0]), cases=cases, confidence=1.0, together=False)
            self.finding = Finding(culprits=[only], settled=True)
            return
        self.finding = Search(
            len(self.line.candidates),
            [case in rewordable for case in self.fall.cases],
            self._draw,
            any_subset=self.line.edits is not None,
            calls_left=self.variants.calls_left,
        ).run()

    def _draw(self, variant: Variant, asks: Sequence[Ask]) -> list[tuple[Ask, bool]] | None:
        line, fall = self.line, self.fall
        wanted = [(fall.cases[case], reworded) for case, reworded in asks]
        if (trials := self.variants.draw(line.source(variant), line.variant(variant), wanted)) is None:
            self.drawn = [one for one in self.drawn if one[0] != variant]
            return None
        trials = [trial for trial in trials if not isnan(fall.value(trial))]
        self.drawn += [(variant, trial) for trial in trials]
        return [
            ((fall.cases.index(one.case), one.wording is not None), fall.went_well(one)) for one in trials
        ]

    @property
    def culprits(self) -> dict[int, Candidate]:
        """By their places in the line."""
        candidates, named = self.line.candidates, dict[int, Candidate]()
        for found in self.finding.culprits:
            labels = tuple(candidates[place].label for place in sorted(found.candidates))
            for place in sorted(found.candidates):
                earlier = named.get(place, candidates[place]).cases
                named[place] = replace(
                    candidates[place],
                    confidence=found.confidence,
                    cases=(*earlier, *(self.fall.cases[case] for case in sorted(found.cases))),
                    together=found.together,
                    inseparable=labels if labels[1:] else (),
                )
        return named

    @property
    def undoing(self) -> str:
        """The patch that takes the guilty edits out, if there is one."""
        return self.line.edits.diff(self.culprits, undoing=True) if self.line.edits else ""

    @property
    def why_nobody(self) -> Reason | None:
        """Why a settled search has found no culprit. None if it has."""
        if self.finding.culprits:
            return None
        steady = set(self.fall.cases) - {self.fall.cases[case] for case in self.finding.borderline}
        if not steady:
            return "borderline"
        went_well = [self.fall.went_well(trial) for _, trial in self.drawn if trial.case in steady]
        return "well-today" if fmean(went_well or [1]) >= _WELL else "outside"

    @property
    def suspects(self) -> list[Candidate]:
        chances = {} if self.finding.settled else self.finding.suspects
        least = min(_LEAST_SUSPECT, max(chances.values(), default=0) / 2)
        likeliest = sorted(
            (place for place in chances if chances[place] >= least), key=lambda at: -chances[at]
        )
        return [replace(self.line.candidates[place], confidence=chances[place]) for place in likeliest]

    @property
    def tried(self) -> list[Tried]:
        culprits, rows = self.culprits, []
        for variant, trial in self.drawn:
            own = {place: one for place, one in culprits.items() if trial.case in one.cases}
            has = {place in variant for place in own}
            rows.append(
                Tried(
                    search=self.line.name,
                    variant=self.line.variant(variant),
                    place=len(variant),
                    guilty=all(has) if len(has) == 1 or any(one.together for one in own.values()) else None,
                    value=self.fall.value(trial),
                    trial=trial,
                )
            )
        return rows
