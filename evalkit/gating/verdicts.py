"""A gate's answer, with all that is needed to explain it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from evalkit.core.config import DEFAULT_FILE
from evalkit.core.history import Band, History, Method, Night, Status, Thresholds
from evalkit.core.runs import Run
from evalkit.core.scores import CostName
from evalkit.core.tally import is_under
from evalkit.gating.band import DROPS_LISTED, MIN_BASELINE_RUNS
from evalkit.gating.coverage import Coverage
from evalkit.gating.requests import Request
from evalkit.gating.scores import CostResult, ScoreFall, ScoreResult
from evalkit.results.measures import Change

EXIT_CODES: dict[Status, int] = {"pass": 0, "fail": 1, "inconclusive": 2}


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseResult:
    """One case in this run, beside its own history."""

    case: str
    kind: str
    critical: bool
    passes: int
    """Like `fails` and `errors`, of all trials, follow-ups included."""
    fails: int
    errors: int
    scored: int = 0
    """Trials that have scores and no outcome."""
    rate: float | None
    """Of the planned trials alone."""
    meets_pass_share: bool
    baseline_passes: int
    baseline_trials: int
    baseline_rate: float | None
    """The mean of its nightly rates; None for a new or edited case."""
    drop: float | None
    """`baseline_rate` less `rate`."""
    new: bool
    """Whether it has no history: it is new, or edited."""
    flaky: bool
    collapsed: bool

    @property
    def graded(self) -> int:
        return self.passes + self.fails

    @property
    def answered(self) -> int:
        return self.graded + self.scored

    @property
    def unstable(self) -> bool:
        return self.passes > 0 and self.fails > 0


@dataclass(frozen=True, slots=True, kw_only=True)
class InheritedDrop:
    """A drop that main's newest conclusive night already shows."""

    cases: tuple[CaseResult, ...]
    kind: str | None
    since: Night


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """What the evidence method saw."""

    ratio: float
    """How many times better a regression explains the run than no change does."""
    threshold: float
    regressed: bool
    shape: Literal["cases", "kind", "diffuse"]
    kind: str | None
    cases: tuple[CaseResult, ...]
    """Those that carry the evidence, strongest first; empty on a pass."""
    inherited: InheritedDrop | None
    unseen_drop: float | None
    """On a pass: the smallest drop in the rate that would have been caught four times in five."""
    budget_spent: bool
    weights: tuple[float, ...] = ()
    """For each of the run's cases: the log likelihood ratio of its having dropped."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BaseDrop:
    """A drop that the base shows against the history, so that the change is not its cause."""

    shape: Literal["cases", "kind", "diffuse"]
    kind: str | None
    cases: tuple[CaseResult, ...]
    """The base's own results, strongest first."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BaseFinding:
    """What the comparison with the base saw. With one, each `CaseResult` has the base as its baseline."""

    ref: str
    run: Run = field(repr=False)
    same_minutes: bool
    """Whether `check` drew the two sides together."""
    could_fail: bool
    regressed: bool = False
    shape: Literal["cases", "kind", "diffuse"] = "diffuse"
    kind: str | None = None
    score: str | None = None
    """The declared score that got worse; None for the pass rate."""
    cases: tuple[str, ...] = ()
    """Those that carry the drop, strongest first."""
    wealth: float | None = None
    """Won by betting on the pairs. Like the fields below, it is of sides that were drawn together."""
    pairs: int = 0
    nights: int = 0
    """Those that steered the drawing."""
    budget_spent: bool = False
    accepted: tuple[str, ...] = ()
    down: BaseDrop | None = None

    @property
    def rate(self) -> float | None:
        """Of the base's planned trials; None where a history made them needless."""
        return self.run.rate

    @property
    def calls(self) -> int:
        return len(self.run.trials)


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict:
    """Whether a run passes, fails or is inconclusive, and why."""

    run: Run
    verdict: Status
    reasons: tuple[str, ...]
    """The codes of the rules that decided it."""
    method: Method
    thresholds: Thresholds
    conclusive: bool
    """Whether enough trials were graded for the rate to be judged."""
    recorded: bool
    """Judged as a night of the history, which gets no excuses."""
    baseline: Band | None
    baseline_model: str | None
    baseline_nights: tuple[Night, ...]
    baseline_rates: tuple[float, ...]
    """Each baseline night's rate over this run's cases."""
    outlying_nights: tuple[Night, ...]
    """Those that widen the band so far that it hides this run's fall."""
    hidden_score: str | None = None
    """The declared score whose fall they hide; None for the rate."""
    compared_rate: float | None
    """This run's rate over the cases that have a history: the figure held against the lower limit."""
    coverage: Coverage | None
    """None with no baseline."""
    gathered_errors: tuple[str, ...]
    """The cases that used to answer, and on which errors gather more than chance allows."""
    gathered_blanks: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Likewise, for each declared score, the cases that used to have it."""
    cases: tuple[CaseResult, ...]
    drops: tuple[CaseResult, ...]
    """The five largest, flaky cases aside. They gate nothing."""
    evidence: Finding | None
    base: BaseFinding | None = None
    scores: dict[str, ScoreResult]
    costs: dict[CostName, CostResult]
    also_failing_on_main: tuple[str, ...]
    """Those of the reasons `floor` and `critical` that the newest baseline night shares."""
    changes: tuple[Change, ...]
    changed_since: Night | None
    """The night that `changes` are from: the baseline's newest, or with no baseline the model's newest."""
    history: History = field(compare=False)
    request: Request = field(default=Request(), compare=False)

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
    def suite(self) -> str:
        """The file of its config, which tells it from the other suites of one command."""
        return str(self.request.config or DEFAULT_FILE)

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
    def has_baseline(self) -> bool:
        return len(self.baseline_nights) >= MIN_BASELINE_RUNS

    @property
    def was_compared(self) -> bool:
        """Whether anything in it was held against a baseline."""
        if self.base:
            return self.base.could_fail
        return self.baseline is not None or any(map(was_judged, self.scores.values()))

    @property
    def has_uncompared_rates(self) -> bool:
        """Whether `rate` takes in cases that `compared_rate` does not."""
        return any(result.rate is not None and result.drop is None for result in self.cases)

    @property
    def enters_baseline(self) -> bool:
        """A night of too few cases stays out, or it would become the measure of what is usual."""
        short = self.coverage is not None and self.coverage.is_short(self.thresholds, count_edited=True)
        return self.conclusive and not short

    @cached_property
    def blamed(self) -> tuple[str, ...]:
        """The cases that a failed verdict points at, the clearest first. Any other verdict blames none."""
        by_reason: dict[str, Iterable[str]] = {
            "critical": (result.case for result in self.failed_critical),
            "collapsed": (result.case for result in self.cases if result.collapsed),
            "evidence": (result.case for result in (self.evidence.cases if self.evidence else ())),
            "base": self.base.cases if self.base else (),
            "score": (case for fall in self._score_falls for case in fall.cases),
        }
        named = [case for reason, cases in by_reason.items() if reason in self.reasons for case in cases]
        if {"band", "floor"} & set(self.reasons):
            fallen = [result for result in self.cases if is_under(0, result.drop or 0)]
            ranked = sorted(fallen, key=lambda result: -self.weights.get(result.case, 0))
            named += [result.case for result in ranked[:DROPS_LISTED]]
        return tuple(dict.fromkeys(named))

    @cached_property
    def weights(self) -> dict[str, float]:
        """For each case, the log of how much better a drop explains its results than no change does.

        Under the band they gate nothing, and are worked out only when asked for. Empty with no band.
        """
        finding = self.evidence
        if finding is None and self.baseline and self.has_baseline:
            from evalkit.gating.baseline import baseline_of
            from evalkit.gating.weighing import Scales

            baseline = baseline_of(self.run, self.baseline_nights, len(self.baseline_nights))
            finding = Scales(baseline, self.run, recording=self.recorded).weigh(
                self.run, self.cases, self.thresholds.max_trials
            )
        return dict(zip(self.run.tally.ids, finding.weights, strict=True)) if finding else {}

    @property
    def _score_falls(self) -> list[ScoreFall]:
        return [result.fall for result in self.scores.values() if result.declared and result.fall]

    @property
    def acceptable(self) -> tuple[str, ...]:
        """The cases that `accept` takes unless it is told which. A fall in every case singles out none."""
        named = [result.case for result in self.cases if result.collapsed and "collapsed" in self.reasons]
        if (finding := self.evidence) and finding.regressed and finding.shape != "diffuse":
            named += [result.case for result in finding.cases]
            named += [r.case for r in self.cases if finding.shape == "kind" and r.kind == finding.kind]
        if (base := self.base) and base.regressed and base.shape != "diffuse":
            named += [*base.cases, *(r.case for r in self.cases if r.kind == base.kind)]
        for fall in self._score_falls:
            named += fall.cases if fall.shape != "diffuse" else ()
            named += [r.case for r in self.cases if fall.shape == "kind" and r.kind == fall.kind]
        if coverage := self.coverage:
            named += coverage.broken_by_edit
            if coverage.is_short(self.thresholds) or coverage.failing_replacements:
                named += [*coverage.missing, *coverage.skipped, *coverage.errored, *coverage.edited]
        return tuple(dict.fromkeys(named))

    def worst_first(self) -> list[CaseResult]:
        """All the cases: the blamed ones, then those that missed, by the evidence of a fall."""
        weights = self.weights if self.evidence or self.verdict == "fail" else {}
        places = {
            case: place for place, case in enumerate(dict.fromkeys((*self.blamed, *self.gathered_errors)))
        }
        return sorted(
            self.cases,
            key=lambda result: (
                places.get(result.case, len(places)),
                not (result.critical and result.fails),
                not (result.fails or result.errors),
                -max(round(weights.get(result.case, 0), 6), 0),
                -max(round(result.drop or 0, 9), 0),
                1 if result.rate is None else result.rate,
            ),
        )


def was_judged(score: ScoreResult) -> bool:
    """Whether it is declared, and was held against a baseline."""
    return score.verdict is not None and score.doubt is None


def deciding(verdicts: Sequence[Verdict]) -> Verdict:
    """Of several in time order, the newest of the worst: a fail, a doubt, a partial pass, a whole one."""

    def severity(verdict: Verdict) -> tuple[int, bool]:
        judged = verdict.verdict == "pass" and verdict.was_compared
        partial = judged and verdict.coverage is not None and verdict.coverage.is_partial
        return ("pass", "inconclusive", "fail").index(verdict.verdict), partial

    return max(reversed(verdicts), key=severity)


def are_of_several_suites(verdicts: Sequence[Verdict]) -> bool:
    return len({verdict.suite for verdict in verdicts}) > 1
