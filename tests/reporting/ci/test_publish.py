import csv
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, strategies as st
from markdown_it import MarkdownIt

from evalkit.core.errors import FileError
from evalkit.core.history import History
from evalkit.core.plaintext import one_line
from evalkit.reporting.ci import junit
from evalkit.reporting.ci.markdown import code, header, prose, row
from evalkit.reporting.ci.publishing import publish, publish_summary
from evalkit.reporting.summaries.layout import Summary
from tests.builders import judge, run_of, steady, thresholds

MARKUP = [
    "<script>alert(1)</script>",
    "$5_$10",
    "::error::x",
    "a ##[error]b",
    "=1+1",
    "a;=1+1",
    "[red]",
    "\x1b[31m\x00\ufffe\ud800",
    "@octocat #12 GH-3 :smile:",
    "[a](https://example.com) www.example.com",
    "a|b\\|c",
    "`a`` *b*",
    "line\n\n# heading%0A",
    "]]> &amp; </details>",
]
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# What GitHub makes a mention, a link, an emoji or maths of, outside a code span.
LIVE_ON_GITHUB = re.compile(r"[@#$<&]|://|www\.|:\w+:|gh-\d", re.IGNORECASE)
USUAL = {"a-1": "PPPPP", "a-2": "PPPPP", "b-1": "PPPPF", "b-2": "FFFFF"}


def judged(results, usual=USUAL, day=5, **options):
    return judge(run_of(results, day=day, **options), steady(usual), thresholds())


@pytest.fixture
def marked_up():
    """A verdict that names markup in its sentences, its table and its run."""
    usual = dict.fromkeys(MARKUP, "PPPPP")
    return judged(dict.fromkeys(MARKUP, "FFFFF"), usual, critical=MARKUP[5:], name="@octocat <b>")


@pytest.fixture
def summary(tmp_path, monkeypatch):
    """The step summary's file, with the environment of a GitHub job."""
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    return tmp_path / "summary"


def inline_tokens(page):
    return [child for token in PARSER.parse(page) for child in token.children or ()]


def outcomes(path):
    tests = ElementTree.parse(path).iter("testcase")
    return {test.get("name"): test[0].tag if len(test) else None for test in tests}


def test_away_from_github_nothing_is_printed_or_written(folder, capsys):
    publish([judged(USUAL)])
    publish_summary(Summary(headline="Better."))
    assert capsys.readouterr() == ("", "")
    assert not list(folder.iterdir())


def test_on_github_the_summary_is_appended_and_the_annotation_avoids_standard_output(summary, capsys):
    summary.write_text("Earlier.\n")
    publish([judged(dict.fromkeys(USUAL, "PPPEE"))])
    out, err = capsys.readouterr()
    assert summary.read_text().startswith("Earlier.\n### Inconclusive")
    assert out == ""
    assert re.fullmatch(r"::error title=evalkit::Inconclusive.*%0A.*rerun, do not debug.*10\.0%25.*\n", err)


def test_a_pass_is_no_error_annotation(summary, capsys):
    publish([judged(USUAL)])
    assert capsys.readouterr().err.startswith("::notice title=evalkit::Pass")


def test_an_annotation_holds_no_second_command_and_fits_the_runner(summary, capsys):
    publish_summary(Summary(headline="::error::x", causes=tuple(MARKUP * 100)))
    (line,) = capsys.readouterr().err.splitlines()
    message = line.removeprefix("::notice title=evalkit::").replace("%0A", "\n").replace("%25", "%")
    assert "##[" not in line
    assert not re.search(r"^\s*::", message, re.MULTILINE)
    assert "heading%0A" in message
    assert len(message) <= 4096
    assert message.endswith("The rest is in the job's summary.")


def test_a_full_or_unwritable_summary_costs_only_a_warning(summary, caplog):
    summary.write_bytes(b"x" * (2**20 - 10))
    publish([judged(USUAL)])
    assert summary.stat().st_size == 2**20 - 10
    summary.unlink()
    summary.mkdir()
    publish([judged(USUAL)])
    assert "summary is full" in caplog.text
    assert "cannot be written" in caplog.text


def test_markup_stays_text_in_markdown(marked_up, tmp_path):
    publish([marked_up, marked_up], markdown=tmp_path / "new" / "comment.md")
    page = (tmp_path / "new" / "comment.md").read_text()
    tokens = inline_tokens(page)
    assert {token.type for token in tokens} == {"text", "code_inline"}
    assert {token.content for token in tokens if token.type == "code_inline"} >= set(map(one_line, MARKUP))
    assert not [t.content for t in tokens if t.type == "text" and LIVE_ON_GITHUB.search(t.content)]
    assert PARSER.render(page).count("</details>") == 1


@given(st.lists(st.sampled_from([*"`*_~|\\<>[]()!#@$&:.-+=1a \n", "`evalkit ", "www", "``"])).map("".join))
def test_any_text_reads_the_same_in_a_sentence_and_in_a_cell(text):
    def letters(shown):
        return re.sub(r"[`\s]", "", shown)

    sentence = f"- {prose(text)}"
    assert [token.type for token in PARSER.parse(sentence)].count("list_item_open") == 1
    assert letters("".join(token.content for token in inline_tokens(sentence))) == letters(one_line(text))
    table = "\n".join([*header("A", "B"), row([code(f"{text}x"), "end"])])
    assert [token.content for token in inline_tokens(table)] == ["A", "B", one_line(f"{text}x"), "end"]


def test_plain_sentences_and_our_own_commands_are_left_alone():
    sentence = "The rate, 81.0% (1,162/2,000), of refund_order-01 fell: run `evalkit baseline --runs 5`."
    assert prose(sentence) == sentence


def test_markup_stays_text_in_junit_and_csv(marked_up, tmp_path):
    publish([marked_up], junit=tmp_path / "j.xml", csv=tmp_path / "c.csv")
    assert set(outcomes(tmp_path / "j.xml")) == {"verdict", *map(one_line, MARKUP)}
    lines = (tmp_path / "c.csv").read_text().splitlines()
    assert [row["case"].replace("'", "") for row in csv.DictReader(lines)] == list(map(one_line, MARKUP))
    for delimiter in ",;":
        cells = [cell for row in csv.reader(lines, delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if re.match(r"[=+@]|-(?![\d.]+$)", cell)]  # but for a number


def test_the_csv_has_every_cases_counts(tmp_path):
    publish([judged(USUAL | {"b-1": "PFE", "c-1": "PPP"})], csv=tmp_path / "c.csv")
    rows = {row["case"]: row for row in csv.DictReader((tmp_path / "c.csv").read_text().splitlines())}
    columns = ("passes", "fails", "errors", "rate", "baseline_rate", "new")
    assert [rows["b-1"][column] for column in columns] == ["1", "1", "1", "0.5", "0.8", "False"]
    assert [rows["c-1"][column] for column in columns] == ["3", "0", "0", "1.0", "", "True"]


def test_each_row_of_the_csv_has_the_direction_the_net_change_and_the_warnings(tmp_path):
    verdict = judged({case: "F" if case < "b" else "P" for case in USUAL})
    publish([verdict], csv=tmp_path / "c.csv")
    for row_of_a_case in csv.DictReader((tmp_path / "c.csv").read_text().splitlines()):
        low, net, high = (float(row_of_a_case[f"net_change{end}"]) for end in ("_low", "", "_high"))
        assert low < net == pytest.approx(0.5 - 0.7)
        assert (net < high, row_of_a_case["direction"]) == (True, verdict.direction)
        assert "1 trial a case" in row_of_a_case["warnings"]


@pytest.mark.parametrize(
    ("change", "red"),
    [
        ({}, {}),
        ({"a-1": "FFFFF"}, {"verdict": "failure", "a-1": "failure"}),
        ({"a-1": "EEEEE"}, {"verdict": "error"}),
    ],
)
def test_the_dashboard_is_red_only_where_the_gate_is(change, red, tmp_path):
    publish([judged(USUAL | change, critical=["a-1"])], junit=tmp_path / "j.xml")
    found, root = outcomes(tmp_path / "j.xml"), ElementTree.parse(tmp_path / "j.xml").getroot()
    assert {name: tag for name, tag in found.items() if tag in ("failure", "error")} == red
    assert (found["a-2"], found["b-2"]) == (None, "skipped")
    assert (int(root.get("tests")), int(root.get("failures")) + int(root.get("errors"))) == (5, len(red))


def test_5000_cases_and_a_year_of_runs_fit_a_comment_and_say_what_is_left_out(tmp_path):
    cases = {f"{'長`' * 60}-{number}": "PF" for number in range(5000)}
    large = judge(run_of(cases, critical=set(cases)), History(), thresholds())
    publish([large, *[judged(USUAL)] * 365], markdown=tmp_path / "comment.md")
    page = (tmp_path / "comment.md").read_text()
    assert len(page.encode()) < 65_536
    cases_left, runs_left = re.findall(r"Left out: ([\d,]+)", page)
    rows = PARSER.render(page).count("<tr>") - 2
    assert rows + int(cases_left.replace(",", "")) + int(runs_left.replace(",", "")) == 5000 + 366


def test_junit_past_its_size_keeps_the_blamed_cases_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(junit, "CASES_BYTES", 250)
    publish(
        [judged(USUAL | {"a-2": "FFFFF"}, critical=["a-2"]), judged(USUAL, day=6)], junit=tmp_path / "j.xml"
    )
    assert set(outcomes(tmp_path / "j.xml")) == {"verdict", "a-2"}
    assert re.findall(r"Left out for size: (\d)", (tmp_path / "j.xml").read_text()) == ["3", "4"]


def test_a_folder_as_an_output_is_one_clear_message(tmp_path):
    with pytest.raises(FileError, match="cannot be written"):
        publish([judged(USUAL)], junit=tmp_path)
