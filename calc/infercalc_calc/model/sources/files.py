"""The small files that describe a checkpoint, wherever they lie."""

from pathlib import Path
from typing import Any

from infercalc_intake.errors import InputError
from infercalc_intake.text import read_json

CONFIG = "config.json"
QUANT_CONFIGS = ("hf_quant_config.json", "quantize_config.json", "quant_config.json")
MAX_CONFIG_BYTES = 16 * 2**20


def read_object(source: Path | bytes) -> dict[str, Any]:
    value = read_json(source, "model", max_bytes=MAX_CONFIG_BYTES)
    if not isinstance(value, dict):
        raise InputError("model: a config must be one JSON object, as config.json is.")
    return value


def declares_quantisation(config: dict[str, Any]) -> bool:
    inner = config.get("text_config")
    nested = isinstance(inner, dict) and inner.get("quantization_config")
    scheme = config.get("quantization_config") or nested
    return bool(scheme) and scheme != {"quant_method": "modelopt"}


def with_quantisation(config: dict[str, Any], path: Path) -> dict[str, Any]:
    """The config with a scheme that a file beside it declares. Early ones name no method."""
    scheme = read_object(path)
    method = {"quant_method": "gptq"} if "bits" in scheme or "w_bit" in scheme else {}
    return {**config, "quantization_config": {**method, **scheme}}


def read_local_config(path: Path) -> dict[str, Any]:
    """A config file. A checkpoint's own `config.json` takes in the scheme beside it."""
    config = read_object(path)
    if path.name == CONFIG and not declares_quantisation(config):
        for name in QUANT_CONFIGS:
            if (path.parent / name).is_file():
                return with_quantisation(config, path.parent / name)
    return config
