"""The model under test: what it is, whether a point fits, and its weights once they are needed."""

import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from infercalc_calc.model.load import load_model
from infercalc_calc.model.sizes import params_text
from infercalc_intake.errors import InputError
from infercalc_measure.decode import ranks, weights
from infercalc_measure.decode.device import Device
from infercalc_measure.decode.identity import Identity
from infercalc_measure.decode.point import PointError
from infercalc_measure.decode.settings import Point, Sweep
from infercalc_measure.decode.steps import decodes_in_place
from infercalc_measure.stated import lasting_name

MemoryNeeded = Callable[..., float]
"""Predicted bytes on one device, given the setup and the load under a measurement's names."""

SIZE_MISMATCH = 0.02


class Subject:
    """Holds one model, or under `extrapolate` two shallow ones."""

    def __init__(
        self,
        sweep: Sweep,
        points: Sequence[Point],
        device: Device,
        identity: Identity,
        needed: MemoryNeeded,
    ) -> None:
        source = weights.checkpoint(sweep.model)
        self.name = lasting_name(sweep.model)
        self.dtype = sweep.weight_dtype or _fast_dtype(device, identity)
        self.checkpoint = None if sweep.random_weights or sweep.extrapolate else source
        self.config = weights.text_config(self.name)
        self._device, self._hardware, self._needed = device, identity.catalog.id, needed
        sharers = ranks.world_size() if device.kind == "cpu" else 1
        self._free = min(ranks.gathered(device.free_bytes())) / sharers
        self.depths = self._deepest_pair(points) if sweep.extrapolate else None

    @cached_property
    def models(self) -> list[Any]:
        if self.checkpoint:
            return [weights.real_model(self.checkpoint, self.dtype, self._device)]
        configs = [weights.reduced(self.config, n) for n in self.depths or ()] or [self.config]
        return [weights.random_model(config, self.dtype, self._device) for config in configs]

    def fields(self) -> dict[str, Any]:
        """What every measurement of this subject records of it."""
        setup = {"model": self.name, "hardware": self._hardware, "engine": "transformers"}
        precision = {"weight_dtype": self.dtype, "kv_dtype": self.dtype}
        return setup | precision | {"tp": ranks.world_size(), "load": "static"}

    def notes(self) -> list[str]:
        return self._extra_reads() + self._size_mismatch()

    def _extra_reads(self) -> list[str]:
        """What transformers' own code for this model reads beyond the bytes that MBU counts."""
        model = self.models[0]
        own_experts = any(hasattr(module, "is_transposed") for module in model.modules())
        if not decodes_in_place(model):
            return ["ran on transformers' own cache, which copies itself"]
        if getattr(self.config, "kv_lora_rank", None):
            return ["transformers expands the latent cache for every head"]
        if load_model(self.name).architecture.routing and not own_experts:
            return ["ran on transformers' own experts, which may all be read"]
        return []

    def _size_mismatch(self) -> list[str]:
        """A preset holds few fields, and transformers' defaults for the rest may not be its own."""
        if self.checkpoint or self.depths:
            return []
        built = sum(parameter.numel() for parameter in self.models[0].parameters())
        expected = params_text(load_model(self.name).architecture)
        if abs(built / expected - 1) <= SIZE_MISMATCH:
            return []
        return [f"transformers built {built:,} parameters where {expected:,} were expected"]

    def admit(self, point: Point) -> int:
        """The memory predicted for the whole model, unless the point must be refused."""
        positions = getattr(self.config, "max_position_embeddings", None)
        rotary = getattr(self.config, "rope_parameters", None)
        if positions and not rotary and point.context - 1 > positions:
            raise PointError(f"the model has positions for only {positions:,} tokens")
        whole = self._predicted(self.name, point)
        needed = self._predicted_reduced(self.depths, point) if self.depths else whole
        if needed > self._free:
            shallower = "" if self.depths else ", or --extrapolate"
            raise PointError(
                f"predicted not to fit: it needs {needed / 2**30:,.1f} GiB and "
                f"{self._free / 2**30:,.1f} GiB is free. Try a smaller batch or prompt{shallower}"
            )
        return round(whole)

    def _predicted(self, model: str, point: Point) -> float:
        return ranks.decided(lambda: self._needed(**self.fields() | vars(point) | {"model": model}))

    def _predicted_reduced(self, depths: tuple[int, int], point: Point) -> float:
        total = 0.0
        with tempfile.TemporaryDirectory() as folder:
            for depth in depths:
                path = Path(folder) / f"{depth}-layers.json"
                path.write_text(weights.reduced(self.config, depth).to_json_string(use_diff=False))
                total += self._predicted(str(path), point)
        return total

    def _deepest_pair(self, points: Sequence[Point]) -> tuple[int, int]:
        """The deeper the two models, the less their errors grow in the extrapolation."""
        if not (pairs := weights.depth_pairs(self.config)):
            raise InputError("extrapolate: this model has no two smaller depths like itself.")
        largest = max(points, key=lambda point: point.concurrency * point.context)
        fitting = (pair for pair in pairs if self._predicted_reduced(pair, largest) <= self._free)
        return next(fitting, pairs[-1])


def _fast_dtype(device: Device, identity: Identity) -> str:
    """16 bits where the chip has them. A CPU that only emulates them is faster in fp32."""
    if device.kind == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    if device.kind == "mps":
        return "fp16"
    return "bf16" if (identity.probed or identity.catalog).bf16_tflops else "fp32"
