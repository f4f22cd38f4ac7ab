"""With no flag to ask for it, an estimate is right, or a refusal with the cause."""

import json

import pytest

import infercalc

GIB = 2**30
LLAMA, QWEN = "meta-llama/Llama-3.1-8B-Instruct", "Qwen/Qwen3-32B"


@pytest.fixture
def changed(faults, tmp_path):
    """The path of a fault's config with other fields. None takes a field away."""

    def write(name, **changes):
        config = json.loads((faults / name).read_text()) | changes
        path = tmp_path / name
        path.write_text(json.dumps({k: v for k, v in config.items() if v is not None}))
        return str(path)

    return write


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ({"hardware": "mi300x", "weight_dtype": "nvfp4"}, "no kernels for nvfp4"),
        ({"hardware": "t4", "weight_dtype": "fp8"}, "no kernels for fp8"),
        ({"hardware": "mi300x", "engine": "trtllm"}, "does not run on it"),
        ({"hardware": "h100-sxm", "engine": "vllm", "weight_dtype": "q4_k_m"}, "does not serve"),
        ({"hardware": "h100-sxm", "engine": "llama.cpp", "weight_dtype": "fp8"}, "does not serve"),
    ],
)
def test_a_server_that_cannot_start_has_no_speeds(setup, reason):
    result = infercalc.estimate(LLAMA, **setup)
    assert (result["starts"], result["tpot_ms"], result["output_tok_s"]) == (False, None, None)
    assert reason in result["cannot_start"]
    assert reason in result["verdict"]
    [row] = infercalc.sweep(model=LLAMA, **setup).to_dict("records")
    assert not row["starts"]


def test_nor_is_it_backed_by_measurement():
    rows = infercalc.compare(QWEN, "mi300x", with_engine="trtllm")
    assert [row["backed"] for row in rows if row["kind"] == "engine"] == [False]


@pytest.mark.parametrize("formats", [{"weight_dtype": "q4_k_m"}, {"kv_dtype": "q8_0"}])
def test_llama_cpps_formats_choose_it(formats):
    result = infercalc.estimate(LLAMA, "rtx-4090", **formats)
    assert (result["engine"], result["starts"]) == ("llama.cpp", True)


def test_the_months_cost_is_that_of_what_can_be_rented():
    result = infercalc.estimate(LLAMA, "h200-sxm", provider="aws")
    assert (result["devices_billed"], round(result["usd_per_month"])) == (8, 46_206)
    assert "with the instance filled" in result["verdict"]


@pytest.mark.parametrize("key", ["expert_count", "moe_width", "n_extra_layers", "ffn_rank"])
def test_a_key_that_may_decide_the_size_is_named_and_nothing_fits(changed, key):
    model = changed("unknown-expert-key.json", **{"expert_count": None, key: 8})
    with pytest.raises(infercalc.InputError, match=key):
        infercalc.estimate(model, "l4")
    with pytest.raises(infercalc.InputError, match=key):
        infercalc.plan(model, rate=1)


@pytest.mark.parametrize(
    ("scheme", "bits"),
    [
        ({}, 4.5),  # the file's own HQQ, with 32 bits for each group of 64
        ({"quant_method": "exl2", "bits": 4.65}, 4.65),
        ({"quant_method": "exl3", "bits": 3.0}, 3),
        ({"quant_method": "aqlm", "nbits_per_codebook": 16, "in_group_size": 8}, 2),
    ],
)
def test_the_stated_bits_are_read(changed, scheme, bits):
    model = changed("hqq-4-bit.json", **{"quantization_config": scheme} if scheme else {})
    layers, tables = 68.45e9, 2 * 128_256 * 8192
    expected = layers * bits / 8 + 2 * tables
    assert infercalc.model(model)["weight_bytes"] == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("method", ["torchao", "vptq", "higgs", "a-new-one"])
def test_a_quantisation_that_is_not_understood_asks_for_the_format(changed, method):
    model = changed("hqq-4-bit.json", quantization_config={"quant_method": method})
    for ask in (infercalc.model, lambda name, **more: infercalc.estimate(name, "b200", **more)):
        with pytest.raises(infercalc.InputError, match=f"weight_dtype: .*{method}"):
            ask(model)
        assert ask(model, weight_dtype="int4")["weight_dtype"] == "int4"


def test_four_bit_experts_beside_fp8_are_counted_where_the_config_says_so(faults):
    unsaid = faults / "deepseek-w4afp8/config.json"
    with pytest.raises(infercalc.InputError, match=r"weight_dtype: .*MIXED_PRECISION"):
        infercalc.estimate(str(unsaid), "h20", tp=8, engine="sglang")
    said = json.loads(unsaid.read_text()) | {"quantization_config": {"quant_method": "w4afp8"}}
    assert infercalc.model(said)["weight_bytes"] / GIB == pytest.approx(332, rel=0.01)


def test_looped_layers_cost_what_they_would_unrolled(faults, changed):
    unrolled = changed(
        "looped-layers.json",
        model_type="llama",
        architectures=None,
        total_ut_steps=None,
        num_hidden_layers=4 * 48,
    )
    looped, plain = (
        infercalc.estimate(str(model), "l40s")
        for model in (faults / "looped-layers.json", unrolled)
    )
    assert looped["tpot_ms"] == pytest.approx(plain["tpot_ms"], rel=0.03)
    assert looped["weight_bytes_per_device"] < plain["weight_bytes_per_device"] / 3


@pytest.mark.parametrize("concurrency", [1, 100, 1000])
def test_no_part_of_a_step_beats_its_bytes_at_the_peak(concurrency):
    load = {"concurrency": concurrency, "input_tokens": 1000, "output_tokens": 30_000}
    result = infercalc.estimate("deepseek-ai/DeepSeek-R1-0528", "b200", dp=8, ep=8, **load)
    cache_bytes = 61 * 576 * 2 * 16_000 * max(result["running"] / 8, 1)
    assert result["step_cache_ms"] >= 0.99 * cache_bytes / 8e12 * 1e3
    assert (result["bottleneck"] == "compute") == (result["decode_limit"] == "compute")


def test_the_headline_names_a_prompt_that_fills_max_model_len_and_the_speed_of_decoding():
    result = infercalc.estimate(LLAMA, "rtx-4090", max_model_len="32k")
    assert "on prompts of 32,512 tokens" in result["verdict"]
    assert f"decodes at {1e3 / result['tpot_ms']:.1f} tokens/s" in result["verdict"]


def test_a_request_past_max_model_len_would_be_refused():
    result = infercalc.estimate(LLAMA, "h100-sxm", input_tokens="8k", max_model_len=4096)
    assert (result["too_long_share"], result["tpot_ms"]) == (1, None)
    assert "would be refused" in result["verdict"]


@pytest.mark.parametrize("optional", [{}, {"vendor": "NVIDIA", "architecture": "Ampere"}])
def test_a_hand_added_device_runs_like_the_shipped_one(optional):
    entry = {"id": "my-3090", "memory_gb_nominal": 24, "bandwidth_gb_s": 936, "fp16_tflops": 71}
    catalog = json.dumps([entry | optional]).encode()
    own, shipped = (
        infercalc.estimate("Qwen/Qwen3-14B", device, weight_dtype="q4_k_m", catalog=catalog)
        for device in ("my-3090", "rtx-3090")
    )
    assert own["starts"]
    assert own["user_tok_s"] == pytest.approx(shipped["user_tok_s"], rel=0.15)


def test_compare_never_ranks_a_calibrated_device_against_an_uncalibrated_one(tmp_path):
    setup = {"model": LLAMA, "hardware": "h100-sxm", "input_tokens": 1024, "output_tokens": 256}
    runs = [
        setup | {"engine": "vllm", "load": "closed", "concurrency": users, "tpot_ms": tpot_ms}
        for users, tpot_ms in ((1, 14), (8, 16), (32, 22), (64, 30))
    ]
    profile = tmp_path / "slow.json"
    infercalc.calibrate(runs, out=profile)
    shipped = infercalc.compare(**setup, with_hardware="a100-sxm-80gb")
    mixed = infercalc.compare(**setup, with_hardware="a100-sxm-80gb", profile=profile)
    assert [row["tpot_ms"] for row in mixed] == [row["tpot_ms"] for row in shipped]
    assert "not calibrated for every row" in mixed[0]["note"]
    assert infercalc.compare(**setup, profile=profile)[0]["tpot_ms"] > 1.5 * shipped[0]["tpot_ms"]


def test_a_probed_gpu_is_not_discounted_twice():
    """Probes of an H100 reach about 90% of its datasheet's bandwidth and 80% of its FLOP/s."""
    sheet = {"vendor": "NVIDIA", "architecture": "Hopper", "memory_gb_nominal": 80}
    catalog = [
        sheet | {"id": "listed", "bandwidth_gb_s": 3350, "bf16_tflops": 989},
        sheet | {"id": "probed", "bandwidth_gb_s": 3050, "bf16_tflops": 790, "peaks": "probed"},
    ]
    listed, probed = (
        infercalc.estimate(LLAMA, name, input_tokens=4096, catalog=json.dumps(catalog).encode())
        for name in ("listed", "probed")
    )
    assert probed["prefill_ms"] == pytest.approx(listed["prefill_ms"], rel=0.04)
    assert probed["tpot_ms"] == pytest.approx(listed["tpot_ms"], rel=0.04)
