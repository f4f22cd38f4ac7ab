"""A decode run from start to end. Each point is stored as soon as it has been timed."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from infercalc_calc.model.load import load_model
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated
from infercalc_intake.writing import write_atomically
from infercalc_measure import gate, store
from infercalc_measure.decode import ranks, standard, weights
from infercalc_measure.decode.device import Device, open_device, reason
from infercalc_measure.decode.identity import Identity, identify
from infercalc_measure.decode.point import (
    PointError,
    Timed,
    extrapolated,
    profile_point,
    time_point,
)
from infercalc_measure.decode.settings import Machine, Point, Sweep
from infercalc_measure.decode.subject import MemoryNeeded, Subject
from infercalc_measure.measurement import Measurement, stamp
from infercalc_measure.progress import Failure, Progress, silent


def probe(machine: Machine) -> dict[str, Any]:
    """Probe the device afresh. Under torchrun only the first rank has a result."""
    with _opened(machine) as device:
        identity = identify(device, machine.hardware, afresh=True)
    return identity.report() if ranks.is_first() else {}


def run_sweep(
    sweep: Sweep, needed: MemoryNeeded, progress: Progress
) -> list[Measurement | Failure]:
    """A result for each point. Under torchrun only the first rank has any."""
    return _run(sweep, sweep.points(), math.inf, needed, progress)


def run_standard(
    given: dict[str, Any], needed: MemoryNeeded, progress: Progress
) -> list[Measurement | Failure]:
    """The standard sweep for the device. `given` has those fields of a sweep that were set."""
    if fixed := sorted(given.keys() & {"concurrency", "input_tokens", "output_tokens", "graphs"}):
        raise InputError(f"{fixed[0]}: the standard sweep sets it. Leave out one or the other.")
    device = open_device(validated(Machine, {"device": given.get("device")}).device)
    sweep = validated(Sweep, {"model": standard.model_for(device), **given, "random_weights": True})
    return _run(sweep, standard.points_for(device), standard.BUDGET_S, needed, progress)


def _run(
    sweep: Sweep, points: list[Point], budget_s: float, needed: MemoryNeeded, progress: Progress
) -> list[Measurement | Failure]:
    deadline = time.monotonic() + budget_s
    progress = progress if ranks.is_first() else silent
    load_model(sweep.model)  # bad input should not wait for the probes
    weights.checkpoint(sweep.model)
    with _opened(sweep) as device:
        progress(0, len(points), "probing the device")
        identity = identify(device, sweep.hardware)
        run = _Run(sweep, device, identity, Subject(sweep, points, device, identity, needed))
        results = []
        for done, point in enumerate(points):
            progress(done, len(points), str(point))
            results.append(run.result(point, deadline))
        # Last, because the profiler's hooks stay behind and slow every later launch.
        results = [run.profiled(*pair) for pair in zip(points, results, strict=True)]
        del run
    progress(len(points), len(points), "done")
    return results if ranks.is_first() else []


@contextmanager
def _opened(machine: Machine) -> Iterator[Device]:
    device, threads = open_device(machine.device), torch.get_num_threads()
    torch.set_num_threads(machine.threads or threads)
    try:
        with ranks.joined(device):
            yield device
    finally:
        torch.set_num_threads(threads)
        _clean_up(device)


def _clean_up(device: Device) -> None:
    with suppress(RuntimeError):  # a lost GPU fails this too
        torch.compiler.reset()  # frees the graphs' memory
    device.release()


@dataclass(frozen=True)
class _Run:
    sweep: Sweep
    device: Device
    identity: Identity
    subject: Subject

    def result(self, point: Point, deadline: float) -> Measurement | Failure:
        fields = self.subject.fields() | vars(point)
        try:
            if ranks.decided(lambda: time.monotonic() > deadline):
                raise PointError("the sweep ran out of time before this point")
            if self.device.is_lost():
                raise PointError("an earlier error left the GPU unusable. Run this point again")
            predicted = self.subject.admit(point)
            with self._survivable():
                timed = self._time(point)
        except PointError as error:
            return fields | {"error": f"{error}."}
        finally:
            _clean_up(self.device)
        return self._keep(fields | self._described(timed, point), memory_predicted_bytes=predicted)

    def profiled(self, point: Point, result: Measurement | Failure) -> Measurement | Failure:
        """The result with its kernels' time added, on a GPU, and its trace written if asked."""
        if not isinstance(result, Measurement) or not result.tpot_ms:
            return result
        lacks_kernels = self.device.kind == "cuda" and not (point.graphs or result.extrapolated)
        if not (lacks_kernels or self.sweep.profiler_traces):
            return result
        trace = self._trace_path(point)
        try:
            with self._survivable():
                kernel_ms = profile_point(self.subject.models[-1], point, self.device, trace)
        except PointError as error:
            return self._replace(result, note=f"{result.note}; not profiled: {error}".lstrip("; "))
        return self._replace(result, kernel_ms=kernel_ms) if lacks_kernels and kernel_ms else result

    def _time(self, point: Point) -> Timed:
        subject = self.subject
        timed = [time_point(m, point, self.sweep.repeats, self.device) for m in subject.models]
        if subject.depths is None:
            return timed[0]
        return extrapolated(timed[0], timed[1], subject.depths, subject.config.num_hidden_layers)

    @contextmanager
    def _survivable(self) -> Iterator[None]:
        """Make a failure this point's alone. Among ranks it can't be: the others would wait."""
        try:
            yield
        except (InputError, PointError):
            raise
        except Exception as error:  # a model, a compiler or a driver can raise anything
            if ranks.world_size() > 1:
                raise
            raise PointError(reason(error)) from None

    def _described(self, timed: Timed, point: Point) -> dict[str, Any]:
        fields, in_use = timed.fields, self.identity.gpu_in_use
        latency_ms = fields["ttft_ms"] + fields.get("tpot_ms", 0) * (point.output_tokens - 1)
        notes = [f"noisy: {in_use}"] if in_use else []
        notes += timed.notes + self.subject.notes() + self.identity.warnings
        return {
            **fields,
            **stamp(),
            **self.identity.fields(self.subject.dtype),
            "source": "measure",
            "engine_version": transformers.__version__,
            "software": f"torch {torch.__version__} on {self.identity.name}",
            "random_weights": self.subject.checkpoint is None,
            "latency_ms": latency_ms,
            "output_tok_s": point.concurrency * point.output_tokens / latency_ms * 1e3,
            "noisy": fields["noisy"] or bool(in_use),
            "note": "; ".join(notes),
        }

    def _keep(self, fields: dict[str, Any], **more: Any) -> Measurement | Failure:
        fields = fields | more
        if fields.get("kernel_ms"):
            fields["host_overhead_ms"] = max(0, fields["tpot_ms"] - fields["kernel_ms"])
        measurement = validated(Measurement, fields).identified()
        return gate.keep(measurement) if ranks.is_first() else measurement

    def _replace(self, measurement: Measurement, **changes: Any) -> Measurement:
        replacement = self._keep(measurement.model_dump(), **changes)
        if not isinstance(replacement, Measurement):
            return measurement
        if ranks.is_first():
            store.delete([measurement.id])
        return replacement

    def _trace_path(self, point: Point) -> Path | None:
        if not (self.sweep.profiler_traces and ranks.is_first()):
            return None
        kind = "compiled" if point.graphs else "eager"
        name = f"{kind}-batch{point.concurrency}-input{point.input_tokens}.json"
        path = self.sweep.profiler_traces.expanduser() / name
        write_atomically(path, "")  # makes the folder, or says why it can't
        return path
