"""`python docs/write_keys.py` writes keys.md from the declarations of the inputs and results."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import typer.main

from infercalc.cli import build
from infercalc.results import audit, estimate, others, plan
from infercalc_calc.inputs.estimate import CompareInputs, EstimateInputs
from infercalc_calc.inputs.plan import PlanInputs, PlanOptions
from infercalc_intake.declarations import Declaration, Inputs, declarations
from infercalc_measure.audit.settings import Goals, RequestHints, Watch
from infercalc_measure.decode.settings import Sweep
from infercalc_measure.loadtest.schedule import Loads
from infercalc_measure.measurement import Measurement

PAGE = Path(__file__).with_name("keys.md")
OPENING = """# Inputs and results

Every input and key, under its full name. `--input-tokens` is the flag for `input_tokens`. A list \
takes commas. A figure that does not exist is null, such as a speed where nothing fits. \
[Hardware](hardware.md#figures) has the keys of devices and prices.

This page is written by `python docs/write_keys.py`, from the declarations in the code."""
INPUTS: dict[str, tuple[type[Inputs], ...]] = {
    "estimate": (EstimateInputs,),
    "compare, besides those of estimate": (CompareInputs,),
    "plan": (PlanInputs, PlanOptions),
    "measure": (Sweep,),
    "loadtest": (Loads,),
    "audit": (Watch, Goals, RequestHints),
}
RESULTS: dict[str, type] = {
    "estimate, compare and plan, after the inputs": estimate.Headline,
    "estimate and plan": estimate.ReplicaFigures,
    "estimate alone": estimate.Estimate,
    "plan alone": plan.Plan,
    "compare alone": others.ComparisonRow,
    "model": others.ModelSizes,
    "a measurement": Measurement,
    "a measurement's prediction": others.MeasurementRow,
    "audit": audit.Audit,
    "validate": others.Validation,
    "calibrate": others.Calibration,
}


def bounds(schema: dict[str, Any]) -> str:
    inner = schema.get("anyOf", [schema])[0]
    limits = inner.get("items", inner)
    words = {"minimum": "from", "ge": "from", "exclusiveMinimum": "over", "gt": "over"}
    words |= {"maximum": "to", "le": "to"}
    found = {word: limits[key] for key, word in words.items() if key in limits}
    return " ".join(f"{word} {limit:,.10g}" for word, limit in found.items())


def input_rows(groups: tuple[type[Inputs], ...]) -> Iterator[str]:
    yield "| Input | Meaning | Bounds |\n|---|---|---|"
    schemas = {k: v for each in groups for k, v in each.model_json_schema()["properties"].items()}
    fields = {name: field for each in groups for name, field in each.model_fields.items()}
    for name, field in fields.items():
        if groups != (CompareInputs,) or name not in EstimateInputs.model_fields:
            meaning = declarations(*groups)[name].help(field.default)
            yield f"| `{name}` | {meaning} | {bounds(schemas[name])} |"


def other_flag_rows() -> Iterator[str]:
    """Each command's own flags, as against those that are made from declared inputs."""
    yield "| Flag | Of | Meaning |\n|---|---|---|"
    commands = defaultdict(list)
    for name, command in typer.main.get_command(build()).commands.items():
        for option in command.params:
            if option.opts[0].startswith("--") and not option.rich_help_panel:
                commands[option.opts[0], option.help].append(f"`{name}`")
    for (flag, meaning), names in sorted(commands.items()):
        yield f"| `{flag}` | {', '.join(names)} | {meaning} |"


def result_rows(result: type) -> Iterator[str]:
    yield "| Keys | Meaning |\n|---|---|"
    title = (result.__doc__ or "").partition(".")[0]
    own = [(name, each) for name, each in declarations(result).items() if each.group == title]

    def meaning(pair: tuple[str, Declaration]) -> str:
        return f"{pair[1].label}: {pair[1].meaning}"

    for text, pairs in groupby(own, meaning):
        yield f"| {', '.join(f'`{name}`' for name, _ in pairs)} | {text} |"


def page() -> str:
    parts = [OPENING]
    for title, groups in INPUTS.items():
        parts += [f"## Inputs of {title}", "\n".join(input_rows(groups))]
    parts += ["## Other flags", "\n".join(other_flag_rows())]
    for title, result in RESULTS.items():
        parts += [f"## Keys of {title}", "\n".join(result_rows(result))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
