import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from infercalc_intake import table
from infercalc_intake.dates import parse_date
from infercalc_intake.errors import InputError
from infercalc_intake.numbers import parse_number, parse_tokens
from infercalc_intake.table import read_table

CLEAN = "model,input_tokens,rate,date\na,1024,0.5,2026-11-28\nb,8192,1.25,2026-02-01\n"
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "titles": "Our loads, autumn\n\n,,,\n" + CLEAN + "\n,,,\n",
    "fenced": f"```csv\n{CLEAN}```\n",
    "totals": CLEAN + "Total,9216,1.75,\n",
    "joined files": CLEAN.replace("\nb", "\nmodel,input_tokens,rate,date\n# more\nb"),
    "pandas index": ",model,input_tokens,rate,date\n0,a,1024.0,.5,2026-11-28\n1,b,8k,1.25,46054",
    "german": "sep=;\nModel;Input Tokens;RATE;Date\na;1.024;0,5;28.11.2026\nb;8k;1,250;01.02.2026",
    "british": 'model,input-tokens,rate,date\na,"1,024",0.5,28/11/2026\nb,8K,1.250,01/02/2026',
    "quoted commas": 'model,input_tokens,rate,date\na,1024,"0,5",11/28/26\nb,8192,"1,250",2/1/26',
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(name):
    rows = [
        (
            row["model"],
            parse_tokens(row["input_tokens"], "x"),
            parse_number(row["rate"], "x"),
            str(parse_date(row["date"], "x")),
        )
        for row in read_table(SAVED[name].encode(), "f")
    ]
    assert rows == [("a", 1024, 0.5, "2026-11-28"), ("b", 8192, 1.25, "2026-02-01")]


def test_rows_know_their_lines_and_omit_empty_cells():
    rows = read_table(b'Title\n\na,b\n"x\ny",1\n\nz,\n', "f").rows
    assert [(row.line, row) for row in rows] == [(4, {"a": "x\ny", "b": "1"}), (7, {"a": "z"})]


def test_the_preferred_spelling_gets_the_name():
    aliases = {"timestamp": "time", "date": "time"}
    assert read_table(b"Date,TimeStamp\n1,2", "f", ["time"], aliases).columns == ("date", "time")


@pytest.mark.parametrize("cell", ["1,024", "1.024"])
def test_a_mark_that_could_be_either_is_only_a_count(cell):
    (row,) = read_table(f"a;b\n{cell};x".encode(), "f")
    assert parse_tokens(row["a"], "a") == 1024
    with pytest.raises(InputError, match="ambiguous"):
        parse_number(row["a"], "a")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("x,b\n1,2", "no column for a. The header has 'x', 'b'"),
        ("a,A\n1,2", "appears twice"),
        ("a,b\n1,2\n1,024,3", "line 3: 3 cells under 2 headings"),
        ('a,b\n1,"2\n3,4\n', "line 2: a quote is opened"),
        ("a,b\n" + "1,2\n" * 11, "limit of 10 rows"),
    ],
)
def test_bad_tables_are_explained(text, message, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 10)
    with pytest.raises(InputError, match=message):
        read_table(text.encode(), "f", required=["a"])


@given(st.sampled_from(list(SAVED.values())), st.integers(0, 120), st.text(',;"\n\t#1.\0é='))
def test_damaged_tables_give_rows_or_our_error(text, at, damage):
    with contextlib.suppress(InputError):
        found = read_table((text[:at] + damage + text[at + 3 :]).encode(), "f")
        assert all(set(row) <= set(found.columns) for row in found)
