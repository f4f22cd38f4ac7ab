"""One layer's recurrent mixer, from the fields."""

import math
from collections.abc import Callable
from dataclasses import replace

from infercalc_calc.model.blocks.recurrent import Recurrent
from infercalc_calc.model.config.fields import Fields
from infercalc_intake.errors import InputError


def _mamba(fields: Fields) -> Recurrent:
    """Gu and Dao, arXiv:2312.00752."""
    hidden = fields.need("hidden_size")
    inner = fields.size("mamba_d_ssm", fields.size("expand", 2) * hidden)
    state = fields.need("state_size")
    rank = fields.size("time_step_rank", math.ceil(hidden / 16))
    norms = (rank + 2 * state) * fields.flag("mamba_inner_norms")
    return Recurrent(
        inputs=2 * inner,
        outputs=inner,
        conv_values=inner * fields.size("conv_kernel", 4),
        state_values=inner * state,
        inner_params=2 * inner * (rank + state),
        small_params=inner * (state + 2 + fields.flag("use_conv_bias", True)) + norms,
    )


def _mamba2(fields: Fields) -> Recurrent:
    """Dao and Gu, arXiv:2405.21060."""
    expanded = fields.size("expand", 2) * fields.need("hidden_size")
    heads, head_dim = fields.size("mamba_num_heads"), fields.size("mamba_head_dim")
    inner = fields.size("mamba_d_ssm") or heads * head_dim or expanded
    heads = heads or max(1, inner // (head_dim or 64))
    state = fields.need("state_size")
    channels = inner + 2 * fields.size("n_groups", 1) * state
    conv_bias = channels * fields.flag("use_conv_bias", True)
    return Recurrent(
        inputs=inner + channels + heads,
        outputs=inner,
        conv_values=channels * fields.size("conv_kernel", 4),
        state_values=inner * state,
        small_params=conv_bias + 3 * heads + inner * fields.flag("mamba_rms_norm", True),
        state_heads=heads,
    )


def _gated_delta(fields: Fields) -> Recurrent:
    """Yang, Kautz and Hatamizadeh, arXiv:2412.06464."""
    key_heads, key_dim = fields.need("linear_num_key_heads"), fields.need("linear_key_head_dim")
    heads = fields.size("linear_num_value_heads", key_heads)
    value_dim = fields.size("linear_value_head_dim", key_dim)
    channels = 2 * key_heads * key_dim + heads * value_dim
    return Recurrent(
        inputs=channels + heads * value_dim + 2 * heads,
        outputs=heads * value_dim,
        conv_values=channels * fields.size("conv_kernel", 4),
        state_values=heads * key_dim * value_dim,
        small_params=2 * heads + value_dim,
        state_heads=key_heads,
    )


def _kimi_delta(fields: Fields) -> Recurrent:
    """Kimi Linear, arXiv:2510.26692: a decay for each channel; gates of low rank or full."""
    heads, head_dim = fields.need("linear_num_key_heads"), fields.need("linear_key_head_dim")
    inner = heads * head_dim
    low_rank = 0 if fields.flag("no_kda_lora") else 2 - fields.flag("full_rank_output_gate")
    return Recurrent(
        inputs=3 * inner + heads + (2 - low_rank) * inner + low_rank * head_dim,
        outputs=inner,
        conv_values=3 * inner * fields.size("conv_kernel", 4),
        state_values=inner * head_dim,
        inner_params=low_rank * head_dim * inner,
        small_params=heads + inner + head_dim,
        state_heads=heads,
    )


def _lightning(fields: Fields) -> Recurrent:
    """MiniMax-01, arXiv:2501.08313: linear attention with an output gate."""
    heads = fields.need("num_attention_heads")
    head_dim = fields.size("head_dim", fields.need("hidden_size") // heads)
    inner = heads * head_dim
    return Recurrent(
        4 * inner, inner, state_values=inner * head_dim, small_params=inner, state_heads=heads
    )


def _short_conv(fields: Fields) -> Recurrent:
    """LFM2's gated convolution, which has no recurrence."""
    hidden = fields.need("hidden_size")
    biases = 5 * hidden * fields.flag("use_conv_bias")
    return Recurrent(3 * hidden, hidden, hidden * fields.need("conv_kernel"), small_params=biases)


def _rg_lru(fields: Fields) -> Recurrent:
    """Griffin, arXiv:2402.19427: two block-diagonal gates."""
    hidden = fields.need("hidden_size")
    inner = fields.size("lru_width", hidden)
    return Recurrent(
        inputs=2 * inner,
        outputs=inner,
        conv_values=inner * fields.size("conv_kernel", 4),
        state_values=inner,
        inner_params=2 * inner * inner // fields.need("num_attention_heads"),
        small_params=6 * inner + hidden,
    )


def _rwkv(fields: Fields) -> Recurrent:
    """RWKV-4, arXiv:2305.13048, with the receptance matrix of its channel mixing."""
    hidden = fields.need("hidden_size")
    inner = fields.size("attention_hidden_size", hidden)
    state = 3 * inner + 2 * hidden
    return Recurrent(3 * inner + hidden, inner, 0, state, small_params=2 * inner + 5 * hidden)


def _mlstm(fields: Fields) -> Recurrent:
    """xLSTM 7B, arXiv:2503.13427: a matrix memory for each head."""
    hidden, heads = fields.need("hidden_size"), fields.need("num_attention_heads")
    keys = int(hidden * fields.ratio("qk_dim_factor", 0.5))
    values = int(hidden * fields.ratio("v_dim_factor", 1))
    return Recurrent(
        inputs=2 * (keys + values + heads),
        outputs=values,
        state_values=keys * values // heads + keys + heads,
        small_params=values + 2 * heads,
        state_heads=heads,
    )


_KINDS: dict[str, Callable[[Fields], Recurrent]] = {
    "mamba": _mamba,
    "mamba2": _mamba2,
    "gated_delta": _gated_delta,
    "kimi_delta": _kimi_delta,
    "lightning": _lightning,
    "short_conv": _short_conv,
    "rg_lru": _rg_lru,
    "rwkv": _rwkv,
    "mlstm": _mlstm,
}

_TELLTALES = {
    "linear_num_value_heads": "gated_delta",
    "linear_key_head_dim": "kimi_delta",
    "mamba_num_heads": "mamba2",
    "mamba_head_dim": "mamba2",
    "state_size": "mamba",
    "conv_L_cache": "short_conv",
    "num_attention_heads": "lightning",
}


def read_recurrent(fields: Fields) -> Recurrent:
    """The family's kind of mixer or, for an unknown family, the one that its fields suggest."""
    kind = fields.text("recurrent")
    if not kind:
        kind = next((kind for name, kind in _TELLTALES.items() if fields.get(name)), "")
        fields.warn(f"The recurrent layers are taken to be of the kind {kind}.")
    if kind not in _KINDS:
        raise InputError("model: the config has recurrent layers but no sizes for them.")
    mixer = replace(_KINDS[kind](fields), conv_kernel=fields.size("conv_kernel", 4))
    narrow = fields.text("mamba_ssm_cache_dtype").endswith("16")
    return replace(mixer, state_bytes=2) if narrow else mixer
