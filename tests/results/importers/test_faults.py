"""Whose fault an error in another tool's file is, what shows that a run is not whole, and what graded it."""

import json
from pathlib import Path

import pytest

import evalkit
from evalkit.core.errors import EvalkitError, FileError
from evalkit.results.ids import with_known_ids
from tests.results.logs import WRITERS, counts, inspect_log, junit_log, promptfoo_log, read, row, sample

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("tool", WRITERS)
def test_every_format_tells_a_pass_a_fail_an_outage_a_crash_and_a_skip_apart(tool):
    write, options = WRITERS[tool]
    run = read(write({"a": "PPF", "b": "EC", "c": "SS", "d": "SP"}), **options)
    assert (counts(run), len(run.cases), run.finished) == ((3, 2, 1), 3, True)
    assert len(run.skipped) == (tool in ("table", "records", "junit", "inspect", "deepeval"))


@pytest.mark.parametrize(
    ("element", "outcome", "reason"),
    [
        ('<error type="java.lang.NullPointerException"/>', "fail", "crashed: NullPointerException"),
        ('<error message="ValueError: no such order"/>', "fail", "crashed: ValueError"),
        (
            "<error>Traceback (most recent call last):\n  f()\nKeyError: 1</error>",
            "fail",
            "crashed: KeyError",
        ),
        (
            "<failure>Traceback (most recent call last):\nRateLimitError: no</failure>",
            "error",
            "RateLimitError",
        ),
        ('<failure message="the reply should say service unavailable"/>', "fail", "failed assertion"),
        ("<Failure/>", "fail", "failed assertion"),
        ("<aborted/>", "error", "error"),
        ('<error type="OrderMissing" message="OrderMissing: A1"/>', "fail", "crashed: OrderMissing"),
        ('<error type="java.net.SocketTimeoutException"/>', "error", "SocketTimeoutException"),
        (
            '<error type="RuntimeException">x\nCaused by: java.net.ConnectException</error>',
            "error",
            "ConnectException",
        ),
        ('<failure type="Net::ReadTimeout" message="no data"/>', "error", "ReadTimeout"),
        ('<error type="Guzzle\\ConnectException">T::t</error>', "error", "ConnectException"),
        (
            '<failure type="failure" message="System.HttpRequestException : Connection refused"/>',
            "error",
            "HttpRequestException",
        ),
        (
            '<failure message="NoAnswerError: x">E   openai.APITimeoutError: slow\n\n'
            "The above exception was the direct cause of the following exception:</failure>",
            "error",
            "APITimeoutError",
        ),
        (
            '<failure message="KeyError: 1">E   TimeoutError: slow\n\nDuring handling of the above</failure>',
            "fail",
            "crashed: KeyError",
        ),
        (
            '<failure message="ExceptionGroup: x">\n  | httpx.ConnectError: no</failure>',
            "error",
            "ConnectError",
        ),
        (
            '<failure message="ExceptionGroup: x">\n  | ReadError: no\n  | AssertionError: no</failure>',
            "fail",
            "failed assertion",
        ),
        ("<error>the worker went away</error>", "error", "error"),
        ('<error message="failed on setup with &quot;KeyError: 1&quot;"/>', "error", "KeyError"),
        (
            "<failure>Error: expect(received).toBe(expected)\n\nExpected: 429</failure>",
            "fail",
            "failed assertion",
        ),
        ("<failure message=\"assert 'connection refused' in reply\"/>", "fail", "failed assertion"),
        ("<failure>Error: 503 Service Unavailable</failure>", "error", "provider error"),
        ("<failure>Error: read ECONNRESET</failure>", "error", "provider error"),
        ("<failure>TypeError: fetch failed</failure>", "error", "TypeError"),
        ("<failure>TypeError: order is undefined</failure>", "fail", "crashed: TypeError"),
        ('<failure>Error: thrown: "Exceeded timeout of 5000 ms for a test.</failure>', "fail", "timed out"),
        ('<failure message="ConnectionError: x"/><failure message="assert 0"/>', "fail", "failed assertion"),
        (
            '<failure type="testCodeFailure">[Error]\n  cause: Error: read ECONNRESET</failure>',
            "error",
            "provider error",
        ),
        ('<skipped/><failure message="assert 0"/>', "fail", "failed assertion"),
        ('<failure type="Errno::ECONNREFUSED" message="no"/>', "error", "ECONNREFUSED"),
        ('<failure type="Faraday::ConnectionFailed" message="no"/>', "error", "ConnectionFailed"),
        ('<failure type="testCodeFailure" message="aborted due to timeout"/>', "error", "provider error"),
        ('<failure type="cancelledByParent" message="it was cancelled"/>', "error", "cancelled"),
        (
            "<failure>'Bad gateway' == 'Hi'\nAssertionError [ERR_ASSERTION]: no\n    at a.js:1</failure>",
            "fail",
            "failed assertion",
        ),
        (
            '<failure message="a.spec.ts:3:1 greets">greets\n    Error: 429 Wait\n    at a.ts</failure>',
            "error",
            "rate limited",
        ),
        (
            '<failure message="Test method T threw exception: &#10;System.Net.SocketException: no">'
            "   at T()</failure>",
            "error",
            "SocketException",
        ),
        ('<failure message="no greeting">The reply:\nError: 429 Wait</failure>', "fail", "failed assertion"),
    ],
)
def test_junit_goes_by_what_was_raised_and_not_by_the_tag(element, outcome, reason):
    (trial,) = read(junit_log(("a", element))).trials
    assert (trial.outcome, trial.reason) == (outcome, reason)


def go_failure(*logged, end=""):
    lines = "".join(f"    shop_test.go:7: {line}\n" for line in logged)
    return f'<failure message="Failed" type="">=== RUN   T\n{lines}--- FAIL: T (0.00s)\n{end}</failure>'


TESTIFY = "\n\tError Trace:\tshop_test.go:7\n\tError:\t"
GO_OUTAGE, GO_WRONG = go_failure("ask: dial tcp: i/o timeout"), go_failure("no refund")


@pytest.mark.parametrize(
    ("logged", "outcome"),
    [
        (["asking", 'ask: Post "http://shop": dial tcp: connection refused'], "error"),
        (['POST "http://shop/v1": 401 Unauthorized {"error": "no"}'], "error"),
        (["expected no error, got: context deadline exceeded"], "error"),
        (["Ask() error = status code: 503, want nil"], "error"),
        ([f"{TESTIFY}Received unexpected error:\n\t\t429 Too Many Requests"], "error"),
        ([f"{TESTIFY}Not equal:\n\t\tactual: bad gateway"], "fail"),
        (["retrying: connection refused", "no refund"], "fail"),
        (["got service unavailable, want a refund"], "fail"),
        (['no refund in "We are overloaded"'], "fail"),
    ],
)
def test_a_go_test_goes_by_what_it_logged_last(logged, outcome):
    (trial,) = read(junit_log(("TestAsk", go_failure(*logged)))).trials
    assert trial.outcome == outcome


@pytest.mark.parametrize(
    ("subtests", "parents"), [([GO_OUTAGE, GO_OUTAGE], "ee"), ([GO_OUTAGE, GO_WRONG], "fe")]
)
def test_a_go_test_that_only_its_subtests_failed_ends_as_they_did(subtests, parents):
    above = [(name, go_failure()) for name in ("TestAsk/shop", "TestAsk")]
    run = read(junit_log(*(test for inner in subtests for test in (("TestAsk/shop/a", inner), *above))))
    assert "".join(trial.outcome[0] for trial in run.trials if trial.case == "t::TestAsk") == parents


@pytest.mark.parametrize(
    ("panic", "reason"), [("index out of range", "crashed: panic"), ("test timed out after 9s", "timed out")]
)
def test_a_go_panic_fails_its_test_and_leaves_the_run_incomplete(panic, reason):
    failure = go_failure(end=f"panic: {panic}\n\ngoroutine 7 [running]:")
    run = read(junit_log(("TestA", ""), ("TestB", failure)))
    assert (counts(run), run.trials[1].reason, run.finished) == ((1, 1, 0), reason, False)


def test_junits_statuses_and_surefires_attempts():
    outage = '<flakyError type="java.net.ConnectException"><stackTrace>at ask</stackTrace></flakyError>'
    run = read(
        junit_log(
            ('off" status="disabled', ""),
            ('later" result="suppressed', ""),
            ('bad" status="failed', ""),
            ("flaky", f'<flakyFailure message="no"/>{outage}'),
            ("broken", '<failure message="no"/><rerunFailure message="no"/><rerunError type="KeyError"/>'),
        )
    )
    assert (counts(run), run.skipped) == ((1, 5, 1), ("t::off", "t::later"))


def test_pytests_reruns_are_trials_and_its_subtests_and_teardowns_are_not():
    (run,) = evalkit.import_results(Path(__file__).parent / "written" / "pytest.xml")
    outcomes = {case.id.rpartition("::")[2]: "" for case in run.cases}
    for trial in run.trials:
        outcomes[trial.case.rpartition("::")[2]] += trial.outcome[0]
    assert outcomes == {
        **{"test_flaky": "ffp", "test_broken": "ff", "test_sub": "f", "test_subok": "p", "test_u": "f"},
        **{"test_td": "f", "test_td_ok": "e", "test_prop": "p"},
    }
    assert (run.trials[-1].scores, run.finished) == ({"tone": 4}, False)


@pytest.mark.parametrize(
    "suite",
    [
        '<testsuite><testcase name="[setup failed]"><error message="Build error"/></testcase></testsuite>',
        '<testsuite timestamp="1970-01-01"><testcase name="a.test.tsx"><failure/></testcase></testsuite>',
        '<testsuite><testcase name="initializationError"><error type="KeyError"/></testcase></testsuite>',
        '<testsuite><testcase name="mod"><error message="collection failure"/></testcase></testsuite>',
        '<testsuite><testcase name="TestMain"><failure message="Failed"/></testcase></testsuite>',
        '<testsuite><testcase name="" classname="T"><error type="java.lang.Error"/></testcase></testsuite>',
        '<testsuite tests="0" errors="1" timestamp="0001-01-01T00:00:00"/>',
        '<testsuite><error message="out of memory"/></testsuite>',
        '<testsuite name="pytest"><testcase time="0"/></testsuite>',
    ],
)
def test_tests_that_never_started_leave_a_run_incomplete_and_its_date_alone(suite):
    run = read(junit_log(("a", "")).replace("</testsuites>", f"{suite}</testsuites>"))
    assert (run.passes, run.fails, run.finished, run.time.year) == (1, 0, False, 2026)


def test_a_jest_test_with_an_empty_name_is_a_test():
    run = read(junit_log(("a", ""), ("", "<failure/>")))
    assert (counts(run), run.finished) == ((1, 1, 0), True)


@pytest.mark.parametrize("order", [1, -1])
def test_a_pytest_case_keeps_its_id_when_a_second_function_shares_its_parameters(order):
    answers = [("test_answer[a]", ""), ("test_answer[b]", "<failure/>")]
    tones = [("test_tone[a]", "<failure/>"), ("test_tone[b]", "")]
    alone, joined = read(junit_log(*answers)), read(junit_log(*(answers + tones)[::order]))
    matched = with_known_ids(joined, [alone.tally]).tally
    rates = dict(zip(matched.ids, matched.rates, strict=True))
    assert rates == {"a": 1, "b": 0, "t::test_tone[a]": 0, "t::test_tone[b]": 1}
    assert with_known_ids(read(junit_log(*tones)), [matched]).tally.ids == (
        "t::test_tone[a]",
        "t::test_tone[b]",
    )
    assert with_known_ids(joined, [joined.tally]) == joined


def test_a_skipped_pytest_case_is_known_by_its_earlier_id():
    alone = read(junit_log(("test_answer[a]", "")))
    joined = read(junit_log(("test_answer[a]", "<skipped/>"), ("test_tone[a]", "")))
    assert with_known_ids(joined, [alone.tally]).skipped == ("a",)


@pytest.mark.parametrize(
    ("value", "more", "outcome"),
    [
        ("c", {}, "pass"),
        (" i", {}, "fail"),
        (None, {"error": {"message": "ValueError('no order')"}}, "fail"),
        (None, {"error": {"message": "RetryError(<Future raised RateLimitError>)"}}, "error"),
        (
            None,
            {"error": {"message": "KeyError('x')", "traceback": 'File "t.py", line 9, in score\n'}},
            "error",
        ),
        ("C", {"error": {"message": "RuntimeError('cleanup failed')"}}, "pass"),
        ("C", {"error": {"message": "TimeoutError()"}}, "pass"),
        ("I", {"error": {"message": "APIConnectionError('Connection error.')"}}, "error"),
        (
            None,
            {"scores": {"match": {"value": "I", "explanation": "Grade not found in model output: ok"}}},
            "error",
        ),
    ],
)
def test_inspects_grades_and_errors(value, more, outcome):
    assert read(inspect_log(sample("a", value, **more), sample("b", "C"))).trials[0].outcome == outcome


def test_shuffled_inspect_samples_that_differ_only_in_their_choices_are_two_cases():
    def ids(*choices):
        samples = [sample(n, "C", choices=list(one)) for n, one in enumerate(choices, 1)]
        samples += [sample(len(samples) + n, "C", input=f"q{n}", choices=["x"]) for n in (1, 2, 3)]
        dataset = {"shuffled": True, "sample_ids": [one["id"] for one in samples]}
        return set(read(inspect_log(*samples, dataset=dataset)).tally.ids)

    assert len(ids("ab", "cd")) == 5
    assert ids("ab", "cd") == ids("dc", "ba")
    assert len(ids("ab", "cd") & ids()) == 3


def check(passed, reason="graded", kind="llm-rubric", score=None, metric=None, **more):
    score = int(passed) if score is None else score
    return {
        "pass": passed,
        "score": score,
        "reason": reason,
        "assertion": {"type": kind, "metric": metric},
    } | more


def graded(*checks, success=False, **more):
    return row("q", success, gradingResult={"pass": success, "componentResults": checks}, **more)


THREW = "Custom function threw error: "
LOST = check(False, "anything", metadata={"graderError": True}, metric="tone")


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        (graded(check(False, "API call error: socket hang up")), "error"),
        (graded(check(False, "llm-rubric produced malformed response: ok")), "error"),
        (graded(check(False, "upstream connection refused", tokensUsed={"completion": 0})), "error"),
        (
            graded(check(False, "It says that the rate limit is reached", tokensUsed={"completion": 9})),
            "fail",
        ),
        (graded(check(False, "API error: 503", kind="javascript")), "fail"),
        (graded(check(False, "Model grader produced a malformed response:\nHm", "model-graded-")), "error"),
        (graded(check(False, "The agent produced a malformed response to it")), "fail"),
        (graded(check(False, "Python code execution failed: openai.APITimeoutError: x", "python")), "error"),
        (graded(check(False, "Python code execution failed: KeyError: 429", "python")), "fail"),
        (graded(check(False, f"{THREW}fetch failed\nStack Trace: TypeError: fetch failed", "")), "error"),
        (graded(check(False, f"{THREW}'Bad gateway' is no JSON\nStack Trace: SyntaxError: x", "")), "fail"),
        (graded({"pass": False, "componentResults": [LOST, check(True)]}, LOST), "error"),
        (graded(LOST, check(False, kind="contains")), "fail"),
        (graded(check(True, "API error: 503", kind="not-llm-rubric"), success=True), "error"),
        (row("q", False, failureReason=2, error="SyntaxError: in the assertion"), "error"),
        (
            row("q", False, failureReason=2, response={}, error="Error: Python error\nKeyError: 'order'"),
            "fail",
        ),
        (
            row(
                "q",
                False,
                failureReason=2,
                response={},
                error="Error: Python error\nopenai.APITimeoutError: t",
            ),
            "error",
        ),
        (row("q", False, failureReason=2, response={}, error="The gateway said no"), "error"),
    ],
)
def test_promptfoos_judge_and_provider_faults(result, outcome):
    assert read(promptfoo_log(result)).trials[0].outcome == outcome


@pytest.mark.parametrize(
    "options", [{"scorer": "tone"}, {"scorer": "tone", "threshold": 0.5}, {"threshold": 0.5}]
)
def test_a_judges_fault_is_no_zero_however_the_metric_was_chosen(options):
    result = graded(LOST, check(False, kind="contains"), namedScores={"tone": 0})
    assert counts(read(promptfoo_log(result), **options)) == (0, 0, 1)
    assert "tone" not in read(promptfoo_log(result)).trials[0].scores


@pytest.mark.parametrize(("logged", "weights"), [(0.9, None), (0.45, None), (0.45, {"tone": 2})])
def test_a_metric_that_assertions_share_is_their_mean_in_old_and_new_files(logged, weights):
    result = graded(
        *(check(True, score=score, metric="tone") for score in (0.3, 0.6)), namedScores={"tone": logged}
    )
    result["gradingResult"]["namedScoreWeights"] = weights
    assert read(promptfoo_log(result)).trials[0].scores["tone"] == pytest.approx(0.45)


@pytest.mark.parametrize(
    ("rows", "more", "duration", "finished"),
    [
        ([row("a", True), row("b", False, failureReason=2, error="Aborted: by the user")], {}, None, False),
        ([row("a", True), row("a", True), row("b", True)], {"runtimeOptions": {"repeat": 2}}, 9, False),
        ([row("a", True)], {"runtimeOptions": {"repeat": 1}, "config": {"tests": [{}, {}]}}, None, False),
        ([row("a", True)], {"runtimeOptions": {"repeat": 1}, "config": {"tests": [{}, {}]}}, 9, True),
    ],
)
def test_an_interrupted_promptfoo_eval_is_incomplete_and_a_filtered_one_is_not(
    rows, more, duration, finished
):
    log = promptfoo_log(*rows, **more)
    log["results"]["stats"] = {"durationMs": duration}
    assert read(log).finished == finished


def test_promptfoo_results_from_before_they_named_a_provider():
    old = {"prompt": {"raw": "p", "display": "p"}, "vars": {"q": "?"}, "success": True}
    run = read({"results": {"version": 1, "results": [old]}}, model="bot")
    assert (run.model, counts(run)) == ("bot", (1, 0, 0))


def judged_by_promptfoo(judge, day):
    tests = (
        {"vars": {"q": n}, "assert": [{"type": "llm-rubric"}], "options": {"provider": judge}} for n in "abc"
    )
    return promptfoo_log(*(row("", True, testCase=test) for test in tests), time=f"2026-03-0{day}")


def judged_by_inspect(judge, day):
    scorers = [{"name": "model_graded_qa", "options": {"model": judge}}]
    return inspect_log(*(sample(n, "C") for n in "abc"), scorers=scorers, created=f"2026-03-0{day}")


@pytest.mark.parametrize("log", [judged_by_promptfoo, judged_by_inspect])
def test_another_judge_is_another_yardstick(cli, log):
    for day in (1, 2, 3):
        evalkit.gate(read(log("strict", day)), record=True)
    assert evalkit.gate(read(log("strict", 4))).verdict == "pass"
    assert evalkit.gate(read(log(None, 4))).reasons == ("new-grader",)
    read(log("lenient", 4))
    result = cli("gate", "night.log")
    assert (result.code, "strict" in result.out, "lenient" in result.out) == (2, True, True)


@pytest.mark.parametrize("changed", [{"threshold": 2}, {"scorer": "tone"}])
def test_another_threshold_or_scorer_is_another_yardstick(changed):
    table = "case,score,tone\na,5,5\nb,4,4\nc,1,1\n"
    for day in (1, 2, 3):
        evalkit.gate(read(table, threshold=4, time=f"2026-03-0{day}"), record=True)
    assert evalkit.gate(read(table, threshold=4, scorer="score", time="2026-03-04")).verdict == "pass"
    assert evalkit.gate(read(table, **{"threshold": 4, "time": "2026-03-04"} | changed)).reasons == (
        "new-grader",
    )


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        ("0,error,", "error"),
        ("0,Timed out,", "error"),
        ("1,provider_error,", "error"),
        ("0,ok,RateLimitError: slow down", "error"),
        ("0,,TRUE", "error"),
        ("0,failed,expected 4 and got 5", "fail"),
        (",,KeyError: 'order'", "fail"),
        (",,the judge said nothing", "error"),
        ("1,ok,None", "pass"),
        ("NaN,ok,", "error"),
        ("0,error,KeyError: 'order'", "fail"),
        ("0,validation_error,", "fail"),
        ("0,exception,RateLimitError: slow down", "error"),
        ("0,,HTTPSConnectionPool(host='shop'): Read timed out.", "error"),
        ("0,,[Errno -3] Temporary failure in name resolution", "error"),
        ("0,,Server disconnected without sending a response.", "error"),
        ("0,,All connection attempts failed", "error"),
        ("0,,{'type': 'RateLimitError'}", "error"),
        ("0,,Expected 200 but got status 503", "fail"),
    ],
)
def test_a_tables_status_and_error_columns_outrank_its_score(cells, outcome):
    assert read(f"case,score,status,error\na,{cells}\nb,1,,\n").trials[0].outcome == outcome


@pytest.mark.parametrize(
    ("header", "cells", "warned"),
    [("result,passed", "yes,False", True), ("score,status", "1,FAIL", True), ("score,pass", "0,no", False)],
)
def test_a_pass_that_another_column_fails_is_pointed_out(caplog, header, cells, warned):
    read(f"case,{header}\na,{cells}\n")
    assert (f"--column outcome={header.partition(',')[2]}" in caplog.text) == warned


def test_a_score_that_is_a_rounding_over_one_gets_a_hint_for_zero_to_one():
    with pytest.raises(FileError, match=r"--threshold 0\.5.*score=0\.\.1\."):
        read("case,score\na,1.0000000000000002\nb,0.9\n")


@pytest.mark.parametrize("above", ["", "Results of the night\n\n", "Results,,\n"])
def test_a_table_with_no_known_column_is_blamed_on_its_header(above):
    line = above.count("\n") + 1
    with pytest.raises(
        FileError, match=f"line {line}: has no 'case' column among scenario, topic, grade.*--column"
    ):
        read(f"{above}scenario,topic,grade\ns1,test,\ns3,test,PASS\ns2,bags,Pass\n")


@pytest.mark.parametrize(
    "table", ["run,case,outcome\nmon,a,pass\n,b,pass\n", "model,run,case,outcome\nm,mon,a,pass\n,,b,pass\n"]
)
def test_merged_cells_make_no_phantom_run(table):
    with pytest.raises(FileError, match=r"line 3: has no run.*merged cells"):
        read(table)


@pytest.mark.parametrize(
    "total",
    ["r,Total,1", ",TOTAL,0.5", "Total,,50%", "r,Average:,0.5\nr,Sum,1", "r,total,1", "r,Pass rate,50%"],
)
def test_a_row_of_totals_is_no_case(caplog, total):
    run = read(f"run,case,score\nr,a,1\nr,b,0\n{total}\n", threshold=0.5)
    assert (run.tally.ids, "line 4 looks like a total" in caplog.text) == (("a", "b"), True)


def test_a_tables_errors_and_skips_stand_whichever_column_is_the_scorer():
    run = read("case,outcome,tone\na,fail,5\nb,error,0\nc,skip,0\n", scorer="tone", threshold=3)
    assert (counts(run), run.skipped) == ((1, 0, 1), ("c",))


def test_a_run_that_lost_its_outcomes_does_not_pass_on_its_scores():
    table = "case,outcome,tone\n" + "".join(f"{case},pass,4\n" for case in "abcdef")
    for day in (1, 2, 3):
        evalkit.gate(read(table, time=f"2026-03-0{day}", scores=["tone=1..5"]), record=True)
    renamed = table.replace("outcome", "verdict").replace("pass", "fail")
    assert evalkit.gate(read(renamed, time="2026-03-04", scores=["tone=1..5"])).reasons == ("new-grader",)


def test_kinds_that_differ_only_in_case_are_one():
    run = read("case,kind,outcome\na,K4,pass\na,k4,pass\nb,k4,fail\n")
    assert run.tally.kinds == ("K4", "K4")


def test_a_case_that_is_only_named_like_a_total_stays():
    assert read("case,score\na,1\nSum,0\nb,1\nmean,1\n").tally.ids == ("a", "Sum", "b", "mean")


@pytest.mark.parametrize(
    "rows",
    [
        "qa,a,pass\nqa,Summary,fail",
        "qa,a,1\nqa,Total,0",
        "qa,a,pass\nqa,Total,fail\nqa,Total,fail",
        "qa,a,1\nqa,Sum,1\nqa,a,1\nqa,Sum,1",
        "Summary,a,1\nSummary,b,1\nSummary,c,1",
        "qa,a,pass\nOverall,b,fail",
    ],
)
def test_no_trial_is_lost_to_the_name_of_its_case_or_kind(rows):
    assert len(read(f"kind,case,outcome\n{rows}\n").trials) == len(rows.splitlines())


def test_a_junit_test_that_did_not_end_is_no_pass():
    marks = ('status="aborted', 'result="Inconclusive', 'status="untested', 'ignored="true', 'status="run')
    run = read(junit_log(*((f'{number}" {mark}', "") for number, mark in enumerate(marks))))
    assert (counts(run), len(run.skipped)) == ((1, 0, 2), 2)


def test_a_junit_file_that_counts_failures_and_lists_none_is_incomplete():
    sound = junit_log(("a", ""), ("reads a.test.js", "<failure/>"), suite='failures="1"')
    assert read(sound).finished
    assert not read(sound.replace("<failure/>", "")).finished
    assert not read(junit_log(("a", "")).replace("<testsuites", '<testsuites errors="1"')).finished


def test_inspects_traceback_names_a_crash_and_its_list_of_ids_a_lost_sample():
    error = {"message": "no such order", "traceback": "Traceback\nLookupError: no such order"}
    run = read(inspect_log(sample(1, "C"), sample(2, None, error=error), dataset={"sample_ids": [1, 2, 3]}))
    assert (counts(run), run.skipped) == ((1, 1, 0), ("3",))


def test_a_judges_fault_is_known_where_promptfoo_leaves_out_its_assertion():
    check = {"pass": False, "reason": "Could not extract JSON from llm-rubric response"}
    assert counts(read(promptfoo_log(row("a", False, gradingResult=check)))) == (0, 0, 1)


@pytest.mark.parametrize(
    "document",
    [
        {"id": "night", "results": [{"id": "a", "success": True}, {"id": "b", "success": False}]},
        {"id": ["a", "b"], "success": [True, False]},
    ],
)
def test_a_teams_own_json_is_a_table_whatever_it_is_wrapped_in(document):
    run = read(document, columns={"outcome": "success"})
    assert (run.tally.ids, counts(run)) == (("a", "b"), (1, 1, 0))


def test_a_deepeval_metric_that_raised_and_left_no_word_is_an_error():
    test = {"name": "a", "success": False, "metricsData": [{"name": "Tone", "success": False}]}
    assert counts(read({"testCases": [test]})) == (0, 0, 1)


@pytest.mark.parametrize("lost", [0, 1])
def test_deepevals_repeats_are_trials_and_one_that_crashed_leaves_the_run_incomplete(lost):
    names = ["test_a[x-1-2]", "test_a[x-2-2]", "test_b[1-2]", "test_b[2-2]"][lost:]
    metrics = [{"name": "Tone", "success": True, "score": 1}]
    run = read({"testCases": [{"name": name, "success": True, "metricsData": metrics} for name in names]})
    assert (run.tally.ids, run.passes, run.finished) == (("test_a[x]", "test_b"), 4 - lost, not lost)


def test_deepevals_failure_with_no_metric_is_no_skip():
    assert counts(read({"testCases": [{"name": "a", "success": False, "metricsData": []}]})) == (0, 1, 0)


@pytest.mark.parametrize("options", [{"scorer": "toxicity", "threshold": 0.5}, {"scores": ["toxicity=0..1"]}])
def test_a_metric_that_passes_when_low_is_not_read_upwards(options):
    metric = {"name": "Toxicity", "score": 0.9, "threshold": 0.5, "success": False}
    log = {"testCases": [{"name": "a", "success": False, "metricsData": [metric]}]}
    with pytest.raises(FileError, match=r"passes '[Tt]oxicity' when it is low"):
        read(log, **options)
    Path("evalkit.toml").write_text('[scores.Toxicity]\nrange = [0, 1]\nbetter = "lower"\n')
    assert counts(read(log)) == (0, 1, 0)


@pytest.mark.parametrize(
    "option", [{"model": "other"}, {"time": "2020-01-01"}, {"threshold": 0.9}, {"scorer": "x"}]
)
def test_an_option_that_cannot_change_a_run_file_is_refused(option):
    given = {"model": "m", "time": "2026-03-01", "threshold": 0.5}
    saved = read("case,score\na,0.7\n", out="runs", **given).path
    assert evalkit.load_run(saved, **given).passes == 1
    with pytest.raises(EvalkitError, match=f"--{next(iter(option))} has no effect"):
        evalkit.load_runs("runs", **option)


def test_a_run_file_takes_the_flags_of_its_import_again_though_they_changed_nothing(cli):
    Path("t.csv").write_text("model,time,case,outcome\nown,2026-03-01,a,pass\n")
    flags = ("--model", "other", "--time", "2026-04-01", "--threshold", "0.5", "--scorer", "outcome")
    assert cli("import", "t.csv", "--out", "runs", *flags).code == 0
    assert cli("gate", "runs", "--floor", "0.5", *flags).code == 0
    assert cli("gate", "runs", "--floor", "0.5", "--model", "a third").code == 3


@pytest.mark.parametrize("counted", [0, 2])
@pytest.mark.parametrize("tool", ["promptfoo", "deepeval"])
def test_a_log_that_counts_failures_and_lists_none_is_unfinished(tool, counted):
    write, options = WRITERS[tool]
    written = write({"a": "PP"})
    log = json.loads(written) if isinstance(written, str) else written
    if tool == "deepeval":
        log["testFailed"] = counted
    else:
        log["results"]["stats"] = {"failures": counted}
    assert read(json.dumps(log), **options).finished == (not counted)
