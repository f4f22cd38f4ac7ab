"""Hold a change that should move no result to the results from before it.

    python benchmarks/baseline.py before.json     # stores them if the file is absent
    python benchmarks/baseline.py before.json     # and afterwards compares, to 1e-9

It asks seeded questions of every kind through the public functions, refusals included.
"""

import json
import math
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import infercalc

MODELS = (
    "meta-llama/Llama-3.1-8B-Instruct",
    "meta-llama/Llama-3.1-70B-Instruct",
    "Qwen/Qwen3-4B",
    "Qwen/Qwen3-32B",
    "Qwen/Qwen3-30B-A3B",
    "Qwen/Qwen3-Next-80B-A3B-Instruct",
    "google/gemma-3-27b-it",
    "openai/gpt-oss-20b",
    "openai/gpt-oss-120b",
    "deepseek-ai/DeepSeek-R1-0528",
)
DEVICES = ("h100-sxm", "h200-sxm", "b200", "a100-sxm-80gb", "l40s", "mi300x", "rtx-4090", "m4-max")
VERSIONS = {
    "vllm": (None, "0.2.1", "0.6.4.dev4", "0.8.0", "0.12.0", "0.13.0", "0.20.0", "v0.35.0"),
    "sglang": (None, "0.4.10", "0.5.6.post2", "1.0.1"),
    "trtllm": (None, "0.12.0", "1.2.0rc2"),
    "llama.cpp": (None, "b2900", "b6300", "9222"),
    "transformers": (None, "4.46.0", "5.27.0"),
    "gpt-fast": (None,),
    "other": (None,),
}
SERVERS = ("vllm", "vllm", "sglang", "trtllm", "llama.cpp", "other")
TOLERANCE = 1e-9

Question = tuple[str, dict[str, Any]]


def questions() -> Iterator[Question]:
    draw = random.Random(0)

    def rarely(**choices: tuple[Any, ...]) -> dict[str, Any]:
        return {name: draw.choice(each) for name, each in choices.items() if draw.random() < 0.2}

    def shared(engines: tuple[str, ...]) -> dict[str, Any]:
        engine = draw.choice(engines)
        return {
            "model": draw.choice(MODELS),
            "hardware": draw.choice(DEVICES),
            "engine": engine,
            "engine_version": draw.choice(VERSIONS[engine]),
            "input_tokens": draw.choice((128, 1000, 8000)),
            "output_tokens": draw.choice((1, 128, 1000)),
            **rarely(
                weight_dtype=("fp8", "int4", "nvfp4", "q4_k_m"),
                kv_dtype=("fp8", "q8_0"),
                max_num_seqs=(8, 128),
                max_num_batched_tokens=(512, 4096),
                max_model_len=("16k", "32k"),
                gpu_memory_utilization=(0.8, 0.95),
                prefix_share=(0.5, 0.9),
                provider=("aws", "coreweave"),
            ),
        }

    for number in range(560):
        loads = (
            {"concurrency": draw.choice((1, 16, 256))},
            {"load": "static", "concurrency": 8},
            {"load": "saturated"},
            {"rate": draw.choice((0.1, 2, 20)), **rarely(input_cv=(0.9,), arrival_cv=(0, 2))},
        )
        layout = draw.choice(({}, {"tp": 2}, {"tp": 8}, {"tp": 8, "pp": 2}, {"dp": 8, "ep": 8}))
        inputs = shared((*SERVERS, *VERSIONS)) | layout | draw.choice(loads)
        inputs |= rarely(draft_tokens=(3,), graphs=(False,), date=("2024-06", "2025-09"))
        yield "compare" if number % 14 == 0 else "estimate", inputs
    for _ in range(120):
        demand = draw.choice(({"rate": 5}, {"rate": 200}, {"users": 2000}, {"devices": 16}))
        inputs = shared(SERVERS) | demand | {"ttft_ms": 3000, "tpot_ms": draw.choice((40, 100))}
        yield "plan", inputs | rarely(spare_replicas=(1,), hardware=(None,), all_plans=(True,))


def answers() -> Iterator[dict[str, Any]]:
    for function, inputs in questions():
        try:
            answer = getattr(infercalc, function)(**inputs)
        except infercalc.InputError as error:
            answer = str(error)
        yield {"function": function, "inputs": inputs, "answer": answer}
    yield {"function": "validate", "inputs": {}, "answer": infercalc.validate()}


def differences(old: Any, new: Any, place: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() | new.keys():
            yield from differences(old.get(key, "absent"), new.get(key, "absent"), f"{place} {key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from differences(*pair, place)
    elif isinstance(old, float) and isinstance(new, float):
        if not math.isclose(old, new, rel_tol=TOLERANCE, abs_tol=TOLERANCE**2):
            yield f"{place}: {old} became {new}"
    elif old != new:
        yield f"{place}: {old!r:.200} became {new!r:.200}"


def main(path: Path) -> int:
    now = json.loads(json.dumps(list(answers())))
    if not path.exists():
        path.write_text(json.dumps(now))
        print(f"Stored {len(now)} answers")
        return 0
    changed = 0
    for old, new in zip(json.loads(path.read_text()), now, strict=True):
        if first := next(differences(old, new), None):
            changed += 1
            print(f"{old['function']}({old['inputs']})\n {first}")
    print(f"{changed} of {len(now)} answers changed")
    return int(changed > 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["INFERCALC_HOME"]:
        sys.exit(main(Path(sys.argv[1])))
