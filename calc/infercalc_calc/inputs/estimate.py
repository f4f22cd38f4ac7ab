"""The inputs of `estimate` and `compare`: one replica, and the load on it."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from infercalc_calc.inputs.kinds import (
    MAX_CONCURRENCY,
    Degree,
    Drafted,
    LoadName,
    Month,
    Name,
    Rate,
    Several,
    Share,
    Workers,
)
from infercalc_calc.inputs.shared import (
    AdaptersAndImages,
    Drafting,
    EngineSettings,
    ModelChoice,
    Pricing,
    RequestShape,
)
from infercalc_intake.declarations import Inputs
from infercalc_intake.values import Flag, Number, PositiveCount


class Placement(ModelChoice):
    """Model and hardware."""

    hardware: Name
    """Hardware: a device's id or name. `infercalc hardware` lists them."""
    tp: Degree = 1
    """TP: tensor parallelism, the devices that split each layer."""
    pp: Degree = 1
    """PP: pipeline parallelism, the stages that each hold some of the layers."""
    ep: Degree = 1
    """EP: expert parallelism, the ranks that whole experts are dealt over. It adds no devices."""
    dp: Degree = 1
    """DP: data-parallel attention, in groups of tp devices that share only the experts."""
    cp: Degree = 1
    """CP: context parallelism, the ranks that split a cache that they would otherwise copy. It
    adds no devices."""
    weight_dtype: Name | None = None
    """Weights: their format, such as bf16, fp8, int4 or q4_k_m. Default: the checkpoint's."""
    kv_dtype: Name | None = None
    """KV cache: its format, such as bf16 or fp8. Default: that of the activations."""


class EngineChoice(EngineSettings):
    """Engine settings."""

    engine: Name | None = None
    """Engine: vllm, sglang, trtllm, llama.cpp, transformers, gpt-fast or other. Default: vllm, or
    llama.cpp on a Mac and for GGUF formats."""
    date: Month | None = None
    """Or the version's month: YYYY-MM, which stands in for a version that is not known."""
    graphs: Flag | None = None
    """Graphs: true or false, whether decode steps are captured as graphs. Default: the engine's."""
    kv_load_us: Annotated[Number, Field(ge=0, le=1e9)] | None = None
    """Cache loading: the wait for prefixes from the CPU cache, in microseconds for each token of a
    prompt. A plan works it out. Default: none."""


class DraftLength(Drafting):
    """Speculation."""

    draft_tokens: Drafted = 0
    """Draft tokens: under speculative decoding, the tokens drafted before each step."""

    @model_validator(mode="after")
    def _can_accept_so_many(self) -> Self:
        if (self.accept_length or 1) > self.draft_tokens + 1:
            raise ValueError(
                "accept_length: a step yields at most draft_tokens + 1. Correct one of them."
            )
        return self


class Pools(Inputs):
    """Separate prefill and decode pools."""

    prefill_workers: Workers | None = None
    """Prefill workers: those of a pool that only prefills. tp, pp, ep and dp are then a decode
    worker's, and the load and the throughput the whole system's."""
    prefill_tp: Degree | None = None
    """A prefill worker's TP: with none of the three given, its layout is a decode worker's."""
    prefill_dp: Degree | None = None
    """A prefill worker's DP: its groups of data-parallel attention."""
    prefill_ep: Degree | None = None
    """A prefill worker's EP: the ranks that its experts are dealt over."""
    decode_workers: Workers | None = None
    """Decode workers: those of the pool that only decodes. Default: 1."""

    @model_validator(mode="after")
    def _has_both_pools(self) -> Self:
        others = (self.prefill_tp, self.prefill_dp, self.prefill_ep, self.decode_workers)
        if any(others) and not self.prefill_workers:
            raise ValueError("prefill_workers: separate pools need their number. Give at least 1.")
        return self


class ReplicaInputs(Pricing, Pools, DraftLength, AdaptersAndImages, EngineChoice, Placement):
    """Prices."""

    provider: Name | None = None
    """Provider: whose price to use. Default: the cheapest named provider."""

    @property
    def prefill_layout(self) -> dict[str, int]:
        """The degrees of a prefill worker."""
        given = {"tp": self.prefill_tp, "dp": self.prefill_dp, "ep": self.prefill_ep}
        if not any(given.values()):
            return {"tp": self.tp, "dp": self.dp, "ep": self.ep, "pp": self.pp, "cp": 1}
        return {name: degree or 1 for name, degree in given.items()} | {"pp": self.pp, "cp": 1}

    @property
    def devices(self) -> int:
        """Those of the replica; with separate pools, of all their workers."""
        worker = self.tp * self.pp * self.dp
        if not self.prefill_workers:
            return worker
        prefill = math.prod(self.prefill_layout[name] for name in ("tp", "pp", "dp"))
        return self.prefill_workers * prefill + (self.decode_workers or 1) * worker


class LoadInputs(RequestShape):
    """Load."""

    load: LoadName | None = None
    """Load: closed (users who each wait for their answer), static (one batch), saturated (an
    endless queue) or open (a rate). Default: open with a rate, and otherwise closed."""
    concurrency: Annotated[PositiveCount, Field(le=MAX_CONCURRENCY)] | None = None
    """Users at once: those on one replica, or the size of a static batch. Default: 1."""
    rate: Rate | None = None
    """Requests/s: those that arrive at one replica, at random."""
    requests: Annotated[PositiveCount, Field(le=10**9)] | None = None
    """Requests in the run: a benchmark of so many, which starts on an empty server and drains.
    Default: an endless run."""

    @model_validator(mode="after")
    def _one_kind_of_load(self) -> Self:
        if self.load in (None, "open") and self.rate and self.concurrency:
            raise ValueError("rate: give either rate or concurrency, not both.")
        if self.load == "open" and self.rate is None:
            raise ValueError("rate: an open load needs the requests a second that arrive.")
        if self.load not in (None, "open") and self.rate:
            raise ValueError(f"rate: a {self.load} load has no rate. Leave out load, or the rate.")
        return self


class EstimateInputs(LoadInputs, ReplicaInputs):
    """One replica under one load."""


class CompareInputs(EstimateInputs):
    """Beside the baseline."""

    with_model: Several[Name] = ()
    """Other models: one row each."""
    with_hardware: Several[Name] = ()
    """Other hardware: one row each."""
    with_engine: Several[Name] = ()
    """Other engines: one row each."""
    with_weight_dtype: Several[Name] = ()
    """Weights to try: one row each. Default: 16, 8 and 4 bits."""
    with_kv_dtype: Several[Name] = ()
    """KV caches to try: one row each. Default: 16 and 8 bits."""
    with_prefix_share: Annotated[Share, Field(gt=0)] = 0.5
    """Cached share to try: that of prompt tokens, in the row for prefix caching."""
    with_draft_tokens: Annotated[PositiveCount, Field(le=64)] = 3
    """Draft tokens to try: those of the row for speculative decoding."""
