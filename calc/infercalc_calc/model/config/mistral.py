"""Mistral's own `params.json`, restated under transformers' keys."""

from collections.abc import Mapping
from typing import Any

from infercalc_calc.model.config.fields import as_section

_KEYS = {"hidden_dim": "intermediate_size", "tied_embeddings": "tie_word_embeddings"}
_EXPERT_KEYS = {"expert_hidden_dim": "moe_intermediate_size"}


def from_params(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Any other config comes back as it is."""
    if "model_type" in config or not {"dim", "n_layers", "hidden_dim"} <= config.keys():
        return config
    experts = as_section("moe", config.get("moe"))
    restated = {_KEYS.get(key, key): value for key, value in config.items() if key != "moe"}
    restated |= {_EXPERT_KEYS.get(key, key): value for key, value in experts.items()}
    family = "deepseek_v3" if config.get("kv_lora_rank") else "mixtral" if experts else "mistral"
    return {"model_type": family, "sliding_window": None, **restated}
