"""The slowdown from adapters, and the time of a vision encoder, against published figures.

    python benchmarks/adapters_images.py

Where a source does not state a setting, the one assumed is given here.
"""

import statistics
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from scipy.optimize import least_squares

import infercalc
from infercalc_calc.step import additions

EXAONE = "layers=30,hidden=2560,heads=32,kv_heads=8,intermediate=7168,vocab=102400,tied=true"
CONSTANTS = ("ADAPTER_KERNEL_S", "ADAPTER_PASSES", "LEGACY_ADAPTER_PASSES", "ADAPTER_LAUNCH_S")
GUESSES = np.array([5e-6, 2, 4, 1e-4])


class Pair(NamedTuple):
    source: str
    kept: float  # of the throughput without adapters
    setup: dict[str, Any]
    adapters: dict[str, Any]

    def error(self) -> float:
        base, adapted = (infercalc.estimate(**self.setup, **more) for more in ({}, self.adapters))
        return adapted["output_tok_s"] / base["output_tok_s"] / self.kept - 1


def _run(model: str, hardware: str, lengths: tuple[int, int], **more: Any) -> dict[str, Any]:
    tokens = dict(zip(("input_tokens", "output_tokens"), lengths, strict=True))
    return {"model": model, "hardware": hardware, **tokens, **more}


_LLAMA = _run("Llama-2-7b-hf", "a100-sxm-80gb", (246, 235), load="saturated", date="2024-12")
PAIRS = [
    Pair(
        "david-xinyuwei/EXAONE-Multi-LoRA-on-Azure",
        209.5 / 346.3,
        _run(EXAONE, "h100-nvl", (36, 128), engine_version="0.15.1"),
        {"adapters": 1, "max_lora_rank": 32},
    ),
    Pair(
        "brianosaurus/multilora-serving-study",
        10_300 / 12_900,
        _run("Qwen2.5-1.5B", "rtx-4090", (256, 128), load="saturated", engine_version="0.34.0"),
        {"adapters": 1, "max_loras": 16},
    ),
    Pair("vllm#11267", 1788 / 2694, _LLAMA, {"adapters": 1, "max_lora_rank": 8}),
    Pair("vllm#11267", 1792 / 2694, _LLAMA, {"adapters": 4, "max_lora_rank": 8}),
    Pair(
        "vllm#10898",
        15 / 23,
        _run("Llama-2-7b-hf", "a100-sxm-40gb", (32, 3000), tp=8, date="2024-12"),
        {"adapters": 0, "max_loras": 1},
    ),
    Pair(
        "vllm#13204",  # an A100 and one user are assumed
        6.5 / 17.6,
        _run("Qwen2.5-72B", "a100-sxm-80gb", (128, 256), weight_dtype="int4", graphs=False)
        | {"engine_version": "0.7.0"},
        {"adapters": 1},
    ),
    Pair(
        "sglang#27329",  # an H200 and 32 users are assumed
        0.635,
        _run("Qwen3.5-35B-A3B", "h200-sxm", (1024, 1024), weight_dtype="fp8", concurrency=32)
        | {"engine": "sglang", "date": "2026-06"},
        {"adapters": 4},
    ),
]
ENCODER_MS = {224: 15.1, 448: 27.2, 672: 56, 896: 112, 1120: 182, 1344: 300, 1568: 475}
"""By the side of a square image: Qwen3.5's encoder on an RTX 3090 (ashalliants/ninfer-3090#78)."""


def _errors(pairs: list[Pair], factors: Any) -> list[float]:
    with mock.patch.multiple(additions, **dict(zip(CONSTANTS, GUESSES * factors, strict=True))):
        return [pair.error() for pair in pairs]


def fitted(pairs: list[Pair]) -> Any:
    def residuals(factors: Any) -> Any:
        return [*_errors(pairs, factors), *(0.05 * np.log(factors))]

    return least_squares(residuals, np.ones(len(GUESSES)), bounds=(0.1, 10), max_nfev=8).x


def encoder_ms(side: int) -> float:
    """What the images add to a prefill of as many tokens."""
    setup = {"model": "Qwen3.6-27B", "hardware": "rtx-3090", "weight_dtype": "int4"}
    setup |= {"max_num_seqs": 8, "max_num_batched_tokens": 4096}
    seen = infercalc.estimate(**setup, images=1, image_size=f"{side}x{side}", input_tokens=20)
    text = infercalc.estimate(**setup, input_tokens=20 + seen["image_tokens"])
    return seen["prefill_ms"] - text["prefill_ms"]


if __name__ == "__main__":
    held_out = []
    for pair in PAIRS:
        others = [each for each in PAIRS if each.source != pair.source]
        held_out += _errors([pair], fitted(others))
        print(f"{pair.source}: {pair.error():+.0%} as shipped, {held_out[-1]:+.0%} held out")
    print(f"Median, held out: {statistics.median(map(abs, held_out)):.0%}")
    print("Fitted to all:", dict(zip(CONSTANTS, GUESSES * fitted(PAIRS), strict=True)))
    for side, measured in ENCODER_MS.items():
        print(f"Encoder at {side} pixels: {encoder_ms(side):.0f} ms for {measured:.0f}")
