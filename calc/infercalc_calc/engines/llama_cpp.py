"""llama.cpp's llama-server."""

import math
import re
from dataclasses import replace
from typing import ClassVar

from packaging.version import Version

from infercalc_calc.engines.deployment import Deployment, Footprint, Settings
from infercalc_calc.engines.engine import Engine
from infercalc_calc.engines.options import Option, Reading, Values
from infercalc_calc.engines.release import Release
from infercalc_calc.model.blocks.recurrent import Recurrent
from infercalc_calc.model.model import Model
from infercalc_calc.model.parts import Role
from infercalc_calc.model.precision import QUANTISED, Precision, gguf_precision, is_gguf
from infercalc_hardware.accelerator import Accelerator

MICROBATCH_TOKENS = 512
CELL_PADDING = 256
MOST_SLOTS = 256
TENSOR_SPLIT = "b9222"  # known to have `-sm tensor`; `-sm row` splits the weights alone
_GGML_TYPES = {"fp16": "f16", "fp32": "f32"}
_BACKENDS = {"NVIDIA": "CUDA", "AMD": "ROCm"}


class LlamaCpp(Engine):
    name, title, preference = "llama.cpp", "llama.cpp", 1
    aliases = ("llamacpp", "llama-cpp", "llama-server")
    vendors = ("NVIDIA", "AMD", "Apple", "CPU")
    releases: ClassVar = {
        **{"b1000": 2023.63, "b2900": 2024.37, "b4400": 2025.0, "b5800": 2025.5},
        **{"b7948": 2026.1, "b9222": 2026.38},
    }
    newest_measured = "b7948"
    rewritten = "b6300"  # flash attention by default
    newest_known = "b9222"
    pipelines = loads_vision = False
    prefers_layer_split = accumulates_in_fp16 = reserves_slots = embeds_on_host = True
    narrow_formats = ("q8_0", "q4_k_m")
    usual_cache = "fp16"
    program, image, variable_prefix = "llama-server -m", r"llama\.cpp", "LLAMA_ARG_"
    checkpoint_suffix = ".gguf"
    is_memory_checked = True
    info_paths = ("/props",)
    separates_phases = False
    piece_tokens = MICROBATCH_TOKENS
    most_pieces_in_flight = 4  # the copies that its scheduler keeps of each input
    options = (
        Option("model", "-m --model -hf -hfr --hf-repo LLAMA_ARG_MODEL"),
        Option("served", "--alias -a"),
        Option("layers", "-ngl --gpu-layers --n-gpu-layers LLAMA_ARG_N_GPU_LAYERS"),
        Option("split", "-sm --split-mode LLAMA_ARG_SPLIT_MODE"),
        Option("devices", "--device -dev"),
        Option("shares", "-ts --tensor-split"),
        Option("visible", "CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES"),
        Option("max_model_len", "-c --ctx-size LLAMA_ARG_CTX_SIZE"),
        Option("max_num_seqs", "-np --parallel LLAMA_ARG_N_PARALLEL"),
        Option("max_num_batched_tokens", "-b --batch-size LLAMA_ARG_BATCH"),
        Option("kv_dtype", "-ctk --cache-type-k LLAMA_ARG_CACHE_TYPE_K"),
        Option("value_dtype", "-ctv --cache-type-v LLAMA_ARG_CACHE_TYPE_V"),
        Option("flash", "-fa --flash-attn", has_default_value=True),
        Option("draft_tokens", "--spec-draft-n-max --draft-max --draft --draft-n"),
    )
    harmless_flags = (
        "--jinja --no-jinja --metrics --slots --props --temp= --top-k= --top-p= --min-p= "
        "--repeat-penalty= --presence-penalty= --no-webui --reasoning-format= --api-key-file= "
        "--chat-template-file= --chat-template-kwargs= -hft= --mlock --no-mmap -v --verbose -lv= "
        "--log-file= -n= --n-predict= -cb --cont-batching -s= -to= --timeout="
    )

    def parse_version(self, text: str) -> Version | None:
        """Its releases are build numbers, such as `b7948`."""
        build = re.match(r"\s*b?(\d{3,6})\b", text) or re.search(r"-b(\d{3,6})\b", text)
        return Version(".".join(re.findall("..", build[1].zfill(6)))) if build else None

    def is_own_format(self, name: str) -> bool:
        return is_gguf(name)

    def serves_format(self, name: str) -> bool:
        return name not in QUANTISED or name == "mxfp4"

    def has_kernels(self, name: str, accelerator: Accelerator) -> bool:
        """It unpacks its formats on any device."""
        return True

    def refusal(self, deployment: Deployment) -> str | None:
        if deployment.settings.max_num_seqs > MOST_SLOTS:
            return f"llama.cpp's max_num_seqs is at most {MOST_SLOTS}"
        if deployment.layout.ep > 1 or deployment.layout.dp > 1:
            return "llama.cpp has neither expert parallelism nor data-parallel attention"
        return super().refusal(deployment)

    def as_loaded(self, model: Model, precision: Precision) -> Precision:
        """MXFP4 experts stay as they are, by default beside Q8_0. A file at hand is exact."""
        experts = model.precision.format(Role.EXPERTS)
        if precision.name == "mxfp4" and not model.checkpoint_bytes:
            others = dict(gguf_precision("q8_0", model.architecture).formats)
            return replace(precision, formats=tuple((others | dict(precision.formats)).items()))
        if experts.name == "mxfp4" and not precision.formats:
            return replace(precision, formats=((Role.EXPERTS, experts),))
        return precision

    def defaults(self, release: Release, accelerator: Accelerator) -> Settings:
        return Settings(1.0, MOST_SLOTS, 2048, 1)

    def activation_bytes(self, deployment: Deployment, per_token: float) -> float:
        """Its compute buffer."""
        return MICROBATCH_TOKENS * max(2 * per_token, 4 * deployment.architecture.vocab)

    def captured_graphs(self, deployment: Deployment) -> float:
        return 0

    def reserve(self, deployment: Deployment, held: Footprint) -> Footprint:
        """A slot is one block. A windowed layer holds a microbatch beyond its window."""
        slot = _cells(deployment.settings.max_model_len or 1)
        window = _cells(float(held.window) + MICROBATCH_TOKENS)
        whole = 1 if deployment.release.since(TENSOR_SPLIT) else deployment.layout.tp
        states = held.state_bytes * _state_growth(deployment)
        return Footprint(
            token_bytes=held.token_bytes * whole,
            window_bytes=held.window_bytes * whole,
            window=window - slot,
            state_bytes=states * whole * (1 + deployment.speculation.draft_tokens),
            block_tokens=slot,
        )

    def values(self, deployment: Deployment) -> Values:
        """The server splits its context evenly among the slots, and takes every GPU it may."""
        layout, settings, cache = deployment.layout, deployment.settings, deployment.kv_format.name
        each_layer = "tensor" if deployment.release.since(TENSOR_SPLIT) else "row"
        backend = _BACKENDS.get(deployment.accelerator.vendor, "CUDA")
        devices = ",".join(f"{backend}{number}" for number in range(layout.devices))
        one_of_several = deployment.accelerator.vendor in _BACKENDS and "none"  # fails on a CPU
        return {
            "layers": 999,
            "split": each_layer if layout.tp > 1 else "layer" if layout.pp > 1 else one_of_several,
            "devices": layout.devices > 1 and devices,
            "max_model_len": settings.max_num_seqs * (settings.max_model_len or 0),
            "max_num_seqs": settings.max_num_seqs,
            "max_num_batched_tokens": settings.max_num_batched_tokens,
            "kv_dtype": _GGML_TYPES.get(cache, cache),
            "value_dtype": _GGML_TYPES.get(cache, cache),
        }

    def interpret(self, reading: Reading) -> None:
        values = reading.values
        slots, context = reading.count("max_num_seqs"), reading.count("max_model_len")
        values["max_num_seqs"] = max(slots, 1)
        if context > 0:
            values["max_model_len"] = context // max(slots, 1)
        if slots < 1:
            reading.notes.append("Without -np, requests share one context: it is sized as a slot.")
        if str(reading.take("value_dtype", "f16")) != values.get("kv_dtype", "f16"):
            values["kv_dtype"] = "f16"
            reading.notes.append("Keys and values differ in format: both are sized as f16.")
        if reading.take("flash") in ("off", "0", "false"):
            reading.leave_out("flash")
        if (layers := str(reading.take("layers", "all"))).isdecimal():
            values["device_layers"] = layers
        _interpret_split(reading)

    def launch_note(self, deployment: Deployment) -> str | None:
        return "Give the encoder's file with --mmproj." if deployment.images.number else None


def _cells(tokens: float) -> int:
    return math.ceil(tokens / CELL_PADDING) * CELL_PADDING


def _state_growth(deployment: Deployment) -> float:
    """It keeps all of a state in 32 bits, and a convolution's inputs but for the newest."""
    held = kept = 0.0
    for layers, block in deployment.architecture.blocks:
        if isinstance(block, Recurrent):
            widths = (
                state.bytes_per_value or deployment.activation_bytes for state in block.states
            )
            held += layers * sum(s.values * w for s, w in zip(block.states, widths, strict=True))
            kept += (
                layers * 4 * (block.state_values + block.conv_values * (1 - 1 / block.conv_kernel))
            )
    return kept / held if held else 1


def _interpret_split(reading: Reading) -> None:
    """The devices are counted from whichever flag lists them."""
    lists = [reading.take(key) for key in ("shares", "devices", "visible")]
    shares = [share for share in re.split("[,/]", str(lists[0] or "")) if share.strip("0.")]
    count = len(shares) or next((len(str(each).split(",")) for each in lists[1:] if each), 1)
    mode = reading.take("split", "layer")
    reading.values |= {"tp": 1, "pp": 1}
    if mode != "none":
        reading.values["pp" if mode == "layer" else "tp"] = count
    if mode == "row" and count > 1:
        reading.values.setdefault("engine_version", "b7948")
        reading.notes.append(
            "-sm row splits only the weights, so it is sized as before -sm tensor."
        )
    if len(set(shares)) > 1:
        reading.leave_out("shares")
