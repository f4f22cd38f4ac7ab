"""A model typed in by hand: `layers=32,hidden=4096,heads=32`, or `base=PRESET,layers=24`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from infercalc_calc.model.config.fields import round_up
from infercalc_calc.model.config.reader import open_config, read_config
from infercalc_calc.model.model import Model
from infercalc_calc.model.presets import exact_preset, find_preset, preset_config, preset_ids
from infercalc_intake.errors import InputError, unknown
from infercalc_intake.numbers import parse_count

DIMENSIONS = {
    "layers": "num_hidden_layers",
    "hidden": "hidden_size",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_dim": "head_dim",
    "intermediate": "intermediate_size",
    "vocab": "vocab_size",
    "context": "max_position_embeddings",
    "window": "sliding_window",
    "experts": "num_experts",
    "active_experts": "num_experts_per_tok",
    "expert_intermediate": "moe_intermediate_size",
    "shared_experts": "num_shared_experts",
    "tied": "tie_word_embeddings",
    "gated": "gated_mlp",
}
"""Each name that can be typed, and the config field that it sets."""

EXAMPLE = "layers=32,hidden=4096,heads=32,kv_heads=8,intermediate=14336,vocab=128256"
USUAL_VOCAB = 32000
_SWITCHES = ("tied", "gated")
_YES_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_BETWEEN_PAIRS = re.compile(r"[,; ](?=[a-zA-Z_-]+ ?=)")


def parse_dimensions(text: str) -> dict[str, str]:
    """Pairs are parted by commas, semicolons or spaces; a value may hold a thousands comma."""
    pairs: dict[str, str] = {}
    for pair in filter(None, _BETWEEN_PAIRS.split(" ".join(text.split()))):
        key, _, value = (part.strip(" ,;") for part in pair.partition("="))
        key = key.casefold().replace("-", "_")
        if key in pairs:
            raise InputError(f"model: {key[:60]} is given twice.")
        pairs[key] = value
    return pairs


def _value(key: str, value: Any) -> int | bool:
    if key not in DIMENSIONS:
        raise unknown("model", str(key), ["base", *DIMENSIONS])
    if key not in _SWITCHES:
        count = parse_count(value, f"model: {key}", thousand=1024)
        if not count and key not in ("window", "shared_experts", "experts"):
            raise InputError(f"model: {key} must be at least 1.")
        return count
    if (switch := _YES_NO.get(str(value).casefold())) is None:
        raise InputError(f"model: {key} must be true or false, not {str(value)[:60]!r}.")
    return switch


def _from_nothing(sizes: Mapping[str, int]) -> tuple[dict[str, Any], list[str]]:
    """A Llama of these sizes, and what had to be assumed."""
    if missing := [key for key in ("layers", "hidden", "heads") if key not in sizes]:
        raise InputError(f"model: dimensions need {' and '.join(missing)}, as in {EXAMPLE}.")
    gated_width = round_up(8 * sizes["hidden"] // 3, 256)
    usual = {"intermediate": gated_width if sizes.get("gated", True) else 4 * sizes["hidden"]}
    usual |= {"vocab": USUAL_VOCAB}
    stated = {*sizes, *(["intermediate"] if "expert_intermediate" in sizes else [])}
    assumed = [f"{key}={size}" for key, size in usual.items() if key not in stated]
    config: dict[str, Any] = {
        "model_type": "mixtral" if sizes.get("experts") else "mistral",
        "num_key_value_heads": sizes["heads"],
        "sliding_window": None,
        "max_position_embeddings": 0,  # no limit
        **({"num_experts_per_tok": None} if sizes.get("experts") else {}),
    }
    config |= {DIMENSIONS[key]: size for key, size in {**usual, **sizes}.items()}
    return config, [f"Not stated, so assumed: {', '.join(assumed)}."] if assumed else []


def _from_base(base: str, sizes: Mapping[str, int]) -> dict[str, Any]:
    """A preset with some sizes changed. As in pruning, heads keep their width."""
    preset = exact_preset(base) or (None if "/" in base else find_preset(base))
    if preset is None:
        raise unknown("model: base", base, preset_ids())
    config = preset_config(preset)
    text = open_config(config)[1]
    decoder = config.get("text_config", config)
    head_dim = text.need("hidden_size") // text.need("num_attention_heads")
    changes: dict[str, Any] = {DIMENSIONS[key]: size for key, size in sizes.items()}
    if {"hidden", "heads"} & set(sizes) and not text.get("head_dim"):
        changes.setdefault("head_dim", head_dim)
    if sizes.get("window") and not (
        text.get("sliding_window") and text.flag("use_sliding_window", True)
    ):
        changes |= {"use_sliding_window": True, "max_window_layers": 0}
    if "layers" in sizes and (pattern := text.text("hybrid_override_pattern")):
        changes["hybrid_override_pattern"] = pattern[: sizes["layers"]]
    for name, value in changes.items():
        stated_as, _ = text.find(name)
        decoder[stated_as] = value
    if "tied" in sizes:
        config["tie_word_embeddings"] = sizes["tied"]
    return config


def dimensions_config(pairs: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The config that the dimensions describe, and warnings of what was assumed."""
    sizes = {key: _value(key, value) for key, value in pairs.items() if key != "base"}
    if "base" in pairs:
        return _from_base(str(pairs["base"]), sizes), []
    return _from_nothing(sizes)


def read_dimensions(pairs: Mapping[str, Any]) -> Model:
    config, warnings = dimensions_config(pairs)
    name = ",".join(f"{key}={value}" for key, value in pairs.items())
    model = replace(read_config(config, name), is_typed=True).warned(*warnings)
    if "layers" in pairs and model.architecture.layers != _value("layers", pairs["layers"]):
        raise InputError(f"model: this base's pattern has only {model.architecture.layers} layers.")
    if idle := [key for key in pairs if _changes_nothing(pairs, key, model)]:
        raise InputError(f"model: {idle[0]} changes nothing in a model of this kind. Leave it out.")
    return model


def _changes_nothing(pairs: Mapping[str, Any], key: str, model: Model) -> bool:
    """Whether the shape would be the same were this size twice as large, and half as large."""
    if key in ("base", "context", *_SWITCHES) or not (size := _value(key, pairs[key])):
        return False
    try:
        others = [dimensions_config({**pairs, key: each})[0] for each in (2 * size, size // 2 or 3)]
        return all(read_config(each, "").architecture == model.architecture for each in others)
    except InputError:
        return False
