from statistics import fmean

import pytest

import evalkit
from evalkit.core.errors import SetupError
from evalkit.runner.providers.stub import StubProvider
from evalkit.suite.loading import load_suite


def outcomes(run):
    return [(trial.case, trial.index, trial.outcome, trial.reply) for trial in run.trials]


def test_a_seed_repeats_and_another_differs(project):
    first, again, other = (evalkit.run(seed=seed, out=f"{n}.jsonl") for n, seed in enumerate("aab"))
    assert outcomes(first) == outcomes(again) != outcomes(other)


def test_it_passes_about_89_percent_and_fails_in_all_three_ways(project):
    run = evalkit.run(seed="many", trials=100)
    assert run.rate == pytest.approx(0.89, abs=0.015)
    assert {reason.split()[0] for reason in run.failures} == {"no", "called", "wrong"}
    assert not evalkit.gate(run).failed_critical


def test_only_refunds_depend_on_the_snapshot_and_the_prompt(project):
    suite = load_suite(evalkit.load_config())

    def rates(model, system):
        stub = StubProvider(model, system, "seed")
        return [
            fmean(stub.pass_rate(case) for case in suite.cases if (case.kind == "refund") is refunds)
            for refunds in (True, False)
        ]

    refunds, others = rates("stub-2026-06-01", suite.system)
    assert rates("stub-2026-09-15", suite.system) == pytest.approx([0.7 * refunds, others])
    assert rates("stub-2026-06-01", "Be brief.") == pytest.approx([0.5 * refunds, others])
    assert rates("stub-2026-09-15", "Be brief.") == pytest.approx([0.35 * refunds, others])


def test_an_outage_turns_that_share_of_trials_into_errors(project):
    run = evalkit.run(seed="down", trials=50, outage=0.3)
    assert run.errors / len(run.trials) == pytest.approx(0.3, abs=0.03)


def test_an_unknown_scripted_model_is_refused():
    with pytest.raises(SetupError, match="stub-2026-06-01"):
        StubProvider("stub-x", None, "seed")
