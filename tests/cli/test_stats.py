from dataclasses import replace

import pytest

from evalkit.core.trials import Reply
from evalkit.results.run_file import write_run
from tests.builders import run_of


def test_tau_bench_gives_its_published_pass_hat_k(cli, folder, shared_data):
    found = cli("stats", shared_data / "trials" / "taubench_airline.csv", "--json").json
    assert [round(share, 3) for share in found["pass_hat_k"]] == [0.420, 0.273, 0.220, 0.200]
    assert (found["cases"], found["passes"], found["fails"], found["errors"]) == (50, 84, 116, 0)


def test_cruxeval_gives_its_published_pass_at_k(cli, folder, shared_data):
    cli("import", shared_data / "trials" / "cruxeval_output_gpt4.csv", "--out", "runs")
    assert round(cli("stats", "runs/gpt-4-0613_temp0.2", "--json").json["pass_at_k"][0], 3) == 0.687
    assert round(cli("stats", "runs/gpt-4-0613_temp0.8", "--json").json["pass_at_k"][4], 3) == 0.730


@pytest.fixture
def metered(folder):
    run = run_of({"refund-1": "PPF", "track-1": "PPP"})
    reply = Reply(input_tokens=1000, output_tokens=100)
    trials = (replace(trial, reply=reply, latency=(n + 1) / 4) for n, trial in enumerate(run.trials))
    write_run(replace(run, trials=tuple(trials)), folder / "run.jsonl")


def test_the_text_has_counts_tokens_latency_and_a_cost_from_the_configs_prices(cli, folder, metered):
    (folder / "evalkit.toml").write_text("[prices.m1]\ninput = 2\noutput = 10\n")
    out = cli("stats", "run.jsonl").out
    assert "The rate is 83.3% (5/6)" in out
    assert "6,000 in, 600 out" in out
    assert "median 875 ms, 95th percentile 1.50 s" in out
    assert "$0.0180, or $3.00 per 1,000 trials" in out


def test_without_a_price_the_cost_is_unknown_and_not_zero(cli, metered):
    assert cli("stats", "run.jsonl", "--json").json["usage"]["cost"] is None
    assert "`prices` lack this model" in cli("stats", "run.jsonl").out


def test_a_run_of_nothing_but_errors_is_described_and_exits_0(cli, folder):
    write_run(run_of({"a": "EE"}), folder / "run.jsonl")
    result = cli("stats", "run.jsonl")
    assert (result.code, cli("stats", "run.jsonl", "--json").json["rate"]) == (0, None)
    assert "No trial was graded" in result.out


def test_a_folder_of_several_runs_is_refused_with_their_files(cli, folder):
    for day in (0, 1):
        write_run(run_of({"a": "P"}, day=day), folder / f"{day}.jsonl")
    result = cli("stats", ".")
    assert result.code == 3
    assert "holds 2 runs" in result.err
    assert "0.jsonl, 1.jsonl" in result.err
