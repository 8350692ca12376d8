"""Compares two sides on the cases that they share."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.analysis.comparisons import CaseMove, Comparison, KindGap, Side
from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.plaintext import count, listing
from evalkit.core.runs import Run
from evalkit.core.tally import Tally, has_too_many_errors
from evalkit.estimates.gaps import GapEstimate, Gaps
from evalkit.estimates.reruns import Counts
from evalkit.results import measures
from evalkit.results.loading import (
    ConfigSource,
    RunSource,
    load_runs,
    settle,
)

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
) -> Comparison:
    """Tell whether B is better or worse than A, on the cases that both share. It writes nothing.

    Args:
        a: What you have now: a run, its file, a folder of one model's runs, or a list of those.
        b: The candidate, in any of the same forms.
        config: Gives `max_error_share` and `prices`.
        max_error_share: A side with a larger share of errors gets a warning.
        scorer, threshold: As for `import_results`.

    Raises:
        EvalkitError: A side mixes models, or the sides share no graded case.
    """
    settled = settle(config, max_error_share=max_error_share)
    runs_a, runs_b = (
        _load_side(name, side, settled, scorer, threshold) for name, side in (("A", a), ("B", b))
    )
    path_a, path_b = (Path(side) if isinstance(side, str | PathLike) else None for side in (a, b))
    # slow to import, so a wrong path is named first

    return compare_runs(runs_a, runs_b, max_error_share=settled.max_error_share, paths=(path_a, path_b))


def _load_side(
    name: str, side: SideSource, config: Config, scorer: str | None, threshold: float | None
) -> list[Run]:
    runs = load_runs(side, config=config, scorer=scorer, threshold=threshold)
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


def compare_runs(
    runs_a: Sequence[Run],
    runs_b: Sequence[Run],
    *,
    max_error_share: float,
    paths: tuple[Path | None, Path | None] = (None, None),
) -> Comparison:
    """Compare B with A. Each side is one model's runs, oldest first."""
    in_a, in_b = _newest_versions(runs_a), _newest_versions(runs_b)
    common = [case for case in in_b if case in in_a]
    edited = [case for case in common if len({in_a[case][1], in_b[case][1]} - {""}) > 1]
    alike = {case: _joined(in_a[case], in_b[case]) for case in common}
    for case in edited:
        del alike[case]
    graded_a, graded_b = (measures.pooled(runs, _blank(alike)).graded_by_case for runs in (runs_a, runs_b))
    ungraded = [case for case, *graded in zip(alike, graded_a, graded_b, strict=True) if not all(graded)]
    for case in ungraded:
        del alike[case]
    if not alike:
        raise EvalkitError(_why_nothing_is_shared(in_a, in_b, edited, ungraded))

    shared = _blank(alike)
    a, b = _side(runs_a, paths[0], shared, max_error_share), _side(runs_b, paths[1], shared, max_error_share)
    gaps = Gaps(_counts(runs_a, shared), _counts(runs_b, shared))
    return Comparison(
        **_gap(gaps.overall(), len(alike), a.stats.rate, b.stats.rate),
        a=a,
        b=b,
        kinds=_kinds(gaps, a, b),
        moves=_moves([case for case, _ in alike.values()], a.stats.tally, b.stats.tally),
        only_in_a=tuple(case for case in in_a if case not in in_b),
        only_in_b=tuple(case for case in in_b if case not in in_a),
        edited=tuple(edited),
        ungraded=tuple(ungraded),
        changes=measures.changes_between(_setup(runs_a[-1]), _setup(runs_b[-1])),
        day_to_day=max(gaps.a.repeats, gaps.b.repeats) > 1,
        runs_to_settle=gaps.runs_to_settle(),
        cases_to_settle=gaps.cases_to_settle(),
        max_error_share=max_error_share,
    )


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


def _why_nothing_is_shared(in_a: Versions, in_b: Versions, edited: list[str], ungraded: list[str]) -> str:
    if ungraded:
        return "no case has a graded trial on both sides. Rerun the side whose trials are errors or missing."
    if edited:
        return (
            f"the sides share {count(len(edited), 'case id')}, but each has another input or expected answer "
            "on the other side. Run both sides on the same cases."
        )
    return (
        f"the sides share no case: A has {listing([*in_a], most=3) or 'none'}; "
        f"B has {listing([*in_b], most=3) or 'none'}. Compare runs of the same suite."
    )


def _setup(run: Run) -> dict[str, str]:
    return run.setup.summary() if run.setup else {}


def _side(runs: Sequence[Run], path: Path | None, shared: Tally, max_error_share: float) -> Side:
    errors = sum(sum(run.tally.errors) for run in runs)
    trials = errors + sum(run.tally.graded for run in runs)
    changes = (change for run in runs for change in measures.changes_between(_setup(runs[0]), _setup(run)))
    mixed = [*{change.what: None for change in changes if change.what != "commit"}]
    if len({run.served_model for run in runs} - {None}) > 1:
        mixed.append("served model")
    return Side(
        runs=tuple(runs),
        path=path,
        stats=measures.stats_of(runs, shared),
        errors=errors,
        trials=trials,
        too_many_errors=has_too_many_errors(errors, trials, max_error_share),
        mixed=tuple(mixed),
    )


def _counts(runs: Sequence[Run], shared: Tally) -> Counts:
    tallies = [run.tally.aligned_to(shared) for run in runs]
    return Counts(np.array([t.passes for t in tallies]), np.array([t.graded_by_case for t in tallies]))


def _gap(estimate: GapEstimate, cases: int, rate_a: float | None, rate_b: float | None) -> dict[str, Any]:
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
