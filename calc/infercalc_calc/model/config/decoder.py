"""The text decoder, from the fields: its layers in order, and what lies outside them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from infercalc_calc.model.architecture import Architecture, Block, LayerGroup
from infercalc_calc.model.blocks.base import Combined, Reused, vectors
from infercalc_calc.model.config.attention import read_attention
from infercalc_calc.model.config.extras import layer_extras, outer_extras
from infercalc_calc.model.config.feed_forward import read_feed_forward
from infercalc_calc.model.config.fields import Fields, as_section, whole
from infercalc_calc.model.config.recurrent import read_recurrent
from infercalc_calc.model.config.schedule import (
    FeedForward,
    Mixer,
    check_layers,
    feed_forward_kinds,
    layer_count,
    mixer_kinds,
)
from infercalc_calc.model.parts import Weights

_MAX_LISTS = 64


def read_layers(fields: Fields) -> list[LayerGroup]:
    """Every layer that a token passes through, each a group of one. Like layers are read once."""
    count = layer_count(fields)
    mixers, feed_forwards = mixer_kinds(fields, count), feed_forward_kinds(fields, count)
    own = _own_fields(fields, count)
    stated = (*fields.overrides.values(), *fields.config.values())
    lists = [each for each in stated if isinstance(each, list) and each and type(each[0]) is int]
    seen: dict[str, LayerGroup] = {}

    def read(index: int, overrides: Mapping[str, Any]) -> LayerGroup:
        sizes = [each[index : index + 1] for each in lists] if len(lists) < _MAX_LISTS else index
        key = repr((mixers[index], feed_forwards[index], overrides, sizes))
        if key not in seen:
            seen[key] = _layer(fields.at(index, overrides), mixers[index], feed_forwards[index])
        return seen[key]

    again = {"reuses_weights": True, "layer_norms": 0, "other_matrices": 0}
    again |= {"shares_kv": True} if fields.flag("loop_shares_kv") else {}
    first_pass = [read(index, own[index]) for index in range(count)]
    return first_pass + [read(index, own[index] | again) for index in _repeats(fields, count)]


def _repeats(fields: Fields, count: int) -> list[int]:
    """The layers that run again, once for each further pass."""
    start, end, passes = (whole("loop", each) for each in fields.overrides.get("loop", (0, 0, 1)))
    looped = list(range(count))[start:end]
    check_layers(count + len(looped) * (passes - 1))
    return looped * (passes - 1)


def _own_fields(fields: Fields, count: int) -> list[dict[str, Any]]:
    """For each layer, the fields that hold for it alone."""
    stated = {str(key).lstrip("0"): own for key, own in fields.section("per_layer_config").items()}
    each = [dict(as_section("per_layer_config", stated.get(str(i or "")))) for i in range(count)]
    for own in each[max(count - fields.size("num_kv_shared_layers"), 1) :]:
        own["shares_kv"] = True
    for index, source in enumerate((fields.items("kv_source_layers") or [])[:count]):
        each[index]["shares_kv"] = source != index
    for own, kind in zip(each, fields.items("indexer_types") or (), strict=False):
        own["shares_index"] = kind == "shared"
    return each


def _once(fields: Fields, block: Block) -> Block:
    """The block, without weights where an earlier layer holds them."""
    return Reused((block,)) if fields.flag("reuses_weights") else block


def _mixer(fields: Fields, kind: Mixer) -> Block | None:
    if kind is Mixer.NONE or fields.flag("no_mixer"):
        return None
    if kind is Mixer.RECURRENT:
        return read_recurrent(fields)
    attention = _once(fields, read_attention(fields, kind))
    if kind is Mixer.HYBRID or fields.flag("all_hybrid"):
        return Combined((attention, read_recurrent(fields)))
    return attention


def _norms(fields: Fields, name: str, default: int, more: int = 0) -> Weights:
    count = more + (default if fields.get(name) is None else fields.size(name))
    return vectors(count * fields.need("hidden_size") * (1 + fields.flag("norm_bias")))


def _layer(fields: Fields, mixer_kind: Mixer, feed_forward_kind: FeedForward) -> LayerGroup:
    mixer = _mixer(fields, mixer_kind)
    feed_forward = read_feed_forward(fields, feed_forward_kind)
    feed_forward = feed_forward and _once(fields, feed_forward)
    blocks = (mixer is not None) + (feed_forward is not None)
    more = fields.size("expert_norms") if feed_forward_kind is FeedForward.EXPERTS else 0
    norms = _norms(fields, "layer_norms", blocks, more)
    return LayerGroup(
        1, mixer, feed_forward, (norms, *layer_extras(fields)), fields.flag("parallel_attn")
    )


def assemble(
    fields: Fields, layers: Sequence[LayerGroup], towers: Sequence[Weights]
) -> Architecture:
    """Like layers become one group, in order of first appearance."""
    hidden = fields.need("hidden_size")
    table_width = fields.size("embedding_width", hidden)
    return Architecture(
        hidden=hidden,
        vocab=fields.need("vocab_size"),
        tied=fields.flag("tie_word_embeddings"),
        groups=tuple(replace(layer, count=count) for layer, count in Counter(layers).items()),
        extra=(_norms(fields, "outer_norms", 1), *outer_extras(fields, len(layers)), *towers),
        table_width=None if table_width == hidden else table_width,
        streams=fields.size("hc_mult", 1),
    )
