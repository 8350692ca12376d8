"""Then and now: the replies and the set-up that a run is read beside."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from evalkit.analysis.comparisons import Comparison, Shortlist, Side
from evalkit.core.runs import Run, Setup
from evalkit.core.trials import Trial
from evalkit.gating.verdicts import Verdict
from evalkit.results.measures import Change
from evalkit.results.replies import alike, kept_replies, run_of_night
from evalkit.results.run_file import safe_name

_MOST_SENTENCES = 3000
_ORDER = ("fail", "error", None, "pass")


@dataclass(frozen=True)
class Replies:
    """One side of a case: the baseline's trials, this run's, or a model's."""

    label: str
    runs: tuple[Run, ...]
    sampled: bool = False
    """Whether only a sample was kept, in which nothing can be counted."""
    cases: frozenset[str] | None = None
    """The cases that were asked then as they are now; None for all."""
    follow_ups: bool = True

    def distinct(self, case: str, *, passes_first: bool = False) -> list[list[Trial]]:
        """The case's trials, grouped by reply: failures, errors and then passes, the commonest first."""
        trials = self._trials[case] if self.cases is None or case in self.cases else []
        sign = -1 if passes_first else 1
        return sorted(alike(trials), key=lambda same: sign * _ORDER.index(same[0].outcome))

    def counts(self, case: str) -> tuple[int, int]:
        """The case's passes, and its graded trials."""
        outcomes = [trial.outcome for same in self.distinct(case) for trial in same]
        return outcomes.count("pass"), outcomes.count("pass") + outcomes.count("fail")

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
    if isinstance(source, Verdict) and source.base:
        return [
            Replies(f"The base: {source.base.ref}", (source.base.run,)),
            Replies("The change", (source.run,)),
        ]
    if isinstance(source, Verdict):
        then = baseline_replies(source)
        return [then, Replies("Now: this run", (source.run,))] if then else sides_of(source.run)
    return [Replies(side.name, side.runs, follow_ups=False) for side in models_of(source)]


def pairs_of(source: Comparison | Shortlist) -> tuple[Comparison, ...]:
    return source.comparisons if isinstance(source, Shortlist) else (source,)


def models_of(source: Comparison | Shortlist) -> list[Side]:
    return [pairs_of(source)[0].a, *(pair.b for pair in pairs_of(source))]


def baseline_replies(verdict: Verdict) -> Replies | None:
    """Of the newest good night whose run file lies beside this one, or else of the sample that is kept."""
    run, history = verdict.run, verdict.history
    model = verdict.baseline_model or run.model
    usable = {night.identity: night for night in history.usable_nights(model, before=run.time)}
    good = [night for night in usable.values() if night.verdict != "fail"] or list(usable.values())
    whole = None
    if good and run.path:
        whole = run_of_night(run.path.with_name(f"{safe_name(good[-1].run)}.jsonl"), history)
    for then in (whole, None if whole else kept_replies(history, model, run.time)):
        if then and (night := usable.get((then.time, then.model, then.name))):
            counts = night.cases.aligned_to(run.tally)
            same = frozenset(c for c, asked in zip(counts.ids, counts.answered_by_case, strict=True) if asked)
            return Replies(f"Then: {then.name}, {then.time:%Y-%m-%d}", (then,), then is not whole, same)
    return None


def accepted_cases(verdict: Verdict) -> set[str]:
    """Those whose history was started afresh within the baseline's nights."""
    if verdict.base:
        return set(verdict.base.accepted)
    nights, lines = verdict.baseline_nights, verdict.history.acceptances
    recent = (one for one in lines if nights and nights[0].time < one.time <= verdict.run.time)
    return {case for one in recent if one.model == nights[0].model for case in one.cases}


def changes_of(source: Verdict | Comparison) -> list[Change]:
    """How the set-ups differ. Where both prompts or both sets of tools are at hand, each edit is a change."""
    if not {"prompt", "tools"} & {change.what for change in source.changes}:
        return list(source.changes)
    sides = sides_of(source)
    before, after = sides[0].runs[-1].setup, sides[-1].runs[-1].setup
    changes = []
    for change in source.changes:
        edits = []
        # Only a set-up with the very hash that the verdict names may stand for it.
        if before and after and before.summary().get(change.what) == change.before:
            edits = list(_edits(change.what, _lines(before, change.what), _lines(after, change.what)))
        changes += edits or [change]
    return changes


def _lines(setup: Setup, part: str) -> list[str]:
    if part == "prompt":
        return _sentences(setup.system or "")
    return [
        f"{tool.name}: {line}"
        for tool in setup.tools * (part == "tools")
        for line in (*_sentences(tool.description), json.dumps(tool.parameters, ensure_ascii=False))
    ]


def _sentences(text: str) -> list[str]:
    """A prompt's line is often a whole paragraph, in which one changed word would be hard to find."""
    return [sentence for sentence in re.split(r"(?<=[.!?]) |\n", text) if sentence.strip()]


def _edits(part: str, before: list[str], after: list[str]) -> Iterator[Change]:
    if max(len(before), len(after)) > _MOST_SENTENCES:
        return
    for action, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if action != "equal":
            old, new = "\n".join(before[start:end]), "\n".join(after[new_start:new_end])
            yield Change(what=f"{part} text", before=old or None, after=new or None)
