"""LoRA adapters and images: against logs, published runs and transformers' own processors."""

import numpy as np
import pytest

import infercalc
from benchmarks.adapters_images import ENCODER_MS, EXAONE, PAIRS, encoder_ms
from infercalc_calc.model.load import load_model

MIB = 2**20
VL = "Qwen/Qwen2.5-VL-7B-Instruct"
SMALL = {"model": "Qwen2.5-1.5B", "hardware": "rtx-4090", "input_tokens": 256, "output_tokens": 128}


def slot_mib(model, **inputs):
    result = infercalc.estimate(model, "b200", max_loras=1, **inputs)
    return result["adapter_bytes_per_device"] / MIB


def test_slots_are_the_published_sizes():
    assert slot_mib(EXAONE, max_lora_rank=32) * MIB == 2 * 43_991_040
    assert slot_mib("Qwen3-8B", max_lora_rank=64) == 333
    assert slot_mib("Llama-3.3-70B", tp=4) == pytest.approx(204, abs=0.5)
    assert slot_mib("Qwen3-30B-A3B") == pytest.approx(1610, abs=1)


@pytest.mark.parametrize(("engine", "logged_mib"), [("vllm", 34.8), ("sglang", 36.7)])
def test_each_slot_comes_out_of_the_pool(engine, logged_mib):
    few, many = (infercalc.estimate(**SMALL, engine=engine, max_loras=n) for n in (16, 64))
    lost = few["kv_pool_bytes_per_device"] - many["kv_pool_bytes_per_device"]
    assert lost / 48 / MIB == pytest.approx(logged_mib, rel=0.05)


def test_too_many_slots_do_not_start():
    setup = {"engine_version": "0.33.0", "max_model_len": 8192, "max_lora_rank": 64}
    found = [infercalc.estimate("Qwen3-8B", "a30", max_loras=n, **setup) for n in (8, 12, 16)]
    assert [result["starts"] for result in found] == [True, False, False]


def test_vllm_rounds_a_rank_up_to_one_that_it_has():
    assert slot_mib("Qwen3-8B", max_lora_rank=48) == 333
    assert slot_mib("Qwen3-8B", max_lora_rank=48, engine="sglang") == 333 * 48 / 64


def test_the_slowdown_is_near_the_published_pairs():
    assert np.median([abs(pair.error()) for pair in PAIRS]) < 0.15


def test_requests_wait_where_there_are_fewer_slots_than_adapters():
    """Published, at p95: 2.5 to 2.9 s on 8 slots, 0.5 to 0.9 s on 16, and 0.1 s on 32."""
    frame = infercalc.sweep(**SMALL, rate=20, adapters=32, max_loras=[8, 16, 32])
    eight, sixteen, enough = frame["ttft_p95_ms"] / 1e3
    assert 1.5 < eight < 5
    assert 0.2 < sixteen < 1.5
    assert enough < 0.15


def test_users_spread_over_many_adapters_run_a_few_at_a_time():
    """Published: 806 tokens/s on one adapter; over 39, 231 on 8 slots and 159 on 4."""
    setup = {"concurrency": 32, "input_tokens": 128, "output_tokens": 256, "max_lora_rank": 64}
    one, eight, four = (
        infercalc.estimate("Qwen3-8B", "a30", adapters=in_use, max_loras=slots, **setup)
        for in_use, slots in [(1, 8), (39, 8), (39, 4)]
    )
    assert eight["output_tok_s"] / one["output_tok_s"] == pytest.approx(231 / 806, rel=0.25)
    assert four["output_tok_s"] / one["output_tok_s"] == pytest.approx(159 / 806, rel=0.3)


def test_a_plan_buys_more_replicas_for_fewer_slots():
    ask = {"hardware": "l40s", "rate": 30, "use_case": "chat", "adapters": 32, "tp": 1}
    (enough,), (few,) = (infercalc.plan("Qwen3-8B", max_loras=n, **ask) for n in (32, 8))
    assert few["replicas"] > enough["replicas"]
    assert "--max-loras 8 --max-lora-rank 16 --max-cpu-loras 32" in few["launch_command"]


SIZES = [(512, 512), (1024, 1024), (1920, 1080), (33, 47), (4000, 3000), (5120, 4100), (300, 2500)]
SIZES += [tuple(size) for size in np.random.default_rng(0).integers(20, 2200, (8, 2)).tolist()]


def _qwen(patch, least, most):
    def count(transformers, image):
        size = {"shortest_edge": least, "longest_edge": most}
        processor = transformers.Qwen2VLImageProcessorPil(patch_size=patch, size=size)
        return processor.get_number_of_image_patches(image.height, image.width, {}) // 4 + 2

    return count


def _gemma4(transformers, image):
    return transformers.Gemma4ImageProcessorPil()(image)["num_soft_tokens_per_image"][0] + 2


def _gemma3(transformers, image):
    pixels = transformers.Gemma3ImageProcessorPil(size={"height": 896, "width": 896})(image)
    return np.size(pixels["pixel_values"]) // 3 // (14 * 4) ** 2 + 2


def _pixtral(transformers, image):
    processor = transformers.PixtralImageProcessorPil(size={"longest_edge": 1540}, patch_size=28)
    height, width = processor(image)["image_sizes"][0]
    return (width // 28 + 1) * (height // 28)


@pytest.mark.parametrize(
    ("model", "count"),
    [
        (VL, _qwen(14, 3136, 12_845_056)),
        ("Qwen3.5-35B-A3B", _qwen(16, 65_536, 16_777_216)),
        ("gemma-3-4b-it", _gemma3),
        ("gemma-4-26B-A4B", _gemma4),
        ("Mistral-Small-3.1", _pixtral),
    ],
)
def test_image_tokens_are_those_of_transformers(model, count):
    transformers, images = map(pytest.importorskip, ("transformers", "PIL.Image"))
    vision = load_model(model).vision
    for size in SIZES:
        assert vision.encode(*size).tokens == count(transformers, images.new("RGB", size)), size


@pytest.mark.parametrize(
    ("size", "tokens"),
    [("300x200", 147), ("512x512", 727), ("1024x1024", 2467), ("1920x1080", 2322)],
)
def test_llama_4_tiles(size, tokens):
    model = "meta-llama/Llama-4-Scout-17B-16E-Instruct"
    assert infercalc.estimate(model, "b300", images=1, image_size=size)["image_tokens"] == tokens


def test_images_are_prefilled_and_cached_like_text_and_encoded_first():
    seen = infercalc.estimate(VL, "h100-sxm", images=2, image_size="1920x1080", input_tokens=100)
    text = infercalc.estimate(VL, "h100-sxm", input_tokens=100 + 2 * 2693)
    assert (seen["input_tokens"], seen["image_tokens"]) == (100, 2 * 2693)
    assert seen["sequence_bytes_per_device"] == text["sequence_bytes_per_device"]
    assert seen["ttft_ms"] > 1.3 * text["ttft_ms"]
    assert any("text alone" in warning for warning in text["warnings"])
    swept = infercalc.sweep(
        model=VL, hardware="h100-sxm", images=[0, 2], image_size="1920x1080", input_tokens=100
    )
    assert swept["ttft_ms"][1] == pytest.approx(seen["ttft_ms"])


def test_the_encoders_time_is_near_the_published_one():
    errors = [encoder_ms(side) / measured - 1 for side, measured in ENCODER_MS.items()]
    assert max(map(abs, errors)) < 0.45


def test_a_plan_with_images_is_the_estimate_of_its_row():
    ask = {
        "hardware": "l40s",
        "rate": 5,
        "input_tokens": 200,
        "output_tokens": 100,
        "ttft_ms": 2000,
    }
    seen, text = (infercalc.plan(VL, images=count, **ask)[0] for count in (1, 0))
    assert (seen["input_tokens"], seen["image_tokens"]) == (200, 1371)
    assert seen["ttft_ms"] > 3 * text["ttft_ms"]
    names = ("rate", "input_cv", "output_cv", "max_num_seqs", "max_num_batched_tokens", "tp")
    again = infercalc.estimate(
        VL, **ask | {n: seen[n] for n in names} | {"ttft_ms": None}, images=1
    )
    assert again["ttft_ms"] == pytest.approx(seen["ttft_ms"], rel=0.01)


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        ("Qwen3-8B", {"images": 1}, "images: this model has no vision encoder"),
        ("Kimi-K2.5", {"images": 1}, "images: the tokens .* are not known"),
        (VL, {"images": 1, "image_size": "1080p"}, "image_size: .*1920x1080"),
        (VL, {"image_size": "64x64"}, "image_size: give images"),
        (VL, {"images": 1, "text_only": True}, "images: text_only"),
        (VL, {"max_lora_rank": 8}, "max_lora_rank: "),
    ],
)
def test_bad_inputs_name_their_field(model, inputs, message):
    with pytest.raises(infercalc.InputError, match=message):
        infercalc.estimate(model, "b200", **inputs)
