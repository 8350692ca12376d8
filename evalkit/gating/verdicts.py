"""A gate's answer, with all that is needed to explain it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from evalkit.core.config import DEFAULT_FILE
from evalkit.core.history import MIN_BASELINE_RUNS, Band, History, Method, Night, Status, Thresholds
from evalkit.core.moves import RATE, Change, Direction, Move
from evalkit.core.runs import Run
from evalkit.core.scores import CostName
from evalkit.gating.commands import Commands
from evalkit.gating.coverage import Coverage
from evalkit.gating.findings import BaseResult, Evidence, InheritedDrop, NetChange, Weighing
from evalkit.gating.reasons import Reason
from evalkit.gating.requests import Request
from evalkit.gating.results import CaseResult, CostResult, ScoreResult, largest_drops

EXIT_CODES: dict[Status, int] = {"pass": 0, "fail": 1, "inconclusive": 2}


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict:
    """Whether a run passes, fails or is inconclusive, and why."""

    run: Run
    verdict: Status
    reasons: tuple[str, ...]
    """The codes of the rules that decided it."""
    grounds: tuple[Reason, ...] = field(compare=False)
    """The same, each with its facts and its cure."""
    method: Method
    control: str
    """What it was judged against, as a sentence names it."""
    thresholds: Thresholds
    conclusive: bool
    """Whether enough trials were graded for the rate to be judged."""
    recorded: bool
    """Judged as a night of the history, which gets no excuses."""
    was_compared: bool
    """Whether a comparison with the control could have failed it."""
    weighing: Weighing
    baseline: Band | None
    baseline_model: str | None
    baseline_nights: tuple[Night, ...]
    baseline_rates: tuple[float, ...]
    """Each of those nights' rate over this run's cases."""
    compared_rate: float | None
    """This run's rate over the cases that the control has too."""
    base: BaseResult | None
    coverage: Coverage | None
    """None with no control."""
    gathered_errors: tuple[str, ...]
    """The cases that used to answer, and on which errors gather more than chance allows."""
    cases: tuple[CaseResult, ...]
    scores: dict[str, ScoreResult]
    costs: dict[CostName, CostResult]
    changes: tuple[Change, ...]
    changed_since: Night | None
    """The night that `changes` are from."""
    history: History = field(compare=False)
    request: Request = field(compare=False)

    def __repr__(self) -> str:
        return f"Verdict({self.verdict!r}, reasons={self.reasons}, run={self.run.name!r}, rate={self.rate})"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def rate(self) -> float | None:
        return self.run.rate

    @property
    def calls(self) -> int:
        """Of both sides, where there is a base."""
        return len(self.run.trials) + (self.base.calls if self.base else 0)

    @property
    def moves(self) -> tuple[Move, ...]:
        """Every clear move of the outcome, a score or a cost, in either direction."""
        return (*self.weighing.moves, *(cost.move for cost in self.costs.values() if cost.clear_rise))

    @property
    def has_fallen(self) -> bool:
        """Whether something is clearly worse than in the control, so that there is a cause to look for."""
        return bool(self.broke) or any(move.gates for move in self.moves)

    @property
    def direction(self) -> Direction | None:
        """None where nothing was compared."""
        return self.weighing.direction

    @property
    def broke(self) -> tuple[str, ...]:
        return self.weighing.broke

    @property
    def mended(self) -> tuple[str, ...]:
        return self.weighing.mended

    @property
    def borderline(self) -> tuple[str, ...]:
        """The cases that moved as any edit moves some."""
        return self.weighing.borderline

    @cached_property
    def moved(self) -> dict[str, str]:
        """`broke`, `mended` or `borderline`, for each case that is one of them."""
        return {case: how for how in ("broke", "mended", "borderline") for case in getattr(self, how)}

    @property
    def net_change(self) -> NetChange | None:
        return self.weighing.net

    @cached_property
    def evidence(self) -> Evidence | None:
        """None unless the outcome was weighed against the nights, by the default method."""
        found = self.weighing
        if self.method != "evidence" or found.threshold is None:
            return None
        fall = next((move for move in found.moves if move.gates and move.measure == RATE), None)
        inherited = None
        if old := found.inherited():
            inherited = InheritedDrop(cases=self._results(old.cases), kind=old.kind, since=old.since)
        return Evidence(
            ratio=found.odds[RATE],
            threshold=found.threshold,
            shape=fall.shape if fall else None,
            kind=fall.kind if fall else None,
            cases=self._results(fall.cases if fall else ()),
            unseen_drop=found.unseen_drop,
            budget_spent=found.undecided,
            already_failing_on_main=inherited,
        )

    def _results(self, cases: Iterable[str]) -> tuple[CaseResult, ...]:
        return tuple(map({result.case: result for result in self.cases}.__getitem__, cases))

    @cached_property
    def drops(self) -> tuple[CaseResult, ...]:
        """The five largest, flaky cases aside. They gate nothing."""
        return largest_drops(self.cases)

    @property
    def suite(self) -> str:
        """The file of its config, which tells it from the other suites of one command."""
        return str(self.request.config or DEFAULT_FILE)

    @property
    def commands(self) -> Commands:
        return Commands(self.run, self.history, self.request)

    @property
    def was_skipped(self) -> bool:
        """Whether nothing was run, since nothing under `watch` had changed."""
        return bool(self.base and self.run.base and self.run.base.skipped)

    @property
    def flaky(self) -> list[str]:
        return [result.case for result in self.cases if result.flaky]

    @property
    def unstable(self) -> list[str]:
        return [result.case for result in self.cases if result.unstable]

    @property
    def new_cases(self) -> list[str]:
        return [result.case for result in self.cases if result.new]

    @property
    def ungraded(self) -> list[str]:
        return [result.case for result in self.cases if not result.answered]

    @property
    def failed_critical(self) -> list[CaseResult]:
        return [result for result in self.cases if result.critical and result.fails]

    @property
    def gathered_blanks(self) -> dict[str, tuple[str, ...]]:
        return {name: one.gathered_blanks for name, one in self.scores.items() if one.gathered_blanks}

    @property
    def also_failing_on_main(self) -> tuple[str, ...]:
        """Those of the reasons `floor` and `critical` that the newest night, or the base, shares."""
        return tuple(reason.code for reason in self.grounds if reason.shared)

    @property
    def has_baseline(self) -> bool:
        return len(self.baseline_nights) >= MIN_BASELINE_RUNS

    @property
    def enters_baseline(self) -> bool:
        """A night of too few cases stays out, or it would become the measure of what is usual."""
        short = self.coverage is not None and self.coverage.is_short(self.thresholds, count_edited=True)
        return self.conclusive and not short

    @cached_property
    def blamed(self) -> tuple[str, ...]:
        """The cases that a failed verdict points at, the clearest first. Any other verdict blames none."""
        grounds = sorted(self.grounds, key=lambda one: (one.code != "critical", one.code == "floor"))
        return tuple(dict.fromkeys(case for one in grounds for case in one.cases if self.verdict == "fail"))

    @property
    def acceptable(self) -> tuple[str, ...]:
        """The cases that `accept` takes unless it is told which."""
        return tuple(dict.fromkeys(case for reason in self.grounds for case in reason.acceptable))

    def worst_first(self) -> list[CaseResult]:
        """All the cases: those that the verdict names, then those that missed, by the evidence of a fall."""
        named = dict.fromkeys((*self.blamed, *self.gathered_errors, *self.broke))
        places, weights = {case: place for place, case in enumerate(named)}, self.weighing.weights
        return sorted(
            self.cases,
            key=lambda result: (
                places.get(result.case, len(places)),
                not (result.fails or result.errors),
                -max(round(weights.get(result.case, 0), 6), 0),
                -max(round(result.drop or 0, 9), 0),
                1 if result.rate is None else result.rate,
            ),
        )


def deciding(verdicts: Sequence[Verdict]) -> Verdict:
    """Of several in time order, the newest of the worst: a fail, a doubt, a partial pass, a whole one."""

    def severity(verdict: Verdict) -> tuple[int, bool]:
        judged = verdict.verdict == "pass" and verdict.was_compared
        partial = judged and verdict.coverage is not None and verdict.coverage.is_partial
        return ("pass", "inconclusive", "fail").index(verdict.verdict), partial

    return max(reversed(verdicts), key=severity)


def are_of_several_suites(verdicts: Sequence[Verdict]) -> bool:
    return len({verdict.suite for verdict in verdicts}) > 1
