"""What else goes on during a run: contention for the cores, memory, utilisation and power."""

import os
import threading
import time
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any, Self

import psutil
import torch

from infercalc_measure.decode.device import Device

SAMPLE_EVERY_S = 0.1
SHORTEST_WATCH_S = 0.3  # the system counts CPU time in ticks of 10 ms
CORES_SHORT = 0.35  # how far demand may pass the cores before a run counts as disturbed
UNEVEN = 1.25
GPU_BUSY = 0.2


class Watch:
    """Watches the block that it is entered for."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._nvml = _Nvml.of(device)
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample, daemon=True)
        self._readings: list[tuple[float | None, float | None]] = []
        self.peak_bytes = 0
        self.contention: str | None = None

    def __enter__(self) -> Self:
        if self._device.kind == "cuda":
            torch.cuda.reset_peak_memory_stats(self._device.handle)
        self._start, self._others = time.perf_counter(), _others_cpu_seconds()
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()
        elapsed = time.perf_counter() - self._start
        if elapsed >= SHORTEST_WATCH_S:
            others = (_others_cpu_seconds() - self._others) / elapsed
            threads = torch.get_num_threads() if self._device.kind == "cpu" else 1
            self.contention = crowded(others, threads, len(_cores()))
        if self._device.kind == "cuda":
            self.peak_bytes = torch.cuda.max_memory_allocated(self._device.handle)
        else:
            self.peak_bytes = max(self.peak_bytes, self._device.reserved_bytes())

    def gpu_fields(self) -> dict[str, float]:
        """Mean `utilization` and `power_w`, where NVML gives them."""
        columns = zip(("utilization", "power_w"), zip(*self._readings, strict=True), strict=False)
        known = {name: [value for value in values if value is not None] for name, values in columns}
        return {name: fmean(values) for name, values in known.items() if values}

    def _sample(self) -> None:
        while not self._done.wait(SAMPLE_EVERY_S):
            if self._nvml:
                self._readings.append((self._nvml.utilization(), self._nvml.power_w()))
            elif self._device.kind != "cuda":
                self.peak_bytes = max(self.peak_bytes, self._device.reserved_bytes())


def crowded(others: float, threads: int, cores: int) -> str | None:
    """Why a run of `threads` threads was short of cores, given the cores that others kept busy."""
    if others + threads > cores + CORES_SHORT:
        return f"{threads} thread(s) shared {cores} core(s) with other work that took {others:.1f}"
    return None


def uneven(repeats: Sequence[Sequence[float]]) -> str | None:
    """Why these step times look disturbed, if they do.

    Each step is set against the same step of the other repeats, as a growing cache slows
    later steps for an honest reason.
    """
    totals = [sum(steps) for steps in repeats]
    if max(totals) > UNEVEN * min(totals):
        return f"the slowest repeat took {max(totals) / min(totals):.1f} times the fastest"
    steps = [step for repeat in repeats for step in repeat]
    if fmean(steps) > UNEVEN * median(steps):
        return f"stalls put the mean step at {fmean(steps) / median(steps):.1f} times the median"
    return None


def gpu_in_use(device: Device) -> str | None:
    """Why the GPU is not ours alone, if it isn't. To be asked before any work is sent to it."""
    nvml = _Nvml.of(device)
    if nvml is None or (nvml.utilization() or 0) <= GPU_BUSY:
        return None
    time.sleep(1.5)  # NVML averages over up to a second, which may hold this process's last run
    share = nvml.utilization() or 0
    return f"the GPU was {share:.0%} busy before the run" if share > GPU_BUSY else None


class _Nvml:
    """NVIDIA's counters for one GPU. Some GPUs, and all MIG slices, lack one or both."""

    def __init__(self, library: Any, handle: Any) -> None:
        self._library, self._handle = library, handle

    @classmethod
    def of(cls, device: Device) -> Self | None:
        if device.vendor != "NVIDIA":
            return None
        try:
            import pynvml
        except ImportError:
            return None
        uuid = torch.cuda.get_device_properties(device.handle).uuid  # NVML numbers GPUs its own way
        try:
            pynvml.nvmlInit()
            return cls(pynvml, pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}"))
        except pynvml.NVMLError:
            return None

    def utilization(self) -> float | None:
        try:
            return float(self._library.nvmlDeviceGetUtilizationRates(self._handle).gpu) / 100
        except self._library.NVMLError:
            return None

    def power_w(self) -> float | None:
        try:
            return float(self._library.nvmlDeviceGetPowerUsage(self._handle)) / 1e3
        except self._library.NVMLError:
            return None


def _cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _others_cpu_seconds() -> float:
    """Time so far that our cores gave to other processes, or that a hypervisor took."""
    cores = _cores()
    busy = sum(
        getattr(times, state, 0.0)
        for core, times in enumerate(psutil.cpu_times(percpu=True))
        if core in cores
        for state in ("user", "nice", "system", "steal")
    )
    return float(busy) - time.process_time()
