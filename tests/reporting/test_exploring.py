"""Frames, plots and display, as a notebook uses them."""

import pandas as pd
import pytest
from matplotlib.figure import Figure

import evalkit
from evalkit import plots
from evalkit.core.history import History
from evalkit.reporting.display import as_html
from tests.builders import history_of, run_of
from tests.reporting import scenes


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
