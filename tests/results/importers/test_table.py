import csv
import io
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, strategies as st

import evalkit
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.times import TimeError, parse_time, parse_times

CLEAN = (
    "model,run,time,case,outcome\n"
    "m,night,2026-03-29,007,pass\nm,night,2026-03-29,007,fail\nm,night,2026-03-29,NA,error\n"
    "m,night,2026-03-29,gone,skip\n"
)


def read(text, **options):
    Path("trials.csv").write_bytes(text.encode())
    return evalkit.import_results("trials.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Nightly results,,,,\n,,,,\n" + CLEAN.replace("fail\n", "fail\n,,,,\n\n"),
        CLEAN.replace("model,run,time,case,outcome", "Model, Run ,TIME,Case ID,Outcome"),
        CLEAN.replace("pass", "TRUE").replace("fail", "FALSE"),
        CLEAN.replace("pass", "1").replace("fail", "0"),
        CLEAN.replace("pass", "Passed").replace("fail", "Failed"),
        *(
            CLEAN.replace("2026-03-29", day)
            for day in ("29/03/2026", "3/29/26", "29.03.2026", "29 Mar 2026", "46110")
        ),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(folder, text):
    (clean,) = read(CLEAN)
    assert (clean.tally.ids, clean.passes, clean.fails, clean.errors) == (("007", "NA"), 1, 1, 1)
    assert read(text) == [clean]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            CLEAN.replace("2026-03-29", "03/04/2026"),
            "line 2: .*ambiguous: it could be 2026-03-04 or 2026-04-03",
        ),
        (CLEAN.replace("fail", "maybe"), "line 3: has 'maybe' under 'outcome'"),
        (CLEAN.replace("fail", "0.5"), "line 3: .*--threshold"),
        (CLEAN.replace(",NA,", ",,"), "line 4: has no case"),
        (CLEAN.replace("outcome", "grade"), "has no 'outcome' column"),
        ("case,outcome\n", "has no trials"),
        ('case,outcome\n"a,pass\nb,pass\n', "line 2: has a quoted cell"),
        ("case,trial,outcome\na,1,pass\na,1,fail\n", "line 3: trial 1 of case 'a' is also in an earlier row"),
    ],
)
def test_a_fault_is_named_with_its_line(folder, text, said):
    with pytest.raises(FileError, match=said):
        read(text)


def test_absent_columns_come_from_the_flags_and_the_file(folder, caplog):
    (named,) = read("case,outcome\na,pass\n", model="m", time="2026-03-01")
    assert (named.model, named.name, named.time.day, caplog.text) == ("m", "trials", 1, "")
    assert read("case,outcome\na,pass\n")[0].model == "unknown"
    assert "modification time" in caplog.text


def test_import_writes_a_file_for_each_model_and_run_and_is_repeatable(folder, cli):
    Path("t.csv").write_text(CLEAN + "../x/y,a:b,2026-03-30,007,pass\n")
    first = cli("import", "t.csv", "--out", "runs", "--json").lines
    assert first[0]["path"] == "runs/m/night.jsonl"
    assert len(list(folder.glob("runs/*/*.jsonl"))) == len(first) == 2
    assert cli("import", "t.csv", "--out", "runs", "--json").lines == first
    Path("t.csv").write_text(CLEAN.replace("fail", "pass"))
    assert cli("import", "t.csv", "--out", "runs").code == 3
    assert evalkit.load_run(first[0]["path"]).fails == 1


ids = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc", "Cf"]) | st.sampled_from('",;\n'), min_size=1
)


@given(st.lists(ids.map(str.strip).filter(bool), min_size=1, unique=True), st.sampled_from(",;\t"))
def test_any_ids_that_a_csv_writer_saves_come_back(tmp_path_factory, cases, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [["case", "outcome"], *([case, "pass"] for case in cases)]
    )
    path = tmp_path_factory.getbasetemp() / "ids.csv"
    path.write_bytes(text.getvalue().encode())
    assert list(evalkit.import_results(path, time="2026-03-01")[0].tally.ids) == cases


@given(
    st.datetimes(datetime(2001, 1, 1), datetime(2099, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %X", "%d/%m/%Y %X", "%m/%d/%Y %I:%M:%S %p", "%b %d, %Y %X"]
    ),
)
def test_a_time_is_read_rightly_or_called_ambiguous(time, spelling):
    try:
        outcome = parse_time(time.strftime(spelling)) == time.replace(microsecond=0)
    except TimeError as error:
        outcome = "ambiguous" in str(error) and time.day <= 12
    assert outcome


def test_one_date_settles_the_order_of_its_column():
    assert parse_times(["03/04/2026", "29/04/2026"])["03/04/2026"].month == 4


def test_a_frame_reads_like_its_table(folder):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False)
    assert evalkit.from_frame(frame).tally == read(CLEAN)[0].tally
    assert evalkit.from_frame(pd.DataFrame({"case": [1, 1], "outcome": [True, False]})).rate == 0.5
    with pytest.raises(EvalkitError, match=r"iloc\[1\]: has no outcome"):
        evalkit.from_frame(pd.DataFrame({"case": ["a", "b"], "outcome": [True, None]}))
