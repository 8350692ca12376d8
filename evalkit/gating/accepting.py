"""`accept`: taking an intended change in a few cases, while the others keep their history."""

from collections.abc import Iterable
from dataclasses import replace

from evalkit.core.cases import plain_name
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import Acceptance, History
from evalkit.core.measurements import Measurements
from evalkit.core.plaintext import listing, one_line
from evalkit.core.reading import suggest
from evalkit.core.runs import Run
from evalkit.core.tally import Tally
from evalkit.gating import recording
from evalkit.gating.judge import control_for, is_conclusive, judge
from evalkit.gating.judging import settle_limits
from evalkit.gating.nights import Nights
from evalkit.gating.options import GateOptions
from evalkit.gating.requests import Request
from evalkit.results import history_file
from evalkit.results.ids import with_known_ids
from evalkit.results.loading import ConfigSource, HistorySource, RunSource, load_history, load_run


def accept(
    run: RunSource,
    *,
    why: str,
    kind: str | Iterable[str] | None = None,
    case: str | Iterable[str] | None = None,
    config: ConfigSource = None,
    history: HistorySource = None,
    **settings: object,
) -> Acceptance:
    """Start some cases afresh from this run, by appending a line to the history.

    Args:
        run: The run that shows the intended change, or its path.
        why: The reason, which the history keeps.
        kind: Accept every case of these kinds.
        case: Accept these cases. With neither, it accepts those that the run's verdict names.
        config, history, **settings: As for `gate`.
    """
    reason, settled = recording.required_reason(why, "--why"), settle_limits(config, settings)
    loaded, past = load_run(run, config=settled), load_history(history, config=settled)
    path, loaded = recording.path_of(past), with_known_ids(loaded, (night.cases for night in past.nights))
    recording.check_belongs(loaded, past)
    nights, graded_otherwise = Nights(loaded, past, settled.thresholds, GateOptions(), Request()).by_grader
    if not (nights or graded_otherwise or loaded.base):
        problem = f"has no nights of '{one_line(loaded.model, 80)}' from before this run"
        raise FileError(path, f"{problem}, so there is nothing to set aside. Check the run and the history.")
    if not (nights or loaded.base):
        raise EvalkitError(
            f"run '{one_line(loaded.name, 80)}' was not graded as the history's nights were, so its results "
            "cannot join them. Grade it as they were, or record new nights."
        )
    if not is_conclusive(loaded, settled.thresholds):
        raise EvalkitError(
            f"run '{one_line(loaded.name, 80)}' is unfinished or has too many errors. It is missing "
            "evidence, so no history can begin with it. Run it again, and accept that run."
        )

    kinds, ids = ([one] if isinstance(one, str) else list(one or ()) for one in (kind, case))
    cases = _named(loaded, past, kinds, ids) if kinds or ids else _in_the_verdict(loaded, past, settled)
    line = _acceptance(loaded, cases, reason, settled)
    with history_file.locked(path) as current:
        if line not in [replace(one, reason=reason) for one in current.acceptances]:
            history_file.append(path, [line])
    return line


def _acceptance(run: Run, cases: tuple[str, ...], reason: str, config: Config) -> Acceptance:
    tally = run.tally
    row_of = {case: row for row, case in enumerate(tally.ids)}
    rows, zeros = [row_of.get(case) for case in cases], (0,) * len(cases)
    fingerprints, kinds = (
        tuple("" if row is None else column[row] for row in rows)
        for column in (tally.fingerprints, tally.kinds)
    )
    names = Tally(ids=cases, fingerprints=fingerprints, kinds=kinds, passes=zeros, fails=zeros, errors=zeros)
    return Acceptance(
        time=run.time,
        model=run.model,
        run=run.name,
        reason=reason,
        cases=cases,
        counts=tally.in_rows(rows, names),
        measurements=Measurements.for_night(run, config.scores).in_rows(rows),
    )


def _named(run: Run, history: History, kinds: list[str], ids: list[str]) -> tuple[str, ...]:
    """A case that has left the run may be named too, so that it is no longer expected."""
    tallies = [*(night.cases for night in history.nights if night.model == run.model), run.tally]
    kind_of = {case: kind for tally in tallies for case, kind in zip(tally.ids, tally.kinds, strict=True)}
    kind_of = dict.fromkeys(run.base.removed if run.base else (), "") | kind_of
    labels = {plain_name(kind): kind for kind in kind_of.values() if kind}
    for name in kinds:
        if plain_name(name) not in labels:
            cure = suggest(name, labels.values()) if labels else "No case has a kind, so use --case."
            raise EvalkitError(f"--kind '{one_line(name, 80)}' matches no case. {one_line(cure, 400)}")
    for name in ids:
        if name not in kind_of:
            raise EvalkitError(
                f"--case '{one_line(name, 80)}' is no case. {one_line(suggest(name, kind_of), 400)}"
            )
    wanted = {plain_name(name) for name in kinds}
    return tuple(case for case, kind in kind_of.items() if case in ids or plain_name(kind) in wanted)


def _in_the_verdict(run: Run, history: History, config: Config) -> tuple[str, ...]:
    """Those that either method names, less any that are accepted from this run already."""
    unaccepted = replace(
        history, acceptances=tuple(one for one in history.acceptances if one.time != run.time)
    )
    recorded = history.night_of(run) is not None
    methods = [GateOptions(method=method, record=recorded) for method in ("evidence", "band")]
    verdicts = [judge(control_for(run, unaccepted, config.thresholds, options)) for options in methods]
    if cases := tuple(dict.fromkeys(case for verdict in verdicts for case in verdict.acceptable)):
        return cases
    reasons = listing(list(dict.fromkeys(reason for verdict in verdicts for reason in verdict.reasons)))
    afresh = (
        "If all have changed, record new runs of main with `evalkit gate RUN... --record`."
        if run.imported_from
        else "To start all afresh, use `evalkit baseline --restart REASON`."
    )
    raise EvalkitError(
        f"the verdict on run '{one_line(run.name, 80)}' ({reasons or 'pass'}) singles out no cases. "
        f"Name them with --case or --kind. {afresh}"
    )
