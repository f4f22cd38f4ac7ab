"""Predicted against logged memory for vLLM start-ups.

python benchmarks/memory_accuracy.py PATH/engine_memory.csv
"""

import csv
import re
import statistics
import sys
from pathlib import Path

import infercalc
from calc.scenario import Setup
from intake.dates import parse_date

FIGURES = {
    "weights_gib_per_gpu": ("weight_bytes_per_device", 2**30),
    "kv_gib_per_gpu": ("kv_pool_bytes_per_device", 2**30),
    "kv_tokens": ("kv_tokens", 1),
}


def errors(path: Path, use_notes: bool = True) -> dict[str, dict[str, float]]:
    """Relative errors by figure and row. A row's note may give its sequence limit or its date."""
    found: dict[str, dict[str, float]] = {column: {} for column in FIGURES}
    for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
        inputs = {name: cell for name, cell in row.items() if cell and name in Setup.model_fields}
        if use_notes and (limit := re.search(r"max_num_seqs (\d+)", row["note"])):
            inputs["max_num_seqs"] = limit[1]
        if use_notes and (month := re.search(r"[A-Z][a-z]+ 20\d\d", row["note"])):
            inputs["date"] = parse_date(f"1 {month[0]}", "note").isoformat()
        result = infercalc.estimate(**inputs)
        for column, (key, unit) in FIGURES.items():
            if row[column]:
                found[column][row["id"]] = result[key] / unit / float(row[column]) - 1
    return found


if __name__ == "__main__":
    for use_notes in (True, False):
        print("With the settings in the notes" if use_notes else "From the columns alone")
        for column, by_row in errors(Path(sys.argv[1]), use_notes).items():
            worst = max(by_row, key=lambda name: abs(by_row[name]))
            median = statistics.median(map(abs, by_row.values()))
            print(
                f"  {column}: median {median:.1%} of {len(by_row)}; worst {by_row[worst]:+.0%} "
                f"({worst})"
            )
