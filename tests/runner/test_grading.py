from pathlib import Path

import pytest

from evalkit.core.errors import SetupError
from evalkit.results.run_file import read_run
from tests.loopback import KEY, Says
from tests.suite.helpers import write_cases


@pytest.fixture
def own(shop, server):
    """Grades the reply `four` with a function of this body."""

    def with_body(body, *, kind="def", cases=1, options=None, **settings):
        source = "import asyncio, time, evalkit\nseen = []\n"
        Path("checks.py").write_text(
            f"{source}{kind} check(case, reply, **options):\n    seen.append(1)\n    {body}\n"
        )
        write_cases(*[{"expect": {"grader": "checks:check", "with": options or {}}}] * cases)
        server.respond = lambda request: Says("four")
        return shop.run(**settings).trials[0]

    return with_body


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_users_grader_gets_its_options_and_may_give_a_reason(own, kind):
    body = "return len(reply.text) <= options['most'], 'too long'"
    assert own(body, kind=kind, options={"most": 4}).outcome == "pass"
    assert own(body, kind=kind, options={"most": 3}).reason == "too long"


@pytest.mark.parametrize(
    ("grade", "outcome", "scores"),
    [
        ("True, scores={'f1': 1}", "pass", {"f1": 1.0}),
        ("False, scores={'f1': 0.25}", "fail", {"f1": 0.25}),
        ("scores={'f1': 0.5, 'blank': None, 'odd': float('nan')}", None, {"f1": 0.5}),
        ("scores={'f1': None}", "error", {}),
    ],
)
def test_a_grader_gives_scores_beside_an_outcome_or_alone(own, grade, outcome, scores):
    own(f"return evalkit.Grade({grade})", out="run.jsonl")
    (trial,) = read_run(Path("run.jsonl")).trials
    assert (trial.outcome, trial.scores) == (outcome, scores)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("raise SystemExit", "raised an exception"),
        ("return 0.7", "returned 0.7"),
        ("return ()", r"returned \(\)"),
        ("return evalkit.Grade(scores={'f1': 'high'})", "returned Grade"),
    ],
)
def test_a_grader_that_misbehaves_stops_the_run_and_the_reply_is_kept(own, server, body, said):
    with pytest.raises(SetupError, match=said):
        own(body, out="run.jsonl")
    assert read_run(Path("run.jsonl")).trials[0].reply.text == "four"


def test_a_mended_grader_resumes_on_the_replies_that_were_kept(own, server):
    with pytest.raises(SetupError):
        own("1 / 0", out="run.jsonl")
    assert own("return True", out="run.jsonl", resume=True).outcome == "pass"
    assert len(server.requests) == 1


@pytest.mark.parametrize("outage", ["evalkit.ProviderError('busy', status=503)", "ConnectionResetError()"])
def test_a_graders_outage_is_retried_without_drawing_again_and_then_an_error(own, server, outage):
    assert own(f"if len(seen) < 3: raise {outage}\n    return True").outcome == "pass"
    trial = own(f"raise {outage}")
    assert (trial.outcome, trial.reason, trial.reply.text) == ("error", "grader error", "four")
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("def", "time.sleep(5)"),
        ("def", "while True: time.sleep(0.01)"),
        ("async def", "await asyncio.sleep(60)"),
    ],
)
def test_a_grader_that_hangs_ends_at_the_timeout(own, caplog, kind, body):
    trial = own(body, kind=kind, timeout=0.5)
    assert (trial.outcome, trial.reason, trial.reply.text) == ("error", "grader timed out", "four")
    assert "of case 'c0' did not end in 0.5 s" in caplog.text


def test_a_grader_that_hangs_on_every_case_stops_the_run(own):
    with pytest.raises(SetupError, match="none got its grade"):
        own("time.sleep(5)", cases=12, timeout=0.5)


ENDLESS, TEXT = "^(a+)+$", "a" * 60 + "!"


@pytest.mark.parametrize(
    ("expect", "text"),
    [
        ({"regex": ENDLESS}, TEXT),
        ({"not_regex": ENDLESS}, TEXT),
        ({"schema": {"pattern": ENDLESS}}, f'"{TEXT}"'),
        ({"schema": {"additionalProperties": False, "patternProperties": {ENDLESS: {}}}}, f'{{"{TEXT}": 1}}'),
    ],
)
def test_a_regex_that_never_ends_is_stopped_and_spares_the_other_cases(shop, server, caplog, expect, text):
    write_cases({"expect": expect}, {"expect": {"contains": "a"}})
    server.respond = lambda request: Says(text)
    stuck, other = shop.run(timeout=0.5).trials
    assert (stuck.outcome, stuck.reason, stuck.reply.text, other.outcome) == (
        "error",
        "check timed out",
        text,
        "pass",
    )
    assert "of case 'c0' did not end" in caplog.text


def test_no_part_of_a_key_is_saved_from_a_grade(shop, server):
    Path("checks.py").write_text("def check(case, reply):\n    return False, reply.text[120:], reply.text\n")
    write_cases({"expect": {"equals": "x"}}, {"expect": {"grader": "checks:check"}})
    server.respond = lambda request: Says("." * 185 + KEY)
    assert KEY[:10] not in shop.run().path.read_text()
