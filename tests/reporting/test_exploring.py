"""Frames, plots and display, as a notebook uses them."""

import inspect
import re

import pandas as pd
import pytest
from matplotlib.figure import Figure

import evalkit
from evalkit import plots, sections
from evalkit.core.history import History
from evalkit.reporting.display import as_html
from tests.builders import history_of, run_of
from tests.reporting import scenes
from tests.reporting.pages import cells, page_of


def test_a_trials_frame_has_a_row_a_trial_and_ids_stay_text():
    frame = evalkit.trials_frame(run_of({"007": "PF", "NA": "E"}))
    assert frame[["case", "trial", "outcome"]].to_numpy().tolist() == [
        ["007", 0, "pass"],
        ["007", 1, "fail"],
        ["NA", 0, "error"],
    ]


def test_a_trials_frame_reads_back_as_the_same_counts():
    run = run_of({"refund-1": "PFP", "order-1": "EPF"})
    again = evalkit.from_frame(evalkit.trials_frame(run))
    assert evalkit.cases_frame(again).equals(evalkit.cases_frame(run))


def test_a_verdicts_cases_stand_beside_their_history():
    cases = evalkit.cases_frame(scenes.verdicts()["band"])
    refunds = cases.query("kind == 'refund'")
    assert (refunds.passes.sum(), refunds.baseline_passes.sum()) == (16, 8 * 40)
    assert refunds["drop"].mean() == pytest.approx(0.6)


def test_a_comparisons_cases_average_to_its_difference():
    comparison = scenes.comparisons()["worse"]
    assert evalkit.cases_frame(comparison).difference.mean() == pytest.approx(comparison.difference)


def test_a_nights_frame_marks_outages_and_exclusions():
    nights = evalkit.nights_frame(scenes.eventful_history()).set_index("run")
    assert (list(nights.query("excluded").index), list(nights.query("~conclusive").index)) == (
        ["day-20"],
        ["day-10"],
    )


def test_an_empty_frame_has_the_same_columns_and_types():
    full = evalkit.nights_frame(history_of(run_of({"a": "P"})))
    pd.testing.assert_series_equal(evalkit.nights_frame(History()).dtypes, full.dtypes)


@pytest.mark.parametrize(
    ("report", "names"),
    [
        ("run", ["control_chart", "drops"]),
        ("compare", ["forest", "movement", "largest_moves"]),
        ("history", ["history_chart", "drift", "heat_map"]),
    ],
)
def test_plots_draw_on_the_axes_given_and_label_them(report, names):
    subject = scenes.marked_up()[report] if report != "history" else scenes.reviews()["eventful"]
    for name in names:
        ax = Figure().add_subplot()
        assert getattr(plots, name)(subject, ax) is ax
        assert ax.has_data()
        assert ax.get_xlabel()


def test_records_display_in_a_cell_with_their_text_escaped():
    made = scenes.marked_up()
    for record in (*made.values(), made["run"].run, made["run"].history):
        html = as_html(record)
        assert "&lt;script&gt;" in html
        assert "<script" not in html


@pytest.mark.parametrize(
    ("module", "subject"),
    [
        (sections.run, lambda: scenes.verdicts()["scores-alone"]),
        (sections.run, lambda: scenes.marked_up()["run"]),
        (sections.comparison, lambda: scenes.comparisons()["scores-alone"]),
        (sections.comparison, lambda: scenes.marked_up()["compare"]),
        (sections.history, lambda: scenes.reviews()["empty"]),
        (sections.history, lambda: scenes.reviews()["scores-alone"]),
    ],
)
def test_each_ready_made_section_takes_any_subject_and_keeps_text_as_text(module, subject):
    made, own = subject(), inspect.getmembers(module, inspect.isfunction)
    names = {name for name, one in own if one.__module__ == module.__name__ and name[0] != "_"}
    html = "".join(getattr(module, name)(made).body for name in names - {"overview", "headings"})
    assert ('class="banner' in html, "<script" in html) == (True, False)


def test_scores_and_costs_are_columns_of_every_frame():
    verdict = scenes.verdicts()["scores-alone"]
    means = evalkit.trials_frame(verdict).groupby("case")[["scores.tone", "cost"]].mean()
    cases = evalkit.cases_frame(verdict).set_index("case")
    pd.testing.assert_series_equal(cases["scores.tone"].sort_index(), means["scores.tone"])
    assert evalkit.nights_frame(verdict)["scores.tone"].iloc[-1] == pytest.approx(means["scores.tone"].mean())
    assert evalkit.nights_frame(verdict.history)["cost"].tolist() == pytest.approx([0.01] * 6)
    assert set(cases.query("blamed")["kind"]) == {"refunds"}


def test_five_real_models_have_their_published_means_in_one_table(shared_data, folder):
    runs = evalkit.import_results(shared_data / "scores" / "holmesgpt_models.csv", scores=["score=0..1"])
    control, *others = sorted(runs, key=lambda run: run.model)
    models = evalkit.candidates_frame(evalkit.compare_all(control, others))
    assert models["quality"].round(3).tolist() == [0.740, 0.630, 0.776, 0.891, 0.894]
    assert models["latency"].round().tolist() == [55, 50, 190, 90, 74]


def test_a_calibrations_page_has_the_confusion_table_and_the_disagreements(folder):
    rows = ["a,yes,yes,", "b,yes,no,<b>too short</b>", "c,no,no,", "d,no,no,", "e,yes,,"]
    (folder / "labels.csv").write_text("\n".join(["case,label,judge,reason", *rows]))
    page = page_of(evalkit.calibrate("labels.csv"))
    parts = dict(re.findall(r'<section id="([^"]+)"(.*?)</section>', page, re.DOTALL))
    assert cells(page)[1:3] == [["0", "2", "0", "100.0%"], ["1", "1", "1", "50.0%"]]
    assert "&lt;b&gt;too short" in parts["disagreements"]
    assert (re.findall("#case-(.)", parts["disagreements"]), "#case-e" in parts["ungraded"]) == (["b"], True)
