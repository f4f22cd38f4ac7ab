"""Which layer is of which kind. Families state it in a dozen ways, or not at all."""

from enum import Enum, auto
from typing import Any

from infercalc_calc.model.config.fields import Fields, invalid
from infercalc_intake.errors import InputError

MAX_LAYERS = 2048


class Mixer(Enum):
    FULL = auto()
    SLIDING = auto()
    CHUNKED = auto()
    RECURRENT = auto()
    HYBRID = auto()  # full attention and a recurrent mixer
    CROSS = auto()  # attends to images, and is skipped for text
    NONE = auto()


class FeedForward(Enum):
    DENSE = auto()
    EXPERTS = auto()
    NONE = auto()


_MIXER_NAMES = {
    name: kind
    for kind, names in {
        Mixer.FULL: "full_attention attention global full indexed_attention * G "
        "deepseek_sparse_attention minimax_m3_sparse "
        "compressed_sparse_attention heavily_compressed_attention",
        Mixer.SLIDING: "sliding_attention sliding local hybrid_sliding L",
        Mixer.CHUNKED: "chunked_attention",
        Mixer.RECURRENT: "linear_attention mamba mamba2 conv recurrent M",
        Mixer.HYBRID: "hybrid",
        Mixer.NONE: "moe mlp E -",
    }.items()
    for name in names.split()
}


def _cycled(pattern: Any, layers: int) -> list[Any]:
    return [pattern[index % len(pattern)] for index in range(layers)]


def stated_types(fields: Fields) -> list[str]:
    """Each layer's type as the config spells it; empty where it does not."""
    stated = fields.items("layer_types") or list(fields.text("hybrid_override_pattern"))
    if not all(isinstance(name, str) for name in stated):
        raise invalid("layer_types", stated, "a list of names")
    return stated


def check_layers(layers: int) -> int:
    if layers > MAX_LAYERS:
        raise InputError(f"model: {layers:,} layers is past the limit of {MAX_LAYERS:,}.")
    return layers


def layer_count(fields: Fields) -> int:
    if not fields.flag("one_block_a_layer"):
        return check_layers(fields.need("num_hidden_layers"))
    if not stated_types(fields):
        raise InputError("model: the config needs hybrid_override_pattern; add it.")
    fields.get("num_hidden_layers")  # the pattern overrules it
    return check_layers(len(stated_types(fields)))


def layer_numbers(fields: Fields) -> range:
    return range(layer_count(fields))


def mixer_kinds(fields: Fields, layers: int) -> list[Mixer]:
    windows = _window_pattern(fields, layers)
    attends = _attention_layers(fields, layers)
    if stated := stated_types(fields):
        kinds = _named_mixers(fields, _cycled(stated, layers))
        if len(stated) < layers and not fields.flag("layer_types_repeat"):
            fields.warn(f"layer_types names {len(stated)} of {layers} layers; it was repeated.")
    else:
        kinds = [windows[i] if attends[i] else Mixer.RECURRENT for i in range(layers)]
    cross = fields.indices("cross_attention_layers") or ()
    return [Mixer.CROSS if index in cross else kind for index, kind in enumerate(kinds)]


def _named_mixers(fields: Fields, names: list[str]) -> list[Mixer]:
    meanings = {**_MIXER_NAMES}
    if fields.flag("hybrid_is_attention"):
        meanings["hybrid"] = Mixer.FULL
    if fields.flag("attention_is_windowed"):
        meanings["attention"] = Mixer.SLIDING
    if not fields.flag("one_block_a_layer"):
        meanings = {name: kind for name, kind in meanings.items() if kind is not Mixer.NONE}
    if strange := sorted({name[:40] for name in names if name not in meanings}):
        fields.unknown(
            f"layer_types has kinds that are not understood ({', '.join(strange[:5])}); "
            "they are counted as full attention."
        )
    return [meanings.get(name, Mixer.FULL) for name in names]


def _attention_layers(fields: Fields, layers: int) -> list[bool]:
    """In a hybrid, which layers attend; the others are recurrent."""
    every = range(layers)
    listed = fields.indices("attn_layer_indices")
    interval = fields.size("full_attention_interval")
    period, offset = fields.size("attn_layer_period"), fields.size("attn_layer_offset")
    if flags := fields.items("attn_type_list"):
        return [bool(flag) for flag in _cycled(flags, layers)]
    if listed is not None:
        return [index in listed for index in every]
    if period:
        return [index % period == offset for index in every]
    if interval:
        return [(index + 1) % interval == 0 for index in every]
    return [not fields.flag("all_recurrent")] * layers


def _window_pattern(fields: Fields, layers: int) -> list[Mixer]:
    """Each layer's kind, were it attention and not named in `layer_types`."""
    every = range(layers)
    pattern = fields.get("sliding_window_pattern")
    first_windowed = fields.size("max_window_layers")
    switched_on = fields.flag("use_sliding_window", True)
    flags = fields.items("hybrid_layer_pattern")
    if fields.limit("attention_chunk_size") and not fields.limit("sliding_window"):
        chunked = fields.items("no_rope_layers") or [1, 1, 1, 0]
        return [Mixer.CHUNKED if flag else Mixer.FULL for flag in _cycled(chunked, layers)]
    if not (fields.limit("sliding_window") and switched_on):
        windowed = [False] * layers
    elif flags:
        windowed = [bool(flag) for flag in _cycled(flags, layers)]
    elif isinstance(pattern, str) and pattern:
        windowed = [letter == "L" for letter in _cycled(pattern, layers)]
    elif period := fields.size("sliding_window_pattern"):
        full_at = 0 if fields.flag("full_layer_first") else period - 1
        windowed = [index % period != full_at for index in every]
    else:
        windowed = [index >= first_windowed for index in every]
    if fields.flag("first_layer_full"):
        windowed[0] = False
    if fields.flag("last_layer_full"):
        windowed[-1] = False
    return [Mixer.SLIDING if flag else Mixer.FULL for flag in windowed]


def feed_forward_kinds(fields: Fields, layers: int) -> list[FeedForward]:
    if fields.flag("one_block_a_layer"):
        alone = {"E": FeedForward.EXPERTS, "moe": FeedForward.EXPERTS}
        alone |= {"-": FeedForward.DENSE, "mlp": FeedForward.DENSE}
        return [alone.get(name, FeedForward.NONE) for name in stated_types(fields)]
    routed = _expert_layers(fields, layers)
    if fields.size("num_experts") < 2 or not fields.flag("enable_moe_block", True):
        routed = [False] * layers
    return [FeedForward.EXPERTS if flag else FeedForward.DENSE for flag in routed]


def _expert_layers(fields: Fields, layers: int) -> list[bool]:
    every = range(layers)
    first = fields.size("first_k_dense_replace")
    last = fields.limit("moe_layer_end_index") or layers
    step = fields.size("decoder_sparse_step", 1)
    dense = fields.indices("mlp_only_layers") or ()
    frequency = fields.get("moe_layer_freq")
    period = fields.size("expert_layer_period") or fields.size("moe_layer_freq", 1)
    offset = fields.size("expert_layer_offset")
    listed = fields.indices("moe_layers")
    if names := fields.items("mlp_layer_types"):
        return [name != "dense" for name in _cycled(names, layers)]
    if isinstance(frequency, list) and frequency:
        return [bool(flag) for flag in _cycled(frequency, layers)]
    if listed is not None:
        return [index in listed for index in every]
    return [
        first <= i <= last and (i + 1) % step == 0 and i % period == offset and i not in dense
        for i in every
    ]
