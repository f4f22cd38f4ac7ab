"""Restate a GGUF header as a config. Which layer is of which kind is told by its tensors."""

import re
from collections import defaultdict
from typing import Any

from infercalc_calc.model.config.families import records
from infercalc_calc.model.config.fields import Fields
from infercalc_calc.model.config.schedule import check_layers
from infercalc_calc.model.sources.gguf_header import Header
from infercalc_intake.errors import InputError

_FAMILIES = {
    "command-r": "cohere",
    "deepseek2": "deepseek_v3",
    "gemma3": "gemma3_text",
    "gemma3n": "gemma3n_text",
    "gemma4": "gemma4_text",
    "glm-dsa": "glm_moe_dsa",
    "granitehybrid": "granitemoehybrid",
    "hunyuan-dense": "hunyuan_v1_dense",
    "hunyuan-moe": "hunyuan_v1_moe",
    "bailingmoe2": "bailing_moe_v2",
    "llama4": "llama4_text",
    "mistral3": "mistral",
    "nemotron_h_moe": "nemotron_h",
    "phi2": "phi",
    "qwen2vl": "qwen2",
    "qwen35": "qwen3_5_text",
    "qwen35moe": "qwen3_5_moe_text",
    "qwen3vl": "qwen3",
    "qwen3vlmoe": "qwen3_moe",
    "starcoder": "gpt_bigcode",
}
_KEYS = {
    "hidden_size": "embedding_length",
    "max_position_embeddings": "context_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "v_head_dim": "attention.value_length",
    "swa_head_dim": "attention.key_length_swa",
    "swa_v_head_dim": "attention.value_length_swa",
    "num_kv_shared_layers": "attention.shared_kv_layers",
    "hidden_size_per_layer_input": "embedding_length_per_layer_input",
    "q_lora_rank": "attention.q_lora_rank",
    "kv_lora_rank": "attention.kv_lora_rank",
    "index_n_heads": "attention.indexer.head_count",
    "index_head_dim": "attention.indexer.key_length",
    "index_topk": "attention.indexer.top_k",
    "num_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
}
_NOT_DECODERS = re.compile("bert|^t5|^clip$|embedding")
_LAYER = re.compile(r"blk\.(\d{1,9})\.([^.]+)")


def _family(architecture: str) -> str:
    def squeezed(name: str) -> str:
        return re.sub("[-_]", "", name)

    same = next((name for name in records() if squeezed(name) == squeezed(architecture)), None)
    return _FAMILIES.get(architecture) or same or architecture


def as_config(header: Header) -> dict[str, Any]:
    architecture = Fields(header.metadata).text("general.architecture")
    if not architecture or header.metadata.get("general.type") in ("adapter", "imatrix"):
        raise InputError("model: this GGUF file holds no model. Name the model's own file.")
    if _NOT_DECODERS.search(architecture):
        raise InputError(
            f"model: this GGUF file holds an encoder ({architecture[:60]}), not a decoder-only "
            "language model."
        )
    prefix = f"{architecture}."
    keys = Fields({key.removeprefix(prefix): value for key, value in header.metadata.items()})
    count = check_layers(keys.need("block_count") - keys.size("nextn_predict_layers"))
    parts: dict[int, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for tensor in header.tensors:
        if found := _LAYER.match(tensor.name):
            parts[int(found[1])][found[2]] += tensor.values
    layers = [dict(parts[index]) for index in range(count)]
    sizes = {tensor.name: tensor.values for tensor in header.tensors}
    hidden = keys.need("embedding_length")
    config = {name: keys.get(key) for name, key in _KEYS.items()}
    config |= {
        "model_type": _family(architecture),
        "torch_dtype": "float16",
        "num_hidden_layers": count,
        "vocab_size": sizes.get("token_embd.weight", 0) // hidden,
        "tie_word_embeddings": "output.weight" not in sizes,
        "mlp_layer_types": ["sparse" if "ffn_gate_inp" in each else "dense" for each in layers],
        "num_shared_experts": 0,
        "shared_expert_intermediate_size": max(
            (each.get("ffn_down_shexp", 0) // hidden for each in layers), default=0
        ),
    }
    return config | _latent(keys) | _windows(keys) | _recurrent(keys, layers) | _quirks(config)


def _quirks(config: dict[str, Any]) -> dict[str, Any]:
    """Where a family's defaults would otherwise overrule what the file states."""
    by_family: dict[str, dict[str, Any]] = {
        "falcon": {"new_decoder_architecture": True},
        "gpt_bigcode": {"multi_query": config["num_key_value_heads"] == 1},
        "chatglm": {"multi_query_attention": True, "qkv_bias": True},
        "lfm2": {"block_auto_adjust_ff_dim": False},
        "olmo2": {"sliding_window_pattern": 4},
        "phi3": {"sliding_window": None},  # stated, but llama.cpp does not apply it
        "llama4_text": {"dense_intermediate_size": config["intermediate_size"]},
        "gemma4_text": {
            "global_head_dim": config["head_dim"],
            "enable_moe_block": bool(config["num_experts"]),
        },
        "granitemoehybrid": {
            "shared_expert_intermediate_size": config["shared_expert_intermediate_size"]
            or (None if config["num_experts"] else config["intermediate_size"])
        },
    }
    return by_family.get(config["model_type"], {})


def _latent(keys: Fields) -> dict[str, Any]:
    """Newer files give the absorbed form's sizes as key and value length, and the heads' apart.

    For an older file llama.cpp caches every head's keys and values, not the latent.
    """
    if not keys.size("attention.kv_lora_rank"):
        return {}
    rope = keys.size("rope.dimension_count")
    key = keys.size("attention.key_length_mla") or keys.need("attention.key_length")
    return {
        "expanded_cache": not keys.size("attention.key_length_mla"),
        "qk_rope_head_dim": rope,
        "qk_nope_head_dim": key - rope,
        "v_head_dim": keys.size("attention.value_length_mla") or keys.get("attention.value_length"),
    }


def _windows(keys: Fields) -> dict[str, Any]:
    """With no pattern in the file, the family's applies."""
    pattern = keys.get("attention.sliding_window_pattern")
    name = "hybrid_layer_pattern" if isinstance(pattern, list) else "sliding_window_pattern"
    window = {"sliding_window": keys.get("attention.sliding_window")}
    return {**window, name: pattern, "use_sliding_window": True} if pattern else window


def _recurrent(keys: Fields, layers: list[dict[str, int]]) -> dict[str, Any]:
    def kind(parts: dict[str, int]) -> str:
        attends = "attn_output" in parts and "ssm_a" not in parts
        if attends or ("attn_output" in parts and "ssm_in" in parts):
            return "full_attention"
        if any(name.startswith(("ssm_", "shortconv")) for name in parts):
            return "linear_attention"
        return "moe" if "ffn_gate_inp" in parts else "mlp"

    kinds = [kind(parts) for parts in layers]
    state, inner = keys.size("ssm.state_size"), keys.size("ssm.inner_size")
    rank, groups = keys.size("ssm.time_step_rank"), keys.size("ssm.group_count")
    kernel = keys.size("ssm.conv_kernel") or keys.size("shortconv.l_cache")
    if not kernel:
        return {}
    mamba = {"state_size": state, "time_step_rank": rank, "n_groups": groups}
    mamba2 = {"mamba_d_ssm": inner, "mamba_num_heads": rank}
    delta = {
        "linear_key_head_dim": keys.size("kda.head_dim", state),
        "linear_num_key_heads": groups or keys.size("attention.head_count"),
        "linear_num_value_heads": rank,
        "linear_value_head_dim": inner // max(rank, 1),
    }
    return {"layer_types": kinds, "conv_kernel": kernel, **mamba, **mamba2, **delta}
