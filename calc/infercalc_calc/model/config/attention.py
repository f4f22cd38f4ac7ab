"""One layer's attention, from the fields."""

from infercalc_calc.model.architecture import Block
from infercalc_calc.model.blocks.attention import (
    Attention,
    CompressedAttention,
    Indexer,
    LatentAttention,
)
from infercalc_calc.model.config.fields import Fields
from infercalc_calc.model.config.schedule import Mixer
from infercalc_intake.errors import InputError


def read_attention(fields: Fields, kind: Mixer) -> Block:
    if fields.size("o_lora_rank"):
        return _compressed(fields)
    if fields.size("kv_lora_rank"):
        return _latent(fields, kind)
    return _plain(fields, kind)


def _window(fields: Fields, kind: Mixer) -> int | None:
    if kind is Mixer.CHUNKED:
        return fields.limit("attention_chunk_size")
    return fields.limit("sliding_window") if kind is Mixer.SLIDING else None


def _of_kind(fields: Fields, kind: Mixer, name: str, default: int = 0) -> int:
    """A size that windowed and full layers may each state for themselves."""
    if kind is Mixer.SLIDING:
        return fields.size(f"swa_{name}") or fields.size(name, default)
    return fields.size(f"global_{name}") or fields.size(name, default)


def _query_heads(fields: Fields, kind: Mixer) -> int:
    per_layer = fields.size("num_attention_heads_per_layer")
    stated = _of_kind(fields, kind, "num_attention_heads")
    return per_layer or stated or fields.need("num_attention_heads")


def _head_dim(fields: Fields, kind: Mixer, heads: int) -> int:
    hidden = fields.need("hidden_size")
    if stated := _of_kind(fields, kind, "head_dim"):
        return stated
    if heads > hidden:
        raise InputError(f"model: num_attention_heads ({heads}) exceeds hidden_size ({hidden}).")
    if hidden % heads:
        fields.warn(f"{heads} heads do not divide hidden_size {hidden}; state head_dim.")
    return hidden // heads


def _kv_heads(fields: Fields, kind: Mixer, heads: int) -> int:
    stated = _of_kind(fields, kind, "num_key_value_heads", heads)
    kv_heads = 1 if fields.flag("multi_query") else stated
    if kv_heads > heads:
        raise InputError(
            f"model: num_key_value_heads ({kv_heads}) exceeds num_attention_heads ({heads})."
        )
    if heads % kv_heads:
        fields.unknown(
            f"{kv_heads} KV heads do not divide {heads} heads; engines will refuse this."
        )
    return kv_heads


def _gate_width(fields: Fields, heads: int, value_dim: int) -> int:
    if not fields.flag("attn_output_gate"):
        return 0
    return heads if fields.flag("gate_per_head") else heads * value_dim


def _qk_norm_params(fields: Fields, heads: int, kv_heads: int, head_dim: int) -> int:
    if not fields.flag("use_qk_norm"):
        return 0
    each_head = fields.flag("qk_norm_each_head") or fields.flag("qk_norm_all_heads")
    return (heads + kv_heads if each_head else 2) * head_dim


def _plain(fields: Fields, kind: Mixer) -> Attention:
    heads = _query_heads(fields, kind)
    head_dim = _head_dim(fields, kind, heads)
    kv_heads = _kv_heads(fields, kind, heads)
    value_dim = _of_kind(fields, kind, "v_head_dim", head_dim)
    bias = fields.flag("attention_bias")
    sinks = heads * fields.flag("attention_sinks")
    conv_channels = kv_heads * (head_dim + value_dim) + 2 * fields.need("hidden_size")
    return Attention(
        query_heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        value_dim=value_dim,
        window=_window(fields, kind),
        qkv_bias=fields.flag("qkv_bias", bias),
        output_bias=fields.flag("attention_out_bias", bias),
        gate_width=_gate_width(fields, heads, value_dim),
        small_params=_qk_norm_params(fields, heads, kv_heads, head_dim) + sinks,
        norm_spans_heads=fields.flag("use_qk_norm") and fields.flag("qk_norm_all_heads"),
        keys_are_values=fields.flag("attention_k_eq_v") and kind is Mixer.FULL,
        stored=not fields.flag("shares_kv"),
        cross=kind is Mixer.CROSS,
        indexer=_indexer(fields) if kind is Mixer.FULL else None,
        query_rank=fields.size("query_rank"),
        conv_values=conv_channels * fields.size("attention_conv"),
    )


def _indexer(fields: Fields, tokens_per_key: int = 1) -> Indexer | None:
    if not fields.size("index_head_dim"):
        return None
    return Indexer(
        query_heads=fields.need("index_n_heads"),
        head_dim=fields.need("index_head_dim"),
        top_k=fields.need("index_topk"),
        tokens_per_key=fields.size("indexer_compress_ratio", tokens_per_key),
        stored=not fields.flag("shares_index"),
    )


def _latent(fields: Fields, kind: Mixer) -> LatentAttention:
    fields.read.update(("num_key_value_heads", "head_dim", "qk_head_dim", "q_head_dim"))
    fields.read.update(("attention_bias", "use_qk_norm"))
    heads = _query_heads(fields, kind)
    value_dim = _of_kind(fields, kind, "v_head_dim") or _head_dim(fields, kind, heads)
    return LatentAttention(
        query_heads=heads,
        query_rank=_of_kind(fields, kind, "q_lora_rank"),
        kv_rank=_of_kind(fields, kind, "kv_lora_rank"),
        nope_dim=_of_kind(fields, kind, "qk_nope_head_dim", value_dim),
        rope_dim=_of_kind(fields, kind, "qk_rope_head_dim"),
        value_dim=value_dim,
        window=_window(fields, kind),
        gate_width=_gate_width(fields, heads, value_dim),
        indexer=_indexer(fields) if kind is Mixer.FULL else None,
        expanded_cache=fields.flag("expanded_cache"),
    )


def _compressed(fields: Fields) -> CompressedAttention:
    fields.read.update(("num_key_value_heads", "qk_rope_head_dim"))
    ratio = fields.size("compress_ratios")
    return CompressedAttention(
        query_heads=fields.need("num_attention_heads"),
        head_dim=fields.need("head_dim"),
        query_rank=fields.need("q_lora_rank"),
        output_groups=fields.need("o_groups"),
        output_rank=fields.need("o_lora_rank"),
        window=fields.need("sliding_window"),
        ratio=ratio,
        indexer=_indexer(fields, ratio) if ratio == fields.size("indexed_ratio", 4) else None,
    )
