"""What a user adds to a notebook: it takes on the page's look, and stays text."""

import re

import nbformat
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from evalkit.reporting.charts import chart
from evalkit.reporting.page import to_html
from evalkit.reporting.tables import table
from tests.reporting.scenes import MARKUP

PARAMETERS = new_code_cell('label = "unset"', metadata={"tags": ["parameters"]})


def body_of(*cells):
    return re.search("<main>(.*)</main>", to_html(new_notebook(cells=list(cells)), ""), re.DOTALL)[1]


def showing(data):
    return new_code_cell("x", execution_count=1, outputs=[new_output("display_data", data)])


def tags_in(html):
    return set(re.findall(r"<(\w+)", html))


def test_markdown_keeps_its_formatting_and_no_live_markup():
    source = "## Ours\n\n**bold** [x](javascript:alert(1)) ![y](https://example.com/y.png)\n\n" + "\n\n".join(
        MARKUP
    )
    for html in (body_of(new_markdown_cell(source)), body_of(showing({"text/markdown": source}))):
        assert tags_in(html) == {"h2", "p", "strong", "footer"}
        assert "&lt;script&gt;alert(1)&lt;/script&gt;" in html


@pytest.mark.parametrize("styled", [False, True])
def test_a_frame_from_another_kernel_becomes_one_of_our_tables(styled):
    frame = pd.DataFrame({"<b>text</b>": MARKUP[:3]}, index=MARKUP[:3])
    html = body_of(showing({"text/html": (frame.style if styled else frame)._repr_html_()}))
    assert tags_in(html) <= {"div", "table", "thead", "tbody", "tr", "th", "td", "footer"}
    assert ('<div class="table"' in html, html.count("&lt;script&gt;"), "dataframe" in html) == (
        True,
        2,
        False,
    )


def test_a_table_gives_our_columns_their_units_and_leaves_a_users_alone():
    ours = pd.DataFrame({"passes": [3], "graded": [5], "rate": [0.9025], "drop": [0.2], "flaky": [True]})
    assert re.findall(r"<td[^>]*>(?:<span[^>]*>)?([^<]+)", table(ours).body) == [
        "3/5",
        "90.3%",
        "−20.0",
        "flaky",
    ]
    own = pd.DataFrame({"rate": [75.0], "time": [1.5], "drop": ["x"], "year": [2026], "passes": [3]})
    assert re.findall(r"<td[^>]*>([^<]+)", table(own).body) == ["75", "1.50", "x", "2026", "3"]


@pytest.mark.parametrize(
    "shaped",
    [
        lambda frame: frame.groupby(["case", "kind"]).agg(["min", "max"]),
        lambda frame: frame.groupby("kind")["rate"].describe().T,
        lambda frame: frame["kind"].value_counts(),
        lambda frame: frame[["rate", "rate", "kind", "kind"]],
        lambda frame: frame.set_index("kind", drop=False),
        lambda frame: frame.assign(rate=[float("inf"), None], case=[[1], {"a": 1}]),
        lambda frame: frame.astype({"kind": "category", "rate": "Float64"}),
    ],
)
def test_a_table_takes_a_frame_of_any_shape(shaped):
    frame = shaped(pd.DataFrame({"case": ["a", "b"], "kind": ["<x>", "<y>"], "rate": [0.5, 1]}))
    html = table(frame).body
    assert (html.count("<tr>"), "&lt;x&gt;" in html) == (len(frame) + 1, True)


@settings(max_examples=40)
@given(st.text(), st.sampled_from(["case", "status", "kind", "other"]))
def test_no_text_adds_a_tag_or_an_attribute_to_a_table(text, column):
    def outline(text):
        html = table(
            pd.DataFrame({column: [f"x{text}"], f"y{text}": [1]}), note=f"z{text}".replace("`", "")
        ).body
        return re.findall(r'<(/?\w+)|"', html.replace(" class=long", ""))

    assert outline(text) == outline("")


def test_a_chart_takes_any_plot_and_an_empty_one_shows_nothing():
    assert "<img" in chart(pd.Series([1, 2], ["$5_$10", "\x1b[31m"]).plot.bar).body
    assert chart(lambda ax: None, title="Nothing").body == ""


def test_render_lays_out_an_executed_notebook_without_running_it(folder, cli):
    cells = [new_markdown_cell("# Our <findings>"), showing({"text/plain": "as it ran"})]
    nbformat.write(new_notebook(cells=cells), "done.ipynb")
    assert cli("render", "done.ipynb", "--out", "page.html").code == 0
    page = (folder / "page.html").read_text()
    assert ("<title>Our &lt;findings&gt;</title>" in page, "as it ran" in page) == (True, True)
    assert not (folder / "page.ipynb").exists()


def test_render_shows_that_a_saved_cell_had_failed(folder, cli):
    failed = new_code_cell("x", outputs=[new_output("error", ename="KeyError", evalue="<k>", traceback=[])])
    nbformat.write(new_notebook(cells=[failed, new_code_cell("never_ran")]), "done.ipynb")
    assert "failed when it last ran" in cli("render", "done.ipynb", "--out", "page.html").err
    assert "raised KeyError: &lt;k&gt;" in (folder / "page.html").read_text()


def test_render_passes_text_as_it_is_and_dresses_frames_and_figures(folder, cli):
    cells = [
        "print(repr(label))",
        "import pandas as pd; frame = pd.DataFrame(range(70), [f'$5_${n}<i>' for n in range(70)]); frame",
        "frame.head().plot.bar()",
        "from matplotlib.figure import Figure; bare = Figure(); bare.add_subplot().plot([1, 2]); bare",
    ]
    nbformat.write(new_notebook(cells=[PARAMETERS, *map(new_code_cell, cells)]), "mine.ipynb")
    assert cli("render", "mine.ipynb", "--out", "page.html", "--param", 'label=007="{x}').code == 0
    page = (folder / "page.html").read_text()
    assert "&#39;007=&#34;{x}&#39;" in page
    assert (page.count("&lt;i&gt;"), page.count('<img class="chart"'), "Axes" in page) == (70, 2, False)


@pytest.mark.parametrize(
    ("param", "said"), [("lable=x", "Did you mean 'label'"), ("label", "Write NAME=VALUE")]
)
def test_a_parameter_that_no_cell_would_read_is_refused(folder, cli, param, said):
    nbformat.write(new_notebook(cells=[PARAMETERS]), "mine.ipynb")
    result = cli("render", "mine.ipynb", "--out", "page.html", "--param", param)
    assert (result.code, said in " ".join(result.err.split())) == (3, True)
