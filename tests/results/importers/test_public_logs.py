"""Real tools' logs, against the counts that those tools' own readers give."""

import json
from collections import Counter

import pytest

import evalkit

REFUSED = {
    "inspect-v0.3.58_unscored.eval": "is unscored",
    "inspect-v0.3.95_no_samples.json": "has no samples",
}


@pytest.fixture
def logs(shared_data):
    return shared_data / "logs"


def counts_of(run):
    tally = run.tally
    columns = zip(tally.ids, tally.passes, tally.fails, tally.errors, strict=True)
    return {
        case: {"passes": passes, "fails": fails, "errors": errors} for case, passes, fails, errors in columns
    }


def test_every_log_gives_its_published_counts(logs):
    expected = json.loads((logs / "expected.json").read_text())
    assert expected.keys() > REFUSED.keys()
    for name in expected.keys() - REFUSED.keys():
        facts = expected[name]
        runs = evalkit.import_results(logs / name, scorer=facts.get("scorer"))
        totals = facts.get("totals_if_ConnectionError_is_error", facts["totals"])
        assert {key: sum(getattr(run, key) for run in runs) for key in totals} == totals, name
        assert all(run.finished == (facts.get("status") != "cancelled") for run in runs), name
        if "counts" in facts and not name.endswith(".xml"):
            assert {run.model: counts_of(run) for run in runs} == facts["counts"], name


def test_pytest_repeats_become_trials(logs):
    (run,) = evalkit.import_results(logs / "pytest-repeat.xml")
    facts = json.loads((logs / "expected.json").read_text())["pytest-repeat.xml"]
    assert {"": counts_of(run)} == facts["counts_if_ConnectionError_is_error"]


@pytest.mark.parametrize(
    ("name", "said"), [*REFUSED.items(), ("inspect-two-scorers.json", "--scorer: right_tool, exact_call")]
)
def test_a_log_that_cannot_be_read_as_it_is_says_why_and_writes_nothing(logs, folder, cli, name, said):
    result = cli("import", logs / name, "--out", "runs")
    assert (result.code, list(folder.iterdir())) == (3, [])
    assert said in result.err


@pytest.mark.parametrize("name", ["inspect-clean.eval", "promptfoo-clean.json", "promptfoo-clean.jsonl"])
def test_replies_tokens_and_times_are_kept(logs, name):
    (run,) = evalkit.import_results(logs / name)
    assert all(trial.reply.calls or trial.reply.text for trial in run.trials)
    assert all(trial.reply.input_tokens and trial.latency is not None for trial in run.trials)
    assert set(Counter(trial.case for trial in run.trials).values()) == {3}


def test_commands_take_a_log_of_one_run_directly(logs, folder, cli):
    clean, errors = logs / "promptfoo-clean.json", logs / "promptfoo-errors.json"
    assert cli("stats", clean, "--json").json["passes"] == 24
    assert cli("gate", clean, "--floor", 0.75).code == 0
    assert cli("gate", errors, "--floor", 0.75, "--json").json["reasons"] == ["errors"]
    assert cli("compare", clean, errors, "--json").json["cases"] == 10
    several = cli("gate", logs / "promptfoo-two-providers.jsonl")
    assert (several.code, "holds 2 runs" in several.err) == (3, True)
