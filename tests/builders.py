"""Runs and histories from a few counts."""

from datetime import UTC, datetime, timedelta

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.history import History
from evalkit.core.runs import Run
from evalkit.core.trials import Reply, Trial
from evalkit.gating import judge as judging
from evalkit.gating.options import GateOptions
from evalkit.gating.recording import night_of
from evalkit.results.history_file import extended

FIRST_NIGHT = datetime(2026, 3, 1, 3, 17, tzinfo=UTC)
_OUTCOMES = {"P": "pass", "F": "fail", "E": "error"}


def thresholds(**settings):
    return Config().with_settings(**settings).thresholds


def judge(run, history, limits, *, recording=False, **options):
    return judging.judge(judging.control_for(run, history, limits, GateOptions(record=recording, **options)))


def run_of(results, *, day=0, critical=(), edited=(), served=None, **fields):
    """A finished run from `{"refund-01": "PPFE"}`: pass, fail or error. A kind is an id up to its dash."""
    cases = tuple(
        Case(
            id=case,
            input=f"{'New' if case in edited else 'The'} question for {case}",
            expect={"tool": "answer"},
            kind=case.rpartition("-")[0],
            critical=case in critical,
        )
        for case in results
    )
    trials = tuple(
        Trial(
            case=case,
            index=index,
            outcome=_OUTCOMES[letter],
            reason={"F": "no tool call", "E": "HTTP 503"}.get(letter),
            reply=Reply(model=served) if served and letter != "E" else None,
        )
        for case, letters in results.items()
        for index, letter in enumerate(letters)
    )
    defaults = {
        "name": f"day-{day}",
        "model": "m1",
        "time": FIRST_NIGHT + timedelta(days=day),
        "finished": True,
    }
    return Run(cases=cases, trials=trials, **defaults | fields)


def spread(passes, *, cases=40, trials=5, kind="case"):
    """Results with this many passes in all, the failures dealt round the cases."""
    fails = cases * trials - passes
    each = [fails // cases + (row < fails % cases) for row in range(cases)]
    return {f"{kind}-{row:02}": "P" * (trials - lost) + "F" * lost for row, lost in enumerate(each)}


def history_of(*runs, history=None, method=None, **settings):
    """The history that recording these runs in order would give."""
    history = history or History()
    for run in runs:
        verdict = judge(run, history, thresholds(**settings), recording=True, method=method)
        history = extended(history, [night_of(verdict)])
    return history


def steady(results, nights=5, **options):
    """A history of identical nights, on days 0 and up."""
    return history_of(*(run_of(results, day=day, **options) for day in range(nights)))
