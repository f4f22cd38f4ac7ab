"""`infercalc compare`: one replica against changes to it."""

from collections.abc import Callable
from typing import Any

from infercalc import formatting as show
from infercalc.api.compare import Row, compare_in
from infercalc.api.context import make_context
from infercalc.cli import output
from infercalc.cli.flags import CatalogFlag, ProfileFlag, with_flags
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.results import declared
from infercalc_calc.inputs.estimate import CompareInputs

_FIGURES: dict[str, Callable[[float | None], str]] = {
    "ttft_ms": show.ms,
    "tpot_ms": show.ms,
    "output_tok_s": show.number,
    "usd_per_m_output_tokens": show.usd,
}


@with_flags(CompareInputs)
def command(
    profile: ProfileFlag = None,
    catalog: CatalogFlag = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    **inputs: Any,
) -> None:
    """What would another precision, device, model or way of serving change?"""
    rows = compare_in(make_context(profile, catalog), inputs)
    output.emit(rows, as_json=as_json, csv=csv, show=lambda: _show(rows))


def _show(rows: list[Row]) -> None:
    shown = ("change", "devices", "max_concurrency", *_FIGURES, "backed")
    columns = {name: declared(name).label for name in shown}
    output.print_table(
        [row | {name: _cell(row, name) for name in _FIGURES} for row in rows], columns
    )
    output.say()
    for row in rows:
        if row["note"]:
            output.say(f"{row['change']}: {row['note']}")
    changes_by_warning: dict[str, list[str]] = {}
    for row in rows:
        for warning in row["warnings"]:
            changes_by_warning.setdefault(warning, []).append(row["change"])
    for warning, names in changes_by_warning.items():
        output.warn(warning if names[0] == rows[0]["change"] else f"{', '.join(names)}: {warning}")


def _cell(row: Row, name: str) -> str:
    """The figure, and how many times the baseline's it is."""
    if row[name] is None:
        is_unpriced = name.startswith("usd") and not row["usd_per_hour"]
        return show.NO_PRICE if is_unpriced else show.MISSING
    text, ratio = _FIGURES[name](row[name]), row[f"{name}_ratio"]
    return f"{text} (×{show.number(ratio, 2)})" if ratio and row["kind"] != "baseline" else text
