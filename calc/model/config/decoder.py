"""The text decoder, from the fields: its layers in order, and what lies outside them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from calc.model.architecture import Architecture, Block, LayerGroup
from calc.model.blocks.base import Combined, vectors
from calc.model.config.attention import read_attention
from calc.model.config.extras import layer_extras, outer_extras
from calc.model.config.feed_forward import read_feed_forward
from calc.model.config.fields import MAX_LAYERS, Fields, as_section
from calc.model.config.recurrent import read_recurrent
from calc.model.config.schedule import (
    FeedForward,
    Mixer,
    feed_forward_kinds,
    mixer_kinds,
    stated_types,
)
from calc.model.parts import Weights
from intake.errors import InputError


def layer_count(fields: Fields) -> int:
    listed = len(stated_types(fields)) if fields.flag("one_block_a_layer") else 0
    layers = fields.size("num_hidden_layers") or listed or fields.need("num_hidden_layers")
    layers = listed or layers
    if layers > MAX_LAYERS:
        raise InputError(f"model: {layers:,} layers is past the limit of {MAX_LAYERS:,}.")
    return layers


def read_layers(fields: Fields) -> list[LayerGroup]:
    """Every layer in order, each a group of one. Like layers are read once."""
    count = layer_count(fields)
    mixers, feed_forwards = mixer_kinds(fields, count), feed_forward_kinds(fields, count)
    lists = [each for each in fields.config.values() if isinstance(each, list) and each][:100]
    seen: dict[str, LayerGroup] = {}
    layers = []
    for index, overrides in enumerate(_overrides(fields, count)):
        own_values = [each[index] for each in lists if index < len(each)]
        key = repr((mixers[index], feed_forwards[index], overrides, own_values))
        if key not in seen:
            seen[key] = _layer(fields.at(index, overrides), mixers[index], feed_forwards[index])
        layers.append(seen[key])
    return layers


def _overrides(fields: Fields, count: int) -> list[Mapping[str, Any]]:
    """For each layer, the fields that it states for itself."""
    stated = {
        str(key).lstrip("0") or "0": own for key, own in fields.section("per_layer_config").items()
    }
    first_sharing = count - fields.size("num_kv_shared_layers")
    each = [dict(as_section("per_layer_config", stated.get(str(i)))) for i in range(count)]
    for own in each[max(first_sharing, 1) :]:
        own["shares_kv"] = True
    for own, kind in zip(each, fields.items("indexer_types") or (), strict=False):
        own["shares_index"] = kind == "shared"
    return list(each)


def _mixer(fields: Fields, kind: Mixer) -> Block | None:
    if kind is Mixer.NONE or fields.flag("no_mixer"):
        return None
    if kind is Mixer.RECURRENT:
        return read_recurrent(fields)
    attention = read_attention(fields, kind)
    if kind is Mixer.HYBRID or fields.flag("all_hybrid"):
        return Combined((attention, read_recurrent(fields)))
    return attention


def _norms(fields: Fields, count: int) -> Weights:
    return vectors(count * fields.need("hidden_size") * (1 + fields.flag("norm_bias")))


def _layer(fields: Fields, mixer_kind: Mixer, feed_forward_kind: FeedForward) -> LayerGroup:
    mixer = _mixer(fields, mixer_kind)
    feed_forward = read_feed_forward(fields, feed_forward_kind)
    blocks = (mixer is not None) + (feed_forward is not None)
    norms = blocks if fields.get("layer_norms") is None else fields.size("layer_norms")
    if feed_forward_kind is FeedForward.EXPERTS:
        norms += fields.size("expert_norms")
    return LayerGroup(1, mixer, feed_forward, (_norms(fields, norms), *layer_extras(fields)))


def assemble(
    fields: Fields, layers: Sequence[LayerGroup], towers: Sequence[Weights]
) -> Architecture:
    """Like layers become one group, in order of first appearance."""
    norms = 1 if fields.get("outer_norms") is None else fields.size("outer_norms")
    return Architecture(
        hidden=fields.need("hidden_size"),
        vocab=fields.need("vocab_size"),
        tied=fields.flag("tie_word_embeddings"),
        groups=tuple(replace(layer, count=count) for layer, count in Counter(layers).items()),
        extra=(_norms(fields, norms), *outer_extras(fields, len(layers)), *towers),
    )
