# ruff: noqa: E402
"""Devices that only other machines have, from what their drivers report."""

from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

import infercalc
from infercalc_measure.decode import identity, probes
from infercalc_measure.decode.device import Device

GIB = 2**30


@pytest.fixture
def pretend(monkeypatch):
    """`pretend("cuda", "NVIDIA L4", 22)` is what the harness makes of that device."""
    monkeypatch.setattr(probes, "bandwidth", lambda _: 360e9)
    monkeypatch.setattr(probes, "flops", lambda _: {"fp32": 12e12, "bf16": 100e12})
    monkeypatch.setattr(identity, "gpu_in_use", lambda _: None)
    monkeypatch.setattr(identity, "Watch", lambda _: memoryview(b""))

    def identify(kind, name, gib):
        device = SimpleNamespace(
            kind=kind,
            name=name,
            vendor=name.split()[0],
            shares_host_memory=kind == "mps",
            total_bytes=lambda: gib * GIB,
            release=lambda: None,
        )
        return identity.identify(device, None).catalog

    return identify


@pytest.mark.parametrize(
    ("chip", "cores", "bandwidth", "peaks"),
    [
        ("M4 Max", 40, 546, "datasheet"),
        ("M4 Max", 32, 360, "probed"),
        ("M3 Max", 30, 360, "probed"),
    ],
)
def test_a_mac_with_fewer_cores_is_not_the_full_chip(
    pretend, monkeypatch, chip, cores, bandwidth, peaks
):
    monkeypatch.setattr(torch.backends.mps, "get_core_count", lambda: cores)
    found = pretend("mps", f"Apple {chip}", 27)
    assert (found.bandwidth_gb_s, found.peaks) == (bandwidth, peaks)


@pytest.mark.parametrize(
    ("name", "gib", "expected"),
    [
        ("AMD Instinct MI300X VF", 191, "mi300x"),
        ("AMD Instinct MI325X VF", 255, "mi325x"),
        ("AMD Instinct MI300X VF", 24, "amd-instinct-mi300x-vf-24g-probed"),  # one partition
    ],
)
def test_rocm_names(pretend, name, gib, expected):
    assert pretend("cuda", name, gib).id == expected


def test_an_engine_sees_all_the_memory_that_cuda_reported(pretend):
    found = pretend("cuda", "NVIDIA Unheard-of", 20)
    assert infercalc.estimate("gpt2", found.id)["device_bytes"] == 20 * GIB


def test_a_node_has_its_own_ranks_and_not_the_worlds(pretend, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "16")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")
    monkeypatch.setattr(probes, "all_reduce", lambda _: probes.AllReduce(1e-5, 1e11))
    monkeypatch.setattr("infercalc_measure.decode.ranks.decided", lambda decide: decide())
    assert pretend("cuda", "NVIDIA Unheard-of", 20).devices_per_node == 8


@pytest.mark.parametrize(("integrated", "free_gib"), [(True, 100), (False, 3)])
def test_page_cache_is_free_where_the_gpu_shares_the_hosts_memory(
    monkeypatch, integrated, free_gib
):
    properties = SimpleNamespace(is_integrated=integrated)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (3 * GIB, 119 * GIB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100 * GIB))
    assert Device(torch.device("cuda", 0)).free_bytes() == free_gib * GIB
