"""llama-bench's tests, as JSON, CSV or Markdown. Each is one sequence, with no server."""

import math
import re
from collections.abc import Mapping
from typing import Any

from infercalc_calc.engines.llama_cpp import MICROBATCH_TOKENS
from infercalc_calc.model.precision import WEIGHT_DTYPES, dtype_name
from infercalc_intake.errors import InputError
from infercalc_measure.importers.llama_placement import add_placement, is_set
from infercalc_measure.importers.tool_result import ToolResult, number

NOISY_DEVIATION = 0.25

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
    "backend": "backends",
    "dev": "devices",
    "ts": "tensor_split",
    "mg": "main_gpu",
    "nkvo": "no_kv_offload",
    "ncmoe": "n_cpu_moe",
    "ot": "tensor_buft_overrides",
    "fitt": "fit_target",
}


def is_test(record: Mapping[str, Any]) -> bool:
    return "avg_ts" in record and "n_gen" in record


def read(test: Mapping[str, Any]) -> ToolResult:
    """One test. The model's name is left to the user: `model_type` only guesses its size."""
    test = dict(test)
    found = ToolResult({"source": "llama-bench", "engine": "llama.cpp", "stat": "mean"})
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
    found.params = number(test, "model_n_params")
    found.add_date(test.get("test_time"))
    add_placement(found, test)
    _add_settings(found, test)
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
            row: dict[str, Any] = dict(zip(headings, cells, strict=False))
            speed = re.findall(r"\d[\d.,]*", row.get("t/s", ""))
            test = _TEST.fullmatch(row.get("test", ""))
            if not test or not speed or len(cells) != len(headings):
                raise InputError(f"{' '.join(line.split())[:80]!r} is not a row of llama-bench.")
            counts = dict(zip(("n_prompt", "n_gen", "n_depth"), test.groups(), strict=True))
            speeds = dict(zip(("avg_ts", "stddev_ts"), speed, strict=False))
            row["model_n_params"] = _params(row.get("params", ""))
            tests.append(row | counts | speeds | {"build_number": build and build[1]})
    return tests


def _weight_dtype(model_type: str) -> str | None:
    """`llama 8B Q4_K - Medium` is q4_k_m."""
    if not (named := _FILE_TYPE.search(model_type.casefold())):
        return None
    spellings = (f"{named[1]}_{(named[2] or ' ')[0]}", named[1])
    return next((name for name in map(dtype_name, spellings) if name in WEIGHT_DTYPES), named[1])


def _add_settings(found: ToolResult, test: dict[str, Any]) -> None:
    """A microbatch below the usual one is the limit on a step's tokens that the model knows."""
    batch, microbatch = number(test, "n_batch"), number(test, "n_ubatch")
    found.add(n_batch=batch, n_ubatch=microbatch)
    if (step_tokens := min(batch or math.inf, microbatch or math.inf)) < MICROBATCH_TOKENS:
        found.add(max_num_batched_tokens=step_tokens)
    if str(test.get("flash_attn")).casefold() not in ("none", "auto", "-1"):
        found.add(flash_attn=is_set(test["flash_attn"]))
    keys, values = (dtype_name(test.get(name) or "f16") for name in ("type_k", "type_v"))
    found.add(kv_dtype=keys)
    if values != keys and ("type_v" in test or "test" in test):  # Markdown omits a default
        found.add(noisy=True)
        found.notes.append(f"noisy: keys were cached in {keys} but values in {values}")
    if found.cpu_only and (threads := number(test, "n_threads")):
        found.notes.append(f"{threads:g} thread(s)")


def _params(text: str) -> float | None:
    """`8.03 B` or `134.52 M`."""
    written = re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?([MB])", text, re.ASCII)
    return float(written[1]) * (1e9 if written[2] == "B" else 1e6) if written else None
