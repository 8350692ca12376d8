"""Other tools' files, from letters: `{"a": "PFECS"}` is a pass, a fail, an outage, a crash and a skip."""

import csv
import io
import json
from pathlib import Path

import evalkit

TIME = "2026-03-01T03:17:00Z"


def read(log, name="night.log", **options):
    """The one run in this text, or JSON value. Call it in the `folder` fixture."""
    Path(name).write_text(log if isinstance(log, str) else json.dumps(log))
    (run,) = evalkit.import_results(name, **options)
    return run


def counts(run):
    return run.passes, run.fails, run.errors


def sample(case, value, **more):
    output = {"model": "m-0301", "choices": [{"message": {"role": "assistant", "content": "Hi"}}]}
    scores = {} if value is None else {"match": {"value": value}}
    return {"id": case, "epoch": 1, "input": "?", "output": output, "scores": scores} | more


def inspect_log(*samples, status="success", **spec):
    return {"status": status, "eval": {"task": "t", "model": "m", "created": TIME} | spec, "samples": samples}


def row(question, success, **more):
    test = {"vars": {"q": question}}
    shape = {"provider": {"id": "m"}, "prompt": {"raw": "p", "label": "p"}, "response": {"output": "Hi"}}
    return shape | {"testCase": test, "success": success, "failureReason": int(not success)} | more


def promptfoo_log(*rows, time=TIME, **more):
    numbered = [one | {"testIdx": number} for number, one in enumerate(rows)]
    return {"results": {"timestamp": time, "results": numbered}} | more


def junit_log(*tests, time=TIME, suite=""):
    cases = "".join(f'<testcase classname="t" name="{name}">{inner}</testcase>' for name, inner in tests)
    suites = f'<testsuite timestamp="{time}" {suite}>{cases}</testsuite>'
    return f'<?xml version="1.0"?><testsuites>{suites}</testsuites>'


def _trials(results, without=""):
    return [(case, mark) for case, marks in results.items() for mark in marks if mark not in without]


def _csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


_WORDS = {"P": "pass", "F": "fail", "E": "error", "C": "fail", "S": "skip"}
_RATINGS = {"P": 0.9, "F": 0.1, "E": None, "C": 0}


def _table(results):
    return _csv([("case", "outcome"), *((case, _WORDS[mark]) for case, mark in _trials(results))])


def _records(results):
    return json.dumps([{"id": case, "result": _WORDS[mark]} for case, mark in _trials(results)])


def _ragas(results):
    rows = ((case, _RATINGS[mark]) for case, mark in _trials(results, "S"))
    return _csv([("user_input", "faithfulness"), *rows])


def _junit(results):
    inner = {
        "P": "",
        "F": '<failure message="assert 1 == 2"/>',
        "E": '<failure message="openai.RateLimitError: slow down"/>',
        "C": '<error type="KeyError" message="order"/>',
        "S": "<skipped/>",
    }
    return junit_log(*((case, inner[mark]) for case, mark in _trials(results)))


def _inspect(results):
    errors = {"E": "APIConnectionError('Connection error.')", "C": "KeyError('order')"}
    excluded = {"scores": {"match": {"value": None, "reason": "excluded"}}}
    samples = (
        sample(case, None, error={"message": errors[mark]})
        if mark in errors
        else sample(case, {"P": "C", "F": "I"}.get(mark), **(excluded if mark == "S" else {}))
        for case, mark in _trials(results)
    )
    return json.dumps(inspect_log(*samples))


def _promptfoo(results):
    errors = {"E": "API error: 503 Service Unavailable", "C": "TypeError: order is undefined"}
    rows = (
        row(case, False, failureReason=2, error=errors[mark], response={})
        if mark in errors
        else row(case, mark == "P")
        for case, mark in _trials(results, "S")
    )
    return json.dumps(promptfoo_log(*rows))


def _promptfoo_csv(results):
    rows = ((case, "Hi", _WORDS[mark].upper(), "", "") for case, mark in _trials(results, "S"))
    return _csv([("Description", "[m] Ask {{q}}", "Status", "Score", "Named Scores"), *rows])


def _deepeval(results):
    def test(case, mark):
        metric = {"name": "Helpful", "success": mark == "P", "score": _RATINGS.get(mark)}
        metrics = [] if mark == "S" else [metric | ({"error": "the judge is down"} if mark == "E" else {})]
        return {"name": case, "input": case, "success": mark in "PS", "metricsData": metrics}

    return json.dumps({"testCases": [test(*trial) for trial in _trials(results)]})


def _lm_eval(results):
    values = {"P": 1, "F": 0, "E": None, "C": 0}
    samples = (
        {
            "doc_id": int.from_bytes(case.encode()),
            "filtered_resps": ["Hi"],
            "metrics": ["acc"],
            "acc": values[mark],
        }
        for case, mark in _trials(results, "S")
    )
    return "\n".join(map(json.dumps, samples))


WRITERS = {
    "table": (_table, {}),
    "records": (_records, {}),
    "ragas": (_ragas, {"scorer": "faithfulness", "threshold": 0.5}),
    "junit": (_junit, {}),
    "inspect": (_inspect, {}),
    "promptfoo": (_promptfoo, {}),
    "promptfoo-csv": (_promptfoo_csv, {}),
    "deepeval": (_deepeval, {}),
    "lm-eval": (_lm_eval, {}),
}
"""Each format's writer, and the options that read it. One with no way to show a skip leaves the trial out."""
