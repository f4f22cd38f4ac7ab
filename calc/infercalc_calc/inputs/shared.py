"""The groups of inputs that mean the same to `estimate`, `compare` and `plan`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from infercalc_calc.inputs.kinds import (
    AcceptLength,
    Dollars,
    DraftKindName,
    ImageSize,
    Limit,
    Name,
    Sequences,
    Share,
    Spread,
    Tokens,
)
from infercalc_intake.declarations import Inputs
from infercalc_intake.values import Count, Flag, Fraction, Number, Positive, PositiveCount

DEFAULT_INPUT_TOKENS, DEFAULT_OUTPUT_TOKENS = 1024, 256


class ModelChoice(Inputs):
    """Model and hardware."""

    model: Name
    """Model: a preset's Hugging Face id, any other Hub id, a config.json, a checkpoint folder, a
    GGUF file, or dimensions (layers=32,hidden=4096,...)."""


class RequestShape(Inputs):
    """Requests."""

    input_tokens: Tokens | None = None
    """Input tokens: the mean length of a prompt. Default: 1,024; in an estimate with no rate, what
    fills max_model_len if that is given."""
    output_tokens: Tokens | None = None
    """Output tokens: the mean length of an answer. Default: 256."""
    input_cv: Spread | None = None
    """Input spread: the standard deviation ÷ the mean of prompt lengths. Default: 0.9 in a
    plan, and 0 in an estimate."""
    output_cv: Spread | None = None
    """Output spread: the same for answers. Default: 0.7 in a plan, and 0 in an estimate."""
    arrival_cv: Spread = 1
    """Burstiness: the standard deviation ÷ the mean of the gaps between arrivals. 1 is Poisson."""
    prefix_share: Share = 0
    """Cached share of the prompt: the share of prompt tokens that the prefix cache holds. A plan
    for sessions grants only as much of it as the fleet can hold."""
    miss_share: Share = 0
    """Cache misses: the share of requests that find none of their prompt cached. The others share
    all of prefix_share between them."""
    percentile: Annotated[Number, Field(ge=50, le=99.9)] = 95
    """Percentile: the percentile of requests that tail latencies and targets are stated for."""

    @model_validator(mode="after")
    def _hits_can_hold_the_share(self) -> Self:
        if self.prefix_share + self.miss_share > 1 + 1e-9:
            raise ValueError(
                "miss_share: the requests that hit the cache are too few to make up prefix_share. "
                "The two may add up to 1 at most."
            )
        return self


class EngineSettings(Inputs):
    """Engine settings."""

    engine_version: Name | None = None
    """Engine version: such as 0.19.0 or b7948. Default: the newest known, at the speed of the
    newest that was measured."""
    gpu_memory_utilization: Annotated[Positive, Field(le=1)] | None = None
    """Memory fraction: as the engine's own flag means it. Default: the engine's."""
    max_model_len: Limit | None = None
    """Longest request, tokens: the engine refuses longer ones. Default: the request's length; in a
    plan, room for 999 requests in 1,000."""
    max_num_seqs: Sequences | None = None
    """Most requests at once: further ones wait. Default: the engine's; a plan searches it."""
    max_num_batched_tokens: Limit | None = None
    """Most tokens a step: longer prompts are cut into chunks. Default: the engine's; a plan
    searches it."""
    kv_offload_gb: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    """CPU cache, GB: the host memory in which one replica keeps prefixes. A plan works out the hits
    that it adds. Default: none."""


class AdaptersAndImages(Inputs):
    """Adapters and images."""

    adapters: Annotated[Count, Field(ge=0, le=10**6)] | None = None
    """Adapters in use: the LoRA adapters that requests are spread over evenly. Default: as many as
    max_loras, or none."""
    max_loras: Annotated[PositiveCount, Field(le=10**4)] | None = None
    """Adapter slots: the most adapters on the device, and so in one step. Default: one for each
    adapter in use."""
    max_lora_rank: Annotated[PositiveCount, Field(le=512)] | None = None
    """Adapter rank: the largest that a slot holds. Default: 16."""
    images: Annotated[Number, Field(ge=0, le=1000)] | None = None
    """Images a request: their tokens come on top of input_tokens. Default: none."""
    image_size: ImageSize | None = None
    """Image size: width and height in pixels, such as 1920x1080. Default: 1024x1024."""
    text_only: Flag | None = None
    """Text only: true leaves a vision model's encoder unloaded. Default: false."""

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if self.max_lora_rank and self.adapters is None and not self.max_loras:
            raise ValueError("max_lora_rank: it is that of adapters. Give adapters or max_loras.")
        if self.image_size and self.images is None:
            raise ValueError("image_size: give images too, the number of them in a request.")
        if self.images and self.text_only:
            raise ValueError("images: text_only leaves the encoder unloaded. Give one of the two.")
        return self


class Drafting(Inputs):
    """Speculation."""

    draft_kind: DraftKindName | None = None
    """Draft kind: mtp, eagle, or model with a draft_model. Default: mtp where the model has such a
    module, and otherwise eagle."""
    draft_model: Name | None = None
    """Draft model: a smaller model with the same tokenizer, named as any model is."""
    acceptance_rate: Share | None = None
    """Acceptance rate: the chance that a drafted token is kept. Default: 0.8 for mtp, and
    otherwise 0.7."""
    accept_length: AcceptLength | None = None
    """Accepted length: the mean tokens that a step yields, its own included, in place of a rate."""
    draft_cost: Fraction | None = None
    """Draft cost: the time to draft one token, as a share of a plain decode step. Default: from the
    draft's size."""

    @model_validator(mode="after")
    def _names_its_draft(self) -> Self:
        if self.draft_kind == "model" and not self.draft_model:
            raise ValueError("draft_model: name the model that drafts.")
        if self.draft_model and self.draft_kind not in (None, "model"):
            raise ValueError(
                f"draft_model: {self.draft_kind} has no model of its own. Leave it out."
            )
        return self


class Pricing(Inputs):
    """Prices."""

    price_kind: Name = "on-demand"
    """Kind of price: on-demand, spot, reserved, capacity-block or community."""
    usd_per_device_hour: Annotated[Dollars, Field(le=1e6)] | None = None
    """Your own USD a device-hour: the rate for one device, in place of the catalog's."""
