import json

import pytest

from evalkit.analysis.calibration import calibrate
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.reporting.summaries.calibration import calibration_summary
from tests.loopback import Says, fault


@pytest.fixture
def table(folder):
    def write(*rows, header="case,label,judge"):
        lines = [f"c{number},{row}" for number, row in enumerate(rows)]
        (folder / "labels.csv").write_text("\n".join([header, *lines]))
        return "labels.csv"

    return write


@pytest.mark.parametrize(
    ("name", "counts", "agreement", "kappa", "interval"),
    [
        ("pandalm_7b", (999, 0), 0.6677, 0.4354, (0.388, 0.483)),
        ("pandalm_gpt35", (974, 25), 0.7156, 0.4929, (0.446, 0.539)),
    ],
)
def test_pandalms_judges_have_their_known_figures(shared_data, name, counts, agreement, kappa, interval):
    found = calibrate(shared_data / "labels" / f"{name}.csv")
    assert (found.compared, found.ungraded) == counts
    assert (found.agreement, found.kappa) == pytest.approx((agreement, kappa), abs=5e-5)
    assert found.interval == pytest.approx(interval, abs=5e-4)


def test_kappa_is_agreement_beyond_chance(table):
    found = calibrate(table(*["1,1"] * 20, *["1,0"] * 5, *["0,1"] * 10, *["0,0"] * 15))
    assert found.confusion == ((15, 10), (5, 20))
    assert (found.agreement, found.kappa) == pytest.approx((0.7, (0.7 - 0.5) / (1 - 0.5)))
    assert (
        "misses 10 of the 25 labelled '0', and calls 10 of those '1'" in calibration_summary(found).causes[0]
    )


def test_spellings_of_one_grade_agree_and_blanks_are_counted(table):
    found = calibrate(table("Yes,1.0", "FALSE,0", 'pass,"1,0"', "no,", "no,NaN", ",1"))
    assert (found.compared, found.ungraded, found.unlabelled, found.agreement) == (3, 2, 1, 1)
    assert found.interval[0] < 0 < found.interval[1] == 1


def test_a_spreadsheets_error_is_a_blank_and_a_stray_word_is_pointed_out(table):
    found = calibrate(table("5,5", "4,4", "about 5,5", "3,#DIV/0!"))
    assert (found.compared, found.ungraded) == (3, 1)
    assert "Check line 4 (about 5 and 5)." in " ".join(calibration_summary(found).warnings)


def test_one_label_throughout_gives_no_kappa(table):
    found = calibrate(table("yes,yes", "yes,yes"))
    assert (found.kappa, found.interval) == (None, None)
    assert "Every label is the same" in calibration_summary(found).warnings[0]


def test_kappa_never_has_an_interval_of_no_width(table):
    assert calibrate(table("yes,no")).kappa is None
    lenient = calibrate(table("yes,yes", "no,yes", "yes,yes"))
    assert (lenient.kappa, lenient.interval) == (pytest.approx(0), None)
    assert "with no interval" in calibration_summary(lenient).headline


def test_near_misses_on_a_rating_count_for_less(table):
    found = calibrate(table("1,2", "2,1", "4,5", "5,4", "3,3"))
    assert found.weighted_kappa == pytest.approx(1 - 0.8 / 4)
    assert found.kappa == pytest.approx(0)


@pytest.mark.parametrize(
    ("rows", "header", "problem"),
    [
        (["1"], "case,label", "holds no grades. Add the column `judge`"),
        ([",1"], "case,label,judge", "no row with a label"),
        (["good,1", "bad,0"], "case,label,judge", "Use one scale for both"),
        ([f"1,{n / 100}" for n in range(40)], "case,label,judge", "Round both"),
        (["1,Hi,Hello"], "case,label,input,reply", "the config has no judge"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(table, rows, header, problem):
    with pytest.raises(EvalkitError, match=problem):
        calibrate(table(*rows, header=header))


@pytest.fixture
def judged(server):
    """A config whose judge rates a reply by the number of its exclamation marks, and refuses `boom`."""

    def respond(request):
        if "boom" in request.case:
            return fault(503)
        grade = {"reason": "Counted.", "score": request.case.count("!")}
        return Says(calls=[("grade", json.dumps(grade))])

    server.respond = respond
    judge = {"provider": "openai-chat", "model": "judge-1", "base_url": f"{server.root}/v1"}
    return lambda **settings: Config(judge=judge | {"api_key_env": ""}, retries=0, **settings)


def test_the_configs_judge_grades_the_replies_and_never_sees_the_labels(table, judged, server):
    rows = "yes,Hi,Hello!", "no,Hi,Hm", "no,Hi,Out!", "yes,Hi,boom"
    found = calibrate(table(*rows, header="case,label,input,reply"), config=judged(), rubric="Is it keen?")
    assert (found.compared, found.ungraded, found.judge_model) == (3, 1, "judge-1")
    assert [(row.reply, row.reason) for row in found.disagreements] == [("Out!", "Counted.")]
    assert all("Is it keen?" in request.case and "label" not in request.case for request in server.requests)


def test_a_rating_meets_labels_of_its_own_scale_or_at_its_threshold(table, judged):
    zest = {"rubric": "Zest", "score": "zest", "range": [0, 3], "threshold": 2}
    config, header = judged(expect={"judge": [zest, "Is it kind?"]}), "case,label,input,reply"
    for rows in (("3,Hi,a!!!", "1,Hi,b!"), ("yes,Hi,a!!!", "no,Hi,b!")):
        assert calibrate(table(*rows, header=header), config=config, score="zest").agreement == 1
    with pytest.raises(EvalkitError, match=r"line 2: case 'c0' has 2 rubrics.*--score \(zest\)"):
        calibrate("labels.csv", config=config)


def test_a_last_row_of_totals_is_no_case(folder):
    (folder / "labels.csv").write_text("case,label,judge\na,1,1\nmean,2,2\nTotal,3,4\n")
    assert calibrate("labels.csv").compared == 2


@pytest.mark.parametrize("case_id", ["c0", "known by its input"])
def test_the_judge_sees_the_reference_and_metadata_that_a_run_would_show_it(
    table, judged, server, folder, case_id
):
    case = {"id": case_id, "input": "Hi", "reference": "Good day", "metadata": {"context": "The shop's page"}}
    (folder / "cases.jsonl").write_text(json.dumps(case))
    config = judged(cases="cases.jsonl", expect={"judge": "Is it grounded?"})
    calibrate(table("yes,Hi,Hello!", header="case,label,input,reply"), config=config)
    (request,) = server.requests
    assert ("Good day" in request.case, "The shop's page" in request.case) == (True, True)


def test_it_says_which_label_the_judge_misses_and_what_kappa_is_good_enough(shared_data):
    summary = calibration_summary(calibrate(shared_data / "labels" / "pandalm_gpt35.csv"))
    assert summary.headline.endswith("too low to gate on.")
    assert summary.causes[0].startswith("It misses 87 of the 92 labelled '0'")
    assert any("0.6 is good enough" in cause for cause in summary.causes)


def test_a_label_is_one_however_its_accents_were_typed(table):
    found = calibrate(
        table("\N{LATIN SMALL LETTER E WITH ACUTE}chec,e\N{COMBINING ACUTE ACCENT}chec", "bon,Bon.")
    )
    assert (len(found.categories), found.agreement) == (2, 1)
