import csv
import io
import json
from collections import Counter

import pytest
import yaml
from hypothesis import given, strategies as st

from evalkit.core import bundled, limits
from evalkit.core.cases import digest
from evalkit.core.config import Config, load_config
from evalkit.core.errors import FileError
from evalkit.suite.loading import load_suite
from tests.strategies import damaged, json_values

CASES = [
    {"id": "007", "kind": "refund", "critical": True, "input": "Refund A1, é", "expect": {"tool": "refund"}},
    {"id": "1.10", "suite": ["smoke"], "input": 'Say "no";\nthen stop', "expect": {"contains": "no"}},
]
LINES = "".join(json.dumps(case) + "\n" for case in CASES)


def as_csv(delimiter=",", header=("id", "kind", "suite", "critical", "input", "tool", "contains")):
    text = io.StringIO()
    rows = [["007", "refund", "", "TRUE", CASES[0]["input"], "refund", ""]]
    rows += [["1.10", "", "smoke", "", CASES[1]["input"], "", "no"]]
    csv.writer(text, delimiter=delimiter).writerows([header, *rows])
    return text.getvalue()


SAVED = {
    "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "commented.jsonl": "// refunds\n" + LINES,
    "list.json": json.dumps(CASES, indent=2),
    "wrapped.json": json.dumps({"cases": CASES}),
    "list.yaml": yaml.safe_dump(CASES),
    "unquoted.yml": yaml.safe_dump(CASES)
    .replace("'007'", "007")
    .replace("'1.10'", "1.10")
    .replace("'no'", "no"),
    "plain.csv": as_csv(),
    "excel.csv": "\ufeffOur cases;;\r\n;;\r\n" + as_csv(";") + ";;;;;;\r\n",
    "tabs.tsv": as_csv("\t", ("Case ID", " Kind", "SUITE", "Critical", "Input", "Expected Tool", "Contains")),
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")

    def cases(name, content):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_suite(Config(cases=folder / name)).cases

    return cases


@pytest.mark.parametrize("name", SAVED)
def test_cases_as_people_save_them_read_like_a_clean_file(load, name):
    clean = load("clean.jsonl", LINES)
    assert [(case.id, case.critical) for case in clean] == [("007", True), ("1.10", False)]
    assert load(name, SAVED[name]) == clean


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("a.jsonl", LINES + LINES, "line 3: duplicate case id '007', first used on line 1"),
        ("a.jsonl", LINES + '{"id": "c", "input": "?"\n', "line 3: is not valid JSON"),
        ("a.jsonl", LINES.replace("critical", "critcal"), "line 1: unknown key 'critcal'.*'critical'"),
        ("a.jsonl", '{"id": "a", "input": "?"}', "line 1: 'expect' is missing"),
        ("a.jsonl", '{"id": true, "input": "?", "expect": {"calls": []}}', "Put it in quotes"),
        ("a.jsonl", "\n", "holds no cases"),
        ("a.jsonl", LINES.encode("utf-16"), "is not UTF-8"),
        ("a.yaml", "- id: a\n  input: note: this\n", "line 2: is not valid YAML"),
        ("a.yaml", "- id: !!python/name:os.system a\n", "line 1: .*has the tag"),
        ("a.csv", as_csv().replace("critical", "critcal"), "Did you mean 'critical'"),
        ("a.csv", "id,input,tool\na,one, two,f\n", "line 2: has 4 cells"),
        ("a.csv", 'id,input,tool,args\na,?,f,"{x: 1}"\n', "line 2: the 'args' cell"),
        ("a.xlsx", "PK", "damaged or unfinished"),
    ],
)
def test_a_fault_is_named_with_its_line(load, name, text, said):
    with pytest.raises(FileError, match=said):
        load(name, text)


def test_a_model_behind_an_api_must_be_offered_the_tool_that_a_case_expects(tmp_path):
    (tmp_path / "cases.jsonl").write_text(LINES)
    (tmp_path / "tools.json").write_text('[{"type": "function", "function": {"name": "refunds"}}]')
    config = Config(provider="anthropic", cases=tmp_path / "cases.jsonl", tools=tmp_path / "tools.json")
    with pytest.raises(FileError, match=r"line 1: expects a call of 'refund'.*Did you mean 'refunds'"):
        load_suite(config)


@given(json_values())
@pytest.mark.parametrize(("name", "dump"), [("a.json", json.dumps), ("a.yaml", yaml.safe_dump)])
def test_any_arguments_survive_json_and_yaml(load, name, dump, value):
    expect = {"tool": "f", "args": {"x": value}}
    (case,) = load(name, dump([{"id": "a", "input": "?", "expect": expect}]))
    assert json.dumps(case.expect, sort_keys=True) == json.dumps(expect, sort_keys=True)


@given(st.data())
@pytest.mark.parametrize("name", ["commented.jsonl", "wrapped.json", "list.yaml", "excel.csv"])
def test_a_damaged_file_is_read_or_refused_by_name(load, name, data):
    try:
        outcome = load(name, data.draw(damaged(SAVED[name].encode())))[0].id
    except FileError as error:
        outcome = name in str(error)
    assert outcome


def test_nesting_is_accepted_up_to_its_limit(load):
    def nested(depth):
        value = "[" * depth + "]" * depth
        return '{"id": "a", "input": "?", "expect": {"tool": "f", "args": {"x": ' + value + "}}}"

    for name in ("a.jsonl", "a.yaml"):
        assert load(name, nested(limits.NESTING - 3))
        with pytest.raises(FileError, match="nested more than"):
            load(name, nested(limits.NESTING - 2))


def test_the_example_suite_is_as_the_manual_describes_it():
    cases = load_suite(load_config(bundled.example_folder() / "evalkit.toml")).cases
    assert sum(bool(case.turns) for case in cases) == 3
    cases = [case for case in cases if not case.turns]
    smoke = [case for case in cases if case.matches("smoke")]
    assert list(Counter(case.kind for case in cases).values()) == [8] * 5
    assert len(smoke) == 12
    assert sum(case.kind == "refund" for case in smoke) >= 3
    assert [case.kind for case in cases if case.critical] == ["account"] * 2


def test_names_that_differ_only_in_case_are_one(load):
    names = [("k4", ["Smoke", "smoke"]), ("K4", ["smoke"]), ("K4", ["SMOKE "]), ("k5", [])]
    rows = [CASES[1] | {"id": n, "kind": kind, "suite": suite} for n, (kind, suite) in enumerate(names)]
    cases = load("a.json", json.dumps(rows))
    assert [(case.kind, case.suite) for case in cases] == [("K4", ("smoke",))] * 3 + [("k5", ())]
    assert [case.matches("k4") and case.matches("sMoke") for case in cases] == [True, True, True, False]


TALK = {"id": "a", "turns": ["Hello", {"input": "A1", "expect": {"judge": "Kind"}}], "max_steps": 2}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"input": "Hello"}, "both 'input' and 'turns'"),
        ({"turns": ["Hello"]}, "'expect' should be an object"),
        ({"turns": [{"input": "?", "contains": "x"}]}, "turn 1: unknown key 'contains' in a turn. Move it"),
        ({"turns": ["?", {"input": "?", "expect": {"regex": "("}}]}, "turn 2: 'expect.regex' is not"),
        ({"turns": [{"expect": {"calls": []}}]}, "turn 1: 'input' is null"),
        ({"max_steps": 0}, "whole number from 1"),
        ({"tool_results": ["ok"]}, "a result for each tool's name"),
        ({"expect": {"judge": {"rubric": "Kind", "range": [1, 5], "threshold": 0.7}}}, "same result"),
    ],
)
def test_a_fault_in_a_conversation_names_its_turn(load, change, said):
    with pytest.raises(FileError, match=said):
        load("a.jsonl", json.dumps(TALK | change))


def test_a_fingerprint_covers_what_is_asked_and_what_passes(load):
    def fingerprint(**change):
        return load("a.jsonl", json.dumps(TALK | change))[0].fingerprint

    edits = [
        {"turns": TALK["turns"][1:]},
        {"metadata": {"plan": "pro"}},
        {"reference": "Yes"},
        {"tool_results": {"f": 1}},
    ]
    assert len({fingerprint(**edit) for edit in [{}, *edits]}) == 5
    assert fingerprint(max_steps=9, kind="k", note="Why", tools=[], metadata={}) == fingerprint()


def test_a_sheets_own_columns_leave_the_first_formats_fingerprint(load):
    (case,) = load("a.csv", "id,input,contains,reference,metadata,judged\na,Hi,Hello,page 4,by us,yes\n")
    assert case.fingerprint == digest(["Hi", {"contains": "Hello"}])


def test_a_sheet_holds_the_checks_on_calls(load):
    (case,) = load(
        "a.csv", 'id,input,never_calls,max_calls,includes_calls\na,Hi,f; g,2,"[{""tool"": ""h""}]"\n'
    )
    assert case.expect == {"never_calls": ["f", "g"], "max_calls": 2, "includes_calls": [{"tool": "h"}]}


def test_a_forbidden_tool_that_is_not_offered_draws_a_warning(load, caplog):
    load(
        "a.jsonl", json.dumps(CASES[0] | {"tools": [{"name": "refund"}], "expect": {"never_calls": "refnud"}})
    )
    assert (
        "'never_calls' names 'refnud', which is not among the tools offered. Did you mean 'refund'"
        in caplog.text
    )


def test_a_sheets_row_of_totals_is_no_case_and_a_case_called_summary_is(load):
    sheet = "id,input,max_calls\na,Hi,1\nSummary,Sum it up,2\n"
    assert load("a.csv", sheet + "Total,,3\n") == load("a.csv", sheet)
    assert len(load("a.csv", sheet)) == 2


def test_a_bad_cell_in_our_own_sheet_is_not_cured_by_dropping_its_check(load):
    with pytest.raises(FileError, match="line 2") as refusal:
        load("a.csv", "id,input,contains,max_calls\na,Hi,Hello,a few\n")
    assert "[columns]" not in str(refusal.value)


def test_json_may_have_comments_and_last_commas_and_a_case_keeps_its_line(load):
    case = '{"id": "a", "input": "See http://x/#{y}, ]", # why\n "expect": {"calls": [],},},'
    text = '{"version": 2,\n"cases": [ // ours\n%s\n]}'
    assert load("a.json", text % case)[0].input == "See http://x/#{y}, ]"
    with pytest.raises(FileError, match="line 5: duplicate case id 'a', first used on line 3"):
        load("a.json", text % f"{case}\n{case}")
    with pytest.raises(FileError, match="line 4: the key 'calls' appears twice"):
        load("a.json", text % case.replace("[],", '[], "calls": []'))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "aliases",
        ),
        ("- &a [*a]\n", "nested more than"),
        ("[" * 100_000, "nested more than"),
    ],
    ids=range(3),
)
def test_yaml_past_the_limits_is_refused(load, text, said):
    with pytest.raises(FileError, match=said):
        load("a.yaml", text)
