"""llama-bench's tests, as JSON, CSV or Markdown. Each is one sequence, with no server."""

import re
from collections.abc import Mapping
from typing import Any

from calc.model.precision import WEIGHT_DTYPES, dtype_name
from intake.errors import InputError
from measure.importers.found import Found, number

NOISY_DEVIATION = 0.25
ALL_LAYERS = 99  # llama-bench's default for the layers on the GPU

MARKDOWN_HEADER = re.compile(r"^ *\|\s*model\s*\|[^\n]*\|\s*t/s\s*\|", re.MULTILINE | re.IGNORECASE)
_TEST = re.compile(r"(?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: @ d(\d+))?", re.ASCII)
_BUILD = re.compile(r"^build: \w+ \((\d+)\)", re.MULTILINE)
_FILE_TYPE = re.compile(r"\b(i?q\d_\w+|b?f16|f32|mxfp4)\b(?: - (small|medium|large))?")
_MARKDOWN_COLUMNS = {
    "model": "model_type",
    "threads": "n_threads",
    "ngl": "n_gpu_layers",
    "fa": "flash_attn",
    "sm": "split_mode",
}


def is_test(record: Mapping[str, Any]) -> bool:
    return "avg_ts" in record and "n_gen" in record


def read(test: Mapping[str, Any]) -> Found:
    """One test. The model's name is left to the user: `model_type` only guesses its size."""
    test = dict(test)
    found = Found({"source": "llama-bench", "engine": "llama.cpp", "stat": "mean"})
    prompt, generated, depth = (number(test, key) or 0 for key in ("n_prompt", "n_gen", "n_depth"))
    speed = number(test, "avg_ts") or 0
    if speed <= 0 or min(prompt, generated) < 0 or not (prompt or generated):
        raise InputError("a test needs avg_ts above 0, and n_prompt or n_gen.")
    if prompt and depth:
        found.add(cached_share=depth / (prompt + depth))
    if not generated:
        found.add(ttft_ms=1e3 * prompt / speed)
    elif not prompt:
        found.add(tpot_ms=1e3 / speed)
    else:  # the rate counts the prompt's tokens too
        found.add(output_tok_s=speed * generated / (prompt + generated))
    found.add(load="static", concurrency=1)
    found.add(input_tokens=max(1, prompt + depth), output_tokens=max(1, generated))
    if (deviation := (number(test, "stddev_ts") or 0) / speed) > NOISY_DEVIATION:
        found.add(noisy=True)
        found.notes.append(f"noisy: the repeats deviate by {deviation:.0%}")
    build = number(test, "build_number") or 0  # 1 where it was built without its history
    found.add(engine_version=f"b{build:.0f}" if build > 1 else None)
    found.add(weight_dtype=_weight_dtype(str(test.get("model_type"))))
    found.add(kv_dtype=dtype_name(test.get("type_k") or "f16"))
    found.add_date(test.get("test_time"))
    _add_devices(found, test)
    return found


def markdown_tests(text: str) -> list[dict[str, Any]]:
    """The rows of every table in the text, under the JSON's names."""
    build = _BUILD.search(text)
    tests, headings = [], None
    for line in text.split("\n"):
        cells = [cell.strip() for cell in line.strip().strip("|").split("|")]
        if MARKDOWN_HEADER.match(line[:2000]):
            headings = [_MARKDOWN_COLUMNS.get(cell.casefold(), cell.casefold()) for cell in cells]
        elif headings and line.lstrip().startswith("|") and cells[0].strip("-: "):
            row = dict(zip(headings, cells, strict=False))
            speed = re.findall(r"\d[\d.,]*", row.get("t/s", ""))
            test = _TEST.fullmatch(row.get("test", ""))
            if not test or not speed or len(cells) != len(headings):
                raise InputError(f"{' '.join(line.split())[:80]!r} is not a row of llama-bench.")
            counts = dict(zip(("n_prompt", "n_gen", "n_depth"), test.groups(), strict=True))
            speeds = dict(zip(("avg_ts", "stddev_ts"), speed, strict=False))
            tests.append(row | counts | speeds | {"build_number": build and build[1]})
    return tests


def _weight_dtype(model_type: str) -> str | None:
    """`llama 8B Q4_K - Medium` is q4_k_m."""
    if not (named := _FILE_TYPE.search(model_type.casefold())):
        return None
    spellings = (f"{named[1]}_{(named[2] or ' ')[0]}", named[1])
    return next((name for name in map(dtype_name, spellings) if name in WEIGHT_DTYPES), named[1])


def _add_devices(found: Found, test: dict[str, Any]) -> None:
    gpus = [name.strip() for name in str(test.get("gpu_info") or "").split(",") if name.strip()]
    layers = number(test, "n_gpu_layers")
    if gpus and layers != 0:
        mode = test.get("split_mode", "layer")
        found.add(hardware=gpus[0] if len(set(gpus)) == 1 else None)
        found.add(tp=len(gpus) if mode in ("row", "tensor") else 1)
        found.add(pp=len(gpus) if mode == "layer" else 1)
    elif "gpu_info" in test:
        found.add(tp=1)
    if 0 < (layers or 0) < ALL_LAYERS:
        found.notes.append(f"at most {layers:g} layers ran on the GPU")
    if number(test, "n_cpu_moe"):
        found.skipped = "its experts ran on the CPU and the rest on a GPU"
    if test.get("type_v", test.get("type_k")) != test.get("type_k"):
        found.notes.append("keys and values were cached in different formats")
    if threads := number(test, "n_threads"):
        found.notes.append(f"{threads:g} thread(s)")
