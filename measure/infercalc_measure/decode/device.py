"""The device under test: what differs between CUDA (and ROCm), MPS and the CPU ends here."""

import gc
import os
import platform
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from infercalc_intake.errors import InputError

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_HEAD_START_CYCLES = 10**8  # about 50 ms, in which the host queues the work that is to be timed


@dataclass(frozen=True)
class Device:
    """One torch device. torch presents ROCm devices as `cuda`."""

    handle: torch.device

    @property
    def kind(self) -> str:
        return self.handle.type

    @property
    def name(self) -> str:
        """The name that the driver or the operating system gives."""
        if self.kind == "cuda":
            return torch.cuda.get_device_name(self.handle)
        return _processor_name()

    @property
    def vendor(self) -> str:
        if self.kind == "cuda":
            return "AMD" if torch.version.hip else "NVIDIA"
        return "Apple" if self.kind == "mps" else "CPU"

    @property
    def shares_host_memory(self) -> bool:
        """Whether this is a GPU with no memory of its own, as in a Mac or a DGX Spark."""
        if self.kind == "cuda":
            return bool(torch.cuda.get_device_properties(self.handle).is_integrated)
        return self.kind == "mps"

    def synchronize(self) -> None:
        """Wait until the device has done all that it was given."""
        if self.kind == "cuda":
            torch.cuda.synchronize(self.handle)
        elif self.kind == "mps":
            torch.mps.synchronize()

    def queued_seconds(
        self, work: Callable[[], object], calls: int, line_up: Callable[["Device"], None]
    ) -> float:
        """A GPU's mean time for `work` when it never waits for the host to launch it.

        `line_up` is queued just before, so that no rank's time includes a wait for the others.
        """
        start, end = cuda_event(), cuda_event()
        torch.cuda._sleep(_HEAD_START_CYCLES)  # type: ignore[no-untyped-call]
        line_up(self)
        start.record()
        for _ in range(calls):
            work()
        end.record()
        self.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / calls

    def release(self) -> None:
        """Hand back the memory that no tensor holds any more, if the device still answers."""
        gc.collect()
        with suppress(RuntimeError):
            if self.kind == "cuda":
                torch.cuda.empty_cache()
            elif self.kind == "mps":
                torch.mps.empty_cache()

    def is_lost(self) -> bool:
        """After some CUDA errors, such as a bad address, every later call in the process fails."""
        try:
            self.synchronize()
        except RuntimeError:
            return True
        return False

    def total_bytes(self) -> int:
        if self.kind == "cuda":
            return int(torch.cuda.mem_get_info(self.handle)[1])
        if self.kind == "mps":
            return torch.mps.recommended_max_memory()
        return min(psutil.virtual_memory().total, _container_limit())

    def free_bytes(self) -> int:
        """What this process could still allocate, counting page cache that the host can drop."""
        self.release()
        if self.kind == "cuda" and not self.shares_host_memory:
            return int(torch.cuda.mem_get_info(self.handle)[0])
        return min(psutil.virtual_memory().available, self.total_bytes() - self.reserved_bytes())

    def reserved_bytes(self) -> int:
        """What the allocator holds; on a CPU, the whole process's resident memory."""
        if self.kind == "cuda":
            return torch.cuda.memory_reserved(self.handle)
        if self.kind == "mps":
            return torch.mps.driver_allocated_memory()
        return int(psutil.Process().memory_info().rss)


def open_device(name: str | None) -> Device:
    """The named device, or else the best there is. Under torchrun each rank takes its own GPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    kinds = [kind for kind, found in present.items() if found] + ["cpu"]
    kind, _, index = (name or kinds[0]).partition(":")
    if kind not in kinds:
        raise InputError(f"device: torch finds no {kind} here. Choose from: {', '.join(kinds)}.")
    if kind != "cuda":
        return Device(torch.device(kind))
    number = int(os.environ.get("LOCAL_RANK") or index or 0)
    if number >= torch.cuda.device_count():
        raise InputError(f"device: no cuda:{number}; torch finds {torch.cuda.device_count()} GPUs.")
    torch.cuda.set_device(number)
    return Device(torch.device("cuda", number))


def cuda_event() -> torch.cuda.Event:
    return torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an error type for it; the others say so in words."""
    words = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed")
    typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return typed or any(phrase in str(error).casefold() for phrase in words)


def reason(error: BaseException) -> str:
    """An error of torch or transformers, on one short line."""
    if is_out_of_memory(error):
        return "out of memory"
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__


def _container_limit() -> int:
    """A container's memory limit, which psutil does not see."""
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            return int(Path(limit).read_text())
        except (OSError, ValueError):
            continue
    return 2**63


def _processor_name() -> str:
    if platform.system() == "Darwin":
        query = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(query, capture_output=True, text=True).stdout.strip() or "Apple"
    if platform.system() == "Linux":
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
