from collections import defaultdict

import numpy as np
import pytest
from scipy.special import logit

import evalkit
from evalkit.analysis import planning
from evalkit.analysis.simulation import Gate, Scope, simulate
from evalkit.estimates.suite_model import TrueSuite
from evalkit.reporting.summaries.layout import terminal
from evalkit.reporting.summaries.plan import plan_json, plan_summary
from tests.builders import history_of, run_of, spread, steady
from tests.played import played, results_of

FEW = 16


@pytest.fixture(scope="module", autouse=True)
def few_simulations_allowed():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "FEWEST_SIMULATIONS", FEW)
        yield


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """That of the example project, after five nights."""
    config = tmp_path_factory.mktemp("plan") / "evalkit.toml"
    evalkit.init(config.parent)
    evalkit.baseline(config, runs=5, seed="night", progress=False)
    return config


@pytest.fixture(scope="module")
def example(config):
    return evalkit.plan(config, simulations=FEW)


def test_it_covers_each_method_on_the_full_and_smoke_suites_at_a_few_trial_counts(example):
    assert [(suite.filter, suite.cases) for suite in example.suites] == [(None, 43), ("smoke", 12)]
    fixed = [(method, trials) for method in ("band", "evidence") for trials in (3, 5, 10)]
    for suite in example.suites:
        assert [(one.method, one.trials) for one in suite.outlooks] == [*fixed, ("check", 5), ("base", 5)]
        assert suite.outlook("band", 10).calls.value == suite.cases * 10


def test_more_trials_catch_a_smaller_drop():
    rates, config = np.full(20, 0.8), evalkit.Config()
    scope, suite = Scope.of(run_of(spread(80, cases=20)).cases, rates, config), TrueSuite(logit(rates), 0, 0)
    few, many = (
        simulate(
            lambda _: suite, scope, evalkit.Config(trials=n), "band", nights=10, simulations=80, seed=0
        ).drop
        for n in (3, 10)
    )
    assert many.is_under(few)


def test_the_text_is_labelled_scripted_states_its_sampling_error_and_fits_a_terminal(example):
    text = terminal(plan_summary(example))
    assert "scripted" in text
    assert "8 simulated checks" in text
    assert max(map(len, text.splitlines())) <= 100
    assert plan_json(example)["suites"][1]["filter"] == "smoke"


@pytest.fixture
def small(folder):
    """Three nights of four cases at one trial each, with no suite."""
    (folder / "evalkit.toml").write_text("max_trials = 4")
    nights = [run_of({"a": "P", "b": "P", "c": "P", "d": last}, day=d) for d, last in enumerate("PFP")]
    evalkit.gate_all(nights, record=True)


def test_a_small_suite_is_called_too_small_and_the_same_seed_gives_the_same_plan(cli, small):
    first, again, other = (cli("plan", "--simulations", FEW, "--seed", seed, "--json") for seed in (1, 1, 2))
    assert (first.code, first.json["trials"]) == (0, 1)
    assert first.json["suites"][0]["too_small_for_a_band"]
    assert first.json == again.json
    assert first.json["suites"] != other.json["suites"]
    assert "Simulating 1 of 1" in first.err
    assert "3 nights say little" in first.json["warnings"][0]


def test_a_floor_at_the_usual_rate_is_named_as_the_cause_of_false_alarms(folder):
    history = history_of(*(run_of(spread(40, cases=10), day=day) for day in range(3)))
    plan = evalkit.plan(history=history, floor=0.8, simulations=FEW)
    assert plan.full.outlook("band", 5).false_alarms_by_reason["floor"] > 0.2
    assert any("floor is too near the usual rate" in warning for warning in plan_json(plan)["warnings"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--filter", "smoke"], "matches no case"),
        (["--simulations", "10"], "to 100,000"),
        (["--seed", "-1"], "0 or more"),
        (["--trials", "0"], "'trials' is 0"),
        (["--model", "m2"], "no night of the model 'm2'"),
        (["--history", "mian.jsonl"], "no such file"),
    ],
)
def test_a_bad_flag_is_refused_before_anything_is_simulated(cli, small, flags, cause):
    result = cli("plan", *flags)
    assert (result.code, result.out) == (3, "")
    assert cause in result.err
    assert "Simulating" not in result.err


NIGHT = {"a-1": "PP", "a-2": "PF", "b-1": "FF"}


def planned(history, **options):
    return evalkit.plan(history=history, simulations=FEW, max_trials=3, trials=2, **options)


def test_new_and_edited_cases_are_left_out_and_removed_ones_are_forgotten(folder):
    lines = [
        f'{{"id": "{case}", "kind": "{case[0]}", "input": "{word} question for {case}", '
        '"expect": {"tool": "answer"}}'
        for case, word in (("a-1", "The"), ("a-2", "New"), ("c-1", "The"))
    ]
    (folder / "cases.jsonl").write_text("\n".join(lines))
    plan = planned(steady(NIGHT, 4), cases="cases.jsonl")
    assert (plan.full.cases, plan.new_cases) == (1, ("a-2", "c-1"))


def test_with_no_suite_the_plan_is_for_the_last_whole_night_and_the_newest_of_the_window(folder):
    history = history_of(run_of({"a-1": "PP"}, day=4), history=steady(NIGHT, 4, critical=["a-1"]))
    plan = planned(history, filter="a", window=3)
    assert [(suite.cases, suite.critical, suite.rate) for suite in plan.suites] == [(3, 1, 0.5), (2, 1, 0.75)]
    assert [night.run for night in plan.nights] == ["day-2", "day-3", "day-4"]


def test_two_nights_are_too_few(folder):
    with pytest.raises(evalkit.EvalkitError, match=r"has 2 usable nights of m1.*evalkit baseline"):
        planned(steady(NIGHT, 2))


def simulated(method, history, config, run):
    """The plan's ruling on a real run, whose trials are played back in the order that they were drawn."""
    cases, left = history.nights[-1].cases, defaultdict(list)
    for trial in sorted(run.trials, key=lambda trial: -trial.index):
        left[trial.case, trial.wording is not None].append(trial.outcome == "pass")

    def draw(counts, reworded=False):
        wanted = zip(cases.ids, counts, strict=True)
        return np.array([sum(left[case, reworded].pop() for _ in range(times)) for case, times in wanted])

    passes = np.array([night.cases.passes for night in history.nights])
    scope = Scope.of(run.cases, passes.mean(axis=0), config)
    return Gate(method, passes, scope, config, edited=True).judge(draw, None)


@pytest.mark.parametrize(("method", "strict"), [("band", True), ("evidence", False)])
def test_a_simulated_run_fails_for_the_same_reasons_as_in_the_gate(folder, method, strict):
    rng, config, seen = np.random.default_rng(0), evalkit.Config(floor=0.7, strict=strict), set()
    rates = np.r_[0.98, np.ones(5), np.linspace(0.6, 0.95, 6)]

    def run_at(rates, day):
        results = {
            f"kind{row % 3}-{row}": "P" * n + "F" * (5 - n) for row, n in enumerate(rng.binomial(5, rates))
        }
        return run_of(results, day=day, critical=["kind0-0"])

    history = history_of(*(run_at(rates, day) for day in range(6)))
    for _ in range(40):
        run = run_at(rates * np.where(rng.random(len(rates)) < 0.2, rng.random(), 1), day=6)
        reasons = evalkit.gate(run, config=config, history=history, method=method).reasons
        assert set(simulated(method, history, config, run).failures) == set(reasons)
        seen |= set(reasons or ["pass"])
    assert seen == {"pass", "floor", "critical", method, *["collapsed"] * strict}


@pytest.mark.parametrize("model", ["stub-2026-06-01", "stub-2026-09-15"])
def test_replaying_the_trials_of_a_check_gives_its_verdict_and_its_calls(config, model):
    verdict = evalkit.check(config, model=model, baseline_model="stub-2026-06-01", seed="pr", progress=False)
    ruling = simulated("check", verdict.history, evalkit.load_config(config), verdict.run)
    assert ruling == (verdict.reasons, verdict.calls)


@pytest.mark.parametrize("settings", [{}, {"wordings": False}, {"strict": True}])
@pytest.mark.parametrize("method", ["check", "base"])
def test_on_the_same_edits_a_simulated_check_has_the_real_ones_verdict_and_calls(method, settings):
    rng, config = np.random.default_rng(0), evalkit.Config(**settings)
    ids = [f"kind{row % 2}-{row}" for row in range(16)]
    suite = TrueSuite(np.r_[np.full(13, 9.0), 2, 1, -8], 0, 0)
    passes = rng.binomial(5, suite.nightly_rates(rng, 5))
    runs = [run_of(results_of(ids, night, 5), day=day) for day, night in enumerate(passes)]
    history, scope = history_of(*runs), Scope.of(runs[0].cases, passes.mean(axis=0) / 5, config)
    gate, verdicts = Gate(method, passes, scope, config, edited=True), set()
    for seed, broken in enumerate([0, 0, 0, 1, 6]):
        day, kept = suite.day(rng, spared=scope.critical), 1.0 * (scope.rows >= broken)
        real, simulated = (
            (day.change(np.random.default_rng(seed), kept), day.base(np.random.default_rng(seed)))
            for _ in "ab"
        )
        verdict, calls = played(method, history, config, *real)
        assert gate.judge(*simulated) == (verdict.reasons, calls)
        verdicts.add(verdict.verdict)
    assert verdicts == {"pass", "fail"}


def test_a_case_that_cannot_be_reworded_is_planned_as_written():
    cases = [
        evalkit.Case(id="a", input="Where is it?"),
        evalkit.Case(id="b", input='{"order": 7}'),
        evalkit.Case(id="c"),
    ]
    assert Scope.of(cases, np.ones(3), evalkit.Config()).rewordable.tolist() == [True, False, True]
