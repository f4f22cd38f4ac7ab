# ruff: noqa: E402
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from torch._dynamo.utils import counters
from torch.utils._python_dispatch import TorchDispatchMode

from infercalc_measure.decode import logits, probes, steps, timing, weights
from infercalc_measure.decode.device import open_device
from infercalc_measure.decode.point import PointError, Timed, extrapolated
from infercalc_measure.decode.watch import crowded, uneven

PROMPT = torch.arange(20).reshape(2, 10) * 7


@pytest.mark.parametrize("graphs", [False, True])
@torch.no_grad()
def test_steps_give_the_logits_of_one_pass_with_no_cache(build, traced_only, family, graphs):
    model, graphs_before = build(**family), counters["stats"]["unique_graphs"]
    whole = model(input_ids=torch.cat([PROMPT, PROMPT[:, :5]], dim=1), use_cache=False).logits
    decoder = steps.open_decoder(model, 15, graphs)
    assert isinstance(decoder, steps.InPlaceDecoder)
    for _ in range(2):  # the second time round, the cache has been used
        found = logits.forced_logits(decoder, PROMPT, steps=5)
        torch.testing.assert_close(found, whole[:, 10:].transpose(0, 1), atol=2e-3, rtol=0)
    assert counters["stats"]["unique_graphs"] - graphs_before == graphs


@torch.no_grad()
def test_the_loop_prefills_once_then_feeds_single_tokens_and_reads_nothing_back(build):
    model, fed, projected, operators = build(), [], [], set()
    model.model.embed_tokens.register_forward_pre_hook(lambda _, x: fed.append(x[0].shape[1]))
    model.lm_head.register_forward_pre_hook(lambda _, x: projected.append(x[0].shape[1]))

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            operators.add(str(operator))
            return operator(*args, **(kwargs or {}))

    with Recorder():
        decoder = steps.open_decoder(model, 14, graphs=False)
        laps = timing.generate(decoder, PROMPT, 4, open_device("cpu"))
    assert (len(laps), fed, projected) == (4, [10, 1, 1, 1], [1, 1, 1, 1])
    assert "aten.argmax.default" in operators
    assert not operators & {"aten._local_scalar_dense.default", "aten.nonzero.default"}


@torch.no_grad()
def test_rounding_that_flips_a_deep_models_routers_is_allowed_for(build):
    model = build(model_type="mixtral", num_hidden_layers=16).to(torch.bfloat16)
    decoder = steps.open_decoder(model, 16, graphs=False)
    own_step = decoder.step

    def step_rounded_otherwise(tokens):
        norm = model.model.layers[0].post_attention_layernorm
        with norm.register_forward_hook(lambda _, __, output: output * (1 - 2**-7)):
            return own_step(tokens)

    decoder.step = step_rounded_otherwise
    found = logits.agreement(decoder, PROMPT, steps=6)
    assert found.overall > 0.1
    assert found.median_token < found.allowed


def test_kernel_time_leaves_out_the_wait_for_other_ranks():
    def rank(*seconds):
        names = ("gemm", "ncclDevKernel_AllReduce", "gemm", "ncclDevKernel_AllReduce")
        return [timing.Kernel(*each) for each in zip(names, seconds, strict=True)]

    first_waits_then_second = [rank(10, 7, 10, 2), rank(10, 1, 10, 9)]
    assert timing.working_seconds(first_waits_then_second) == 10 + 1 + 10 + 2


def test_extrapolation_worked_by_hand():
    def timed(ttft, tpot):
        return Timed({"ttft_p50_ms": ttft, "tpot_p50_ms": tpot, "noisy": False}, [])

    whole = extrapolated(timed(50, 3), timed(90, 5), depths=(4, 8), layers=80)
    assert (whole.fields["ttft_ms"], whole.fields["tpot_ms"]) == (10 + 80 * 10, 1 + 80 * 0.5)
    with pytest.raises(PointError, match="no slower"):
        extrapolated(timed(50, 5), timed(90, 5), depths=(4, 8), layers=80)


@pytest.mark.parametrize(
    ("preset", "depths"),
    [
        ("meta-llama/Llama-3.1-70B-Instruct", (4, 8)),
        ("google/gemma-3-27b-it", (6, 12)),  # five windowed layers, then a full one
        ("deepseek-ai/DeepSeek-R1-0528", (7, 11)),  # three dense layers come first
    ],
)
def test_reduced_depths_keep_the_mix_of_layers(preset, depths):
    assert weights.depth_pairs(weights.text_config(preset))[0] == depths


def test_stalls_and_slow_repeats_are_noise_but_a_growing_cache_is_not():
    growing = [10 + step for step in range(30)]
    assert uneven([growing, growing]) is None
    assert "repeat" in uneven([growing, [2 * step for step in growing]])
    assert "stalls" in uneven([[10] * 9 + [80]] * 2)


def test_other_work_is_contention_only_when_cores_run_short():
    assert crowded(others=1.0, threads=1, cores=2) is None
    assert crowded(others=0.1, threads=8, cores=8) is None
    assert "other work" in crowded(others=1.0, threads=2, cores=2)


def test_probes_count_bytes_and_flops_and_drop_emulated_formats(monkeypatch):
    def seconds(kernel, device):
        return 1.0 if kernel().dtype in (torch.float32, torch.int32) else 4.0

    monkeypatch.setattr(probes, "_best_seconds", seconds)
    assert probes.bandwidth(open_device("cpu")) == 4 * 2**20
    assert probes.flops(open_device("cpu")) == {"fp32": 33_554_432}
