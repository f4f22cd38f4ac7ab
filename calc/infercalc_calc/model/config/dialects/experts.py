"""Dialects of families with experts, latent attention or sparse indexers."""

import re

from infercalc_calc.model.config.fields import Fields, Restated, Rule, whole
from infercalc_calc.model.config.schedule import layer_count, layer_numbers, stated_types


def _dbrx(fields: Fields) -> Restated:
    attention, ffn = Fields(fields.section("attn_config")), Fields(fields.section("ffn_config"))
    return {
        "num_key_value_heads": attention.size("kv_n_heads", 1),
        "intermediate_size": ffn.size("ffn_hidden_size", 3584),
        "num_experts": ffn.size("moe_num_experts", 4),
        "num_experts_per_tok": ffn.size("moe_top_k", 1),
    }


def _jetmoe(fields: Fields) -> Restated:
    """Queries and outputs are experts too. The ones a token skips are counted as read."""
    experts, active = fields.need("num_experts"), fields.need("num_experts_per_tok")
    kv_heads, hidden = fields.need("num_key_value_heads"), fields.need("hidden_size")
    each = 2 * hidden * kv_heads * fields.need("head_dim")
    others = max(experts - active, 0) * each + hidden * (experts + 2)
    return {"num_attention_heads": kv_heads * active, "other_matrices": others}


def _qwen2_moe(fields: Fields) -> Restated:
    """Windows are on every other layer below `max_window_layers`."""
    last = fields.size("max_window_layers")
    return {"hybrid_layer_pattern": [i % 2 == 0 and i < last for i in layer_numbers(fields)]}


def _cohere2_moe(fields: Fields) -> Restated:
    """The dense layers in front have a pattern of windows of their own."""
    dense = fields.size("first_k_dense_replace")
    front = fields.size("prefix_dense_sliding_window_pattern", 1)
    rest = fields.size("sliding_window_pattern", 4)
    pattern = [
        (index + 1) % front if index < dense else (index - dense + 1) % rest
        for index in layer_numbers(fields)
    ]
    return {"hybrid_layer_pattern": pattern}


def _second_of_four_full(fields: Fields) -> list[bool]:
    return [index >= 2 and index % 4 != 1 for index in layer_numbers(fields)]


def _flint(fields: Fields) -> Restated:
    return {"hybrid_layer_pattern": _second_of_four_full(fields), "last_layer_full": True}


def _dots3(fields: Fields) -> Restated:
    """Windowed layers have a latent of another shape."""
    windowed = {"num_attention_heads": 64, "q_lora_rank": 1024, "kv_lora_rank": 1024}
    windowed |= {"qk_nope_head_dim": 192, "v_head_dim": 128, "qk_rope_head_dim": 64}
    stated = fields.section("per_layer_config")
    sizes = {f"swa_{name}": fields.size(f"swa_{name}", size) for name, size in windowed.items()}
    fields.read.update(("swa_num_key_value_heads", "swa_head_dim"))
    return {
        "hybrid_layer_pattern": _second_of_four_full(fields),
        "sliding_window": fields.size("sliding_window", 512),
        **({} if stated else sizes),
        **({} if fields.flag("use_dsa", True) else {"index_head_dim": 0}),
    }


def _laguna(fields: Fields) -> Restated:
    return {"gate_per_head": fields.get("gating") in (True, "per-head")}


def _mimo_v2(fields: Fields) -> Restated:
    doubled = 2 * fields.need("num_key_value_heads")
    return {"swa_num_key_value_heads": fields.size("swa_num_key_value_heads", doubled)}


def _minimax_m3(fields: Fields) -> Restated:
    """Some layers have an indexer, which chooses blocks of tokens."""
    sparse = Fields(fields.section("sparse_attention_config"))
    named = [name != "full_attention" for name in stated_types(fields)]
    indexed = named or sparse.items("sparse_attention_freq") or [False]
    head_dim = sparse.size("sparse_index_dim", fields.size("index_head_dim"))
    blocks = sparse.size("sparse_topk_blocks", fields.size("index_topk_blocks"))
    return {
        "index_head_dim": [head_dim if flag else 0 for flag in indexed],
        "index_n_heads": sparse.size("sparse_num_index_heads", fields.size("index_n_heads")),
        "index_topk": blocks * sparse.size("sparse_block_size", fields.size("index_block_size")),
    }


def _step(fields: Fields) -> Restated:
    """Expert layers are listed in a string. Step-3's queries pass through a narrow matrix."""
    other = Fields(fields.section("attention_other_setting"))
    restated: Restated = {
        f"swa_{name}": other.size(name, fields.size(f"swa_{name}"))
        for name in ("num_attention_heads", "num_key_value_heads", "head_dim")
    }
    if listed := fields.get("moe_layers_enum"):
        restated["moe_layers"] = [int(number) for number in re.findall(r"\d{1,6}", str(listed))]
    return {**restated, "query_rank": fields.size("share_q_dim")}


def _longcat(fields: Fields) -> Restated:
    """A layer is two of attention and dense feed-forward, with one set of experts beside them.

    Some of a token's choices fall on experts that do nothing, in proportion to their number.
    """
    experts, empty = fields.need("num_experts"), fields.size("zero_expert_num")
    active = round(fields.need("num_experts_per_tok") * experts / (experts + empty))
    return {
        "num_hidden_layers": 2 * layer_count(fields),
        "decoder_sparse_step": 2,
        "dense_beside_experts": True,
        "num_experts_per_tok": max(active, 1),
        "other_matrices": [0, empty * fields.need("hidden_size")] * layer_count(fields),
    }


def _axk2(fields: Fields) -> Restated:
    """Queries and their gate come from twice the rank; two norms are gated."""
    rank, heads = fields.need("q_lora_rank"), fields.need("num_attention_heads")
    query = fields.need("qk_nope_head_dim") + fields.need("qk_rope_head_dim")
    gate = rank * heads * (query + 2 * fields.need("v_head_dim"))
    norms = 4 * fields.size("gated_norm_rank") * fields.need("hidden_size")
    return {"other_matrices": gate + norms}


def _shared_indexers(fields: Fields) -> Restated:
    """Which layers reuse the choice of an earlier layer's indexer."""
    pattern = fields.get("index_topk_pattern")
    period, offset = fields.size("index_topk_freq", 1), fields.size("index_skip_topk_offset", 2)
    if fields.items("indexer_types"):
        return {}
    if isinstance(pattern, str | list):
        shared = [kind in ("S", "shared") for kind in pattern[: layer_count(fields)]]
    else:
        shared = [max(index - offset + 1, 0) % period > 0 for index in layer_numbers(fields)]
    return {"indexer_types": ["shared" if flag else "full" for flag in shared]}


def _deepseek_v4(fields: Fields) -> Restated:
    """Re-saved configs name the kinds of layer where the originals list their ratios."""
    sparse, heavy = "compressed_sparse_attention", "heavily_compressed_attention"
    rates = {sparse: 4, heavy: 128, **fields.section("compress_rates")}
    if fields.items("compress_ratios"):
        return {}
    usual = [sparse if index > 2 and index % 2 else heavy for index in layer_numbers(fields)]
    ratios = [whole("compress_rates", rates.get(kind, 0)) for kind in stated_types(fields) or usual]
    return {"compress_ratios": ratios, "indexed_ratio": rates[sparse]}


RULES: dict[str, Rule] = {
    "axk2": _axk2,
    "cohere2_moe": _cohere2_moe,
    "dbrx": _dbrx,
    "deepseek_v4": _deepseek_v4,
    "dots3": _dots3,
    "flint": _flint,
    "jetmoe": _jetmoe,
    "laguna": _laguna,
    "longcat": _longcat,
    "mimo_v2": _mimo_v2,
    "minimax_m3": _minimax_m3,
    "qwen2_moe": _qwen2_moe,
    "shared_indexers": _shared_indexers,
    "step": _step,
}
