"""SGLang's start-up log. Its "GB" is GiB."""

from typing import Any

from infercalc_measure.importers import sglang
from infercalc_measure.startup.logged import (
    GIB,
    Startup,
    argument,
    every,
    figure,
    last,
    out_of_memory,
    since_last,
)

_ARGUMENTS = "server_args=ServerArgs"
_WORDS = {"none": None, "true": True, "false": False}


class _ServerArgs(dict[str, Any]):
    """The logged arguments, as `server_info` would give them. Each is read when asked for."""

    def __init__(self, line: str) -> None:
        self.line = line

    def get(self, name: str, default: Any = None, /) -> Any:
        value = argument(self.line, name)
        return default if value is None else _WORDS.get(value.casefold(), value)


def read(text: str) -> Startup | None:
    if not every(text, f"{_ARGUMENTS}|max_total_num_tokens=<n> chunked"):
        return None
    text = since_last(text, _ARGUMENTS)
    setup = sglang.setup(_ServerArgs(last(text, f"{_ARGUMENTS}.*") or ""))
    setup["max_model_len"] = figure(text, r"\bcontext_len=<n>")
    if not every(text, _ARGUMENTS):
        del setup["tp"], setup["dp"]
    pools = [line for line in text.split("\n") if "kv cache is allocated" in line.casefold()]
    first_rank = [line for line in pools if _rank(line) == _rank(pools[0])]
    sizes = [float(size) for line in first_rank for size in every(line, "size: <n> GB")]
    weights = every(text, r"Load weight end\..*mem usage=<n> GB")  # a draft model's come later
    return Startup(
        setup,
        kv_tokens=figure(text, "max_total_num_tokens=<n>"),
        kv_pool_bytes=sum(sizes) * GIB or None,
        weight_bytes=float(weights[0]) * GIB if weights else None,
        failure=out_of_memory(text, "fired up"),
    )


def _rank(line: str) -> list[str]:
    """`[2026-08-01 23:40:01 DP0 TP1]` is the rank DP0 TP1."""
    return every(line.partition("]")[0], r"\b[A-Z]P\d+")
