"""Feed-forward blocks: dense, and a mixture of experts."""

from dataclasses import dataclass

from infercalc_calc.model.blocks.base import Stateless, vectors
from infercalc_calc.model.parts import Role, Routing, Weights


def _matrices(role: Role, params: int, gated: bool, module: str) -> tuple[Weights, ...]:
    """The two or three matrices of a feed-forward, each of `params`."""
    names = ("gate_proj", "up_proj", "down_proj") if gated else ("up_proj", "down_proj")
    return tuple(Weights(role, params, module=f"{module}.{name}") for name in names if params)


def _biases(hidden: int, width: int, gated: bool) -> int:
    return width * (1 + gated) + hidden


@dataclass(frozen=True)
class Dense(Stateless):
    """Up and down matrices, and a third if `gated`."""

    intermediate: int
    gated: bool = True
    bias: bool = False

    def weights(self, hidden: int) -> tuple[Weights, ...]:
        return (
            *_matrices(Role.DENSE, hidden * self.intermediate, self.gated, "mlp"),
            vectors(_biases(hidden, self.intermediate, self.gated) * self.bias),
        )

    @property
    def width(self) -> int:
        return self.intermediate


@dataclass(frozen=True)
class Experts(Stateless):
    """Routed experts, and shared ones that every token passes through."""

    experts: int
    active: int
    intermediate: int
    shared_intermediate: int = 0  # all shared experts together
    gated: bool = True
    bias: bool = False
    small_params: int = 0  # router biases, the shared experts' gate
    latent: int = 0  # where set, routed experts work in a space this wide

    def weights(self, hidden: int) -> tuple[Weights, ...]:
        routed = self.experts * (self.latent or hidden) * self.intermediate
        shared = hidden * self.shared_intermediate
        biases = self.experts * _biases(hidden, self.intermediate, self.gated) * self.bias
        return (
            *_matrices(Role.EXPERTS, routed, self.gated, "mlp.experts.0"),
            *_matrices(Role.SHARED, shared, self.gated, "mlp.shared_experts"),
            Weights(Role.SHARED, 2 * hidden * self.latent, 1, "mlp.fc1_latent_proj"),
            Weights(Role.ROUTER, hidden * self.experts, 1),
            vectors(biases + self.small_params),
        )

    @property
    def routing(self) -> Routing:
        return Routing(self.experts, self.active, self.intermediate)

    @property
    def width(self) -> int:
        return self.active * self.intermediate + self.shared_intermediate
