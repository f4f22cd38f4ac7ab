"""What blocks share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from infercalc_calc.model.architecture import Architecture, Block
from infercalc_calc.model.parts import Cache, Role, Routing, State, Weights


def vectors(params: int) -> Weights:
    """Norms, biases and the like, of which every rank holds a copy."""
    return Weights(Role.VECTORS, int(params), 1)


class Stateless:
    """A block with no heads, cache, state or experts. Each kind overrides what it has."""

    @property
    def heads(self) -> tuple[int, int] | None:
        return None

    @property
    def caches(self) -> tuple[Cache, ...]:
        return ()

    @property
    def states(self) -> tuple[State, ...]:
        return ()

    @property
    def routing(self) -> Routing | None:
        return None


@dataclass(frozen=True)
class Combined:
    """Several blocks in the place of one, such as attention beside a Mamba mixer."""

    parts: tuple[Block, ...]

    def weights(self, hidden: int) -> tuple[Weights, ...]:
        return tuple(weights for part in self.parts for weights in part.weights(hidden))

    @property
    def heads(self) -> tuple[int, int] | None:
        return next((part.heads for part in self.parts if part.heads), None)

    @property
    def caches(self) -> tuple[Cache, ...]:
        return tuple(cache for part in self.parts for cache in part.caches)

    @property
    def states(self) -> tuple[State, ...]:
        return tuple(state for part in self.parts for state in part.states)

    @property
    def routing(self) -> Routing | None:
        return next((part.routing for part in self.parts if part.routing), None)

    @property
    def width(self) -> int:
        return max(part.width for part in self.parts)


@dataclass(frozen=True)
class Reused(Combined):
    """Blocks run with the weights of an earlier layer, and with caches of their own."""

    def weights(self, hidden: int) -> tuple[Weights, ...]:
        return ()


def as_run(block: Block) -> Block:
    """The block whose kernels run, whether its weights are its own or reused."""
    return block.parts[0] if isinstance(block, Reused) and len(block.parts) == 1 else block


def reread_weights(architecture: Architecture) -> Iterator[Weights]:
    """What a token passes through again: weights that take time once more, but no more memory."""
    for layers, block in architecture.blocks:
        for part in _reread(block, architecture.hidden):
            yield replace(part, params=part.params * layers)


def _reread(block: Block, hidden: int) -> Iterator[Weights]:
    for part in block.parts if isinstance(block, Combined) else ():
        yield from part.weights(hidden) if isinstance(block, Reused) else _reread(part, hidden)
