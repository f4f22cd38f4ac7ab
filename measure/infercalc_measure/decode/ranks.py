"""The processes that torchrun started. Without torchrun there is one, and nothing to agree on."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

import torch
import torch.distributed as dist

from infercalc_measure.decode.device import Device

T = TypeVar("T")


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def on_this_node() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", world_size()))


def is_first() -> bool:
    """Whether this is the rank that decides, stores and prints."""
    return int(os.environ.get("RANK", 0)) == 0


@contextmanager
def joined(device: Device) -> Iterator[None]:
    """Hold a process group for as long as the block runs, unless the caller has one already."""
    if world_size() == 1 or dist.is_initialized():
        yield
        return
    if device.kind == "cuda":
        dist.init_process_group("nccl", device_id=device.handle)
    else:
        dist.init_process_group("gloo")
    yield
    dist.destroy_process_group()  # not after an error: the other ranks may never arrive


def line_up(device: Device) -> None:
    """Make each rank's device wait for the others. On a GPU the host goes on meanwhile."""
    if world_size() > 1:
        dist.all_reduce(torch.zeros(1, device=device.handle))


def gathered(value: T) -> list[T]:
    """Every rank's value, in rank order. Ranks that decide from this list decide alike."""
    values = [value] * world_size()
    if world_size() > 1:
        dist.all_gather_object(values, value)
    return values


def decided(decide: Callable[[], T]) -> T:
    """What the first rank decides, on every rank."""
    return cast(T, gathered(decide() if is_first() else None)[0])
