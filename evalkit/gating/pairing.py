"""Puts a run's trials and its base's to the paired test. It loads numpy, so import it only to use it."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from evalkit.core.runs import Run
from evalkit.core.scores import Score
from evalkit.core.trials import Trial
from evalkit.estimates.paired import Draws, PairedTest, Shuffled, compare_finished
from evalkit.gating.baseline import Baseline
from evalkit.runner.base_drawing import BASE, CHANGE
from evalkit.runner.ledger import Draw

Entry = tuple[Trial | None, Trial | None]
"""The change's trial and the base's, of one case and index."""


@dataclass(frozen=True, slots=True)
class Columns:
    """Reads trials as the numbers that the test takes."""

    run: Run
    scores: Mapping[str, Score]
    outcomes: bool = True

    @property
    def kinds(self) -> list[str]:
        return [case.kind for case in self.run.cases]

    def score_in(self, column: int) -> str | None:
        return [None, *self.scores][column]

    def draws(self, entries: Sequence[Entry]) -> Draws:
        row_of = {case.id: row for row, case in enumerate(self.run.cases)}
        shape = len(entries), 1 + len(self.scores)
        return Draws(
            rows=np.array([row_of[_either(entry).case] for entry in entries], dtype=np.int64),
            paired=np.array([None not in entry for entry in entries], dtype=bool),
            change=np.array([self._values(entry[CHANGE]) for entry in entries], dtype=float).reshape(shape),
            base=np.array([self._values(entry[BASE]) for entry in entries], dtype=float).reshape(shape),
        )

    def _values(self, trial: Trial | None) -> list[float | None]:
        if trial is None or trial.outcome == "error":
            return [None] * (1 + len(self.scores))
        # A trial with scores alone counts as a pass, so that a crash on the other side is seen.
        values = [float(trial.outcome != "fail") if self.outcomes else None]
        for name, score in self.scores.items():
            value = trial.scores.get(name, np.nan)
            values.append((value - score.worst) / (score.best - score.worst) if score.admits(value) else None)
        return values


def _either(entry: Entry) -> Trial:
    trial = entry[CHANGE] or entry[BASE]
    assert trial
    return trial


def shuffle(columns: Columns, base: Run) -> Shuffled:
    """Test two finished runs of the same cases. Follow-ups were drawn for their results, so they stay out."""
    ours, theirs = ([t for t in run.counted_trials if not t.follow_up] for run in (columns.run, base))
    entries: list[Entry] = [*((trial, None) for trial in ours), *((None, trial) for trial in theirs)]
    return compare_finished(columns.kinds, columns.draws(entries))


def rounds_of(run: Run) -> list[list[Entry]]:
    """The trials of a run with a base, as they were drawn. A gateway's copies are no evidence."""
    base = run.base_run
    assert base
    rounds: dict[int, dict[tuple[str, int], list[Trial | None]]] = defaultdict(dict)
    for number, side in enumerate((run, base)):
        counted = {(trial.case, trial.index) for trial in side.counted_trials}
        for trial in side.trials:
            key = trial.case, trial.index
            kept = trial if key in counted else Trial(case=trial.case, index=trial.index, outcome="error")
            rounds[trial.round].setdefault(key, [None, None])[number] = kept
    return [
        [(ours, theirs) for ours, theirs in rounds[number].values()]
        for number in range(max(rounds, default=0) + 1)
    ]


def is_whole(entry: Entry) -> bool:
    """Whether it is a pair with an answer on each side."""
    return all(trial is not None and trial.outcome != "error" for trial in entry)


@dataclass
class Replay:
    """The sequential test, brought up to a run's saved rounds. The same rounds give the same verdict."""

    columns: Columns
    baseline: Baseline | None
    rounds: list[list[Entry]] = field(default_factory=list)

    def __post_init__(self) -> None:
        history = None
        if self.baseline:
            tallies = self.baseline.tallies
            history = np.array([t.passes for t in tallies]), np.array([t.graded_by_case for t in tallies])
        self.test = PairedTest(self.columns.kinds, history)
        base = self.columns.run.base
        self._accepted = set(base.accepted if base else ())
        self._drawn, self._reach = Counter[str](), Counter[str]()

    def settle(self, entries: list[Entry]) -> None:
        self.rounds.append(entries)
        compared = [entry for entry in entries if _either(entry).case not in self._accepted]
        self.test.settle(self.columns.draws(compared))
        for entry in entries:
            trial = _either(entry)
            self._drawn[trial.case] = max(self._drawn[trial.case], trial.index + 1)
            lost = any(one is not None and one.outcome == "error" for one in entry)
            self._reach[trial.case] += -1 if lost else 1

    def next_round(self, calls: int, concurrency: int) -> list[Draw]:
        """The draws that follow the settled rounds, within `calls` in all. Each pair is in random order."""
        run, number = self.columns.run, len(self.rounds)
        spent = sum(trial is not None for entries in self.rounds for entry in entries for trial in entry)
        # Each draw of a critical case is another chance to fail; one that mostly errors tells nothing.
        drawable = [
            not case.critical and case.id not in self._accepted and self._reach[case.id] > 0
            for case in run.cases
        ]
        singles, pairs = self.test.next_round(
            budget=calls - spent, concurrency=concurrency, drawable=np.array(drawable)
        )
        coins, draws = random.Random(f"{run.name}/{number}"), []
        for turn in range(int((singles + pairs).max())):
            for row in np.flatnonzero(singles + pairs > turn):
                case = run.cases[row]
                sides = coins.sample((CHANGE, BASE), 2) if pairs[row] else [CHANGE]
                draws += [Draw(case, self._drawn[case.id] + turn, True, side, number) for side in sides]
        return draws + (self._critical_on_the_base() if number == 1 else [])

    def _critical_on_the_base(self) -> list[Draw]:
        """A critical case that failed with no pair is put to the base, to tell whose failure it is."""
        first = self.rounds[0]
        failed = {ours.case for ours, _ in first if ours and ours.outcome == "fail"}
        failed -= {theirs.case for _, theirs in first if theirs}
        return [
            Draw(case, self._drawn[case.id] + turn, True, BASE, 1)
            for case in self.columns.run.cases
            if case.critical and case.id in failed
            for turn in range(self._drawn[case.id])
        ]
