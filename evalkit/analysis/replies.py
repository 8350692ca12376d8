"""Then and now: the replies and the set-up that a run is read beside."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

from evalkit.analysis.comparisons import Comparison, Shortlist, Side
from evalkit.analysis.reviews import HistoryReview, Step
from evalkit.core.history import History, Night
from evalkit.core.moves import Change
from evalkit.core.panel import Panel
from evalkit.core.runs import Run, Setup
from evalkit.core.scores import Score
from evalkit.core.trials import Trial
from evalkit.gating.verdicts import Verdict
from evalkit.results.replies import alike, kept_replies, run_of_night
from evalkit.results.run_file import safe_name

_MOST_SENTENCES = 3000
_ORDER = ("fail", "error", None, "pass")


@dataclass(frozen=True)
class Replies:
    """One side of a case: a night's trials, the base's, this run's, or a model's."""

    label: str
    runs: tuple[Run, ...]
    scores: Mapping[str, Score] = field(default_factory=dict)
    """Those by which one reply is worse than another."""
    sampled: bool = False
    """Whether only a sample was kept, in which nothing can be counted."""
    cases: frozenset[str] | None = None
    """The cases that were asked then as they are now; None for all."""
    follow_ups: bool = True

    def trials(self, case: str) -> list[Trial]:
        return self._trials[case] if self.cases is None or case in self.cases else []

    def distinct(self, case: str, *, best_first: bool = False) -> list[list[Trial]]:
        """The case's trials as written, by reply: the worst first, and of equals the commonest."""
        written = [trial for trial in self.trials(case) if trial.wording is None]
        return sorted(alike(written), key=lambda same: self._merit(same[0]), reverse=best_first)

    def _merit(self, trial: Trial) -> tuple[int, list[float]]:
        known = [(trial.scores[name], score) for name, score in self.scores.items() if name in trial.scores]
        shares = [(value - score.worst) / (score.best - score.worst) for value, score in known]
        return _ORDER.index(trial.outcome), shares

    @cached_property
    def _trials(self) -> dict[str, list[Trial]]:
        trials = defaultdict(list)
        for trial in (trial for run in self.runs for trial in run.trials):
            if self.follow_ups or not trial.follow_up:
                trials[trial.case].append(trial)
        return trials


def sides_of(source: Run | Verdict | Comparison | Shortlist) -> list[Replies]:
    """The control comes first, where its trials are at hand."""
    if isinstance(source, Run):
        return [Replies("This run", (source,))]
    scores = scores_of(source)
    if not isinstance(source, Verdict):
        return [Replies(side.name, side.runs, scores, follow_ups=False) for side in models_of(source)]
    if base := source.base:
        return [
            Replies(f"The base: {base.ref}", (base.run,), scores),
            Replies("The change", (source.run,), scores),
        ]
    then = _replies_then(source)
    return [*filter(None, [then]), Replies("Now: this run" if then else "This run", (source.run,), scores)]


def scores_of(source: Verdict | Comparison | Shortlist) -> dict[str, Score]:
    """Each score with its range and direction. One that got worse comes first."""
    if isinstance(source, Verdict):
        results = sorted(source.scores.values(), key=lambda one: (one.verdict != "fail", not one.declared))
        return {one.name: one.score for one in results}
    gaps = [gap for pair in pairs_of(source) for gap in pair.scores.values()]
    gaps.sort(key=lambda gap: (gap.verdict != "worse", not gap.declared))
    return {gap.name: gap.measure.score for gap in gaps if gap.measure.score}


def pairs_of(source: Comparison | Shortlist) -> tuple[Comparison, ...]:
    return source.comparisons if isinstance(source, Shortlist) else (source,)


def models_of(source: Comparison | Shortlist) -> list[Side]:
    return [pairs_of(source)[0].a, *(pair.b for pair in pairs_of(source))]


def _replies_then(verdict: Verdict) -> Replies | None:
    """Of the newest good night that still has its run file, or of which a sample was kept."""
    run, history = verdict.run, verdict.history
    usable = history.usable_nights(verdict.baseline_model or run.model, before=run.time)
    good = [night for night in usable if night.verdict != "fail"] or usable
    folders = [Path(verdict.suite).parent, *([run.path.parent] if run.path else [])]
    for then, night in _saved_runs(history, good[::-1][: verdict.thresholds.window], folders):
        panel = Panel.of_nights(run.tally, [night])
        same = frozenset(panel.ids(panel.answered[0] > 0))
        label = f"Then: {then.name}, {then.time:%Y-%m-%d}"
        return Replies(label, (then,), sampled=not then.finished, cases=same)
    return None


def _saved_runs(
    history: History, nights: Iterable[Night], folders: list[Path]
) -> Iterator[tuple[Run, Night]]:
    """Each night's run: a file in one of the folders or under its `runs/`, or else the sample."""
    sample = None
    for night in nights:
        homes = (home for folder in folders for home in (folder, folder / "runs" / safe_name(night.model)))
        sample = sample or kept_replies(history, night.model, night.time)
        runs = [*(run_of_night(home / f"{safe_name(night.run)}.jsonl", history) for home in homes), sample]
        yield from ((run, night) for run in runs if run and (run.time, run.model, run.name) == night.identity)


def accepted_cases(verdict: Verdict) -> set[str]:
    """Those whose history was started afresh within the nights that the run is held against."""
    if verdict.base:
        return set(verdict.base.accepted)
    nights, lines = verdict.baseline_nights, verdict.history.acceptances
    recent = (one for one in lines if nights and nights[0].time < one.time <= verdict.run.time)
    return {case for one in recent if one.model == nights[0].model for case in one.cases}


def changes_of(source: Verdict | Comparison) -> list[Change]:
    """How the set-ups differ. Where both texts of a prompt, template or tool are known, each edit is one."""
    return _with_edits(source.changes, (side.runs[-1] for side in sides_of(source)))


def changes_on(review: HistoryReview, step: Step) -> list[Change]:
    """The same for the night of a step, where the project still has the run files or a sample."""
    history, is_text = (
        review.history,
        any(one.what in ("prompt", "template", "tools") for one in step.changes),
    )
    folders = [Path(), *history.path.parents[:2]] if history.path else []
    saved = _saved_runs(history, [step.previous, step.since] * is_text, folders)
    return _with_edits(step.changes, (run for run, _ in saved))


def _with_edits(changes: Iterable[Change], runs: Iterable[Run]) -> list[Change]:
    """A change names a text by its hash, and any set-up with that very hash can stand for it."""
    texts: dict[tuple[str, str | None], str] = {}
    for setup in (run.setup for run in runs if run.setup):
        hashes = setup.summary()
        for part, text in _texts(setup).items():
            texts |= {(part, None): "", (part, hashes.get(part)): text}
    told: list[Change] = []
    for change in changes:
        before, after = texts.get((change.what, change.before)), texts.get((change.what, change.after))
        told += [change] if before is None or after is None else _edits(f"{change.what} text", before, after)
    return told


def _texts(setup: Setup) -> dict[str, str]:
    tools = (
        f"{tool.name}: {line}"
        for tool in setup.tools
        for line in (*_sentences(tool.description), json.dumps(tool.parameters, ensure_ascii=False))
    )
    return {"prompt": setup.system or "", "template": setup.template or "", "tools": "\n".join(tools)}


def _sentences(text: str) -> list[str]:
    """A prompt's line is often a whole paragraph, in which one changed word would be hard to find."""
    return [sentence for sentence in re.split(r"(?<=[.!?]) |\n", text) if sentence.strip()]


def _edits(what: str, before: str, after: str) -> list[Change]:
    """A text that is very long, or in which only the spacing changed, is given whole."""
    old, new = _sentences(before), _sentences(after)
    edits = [(before, after)]
    if old != new and max(len(old), len(new)) <= _MOST_SENTENCES:
        steps = SequenceMatcher(None, old, new).get_opcodes()
        edits = [("\n".join(old[a:b]), "\n".join(new[c:d])) for step, a, b, c, d in steps if step != "equal"]
    return [Change(what=what, before=was or None, after=now or None) for was, now in edits]
