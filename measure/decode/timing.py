"""The timed loop, and the two ways to learn how long the device itself worked."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from measure.decode.device import Device
from measure.decode.steps import Eager, sample

PROFILED_STEPS = 8


@dataclass(frozen=True)
class Lap:
    """Seconds of one prefill or one step."""

    wall: float  # on the host's clock, until the device has finished
    event: float | None  # between two CUDA events; it includes the gaps between launches


def generate(path: Eager, prompt: torch.Tensor, output_tokens: int, device: Device) -> list[Lap]:
    """A lap for each token: the prefill, then the steps.

    A lap has one synchronisation, at its end, where a server would read the token to stream it.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        tokens, lap = _timed(path.prefill, prompt, device)
        laps = [lap]
        for _ in range(output_tokens - 1):
            tokens, lap = _timed(path.step, tokens, device)
            laps.append(lap)
    finally:
        if collecting:
            gc.enable()
    return laps


def replay_seconds(path: Eager, prompt: torch.Tensor, steps: int, device: Device) -> float:
    """A step's time on a GPU when its graph is replayed back to back, with the host ahead.

    A queue of matrix products keeps the GPU busy while the host enqueues the replays.
    """
    tokens = sample(path.prefill(prompt))
    ballast = torch.ones(4096, 4096, device=device.handle)
    start, end = _event(), _event()
    for _ in range(20):
        torch.mm(ballast, ballast)
    start.record()
    for _ in range(steps):
        tokens = sample(path.step(tokens))
    end.record()
    device.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / steps


def profiled_seconds(
    path: Eager, prompt: torch.Tensor, output_tokens: int, device: Device, trace: Path | None
) -> float | None:
    """A step's kernels on a GPU, summed, at the middle of the output. Writes a trace if asked."""
    steps = min(PROFILED_STEPS, output_tokens - 1)
    tokens = sample(path.prefill(prompt))
    for _ in range((output_tokens - 1 - steps) // 2):
        tokens = sample(path.step(tokens))
    device.synchronize()
    on_gpu = [ProfilerActivity.CUDA] if device.kind == "cuda" else []
    with profile(activities=[ProfilerActivity.CPU, *on_gpu]) as profiler:
        for _ in range(steps):
            tokens = sample(path.step(tokens))
            device.synchronize()
    if trace:
        profiler.export_chrome_trace(str(trace))
    microseconds = sum(
        event.time_range.elapsed_us()
        for event in profiler.events() or ()
        if event.device_type.name == "CUDA" and not event.is_user_annotation
    )
    return float(microseconds) / 1e6 / steps if microseconds else None


def _timed(
    forward: Callable[[torch.Tensor], torch.Tensor], tokens: torch.Tensor, device: Device
) -> tuple[torch.Tensor, Lap]:
    events = (_event(), _event()) if device.kind == "cuda" else None
    device.synchronize()
    start = time.perf_counter()
    if events:
        events[0].record()
    tokens = sample(forward(tokens))
    if events:
        events[1].record()
    device.synchronize()
    wall = time.perf_counter() - start
    return tokens, Lap(wall, events[0].elapsed_time(events[1]) / 1e3 if events else None)


def _event() -> torch.cuda.Event:
    return torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
