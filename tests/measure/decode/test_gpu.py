# ruff: noqa: E402
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

import infercalc
from hardware.catalog import load_catalog
from measure.decode import steps, weights
from measure.decode.device import open_device

pytestmark = pytest.mark.gpu

SHAPE = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 8}
LOAD = {"concurrency": 2, "input_tokens": 64, "output_tokens": 24}


def test_probes_stay_under_the_datasheet():
    probed = infercalc.measure(probe=True)
    entry = load_catalog().find(probed["hardware"])
    assert 0 < probed["bandwidth_gb_s"] <= 1.05 * entry.bandwidth_gb_s
    assert 0 < probed["fp16_tflops"] * 1e12 <= 1.2 * entry.flops("fp16")


@pytest.mark.parametrize("graphs", [False, True])
def test_a_run_has_events_kernels_and_memory(tiny, graphs):
    [row] = infercalc.measure(tiny(**SHAPE), graphs=graphs, **LOAD)
    assert 0 < row["tpot_event_ms"] <= row["tpot_ms"]
    assert row["kernel_ms"] > 0
    assert row["memory_allocated_bytes"] <= row["memory_reserved_bytes"]
    assert row["memory_peak_bytes"] > 2 * 2 * 3 * 1024 * 4096
    assert (row["logit_error"] is not None) == graphs
    assert "could not be captured" not in row["note"]


@torch.no_grad()
def test_a_step_never_waits_for_the_gpu(tiny):
    device = open_device("cuda")
    path = steps.Eager(weights.random_model(weights.text_config(str(tiny())), "fp16", device))
    tokens = steps.sample(path.prefill(torch.ones(2, 8, dtype=torch.long, device=device.handle)))
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert steps.sample(path.step(tokens)).shape == (2, 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
