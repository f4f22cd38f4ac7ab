"""`infercalc fits`: the presets that one card or host can serve."""

from typing import Any

import typer

from infercalc import formatting as show
from infercalc.api.context import make_context
from infercalc.api.fits import fits_in
from infercalc.cli import output
from infercalc.cli.flags import CatalogFlag, ProfileFlag, with_flags
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.results import headings
from infercalc.words.estimate import plural
from infercalc.words.warnings import memory_size_note
from infercalc_calc.inputs.estimate import EstimateInputs
from infercalc_hardware.accelerator import Accelerator

_COLUMNS = ("model", "weight_dtype", "engine", "max_concurrency", "longest_context", "user_tok_s")


@with_flags(EstimateInputs, without=("model",))
def command(
    profile: ProfileFlag = None,
    catalog: CatalogFlag = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    **inputs: Any,
) -> None:
    """Which models can this card serve, and how well? With --tp, a host of several."""
    context = make_context(profile, catalog)
    rows = fits_in(context, inputs)
    device = context.catalog.find(inputs["hardware"])
    output.emit(rows, as_json=as_json, csv=csv, show=lambda: _show(rows, device))
    if not rows:
        output.note(f"No preset fits {device.title} like this. Try fewer users or tokens, or --tp.")
        raise typer.Exit(1)


def _show(rows: list[dict[str, Any]], device: Accelerator) -> None:
    if not rows:
        return
    first = rows[0]
    output.say(
        f"{first['devices']} × {device.title} can serve {plural(len(rows), 'preset')}, for "
        f"{plural(first['concurrency'] or 1, 'user')} at {show.count(first['input_tokens'])} "
        f"tokens in and {show.count(first['output_tokens'])} out."
    )
    output.say(f"Each is at the best precision that fits. {memory_size_note(device) or ''}".strip())
    output.say()
    output.print_table(rows, headings(*_COLUMNS, "ttft_ms"))
    output.say("For one model's settings, ranges and warnings, add --json or use estimate.")
