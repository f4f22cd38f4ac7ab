"""The timed loop, and the two ways to learn how long the device itself worked."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch.profiler import ProfilerActivity, profile

from infercalc_measure.decode import ranks
from infercalc_measure.decode.device import Device, cuda_event
from infercalc_measure.decode.steps import Decoder, sample

SAMPLED_STEPS = 8


class Kernel(NamedTuple):
    name: str
    seconds: float

    @property
    def is_collective(self) -> bool:
        return self.name.casefold().startswith(("nccl", "rccl"))


@dataclass(frozen=True)
class Lap:
    """Seconds of one prefill or one step."""

    wall: float  # on the host's clock, until the device has finished
    event: float | None  # between two CUDA events; it includes the gaps between launches


def generate(
    decoder: Decoder, prompt: torch.Tensor, output_tokens: int, device: Device
) -> list[Lap]:
    """A lap for each token: the prefill, then the steps.

    A lap has one synchronisation, at its end, where a server would read the token to stream it.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        tokens, lap = _timed(decoder.prefill, prompt, device)
        laps = [lap]
        for _ in range(output_tokens - 1):
            tokens, lap = _timed(decoder.step, tokens, device)
            laps.append(lap)
    finally:
        if collecting:
            gc.enable()
    return laps


def replay_seconds(
    decoder: Decoder, prompt: torch.Tensor, output_tokens: int, device: Device
) -> float:
    """A step's time on a GPU when its graph is replayed back to back, in mid-output."""
    tokens, steps = _to_mid_output(decoder, prompt, output_tokens)

    def step() -> None:
        tokens.copy_(sample(decoder.step(tokens)))

    return device.queued_seconds(step, steps, line_up=ranks.line_up)


def profiled_seconds(
    decoder: Decoder, prompt: torch.Tensor, output_tokens: int, device: Device, trace: Path | None
) -> float | None:
    """A step's kernels on a GPU, summed, in mid-output. Writes a trace if asked."""
    tokens, steps = _to_mid_output(decoder, prompt, output_tokens)
    device.synchronize()
    on_gpu = [ProfilerActivity.CUDA] if device.kind == "cuda" else []
    with profile(activities=[ProfilerActivity.CPU, *on_gpu]) as profiler:
        for _ in range(steps):
            tokens = sample(decoder.step(tokens))
            device.synchronize()
    if trace:
        profiler.export_chrome_trace(str(trace))
    kernels = [
        Kernel(event.name, event.time_range.elapsed_us() / 1e6)
        for event in sorted(profiler.events() or (), key=lambda event: event.time_range.start)
        if event.device_type.name == "CUDA" and not event.is_user_annotation
    ]
    return working_seconds(ranks.gathered(kernels)) / steps or None


def working_seconds(by_rank: list[list[Kernel]]) -> float:
    """The first rank's kernels, less its waits for the other ranks.

    A collective's kernel runs until the last rank has joined it, so only the shortest of its times
    on all the ranks is work.
    """
    collectives = ([each.seconds for each in kernels if each.is_collective] for kernels in by_rank)
    alone = sum(each.seconds for each in by_rank[0] if not each.is_collective)
    return alone + sum(min(times) for times in zip(*collectives, strict=False))


def _to_mid_output(
    decoder: Decoder, prompt: torch.Tensor, output_tokens: int
) -> tuple[torch.Tensor, int]:
    """The next tokens and a number of steps, over which the cache has its mean length."""
    steps = min(SAMPLED_STEPS, output_tokens - 1)
    tokens = sample(decoder.prefill(prompt))
    for _ in range((output_tokens - 1 - steps) // 2):
        tokens = sample(decoder.step(tokens))
    return tokens, steps


def _timed(
    forward: Callable[[torch.Tensor], torch.Tensor], tokens: torch.Tensor, device: Device
) -> tuple[torch.Tensor, Lap]:
    events = (cuda_event(), cuda_event()) if device.kind == "cuda" else None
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
