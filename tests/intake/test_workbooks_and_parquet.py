"""Each gives the result of the same table as CSV, wherever a table is read."""

import io
import zipfile
from datetime import date, datetime, timedelta

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import infercalc
from infercalc import InputError
from infercalc_calc.traffic.readers import read_trace
from infercalc_intake.table import read_table

MODEL, START = "Qwen/Qwen3-8B", datetime(2026, 3, 4)
RUNS = [
    [
        "model",
        "hardware",
        "date",
        "concurrency",
        "input_tokens",
        "output_tokens",
        "tpot_ms",
        "note",
    ],
    [MODEL, "h100-sxm", date(2026, 3, 4), 1, 1024, 256, 7.285, 'café, "quoted"\nand on'],
    [MODEL, "h100-sxm", date(2026, 5, 28), 8, 2048, 256, 8.5, None],
]
LOG = [["timestamp", "input_tokens", "output_tokens"]]
LOG += [[START + timedelta(seconds=1.25 * n * n), 1000 + n, 20 + n] for n in range(30)]
DEVICES = [["id", "memory_gb_nominal", "bandwidth_gb_s", "bf16_tflops"], ["mine", 48, 900, 1.125]]


def as_csv(rows):
    return pd.DataFrame(rows[1:], columns=rows[0]).to_csv(index=False).encode()


def as_parquet(rows):
    return pd.DataFrame(rows[1:], columns=rows[0], index=range(7, 6 + len(rows))).to_parquet()


def as_workbook(*sheets, hidden=()):
    book = openpyxl.Workbook()
    for place, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{place}")
        sheet.sheet_state = "hidden" if place in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def as_dressed_workbook(rows):
    """With a cover, a hidden copy, a title, capitals, a margin and empty rows."""
    headings = [heading.upper().replace("_", " ") for heading in rows[0]]
    spaced = [line for row in [headings, *rows[1:]] for line in ([None, *row], [])]
    cover = [["Author", "Sam"], ["Status", "Draft"]]
    return as_workbook(cover, rows[:2], [["Our figures"], [], *spaced], hidden=[1])


def trace_figures(file):
    trace = read_trace(file)
    return trace.duration_s, trace.input_tokens.tolist(), trace.output_tokens.tolist()


@pytest.mark.parametrize("saved", [as_workbook, as_dressed_workbook, as_parquet])
@pytest.mark.parametrize(
    ("rows", "read"),
    [
        (RUNS, lambda file: infercalc.import_files(file, store=False)),
        (RUNS, lambda file: infercalc.validate(file)["rows"]),
        (RUNS, lambda file: infercalc.sweep(file).to_csv()),
        (LOG, trace_figures),
        (DEVICES, lambda file: infercalc.hardware("mine", catalog=file)),
    ],
)
def test_the_result_is_that_of_the_csv(saved, rows, read):
    assert read(saved(rows)) == read(as_csv(rows))


@pytest.mark.parametrize("saved", [as_workbook, as_parquet])
def test_a_number_keeps_its_point_beside_text_with_decimal_commas(saved):
    [row] = read_table(saved([["typed", "real"], ["1,5", 1.024]]), "table")
    assert (float(row["typed"]), float(row["real"])) == (1.5, 1.024)


def test_a_parquet_log_with_nested_fields_long_prompts_and_a_zone():
    records = [
        {
            "created": pd.Timestamp(time, tz="Europe/Paris"),
            "usage": {"prompt_tokens": inputs, "completion_tokens": outputs},
            "text": "word " * 40_000,
            "messages": [{"role": "user"}],
            "raw": b"\xff\x00",
            "hash_ids": [1, inputs],
        }
        for time, inputs, outputs in LOG[1:]
    ]
    parquet.write_table(pa.Table.from_pylist(records), file := io.BytesIO(), row_group_size=7)
    assert trace_figures(file.getvalue()) == trace_figures(as_csv(LOG))


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("file", "complaint"),
    [
        (lambda: as_workbook(RUNS, RUNS), "sheets 'S0', 'S1'. Hide or delete"),
        (lambda: as_workbook([*RUNS, [MODEL, "l4", None, "=D3*2"]]), "formula in D4"),
        (lambda: as_workbook([*RUNS, [MODEL, "l4", None, "#DIV/0!", 1, 1, 9]]), "concurrency"),
        (lambda: as_workbook([]), "no sheet"),
        (lambda: as_workbook(RUNS)[:-200], "damaged"),
        (lambda: zipped({"xl/workbook.xml": "<a"}), "damaged"),
        (lambda: zipped({"xl/workbook.xml": "<row/>" * 10**6}), "100 times its size"),
        (lambda: zipped({"runs.csv": as_csv(RUNS)}), "ZIP archive, and no Excel workbook"),
        (lambda: as_parquet(RUNS)[:-20], "damaged"),
    ],
)
def test_what_cannot_be_read_is_refused(file, complaint):
    with pytest.raises(InputError, match=complaint):
        infercalc.import_files(file())
