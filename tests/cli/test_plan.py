import pytest

import evalkit
from evalkit.reporting.summaries.layout import terminal
from evalkit.reporting.summaries.plan import plan_json, plan_summary
from tests.builders import history_of, run_of, spread


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The plan of the example project after ten nights."""
    config = tmp_path_factory.mktemp("plan") / "evalkit.toml"
    evalkit.init(config.parent)
    evalkit.baseline(config, runs=10, seed="night", progress=False)
    return evalkit.plan(config, simulations=80)


def test_it_covers_each_method_on_the_full_and_smoke_suites_at_a_few_trial_counts(example):
    assert [(suite.filter, suite.cases) for suite in example.suites] == [(None, 43), ("smoke", 12)]
    fixed = [(method, trials) for method in ("band", "evidence") for trials in (3, 5, 10)]
    for suite in example.suites:
        assert [(one.method, one.trials) for one in suite.outlooks] == [*fixed, ("check", 5), ("base", 5)]
        assert suite.outlook("band", 10).calls.value == suite.cases * 10


def test_more_trials_and_a_sharper_method_each_catch_a_smaller_drop(example):
    def drop(method, trials):
        return example.full.outlook(method, trials).drop.value

    assert drop("check", 5) < drop("band", 5)
    assert drop("band", 10) < drop("band", 3)


def test_the_text_is_labelled_scripted_states_its_sampling_error_and_fits_a_terminal(example):
    text = terminal(plan_summary(example))
    assert "scripted" in text
    assert "40 simulated checks" in text
    assert max(map(len, text.splitlines())) <= 100
    assert plan_json(example)["suites"][1]["filter"] == "smoke"


@pytest.fixture
def small(folder):
    """Three nights of four cases at one trial each, with no suite."""
    (folder / "evalkit.toml").write_text("max_trials = 4")
    nights = [run_of({"a": "P", "b": "P", "c": "P", "d": last}, day=d) for d, last in enumerate("PFP")]
    evalkit.gate_all(nights, record=True)


def test_a_small_suite_is_called_too_small_and_the_same_seed_gives_the_same_plan(cli, small):
    first, again, other = (cli("plan", "--simulations", 80, "--seed", seed, "--json") for seed in (1, 1, 2))
    assert (first.code, first.json["trials"]) == (0, 1)
    assert first.json["suites"][0]["too_small_for_a_band"]
    assert first.json == again.json
    assert first.json["suites"] != other.json["suites"]
    assert "Simulating 1 of 1" in first.err
    assert "3 nights say little" in first.json["warnings"][0]


def test_a_floor_at_the_usual_rate_is_named_as_the_cause_of_false_alarms(folder):
    history = history_of(*(run_of(spread(40, cases=10), day=day) for day in range(3)))
    plan = evalkit.plan(history=history, floor=0.8, simulations=80)
    assert plan.full.outlook("band", 5).false_alarms_by_reason["floor"] > 0.25
    assert any("floor is too near the usual rate" in warning for warning in plan_json(plan)["warnings"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--filter", "smoke"], "matches no case"),
        (["--simulations", "10"], "from 80 to 100,000"),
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
