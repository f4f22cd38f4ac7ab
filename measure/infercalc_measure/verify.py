"""transformers as the oracle: build a model without weights, and count what it holds.

Only the library's own code runs, never a checkpoint's. The model lives on the meta device,
so one of any size takes seconds and no memory.
"""

import copy
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from infercalc_intake.errors import InputError

PROBE_TOKENS = 4
COMPRESSED_PROBE_TOKENS = 128
"""Enough to fill one entry of the most compressed cache."""

_NOT_SHAPE = ("quantization_config", "auto_map")


@dataclass(frozen=True)
class Counted:
    """What transformers built. Each cache is (values a token, window)."""

    version: str
    params_total: int
    params_text: int
    caches: tuple[tuple[float, int | None], ...] | None  # None: it could not be observed

    def kv_values(self, context: int) -> float | None:
        if self.caches is None:
            return None
        return sum(values * min(context, window or context) for values, window in self.caches)


@contextmanager
def _quiet_transformers() -> Iterator[Any]:
    try:
        import torch  # noqa: F401
        import transformers
    except ImportError as error:
        raise InputError(
            "verify: this needs torch and transformers. Install `infercalc[measure]`."
        ) from error
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield transformers
    finally:
        transformers.logging.set_verbosity(verbosity)


def _shape_only(config: Mapping[str, Any]) -> dict[str, Any]:
    """Without what would load a quantiser, a kernel or remote code."""
    return {
        key: _shape_only(value) if key.endswith("_config") and isinstance(value, dict) else value
        for key, value in copy.deepcopy(dict(config)).items()
        if key not in _NOT_SHAPE and not str(key).endswith("_implementation")
    }


def _build(transformers: Any, config: Mapping[str, Any]) -> Any:
    import torch

    model_type = str(config.get("model_type"))
    if model_type not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"verify: transformers {transformers.__version__} has no model_type "
            f"{model_type[:60]!r}, and a checkpoint's own code is never run."
        )
    try:
        settings = transformers.CONFIG_MAPPING[model_type].from_dict(_shape_only(config))
        sees = type(settings) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        auto = (
            transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
        )
        with torch.device("meta"):
            model = auto.from_config(
                settings,
                dtype=torch.bfloat16,
                attn_implementation="eager",  # others may fetch a kernel
                trust_remote_code=False,
            )
        return model.eval()
    except Exception as error:  # each family's code fails in its own way
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"verify: transformers cannot build this config: {reason}") from error


def _text_params(model: Any) -> int:
    """Everything, unless the model wraps a decoder: then that, and the output head."""
    if model.config.get_text_config() is not model.config and model.get_decoder() is not model:
        modules = filter(None, (model.get_decoder(), model.get_output_embeddings()))
        unique = {id(tensor): tensor for module in modules for tensor in module.parameters()}
        return sum(tensor.numel() for tensor in unique.values())
    towers = ("vision", "visual", "image", "audio", "multi_modal")
    return sum(
        tensor.numel()
        for name, tensor in model.named_parameters()
        if not any(word in name for word in towers)
    )


def _layer_caches(layer: Any, tokens: int, one_tensor: bool) -> Iterator[tuple[float, int | None]]:
    keys, values = getattr(layer, "keys", None), getattr(layer, "values", None)
    if keys is not None and values is not None and keys.numel():
        held = keys.numel() + (0 if one_tensor else values.numel())
        yield held / keys.shape[-2], getattr(layer, "sliding_window", None)
    for entries in getattr(layer, "compressed_states", {}).values():
        if entries is not None:
            yield entries.numel() / tokens, None


@contextmanager
def _data_free_branches() -> Iterator[None]:
    """Masking code asks whether a tensor is all ones, which one without data cannot say."""
    import torch
    from torch.overrides import TorchFunctionMode

    class NeverTrue(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if func is torch.Tensor.__bool__ and args[0].is_meta:
                return False
            return func(*args, **(kwargs or {}))

    with torch.no_grad(), torch.device("meta"), NeverTrue():
        yield


def _caches(model: Any) -> tuple[tuple[float, int | None], ...] | None:
    """From the tensors that a short forward pass leaves."""
    import torch

    text = model.config.get_text_config()
    one_tensor = hasattr(text, "compress_rates")  # one tensor is stored as both key and value
    compressed = one_tensor or hasattr(text, "indexer_compress_ratio")
    tokens = COMPRESSED_PROBE_TOKENS if compressed else PROBE_TOKENS
    try:
        if getattr(text, "_experts_implementation", None) == "grouped_mm":
            model.set_experts_implementation("batched_mm")
        with _data_free_branches():
            output = model(input_ids=torch.zeros(1, tokens, dtype=torch.long), use_cache=True)
        cache = output.get("past_key_values") or output.get("cache_params")
        layers = getattr(cache, "self_attention_cache", cache).layers
    except Exception:  # the pass depends on data, or the family keeps no cache object
        return None
    return tuple(each for layer in layers for each in _layer_caches(layer, tokens, one_tensor))


def count(config: Mapping[str, Any]) -> Counted:
    """Build the model that `config` describes, and count its parameters and its cache."""
    with _quiet_transformers() as transformers:
        model = _build(transformers, config)
        total = sum(tensor.numel() for tensor in model.parameters())
        return Counted(transformers.__version__, total, _text_params(model), _caches(model))
