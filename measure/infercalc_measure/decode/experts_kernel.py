"""The GPU kernel of `experts.grouped_linear`. Triton comes with torch's builds for Linux GPUs."""

import triton
import triton.language as tl
from torch import Tensor

_OUTPUTS_A_PROGRAM = 32  # few, so that the two experts of a lone token still fill a large GPU
_INPUT_BYTES_A_TILE = 256
_FEWEST_ROWS, _MOST_ROWS = 16, 64


def launch(rows: Tensor, weights: Tensor, order: Tensor, starts: Tensor, output: Tensor) -> None:
    """A tile has room for twice an expert's mean rows, so that most experts take one pass."""
    experts, outputs, inputs = weights.shape
    tile_rows = triton.next_power_of_2(triton.cdiv(2 * len(rows), experts))
    _multiply[triton.cdiv(outputs, _OUTPUTS_A_PROGRAM), experts](
        rows,
        weights,
        order,
        starts,
        output,
        *weights.stride(),
        OUTPUTS=outputs,
        INPUTS=inputs,
        TILE_ROWS=min(max(tile_rows, _FEWEST_ROWS), _MOST_ROWS),
        TILE_OUTPUTS=_OUTPUTS_A_PROGRAM,
        TILE_INPUTS=_INPUT_BYTES_A_TILE // weights.itemsize,
    )


@triton.jit  # type: ignore[untyped-decorator]
def _multiply(
    rows: tl.tensor,
    weights: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    output: tl.tensor,
    expert_stride: tl.tensor,
    output_stride: tl.tensor,
    input_stride: tl.tensor,
    OUTPUTS: tl.constexpr,
    INPUTS: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_OUTPUTS: tl.constexpr,
    TILE_INPUTS: tl.constexpr,
) -> None:
    """One program makes some outputs of one expert. If no row chose it, it reads no weight."""
    expert = tl.program_id(1).to(tl.int64)
    outputs = tl.program_id(0) * TILE_OUTPUTS + tl.arange(0, TILE_OUTPUTS)[None, :]
    own_weights = weights + expert * expert_stride + outputs * output_stride
    end = tl.load(starts + expert + 1)
    for first in range(tl.load(starts + expert), end, TILE_ROWS):
        places = first + tl.arange(0, TILE_ROWS)[:, None]
        row = tl.load(order + places, mask=places < end, other=0)
        total = tl.zeros((TILE_ROWS, TILE_OUTPUTS), dtype=tl.float32)
        for offset in range(0, INPUTS, TILE_INPUTS):
            inputs = offset + tl.arange(0, TILE_INPUTS)
            across, down = inputs[None, :], inputs[:, None]
            left = tl.load(rows + row * INPUTS + across, (places < end) & (across < INPUTS), 0.0)
            right = tl.load(
                own_weights + down * input_stride, (down < INPUTS) & (outputs < OUTPUTS), 0.0
            )
            total = tl.dot(left, right, total, input_precision="ieee")
        tl.store(output + row * OUTPUTS + outputs, total, (places < end) & (outputs < OUTPUTS))
