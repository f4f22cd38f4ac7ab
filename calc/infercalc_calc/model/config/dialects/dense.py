"""Dialects of families with attention and dense feed-forwards."""

from infercalc_calc.model.config.fields import Fields, Restated, Rule, as_section, round_up
from infercalc_calc.model.config.schedule import layer_count, layer_numbers


def _falcon(fields: Fields) -> Restated:
    """`num_kv_heads` applies only under the new architecture, which overrules `multi_query`."""
    norms = 1 if fields.flag("parallel_attn") else 2
    if fields.flag("new_decoder_architecture"):
        return {"multi_query": False, "layer_norms": fields.size("num_ln_in_parallel_attn", 2)}
    return {"num_key_value_heads": None, "layer_norms": norms}


def _mpt(fields: Fields) -> Restated:
    """ALiBi wins over `learned_pos_emb`."""
    attention = Fields(fields.section("attn_config"))
    feed_forward = Fields(fields.section("ffn_config"))
    kind = attention.text("attn_type")
    relative = attention.flag("alibi", True) or attention.flag("rope")
    return {
        "learned_positions": fields.flag("learned_pos_emb") and not relative,
        "multi_query": kind == "multiquery_attention",
        "num_key_value_heads": attention.get("kv_n_heads") if kind.startswith("grouped") else None,
        "gated_mlp": feed_forward.text("ffn_type") == "mptglu",
        **dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), not fields.flag("no_bias")),
    }


def _opt(fields: Fields) -> Restated:
    """OPT-350m has narrow tables, and no final norm."""
    final_norm = fields.flag("do_layer_norm_before") and not fields.flag("_remove_final_layer_norm")
    return {"embedding_width": fields.get("word_embed_proj_dim"), "outer_norms": int(final_norm)}


def _stablelm(fields: Fields) -> Restated:
    return {"layer_norms": 1 if fields.flag("use_parallel_residual") else 2}


def _post_norms(fields: Fields) -> Restated:
    return {"layer_norms": 4 if fields.flag("use_post_norm") else 2}


def _smollm3(fields: Fields) -> Restated:
    """Where windows are on, the layers without rotary positions have them."""
    rotary = fields.items("no_rope_layers") or [1, 1, 1, 0]
    return {"hybrid_layer_pattern": [not flag for flag in rotary]}


def _modernbert(fields: Fields) -> Restated:
    return {"sliding_window": (fields.limit("local_attention") or 0) // 2}


def _xlnet(fields: Fields) -> Restated:
    """One more projection, of relative positions."""
    return {"other_matrices": fields.need("hidden_size") ** 2}


def _cross_attention(fields: Fields) -> Restated:
    """Built to read an encoder, and loaded though there is none."""
    hidden = fields.need("hidden_size")
    source = fields.size("cross_attention_hidden_size", hidden)
    return {"other_matrices": 2 * hidden * (hidden + source + 2)}


def _doge(fields: Fields) -> Restated:
    """Its experts are single neurons, found by product keys."""
    neurons = fields.size("num_experts") * fields.flag("is_moe")
    return {"num_experts": 0, "other_matrices": 2 * neurons * fields.need("hidden_size")}


def _chatglm(fields: Fields) -> Restated:
    return {} if fields.flag("multi_query_attention") else {"num_key_value_heads": None}


def _hunyuan(fields: Fields) -> Restated:
    """Under cross-layer attention, one layer in `cla_share_factor` keeps a cache."""
    period = fields.size("cla_share_factor", 1)
    if not fields.flag("use_cla"):
        return {}
    return {"kv_source_layers": [index - index % period for index in layer_numbers(fields)]}


def _gemma4(fields: Fields) -> Restated:
    """Full layers have wider heads, and fewer of them where keys serve as values."""
    kv_heads = fields.get("num_global_key_value_heads")
    head_dim = fields.size("global_head_dim", 512)
    if fields.section("per_layer_config"):
        return {"global_head_dim": None}
    fewer = kv_heads if fields.flag("attention_k_eq_v") else None
    return {"global_head_dim": head_dim, "global_num_key_value_heads": fewer}


def _openelm(fields: Fields) -> Restated:
    hidden, divisor = fields.need("hidden_size"), fields.size("ffn_dim_divisor", 256)
    widths = []
    for index in layer_numbers(fields):
        wanted = hidden * fields.at(index, {}).ratio("ffn_multipliers", 4)
        nearest = max(divisor, int(wanted + divisor / 2) // divisor * divisor)
        widths.append(nearest + divisor * (nearest < 0.9 * wanted))
    return {"intermediate_size": widths}


def _nemotron_nas(fields: Fields) -> Restated:
    """A search chose each block: kept, narrowed, replaced by one matrix, or dropped."""
    hidden, heads = fields.need("hidden_size"), fields.need("num_attention_heads")
    layers = {}
    for index, entry in enumerate((fields.items("block_configs") or [])[: layer_count(fields)]):
        block = Fields(as_section("block_configs", entry))
        attention, ffn = Fields(block.section("attention")), Fields(block.section("ffn"))
        linear = [part.flag("replace_with_linear") for part in (attention, ffn)]
        gone = [part.flag("no_op") for part in (attention, ffn)]
        width = 0 if gone[1] or linear[1] else int(2 * ffn.ratio("ffn_mult", 4) * hidden / 3)
        layers[index] = {
            "no_mixer": gone[0] or linear[0],
            "no_feed_forward": gone[1] or linear[1],
            "num_key_value_heads": heads // attention.size("n_heads_in_group", 1),
            "intermediate_size": ffn.size("intermediate_size") or round_up(width, 256),
            "other_matrices": sum(linear) * hidden * hidden,
            "layer_norms": 2 - sum(gone),
        }
        if attention.get("window_length"):
            fields.warn("window_length in block_configs is not applied; the cache may be smaller.")
    return {"per_layer_config": layers}


RULES: dict[str, Rule] = {
    "chatglm": _chatglm,
    "cross_attention": _cross_attention,
    "doge": _doge,
    "falcon": _falcon,
    "gemma4": _gemma4,
    "hunyuan": _hunyuan,
    "modernbert": _modernbert,
    "mpt": _mpt,
    "nemotron_nas": _nemotron_nas,
    "openelm": _openelm,
    "opt": _opt,
    "post_norms": _post_norms,
    "smollm3": _smollm3,
    "stablelm": _stablelm,
    "xlnet": _xlnet,
}
