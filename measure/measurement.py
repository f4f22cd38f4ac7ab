"""One schema for every measurement: published, run here, load-tested or imported."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Measurement(BaseModel):
    """What one replica did under one load. An absent value is unknown."""

    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())

    id: str = ""
    source: str = ""
    url: str = ""
    date: str | None = None
    engine: str = "vllm"
    engine_version: str | None = None
    model: str
    weight_dtype: str | None = None
    kv_dtype: str | None = None
    hardware: str
    tp: int = 1
    pp: int = 1
    ep: int = 1
    load: Literal["static", "closed", "saturated", "open"] = "closed"
    concurrency: int | None = None
    input_tokens: float
    output_tokens: float
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    output_tok_s: float | None = None
    stat: str = ""
    note: str = ""

    dp: int = 1
    rate: float | None = None  # requests a second offered, under the `open` load
    input_cv: float | None = None  # standard deviation ÷ mean of the lengths
    output_cv: float | None = None
    graphs: bool | None = None  # whether steps were captured; absent: the engine's default
    max_num_seqs: int | None = None
    max_num_batched_tokens: int | None = None
    noisy: bool = False  # taken under contention, and so kept out of fits
