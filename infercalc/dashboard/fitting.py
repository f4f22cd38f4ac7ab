"""On Size: the presets that the chosen card, or host of several, can serve."""

from functools import partial

from infercalc.api.fits import fits_in
from infercalc.dashboard import replica, state, tables, text, uploads, waiting
from infercalc.results import headings
from infercalc.words.estimate import plural
from infercalc.words.warnings import memory_size_note
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.estimate.fitting import FEW_SEQUENCES

_COLUMNS = headings(
    *("model", "weight_dtype", "engine", "max_concurrency", "longest_context", "user_tok_s"),
    *("ttft_ms", "basis"),
)


def show(context: Context) -> None:
    given = replica.card_inputs()
    with waiting.showing("Trying every preset"):
        rows = uploads.remembered("fits", given, lambda: fits_in(context, given))
    device = context.catalog.find(given["hardware"])
    if rows:
        largest = f"{rows[0]['model']} in {rows[0]['weight_dtype']}"
        text.answer(
            f"{rows[0]['devices']} × {device.name} can serve {plural(len(rows), 'preset')} under "
            f"this load. The largest is {largest}."
        )
        text.note(
            "Each is at the best precision that fits, and speeds are predictions. Tick a row to "
            f"size that model. {memory_size_note(device) or ''}"
        )
        choose = tables.Ticked(None, partial(_size, rows))
        tables.table(rows, _COLUMNS, "fits", choose)
    else:
        advice = "Try fewer users, shorter requests or a larger TP."
        text.answer(f"No preset fits {device.name} under this load. {advice}", "bad")
    text.command(["fits"], given | uploads.flags())


def _size(rows: tables.Rows, place: int | None) -> None:
    """Settings that were made for another model would give another answer than the row's."""
    if place is None:
        return
    row = rows[place]
    found = {name: row[name] for name in ("model", "weight_dtype", "tp", "pp")}
    found["max_num_seqs"] = FEW_SEQUENCES if row["max_num_seqs"] == FEW_SEQUENCES else None
    others = replica.replica_inputs().keys() - replica.card_inputs().keys()
    changes = dict.fromkeys(others) | found
    state.update_undoably(changes | {"view.size": None}, f"The model is now {row['model']}.")
