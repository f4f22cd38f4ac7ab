"""What runs on one replica, with every name looked up and every default filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from infercalc_calc.arrays import Real
from infercalc_calc.engines.engine import Engine
from infercalc_calc.engines.release import Release
from infercalc_calc.inputs.kinds import DraftKind
from infercalc_calc.model.adapters import Adapters
from infercalc_calc.model.architecture import Architecture
from infercalc_calc.model.layout import NARROW_EP, Layout
from infercalc_calc.model.model import Model
from infercalc_calc.model.precision import Format, Precision
from infercalc_calc.model.speculation import Speculation
from infercalc_calc.model.vision import NO_IMAGES, Images
from infercalc_hardware.accelerator import Accelerator

GIB = 2**30


@dataclass(frozen=True)
class Settings:
    """The flags that bound an engine's memory and batch."""

    gpu_memory_utilization: float
    max_num_seqs: int
    max_num_batched_tokens: int
    block_tokens: int
    graphs: bool = True
    max_model_len: int | None = None
    text_only: bool = False
    kv_offload_gb: float = 0  # of the host's memory, for the whole replica


class Footprint(NamedTuple):
    """The bytes that one sequence takes on the fullest device."""

    token_bytes: Real  # per token, in layers that keep every token
    window_bytes: Real  # per token, in layers that keep only `window`
    window: Real
    state_bytes: Real
    block_tokens: Real
    bounded_share: Real = 0.0  # of the pool, where a part is set aside for windows and states

    def without_windows(self) -> "Footprint":
        """Where windowed layers keep every token too."""
        return self._replace(token_bytes=self.token_bytes + self.window_bytes, window_bytes=0)


class MemoryBudget(NamedTuple):
    """Bytes on the fullest device."""

    device: float
    allowed: float
    weights: float  # with the adapters' slots and any draft layer, as engines log them
    activations: float
    graphs: float
    communication: float
    runtime: float
    sequence_state: float = 0  # what one sequence holds that does not grow
    late_graphs: float = 0  # captured once the pool is sized, so beyond the allowed share

    @property
    def overhead(self) -> float:
        return self.activations + self.graphs + self.communication + self.runtime

    @property
    def pool(self) -> float:
        """What is left for the KV cache; negative where the rest does not fit."""
        spare = self.allowed - self.weights
        return spare - self.activations - self.graphs - self.communication - self.runtime


@dataclass(frozen=True)
class Deployment:
    model: Model
    precision: Precision
    kv_format: Format
    accelerator: Accelerator
    layout: Layout
    release: Release
    settings: Settings
    speculation: Speculation
    adapters: Adapters = field(default_factory=Adapters)
    images: Images = NO_IMAGES
    draft_kind: DraftKind | None = None
    draft_model: Model | None = None
    role: Literal["both", "prefill", "decode"] = "both"  # the phases that it serves
    given: Mapping[str, Any] = field(default_factory=dict, compare=False)  # not left to defaults

    def with_settings(self, **changes: Any) -> Self:
        """With these settings given too, and the engine's defaults worked out anew."""
        given = {**self.given, **changes}
        settings = replace(self.engine.defaults(self.release, self.accelerator), **given)
        stated = replace(self, settings=settings, given=given)
        if computed := self.engine.computed_defaults(stated):
            return replace(stated, settings=replace(settings, **computed | given))
        return stated

    @property
    def draft(self) -> "Deployment | None":
        """The draft model, on the same tensor-parallel ranks."""
        if not (model := self.draft_model):
            return None
        alone = replace(self, draft_kind=None, draft_model=None, layout=Layout(self.layout.tp))
        return replace(alone, model=model, precision=model.precision)

    @property
    def exchanges_tokens(self) -> bool:
        """Whether attention groups send each token to its experts' ranks, in an all-to-all."""
        return self.layout.dp > 1 and self.layout.ep > 1

    @property
    def balances_experts(self) -> bool:
        return self.exchanges_tokens and self.layout.ep > NARROW_EP

    @property
    def architecture(self) -> Architecture:
        return self.model.architecture

    @property
    def engine(self) -> Engine:
        return self.release.engine

    @property
    def activation_bytes(self) -> float:
        """Bytes of one value between layers."""
        return self.precision.activation_bytes

    @property
    def loads_vision(self) -> bool:
        return bool(self.images.number) or (
            self.engine.loads_vision and not self.settings.text_only
        )

    @property
    def obstacle(self) -> str | None:
        """Why no server could be started this way, whatever the memory."""
        formats = self.precision.name, self.kv_format.name
        return self.engine.obstacle(self.accelerator, *formats) or self.engine.refusal(self)
