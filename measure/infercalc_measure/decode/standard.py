"""The standard sweep, which makes runs on different machines comparable.

It builds a preset with random weights, so it needs no network.
"""

from infercalc_measure.decode.device import Device
from infercalc_measure.decode.settings import Point

BUDGET_S = 240
"""No point starts later than this. The compiled ones, a minute or so each, come last."""

_LARGE_BYTES = 38 * 2**30
_GPU_POINTS = [
    *(Point(batch, prompt, 64, graphs=False) for prompt in (128, 1024) for batch in (1, 8, 32)),
    Point(1, 128, 64, graphs=True),
    Point(8, 1024, 64, graphs=True),
    Point(32, 128, 64, graphs=True),
]
_CPU_POINTS = [
    *(Point(batch, prompt, 8, graphs=False) for prompt in (16, 64) for batch in (1, 4)),
    Point(1, 16, 8, graphs=True),
]


def model_for(device: Device) -> str:
    if device.kind != "cuda":
        return "HuggingFaceTB/SmolLM2-135M-Instruct"
    large = device.total_bytes() >= _LARGE_BYTES
    return "meta-llama/Llama-3.1-8B-Instruct" if large else "meta-llama/Llama-3.2-1B-Instruct"


def points_for(device: Device) -> list[Point]:
    return _GPU_POINTS if device.kind == "cuda" else _CPU_POINTS
