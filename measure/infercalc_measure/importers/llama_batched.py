"""llama-batched-bench: B prompts of PP tokens are read, and then decode TG tokens together."""

import re
from typing import Any

from infercalc_intake.errors import InputError
from infercalc_intake.table import read_table
from infercalc_measure.importers.tool_result import ToolResult, number

HEADER = re.compile(r"^.{0,100}?\bT_PP\b.{0,60}?\bT_TG\b", re.IGNORECASE | re.MULTILINE)

_COLUMNS = {"pp": "pp", "tg": "tg", "b": "pl", "t_pp_s": "t_pp", "t_tg_s": "t_tg"}
_ROW = re.compile(r'[\s|,;"]*\d+"?\s*[|,;\t]')
_SETTING = re.compile(r"\b(n_batch|n_ubatch|flash_attn|is_pp_shared|n_gpu_layers) = (-?\d{1,9})")


def is_test(record: dict[str, Any]) -> bool:
    return set(_COLUMNS.values()) <= record.keys()


def table_tests(text: str, field: str) -> list[dict[str, Any]]:
    """The rows of the tables in a log, as `--output-format jsonl` would give them."""
    tables: list[tuple[dict[str, str], list[str]]] = []
    settings: dict[str, str] = {}
    for line in text.split("\n"):
        if HEADER.match(line):
            tables.append((settings, [line]))
        elif tables and _ROW.match(line):
            tables[-1][1].append(line)
        else:
            settings = settings | dict(_SETTING.findall(line.casefold()))
    return [
        stated | {key: row.get(name) for name, key in _COLUMNS.items()}
        for stated, lines in tables
        for row in read_table("\n".join(lines).encode(), field, required=tuple(_COLUMNS))
    ]


def read(test: dict[str, Any]) -> ToolResult:
    """One batch. Its prompts give the first token, and each of TG steps another."""
    prompt, steps, batch, prefill_s, decode_s = (
        number(test, key) or 0 for key in _COLUMNS.values()
    )
    if min(prompt, steps, batch, prefill_s, decode_s) <= 0:
        raise InputError("a test needs PP, TG, B, T_PP and T_TG above 0.")
    found = ToolResult({"source": "llama-batched-bench", "engine": "llama.cpp", "stat": "mean"})
    found.add(load="static", concurrency=batch, input_tokens=prompt, output_tokens=steps)
    found.add(ttft_ms=1e3 * prefill_s, tpot_ms=1e3 * decode_s / steps)
    found.add(n_batch=number(test, "n_batch"), n_ubatch=number(test, "n_ubatch"))
    if (flash := number(test, "flash_attn")) in (0, 1):  # -1 leaves it to the engine
        found.add(flash_attn=bool(flash))
    layers = number(test, "n_gpu_layers")
    found.gpu_layers = layers if layers and layers > 0 else None
    found.cpu_only = "-ngl 0" if layers == 0 else None
    if number(test, "is_pp_shared") and batch > 1:
        found.skipped = "its sequences shared one prompt. Run it without -pps"
    return found
