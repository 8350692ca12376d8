import json
import tomllib
from pathlib import Path

import pytest
import yaml
from hypothesis import given, strategies as st

import evalkit
from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import FileError
from evalkit.suite.datasets import id_for
from evalkit.suite.loading import load_suite
from evalkit.suite.template import prompted
from tests.strategies import damaged

ROWS = [
    {"question": "Is the café open?", "ground_truth": "Until 6", "level": "easy"},
    {"question": "Can I park, too?", "ground_truth": "No", "level": "hard"},
]
GOLDEN = {
    "a.csv": 'question,ground_truth,level\nIs the café open?,Until 6,easy\n"Can I park, too?",No,hard\n',
    "b.csv": "\ufeffOur set;;\r\nQuestion;Ground Truth;Level\r\nIs the café open?;Until 6;easy\r\n"
    "Can I park, too?;No;hard\r\n;;\r\n",
    "a.jsonl": "".join(json.dumps(row) + "\n" for row in ROWS),
    "list.json": json.dumps(ROWS),
    "wrapped.json": json.dumps({"version": 2, "about": {"rows": [1]}, "rows": ROWS, "by": "us"}, indent=1),
    "cases.json": json.dumps({"cases": ROWS, "version": 2}),
    "columns.json": json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
    "pandas.json": json.dumps({key: dict(enumerate(row[key] for row in ROWS)) for key in ROWS[0]}),
    "wrapped.yaml": yaml.safe_dump({"name": "ours", "questions": ROWS}).replace("'No'", "No"),
    "topics.json": json.dumps({"hours": ROWS[:1], "parking": ROWS[1:], "authors": [{"team": "support"}]}),
    "nested.json": json.dumps({"dataset": {"name": "ours", "items": ROWS}}),
}
COLUMNS = {"input": "question", "contains": "ground_truth", "reference": "ground_truth"}


def load(name, content, **settings):
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_suite(Config(cases=Path(name), **settings)).cases


def advised(name, content, **settings):
    with pytest.raises(FileError) as refusal:
        load(name, content, **settings)
    message = str(refusal.value)
    return tomllib.loads(message[message.index("\n[columns]\n") :])["columns"]


@pytest.mark.parametrize("name", GOLDEN)
def test_a_golden_file_loads_with_the_table_that_its_refusal_prints(folder, name):
    columns = advised(name, GOLDEN[name])
    assert load(name, GOLDEN[name], columns=columns | {"contains": columns["reference"]}) == tuple(
        Case(
            id=id_for(row["question"]),
            input=row["question"],
            expect={"contains": row["ground_truth"]},
            reference=row["ground_truth"],
            metadata={"level": row["level"]},
        )
        for row in ROWS
    )


@pytest.mark.parametrize(
    ("rows", "asked", "check"),
    [
        ([{"prompt": "A", "expected": "x"}, {"prompt": "B", "criteria": "Kind"}], "AB", "judge"),
        ([{"question": "A", "answers": ["x"]}, {"question": "B", "answers": []}], "AB", "judge"),
        ([{"query": "A"}], "A", "judge"),
        ([{"id": "a", "input": "A", "expected": "30 days"}], "A", "contains"),
        ([{"id": "a", "input": "A", "expected": "decline"}], "A", "judge"),
        ([{"id": "a", "input": "A", "expected": {"intent": "x"}}], "A", "judge"),
        ([{"query": "A", "answer": [{"text": "x"}]}], "A", "judge"),
        ([{"category": "chat", "turns": ["A", "B"]}], "B", "judge"),
        (
            [{"instruction": "A", "input": "", "output": 1}, {"instruction": "B", "input": "x", "output": 2}],
            "AB",
            "contains",
        ),
        ([{"id": n % 201, "q": "A", "a": "$4.50"} for n in range(202)], "A" * 202, "contains"),
    ],
)
def test_what_a_refusal_prints_runs_when_it_is_pasted(folder, cli, rows, asked, check):
    Path("a.json").write_text(json.dumps(rows))
    config = 'model = "stub-2026-06-01"\ncases = "a.json"\ntrials = 1\n'
    Path("evalkit.toml").write_text(config)
    refusal = cli("run", "--dry-run").err
    Path("evalkit.toml").write_text(config + refusal[refusal.index("\n[columns]\n") :])
    cases = evalkit.run(progress=False).cases
    assert "".join(case.input or case.turns[-1].input for case in cases) == asked
    assert all(case.expect.keys() == {check} for case in cases)


def test_no_judge_is_advised_that_would_send_a_gateways_key_to_the_vendor(folder):
    with pytest.raises(FileError, match=r"\[expect]\njudge = .*$"):
        load("a.json", [{"query": "A"}], provider="openai-chat", model="m", base_url="http://localhost/v1")


def test_the_table_reaches_inside_records_and_sets_aside_names_that_clash(folder):
    rows = [
        {"id": 1, "inputs": {"query": f"Q{n}", "plan": "pro"}, "outputs": {"answer": 2.5}, "tools": ["a"]}
        for n in (1, 2)
    ]
    columns = advised("a.json", rows)
    assert columns == {
        "id": "",
        "input": "inputs.query",
        "reference": "outputs.answer",
        "contains": "outputs.answer",
        "tools": "",
    }
    first, _ = load("a.json", rows, columns=columns)
    assert (first.input, first.expect) == ("Q1", {"contains": "2.5"})
    assert first.metadata == {"id": 1, "inputs": {"plan": "pro"}, "tools": ["a"]}


def test_records_keep_their_own_ids_and_a_repeated_input_is_numbered(folder, caplog):
    rows = [ROWS[0] | {"id": "own", "critical": "yes"}, ROWS[1], ROWS[1]]
    cases = load("a.json", rows, columns=COLUMNS)
    assert [case.id for case in cases] == ["own", (hashed := id_for(ROWS[1]["question"])), f"{hashed}-2"]
    assert cases[0].critical
    assert "repeats an earlier input in 1 record" in caplog.text
    assert [case.id for case in load("a.json", {"x": ROWS[0], "y": ROWS[1]}, columns=COLUMNS)] == ["x", "y"]


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        (COLUMNS | {"contains": "ground_trut"}, "has no 'ground_trut'.*Did you mean 'ground_truth'"),
        ({"question": "input"}, 'key first: input = "question"'),
        (COLUMNS | {"critcal": "level"}, "Did you mean 'critical'"),
        ({"input": "question", "reference": "ground_truth"}, "line 6: .*A 'reference' is no check"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cure(folder, columns, said):
    with pytest.raises(FileError, match=said):
        load("a.json", "\n\n\n" + json.dumps({"rows": ROWS}, indent=1), columns=columns)


def test_a_slip_in_one_of_our_own_files_gets_no_table(folder):
    with pytest.raises(FileError, match=r"Did you mean 'input'\?$"):
        load("a.json", [{"id": "a", "inptu": "?", "expect": {"contains": "x"}}])


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("golden")


@given(st.data())
@pytest.mark.parametrize("name", ["b.csv", "wrapped.json", "columns.json", "wrapped.yaml"])
def test_a_damaged_dataset_is_read_or_refused_by_name(scratch, name, data):
    content, columns = data.draw(damaged(GOLDEN[name].encode())), data.draw(st.sampled_from([{}, COLUMNS]))
    try:
        outcome = load(scratch / name, content, columns=columns)[0].id
    except FileError as error:
        outcome = name in str(error)
    assert outcome


def test_shared_checks_are_added_to_each_cases_own(folder):
    shared = {"not_contains": "sorry", "max_calls": 2, "grader": "a:b", "with": {"n": 1}}
    own = {"not_contains": ["cannot"], "max_calls": 5, "grader": "c:d"}
    plain, full = load(
        "a.json", [{"id": 1, "input": "?"}, {"id": 2, "input": "?", "expect": own}], expect=shared
    )
    assert plain.expect == shared
    assert full.expect == {
        "not_contains": ["cannot", "sorry"],
        "max_calls": 5,
        "grader": [{"grader": "c:d"}, {"grader": "a:b", "with": {"n": 1}}],
    }
    with pytest.raises(FileError, match=r"evalkit.toml: unknown key 'expect.not_contain'"):
        load("a.json", [], expect={"not_contain": "x"})


def test_a_template_makes_the_prompt_and_leaves_case_text_as_text(folder):
    case = Case(id="a", input="{{ 7 * 7 }} <b>", metadata={"items": "{% raw %}", "plan": "pro"})
    assert (
        prompted(case, "{{ metadata.items }} {{ plan }}: {{ input }}").input
        == "{% raw %} pro: {{ 7 * 7 }} <b>"
    )
    said = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    sent = prompted(Case(id="a", input=said), "Q: {{ input }}").input
    assert [message["content"] for message in sent] == ["user", "assistant", "Q: user"]


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("Answer {input}", "has no variable"),
        ("Hello\n{{ input", "line 2: is not a Jinja template"),
        ("{{ metadata.context }}", "cannot be filled in for case .*'context'"),
    ],
)
def test_a_template_that_cannot_serve_is_refused_before_any_call(folder, template, said):
    Path("t.md").write_text(template)
    with pytest.raises(FileError, match=said):
        load("a.json", ROWS, columns=COLUMNS, template=Path("t.md"))


def test_a_yaml_answer_that_looks_like_a_number_stays_as_written(folder):
    (case,) = load("a.yaml", "- {q: 12, a: 1.10, weight: 1.10}", columns={"input": "q", "equals": "a"})
    assert (case.input, case.expect, case.metadata) == ("12", {"equals": "1.10"}, {"weight": 1.1})


def test_a_blank_answer_is_refused_or_named_and_a_cell_may_list_keywords(folder, caplog):
    sheet = "question,ground_truth\nWhy?,\nHow?,\"['by post', 'free']\"\n"
    columns = COLUMNS
    with pytest.raises(FileError, match="line 2: 'ground_truth' is blank here"):
        load("a.csv", sheet, columns=columns)
    _, listed = load("a.csv", sheet, columns=columns, expect={"max_calls": 0})
    assert listed.expect["contains"] == ["by post", "free"]
    assert "Such a case has no 'contains'" in caplog.text


def test_questions_alone_get_a_table_and_no_answer_is_made_up(folder):
    rows = [
        {"id": "a", "level": "easy"},
        {"id": "b", "query": "Why?", "level": "hard", "suite": {"cites": 1}},
    ]
    assert advised("a.json", rows) == {"id": "id", "input": "query", "suite": ""}


def test_the_table_may_also_name_the_columns_of_a_trials_table(folder):
    table = {"case": "Scenario", "outcome": "Verdict"}
    assert load("a.json", ROWS, columns=COLUMNS | table) == load("a.json", ROWS, columns=COLUMNS)
    with pytest.raises(FileError, match="unknown key 'critcal'"):
        load("a.json", [{"id": "a", "input": "?", "expect": {"calls": []}, "critcal": True}], columns=table)


def test_a_made_id_opens_with_the_inputs_words_and_tells_like_inputs_apart():
    plain, loud = id_for("Where's my order?"), id_for("WHERE'S MY ORDER?")
    assert (plain[:-10], loud[:-10]) == ("where-s-my-order-", "where-s-my-order-")
    assert plain != loud


@pytest.mark.parametrize(
    "rows",
    [
        [{"Frage": "Wann?", "Antwort": "Um neun"}],
        [{"question": "Where?", "__expected": "icontains: porto"}],
        [{"question": "Where?", "desired_output_text": "Porto"}],
        [{"question": "Where?", "response": "Faro", "expected_city": "Porto"}],
    ],
)
def test_columns_of_unknown_meaning_are_listed_and_never_offered(folder, rows):
    with pytest.raises(FileError, match=rf"which of its columns \({', '.join(rows[0])}\)") as refusal:
        load("a.json", rows)
    assert "\n[columns]" not in str(refusal.value)


@pytest.mark.parametrize("name", ["__expected", "_expected"])
def test_promptfoos_checks_are_no_answers(folder, name):
    with pytest.raises(FileError, match="holds promptfoo's checks"):
        load("a.csv", "q,__expected\nWhere?,icontains: x\n", columns={"input": "q", "equals": name})


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("expected_output", {"from": "Porto", "answer": "Faro"}),
        ("expected_output", {"problem": "no such trip"}),
        ("answers", ["Faro", "the south"]),
        ("answer", "Take the early train to Faro, and change at Lisbon."),
        ("expected", "Should refuse"),
        ("expected", "decline"),
        ("expected", "Ask for clarification"),
        ("expected", "escalate_tier_2"),
        ("criteria", "Polite"),
        ("answer", "B"),
        ("answer", True),
        ("label", "safe"),
    ],
)
def test_only_a_figure_is_offered_for_contains_and_none_reaches_the_agent(folder, name, answer):
    rows = [{"inputs": {"prompt": "Book it"}, name: answer}]
    assert (columns := advised("a.json", rows)) == {"input": "inputs.prompt", "reference": name}
    assert load("a.json", rows, columns=columns, expect={"max_calls": 1})[0].metadata == {}


def test_the_rest_of_a_structured_answer_is_no_metadata(folder):
    rows = [{"item": {"q": "Book it", "plan": "pro"}, "expected": {"from": "Porto", "to": "Faro"}}]
    (case,) = load("a.json", rows, columns={"input": "item.q", "contains": "expected.to"})
    assert (case.expect, case.metadata) == ({"contains": "Faro"}, {"item": {"plan": "pro"}})


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_an_answer_that_is_a_number_stays_as_it_was_spelt(folder, name):
    columns = {"input": "q", "equals": "a", "reference": "a", "contains": "b"}
    (case,) = load(name, '[{"q": "Price?", "a": 4.50, "b": [0.10, "EUR"]}]', columns=columns)
    assert (case.expect, case.reference) == ({"equals": "4.50", "contains": ["0.10", "EUR"]}, "4.50")
    (own,) = load(name, '[{"id": 1.10, "input": "Price?", "expect": {"contains": 4.50}}]')
    assert (own.id, own.expect) == ("1.10", {"contains": "4.50"})


def test_elsewhere_such_a_number_is_a_number(folder):
    expect = '{"tool": "pay", "args": {"sum": 4.50}}'
    Path("a.json").write_text(f'{{"id": "a", "input": "Pay", "metadata": {{"x": 1.10}}, "expect": {expect}}}')
    Path("evalkit.toml").write_text('model = "stub-2026-06-01"\ncases = "a.json"\n')
    run = evalkit.load_run(evalkit.run(progress=False).path)
    assert (run.cases[0].expect["args"], run.cases[0].metadata) == ({"sum": 4.5}, {"x": 1.1})
    assert run.passes


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.csv", "question,ground_truth\nHi,Hello\n,How can I help\n", COLUMNS),
        ("a.json", [ROWS[0], {"question": None, "ground_truth": "How can I help"}], COLUMNS),
        ("a.csv", "id,input,contains\na,Hi,Hello\nb,,How can I help\n", {}),
        ("a.json", [{"id": "b", "input": "", "expect": {"contains": "How can I help"}}], {}),
    ],
)
def test_an_empty_input_beside_an_answer_is_a_case(folder, name, content, columns):
    case = load(name, content, columns=columns)[-1]
    assert (case.input, case.expect) == ("", {"contains": "How can I help"})


def test_a_row_with_neither_a_question_nor_an_answer_is_no_case(folder):
    with pytest.raises(FileError, match="line 3: 'q' is blank"):
        load("a.csv", "q,topic\nHi,chat\n,Refunds\n", columns={"input": "q"}, expect={"max_calls": 1})


def test_a_chat_log_is_cut_after_the_users_last_turn(folder):
    def roles(*said):
        log = [{"role": role, "content": "…"} for role in said]
        (case,) = load("a.json", [{"id": "a", "input": log, "expect": {"calls": []}}])
        return tuple(message["role"] for message in case.input)

    talk = ("system", "user", "assistant", "user")
    assert roles(*talk, "assistant", "tool", "assistant") == roles(*talk) == talk
    assert roles("user", "assistant", "tool")[-1] == "tool"
    with pytest.raises(FileError, match="none of the user's"):
        roles("system", "assistant")


def test_no_id_is_made_from_a_key():
    assert "made0up" not in id_for("Use sk-proj-" + "Made0Up" * 4)


def test_the_number_of_a_choice_is_not_offered_for_contains(folder):
    rows = [{"question": "Which?", "choices": ["Porto", "Faro"], "answer": 1}]
    assert advised("a.json", rows) == {"input": "question", "reference": "answer"}


def test_lists_that_pandas_wrote_into_cells_keep_their_items(folder):
    log = """[{'role': 'user', 'content': 'Say ""a"" ""b""'}\n {'role': 'assistant', 'content': 'No'}]"""
    sheet = f"q,a\n\"{log}\",['by post' 'free']\n"
    (case,) = load("a.csv", sheet, columns={"input": "q", "contains": "a"})
    assert case.input == [{"role": "user", "content": 'Say "a" "b"'}]
    assert case.expect == {"contains": ["by post", "free"]}


def test_a_column_of_inputs_that_is_wholly_blank_is_refused(folder):
    with pytest.raises(FileError, match="blank input in every case"):
        load("a.csv", "id,input,contains\na,,Hello\nb,,nine\n")


def test_a_second_answer_column_is_kept_from_the_agent_and_not_from_graders(folder):
    answers = ("answer_contains", "Expected SQL", "correctAnswers", "gold_label", "ground_truth_2", "target")
    others = dict.fromkeys(("target_language", "answer_format", "resolution", "reference_contexts"), "x")
    row = {"q": "Where?", "a": "Faro", "more": {"plan": "pro", "solution": "Faro"}}
    Path("a.json").write_text(json.dumps([row | dict.fromkeys(answers, "Faro") | others]))
    Path("peeker.py").write_text("import json\ndef answer(case):\n    return json.dumps(case.metadata)\n")
    columns = {"input": "q", "contains": "a"}
    config = Config(
        cases=Path("a.json"), provider="python", target="peeker:answer", model="m", columns=columns
    )
    run = evalkit.run(config, trials=1, progress=False)
    assert json.loads(run.trials[0].reply.text) == others | {"more": {"plan": "pro"}}
    assert run.cases[0].metadata.keys() >= set(answers)
