"""`infercalc.model`: what a model is, and how much memory it takes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from infercalc.results.others import ModelSizes
from infercalc_calc.model import sizes
from infercalc_calc.model.describe import describe_layers
from infercalc_calc.model.load import load_config, load_model
from infercalc_calc.model.model import Model
from infercalc_calc.model.precision import Format
from infercalc_intake.errors import InputError
from infercalc_intake.numbers import parse_tokens

USUAL_CONTEXT = 4096
MAX_CONTEXT = 10**9
AGREEMENT = 0.001
"""Counts that are this close, as a fraction, agree."""


def model(
    model: str | Path | Mapping[str, Any],
    *,
    context: int | str | None = None,
    weight_dtype: str | None = None,
    kv_dtype: str | None = None,
    verify: bool = False,
) -> ModelSizes:
    """Parameters and bytes of the whole model; cache and state are those of one sequence.

    `model` is a preset, a Hub id, a config file, a checkpoint folder, a GGUF file, dimensions
    such as `layers=32,hidden=4096,heads=32`, or a config as a mapping. `context` is in tokens:
    by default the model's longest. `verify` also counts with transformers.
    """
    loaded = load_model(model)
    architecture = loaded.architecture
    tokens = _context(context, loaded)
    precision = loaded.weight_precision(weight_dtype)
    cache = loaded.kv_format(kv_dtype, precision)
    result = {
        "model": loaded.name,
        "model_type": loaded.family,
        "layers": architecture.layers,
        "layer_kinds": describe_layers(architecture),
        "hidden_size": architecture.hidden,
        "vocab_size": architecture.vocab,
        "max_context": loaded.max_context,
        "params_total": sizes.params_total(architecture),
        "params_text": sizes.params_text(architecture),
        "params_active": sizes.params_active(architecture),
        "weight_dtype": precision.name,
        "weight_bytes": round(sizes.weight_bytes(architecture, precision)),
        "checkpoint_bytes": loaded.checkpoint_bytes,
        "context": tokens,
        "kv_dtype": cache.name,
        "kv_bytes": round(float(sizes.kv_bytes(architecture, cache, tokens))),
        "state_bytes": round(sizes.state_bytes(architecture, precision)),
    }
    warnings = [*loaded.warnings, *_cache_warnings(loaded, tokens, kv_dtype)]
    if verify:
        checked, differences = _verified(load_config(model), result, tokens, cache)
        result |= checked
        warnings += differences
    return cast(ModelSizes, {**result, "warnings": warnings})


def _context(context: int | str | None, loaded: Model) -> int:
    if context is None:
        return loaded.max_context or USUAL_CONTEXT
    tokens = parse_tokens(context, "context")
    if not 1 <= tokens <= MAX_CONTEXT:
        raise InputError(f"context: give from 1 to {MAX_CONTEXT:,} tokens.")
    return tokens


def _cache_warnings(loaded: Model, tokens: int, kv_dtype: str | None) -> list[str]:
    found = []
    if loaded.max_context and tokens > loaded.max_context:
        found.append(f"context {tokens:,} is past the model's longest, {loaded.max_context:,}.")
    if loaded.kv_dtype and not kv_dtype:
        found.append(
            f"The checkpoint is calibrated for a cache in {loaded.kv_dtype}, which some engines "
            f"then choose. Set kv_dtype to {loaded.kv_dtype} to size that."
        )
    return found


def _verified(
    config: Mapping[str, Any], ours: Mapping[str, Any], tokens: int, cache: Format
) -> tuple[dict[str, Any], list[str]]:
    """transformers' counts, and a warning for each that differs or could not be had."""
    from infercalc_measure.verify import count

    counted = count(config)
    values = counted.kv_values(tokens)
    theirs = {
        "params_total": counted.params_total,
        "params_text": counted.params_text,
        "kv_bytes": None if values is None else round(values * cache.bytes_per_value),
    }
    differences = [
        f"{key} is {ours[key]:,} here and {size:,} in transformers."
        for key, size in theirs.items()
        if size is not None and abs(ours[key] - size) > AGREEMENT * size
    ]
    unseen = ["transformers cannot run this model without weights, so kv_bytes is not verified."]
    checked = {
        "verified": not differences,
        "transformers_version": counted.version,
        **{f"transformers_{key}": size for key, size in theirs.items()},
    }
    return checked, differences + (unseen if values is None else [])
