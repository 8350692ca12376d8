import json

import pytest

import evalkit
from evalkit.core.config import Config
from evalkit.core.errors import FileError
from evalkit.core.trials import Reply, ToolCall
from evalkit.suite.loading import load_suite
from tests.suite.helpers import checked

QUESTION = {
    "id": "simple_python_0",
    "question": [[{"role": "user", "content": "Weather in New York for two days?"}]],
    "function": [
        {
            "name": "weather.get",
            "description": "A forecast.",
            "parameters": {
                "type": "dict",
                "required": ["city", "days"],
                "properties": {
                    "city": {"type": "string"},
                    "days": {"type": "float"},
                    "unit": {"type": "string"},
                },
            },
        }
    ],
}
ALLOWED = {"weather.get": {"city": ["New York", "NYC"], "days": [2.0], "unit": ["C", ""]}}


@pytest.fixture
def questions(tmp_path):
    (tmp_path / "possible_answer").mkdir()
    answer = {"id": QUESTION["id"], "ground_truth": [ALLOWED]}
    (tmp_path / "possible_answer" / "BFCL.json").write_text(json.dumps(answer))
    (tmp_path / "BFCL.json").write_text(json.dumps(QUESTION))
    return tmp_path / "BFCL.json"


@pytest.mark.parametrize(
    ("args", "passed"),
    [
        ({"city": "new-york", "days": 2}, True),
        ({"city": "N.Y.C.", "days": 2.0, "unit": "c"}, True),
        ({"city": "Newark", "days": 2}, False),
        ({"city": "NYC", "days": "2"}, False),
        ({"city": "NYC"}, False),
        ({"city": "NYC", "days": 2, "unit": "F"}, False),
        ({"city": "NYC", "days": 2, "wind": True}, False),
    ],
)
def test_replies_are_graded_by_bfcls_rules(questions, args, passed):
    (case,) = load_suite(Config(cases=questions)).cases
    reply = Reply(calls=(ToolCall("weather.get", args),))
    assert checked(case, reply).passed is passed


def test_types_become_json_schemas(questions):
    (case,) = load_suite(Config(cases=questions)).cases
    schema = case.tools[0].parameters
    assert (case.kind, schema["type"], schema["properties"]["days"]) == (
        "simple_python",
        "object",
        {"type": "number"},
    )


def test_missing_answers_are_named(questions):
    (questions.parent / "possible_answer" / "BFCL.json").unlink()
    with pytest.raises(FileError, match="Copy BFCL's possible_answer folder"):
        load_suite(Config(cases=questions))


AGENT = """
import json, pathlib

def first(allowed):
    value = next((one for one in allowed if one != ""), "")
    if isinstance(value, dict):
        return spelled(value)
    if isinstance(value, list):
        return [spelled(item) if isinstance(item, dict) else item for item in value]
    return value

def spelled(args):
    return {name: first(allowed) for name, allowed in args.items() if any(one != "" for one in allowed)}

PATH = pathlib.Path(%r)
LINES = PATH.read_text().splitlines() if PATH.exists() else []
TRUTH = {row["id"]: row["ground_truth"] for row in map(json.loads, LINES)}

def answer(case):
    calls = TRUTH.get(case.id, [])
    return [{"tool": name, "args": spelled(args)} for call in calls for name, args in call.items()]
"""


@pytest.mark.parametrize("category", ["simple_python", "multiple", "parallel", "live_simple", "irrelevance"])
def test_an_agent_that_gives_the_published_answers_passes_the_published_files(shared_data, folder, category):
    name = f"BFCL_v4_{category}.json"
    (folder / "oracle.py").write_text(AGENT % str(shared_data / "bfcl" / "possible_answer" / name))
    config = Config(provider="python", target="oracle:answer", model="m", cases=shared_data / "bfcl" / name)
    run = evalkit.run(config, trials=1, progress=False)
    assert len(run.cases) >= 50
    assert [(trial.case, trial.detail) for trial in run.trials if trial.outcome != "pass"] == []
