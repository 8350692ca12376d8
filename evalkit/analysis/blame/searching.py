"""Puts commits, and then a commit's edits, to the one search, and names what it finds."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from evalkit.analysis.blame.edits import MOST_CANDIDATES, Edits
from evalkit.analysis.blame.falls import Fall
from evalkit.analysis.blame.questions import Question
from evalkit.analysis.blame.results import Candidate, Tried
from evalkit.analysis.blame.variants import Variants
from evalkit.core.errors import EvalkitError
from evalkit.core.plaintext import clip
from evalkit.core.secrets import Scrubber
from evalkit.core.trials import Trial
from evalkit.estimates.blame.search import Ask, Search
from evalkit.estimates.blame.stories import Variant
from evalkit.runner.changes import is_env_file
from evalkit.runner.trees import Source

_NO_COMMIT = Candidate(label="")
_LEAST_SUSPECT = 0.02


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
        how, some = min((("only", applied), ("all but", rest)), key=lambda one: len(_numbers(one[1])))
        return f"{how} {_numbers(some)}" + f" at {edits.label(min(some))}" * (len(some) == 1)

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


class Inquiry:
    """One search of one line, which is made at once."""

    def __init__(self, line: Line, fall: Fall, variants: Variants, rewordable: Collection[str]) -> None:
        self.line, self._fall, self._variants = line, fall, variants
        self._drawn: dict[Variant, list[Trial]] = {}
        self.finding = Search(
            len(line.candidates),
            [case in rewordable for case in fall.cases],
            self._draw,
            any_subset=line.edits is not None,
            calls_left=variants.calls_left,
        ).run()
        self.culprits: dict[int, Candidate] = {}
        """By their places in the line."""
        for found in self.finding.culprits:
            labels = tuple(line.candidates[place].label for place in sorted(found.candidates))
            for place in sorted(found.candidates):
                known = self.culprits.get(place, line.candidates[place])
                self.culprits[place] = replace(
                    known,
                    confidence=known.confidence or found.confidence,
                    cases=(*known.cases, *(fall.cases[case] for case in found.cases)),
                    together=found.together,
                    inseparable=labels if labels[1:] else (),
                )

    def _draw(self, variant: Variant, asks: Sequence[Ask]) -> list[tuple[Ask, bool | None]] | None:
        line, fall = self.line, self._fall
        wanted = [(fall.cases[case], reworded) for case, reworded in asks]
        earlier = self._drawn.pop(variant, [])
        if (trials := self._variants.draw(line.source(variant), line.variant(variant), wanted)) is None:
            return None
        self._drawn[variant] = earlier + [one for one in trials if fall.went_well(one) is not None]
        return [((fall.cases.index(t.case), t.wording is not None), fall.went_well(t)) for t in trials]

    @property
    def suspects(self) -> list[Candidate]:
        chances = self.finding.suspects
        least = min(_LEAST_SUSPECT, max(chances.values(), default=0) / 2)
        likeliest = sorted((at for at in chances if chances[at] >= least), key=lambda at: -chances[at])
        return [replace(self.line.candidates[at], confidence=chances[at]) for at in likeliest]

    @property
    def tried(self) -> Iterator[Tried]:
        """From the old end to the new."""
        for variant in sorted(self._drawn, key=lambda variant: (len(variant), sorted(variant))):
            for trial in self._drawn[variant]:
                own = {place: one for place, one in self.culprits.items() if trial.case in one.cases}
                has = {place in variant for place in own}
                yield Tried(
                    search=self.line.name,
                    variant=self.line.variant(variant),
                    guilty=all(has) if len(has) == 1 or any(one.together for one in own.values()) else None,
                    value=self._fall.value(trial),
                    trial=trial,
                )
