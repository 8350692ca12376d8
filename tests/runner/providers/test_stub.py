from statistics import fmean

import pytest

import evalkit
from evalkit.core.cases import digest
from evalkit.core.errors import SetupError
from evalkit.runner.providers.stub import StubProvider, stub_for
from evalkit.suite.loading import load_suite
from tests.suite.helpers import write_cases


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


def test_its_draws_are_those_that_recorded_histories_hold(project):
    """The digest is that of the first release."""
    run = evalkit.run(seed="kept", cases=forty_plain_cases())
    draws = [
        [t.outcome, t.reason, t.reply.text, [(c.tool, c.args) for c in t.reply.calls]] for t in run.trials
    ]
    assert digest(draws) == "ecbb8572a8"


def forty_plain_cases():
    expects = [
        {"tool": "track_order", "args": {"order_id": "A1"}},
        {"calls": []},
        {"contains": "9", "regex": r"\d pm"},
    ]
    write_cases(*({"kind": "refund" * (n < 8), "expect": expects[n % 3]} for n in range(40)))
    return "cases.jsonl"


def test_a_prompt_with_no_word_on_sources_lowers_the_scores_and_keeps_the_passes(project):
    judged = {
        "judge": {"provider": "stub", "model": "stub"},
        "expect": {"judge": {"rubric": "Grounded?", "score": "grounded", "range": [1, 5]}},
    }
    before = evalkit.run(seed="a", **judged)
    (project / "bare.md").write_text("Grant refunds.")
    after = evalkit.run(seed="a", system="bare.md", out="after.jsonl", **judged)
    means = [fmean(t.scores["grounded"] for t in run.trials if t.scores) for run in (before, after)]
    assert means == pytest.approx([4.85, 3.9], abs=0.15)
    assert before.rate == after.rate
    assert all(said.reason.startswith("(Scripted") for trial in after.trials for said in trial.judgements)


def test_it_counts_tokens_once_it_has_a_price_and_more_at_a_higher_effort(project):
    def written(**settings):
        return [trial.reply.output_tokens for trial in evalkit.run(trials=1, prices={}, **settings).trials]

    assert set(written()) == {None}
    low, high = (fmean(written(params={"reasoning_effort": effort})) for effort in ("low", "high"))
    assert high > 5 * low
    assert (
        evalkit.run(trials=1, prices={"stub-2026-06-01": {"input": 1, "output": 1}})
        .trials[0]
        .reply.input_tokens
    )


def test_it_plays_a_conversation_and_fails_at_its_last_checked_turn(project):
    second = {"includes_calls": ["refund_order"], "never_calls": ["cancel_order"], "contains": "refunded"}
    turns = [{"input": "Refund it", "expect": {"calls": []}}, {"input": "A1", "expect": second}]
    whole = {"includes_calls": ["track_order"], "not_contains": "oops"}
    write_cases(
        {"kind": "refund", "turns": turns, "expect": whole, "tool_results": {"refund_order": {"ok": True}}}
    )
    run = evalkit.run(seed="a", cases="cases.jsonl", trials=300, model="stub-2026-09-15")
    assert run.rate == pytest.approx(stub_for(run).pass_rate(run.cases[0]), abs=0.07)
    assert {(trial.outcome, trial.turn) for trial in run.trials} == {("pass", None), ("fail", 2)}
    passed = next(trial.reply for trial in run.trials if trial.outcome == "pass")
    assert [message["role"] for message in passed.messages][:5] == [
        "user",
        "assistant",
        "user",
        "assistant",
        "tool",
    ]
