"""Compares candidates with what a team has, on the cases that they share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from os import PathLike
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from evalkit.analysis.comparisons import CaseMove, Comparison, Direction, Gap, KindGap, Shortlist, Side
from evalkit.analysis.score_gaps import cost_gaps, score_gaps
from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.history import Thresholds
from evalkit.core.options import as_arguments, keywords, picked
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.runs import Run
from evalkit.core.scores import Score
from evalkit.core.tally import Tally, has_too_many_errors
from evalkit.estimates.gaps import GapEstimate, Gaps
from evalkit.estimates.reruns import Counts
from evalkit.gating.options import LimitOptions
from evalkit.results import measures
from evalkit.results.ids import with_known_ids
from evalkit.results.loading import ConfigSource, RunSource, open_runs, settle
from evalkit.results.options import ImportOptions
from evalkit.results.run_file import is_run_file

SideSource = RunSource | Iterable[RunSource]
"""A run, a file that holds one, a folder of one model's runs, or a list of those."""

Versions = dict[str, tuple[Case, str]]
"""Each case of a side by its id, with its fingerprint: empty where the case was imported."""


def compare(
    a: SideSource,
    b: SideSource,
    *,
    config: ConfigSource = None,
    max_error_share: float | None = None,
    scorer: str | None = None,
    threshold: float | None = None,
    columns: Mapping[str, str] | list[str] | None = None,
    scores: Mapping[str, Score] | list[str] | None = None,
    budgets: Mapping[str, float] | list[str] | None = None,
) -> Comparison:
    """Tell whether B is better or worse than A, on the cases that both share. It writes nothing.

    Args:
        a: What you have now: a run, its file, a folder of one model's runs, or a list of those.
        b: The candidate, in any of the same forms.
        config: Gives `max_error_share`, `prices`, `scores` and `budgets`.
        max_error_share: A side with a larger share of errors gets a warning.
        scorer, threshold, columns: As for `import_results`.
        scores, budgets: In place of the config's.

    Raises:
        EvalkitError: A side mixes models, or the sides share no graded case.
    """
    reading, limits = picked(ImportOptions, locals()), picked(LimitOptions, locals())
    return shortlist_of([a, b], config, reading, limits).comparisons[0]


def compare_all(
    a: SideSource,
    candidates: Iterable[SideSource],
    *,
    config: ConfigSource = None,
    max_error_share: float | None = None,
    scorer: str | None = None,
    threshold: float | None = None,
    columns: Mapping[str, str] | list[str] | None = None,
    scores: Mapping[str, Score] | list[str] | None = None,
    budgets: Mapping[str, float] | list[str] | None = None,
) -> Shortlist:
    """Hold each candidate against A, allowing for their number. The options are those of `compare`."""
    reading, limits = picked(ImportOptions, locals()), picked(LimitOptions, locals())
    listed = [candidates] if isinstance(candidates, Run | str | PathLike) else [*candidates]
    if not listed:
        raise EvalkitError("there is no candidate to compare. Give at least one.")
    return shortlist_of([a, *listed], config, reading, limits)


def shortlist_of(
    sources: Sequence[SideSource], config: ConfigSource, reading: ImportOptions, limits: LimitOptions
) -> Shortlist:
    """The first source is A."""
    settled = settle(config, **keywords(limits))
    paths = [Path(source) if isinstance(source, str | PathLike) else None for source in sources]
    sides = [_load_side(_letter(place), one, settled, reading) for place, one in enumerate(sources)]
    a, *others = map(Runs, _names(sides, paths), sides, paths)
    named = [] if config is None or settled.file is None else ["--config", str(settled.file)]
    comparisons = []
    for b in others:
        # A run file has been read already, and a command refuses a flag that has no effect.
        is_log = any(run.imported_from and run.path and not is_run_file(run.path) for run in b.runs)
        flags = (*named, *(as_arguments(reading) if is_log else ()), *as_arguments(limits))
        comparisons.append(replace(_compare(a, b, settled.thresholds, len(others)), flags=flags))
    return Shortlist(tuple(comparisons))


def compare_runs(runs_a: Sequence[Run], runs_b: Sequence[Run], *, max_error_share: float) -> Comparison:
    """Compare B with A under the default settings. Each side is one model's runs, oldest first."""
    sides = runs_a, runs_b
    a, b = map(Runs, _names(sides, (None, None)), sides)
    return _compare(a, b, Config(max_error_share=max_error_share).thresholds, 1)


class Runs(NamedTuple):
    """A side as it was given."""

    name: str
    runs: Sequence[Run]
    path: Path | None = None


def _letter(place: int) -> str:
    return ascii_uppercase[place] if place < len(ascii_uppercase) else str(place + 1)


def _load_side(name: str, side: SideSource, config: Config, reading: ImportOptions) -> list[Run]:
    runs = open_runs(side, config, reading)
    models = sorted({run.model for run in runs})
    if len(models) != 1:
        raise EvalkitError(
            f"side {name} holds runs of {len(models)} models ({listing(models, 4)}). Name one model's folder."
            if models
            else f"side {name} has no runs. Give it at least one."
        )
    # A copy of a run, or its shards beside it, would pass for a rerun that agreed.
    whole = {run.name for run in runs if not run.shard}
    distinct = {(run.time, run.name, run.tally): run for run in runs if not (run.shard and run.name in whole)}
    return sorted(distinct.values(), key=lambda run: (run.time, run.name))


def _names(sides: Sequence[Sequence[Run]], paths: Sequence[Path | None]) -> list[str]:
    """Each side's model, and where two share one, the first thing that tells all the sides apart."""
    models = [runs[0].model for runs in sides]
    stems = [(path.name if path.is_dir() else path.stem) if path else "" for path in paths]
    letters = [_letter(place) for place in range(len(sides))]
    for labels in (stems, [str(path or "") for path in paths], [runs[-1].name for runs in sides], letters):
        names = [
            model if models.count(model) == 1 else f"{model} ({label})" if label else ""
            for model, label in zip(models, labels, strict=True)
        ]
        if len({*names} - {""}) == len(sides):
            break
    return names


def _compare(side_a: Runs, side_b: Runs, thresholds: Thresholds, candidates: int) -> Comparison:
    runs_b = [with_known_ids(run, [one.tally for one in side_a.runs]) for run in side_b.runs]
    runs_a, side_b = side_a.runs, side_b._replace(runs=runs_b)
    in_a, in_b = _newest_versions(runs_a), _newest_versions(runs_b)
    common = [case for case in in_b if case in in_a]
    edited = {case: None for case in common if len({in_a[case][1], in_b[case][1]} - {""}) > 1}
    alike = {case: _joined(in_a[case], in_b[case]) for case in common if case not in edited}
    everything = _blank(alike)
    graded_a, graded_b = (measures.pooled(runs, everything).graded_by_case for runs in (runs_a, runs_b))
    rated = {
        case: alike[case] for case, *graded in zip(alike, graded_a, graded_b, strict=True) if all(graded)
    }
    scores, unshared = score_gaps(runs_a, runs_b, everything, thresholds.scores, candidates)
    scored = {case: alike[case] for case in alike if any(case in gap.case_means for gap in scores.values())}
    ungraded = [case for case in alike if case not in rated and case not in scored]
    if not rated and not scored:
        raise EvalkitError(_why_nothing_is_shared(side_a, side_b, [*edited], ungraded, unshared))

    shared = _blank(rated or scored)
    a, b = _side(side_a, shared, thresholds), _side(side_b, shared, thresholds)
    gaps = Gaps(_counts(runs_a, shared), _counts(runs_b, shared), candidates) if rated else None
    yardsticks = measures.changes_between(runs_a[-1].graded_by, runs_b[-1].graded_by)
    comparison = Comparison(
        **_gap(gaps.overall() if gaps else None, len(shared.ids), a.stats.rate, b.stats.rate),
        a=a,
        b=b,
        kinds=_kinds(gaps, a, b) if gaps else (),
        moves=_moves([case for case, _ in rated.values()], a.stats.tally, b.stats.tally) if gaps else (),
        only_in_a=tuple(case for case in in_a if case not in in_b),
        only_in_b=tuple(case for case in in_b if case not in in_a),
        edited=tuple(edited),
        ungraded=tuple(ungraded),
        changes=measures.changes_between(_setup(runs_a[-1]), _setup(runs_b[-1])),
        day_to_day=max(gaps.a.repeats, gaps.b.repeats) > 1 if gaps else max(len(runs_a), len(runs_b)) > 1,
        runs_to_settle=gaps.runs_to_settle() if gaps else None,
        cases_to_settle=gaps.cases_to_settle() if gaps else None,
        max_error_share=thresholds.max_error_share,
        scores=scores,
        unshared_scores=tuple(unshared),
        costs=cost_gaps(runs_a, runs_b, _blank(rated | scored), thresholds.budgets),
        regraded=tuple(change for change in yardsticks if change.before and change.after),
        candidates=candidates,
    )
    if gaps:
        return comparison
    verdicts = {gap.verdict for gap in comparison.deciding_scores}
    order: tuple[Direction, ...] = ("worse", "better")
    return replace(comparison, verdict=next((one for one in order if one in verdicts), "undecided"))


def _newest_versions(runs: Sequence[Run]) -> Versions:
    return {
        case.id: (case, fingerprint)
        for run in runs
        for case, fingerprint in zip(run.cases, run.tally.fingerprints, strict=True)
    }


def _joined(a: tuple[Case, str], b: tuple[Case, str]) -> tuple[Case, str]:
    """An imported case may be no more than an id, and a critical mark on either side counts."""
    (case_a, fingerprint_a), (case_b, fingerprint_b) = a, b
    fuller = case_a if fingerprint_a and not fingerprint_b else case_b
    case = replace(fuller, kind=case_b.kind or case_a.kind, critical=case_a.critical or case_b.critical)
    return case, fingerprint_a or fingerprint_b


def _blank(versions: Versions) -> Tally:
    zeros = (0,) * len(versions)
    return Tally(
        ids=tuple(versions),
        fingerprints=tuple(fingerprint for _, fingerprint in versions.values()),
        kinds=tuple(case.kind for case, _ in versions.values()),
        passes=zeros,
        fails=zeros,
        errors=zeros,
    )


def _why_nothing_is_shared(
    a: Runs, b: Runs, edited: list[str], ungraded: list[str], unshared_scores: list[str]
) -> str:
    if ungraded and unshared_scores:
        return (
            f"the sides share no outcome, and no score on one range ({listing(unshared_scores, 4)}). "
            "Grade both alike: `evalkit regrade` does that for saved replies."
        )
    if ungraded:
        return "no case has a graded trial on both sides. Rerun the side whose trials are errors or missing."
    if edited:
        return (
            f"the sides share {count(len(edited), 'case id')}, but each has another input or expected answer "
            "on the other side. Run both sides on the same cases."
        )
    owned = (
        f"{one_line(s.name, 80)} has {listing([*_newest_versions(s.runs)], 3) or 'none'}" for s in (a, b)
    )
    return f"the sides share no case: {'; '.join(owned)}. Compare runs of the same suite."


def _setup(run: Run) -> dict[str, str]:
    return run.setup.summary() if run.setup else {}


def _side(side: Runs, shared: Tally, thresholds: Thresholds) -> Side:
    name, runs, path = side
    errors = sum(sum(run.tally.errors) for run in runs)
    trials = errors + sum(sum(run.tally.answered_by_case) for run in runs)
    changes = (change for run in runs for change in measures.changes_between(_setup(runs[0]), _setup(run)))
    mixed = [*{change.what: None for change in changes if change.what != "commit"}]
    if len({run.served_model for run in runs} - {None}) > 1:
        mixed.append("served model")
    return Side(
        name=name,
        runs=tuple(runs),
        path=path,
        stats=measures.stats_of(runs, shared, thresholds.scores),
        errors=errors,
        trials=trials,
        too_many_errors=has_too_many_errors(errors, trials, thresholds.max_error_share),
        mixed=tuple(mixed),
    )


def _counts(runs: Sequence[Run], shared: Tally) -> Counts:
    tallies = [run.tally.aligned_to(shared) for run in runs]
    return Counts(np.array([t.passes for t in tallies]), np.array([t.graded_by_case for t in tallies]))


def _gap(
    estimate: GapEstimate | None, cases: int, rate_a: float | None, rate_b: float | None
) -> dict[str, Any]:
    if estimate is None:
        return {**dict.fromkeys(part.name for part in fields(Gap)), "cases": cases, "verdict": "undecided"}
    verdict = ("better" if estimate.difference > 0 else "worse") if estimate.is_clear else "undecided"
    return {**asdict(estimate), "cases": cases, "rate_a": rate_a, "rate_b": rate_b, "verdict": verdict}


def _kinds(gaps: Gaps, a: Side, b: Side) -> tuple[KindGap, ...]:
    numbers = {rate.kind: number for number, rate in enumerate(a.stats.kinds)}
    if not numbers:
        return ()
    estimates = gaps.by_kind(np.array([numbers[kind] for kind in a.stats.tally.kinds]))
    kinds = [
        KindGap(
            **_gap(estimate, on_a.cases, on_a.rate, on_b.rate),
            kind=on_a.kind,
            passes_a=on_a.passes,
            graded_a=on_a.graded,
            passes_b=on_b.passes,
            graded_b=on_b.graded,
        )
        for estimate, on_a, on_b in zip(estimates, a.stats.kinds, b.stats.kinds, strict=True)
    ]
    return tuple(sorted(kinds, key=lambda gap: gap.difference))


def _moves(cases: Sequence[Case], a: Tally, b: Tally) -> tuple[CaseMove, ...]:
    columns = zip(cases, a.passes, a.graded_by_case, b.passes, b.graded_by_case, strict=True)
    moves = [
        CaseMove(definition=case, passes_a=passes_a, graded_a=graded_a, passes_b=passes_b, graded_b=graded_b)
        for case, passes_a, graded_a, passes_b, graded_b in columns
    ]
    # Rounded, so that equal moves keep the suite's order whatever their last bits.
    return tuple(sorted(moves, key=lambda move: round(move.difference, 9)))
