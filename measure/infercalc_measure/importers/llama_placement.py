"""Where llama-bench put a model: on which cards, and whether any of it stayed on the CPU."""

import re
from typing import Any

from infercalc_measure.importers.tool_result import ToolResult, number

_CPU_BACKENDS = {"cpu", "blas", "openblas"}
_SPLITS_ROWS = ("row", "tensor")


def add_placement(found: ToolResult, test: dict[str, Any]) -> None:
    """The devices that ran the test, and what must hold of the model and device named for it."""
    present = [name.strip() for name in str(test.get("gpu_info") or "").split(",") if name.strip()]
    mode, layers = test.get("split_mode", "layer"), number(test, "n_gpu_layers")
    used = _cards_used(test, len(present))
    names = {present[card] for card in used if card < len(present)}
    found.add(hardware=names.pop() if len(names) == 1 else None)
    backends = set(re.findall(r"\w+", str(test.get("backends") or "").casefold()))
    if backends and backends <= _CPU_BACKENDS:
        found.cpu_only = "this build has no GPU backend"
    elif layers == 0 or test.get("devices") == "none":
        found.cpu_only = "-ngl 0" if layers == 0 else "-dev none"
    if found.cpu_only:
        found.add(tp=1)
        return
    if used:
        found.add(tp=len(used) if mode in _SPLITS_ROWS else 1)
        found.add(pp=1 if mode in _SPLITS_ROWS else len(used))
    elif mode in _SPLITS_ROWS:
        found.needs["tp"] = f"it ran with -sm {mode}, and does not say on how many cards"
    found.gpu_layers = layers if layers and layers > 0 else None
    found.skipped = _partly_on_cpu(test)
    if number(test, "fit_target") and not found.gpu_layers:
        found.add(noisy=True)
        found.notes.append("noisy: --fit-target may have left layers on the CPU. Run it with -ngl")


def _cards_used(test: dict[str, Any], present: int) -> list[int]:
    """The cards' numbers, or none if the file does not tell."""
    listed = re.findall(r"[A-Za-z](\d{1,3})\b", str(test.get("devices") or ""))
    shares = re.findall(r"\d+(?:\.\d+)?", str(test.get("tensor_split") or ""))
    cards = [int(card) for card in listed] or list(range(present or len(shares)))
    if test.get("split_mode") == "none":
        main = int(min(max(number(test, "main_gpu") or 0, 0), len(cards)))
        return cards[main : main + 1] or [main]
    if any(map(float, shares)):
        return [card for card, share in zip(cards, shares, strict=False) if float(share)]
    return cards if listed or present else []


def _partly_on_cpu(test: dict[str, Any]) -> str | None:
    if number(test, "n_cpu_moe"):
        return "its experts ran on the CPU and the rest on a GPU"
    if is_set(test.get("no_kv_offload")):
        return "its KV cache and attention were on the CPU (-nkvo)"
    if re.search(r"=\s*(cpu|\w+_host)", str(test.get("tensor_buft_overrides")), re.IGNORECASE):
        return "some of its tensors were on the CPU (-ot)"
    return None


def is_set(flag: object) -> bool:
    """A flag, as JSON, CSV or Markdown writes it."""
    return str(flag).casefold() in ("true", "1", "1.0", "on")
