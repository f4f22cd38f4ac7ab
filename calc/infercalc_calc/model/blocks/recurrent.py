"""Mixers with a state of fixed size. They differ only in their sizes, so one block serves."""

from dataclasses import dataclass

from infercalc_calc.model.blocks.base import Stateless, vectors
from infercalc_calc.model.parts import ANY_SPLIT, Role, State, Weights

STATE_FLOPS = 6
"""For each value of a recurrent state and each token: decay, update and read-out."""


@dataclass(frozen=True)
class Recurrent(Stateless):
    """Projection in, a short convolution, a recurrence, projection out."""

    inputs: int  # outputs of the projections that read the hidden state
    outputs: int  # inputs of the projection that writes it
    conv_values: int = 0  # channels × kernel width: as many weights as cached values
    state_values: int = 0
    state_bytes: int | None = 4  # None: the width of the activations
    inner_params: int = 0  # matrices between the two projections
    small_params: int = 0
    state_heads: int | None = None  # what tensor parallelism must divide
    conv_kernel: int = 4

    def weights(self, hidden: int) -> tuple[Weights, ...]:
        inward = hidden * self.inputs + self.inner_params
        return (
            Weights(Role.MIXER, inward, module="linear_attn.in_proj"),
            Weights(Role.MIXER, self.outputs * hidden, module="linear_attn.out_proj"),
            vectors(self.conv_values + self.small_params),
        )

    @property
    def heads(self) -> tuple[int, int] | None:
        return (self.state_heads, self.state_heads) if self.state_heads else None

    @property
    def states(self) -> tuple[State, ...]:
        split = self.state_heads or ANY_SPLIT
        both = (
            State(self.conv_values, None, split, 2 * self.conv_values),
            State(self.state_values, self.state_bytes, split, STATE_FLOPS * self.state_values),
        )
        return tuple(state for state in both if state.values)

    @property
    def width(self) -> int:
        return self.inputs
