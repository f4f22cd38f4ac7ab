"""Dialects of families that mix attention with recurrence or convolution."""

from infercalc_calc.model.config.fields import Fields, Restated, Rule, round_up
from infercalc_calc.model.config.schedule import layer_numbers, stated_types


def _kimi_linear(fields: Fields) -> Restated:
    """`linear_attn_config` counts layers from one."""
    linear = Fields(fields.section("linear_attn_config"))
    listed = linear.indices("full_attn_layers")
    usual = [index for index in layer_numbers(fields) if index and index % 4 == 0]
    return {
        "attn_layer_indices": [number - 1 for number in listed if number] if listed else usual,
        "linear_key_head_dim": linear.size("head_dim", fields.size("linear_key_head_dim")),
        "linear_num_key_heads": linear.size("num_heads", fields.size("linear_num_key_heads")),
        "full_rank_output_gate": linear.flag("use_full_rank_gate"),
        "conv_kernel": linear.size("conv_kernel", fields.size("conv_kernel")),
    }


def _bailing_hybrid(fields: Fields) -> Restated:
    heads = fields.need("num_attention_heads")
    return {
        "linear_key_head_dim": fields.size("linear_key_head_dim") or fields.need("head_dim"),
        "linear_num_key_heads": fields.size("linear_num_key_heads") or heads,
    }


def _olmo_hybrid(fields: Fields) -> Restated:
    heads = fields.need("num_attention_heads")
    key_heads = fields.size("linear_num_key_heads", heads)
    key_dim = fields.size("linear_key_head_dim", int(0.75 * fields.need("hidden_size") / key_heads))
    return {
        "linear_num_key_heads": key_heads,
        "linear_num_value_heads": fields.size("linear_num_value_heads", heads),
        "linear_key_head_dim": key_dim,
        "linear_value_head_dim": fields.size("linear_value_head_dim", 2 * key_dim),
    }


def _granite_hybrid(fields: Fields) -> Restated:
    """With no experts, the shared feed-forward is the dense one."""
    return {"dense_intermediate_size": fields.size("shared_expert_intermediate_size")}


def _lfm2(fields: Fields) -> Restated:
    width = fields.size("block_ff_dim") or fields.need("intermediate_size")
    multiplier = fields.ratio("block_ffn_dim_multiplier", 1)
    multiple = fields.size("block_multiple_of", 1)
    if fields.flag("block_auto_adjust_ff_dim"):
        width = round_up(int(multiplier * int(2 * width / 3)), multiple)
    return {"intermediate_size": width}


def _lfm3(fields: Fields) -> Restated:
    cycle = ("sliding_attention", "conv", "full_attention", "conv")
    usual = [cycle[index % 4] if index else "conv" for index in layer_numbers(fields)]
    norms = 4 if fields.flag("use_sandwich_norm") else 2
    return {"layer_types": stated_types(fields) or usual, "layer_norms": norms}


def _qwen4(fields: Fields) -> Restated:
    """Low-rank gates over several residual streams, and in some layers tables of n-grams."""
    hidden, streams = fields.need("hidden_size"), fields.size("hc_count")
    gate = streams * hidden * (1 + 2 * fields.size("hc_lowrank"))
    tables = len(fields.indices("ple_layer_ids") or ())
    width = fields.size("ple_embed_dim", hidden)
    fields.read.update(("ngram_size", "heads_per_ngram", "number_of_conv_states"))
    return {
        "other_matrices": 2 * (gate + streams * streams * hidden),
        "outer_matrices": gate + tables * width * hidden * (streams + 1),
        "outer_tables": tables * width * fields.size("ngram_vocab_size_base"),
    }


def _inkling(fields: Fields) -> Restated:
    """Short convolutions on keys, values and both outputs; a projection for relative positions."""
    hidden, dense = fields.need("hidden_size"), fields.size("dense_intermediate_size")
    local = fields.indices("local_layer_ids")
    relative = hidden * fields.need("num_attention_heads") * fields.size("d_rel")
    loop = Fields(fields.section("loop_config"))
    start = loop.size("core_start", fields.size("loop_layer_index_start"))
    end = loop.size("core_end", fields.size("loop_layer_index_end"))
    passes = loop.size("num_passes", fields.size("loop_num_passes", 1))
    return {
        "attention_conv": fields.size("conv_kernel_size"),
        "other_matrices": relative,
        "first_k_dense_replace": fields.size("dense_mlp_idx"),
        "loop": [start, end, passes],
        **({"moe_intermediate_size": fields.size("intermediate_size")} if dense else {}),
        **({"hybrid_layer_pattern": [i in local for i in layer_numbers(fields)]} if local else {}),
        "hybrid_is_attention": True,
    }


def _zaya(fields: Fields) -> Restated:
    """Grouped convolutions over queries and keys, and a small network as the router."""
    head_dim, router = fields.need("head_dim"), fields.size("router_hidden_size")
    channels = (fields.need("num_attention_heads") + fields.need("num_key_value_heads")) * head_dim
    network = router * (fields.need("hidden_size") + 2 * router)
    return {"hybrid_is_attention": True, "other_matrices": 2 * channels * head_dim + network}


def _zamba(fields: Fields) -> Restated:
    """A few attention blocks, over twice the width, are shared by all the hybrid layers."""
    hidden, heads = fields.need("hidden_size"), fields.need("num_attention_heads")
    width = fields.size("intermediate_size", 4 * hidden)
    period, offset = fields.size("attn_layer_period", 6), fields.size("attn_layer_offset", 3)
    usual = [i == 2 or (i > 2 and (i - 3) % period == offset) for i in layer_numbers(fields)]
    hybrid = [name == "hybrid" for name in stated_types(fields)] or usual
    head_dim = 2 * hidden // heads
    wider_input = hidden * head_dim * (heads + 2 * fields.size("num_key_value_heads", heads))
    adapted = hidden + 2 * width + 12 * hidden * fields.flag("use_shared_attention_adapter")
    own = hidden * hidden + fields.size("adapter_rank") * adapted
    blocks = fields.size("num_mem_blocks", 1)
    layers: dict[int, Restated] = {}
    for turn, index in enumerate(index for index, flag in enumerate(hybrid) if flag):
        first_use = turn < blocks
        layers[index] = {
            "no_feed_forward": False,
            "reuses_weights": not first_use,
            "other_matrices": own + wider_input * first_use,
            "layer_norms": 4 if first_use else 1,
        }
    fields.read.add("attention_hidden_size")
    return {
        "layer_types": ["hybrid" if flag else "mamba" for flag in hybrid],
        "head_dim": head_dim,
        "intermediate_size": width,
        "no_feed_forward": True,
        "per_layer_config": layers,
    }


RULES: dict[str, Rule] = {
    "bailing_hybrid": _bailing_hybrid,
    "granite_hybrid": _granite_hybrid,
    "inkling": _inkling,
    "kimi_linear": _kimi_linear,
    "lfm2": _lfm2,
    "lfm3": _lfm3,
    "olmo_hybrid": _olmo_hybrid,
    "qwen4": _qwen4,
    "zamba": _zamba,
    "zaya": _zaya,
}
