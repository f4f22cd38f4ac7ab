# ruff: noqa: E402
import time

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

import infercalc
from infercalc_hardware.catalog import load_catalog
from infercalc_measure.decode import attention, experts, logits, ranks, steps, weights
from infercalc_measure.decode.device import open_device

pytestmark = pytest.mark.gpu

SHAPE = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 8}
LOAD = {"concurrency": 2, "input_tokens": 64, "output_tokens": 24}


@pytest.fixture
def on_gpu(tiny):
    def model(dtype, **changes):
        config = weights.text_config(str(tiny(initializer_range=0.1, **changes)))
        return weights.random_model(config, dtype, open_device("cuda"))

    return model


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
    assert row["logit_error"] < 0.05
    assert "one graph" not in row["note"]


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@torch.no_grad()
def test_steps_agree_with_transformers_and_never_wait_for_the_gpu(on_gpu, family, dtype):
    decoder = steps.open_decoder(on_gpu(dtype, **family), 16, graphs=False)
    prompt = torch.arange(30, device="cuda").reshape(3, 10) * 7
    found = logits.agreement(decoder, prompt, steps=5)
    assert found.median_token < logits.TOLERANCE[decoder.model.dtype] / 2
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert steps.sample(decoder.step(prompt[:, :1])).shape == (3, 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@torch.no_grad()
def test_a_window_and_experts_are_replayed_as_one_graph(on_gpu):
    """In fp16, for which torch's own grouped multiply waits for the host on every GPU."""
    model = on_gpu("fp16", model_type="mixtral", sliding_window=12)
    decoder = steps.open_decoder(model, 32, graphs=True)
    prompt = torch.arange(30, device="cuda").reshape(3, 10) * 7
    assert logits.agreement(decoder, prompt, steps=8).median_token < 0.015
    with torch.profiler.profile() as profiler:
        logits.forced_logits(decoder, prompt, steps=8)
    assert sum("GraphLaunch" in event.name for event in profiler.events()) == 8


@pytest.mark.parametrize("group", [1, 4])
@pytest.mark.parametrize("filled", [1, 700, 3000])
def test_attention_reads_only_the_filled_slots_of_a_long_ring(group, filled):
    seeded = torch.Generator("cuda").manual_seed(0)
    query = torch.randn(2, 3, group, 128, device="cuda", generator=seeded).half()
    keys, values = torch.randn(2, 2, 3, 3000, 128, device="cuda", generator=seeded).half()
    spans = attention.StepSpans(torch.tensor(filled - 1, device="cuda"), chunked=False).of(keys)
    found = attention.attend(query, keys, values, *spans, 0.2, None, None)
    scores = query.double() @ keys[:, :, :filled].double().mT * 0.2
    expected = scores.softmax(dim=-1) @ values[:, :, :filled].double()
    torch.testing.assert_close(found.double(), expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("count", [1, 9, 700])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_experts_kernel_multiplies_each_row_by_its_own_expert(count, transposed):
    seeded = torch.Generator("cuda").manual_seed(0)
    rows = torch.randn(count, 200, device="cuda", generator=seeded).half()
    matrices = torch.randn(6, 72, 200, device="cuda", generator=seeded).half()
    matrices = matrices.mT.contiguous().mT if transposed else matrices
    chosen = torch.randint(5, (count,), device="cuda", generator=seeded)
    by_expert, order = chosen.sort()
    starts = torch.searchsorted(by_expert, torch.arange(7, device="cuda"))
    expected = torch.einsum("ri,roi->ro", rows.double(), matrices[chosen].double())
    found = experts.grouped_linear(rows, matrices, order, starts)
    torch.testing.assert_close(found.double(), expected, atol=0.02, rtol=2e-3)


def test_queued_work_is_timed_without_its_launches():
    device, cell = open_device("cuda"), torch.zeros(1, device="cuda")

    def slow_to_launch():
        time.sleep(5e-4)
        cell.add_(1)

    slow_to_launch()
    assert 0 < device.queued_seconds(slow_to_launch, 10, ranks.line_up) < 1e-4
