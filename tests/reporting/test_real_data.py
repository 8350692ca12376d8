"""Pages of public results, whose right readings are known."""

import evalkit
from tests.builders import history_of
from tests.reporting.pages import cells, page_of, section


def banner(page):
    return page.split('class="banner')[1].split("</div>")[0]


def history_page(table, model):
    runs = sorted(evalkit.import_results(table), key=lambda run: run.time)
    return page_of(evalkit.review_history(history_of(*runs, max_error_share=0.2), model=model))


def test_one_of_eleven_models_has_only_its_own_nights(shared_data, folder):
    page = history_page(shared_data / "trials" / "holmesgpt_runs.csv", "gpt-4.1")
    assert len(cells(section(page, "every-night"))[1:]) == 5
    assert "over 5 nights" in section(page, "control-chart")


def test_two_broken_releases_lead_the_page_and_are_not_called_flaky(shared_data, folder):
    page = history_page(shared_data / "trials" / "ailang.csv", "gpt5-mini")
    assert ("v0.3.10" in banner(page), "v0.3.12" in banner(page)) == (True, True)
    assert "fizzbuzz-ailang" not in section(page, "weak-cases")


def test_a_calibration_names_the_label_that_is_missed_and_the_kappa_to_reach(shared_data, folder):
    top = banner(page_of(evalkit.calibrate(shared_data / "labels" / "pandalm_gpt35.csv")))
    assert ("87 of the 92" in top, "0.6 is good enough" in top) == (True, True)
