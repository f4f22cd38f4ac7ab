"""Weights outside the blocks that some families add: tables, and wider residual streams."""

from collections.abc import Iterator

from infercalc_calc.model.blocks.base import vectors
from infercalc_calc.model.config.fields import Fields
from infercalc_calc.model.parts import Role, Weights


def layer_extras(fields: Fields) -> Iterator[Weights]:
    """In each layer."""
    hidden = fields.need("hidden_size")
    if params := fields.size("other_matrices"):
        yield Weights(Role.MIXER, params)
    if streams := fields.size("hc_mult"):  # hyper-connections, before each of two blocks
        mixes = (2 + streams) * streams
        yield vectors(2 * (mixes * streams * hidden + mixes + 3))
    if per_layer := fields.size("hidden_size_per_layer_input"):
        yield Weights(Role.DENSE, 2 * hidden * per_layer, 1, "per_layer_projection")
        yield vectors(hidden)
    if rank := fields.size("laurel_rank"):
        yield Weights(Role.DENSE, 2 * hidden * rank, 1, "laurel")
        yield vectors(hidden)
    if streams := fields.size("altup_num_inputs"):
        yield vectors(hidden * (2 + streams) + streams**2 + streams**3)


def outer_extras(fields: Fields, layers: int) -> Iterator[Weights]:
    """Once in the model."""
    hidden = fields.need("hidden_size")
    if fields.flag("learned_positions"):
        rows = fields.need("max_position_embeddings") + fields.size("spare_positions")
        yield Weights(Role.EMBEDDING, rows * hidden, 1)
    if (width := fields.size("embedding_width", hidden)) != hidden:
        yield Weights(Role.DENSE, 2 * width * hidden, 1)
    if params := fields.size("outer_matrices"):
        yield Weights(Role.DENSE, params, 1)
    if params := fields.size("outer_tables"):
        yield Weights(Role.EMBEDDING, params)
    if fields.flag("head_transform"):
        yield Weights(Role.DENSE, hidden * (hidden + 3), 1)
    if fields.flag("lm_head_bias"):
        yield vectors(fields.need("vocab_size"))
    if streams := fields.size("hc_mult"):
        yield vectors(streams * streams * hidden + streams + 1)
    if per_layer := fields.size("hidden_size_per_layer_input"):
        rows = fields.size("vocab_size_per_layer_input") or fields.need("vocab_size")
        yield Weights(Role.EMBEDDING, rows * layers * per_layer)
        yield Weights(Role.DENSE, hidden * layers * per_layer)
        yield vectors(per_layer)
    if streams := fields.size("altup_num_inputs"):
        yield Weights(Role.DENSE, 2 * (streams - 1) * hidden * hidden)
