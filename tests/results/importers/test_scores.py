"""Scores and costs from each kind of file, and tables under their own column names."""

import json
from pathlib import Path
from statistics import fmean

import pandas as pd
import pytest

import evalkit
from evalkit.core.errors import EvalkitError, FileError
from evalkit.results.run_file import write_run
from tests.results.logs import counts, inspect_log, junit_log, promptfoo_log, read, row, sample

pytestmark = pytest.mark.usefixtures("folder")

WRITTEN = Path(__file__).parent / "written"
RATED = (
    "time,case,Tone,grounded,answer,seed,cost,latency,input_tokens\n"
    "2026-03-01,a,4.5,1,42,7,0.25,1.5,1200\n2026-03-01,b,,0,Paris,7,,,\n2026-03-01,c,9,N/A,Rome,7,0,2,30\n"
)


def scores(run):
    return [trial.scores for trial in run.trials]


def test_a_table_keeps_its_numeric_columns_as_scores_and_costs():
    run = read(RATED)
    assert scores(run) == [{"tone": 4.5, "grounded": 1}, {"grounded": 0}, {"tone": 9}]
    assert (run.rate, run.scores, {trial.outcome for trial in run.trials}) == (None, {}, {None})
    costs = [(trial.reply.cost, trial.latency, trial.reply.input_tokens) for trial in run.trials]
    assert costs == [(0.25, 1.5, 1200), (None, None, None), (0, 2, 30)]


@pytest.mark.parametrize(
    "text",
    [
        RATED.replace(",", ";").replace(".", ","),
        RATED.replace("0.25", "$0.25").replace("1.5", "1500 ms").replace("1200", '"1,200"'),
        RATED.replace("latency", "Latency (ms)").replace("1.5", "1500").replace(",2,", ",2000,"),
        RATED.replace("N/A", "#DIV/0!").replace("b,,", "b,Failed,").replace("input_tokens", "promptTokens"),
        "Ratings\n\n" + RATED.replace("Tone", "scores.tone"),
    ],
)
def test_scores_and_costs_as_people_save_them_read_like_clean_ones(text):
    assert read(text) == read(RATED)


@pytest.mark.parametrize(
    "cell", ["1300.5", "1300,5", "1,300.5", "1.300,5", "1 300,5", "1'300.5", "１３００．５"]
)
def test_a_number_reads_alike_in_every_spelling_that_is_not_ambiguous(cell):
    (trial,) = read(f"case;points;latency\na;{cell};{cell}\n").trials
    assert (trial.scores, trial.latency) == ({"points": 1300.5}, 1300.5)


def test_a_word_among_scores_draws_a_warning_and_a_run_spelt_in_two_ways_is_one(caplog):
    run = read("run,case,tone\nmon,a,4\nmon,b,about 4\nMon,c,5\n")
    assert (run.name, scores(run)) == ("mon", [{"tone": 4}, {}, {"tone": 5}])
    assert "1 cell with no number under 'tone'" in caplog.text


def test_import_keeps_a_declaration_in_the_run_file_under_the_declared_spelling(cli):
    Path("t.csv").write_text(RATED)
    run = evalkit.load_run(
        cli("import", "t.csv", "--out", "runs", "--score", "Tone=1..5", "--json").json["path"]
    )
    assert (run.scores["Tone"].range, run.trials[0].scores["Tone"]) == ((1, 5), 4.5)
    slip = cli("import", "t.csv", "--out", "other", "--score", "tome=1..5")
    assert (slip.code, "Name one of: tone, grounded" in slip.err, Path("other").exists()) == (3, True, False)


def test_a_run_that_lost_a_declared_score_still_declares_it():
    Path("t.csv").write_text("run,case,outcome,tone\nmon,a,pass,4\ntue,a,pass,\n")
    assert [list(run.scores) for run in evalkit.import_results("t.csv", scores=["tone=1..5"])] == [
        ["tone"]
    ] * 2


def test_a_blank_outcome_beside_scores_is_refused_but_in_our_own_frames():
    with pytest.raises(FileError, match="line 3: has no outcome"):
        read("case,outcome,tone\na,pass,4\nb,,2\n")
    run = read("case,outcome,scores.tone,cost\na,pass,4,0.5\nb,,2,0.5\n")
    assert [(trial.outcome, trial.scores) for trial in run.trials] == [
        ("pass", {"tone": 4}),
        (None, {"tone": 2}),
    ]


def test_a_column_of_passes_and_fails_under_another_name_is_pointed_out(caplog):
    table = "case,success,tone\na,TRUE,4\nb,FALSE,2\n"
    assert (read(table).rate, "--column outcome=success" in caplog.text) == (None, True)
    assert scores(read(table, scores=["success=0..1"]))[1] == {"success": 0, "tone": 2}


def test_a_blank_or_a_value_off_the_range_is_no_outcome():
    run = read(RATED, scorer="tone", threshold=3, scores=["tone=1..5"])
    assert [trial.outcome for trial in run.trials] == ["pass", "error", "error"]


@pytest.mark.parametrize("values", [(0.2, 1), (0, 1)])
def test_a_declared_score_is_no_outcome_even_on_a_night_of_zeros_and_ones(values):
    table = "case,score\na,{}\nb,{}\n".format(*values)
    log = inspect_log(*(sample(case, value) for case, value in zip("ab", values, strict=True)))
    for text, name in ((table, "score"), (log, "match")):
        run = read(text, scores=[f"{name}=0..1"])
        assert (run.rate, scores(run)) == (None, [{name: value} for value in values])


@pytest.mark.parametrize(
    ("values", "hint"),
    [
        ((0.2, 1), "0.5, .*=0..1"),
        ((1, 2, 5), "3, .*=1..5"),
        ((2, 9), "5, .*=0..10"),
        ((40, 85), "50, .*=0..100"),
    ],
)
def test_the_hint_for_graded_scores_fits_their_range(values, hint):
    table = "case,score\n" + "".join(f"c{value},{value}\n" for value in values)
    for log in (table, inspect_log(*(sample(str(value), value) for value in values))):
        with pytest.raises(FileError, match=f"--threshold {hint}"):
            read(log)


@pytest.mark.parametrize(
    ("threshold", "warned"), [(0.5, "under every score (1 to 5)"), (80, "over every"), (3, "")]
)
def test_a_threshold_outside_the_scores_draws_a_warning(caplog, threshold, warned):
    read("case,score\na,1\nb,5\n", threshold=threshold, time="2026-03-01")
    assert warned in caplog.text if warned else not caplog.text


def test_inspects_scorers_are_scores_and_the_one_that_passes_or_fails_is_the_outcome():
    marks = {
        "match": {"value": "I"},
        "rubric": {"value": {"tone": 4, "facts": float("nan"), "note": "terse"}},
    }
    run = read(inspect_log(sample("a", None, scores=marks)))
    assert (counts(run), scores(run)) == ((0, 1, 0), [{"match": 0, "rubric.tone": 4}])
    assert scores(read(inspect_log(sample("a", "C")))) == [{}]


def test_promptfoos_named_scores_and_costs_are_kept_beside_its_verdict():
    run = read(
        promptfoo_log(row("a", True, score=1, namedScores={"tone": 0.8}, cost=0.02), row("b", False, cost=0))
    )
    assert (counts(run), scores(run)) == ((1, 1, 0), [{"tone": 0.8}, {}])
    assert [trial.reply.cost for trial in run.trials] == [0.02, None]


def test_a_junit_tests_properties_are_its_scores_and_costs():
    given = {"tone": 4, "cost": 0.5, "output_tokens": 9, "test_id": 7, "owner": "billing"}
    properties = "".join(f'<property name="{name}" value="{value}"/>' for name, value in given.items())
    (trial,) = read(junit_log(("a", f"<properties>{properties}</properties>"))).trials
    assert (trial.scores, trial.reply.cost, trial.reply.output_tokens) == ({"tone": 4}, 0.5, 9)


def test_a_log_of_replays_counts_each_reply_once():
    replay = row("a", True, response={"output": "Hi", "cached": True})
    assert read(promptfoo_log(row("a", True), replay, replay)).passes == 1


FOREIGN = "Scenario ID,topic,verdict,outcome,Q1\ns1,bags,PASS,refunded,4\ns2,seats,FAIL,moved,2\n"
NAMES = {"case": "Scenario ID", "kind": "topic", "outcome": "verdict", "tone": "q1"}


def test_any_table_reads_through_its_own_column_names(cli):
    run = read(FOREIGN, columns=NAMES)
    assert (run.tally.ids, run.tally.kinds, counts(run)) == (("s1", "s2"), ("bags", "seats"), (1, 1, 0))
    assert scores(run) == [{"tone": 4}, {"tone": 2}]
    frame = pd.read_csv("night.log")
    assert evalkit.from_frame(frame, columns=NAMES).trials == run.trials
    assert read(frame.to_json(orient="records", lines=True), columns=NAMES).trials == run.trials
    Path("t.csv").write_text(FOREIGN)
    flags = [part for pair in NAMES.items() for part in ("--column", "=".join(pair))]
    assert cli("gate", "t.csv", "--floor", 0.5, *flags).code == 0


def test_the_configs_columns_serve_a_table_that_has_them_and_no_other(cli):
    Path("evalkit.toml").write_text('[columns]\nid = "Scenario ID"\noutcome = "verdict"\nequals = "answer"\n')
    assert counts(read(FOREIGN.replace(",outcome", ",action"))) == (1, 1, 0)
    assert cli("stats", "night.log", "--json").json["passes"] == 1
    assert counts(read("case,outcome,verdict\na,pass,FAIL\n")) == (1, 0, 0)


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("case=scenario", "has no 'scenario' column among Scenario ID"),
        ("outcom=verdict", "'outcome'?"),
        ("x", "OURS="),
    ],
)
def test_a_wrong_column_is_named(flag, said):
    with pytest.raises(EvalkitError, match=said):
        read(FOREIGN, columns=[flag])


def test_a_run_remembers_the_file_and_the_flags_that_read_it(folder):
    Path("t.csv").write_text(FOREIGN)
    (run,) = evalkit.load_runs(folder, columns={"id": "Scenario ID", "outcome": "verdict"}, model="m")
    flags = ("--model", "m", "--column", "id=Scenario ID", "--column", "outcome=verdict")
    assert (run.path, run.read_with) == (folder / "t.csv", flags)
    assert evalkit.load_run(write_run(run, folder / "run.jsonl").path).read_with == ()


def test_nested_json_records_are_a_table():
    record = {"id": 7, "passed": True, "scores": {"tone": 4}, "metadata": {"year": 2024}, "output": {"a": 1}}
    (trial,) = read([record]).trials
    assert (trial.case, trial.outcome, trial.scores, trial.reply.text) == (
        "7",
        "pass",
        {"tone": 4},
        '{"a": 1}',
    )


def test_in_a_folder_of_results_a_sheet_of_other_numbers_is_passed_over(folder, caplog):
    Path("night.csv").write_text("case,outcome\na,pass\n")
    Path("cases.csv").write_text("id,input,difficulty\na,Hi,3\n")
    Path("cases.jsonl").write_text('{"id": "a", "result": "a greeting"}\n')
    assert [run.name for run in evalkit.import_results(folder)] == ["night"]
    assert caplog.text.count("passed over") == 2


def test_deepevals_saved_run():
    (saved,) = WRITTEN.glob("test_run_*.json")
    (run,) = evalkit.import_results(saved)
    assert [trial.outcome for trial in run.trials] == ["pass", "fail", "error", "pass"]
    assert (run.model, run.time.year, run.failures) == ("shop-bot", 2026, {"failed Exact Match": 1})
    first = run.trials[0]
    assert (first.case, first.scores, first.latency) == ("hours", {"Exact Match": 1, "Brevity": 0.8}, 1.5)
    assert (first.reply.cost, first.reply.calls[0].args) == (0.002, {"day": "mon"})
    assert (
        run.graded_by.items() >= {"threshold of Brevity": "0.5", "judge of Brevity": "scripted-judge"}.items()
    )
    assert counts(evalkit.import_results(saved, scorer="brevity", threshold=0.7)[0]) == (2, 1, 1)

    document = json.loads(saved.read_text())
    for number, test in enumerate(reversed(document["testCases"][1:])):
        test |= {"name": f"test_shop[test_case{number}]", "order": number}
    assert counts(read({"test_results": [{"name": "a", "success": True, "metrics_data": None}]})) == (1, 0, 0)
    assert set(read({"testRunData": document}).tally.ids) == set(run.tally.ids)


@pytest.mark.parametrize("name", ["ragas.csv", "ragas.json", "ragas-by-column.json"])
def test_a_ragas_table_takes_its_ids_from_its_inputs(name):
    (run,) = evalkit.import_results(WRITTEN / name, scorer="string_present")
    assert (counts(run), scores(run)[1]) == ((2, 1, 0), {"exact_match": 0, "string_present": 1})
    assert (run.cases[0].expect, run.trials[0].reply.text) == ({"expected": "At nine."}, "At nine.")
    assert read("question,faithfulness\nCan I return it?,1\n").tally.ids == run.tally.ids[2:]


@pytest.mark.parametrize("task", ["sums", "pick"])
def test_lm_evals_samples_give_the_means_that_it_reports(task):
    (samples,), (totals,) = WRITTEN.glob(f"samples_{task}_*"), WRITTEN.glob("results_*")
    (run,) = evalkit.import_results(samples)
    reported = json.loads(totals.read_text())["results"][task]
    means = {name: fmean(trial.scores[name] for trial in run.trials) for name in run.trials[0].scores}
    assert means == {
        name.removesuffix(",none"): v for name, v in reported.items() if "," in name and "stderr" not in name
    }
    assert (run.rate, len(run.trials)) == (means[run.graded_by["scorer"]], 3)
    assert (run.model, run.suite_name, run.finished, run.time.hour) == ("scripted", task, True, 19)
    Path(totals.name).write_text(totals.read_text())
    assert not read(samples.read_text().splitlines()[0], samples.name).finished
    with pytest.raises(FileError, match="--log_samples"):
        evalkit.import_results(totals)


def test_promptfoos_csv_has_the_cases_and_scores_of_its_json():
    whole, export = (evalkit.import_results(WRITTEN / f"promptfoo.{kind}")[0] for kind in ("json", "csv"))
    assert (export.model, export.tally.ids) == (whole.model, whole.tally.ids)
    assert scores(export)[:2] == [pytest.approx(one, abs=0.006) for one in scores(whole)[:2]]
    assert (whole.outages, whole.failures["crashed: TypeError"]) == ({"grader error": 1, "HTTP 503": 1}, 1)


def test_promptfoos_older_csv_holds_each_result_in_one_cell():
    Path("old.csv").write_text(
        'topic,"[a] Explain\n{{topic}}",[b] Explain\n'
        'rain,"[PASS] (0.90, tone: 0.80)\n\nWet (very).\n\nPass Reason: fine",[ERROR] API error: 503\n'
        'snow,"[FAIL] (0.00) Hm.\n\nFail Reason: Could not extract JSON from it",[FAIL] (0.00) No\n'
    )
    a, b = evalkit.import_results("old.csv")
    assert (a.model, counts(a), b.model, counts(b)) == ("a", (1, 0, 1), "b", (0, 1, 1))
    assert (a.trials[0].scores, a.trials[0].reply.text) == ({"score": 0.9, "tone": 0.8}, "Wet (very).")


def test_public_tables_give_their_published_means(shared_data):
    rag = evalkit.import_results(shared_data / "scores" / "azure_rag.csv")
    first = next(run for run in rag if run.name == "default1")
    names = ("groundedness", "relevance", "coherence", "similarity")
    assert [round(fmean(one[name] for one in scores(first)), 3) for name in names] == [
        4.79,
        4.785,
        4.835,
        3.435,
    ]
    runs = evalkit.import_results(shared_data / "scores" / "holmesgpt_models.csv", scores=["score=0..1"])
    trials = next(run for run in runs if run.model == "gpt-4.1").trials
    means = [
        fmean(column)
        for column in zip(*((t.scores["score"], t.reply.cost, t.latency) for t in trials), strict=True)
    ]
    assert means == pytest.approx([0.740, 0.111, 55], rel=0.01)


def test_holmesgpts_five_runs_are_judged_at_an_error_share_of_a_fifth(shared_data):
    runs = [
        run
        for run in evalkit.import_results(shared_data / "trials" / "holmesgpt_runs.csv")
        if run.model == "gpt-4.1"
    ]
    verdicts = evalkit.gate_all(runs, record=True, config=evalkit.Config(max_error_share=0.2))
    assert [verdict.verdict != "inconclusive" for verdict in verdicts] == [True] * 5
