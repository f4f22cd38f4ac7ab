"""One point of a sweep on one model, from warm-up to the fields of a measurement."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch._dynamo.utils import counters

from infercalc_measure.decode import logits, steps, timing, weights
from infercalc_measure.decode.device import Device
from infercalc_measure.decode.settings import Point
from infercalc_measure.decode.timing import Lap
from infercalc_measure.decode.watch import Watch, uneven
from infercalc_measure.measurement import spread

CHECKED_STEPS = 6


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
    splits = _graph_splits()
    decoder = steps.open_decoder(model, point.context, point.graphs)
    fields = _checked_logits(decoder, point, prompt)
    for _ in range(2 if point.graphs else 1):  # a CUDA graph is recorded on its second run
        timing.generate(decoder, prompt, point.output_tokens, device)
    with Watch(device) as watch:
        runs = [
            timing.generate(decoder, prompt, point.output_tokens, device) for _ in range(repeats)
        ]
    fields |= _times(runs) | watch.gpu_fields()
    fields["memory_allocated_bytes"] = _allocated_bytes(decoder, device)
    fields["memory_reserved_bytes"] = device.reserved_bytes()
    fields["memory_peak_bytes"] = watch.peak_bytes
    walls = [[lap.wall for lap in run[1:] or run] for run in runs]
    notes = [f"noisy: {reason}" for reason in (watch.contention, uneven(walls)) if reason]
    fields["noisy"] = bool(notes)
    if _graph_splits() > splits:
        notes.append("the step could not be captured as one graph")
    elif point.graphs and device.kind == "cuda" and point.output_tokens > 1:
        fields["kernel_ms"] = (
            timing.replay_seconds(decoder, prompt, point.output_tokens, device) * 1e3
        )
    return Timed(fields, notes)


@torch.no_grad()
def profile_point(model: Any, point: Point, device: Device, trace: Path | None) -> float | None:
    """Run the point again under the profiler, and return a step's kernel time in milliseconds."""
    prompt = _prompt(model, point, device)
    decoder = steps.open_decoder(model, point.context, point.graphs)
    timing.generate(decoder, prompt, min(4, point.output_tokens), device)
    seconds = timing.profiled_seconds(decoder, prompt, point.output_tokens, device, trace)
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


def _checked_logits(decoder: steps.Decoder, point: Point, prompt: torch.Tensor) -> dict[str, Any]:
    """A decoder is timed only if it computes what transformers does."""
    if point.output_tokens == 1:
        return {}
    found = logits.agreement(decoder, prompt, min(CHECKED_STEPS, point.output_tokens - 1))
    if not found.median_token <= found.allowed:
        raise PointError(
            f"the step's logits differ from transformers' own by {found.median_token:.1%}, "
            f"where rounding explains {found.allowed:.1%}"
        )
    return {"logit_error": found.overall}


def _graph_splits() -> int:
    """How often so far torch has broken a step in tracing, or left work out of a CUDA graph."""
    inductor = counters["inductor"]
    uncaptured = inductor["cudagraph_skips"] + inductor["cudagraph_partitions"]
    return int(counters["graph_break"].total() + uncaptured)


def _times(runs: list[list[Lap]]) -> dict[str, Any]:
    laps = {"ttft": [run[0] for run in runs], "tpot": [lap for run in runs for lap in run[1:]]}
    fields: dict[str, Any] = {"stat": "mean"}
    for metric, taken in laps.items():
        fields |= spread(metric, [lap.wall for lap in taken])
        if events := [lap.event for lap in taken if lap.event is not None]:
            fields[f"{metric}_event_ms"] = fmean(events) * 1e3
    return fields


def _allocated_bytes(decoder: steps.Decoder, device: Device) -> int:
    """The CPU's allocator keeps no count, so there the weights and the cache are added up."""
    if device.kind == "cuda":
        return torch.cuda.memory_allocated(device.handle)
    if device.kind == "mps":
        return torch.mps.current_allocated_memory()
    held = [*decoder.model.parameters(), *decoder.model.buffers(), *_cache_tensors(decoder.cache)]
    return sum(weights.local(each).nbytes for each in held)


def _cache_tensors(cache: Any) -> Iterator[torch.Tensor]:
    for layer in getattr(cache, "layers", ()):
        for value in vars(layer).values():
            values = value.values() if isinstance(value, dict) else [value]
            yield from (each for each in values if isinstance(each, torch.Tensor))
