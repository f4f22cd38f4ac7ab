"""What infercalc must know of an engine, apart from its speed, which the profile holds."""

from __future__ import annotations

import math
import re
import shlex
from typing import TYPE_CHECKING, ClassVar

from packaging.version import Version

from infercalc_calc.engines import overheads
from infercalc_calc.engines.container import Container, Member, Router
from infercalc_calc.engines.options import Option, Reading, Values
from infercalc_calc.model.precision import WIDE, is_gguf
from infercalc_calc.model.speculation import WITH_MTP
from infercalc_hardware.accelerator import UNKNOWN_VENDOR, Accelerator

if TYPE_CHECKING:
    from infercalc_calc.engines.deployment import Deployment, Footprint, MemoryBudget, Settings
    from infercalc_calc.engines.release import Release
    from infercalc_calc.model.model import Model
    from infercalc_calc.model.precision import Precision

BEFORE_AMPERE = ("Volta", "Turing")
USUAL_GRAPHS = 70  # the batch sizes that a server captures


class Engine:
    """A server with continuous batching and a paged cache. Each engine overrides what differs."""

    name: ClassVar[str]
    title: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    preference = 100  # the lowest among those that run on a device is its default
    vendors: ClassVar[tuple[str, ...]] = ()  # whose devices it runs on; none means any

    releases: ClassVar[dict[str, float]] = {}  # the year of some versions; others lie between
    newest_known: str | None = None  # whose memory rules and flags are the default
    newest_measured: str | None = None  # no speed-up is assumed past this version
    rewritten: str | None = None  # the version that replaced the core; older ones are fitted apart
    separates_phases = True  # into a prefill and a decode pool
    first_releases: ClassVar[dict[str, str]] = {}  # that load a family, by its model_type

    serves = True  # it batches continuously behind an HTTP endpoint
    piece_tokens = math.inf  # of a chunk, which pass through a pipeline's stages together
    most_pieces_in_flight = math.inf
    pipelines = True  # pipeline stages work at once, rather than taking turns
    prefers_layer_split = False  # several devices share the layers, rather than each layer
    accumulates_in_fp16 = False  # which GeForce cards do at twice their listed rate
    narrow_formats = ("fp8", "int4")  # its usual 8-bit and 4-bit weights
    lacking_caches: ClassVar[tuple[str, ...]] = ()
    usual_cache: str | None = None  # where it does not follow the activations
    has_adapter_slots = False

    is_memory_checked = False  # against its start-up logs
    reserves_slots = False  # each request holds `max_model_len` of cache from start-up
    needs_whole_context = False  # by default it starts only if one full context fits
    loads_vision = True  # even where no request has images
    profiles_encoder = False  # on the largest image or video, before it sizes the pool
    embeds_on_host = False  # the input table stays in the host's memory

    program: str | None = None  # the command that starts it, up to the model's name
    other_programs: ClassVar[tuple[str, ...]] = ()  # as they are read
    image: str | None = None  # a pattern of its container images, without their tags
    options: ClassVar[tuple[Option, ...]] = ()
    harmless_flags = ""  # those that change neither memory nor speed; `=` ends one with a value
    variable_prefix: str | None = None  # of the environment variables that it reads
    quantises_to_fp8 = False  # from a 16-bit checkpoint, as it loads
    casts_weights = True  # from one wide format to another, as it loads
    checkpoint_suffix = ""  # of the single file that it serves, if it takes no folder
    info_paths: ClassVar[tuple[str, ...]] = ()  # where a running server tells its setup
    router: ClassVar[Router | None] = None  # for separate prefill and decode pools

    def parse_version(self, text: str) -> Version | None:
        """The release that a text names. `v0.6.4.dev4+rocm` counts as 0.6.4.

        A fork that has a name of its own, as in `nm-vllm 0.1.0`, has its own numbers too.
        """
        found = re.search(r"(?:(\S+) )?v?(\d{1,3}\.\d{1,3}(?:\.\d{1,2})?)", text.casefold())
        is_own = found and found[1] in (None, "version", self.name, *self.aliases)
        return Version(found[2]) if found and is_own else None

    # What it runs

    def runs_on(self, accelerator: Accelerator) -> bool:
        """Whether any release does."""
        return not self.vendors or accelerator.vendor in (*self.vendors, UNKNOWN_VENDOR)

    def has_dropped(self, accelerator: Accelerator, release: Release) -> bool:
        """Whether this release's builds leave the device out."""
        return False

    def is_own_format(self, name: str) -> bool:
        """Whether checkpoints in this format are made for this engine."""
        return False

    def serves_format(self, name: str) -> bool:
        return not is_gguf(name)

    def has_kernels(self, name: str, accelerator: Accelerator) -> bool:
        if name == "nvfp4" and accelerator.vendor not in ("NVIDIA", UNKNOWN_VENDOR):
            return False
        if name == "mxfp4" and accelerator.vendor == "AWS":
            return False
        return (
            name not in ("fp8", "nvfp4", "mxfp4") or accelerator.architecture not in BEFORE_AMPERE
        )

    def obstacle(self, accelerator: Accelerator, *formats: str) -> str | None:
        """Why no release could start with these formats on this device."""
        if not self.runs_on(accelerator):
            return f"{self.title} does not run on it"
        for name in formats:
            if not self.serves_format(name):
                return f"{self.title} does not serve {name}"
            if not self.has_kernels(name, accelerator):
                return f"it has no kernels for {name}"
        return None

    def refusal(self, deployment: Deployment) -> str | None:
        """Why this release refuses the model, the layout or the settings, whatever the memory."""
        release, cache = deployment.release, deployment.kv_format
        first = self.first_releases.get(deployment.model.family.removesuffix("_text"))
        if first and release.is_named and not release.since(first):
            return f"this model needs {self.title} {first} or later"
        if self.has_dropped(deployment.accelerator, release):
            return f"{self.title} {release.version} is no longer built for it"
        if cache.name in self.lacking_caches:
            return f"{self.title} has no {cache.name} cache"
        if self.program and not self.usual_cache and cache.bits > 8 * deployment.activation_bytes:
            return f"{self.title} has no cache that is wider than the activations"
        if deployment.adapters.slots and not self.has_adapter_slots:
            return f"adapters are not modelled for {self.title}"
        if deployment.role != "both" and not (self.serves and self.separates_phases):
            return f"{self.title} has no separate prefill and decode pools"
        if deployment.draft_kind == "mtp" and deployment.model.family not in WITH_MTP:
            return "this model has no MTP module, so draft_kind must be eagle or model"
        if deployment.draft_kind and deployment.layout.pp > 1 and self.pipelines and self.program:
            return f"{self.title} does not speculate in a pipeline"
        if deployment.settings.kv_offload_gb and not self._has_option("kv_offload_gb", release):
            return f"kv_offload_gb is not modelled for {self.title} {release.name or ''}".strip()
        if deployment.settings.max_num_batched_tokens < (least := self.least_step(deployment)):
            return f"max_num_batched_tokens must be at least {least:,}, one whole image or video"
        return None

    def _has_option(self, key: str, release: Release) -> bool:
        return any(x.key == key and release.is_within(x.since, x.until) for x in self.options)

    def least_step(self, deployment: Deployment) -> int:
        """The tokens of the largest input that it cannot cut into chunks."""
        return 1

    def as_loaded(self, model: Model, precision: Precision) -> Precision:
        return precision

    def slot_rank(self, rank: int) -> int:
        """The rank of the slots that hold adapters of this one."""
        return rank

    def shares_steps(self, release: Release) -> bool:
        """Whether prompts share steps with decoding, rather than pausing it."""
        return True

    def schedules_ahead(self, release: Release) -> bool:
        """Whether the host prepares the next step while the device runs this one."""
        return False

    def loops_over_experts(self, release: Release) -> bool:
        """Whether the host launches each expert's kernels in turn."""
        return False

    # Its defaults

    def defaults(self, release: Release, accelerator: Accelerator) -> Settings:
        """What it starts with when no flag is given."""
        raise NotImplementedError

    def computed_defaults(self, deployment: Deployment) -> Values:
        """The settings whose defaults depend on the model, or on other settings."""
        return {}

    # Its memory

    def mxfp4_growth(self, deployment: Deployment) -> float:
        """The bytes of MXFP4 experts as its kernels hold them, over those in the checkpoint."""
        return 1

    def activation_bytes(self, deployment: Deployment, per_token: float) -> float:
        """The larger of one layer's tensors at a full step, and the sampler's logits."""
        step = per_token * deployment.settings.max_num_batched_tokens
        sampler = deployment.architecture.vocab * self.sampler_bytes_per_word(deployment)
        return max(step, sampler)

    def sampler_bytes_per_word(self, deployment: Deployment) -> float:
        """The copies of one word's logit, over all the sequences that are sampled at once."""
        return overheads.SAMPLER * min(deployment.settings.max_num_seqs, 512)

    def workspace_bytes(self, deployment: Deployment) -> float:
        """Buffers that its kernels keep between steps."""
        return 0

    def captured_graphs(self, deployment: Deployment) -> float:
        return USUAL_GRAPHS if self.serves else USUAL_GRAPHS / 10

    def apply_memory_rule(self, deployment: Deployment, budget: MemoryBudget) -> MemoryBudget:
        """`budget` takes `gpu_memory_utilization` as the share of the device for everything."""
        return budget

    def reserve(self, deployment: Deployment, held: Footprint) -> Footprint:
        """What it takes of its pool for a sequence that holds `held`."""
        return held

    def start_failure(self, deployment: Deployment, budget: MemoryBudget) -> str | None:
        """Why it would run out of memory as it starts, though its pool holds a request."""
        return None

    def logs_padded_layers(self, release: Release) -> bool:
        """Whether its log counts tokens as if every layer kept them all, in equal groups."""
        return False

    def as_logged(self, deployment: Deployment, size: Footprint) -> Footprint:
        """What its log charges a request of the full length."""
        return size

    # Its command

    def values(self, deployment: Deployment) -> Values:
        """What its command must say, by the keys of `options`."""
        return {}

    def interpret(self, reading: Reading) -> None:
        """The inverse of `values`: leave only inputs in the reading."""

    def flags(self, deployment: Deployment, served_name: str | None = None) -> Values:
        """`values` by the names that this release gives them."""
        values, release = self.values(deployment) | {"served": served_name}, deployment.release
        return {
            option.name: values[option.key]
            for option in self.options
            if values.get(option.key) and release.is_within(option.since, option.until)
        }

    def command_line(self, deployment: Deployment, checkpoint: str, flags: Values) -> str:
        words = [*(self.program or "").split(), checkpoint]
        for flag, value in flags.items():
            words += [flag] if value is True else [flag, str(value)]
        return shlex.join(words)

    def launch_note(self, deployment: Deployment) -> str | None:
        return None

    def container(self, deployment: Deployment, member: Member) -> Container | None:
        """None where no image is known for the device."""
        return None

    def converts(self, deployment: Deployment) -> bool:
        """Whether it can make the deployment's weights from the checkpoint's as it loads them."""
        wanted, held = deployment.precision.name, deployment.model.precision.name
        if wanted == "fp8":
            on_gpu = deployment.accelerator.vendor in ("NVIDIA", "AMD")
            return held in WIDE and self.quantises_to_fp8 and on_gpu
        return held in WIDE and wanted in WIDE and self.casts_weights


def padded_experts(deployment: Deployment, hidden_tile: int | None = None) -> float:
    """The growth of each rank's expert matrices, with both sides padded to whole tiles."""
    architecture, layout = deployment.architecture, deployment.layout
    if not architecture.routing:
        return 1
    width = architecture.routing.width * layout.ep / layout.stage_devices
    usual = 128 if deployment.accelerator.architecture == "Hopper" else 256
    sides = (architecture.hidden / (hidden_tile or usual), width / 128)
    return math.prod(math.ceil(tiles) / tiles for tiles in sides)
