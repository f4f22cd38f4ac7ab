"""What blocks share."""

from dataclasses import dataclass

from calc.model.architecture import Block
from calc.model.parts import Cache, Role, Routing, State, Weights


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
