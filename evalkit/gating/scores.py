"""A run's scores beside its control's: their means, their blanks, and the reasons that need no test."""

from collections.abc import Iterator, Mapping

import numpy as np

from evalkit.core.measurements import answered
from evalkit.core.panel import Counts, Floats, Mask, Panel, or_none
from evalkit.core.plaintext import count, listing
from evalkit.core.scores import likely_score
from evalkit.core.tally import has_too_many_errors
from evalkit.gating.control import Control
from evalkit.gating.gathering import gathered
from evalkit.gating.reasons import Reason, Rule
from evalkit.gating.results import Doubt, ScoreResult


def score_results(control: Control) -> dict[str, ScoreResult]:
    """The declared scores, and then the run's others."""
    return {
        name: _measured(name, control)
        for name in dict.fromkeys([*control.declared, *control.planned.score_names])
    }


def _measured(name: str, control: Control) -> ScoreResult:
    ours, theirs, declared = control.planned, control.panel, control.declared.get(name)
    now, before = ours.score(name, declared), theirs.score(name, declared)
    score = declared or likely_score(
        np.unique([*ours.values(name).value, *theirs.values(name).value]).tolist()
    )
    shared = now.shared_with(before)
    night_means = _listed(before.by_run(shared, filled=False))
    nights = len(night_means) - night_means.count(None)
    scales = (own.other_scale(name, declared) for _, own in reversed(theirs.lines) if declared)
    earlier_scale = next(filter(None, scales), None)

    owners = set(ours.ids(_owners(name, ours, theirs)))
    # A trial that failed a cheap check is never put to the judge.
    values = [
        trial.scores.get(name)
        for trial in answered(control.run)
        if trial.case in owners and (name in trial.scores or trial.outcome != "fail")
    ]
    missing = sum(value is None or not score.admits(value) for value in values)
    doubt: Doubt | None = None
    if now.mean is None and not values and _may_belong_to_others(name, control):
        pass  # it belongs to cases that were left out
    elif now.mean is None or has_too_many_errors(missing, len(values), control.limits.max_error_share):
        doubt = "errors"
    elif nights < control.least_runs:
        doubt = "new-grader" if earlier_scale else "no-baseline"

    valid = np.vstack([before.count, now.count])
    blanks = np.maximum(np.vstack([_scorable(theirs), _scorable(ours)]) - valid, 0)
    return ScoreResult(
        name=name,
        score=score,
        declared=declared is not None,
        mean=now.mean,
        compared_mean=now[:, shared].mean,
        baseline_mean=before[:, shared].mean,
        nights=nights,
        expected=len(values),
        missing=missing,
        unmeasured=int((_scorable(ours).any(0) & before.known & ~now.known).sum()),
        uncompared=int((_scorable(theirs).any(0) & now.known & ~before.known).sum()),
        earlier_scale=earlier_scale,
        doubt=doubt,
        under_floor=now.mean is not None and doubt != "errors" and score.misses_floor(now.mean),
        gathered_blanks=ours.ids(gathered(valid, blanks, ours.cases.kinds)) if declared and missing else (),
        case_means=_listed(now.by_case),
        case_baseline_means=_listed(before.by_case),
        night_means=night_means,
    )


def _listed(means: Floats) -> tuple[float | None, ...]:
    return tuple(map(or_none, means.tolist()))


def _scorable(panel: Panel) -> Counts:
    """The trials that neither failed nor erred."""
    return panel.answered - panel.fails


def _owners(name: str, ours: Panel, theirs: Panel) -> Mask:
    """A score may belong to some cases only: those that have it now, or had it when last they could."""
    owned = np.zeros(len(ours.cases.ids), bool)
    for (_, own), had, could in zip(theirs.lines, theirs.score(name).count, _scorable(theirs), strict=True):
        if name in own.scores:
            owned = (had > 0) | (owned & (could == 0))
    return owned | ours.score(name).known


def _may_belong_to_others(name: str, control: Control) -> bool:
    """Whether the run left cases out, or is a plain subset with none of those that last had the score."""
    if control.run.left_out or control.run.filter:
        return True
    for night in reversed(control.nights):
        if any(column := night.measurements.scores.get(name, ())):
            had = {case for case, values in zip(night.cases.ids, column, strict=True) if values}
            return had.isdisjoint(control.run.tally.ids)
    return False


def score_reasons(control: Control, scores: Mapping[str, ScoreResult]) -> Iterator[Reason]:
    declared = [result for result in scores.values() if result.verdict]
    for result in declared:
        name, score = result.measure.label, result.score
        if result.under_floor and result.mean is not None and score.floor is not None:
            mean, limit = result.measure.apart(result.mean, score.floor)
            side = "under" if score.better == "higher" else "over"
            headline = f"{name} is {mean}, {side} its floor of {limit}"
            yield Reason(Rule.SCORE_FLOOR, headline, "A floor holds whatever earlier runs scored.")
        if result.doubt == "errors":
            yield _unscored(result, scores)
        elif blanks := result.gathered_blanks:
            yield Reason(
                Rule.LOCAL_ERRORS,
                f"{name} is missing on {listing(blanks, most=3)}, which used to have it",
                f"By chance, blanks and values off the range scatter, but they fall on {listing(blanks)}.",
                "Read those replies, and what the grader made of them: this change may be the cause.",
            )
        if result.doubt == "new-grader" and (earlier := result.earlier_scale) and not control.options.record:
            then, now = (f"{one.range_text}, {one.better} being better" for one in (earlier, score))
            yield Reason(
                Rule.NEW_GRADER,
                f"the scale of {name} has changed",
                f"It was {then}, and is {now}.",
                f"Restore it. Or, if the change is intended, {_how_to_measure(control)}.",
            )
    # A score that cannot be compared yet holds up only a run that has no rate.
    waiting = [result for result in declared if result.doubt == "no-baseline"]
    uncompared = control.run.rate is None and (waiting or not declared) and not control.options.record
    if uncompared and not control.floors_suffice({result.name: result.score for result in waiting}):
        yield Reason(
            Rule.NOTHING_COMPARED,
            f"{control.label} lacks what this run is judged by",
            " ".join(map(not_judged, waiting)) or "The run has no outcomes, and no declared score.",
            f"To compare it, {_how_to_measure(control)}.",
        )


def _how_to_measure(control: Control) -> str:
    if control.base:
        return "score both sides in the same way"
    return f"record three or more runs of main with {control.commands.record()}"


def _unscored(result: ScoreResult, scores: Mapping[str, ScoreResult]) -> Reason:
    others = [name for name, own in scores.items() if own.mean is not None]
    known = f"The run's scores are {listing(others)}." if others else "The run has no scores."
    cause = blanks_of(result) if result.expected else f"No trial has {result.measure.label}. {known}"
    cure = "Mend the grader, or the score's declaration, and judge the run again."
    return Reason(Rule.LOCAL_ERRORS, "too many trials lack a declared score", cause, cure)


def blanks_of(result: ScoreResult) -> str:
    share = f"{result.missing:,} of {count(result.expected, 'trial')}"
    return f"{result.measure.label} is blank, or outside {result.score.range_text}, in {share}."


def not_judged(result: ScoreResult) -> str:
    judged = "was not judged" if result.score.floor is None else "was held to its floor alone"
    why = f"only {count(result.nights, 'night')} had it" if result.nights else "no earlier run has it"
    return f"{result.measure.label} {judged}: {why} for these cases."
