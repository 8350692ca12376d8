"""What a file's own format settles: billed tokens, directions, positions, and what is no score."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import evalkit
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.panel import Panel
from tests.results.logs import TIME, counts, inspect_log, junit_log, promptfoo_log, read, row, sample

pytestmark = pytest.mark.usefixtures("folder")

KEY = "AKIA" + "MADE0UP7" * 2


def tokens(run):
    reply = run.trials[0].reply
    return reply.input_tokens, reply.output_tokens, reply.cached_tokens, reply.cache_write_tokens


@pytest.mark.parametrize(
    ("usage", "billed"),
    [
        ({"total_tokens": 1120, "reasoning_tokens": 1000}, (100, 1020, None, None)),
        ({"total_tokens": 120, "reasoning_tokens": 15}, (100, 20, None, None)),
        (
            {"total_tokens": 170, "input_tokens_cache_read": 20, "input_tokens_cache_write": 30},
            (150, 20, 20, 30),
        ),
        ({"input_tokens_cache_write": 30}, (130, 20, None, 30)),
        ({"total_tokens": 120, "input_tokens_cache_read": 60}, (100, 20, 60, None)),
    ],
)
def test_inspects_billed_tokens(usage, billed):
    used = {"m": {"input_tokens": 100, "output_tokens": 20} | usage}
    assert tokens(read(inspect_log(sample("a", "C", model_usage=used)))) == billed


@pytest.mark.parametrize(
    ("usage", "billed"),
    [
        ({"total": 620, "cached": 40, "completionDetails": {"reasoning": 500}}, (100, 520, 40, None)),
        ({"total": 120, "completionDetails": {"cacheCreationInputTokens": 70}}, (100, 20, None, 70)),
    ],
)
def test_promptfoos_billed_tokens(usage, billed):
    response = {"output": "Hi", "tokenUsage": {"prompt": 100, "completion": 20} | usage}
    assert tokens(read(promptfoo_log(row("a", True, response=response)))) == billed


@pytest.mark.parametrize(
    ("columns", "cells", "billed"),
    [
        ("total_tokens", "900", (100, 800, None, None)),
        ("reasoning_tokens", "500", (100, 520, None, None)),
        ("reasoning_tokens", "5", (100, 20, None, None)),
        ("cache_creation_input_tokens", "4000", (4100, 20, None, 4000)),
        ("cached_tokens,cache_write_tokens", "10,30", (100, 20, 10, 30)),
    ],
)
def test_a_tables_billed_tokens(columns, cells, billed):
    assert (
        tokens(read(f"case,outcome,input_tokens,output_tokens,{columns}\na,pass,100,20,{cells}\n")) == billed
    )


def deepeval_log(*tests):
    return {"testRunData": {"testCases": [{"name": f"c{n}"} | test for n, test in enumerate(tests)]}}


@pytest.mark.parametrize(("passed", "wrong"), [(True, "lower"), (False, "higher")])
def test_deepevals_own_passes_settle_which_way_a_score_is_good(cli, passed, wrong):
    metric = {"name": "Bias", "score": 0.9, "threshold": 0.5, "success": passed}
    saved = read(deepeval_log({"success": passed, "metricsData": [metric]}), out="runs", time=TIME).path
    for better in ("higher", "lower"):
        Path("evalkit.toml").write_text(f'[scores.bias]\nrange = [0, 1]\nbetter = "{better}"\n')
        for command in (("stats", "night.log"), ("gate", saved), ("import", "night.log", "--out", better)):
            assert ("against its declaration" in cli(*command).err) == (better == wrong)


@pytest.mark.parametrize(
    ("graded", "outcome"),
    [
        ({"expectationsData": {"success": True, "score": 1}}, "pass"),
        ({"expectationsData": {"success": False, "score": 0}}, "fail"),
        ({"expectationsData": {"success": False, "error": "Error code: 503"}}, "error"),
        ({"classifications": [{"name": "Intent", "expectedLabel": "refund", "success": True}]}, "pass"),
        ({"classifications": [{"name": "Intent", "expectedLabel": "refund", "success": False}]}, "fail"),
        ({"classifications": [{"name": "Intent", "success": False, "error": "timed out"}]}, "error"),
    ],
)
def test_deepevals_expectations_and_classifications(graded, outcome):
    test = {"success": outcome == "pass", "metricsData": []} | graded
    assert read(deepeval_log(test)).trials[0].outcome == outcome


def test_a_deepeval_file_of_only_a_link_is_refused_for_that():
    with pytest.raises(FileError, match="only DeepEval's link"):
        read({"testRunLink": "https://example.com/runs/1"})


def test_adks_codes_are_outcomes_and_no_score():
    metrics = [{"metric_name": "match", "score": 0.5, "eval_status": 2}]
    results = [
        {"eval_id": f"c{n}", "final_eval_status": code, "overall_eval_metric_results": measured}
        for n, (code, measured) in enumerate([(1, metrics), (2, metrics), (2, []), (3, [])])
    ]
    run = read({"creation_timestamp": 1790000001.5, "eval_case_results": results})
    assert (counts(run), run.trials[0].scores, run.time.year) == ((1, 1, 2), {"match": 0.5}, 2026)


def test_times_and_codes_are_no_scores_and_grouped_costs_are_costs():
    record = {"id": "a", "finishedAt": 17, "stamp": 1790000000, "eval_status": 2, "http.status_code": 200}
    record["metrics"] = {"start": 3.5, "duration": 1.5, "estimated_cost": 0.25}
    with pytest.raises(FileError, match=r"no 'outcome' column among id, finishedAt"):
        read([record])
    (trial,) = read([record | {"scores": {"tone": 4}}]).trials
    assert (trial.scores, trial.latency, trial.reply.cost) == ({"tone": 4}, 1.5, 0.25)


@pytest.mark.parametrize(("no", "yes"), [("FALSE", "TRUE"), (0, 1)])
def test_a_column_of_unknown_meaning_is_not_offered_as_the_outcome(caplog, no, yes):
    run = read(f"case,tone,skipped,flagged\na,4,{no},FALSE\nb,0,{yes},TRUE\n", time=TIME)
    assert (run.trials[0].scores, run.skipped, caplog.text) == ({"tone": 4}, ("b",), "")


@pytest.mark.parametrize(
    ("provider", "error", "outcome"),
    [
        ("vertex:flash", "Error: No candidates returned.", "error"),
        ("openai:chat:m", "TypeError: Cannot read properties of undefined", "error"),
        ("file://agent.js", 'Error: it said {"error": {"code": 404, "message": "no model"}}', "error"),
        ("file://agent.js", "Error: no such order", "fail"),
        ("python:agent.py", "KeyError: 'order'", "fail"),
    ],
)
def test_only_the_users_own_code_can_crash_under_promptfoo(provider, error, outcome):
    result = row("a", False, failureReason=2, response={}, error=error, provider={"id": provider})
    assert read(promptfoo_log(result)).trials[0].outcome == outcome


NUMBERED = {
    "table": lambda rows: "id,input,outcome\n" + "".join(f"{n},{q},{ok}\n" for n, q, ok in rows),
    "inspect": lambda rows: inspect_log(*(sample(n, ok, input=q) for n, q, ok in rows)),
    "deepeval": lambda rows: deepeval_log(
        *({"name": f"test_ask[row{n}]", "input": q, "success": ok} for n, q, ok in rows)
    ),
    "lm-eval": lambda rows: [
        {"doc_id": n, "doc": {"q": q}, "filtered_resps": [], "acc": int(ok)} for n, q, ok in rows
    ],
}


@pytest.mark.parametrize("tool", NUMBERED)
def test_a_row_that_shifts_the_others_is_no_regression_and_a_break_still_is(tool):
    def night(questions, day, broken=False):
        rows = [(n, f"q{q}", q % 2 == 0 and not broken) for n, q in enumerate(questions, 1)] * 4
        return read(NUMBERED[tool](rows), time=f"2026-03-0{day}")

    for day in (1, 2, 3):
        evalkit.gate(night(range(12), day), record=True)
    assert evalkit.gate(night(range(-1, 12), 4), method="evidence").verdict != "fail"
    assert evalkit.gate(night(range(12), 4, broken=True), method="evidence").verdict == "fail"


@pytest.mark.parametrize("save", ["to_csv", "to_json"])
def test_a_transcripts_id_comes_from_the_users_turns(save):
    def ids(answer):
        talks = [[{"type": "human", "content": q}, {"type": "ai", "content": answer}] for q in "ab"]
        return read(getattr(pd.DataFrame({"user_input": talks, "goal": 1}), save)()).tally.ids

    assert ids("Yes") == ids("It's a no") == read("user_input,goal\na,1\nb,1\n").tally.ids


@pytest.mark.parametrize("orient", ["split", "records", "columns", "table", "index"])
def test_a_frame_reads_alike_however_pandas_saves_it(orient):
    frame = pd.DataFrame({"case": ["a", "b"], "outcome": ["pass", "fail"], "tone": [4, 2]})
    assert read(frame.to_json(orient=orient)).trials == evalkit.from_frame(frame).trials


def test_lm_evals_model_is_found_under_any_output_path():
    stamp = "2026-03-01T10-00-00.5"
    Path(f"mine_{stamp}.json").write_text(json.dumps({"configs": {}, "model_name": "small"}))
    log = {"doc_id": 0, "filtered_resps": ["4"], "acc": 1}
    assert read(log, f"samples_sums_{stamp}.jsonl").model == "small"


@pytest.mark.parametrize(
    "log",
    [
        f"case,kind,outcome,reply,reason\n{KEY},{KEY},fail,{KEY},{KEY}\n",
        f"input,expected,outcome\n{'Please use ' * 3}{KEY},{KEY},pass\n",
        junit_log((f"test_a[{KEY}]", f'<failure message="{KEY}"/>'), (f"b{' ' + KEY}", "<skipped/>")),
        inspect_log(sample(KEY, "C", input=KEY, target=KEY), model=KEY, task=KEY),
        promptfoo_log(row(KEY, False, error=KEY, provider={"id": KEY}, response={"output": {"k": KEY}})),
        deepeval_log({"name": KEY, "input": KEY, "actualOutput": KEY, "success": True}),
    ],
    ids=range(6),
)
def test_no_part_of_a_key_is_saved(log):
    saved = read(log, out="runs").path
    assert KEY[:10] not in f"{saved} {saved.read_text()}"


def test_numbers_that_json_lacks_leave_a_run_file_readable():
    call = {"name": "f", "inputParameters": {"x": float("nan"), "y": "\ud800"}}
    log = deepeval_log({"actualOutput": "\ud800", "success": True, "toolsCalled": [call]})
    assert evalkit.load_run(read(log, out="runs").path).trials[0].reply.calls[0].args["x"] is None


def test_merge_joins_the_files_of_one_run():
    jobs = [("test_ask[a]", ""), ("test_ask[b]", "<skipped/>")], [("test_tone[a]", "<failure/>")]
    for number, tests in enumerate([*jobs, [("test_ask[b]", "")]]):
        Path(f"job{number}.xml").write_text(junit_log(*tests))
    merged = evalkit.merge(".", "whole/run.jsonl")
    assert (merged.tally.ids, merged.skipped) == (("test_ask[a]", "test_tone[a]", "b"), ())
    assert (counts(evalkit.load_run("whole/run.jsonl")), merged.finished) == ((2, 1, 0), True)
    with pytest.raises(EvalkitError, match="overlap: both have 'a'"):
        evalkit.merge(["job0.xml", "job0.xml"])
    with pytest.raises(EvalkitError, match="differs in: model"):
        evalkit.merge(["job0.xml", evalkit.load_run("job1.xml", model="other")])


@pytest.mark.parametrize("wrap", [list, lambda records: {"results": records}])
def test_lists_of_the_same_cases_are_runs_and_lists_of_different_ones_are_topics(wrap):
    def runs(**lists):
        document = {
            key: wrap([{"id": case, "passed": key == "new"} for case in own]) for key, own in lists.items()
        }
        Path("t.json").write_text(json.dumps(document))
        return [(run.name.partition(".")[0], *counts(run)) for run in evalkit.import_results("t.json")]

    assert runs(old="ab", new="ab") == [("old", 0, 2, 0), ("new", 2, 0, 0)]
    assert runs(old="ab", new="cd") == [("t", 2, 2, 0)]


def test_adks_result_saved_as_one_string():
    log = {
        "creation_timestamp": 1790000001.5,
        "eval_case_results": [{"eval_id": "a", "final_eval_status": 1}],
    }
    assert read(json.dumps(json.dumps(log))) == read(log)


@pytest.mark.parametrize(
    ("name", "by_position"), [("7", True), ("Q7", True), ("test_case_7", True), ("refund", False)]
)
def test_an_id_with_a_number_is_known_by_its_input(name, by_position):
    assert bool(read(f"id,input,outcome\n{name},Hi,pass\n").cases[0].content_hash) == by_position


def numbered(questions, name="T-{}", column="input", template="{}"):
    rows = [{"id": name.format(n), column: template.format(asked)} for n, asked in enumerate(questions)]
    return evalkit.from_frame(pd.DataFrame(rows).assign(outcome=True)).tally


def matched(now, then):
    return [row >= 0 for row in Panel.of_counts(now, then).rows[1]]


@pytest.mark.parametrize("column", ["input", "prompt"])
@pytest.mark.parametrize("name", ["{}", "T-{}", "gsm8k/{}", "{}_refund", "test_a[row{}]"])
def test_an_inserted_row_takes_no_other_rows_history(name, column):
    assert matched(numbered("axbc", name, column), numbered("abc", name, column)) == [1, 0, 0, 0]


@pytest.mark.parametrize("template", ["{}", "{}\nQuestion: {{}}"])
def test_an_edit_to_what_all_prompts_share_is_no_edit_to_the_cases(template):
    then, now = (numbered("ab", column="prompt", template=template.format(one)) for one in ("Hi.", "Go."))
    assert all(matched(now, then))


@pytest.mark.parametrize("fingerprint", ["", "0123456789"], ids=["imported with no hash", "drawn"])
def test_a_numbered_case_still_matches_nights_that_hold_no_hash_of_its_kind(fingerprint):
    now = numbered("ab")
    assert all(matched(now, replace(now, fingerprints=(fingerprint,) * 2)))


@pytest.mark.parametrize(
    "saved",
    [
        "[{{'content': 'Hi', 'type': 'human'}}\n {{'content': '{}', 'type': 'ai'}}]",
        '{{"messages": [{{"role": "user", "content": "Hi"}}, {{"role": "assistant", "content": "{}"}}]}}',
        "[HumanMessage(content='Hi', metadata=None, type='human'), AIMessage(content='{}', type='ai')]",
        """{{'messages': [HumanMessage(content="Hi", id='{0}')\n AIMessage(content='{0}', x=<A: 1>)]}}""",
    ],
)
def test_a_transcript_is_known_by_the_users_turns_however_it_was_saved(saved):
    cells = [saved.format("Yes"), saved.format("No"), "Hi"]
    assert len(evalkit.from_frame(pd.DataFrame({"input": cells, "outcome": True})).cases) == 1


def test_a_lone_column_of_seconds_is_not_what_a_threshold_applies_to():
    with pytest.raises(FileError, match="no 'outcome' column among id, elapsed"):
        read("id,elapsed\na,2.5\nb,0.2\n", threshold=1)


def test_no_threshold_is_made_up_for_what_may_be_codes():
    with pytest.raises(FileError, match=r"'200' under .* with --threshold\. Else"):
        read("id,result\na,200\nb,500\n")
