"""The simulation's verdicts are those of the gate and of `check`, on the same counts."""

from collections import Counter

import numpy as np
import pytest

import evalkit
from evalkit.analysis.simulation import Gates, Scope
from tests.builders import history_of, judge, run_of

RATES = np.r_[0.98, np.ones(5), np.linspace(0.6, 0.95, 6)]
IDS = [f"kind{row % 3}-{row}" for row in range(len(RATES))]


def run_with(passes, day):
    results = {case: "P" * passed + "F" * (5 - passed) for case, passed in zip(IDS, passes, strict=True)}
    return run_of(results, day=day, critical=IDS[:1])


def gates_for(history, config):
    cases, critical = history.nights[-1].cases, history.nights[-1].critical
    passes = np.array([night.cases.passes for night in history.nights])
    scope = Scope(np.arange(len(cases.ids)), cases.kinds, np.isin(cases.ids, critical), passes.mean(axis=0))
    return Gates(passes, scope, config)


@pytest.mark.parametrize(("method", "own"), [("band", {"band", "collapsed"}), ("evidence", {"evidence"})])
def test_a_run_fails_for_the_same_reasons_as_in_the_gate(method, own):
    rng, config = np.random.default_rng(0), evalkit.Config(floor=0.7)
    history = history_of(*(run_with(rng.binomial(5, RATES), day) for day in range(6)))
    gates, seen = gates_for(history, config), set()
    for _ in range(40):
        passes = rng.binomial(5, RATES * np.where(rng.random(len(RATES)) < 0.15, rng.random(), 1))
        verdict = judge(run_with(passes, day=6), history, config.thresholds, method=method)
        assert set(gates.judge(method, passes, draw=None).failures) == set(verdict.reasons)
        seen |= set(verdict.reasons or ["pass"])
    assert seen == {"pass", "floor", "critical", *own}


@pytest.mark.parametrize("model", ["stub-2026-06-01", "stub-2026-09-15"])
def test_replaying_the_trials_of_a_check_gives_its_verdict_and_its_calls(project, model):
    evalkit.baseline(runs=4, seed="night", progress=False)
    verdict = evalkit.check(model=model, baseline_model="stub-2026-06-01", seed="pr", progress=False)
    outcomes = {(trial.case, trial.index): trial.outcome == "pass" for trial in verdict.run.trials}
    ids, drawn = verdict.run.tally.ids, Counter()

    def replay(counts):
        wanted = dict(zip(ids, counts.tolist(), strict=True))
        passes = [sum(outcomes[case, drawn[case] + n] for n in range(wanted[case])) for case in ids]
        drawn.update(wanted)
        return np.array(passes)

    gates = gates_for(evalkit.load_history(), evalkit.load_config())
    ruling = gates.judge("check", np.array(verdict.run.tally.passes), replay)
    assert (ruling.failures, ruling.calls) == (verdict.reasons, len(verdict.run.trials))
