"""A decoder as groups of like layers. Nothing downstream of this knows a model's name."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from infercalc_calc.model.parts import Cache, Role, Routing, State, Weights


class Block(Protocol):
    """A mixer or a feed-forward. Each kind knows its own parameters, cache and work."""

    def weights(self, hidden: int) -> tuple[Weights, ...]: ...

    @property
    def heads(self) -> tuple[int, int] | None:
        """(query heads, KV heads) that tensor parallelism must divide; None if it has none."""

    @property
    def caches(self) -> tuple[Cache, ...]: ...

    @property
    def states(self) -> tuple[State, ...]: ...

    @property
    def routing(self) -> Routing | None: ...

    @property
    def width(self) -> int:
        """The widest activation of one token inside the block, in values."""


@dataclass(frozen=True)
class LayerGroup:
    """`count` layers of one shape. Hybrids have layers with only a mixer or only a feed-forward."""

    count: int
    mixer: Block | None
    feed_forward: Block | None
    extra: tuple[Weights, ...] = ()  # per layer, outside the blocks: norms and the like
    parallel: bool = False  # both blocks read one input, so their outputs share an all-reduce

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(block for block in (self.mixer, self.feed_forward) if block is not None)


@dataclass(frozen=True)
class Architecture:
    """Frozen and hashable: two models of one shape are equal."""

    hidden: int
    vocab: int
    tied: bool
    groups: tuple[LayerGroup, ...]
    extra: tuple[Weights, ...] = ()  # outside the layers: final norm, positions, vision tower
    table_width: int | None = None  # of the embedding and the head, where it is not `hidden`
    streams: int = 1  # residual streams side by side, under hyper-connections

    @property
    def layers(self) -> int:
        return sum(group.count for group in self.groups)

    @cached_property
    def weights(self) -> tuple[Weights, ...]:
        """Every parameter, once."""
        table = self.vocab * (self.table_width or self.hidden)
        found = [Weights(Role.HEAD, table), *self.extra]
        if not self.tied:
            found.append(Weights(Role.EMBEDDING, table))
        for group in self.groups:
            inside = [part for block in group.blocks for part in block.weights(self.hidden)]
            found += [
                Weights(part.role, part.params * group.count, part.max_split)
                for part in (*inside, *group.extra)
            ]
        return tuple(part for part in found if part.params)

    @cached_property
    def blocks(self) -> tuple[tuple[int, Block], ...]:
        """Each block, with the number of layers that have it."""
        return tuple((group.count, block) for group in self.groups for block in group.blocks)

    @cached_property
    def routing(self) -> Routing | None:
        return next((block.routing for _, block in self.blocks if block.routing), None)

    def params(self, *roles: Role) -> int:
        """Parameters with these roles; with none named, all."""
        return sum(part.params for part in self.weights if not roles or part.role in roles)
