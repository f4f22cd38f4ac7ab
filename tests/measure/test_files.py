import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from infercalc.export import to_csv
from infercalc_intake.errors import InputError
from infercalc_measure.files import read_measurements
from infercalc_measure.measurement import spread

HEADER = "date,model,hardware,load,concurrency,rate,input_tokens,output_tokens,tpot_ms,mbu\n"
GOOD = HEADER + "2026-05,a/b,l4,Closed,4,,128,64.5,12.5,0.4\n,a/b,l4,open,,0.5,16,16,9,\n"


def test_every_published_row_is_read_as_written(reference):
    with (reference / "serving.csv").open(encoding="utf-8") as file:
        written = list(csv.DictReader(file))
    for row, read in zip(written, read_measurements(reference / "serving.csv"), strict=True):
        assert (read.id, read.date, read.note) == (row["id"], row["date"], row["note"])
        assert read.tpot_ms == (float(row["tpot_ms"]) if row["tpot_ms"] else None)


def test_derived_columns_are_ignored_and_a_european_sheet_reads_the_same():
    closed, arrivals = read_measurements(GOOD.encode())
    assert (closed.load, closed.output_tokens, arrivals.rate) == ("closed", 64.5, 0.5)
    european = GOOD.replace(",", ";").replace(".", ",").encode("utf-16")
    assert read_measurements(european) == [closed, arrivals]


def test_an_export_reads_back_with_the_same_ids_and_without_its_failed_points():
    first = read_measurements(GOOD.encode())[0].model_copy(update={"note": "=1+1; “x”"})
    failed = {"model": "a/b", "concurrency": 64, "error": "out of memory."}
    [again] = read_measurements(to_csv([first.model_dump() | {"mbu": 0.5}, failed]))
    assert again.identified() == first.identified()


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        (",a/b,l4,closed,4,,128,64,-1,", "tpot_ms"),
        (",a/b,l4,closed,,,128,64,5,", "concurrency"),
        (",a/b,l4,open,,,128,64,5,", "rate"),
        (",a/b,l4,closed,4,,128,64,,", "nothing was measured"),
        (",a/b,l4,closed,4,,128,64,inf,", "tpot_ms"),
        ("2026-13,a/b,l4,closed,4,,128,64,5,", "date"),
    ],
)
def test_a_bad_row_names_its_line_and_field(row, complaint):
    with pytest.raises(InputError, match=f"line 4: {complaint}"):
        read_measurements((GOOD + row).encode())


def test_predictions_are_not_taken_for_measurements():
    with pytest.raises(InputError, match="predictions"):
        read_measurements(GOOD.replace("mbu", "tpot_ms_low").encode())


def test_spread_of_one_to_101_milliseconds():
    found = spread("itl", [n / 1e3 for n in range(1, 102)])
    assert list(found.values()) == pytest.approx([51, 51, 91, 96, 100])


@given(st.integers(0, len(GOOD)), st.integers(0, 12), st.text(max_size=6))
def test_damage_gives_measurements_or_an_input_error(start, length, junk):
    try:
        found = read_measurements((GOOD[:start] + junk + GOOD[start + length :]).encode())
    except InputError as error:
        assert str(error).startswith("measurements")
    else:
        assert all(each.input_tokens >= 1 for each in found)
