from dataclasses import replace
from statistics import fmean

import pytest

import evalkit
from evalkit.core.cases import digest
from evalkit.core.errors import SetupError
from evalkit.runner.providers.stub import StubProvider
from evalkit.suite.template import reworded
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


@pytest.fixture
def rates(project):
    """Each case's true rate, after an edit to the example's prompt."""
    run = evalkit.run(trials=1)

    def after(edit=lambda prompt: prompt, model=run.model, wording=None):
        stub = StubProvider(
            replace(run, model=model, setup=replace(run.setup, system=edit(run.setup.system)))
        )
        return {case.id: stub.pass_rate(reworded(case, wording)) for case in run.cases}

    return after


def adding(line):
    return lambda prompt: f"{prompt}\n\n{line}"


WORDINGS = [f"Hello. {{{{ input }}}} (ref. {number})" for number in range(30)]


def test_refunds_depend_on_the_snapshot_and_the_prompt_in_every_wording(rates):
    def refunds(**change):
        return fmean(rate for case, rate in rates(**change).items() if "refund" in case)

    def bare(_):
        return "# Refunds\nBe brief."

    assert refunds(model="stub-2026-09-15") == pytest.approx(0.7 * refunds())
    assert refunds(edit=bare, model="stub-2026-09-15") == pytest.approx(0.35 * refunds())
    assert {refunds(edit=bare, wording=wording) for wording in [None, *WORDINGS]} == {0.5 * refunds()}
    assert {case for case, _ in rates().items() - rates(model="stub-2026-09-15").items()} == {
        case for case in rates() if "refund" in case
    }


def test_a_harmless_edit_moves_a_few_cases_both_ways_and_the_rate_nowhere(rates):
    before = rates()
    edits = [rates(adding(f"Be polite, rule {number}.")) for number in range(300)]
    moves = [[after[case] - before[case] for case in before] for after in edits]
    assert fmean(sum(move < 0 for move in one) for one in moves) == pytest.approx(1, abs=0.2)
    assert fmean(sum(move > 0 for move in one) for one in moves) == pytest.approx(3, abs=0.5)
    assert fmean(map(fmean, moves)) == pytest.approx(0, abs=0.005)
    assert {after["account-01"] for after in edits} == {1}  # it is critical
    assert rates(lambda prompt: prompt.replace("\n", "\r\n") + " ") == before


def test_a_case_that_an_edit_can_break_wavers_under_wordings_and_a_real_break_does_not(rates):
    edits = [rates(adding(f"Be polite, rule {number}.")) for number in range(30)]
    tipped = {case for after in edits for case, rate in after.items() if rate == 0}
    asked_again = [rates(wording=wording) for wording in WORDINGS]
    assert tipped
    assert all({after[case] for after in asked_again} == {0, 1} for case in tipped)
    banned = [rates(adding("Never call cancel_order."), wording=wording) for wording in [None, *WORDINGS]]
    always_broken = {case for case in rates() if not any(after[case] for after in banned)}
    assert always_broken == {"change-01", "change-04", "change-06"}


def test_it_slips_less_when_told_to_double_check(rates):
    edits = [rates(adding(f"Double-check your work, rule {number}.")) for number in range(100)]
    assert fmean(rate for after in edits for rate in after.values()) == pytest.approx(0.975, abs=0.01)


def test_an_outage_turns_that_share_of_trials_into_errors(project):
    run = evalkit.run(seed="down", trials=50, outage=0.3)
    assert run.errors / len(run.trials) == pytest.approx(0.3, abs=0.03)


def test_an_unknown_scripted_model_is_refused(project):
    with pytest.raises(SetupError, match="stub-2026-06-01"):
        evalkit.run(model="stub-x")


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
    assert before.rate == pytest.approx(after.rate, abs=0.06)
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
    assert run.rate == pytest.approx(StubProvider(run).pass_rate(run.cases[0]), abs=0.07)
    assert {(trial.outcome, trial.turn) for trial in run.trials} == {("pass", None), ("fail", 2)}
    passed = next(trial.reply for trial in run.trials if trial.outcome == "pass")
    assert [message["role"] for message in passed.messages][:5] == [
        "user",
        "assistant",
        "user",
        "assistant",
        "tool",
    ]
