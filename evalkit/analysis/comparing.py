"""Compares candidates with what a team has, on the cases that they share."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from os import PathLike
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np

from evalkit.analysis.comparisons import Comparison, Gap, Shortlist, Side
from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.moves import RATE, Level, Measure, Move
from evalkit.core.options import as_arguments, keywords, take
from evalkit.core.panel import Mask, Panel, Series
from evalkit.core.plaintext import count, listing
from evalkit.core.runs import Run
from evalkit.core.scores import COSTS, CostName, Score
from evalkit.core.tally import Tally, is_imported
from evalkit.estimates.costs import compare_costs
from evalkit.estimates.gap_estimate import GapEstimate
from evalkit.estimates.gaps import Gaps, score_gap, tested_together
from evalkit.estimates.reruns import Counts
from evalkit.gating.options import LimitOptions
from evalkit.gating.results import CostResult
from evalkit.results.ids import with_known_ids
from evalkit.results.loading import ConfigSource, RunSource, open_runs, settle
from evalkit.results.measures import Stats, columns_by_kind, scores_of
from evalkit.results.options import ImportOptions
from evalkit.results.run_file import is_run_file

SideSource = RunSource | Iterable[RunSource]
"""A run, a file that holds one, a folder of one model's runs, or a list of those."""


def compare(
    a: SideSource,
    b: SideSource,
    *,
    config: ConfigSource = None,
    **options: Any,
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
    return compare_all(a, [b], config=config, **options).comparisons[0]


def compare_all(
    a: SideSource,
    candidates: Iterable[SideSource],
    *,
    config: ConfigSource = None,
    **options: Any,
) -> Shortlist:
    """Hold each candidate against A, allowing for their number. The options are those of `compare`."""
    reading = take(ImportOptions, options, "scorer", "threshold", "columns")
    limits = take(LimitOptions, options, "max_error_share", "scores", "budgets")
    if options:
        raise TypeError(f"a comparison takes no keyword {', '.join(options)}")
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
    first, *rest = (_load_side(_letter(place), one, settled, reading) for place, one in enumerate(sources))
    loaded = [first, *([with_known_ids(run, [one.tally for one in first]) for run in own] for own in rest)]
    a, *others = (
        Side(name, path, tuple(runs), Stats.of(runs, settled.scores), settled.max_error_share)
        for name, path, runs in zip(_names(loaded, paths), paths, loaded, strict=True)
    )
    named = [] if config is None or settled.file is None else ["--config", str(settled.file)]
    comparisons = []
    for b in others:
        # A run file has been read already, and a command refuses a flag that has no effect.
        is_log = any(run.imported_from and run.path and not is_run_file(run.path) for run in b.runs)
        flags = (*named, *(as_arguments(reading) if is_log else ()), *as_arguments(limits))
        comparisons.append(replace(_compare(a, b, settled, len(others)), flags=flags))
    shortlist = Shortlist(tuple(comparisons))
    leader, runner_up, *_ = shortlist.ranking
    if not (leader.comparison and runner_up.comparison):
        return replace(shortlist, leaders=leader.comparison or runner_up.comparison)
    try:  # the two were picked for their results, so the test allows for every pair that they could have been
        pairs = len(sources) * len(others) // 2
        return replace(shortlist, leaders=_compare(runner_up.side, leader.side, settled, pairs))
    except EvalkitError:  # each shares cases with A, but none with the other
        return shortlist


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


def _compare(a: Side, b: Side, config: Config, candidates: int) -> Comparison:
    in_a, in_b = _newest_versions(a.runs), _newest_versions(b.runs)
    common = [case for case in in_b if case in in_a]
    edited = {case: None for case in common if len({in_a[case][1], in_b[case][1]} - {""}) > 1}
    alike = {case: _joined(in_a[case], in_b[case]) for case in common if case not in edited}

    def in_cases(side: Side, ids: Iterable[str]) -> Side:
        blank = Tally.of([alike[case][0] for case in ids], (), imported=True)
        cases = replace(blank, fingerprints=tuple(alike[case][1] for case in blank.ids))
        return replace(side, stats=replace(side.stats, panel=Panel.of(cases, side.stats.panel.lines)))

    on_a, on_b = (in_cases(side, alike).stats.panel for side in (a, b))
    named = scores_of(Panel.of(on_a.cases, [*on_a.lines, *on_b.lines]))
    ranges = {(name, score.range) for run in (*a.runs, *b.runs) for name, score in run.scores.items()}
    scales = Counter(name for name, _ in ranges)
    scores = _score_gaps(on_a, on_b, {name: named[name] for name in named if scales[name] < 2}, candidates)
    unshared = [name for name in named if name not in scores]
    rated = on_a.ids(on_a.outcome.shared_with(on_b.outcome))
    seen = {*rated, *(case for gap in scores.values() for case in gap.move.cases)}
    compared = np.array([case in seen for case in alike], dtype=bool)
    if not seen:
        raise EvalkitError(_why_nothing_is_shared(a, b, len(alike), len(edited), unshared))

    a, b = (in_cases(side, rated or on_a.ids(compared)) for side in (a, b))
    counts = [Counts(side.stats.panel.passes, side.stats.panel.outcome.count) for side in (a, b)]
    gaps = Gaps(counts[0], counts[1], candidates) if rated else None
    costs = {name: _cost(name, on_a, on_b, compared, config.budgets.get(name)) for name in COSTS}
    return Comparison(
        a=a,
        b=b,
        rate=_rate_gap(gaps, a.stats, b.stats) if gaps else None,
        scores=scores,
        costs={name: cost for name, cost in costs.items() if cost},
        definitions={case: alike[case][0] for case in on_a.ids(compared)},
        only_in_a=tuple(case for case in in_a if case not in in_b),
        only_in_b=tuple(case for case in in_b if case not in in_a),
        edited=tuple(edited),
        ungraded=on_a.ids(~compared),
        unshared_scores=tuple(unshared),
        day_to_day=max(gaps.a.repeats, gaps.b.repeats) > 1 if gaps else max(len(a.runs), len(b.runs)) > 1,
        runs_to_settle=gaps.runs_to_settle() if gaps else None,
        cases_to_settle=gaps.cases_to_settle() if gaps else None,
        candidates=candidates,
    )


def _newest_versions(runs: Sequence[Run]) -> dict[str, tuple[Case, str]]:
    """Each case by its id, with its fingerprint."""
    return {
        case.id: (case, fingerprint)
        for run in runs
        for case, fingerprint in zip(run.cases, run.tally.fingerprints, strict=True)
    }


def _joined(a: tuple[Case, str], b: tuple[Case, str]) -> tuple[Case, str]:
    """An imported case may be no more than an id, and a critical mark on either side counts."""
    (case_a, fingerprint_a), (case_b, fingerprint_b) = a, b
    fuller = case_a if is_imported(fingerprint_b) and not is_imported(fingerprint_a) else case_b
    case = replace(fuller, kind=case_b.kind or case_a.kind, critical=case_a.critical or case_b.critical)
    return case, fingerprint_a or fingerprint_b


def _why_nothing_is_shared(a: Side, b: Side, alike: int, edited: int, unshared_scores: list[str]) -> str:
    if alike and unshared_scores:
        return (
            f"the sides share no outcome, and no score on one range ({listing(unshared_scores, 4)}). "
            "Grade both alike: `evalkit regrade` does that for saved replies."
        )
    if alike:
        return "no case has a graded trial on both sides. Rerun the side whose trials are errors or missing."
    if edited:
        return (
            f"the sides share {count(edited, 'case id')}, but each has another input or expected answer "
            "on the other side. Run both sides on the same cases."
        )
    owned = (f"{side.label} has {listing([*_newest_versions(side.runs)], 3) or 'none'}" for side in (a, b))
    return f"the sides share no case: {'; '.join(owned)}. Compare runs of the same suite."


def _rate_gap(gaps: Gaps, a: Stats, b: Stats) -> Gap:
    kinds = columns_by_kind(a.panel.cases.kinds)
    numbers = {kind: number for number, kind in enumerate(kinds)}
    by_kind = gaps.by_kind(np.array([numbers[kind] for kind in a.panel.cases.kinds])) if kinds else []
    return _gap(
        RATE, a.panel.cases, a.outcome, b.outcome, gaps.overall(), dict(zip(kinds, by_kind, strict=True))
    )


def _score_gaps(
    a: Panel, b: Panel, scores: Mapping[str, tuple[Score, bool]], candidates: int
) -> dict[str, Gap]:
    kinds = columns_by_kind(a.cases.kinds)
    series = {name: (a.score(name, score), b.score(name, score)) for name, (score, _) in scores.items()}
    overall, by_kind = {}, {}
    for name, (on_a, on_b) in series.items():
        if (shared := on_a.shared_with(on_b)).any():
            overall[name] = score_gap(on_a.cells[:, shared], on_b.cells[:, shared], candidates)
        for kind, columns in kinds.items() if len(kinds) > 1 else ():
            if own := [column for column in columns if shared[column]]:
                by_kind[name, kind] = score_gap(on_a.cells[:, own], on_b.cells[:, own], candidates)
    gaps, by_kind = {}, tested_together(by_kind)
    for name, estimate in tested_together(overall).items():
        score, declared = scores[name]
        of_kinds = {kind: by_kind[name, kind] for kind in kinds if (name, kind) in by_kind}
        gap = _gap(Measure(name, score), a.cases, *series[name], estimate, of_kinds)
        gaps[name] = replace(gap, declared=declared)
    return gaps


def _gap(
    measure: Measure,
    cases: Tally,
    a: Series,
    b: Series,
    overall: GapEstimate,
    kinds: Mapping[str, GapEstimate],
) -> Gap:
    shared, labels = a.shared_with(b), np.array(cases.kinds, dtype=object)
    sign = 1 if measure.is_worse(-1) else -1
    # Rounded, so that equal moves keep the suite's order whatever their last bits.
    worst_first = np.argsort((sign * (b.by_case - a.by_case)).round(9), kind="stable")
    levels = list(zip(_case_levels(measure, a), _case_levels(measure, b), strict=True))

    def gap_in(kind: str | None) -> Gap:
        own = shared if kind is None else shared & (labels == kind)
        before, after = (
            replace(measure.level(side[:, own]), mean=side[:, own].mean or 0.0) for side in (a, b)
        )
        columns = worst_first[own[worst_first]].tolist()
        move = Move(
            measure=measure,
            before=before,
            after=after,
            shape="diffuse" if kind is None else "kind",
            kind=kind,
            cases=tuple(cases.ids[column] for column in columns),
            levels=tuple(levels[column] for column in columns),
        )
        return Gap(move=move, **asdict(overall if kind is None else kinds[kind]))

    by_kind = sorted(map(gap_in, kinds), key=lambda gap: sign * gap.difference)
    return replace(gap_in(None), kinds=tuple(by_kind), one_sided=int((a.known != b.known).sum()))


def _case_levels(measure: Measure, series: Series) -> list[Level]:
    if measure == RATE:
        return list(map(Level.counted, series.total[0].tolist(), series.count[0].tolist()))
    return list(map(Level, series.by_case.tolist()))


def _cost(name: CostName, a: Panel, b: Panel, cases: Mask, budget: float | None) -> CostResult | None:
    """B's cost, with A's runs in the place of nights. None where B did not measure it."""
    on_a, on_b = a.cost(name)[:, cases], b.cost(name)[:, cases]
    if on_b.mean is None:
        return None
    result = partial(
        CostResult,
        name=name,
        budget=budget,
        unmeasured=int((on_a.known & ~on_b.known).sum()),
        uncompared=int((on_b.known & ~on_a.known).sum()),
    )
    if change := compare_costs(on_a.cells, on_b.by_case, is_latency=name == "latency"):
        return result(
            mean=change.mean, baseline_mean=change.baseline_mean, judged=True, clear_rise=change.clear_rise
        )
    return result(mean=on_b.mean)
