"""LoRA adapters (Hu et al., 2021): the matrices that they adapt, as one rank holds them."""

from collections.abc import Iterator
from typing import NamedTuple

from infercalc_calc.model.architecture import Architecture, Block
from infercalc_calc.model.blocks.attention import Attention, CompressedAttention, LatentAttention
from infercalc_calc.model.blocks.base import Combined, Reused
from infercalc_calc.model.blocks.feed_forward import Dense, Experts
from infercalc_calc.model.blocks.recurrent import Recurrent
from infercalc_calc.model.layout import Layout

DEFAULT_RANK = 16


class Adapters(NamedTuple):
    in_use: int = 0  # over which the requests are spread evenly
    slots: int = 0  # on the device: the most adapters in one step
    rank: int = DEFAULT_RANK


class Adapted(NamedTuple):
    """Matrices that read one input, and so are adapted by one pair of kernels."""

    inputs: float
    outputs: float  # of all of them
    matrices: int = 1
    copies: float = 1  # the experts on this rank
    uses: float = 1  # by one token

    @property
    def sides(self) -> float:
        """An adapter has this many parameters for each unit of its rank."""
        return self.copies * (self.matrices * self.inputs + self.outputs)


def adapted_matrices(architecture: Architecture, layout: Layout) -> list[tuple[int, Adapted]]:
    """Every linear layer of the blocks, with its count. Only the side that tp splits is split."""
    return [
        (layers, adapted)
        for layers, block in architecture.blocks
        for adapted in _adapted(block, architecture.hidden, layout)
    ]


def _adapted(block: Block, hidden: int, layout: Layout) -> Iterator[Adapted]:
    tp = layout.tp
    match block:
        case Reused():
            return
        case Combined(parts=parts):
            for part in parts:
                yield from _adapted(part, hidden, layout)
        case Attention(query_heads=heads, kv_heads=kv_heads):
            cached = kv_heads * (block.head_dim + block.value_dim) / min(tp, kv_heads)
            yield Adapted(hidden, (heads * block.head_dim + block.gate_width) / tp + cached, 3)
            yield Adapted(heads * block.value_dim / tp, hidden)
        case LatentAttention(query_heads=heads):
            down = block.query_rank + block.kv_rank + block.rope_dim
            yield Adapted(hidden, down, 1 + bool(block.query_rank))
            yield Adapted(
                block.query_rank or hidden, heads * (block.nope_dim + block.rope_dim) / tp
            )
            yield Adapted(block.kv_rank, heads * (block.nope_dim + block.value_dim) / tp)
            yield Adapted(heads * block.value_dim / tp, hidden)
        case CompressedAttention():
            yield Adapted(hidden, block.query_rank + block.head_dim, 2)
            yield Adapted(block.query_rank, block.width / tp)
            yield Adapted(block.output_groups * block.output_rank / tp, hidden)
        case Recurrent():
            yield Adapted(hidden, block.inputs / tp)
            yield Adapted(block.outputs / tp, hidden)
        case Dense():
            yield from _feed_forward(hidden, block.intermediate / tp, block.gated)
        case Experts():
            width = block.intermediate * layout.ep / layout.stage_devices
            for each in _feed_forward(block.latent or hidden, width, block.gated):
                yield each._replace(copies=block.experts / layout.ep, uses=block.active / layout.ep)
            if block.shared_intermediate:
                yield from _feed_forward(hidden, block.shared_intermediate / tp, block.gated)


def _feed_forward(hidden: int, width: float, gated: bool) -> tuple[Adapted, Adapted]:
    return Adapted(hidden, (1 + gated) * width, 1 + gated), Adapted(width, hidden)
