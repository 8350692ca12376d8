"""Small logs in each tool's shape, for what the public ones do not show."""

import json
import zipfile

import pytest
from hypothesis import given, strategies as st

import evalkit
from evalkit.core.errors import FileError
from tests.results.logs import TIME, WRITERS, inspect_log, junit_log, promptfoo_log, row, sample
from tests.strategies import damaged

KEY = "sk-live-0123456789abcdefABCDEF"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "night.log"

    def runs(log, **options):
        text = json.dumps(log) if isinstance(log, dict) else log
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return evalkit.import_results(path, **options)

    return runs


def results(run):
    return [(trial.case, trial.outcome) for trial in run.trials]


def test_inspects_marks_errors_and_served_model(read):
    outage = sample("c", "I", error={"message": f"RateLimitError('key {KEY}')"})
    (run,) = read(inspect_log(sample("a", "C"), sample("b", False), outage))
    assert results(run) == [("a", "pass"), ("b", "fail"), ("c", "error")]
    assert (run.model, run.served_model, run.outages) == ("m", "m-0301", {"RateLimitError": 1})
    assert KEY not in repr(run.trials)


def test_graded_scores_need_a_threshold_and_the_message_shows_one(read):
    log = inspect_log(sample("a", 0.25), sample("b", 0.75))
    with pytest.raises(FileError, match=r"0\.25.*--threshold"):
        read(log)
    assert results(read(log, threshold=0.75)[0]) == [("a", "fail"), ("b", "pass")]


def test_an_archive_reads_like_its_json(read, tmp_path):
    log = inspect_log(sample("a", "C"), sample("b", "I"), status="cancelled")
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(log | {"samples": None}))
        for one in log["samples"]:
            archive.writestr(f"samples/{one['id']}.json", json.dumps(one))
    (run,) = read((tmp_path / "log.eval").read_bytes())
    assert [run] == read(log)
    assert not run.finished


def test_promptfoo_ids_outlast_a_reordered_and_longer_suite(read):
    (before,) = read(promptfoo_log(row("one", True), row("two", False), row("two", True)))
    (after,) = read(promptfoo_log(row("new", True), row("two", True), row("one", True)))
    assert before.tally.graded_by_case == [1, 2]
    assert before.tally.ids == after.tally.ids[:0:-1]


def test_only_promptfoos_second_failure_reason_is_an_outage(read):
    (run,) = read(
        promptfoo_log(
            row("a", False, error="Expected x"), row("b", False, error="503", failureReason=2, response={})
        )
    )
    assert [trial.outcome for trial in run.trials] == ["fail", "error"]


def test_each_prompt_is_its_own_run_and_cache_hits_draw_a_warning(read, caplog):
    rows = (
        row(
            "a",
            True,
            promptIdx=at,
            prompt={"raw": "p", "label": label},
            response={"output": "", "cached": True},
        )
        for at, label in enumerate(["terse", "chatty"])
    )
    assert [run.model for run in read(promptfoo_log(*rows))] == ["m [terse]", "m [chatty]"]
    assert "2 replies replayed from a cache" in caplog.text


JUNIT = junit_log(
    ("test_a[refund-1-2-1-2]", ""),
    ("test_a[refund-1-2-2-2]", '<failure message="AssertionError: RateLimitError is no answer"/>'),
    ("test_a[track-1-2]", '<failure message="openai.RateLimitError: 429"/>'),
    ("test_a[track-2-2]", "<skipped/>"),
)


def test_junit_keeps_dashed_ids_and_tells_an_outage_from_an_assertion(read):
    assert results(read(JUNIT)[0]) == [("refund-1-2", "pass"), ("refund-1-2", "fail"), ("track", "error")]


DEEP = json.loads('{"a":' * 100 + "1" + "}" * 100)


@pytest.mark.parametrize(
    ("log", "said"),
    [
        ({"case": "a", "outcome": "pass", "more": DEEP}, "nested more than"),
        (
            {
                "testRunData": {
                    "testCases": [
                        {"success": True, "actualOutput": "", "toolsCalled": [{"inputParameters": DEEP}]}
                    ]
                }
            },
            "nested",
        ),
        ('{"doc_id": 0, "filtered_resps": [], "doc": ' + "[" * 100_000, "nested more than"),
        (
            "case,outcome," + ",".join(map("c{}".format, range(10_000))) + "\n" + "a,pass\n" * 999,
            "far shorter",
        ),
        ("".join(f'{{"case": "a", "c{number}": 1}}\n' for number in range(20_000)), "different keys"),
        ('```json\n{"case": "a"}\n```', "code fence"),
    ],
    ids=range(6),
)
def test_a_file_past_the_limits_is_refused(read, log, said):
    with pytest.raises(FileError, match=said):
        read(log)


SOUND = {
    "inspect": json.dumps(inspect_log(sample("a", "C"), sample("b", "I"))),
    "promptfoo": json.dumps(promptfoo_log(row("a", True), row("b", False))),
    "junit": JUNIT,
    "scores": "case,tone,cost,status\na,4,$0.10,ok\nb,,0.2,error\nTotal,4,0.3,\n",
    **{
        tool: WRITERS[tool][0]({"a": "PE", "b": "F"})
        for tool in ("records", "promptfoo-csv", "deepeval", "lm-eval")
    },
    "table": f"case,outcome,time,trial\na,pass,{TIME},1\nb,0,1 March 2026,1\n",
}


@given(st.data())
@pytest.mark.parametrize("tool", SOUND)
def test_a_damaged_log_is_read_or_refused_by_name(read, tool, data):
    try:
        outcome = read(data.draw(damaged(SOUND[tool].encode())))[0].trials
    except FileError as error:
        outcome = "night.log" in str(error)
    assert outcome
