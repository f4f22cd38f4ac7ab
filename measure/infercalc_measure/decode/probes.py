"""What the device can really do: memory bandwidth, FLOP/s by precision, and all-reduce.

Each figure is the best of several tries, since a disturbance can only slow one down.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.distributed as dist

from infercalc_measure.decode import ranks
from infercalc_measure.decode.device import DTYPES, Device

BUFFER_BYTES = 2**31  # well past the last-level cache of any CPU socket or GPU
MESSAGE_BYTES = 2**26  # long enough that an all-reduce's latency no longer counts
LONG_ENOUGH_S = 0.03  # a try this long drowns the cost of launching and synchronising
LARGEST_MATRIX = 8192
TRIES = 3


@dataclass(frozen=True)
class AllReduce:
    latency: float  # seconds, for a small message
    bandwidth: float  # bytes a second through each rank's link (NCCL's "bus bandwidth")


def bandwidth(device: Device) -> float:
    """Bytes a second, by the fastest of three ways to stream a large buffer."""
    rows = min(BUFFER_BYTES, device.free_bytes() // 4) // (2 * 4096 * 4)
    buffer = torch.ones(2, rows, 4096, device=device.handle)
    matrix, vector = buffer.view(-1, 4096), torch.ones(4096, device=device.handle)
    kernels: list[Callable[[], object]] = [
        buffer.sum,
        lambda: torch.mv(matrix, vector),
        lambda: buffer[0].copy_(buffer[1]),  # reads one half and writes the other
    ]
    return buffer.nbytes / min(_best_seconds(kernel, device) for kernel in kernels)


def flops(device: Device) -> dict[str, float]:
    """FLOP/s of a large square matrix product, by precision.

    A format that the chip lacks is left out: it either fails or, emulated, is no faster than fp32.
    """
    rates = {}
    for precision in (*DTYPES, "int8", "fp8"):
        if precision == "fp8" and device.kind != "cuda":
            continue
        try:
            rates[precision] = _matmul_rate(precision, device)
        except (RuntimeError, TypeError):
            if precision == "fp32":
                raise
    # Apple runs 16 bits as fast as 32.
    floor = rates["fp32"] * (0.8 if device.kind == "mps" else 1.2)
    return {name: rate for name, rate in rates.items() if name == "fp32" or rate >= floor}


def all_reduce(device: Device) -> AllReduce:
    """A ring all-reduce moves 2(n − 1)/n of the message through each of n ranks' links."""
    size = ranks.world_size()

    def seconds(message_bytes: int, calls: int) -> float:
        message = torch.zeros(message_bytes // 4, device=device.handle)
        reduce = partial(dist.all_reduce, message)
        _seconds(reduce, device, calls)
        if device.kind == "cuda":  # launching a small all-reduce takes longer than running it
            return min(device.queued_seconds(reduce, calls, ranks.line_up) for _ in range(TRIES))
        return min(_seconds(reduce, device, calls) for _ in range(TRIES))

    latency = seconds(1024, calls=50)
    moved = 2 * (size - 1) / size * MESSAGE_BYTES
    return AllReduce(latency, moved / seconds(MESSAGE_BYTES, calls=2))


def _matmul_rate(precision: str, device: Device) -> float:
    """Double the matrices until one product takes long enough to show the peak."""
    size, best = 256, 0.0
    while True:
        seconds = _best_seconds(_matmul(precision, size, device), device)
        best = max(best, 2 * size**3 / seconds)
        if seconds > LONG_ENOUGH_S or size >= LARGEST_MATRIX:
            return best
        size *= 2


def _matmul(precision: str, size: int, device: Device) -> Callable[[], object]:
    """Operands are random: a GPU multiplies zeros at a higher clock than real numbers."""
    left, right = torch.randn(2, size, size, device=device.handle)
    if precision == "int8":
        left, right = (left * 30).to(torch.int8), (right * 30).to(torch.int8)
        return lambda: torch._int_mm(left, right.t())
    if precision == "fp8":
        fp8 = torch.float8_e4m3fnuz if _is_mi300(device) else torch.float8_e4m3fn
        left, right = left.to(fp8), right.to(fp8)
        one = torch.ones((), device=device.handle)
        return lambda: torch._scaled_mm(left, right.t(), one, one, out_dtype=torch.bfloat16)
    left, right = left.to(DTYPES[precision]), right.to(DTYPES[precision])
    return lambda: torch.nn.functional.linear(left, right)


def _is_mi300(device: Device) -> bool:
    """That family has an 8-bit float of its own."""
    return "gfx94" in getattr(torch.cuda.get_device_properties(device.handle), "gcnArchName", "")


def _best_seconds(kernel: Callable[[], object], device: Device) -> float:
    kernel()
    calls = max(1, min(100, int(LONG_ENOUGH_S / _seconds(kernel, device, 1))))
    return min(_seconds(kernel, device, calls) for _ in range(TRIES))


def _seconds(kernel: Callable[[], object], device: Device, calls: int) -> float:
    """The mean time of `calls` calls made back to back."""
    device.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        kernel()
    device.synchronize()
    return (time.perf_counter() - start) / calls
