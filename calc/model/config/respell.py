"""Fields that need more than another name: restate them in the terms that the reader knows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from calc.model.config.fields import Fields

Restated = dict[str, Any]


def _falcon(fields: Fields) -> Restated:
    """`num_kv_heads` applies only under the new architecture, which overrules `multi_query`."""
    if fields.flag("new_decoder_architecture"):
        return {"multi_query": False, "layer_norms": fields.size("num_ln_in_parallel_attn", 2)}
    return {"num_key_value_heads": None, "layer_norms": 1 if fields.flag("parallel_attn") else 2}


def _mpt(fields: Fields) -> Restated:
    """ALiBi wins over `learned_pos_emb`."""
    attention = Fields(fields.section("attn_config"))
    biased = not fields.flag("no_bias")
    relative = attention.flag("alibi", True) or attention.flag("rope")
    return {
        "learned_positions": fields.flag("learned_pos_emb") and not relative,
        "multi_query": attention.text("attn_type") == "multiquery_attention",
        "num_key_value_heads": attention.get("kv_n_heads")
        if attention.text("attn_type") == "grouped_query_attention"
        else None,
        **dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), biased),
    }


_BY_FAMILY: dict[str, Callable[[Fields], Restated]] = {"falcon": _falcon, "mpt": _mpt}


def respell(fields: Fields) -> Fields:
    rule = _BY_FAMILY.get(fields.family.defaults.get("respell", ""))
    return replace(fields, overrides=rule(fields)) if rule else fields
