"""One point of a sweep on one model, from warm-up to the fields of a measurement."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch._dynamo.utils import counters

from measure.decode import steps, timing
from measure.decode.device import Device
from measure.decode.settings import Point
from measure.decode.timing import Lap
from measure.decode.watch import Watch, uneven
from measure.measurement import spread

CHECKED_STEPS = 6
REPLAYED_STEPS = 16


class PointError(Exception):
    """This point has no result, though others may."""


@dataclass(frozen=True)
class Timed:
    fields: dict[str, Any]
    notes: list[str]


@torch.no_grad()
def time_point(model: Any, point: Point, repeats: int, device: Device) -> Timed:
    """Warm up with a whole generation, so that no shape is new when the timing starts."""
    prompt = _prompt(model, point, device)
    skips = counters["inductor"]["cudagraph_skips"]
    path, fields = _checked_path(model, point, prompt)
    for _ in range(2 if point.graphs else 1):  # a CUDA graph is recorded on its second run
        timing.generate(path, prompt, point.output_tokens, device)
    with Watch(device) as watch:
        runs = [timing.generate(path, prompt, point.output_tokens, device) for _ in range(repeats)]
    fields |= _times(runs) | watch.gpu_fields()
    fields["memory_allocated_bytes"] = _allocated_bytes(path, device)
    fields["memory_reserved_bytes"] = device.reserved_bytes()
    fields["memory_peak_bytes"] = watch.peak_bytes
    walls = [[lap.wall for lap in run[1:] or run] for run in runs]
    notes = [f"noisy: {reason}" for reason in (watch.contention, uneven(walls)) if reason]
    fields["noisy"] = bool(notes)
    if counters["inductor"]["cudagraph_skips"] > skips:
        notes.append("part of the step could not be captured in a CUDA graph")
    elif point.graphs and device.kind == "cuda" and point.output_tokens > 1:
        replays = min(REPLAYED_STEPS, point.output_tokens - 1)
        fields["kernel_ms"] = timing.replay_seconds(path, prompt, replays, device) * 1e3
    return Timed(fields, notes)


@torch.no_grad()
def profile_point(model: Any, point: Point, device: Device, trace: Path | None) -> float | None:
    """Run the point again under the profiler, and return a step's kernel time in milliseconds."""
    prompt = _prompt(model, point, device)
    path = steps.Compiled(model, point.context) if point.graphs else steps.Eager(model)
    timing.generate(path, prompt, min(4, point.output_tokens), device)
    seconds = timing.profiled_seconds(path, prompt, point.output_tokens, device, trace)
    return seconds and seconds * 1e3


def extrapolated(shallow: Timed, deep: Timed, depths: tuple[int, int], layers: int) -> Timed:
    """A time is a fixed part plus a part for each layer. Medians are used, as errors multiply."""
    fields: dict[str, Any] = {"extrapolated": True, "stat": "median"}
    for name, source in (("ttft_ms", "ttft_p50_ms"), ("tpot_ms", "tpot_p50_ms")):
        if source in deep.fields:
            if deep.fields[source] <= shallow.fields[source]:
                raise PointError(f"{depths[1]} layers ran no slower than {depths[0]}: try again")
            per_layer = (deep.fields[source] - shallow.fields[source]) / (depths[1] - depths[0])
            fields[name] = deep.fields[source] + per_layer * (layers - depths[1])
    fields["noisy"] = shallow.fields["noisy"] or deep.fields["noisy"]
    fields["logit_error"] = deep.fields.get("logit_error")
    label = f"extrapolated from {depths[0]} and {depths[1]} of {layers} layers"
    return Timed(fields, [label, *(deep.notes or shallow.notes)])


def _prompt(model: Any, point: Point, device: Device) -> torch.Tensor:
    """Random tokens, the same on every rank. Sequences differ, so they reach different experts."""
    vocabulary = model.config.get_text_config().vocab_size
    shape, seeded = (point.concurrency, point.input_tokens), torch.Generator().manual_seed(0)
    return torch.randint(vocabulary, shape, generator=seeded).to(device.handle)


def _checked_path(
    model: Any, point: Point, prompt: torch.Tensor
) -> tuple[steps.Eager, dict[str, Any]]:
    """The compiled path is timed only if it computes what the eager one does."""
    if not point.graphs:
        return steps.Eager(model), {}
    checked = min(CHECKED_STEPS, point.output_tokens - 1)
    expected = steps.forced_logits(steps.Eager(model), prompt, checked)
    path = steps.Compiled(model, point.context)
    error = steps.logit_error(steps.forced_logits(path, prompt, checked), expected)
    if not error <= steps.TOLERANCE[model.dtype]:
        raise PointError(f"the compiled path's logits differ from the eager ones by {error:.1%}")
    return path, {"logit_error": error}


def _times(runs: list[list[Lap]]) -> dict[str, Any]:
    laps = {"ttft": [run[0] for run in runs], "tpot": [lap for run in runs for lap in run[1:]]}
    fields: dict[str, Any] = {"stat": "mean"}
    for metric, taken in laps.items():
        fields |= spread(metric, [lap.wall for lap in taken])
        if events := [lap.event for lap in taken if lap.event is not None]:
            fields[f"{metric}_event_ms"] = fmean(events) * 1e3
    return fields


def _allocated_bytes(path: steps.Eager, device: Device) -> int:
    """The CPU's allocator keeps no count, so there the weights and the cache are added up."""
    if device.kind == "cuda":
        return torch.cuda.memory_allocated(device.handle)
    if device.kind == "mps":
        return torch.mps.current_allocated_memory()
    held = [*path.model.parameters(), *path.model.buffers(), *_cache_tensors(path.cache)]
    return sum((each.to_local() if hasattr(each, "to_local") else each).nbytes for each in held)


def _cache_tensors(cache: Any) -> Iterator[torch.Tensor]:
    for layer in getattr(cache, "layers", ()):
        for value in vars(layer).values():
            values = value.values() if isinstance(value, dict) else [value]
            yield from (each for each in values if isinstance(each, torch.Tensor))
