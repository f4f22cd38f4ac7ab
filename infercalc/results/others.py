"""The keys of the other results."""

from typing import Any, NotRequired, TypedDict

from infercalc.results.estimate import Headline


class ComparisonRow(Headline):
    """A row of a comparison."""

    change: str
    """Change: what sets the row apart from the baseline, in words and as a kind."""
    kind: str
    note: str | None
    """Note: what else to know about the row."""
    backed: bool
    """Backed by measurement: some measurement covers all that the row rests on."""
    cannot_start: str | None
    """Cannot start: as in an estimate."""
    image_tokens: int
    """Image tokens: as in an estimate."""
    replicas: int
    """Replicas: the devices, the throughput and the bill are those of all together."""
    output_tok_s_per_device: float | None
    """Tokens/s a device: the throughput ÷ the devices. A sweep has it too, and its `frontier` is
    true where no other row of the same model and lengths beats both this and `user_tok_s`."""
    ttft_ms_ratio: float | None
    """× baseline: the row's figure ÷ the baseline's."""
    tpot_ms_ratio: float | None
    output_tok_s_ratio: float | None
    usd_per_m_output_tokens_ratio: float | None
    stops_paying_at_concurrency: NotRequired[int | None]
    """Stops paying at: the batch, and the acceptance rate, past which speculation is no gain."""
    break_even_acceptance_rate: NotRequired[float | None]
    transfer_ms: NotRequired[float]
    """Transfer: a prompt's cache between separate pools, and the ratio of their replicas."""
    prefill_replicas_per_decode: NotRequired[float]


class ModelSizes(TypedDict):
    """A model."""

    model: str
    """Model: its name, its family, its shape and its longest context."""
    model_type: str
    layers: int
    layer_kinds: list[str]
    hidden_size: int
    vocab_size: int
    max_context: int | None
    params_total: int
    """Parameters: with vision and audio towers. Tied tables count once, and layers for multi-token
    prediction do not count."""
    params_text: int
    """Text parameters: the decoder with its embeddings and its output head."""
    params_active: int
    """Active parameters: those, less the routed experts that a token skips."""
    weight_bytes: int
    """Weights: in this format, with scales and zero points, before any padding by an engine."""
    weight_dtype: str
    checkpoint_bytes: int | None
    """Checkpoint: the tensors on disk, for a folder or a GGUF file."""
    kv_bytes: int
    """KV cache: one sequence's, without paging, at this context and in this format."""
    context: int
    kv_dtype: str
    state_bytes: int
    """State: one sequence's recurrent and convolution state."""
    verified: NotRequired[bool]
    """Verified: with `verify`, whether transformers' own counts are all within 0.1%."""
    transformers_version: NotRequired[str]
    transformers_params_total: NotRequired[int]
    transformers_params_text: NotRequired[int]
    transformers_kv_bytes: NotRequired[int | None]
    warnings: list[str]
    """Warnings: whatever is in doubt."""


class MeasurementRow(TypedDict, total=False):
    """A measurement beside its prediction.

    It also has every column of a measurement.
    """

    id: str | None
    ttft_ms: float | None
    tpot_ms: float | None
    output_tok_s: float | None
    mbu: float | None
    predicted_ttft_ms: float | None
    """Predicted: the figure that an estimate gives for the same setup and load."""
    predicted_tpot_ms: float | None
    predicted_output_tok_s: float | None
    predicted_mbu: float | None
    predicted_ttft_ms_low: float | None
    """Predicted range: the ends of the prediction's 80% range."""
    predicted_ttft_ms_high: float | None
    predicted_tpot_ms_low: float | None
    predicted_tpot_ms_high: float | None
    predicted_output_tok_s_low: float | None
    predicted_output_tok_s_high: float | None
    mbu_from: str | None
    """MBU from: tpot, or throughput where the run has no TPOT and one was derived from that."""
    ttft_ms_error: float | None
    """Error: predicted ÷ measured − 1."""
    tpot_ms_error: float | None
    output_tok_s_error: float | None
    mbu_error: float | None
    kv_tokens: int | None
    """Logged memory: in the row of a start-up log, with the prediction and the error of each."""
    predicted_kv_tokens: int | None
    kv_tokens_error: float | None
    kv_pool_bytes_per_device: int | None
    predicted_kv_pool_bytes_per_device: int | None
    kv_pool_bytes_per_device_error: float | None
    weight_bytes_per_device: int | None
    predicted_weight_bytes_per_device: int | None
    weight_bytes_per_device_error: float | None
    error: str
    """Error: why a row has no result, or no prediction."""
    refused: bool
    """Refused: the run cannot be true."""
    warnings: list[str]
    """Warnings: in an import, the columns that were not read."""
    added: bool
    """Added: in an import, the row was not stored already."""


class Validation(TypedDict):
    """A validation."""

    rows: list[MeasurementRow]
    """Rows: each measurement beside its prediction by the named profile."""
    profile: str
    errors: list[dict[str, Any]]
    """Errors: for each `group` of `rows` and each `metric`, the `median` and the `p90`, as
    fractions. `weighted_median` and `weighted_p90` give each pair of model and device one vote."""
    in_sample: bool
    """In sample: the shipped profile was fitted to some of these rows, which flatters it."""
    cross_validated: dict[str, Any]
    """Cross-validated: the shipped profile's errors on rows that it never saw."""
    warnings: list[str]
    """Warnings: columns that were not read."""


class Calibration(TypedDict):
    """A calibration."""

    profile: dict[str, Any]
    """Profile: as `out` holds it, and the number of rows that it was fitted to."""
    rows: int
    applies_to: list[str]
    """Applies to: the engines on devices that it changes."""
    errors: list[dict[str, Any]]
    """Errors: for each `metric`, the median `before`, and `after` on rows left out of the fit."""
    ranges: dict[str, float]
    """Ranges: the factors of the new 80% ranges."""
    moved: list[dict[str, Any]]
    """Moved: each `coefficient` that changed by over 3%, with its `meaning`, its `unit`, the
    `scope` where it applies, and its value `before` and `after`."""
    warnings: list[str]
    """Warnings: the rows that were left out, and a likelier device."""
