"""`check` on the example project and its scripted model."""

import shutil
from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest

import evalkit
from evalkit.core.config import Config
from evalkit.gating.rounds import first_round_trials
from evalkit.reporting.summaries.verdict import verdict_summary


@pytest.fixture(scope="module")
def _with_ten_nights(tmp_path_factory):
    home = tmp_path_factory.mktemp("baseline")
    evalkit.init(home)
    evalkit.baseline(home / "evalkit.toml", runs=10, seed="night", progress=False)
    return home


@pytest.fixture
def shop(_with_ten_nights, folder):
    shutil.copytree(_with_ten_nights, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs"))
    return folder


def lose_refund_paragraph():
    prompt = Path("suite/system.md")
    prompt.write_text("\n".join(line for line in prompt.read_text().split("\n") if "refund" not in line))


def check(seed="pr", **options):
    return evalkit.check(seed=seed, progress=False, **options)


def test_unchanged_prompts_pass_in_fewer_calls_than_the_band_on_average(shop):
    verdicts = [check(f"pr-{number}") for number in range(10)]
    assert {(verdict.verdict, verdict.method) for verdict in verdicts} == {("pass", "evidence")}
    assert fmean(len(verdict.run.trials) for verdict in verdicts) < 200


def test_a_prompt_without_its_refund_paragraph_fails_naming_refunds(shop, cli):
    lose_refund_paragraph()
    result = cli("check", "--seed", "pr")
    assert result.code == 1
    assert "the 'refund' cases got worse" in result.out
    assert "differs from main: prompt" in result.out


def test_its_run_file_is_an_ordinary_one_that_gives_the_same_verdict(shop):
    lose_refund_paragraph()
    verdict = check()
    again = evalkit.gate(verdict.run.path, method="evidence")
    assert (again.reasons, again.evidence) == (verdict.reasons, verdict.evidence)


def test_a_drop_that_main_has_is_excused_for_a_pull_request_and_not_for_a_night(shop, cli):
    lose_refund_paragraph()
    assert [check(f"night-{number}", record=True).verdict for number in (11, 12)] == ["fail", "fail"]
    result = cli("check", "--seed", "pr", "--floor", "0")
    assert result.code == 0
    assert "Already failing on main since night-11" in result.out


def test_critical_cases_get_exactly_their_trials_and_the_budget_holds(shop):
    verdict = check(model="stub-2026-09-15", baseline_model="stub-2026-06-01", trials=4, max_trials=4)
    drawn = Counter(trial.case for trial in verdict.run.trials)
    assert {drawn[case.id] for case in verdict.run.cases if case.critical} == {4}
    assert min(drawn.values()) >= 3
    assert drawn.total() <= 4 * 40


def test_follow_ups_stay_out_of_the_rate_and_the_history(shop):
    verdict = check(trials=1, min_trials=1, floor=0, record=True)
    assert len(verdict.run.trials) > 40
    first_draws = [trial.outcome == "pass" for trial in verdict.run.trials if trial.index == 0]
    night = evalkit.load_history().nights[-1]
    assert night.cases.graded_by_case == [1] * len(night.cases.ids)
    assert night.rate == verdict.rate == pytest.approx(fmean(first_draws))


def test_a_limit_that_stops_the_draws_is_a_pass_that_says_so(shop):
    lose_refund_paragraph()
    limits = {"floor": 0, "min_trials": 1, "max_trials": 1, "case": ["refund-04", "account-01"]}
    verdicts = (check(f"pr-{n}", **limits) for n in range(12))
    verdict = next(one for one in verdicts if one.run.fails)
    assert (verdict.verdict, verdict.evidence.budget_spent) == ("pass", True)
    assert "limit on trials" in verdict_summary(verdict).headline


def test_an_outage_is_inconclusive_and_resuming_it_reaches_a_verdict(shop, cli):
    result = cli("check", "--seed", "pr", "--outage", "0.3", "--json")
    assert (result.code, result.json["reasons"]) == (2, ["errors"])
    assert not any(trial.follow_up for trial in evalkit.load_run(result.json["path"]).trials)
    assert "evalkit check --resume" in result.json["next_steps"][0]
    resumed = cli("check", "--resume", "--out", result.json["path"], "--json")
    assert (resumed.code, resumed.json["errors"], resumed.json["method"]) == (0, 0, "evidence")


def test_with_no_baseline_it_draws_its_trials_and_judges_as_gate_does(project):
    verdict = check()
    assert (len(verdict.run.trials), verdict.method, verdict.verdict) == (200, "evidence", "pass")


@pytest.mark.parametrize(
    "flags", [["--record", "--filter", "smoke"], ["--baseline-model", "typo"], ["--notebook", "a"]]
)
def test_what_can_be_refused_is_refused_before_the_first_call(shop, cli, flags):
    assert cli("check", *flags).code == 3
    assert not Path("runs").exists()


@pytest.mark.parametrize(("floor", "trials"), [(None, 3), (0.75, 3), (0.85, 5)])
def test_the_first_round_grows_where_chance_could_miss_the_floor(floor, trials):
    assert first_round_trials([0.9] * 40, Config(floor=floor)) == trials


def test_a_restart_makes_an_intended_change_the_baseline(shop, cli):
    lose_refund_paragraph()
    assert cli("baseline", "--runs", 3, "--seed", "new", "--restart", "shorter prompt").code == 0
    assert [night.run for night in check(floor=0).baseline_nights] == ["new-1", "new-2", "new-3"]
