"""Published deployments of hundreds of GPUs, none of which is in the fit.

    python benchmarks/whole_systems.py

Figures are tokens a second for each GPU of a phase. docs/large-models.md names their sources.
The GB200 prefill workers kept some weights on the host, which is not modelled, so here they have
twice the ranks.
"""

from collections.abc import Iterator
from typing import Any

import infercalc

R1, K2 = "deepseek-ai/DeepSeek-R1-0528", "moonshotai/Kimi-K2.5"
FP8 = {"weight_dtype": "fp8", "kv_dtype": "bf16"}
FP4 = {"weight_dtype": "nvfp4", "kv_dtype": "fp8"}
PLENTY = 1000  # workers, so that the other pool never limits
ENGINE = {"engine": "sglang", "gpu_memory_utilization": 0.9, "text_only": True}

# Name, published figure, setup, ranks, prompt, and for decoding the answer and a rank's batch.
PREFILL = [
    ("DeepSeek's profile", 7839, {"hardware": "h800", **FP8}, 32, 4096),
    ("SGLang on H100", 6818, {"hardware": "h100-sxm", **FP8}, 32, 2048),
    ("SGLang on GB200, fp8", 18471, {"hardware": "gb200", **FP8}, 8, 2000),
    ("SGLang on GB200, nvfp4", 26156, {"hardware": "gb200", **FP4}, 4, 2000),
    ("vLLM on GB200", 26200, {"hardware": "gb200", **FP4, "engine": "vllm"}, 4, 2000),
    ("Kimi K2 on H200", 7000, {"hardware": "h200-sxm", **FP8, "model": K2}, 32, 2000),
]
DECODE = [
    ("DeepSeek's profile", 2325, {"hardware": "h800", **FP8}, 128, 4000, 192, 128),
    ("SGLang on H100", 2785, {"hardware": "h100-sxm", **FP8}, 72, 1950, 100, 256),
    ("SGLang on GB200, fp8", 9087, {"hardware": "gb200", **FP8}, 48, 2000, 100, 768),
    ("SGLang on GB200, nvfp4", 13386, {"hardware": "gb200", **FP4}, 48, 2000, 100, 1408),
    ("vLLM on H200", 2200, {"hardware": "h200-sxm", **FP8, "engine": "vllm"}, 32, 2000, 2000, 256),
    ("vLLM on GB200", 10100, {"hardware": "gb200", **FP4, "engine": "vllm"}, 8, 2000, 2000, 1024),
    ("Kimi K2 on H200", 3000, {"hardware": "h200-sxm", **FP8, "model": K2}, 96, 2000, 100, 480),
    ("SGLang, 2 long requests a GPU", 60.4, {"hardware": "h200-sxm", **FP8}, 16, 65536, 4096, 2),
]
DAY_GPUS = 1814
DAY = {  # 608B tokens in and 168B out, at a mean context of 4,989 and 21 tokens/s a user
    **{"model": R1, "hardware": "h800", "engine": "sglang", **FP8, "pools": "any"},
    **{"input_tokens": 4383, "output_tokens": 1211, "rate": 168e9 / 1211 / 86400},
    **{"prefix_share": 0.563, "tpot_ms": 50, "ttft_ms": 10_000, "percentile": 50, "headroom": 0},
    "usd_per_device_hour": 2,
}


def _saturated(setup: dict[str, Any], ranks: int, **more: Any) -> float:
    layout = {"model": R1, **ENGINE, **setup, "dp": ranks, "ep": ranks}
    return infercalc.estimate(**layout, load="saturated", **more)["requests_s"] / ranks


def figures() -> Iterator[tuple[str, float, float]]:
    """Each name, with the predicted and the published figure."""
    for name, published, setup, ranks, prompt in PREFILL:
        pools = {"prefill_workers": 1, "decode_workers": PLENTY, "max_num_batched_tokens": 16384}
        rate = _saturated(setup, ranks, input_tokens=prompt, output_tokens=2, **pools)
        yield f"{name}, prefill", rate * prompt, published
    for name, published, setup, ranks, prompt, answer, batch in DECODE:
        pools = {"prefill_workers": PLENTY, "max_num_seqs": batch, "max_num_batched_tokens": 2048}
        rate = _saturated(setup, ranks, input_tokens=prompt, output_tokens=answer, **pools)
        yield f"{name}, decode", rate * answer, published
    yield "DeepSeek's day, GPUs", infercalc.plan(**DAY)[0]["devices"], DAY_GPUS


if __name__ == "__main__":
    for title, predicted, real in figures():
        print(f"{title:40} {predicted:8,.0f} against {real:8,.0f}: {predicted / real:.2f}")
