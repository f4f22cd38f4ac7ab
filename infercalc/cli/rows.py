"""`infercalc estimate --from`: a file of scenarios, written out a block at a time."""

import codecs
import io
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from infercalc.api.sweep import rows_in
from infercalc.cli import output
from infercalc.export import LIST_SEPARATOR, csv_cell
from infercalc.results import headings
from infercalc_calc.estimate.deploy import Context

BLOCK_ROWS = 20_000
SHOWN_ROWS = 50
_SHOWN = (
    *("id", "model", "hardware", "devices", "concurrency", "fits"),
    *("ttft_ms", "tpot_ms", "output_tok_s", "usd_per_m_output_tokens", "error"),
)


def run_rows(
    file: Path, inputs: Mapping[str, Any], context: Context, *, as_json: bool, csv: Path | None
) -> int:
    """Print and write every row's estimate. The exit status is 1 if some rows failed."""
    with output.progress("Reading") as report:
        frame, doubts = rows_in(context, file, inputs, report)
    for doubt in doubts:
        output.warn(doubt)
    try:
        (_print_json if as_json else _print_table)(frame)
    finally:
        if csv:
            output.write(
                csv, "csv", _csv_blocks(frame), has_result=not frame["error"].notna().all()
            )
    if failed := int(frame["error"].notna().sum()):
        output.note(f"{failed:,} of {len(frame):,} rows failed; see their error cells.")
    return int(failed > 0)


def _blocks(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    with output.progress("Writing") as report:
        for start in range(0, len(frame), BLOCK_ROWS):
            report(start / len(frame))
            yield frame.iloc[start : start + BLOCK_ROWS]


def _print_table(frame: pd.DataFrame) -> None:
    head = frame.head(SHOWN_ROWS).astype(object)
    rows: Any = head.where(head.notna(), None).to_dict("records")
    shown = (key for key in _SHOWN if any(row.get(key) is not None for row in rows))
    output.print_table(rows, headings(*shown))
    if len(frame) > SHOWN_ROWS:
        output.note(f"And {len(frame) - SHOWN_ROWS:,} more rows.")
    warned = (
        int((frame["warnings"].notna() & (frame["warnings"] != "")).sum())
        if "warnings" in frame
        else 0
    )
    output.note(f"Rows with warnings: {warned:,}. --csv and --json give them, with the ranges.")


def _print_json(frame: pd.DataFrame) -> None:
    for number, block in enumerate(_blocks(frame)):
        if "warnings" in block:
            texts = block["warnings"].astype(object)
            block = block.assign(
                warnings=texts.map(
                    lambda cell: (
                        cell.split(LIST_SEPARATOR) if isinstance(cell, str) and cell else []
                    )
                )
            )
        text = block.to_json(orient="records", double_precision=15)
        sys.stdout.write(("," if number else "[") + text[1:-1])
    print("]")


def _csv_blocks(frame: pd.DataFrame) -> Iterator[bytes]:
    """As `export.to_csv` writes them, but by columns, which is twenty times quicker."""
    import pyarrow
    import pyarrow.csv

    texts = frame.select_dtypes("category")
    cells = {
        name: np.array([*map(csv_cell, texts[name].cat.categories), ""], object) for name in texts
    }
    if not all("".join(column).isascii() for column in cells.values()):
        yield codecs.BOM_UTF8
    yield (",".join(frame.columns) + "\n").encode()
    for block in _blocks(frame):
        guarded = {str(name): column[block[name].cat.codes] for name, column in cells.items()}
        table = pyarrow.Table.from_pandas(block.assign(**guarded), preserve_index=False)
        out = io.BytesIO()
        pyarrow.csv.write_csv(table, out, pyarrow.csv.WriteOptions(include_header=False))
        yield out.getvalue()
