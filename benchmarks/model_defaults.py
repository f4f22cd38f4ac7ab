"""Rewrite `calc/infercalc_calc/model/data/defaults.json` from the installed transformers.

    python benchmarks/model_defaults.py

For each known family it keeps the config class's defaults of the fields that the reader
mentions. It also lists which decoder each wrapper holds, and the types that are no decoders.
"""

import ast
import dataclasses
import json
from typing import Any

import transformers
from transformers.models.auto import modeling_auto

from infercalc_calc.model.config.families import DATA, records, written_family

NEVER = {
    "model_type",
    "is_encoder_decoder",
    "is_decoder",
    "mode",
    "hidden_act",
    "activation_function",
}


def mentioned() -> set[str]:
    """Every word of every string in the reader's code, docstrings aside."""
    words = set()
    for path in (DATA.parent / "config").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and id(node) not in docstrings:
                words |= set(str(node.value).split())
    return words | {f"swa_{word}" for word in words}


def class_defaults(model_type: str) -> dict[str, Any]:
    fields = dataclasses.fields(transformers.CONFIG_MAPPING[model_type])
    absent = (None, dataclasses.MISSING)
    return {field.name: field.default for field in fields if field.default not in absent}


def wrapped_type(model_type: str) -> str | None:
    config_class = transformers.CONFIG_MAPPING[model_type]
    if "text_config" not in config_class.sub_configs:
        return None
    try:
        return str(config_class().text_config.model_type)
    except Exception:  # a wrapper that has no default decoder
        return None


def collect() -> dict[str, Any]:
    words = mentioned() - NEVER
    types = sorted(transformers.CONFIG_MAPPING)
    defaults = {}
    for model_type in sorted(set(records()) & set(types)):
        wanted = words | set(" ".join(written_family(model_type).names.values()).split())
        defaults[model_type] = {k: v for k, v in class_defaults(model_type).items() if k in wanted}
    paired = [name for name in types if class_defaults(name).get("is_encoder_decoder")]
    masked = set(modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES) | {
        "bert-generation",
        "clip",
        "siglip",
    }
    wraps = {name: wrapped_type(name) for name in types}
    return {
        "encoder_decoder": paired,
        "encoder_only": sorted(masked - set(paired)),
        "wraps": {name: inner for name, inner in wraps.items() if inner in records()},
        "defaults": defaults,
    }


def main() -> None:
    """One family a line, so that a new release gives a readable diff."""
    found = collect()
    families = [f'"{k}": {json.dumps(v, sort_keys=True)}' for k, v in found.pop("defaults").items()]
    lines = [f'"{key}": {json.dumps(value)},' for key, value in found.items()]
    text = "\n".join(["{", *lines, '"defaults": {', ",\n".join(families), "}}", ""])
    (DATA / "defaults.json").write_text(text, "utf-8")


if __name__ == "__main__":
    main()
