"""The command that starts one replica, with its memory and batch flags spelled out."""

import shlex
from collections.abc import Callable
from pathlib import PurePath
from typing import NamedTuple

from calc.budget import budget
from calc.deployment import Deployment
from calc.model.precision import WIDE
from calc.shard import footprint, sequences_held

Flags = dict[str, object]  # True stands alone; None and False are left out

_TORCH_NAMES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
_GGML_NAMES = {"bf16": "f16", "fp16": "f16", "fp32": "f32"}


class Launch(NamedTuple):
    command: str | None
    note: str | None  # what the command needs besides


def launch(deployment: Deployment, model: str) -> Launch:
    """`model` is what the user named. Where that cannot be served, a placeholder stands in."""
    if deployment.engine.name not in _ENGINES:
        return Launch(None, "The flags of this engine are not known.")
    program, flags = _ENGINES[deployment.engine.name]
    checkpoint, needed = _checkpoint(deployment, model)
    words = [*program.split(), checkpoint]
    for flag, value in flags(deployment).items():
        words += [flag] if value is True else [flag, str(value)] if value else []
    notes = [needed, _nodes_note(deployment)]
    return Launch(shlex.join(words), " ".join(filter(None, notes)) or None)


def _converts(deployment: Deployment) -> bool:
    """Whether the engine can make these weights from the checkpoint's as it loads them."""
    wanted, held = deployment.precision.name, deployment.model.precision.name
    makes_fp8 = deployment.engine.name in ("vllm", "sglang")
    if wanted == "fp8" and makes_fp8 and deployment.accelerator.vendor in ("NVIDIA", "AMD"):
        return held in WIDE
    return held in WIDE and wanted in WIDE and deployment.engine.name != "trtllm"


def _checkpoint(deployment: Deployment, model: str) -> tuple[str, str | None]:
    wanted, is_file = deployment.precision.name, model.casefold().endswith(".gguf")
    is_same = wanted == deployment.model.precision.name
    if deployment.engine.name == "llama.cpp":
        if is_file and is_same:
            return _not_a_flag(model), None
        return "MODEL.gguf", f"Replace MODEL.gguf with this model's {wanted.upper()} GGUF file."
    path = PurePath(model)
    if is_file or "=" in model or not (is_same or _converts(deployment)):
        name = f"{wanted.upper()}_CHECKPOINT"
        return name, f"Replace {name} with a checkpoint of this model in {wanted}."
    if path.suffix.casefold() == ".json":
        return _not_a_flag(str(path.parent)), "The weights must lie beside the config file."
    is_preset = "/" not in model and "/" in deployment.model.name
    return _not_a_flag(deployment.model.name if is_preset else model), None


def _not_a_flag(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _nodes_note(deployment: Deployment) -> str | None:
    nodes = -(-deployment.layout.devices // deployment.accelerator.devices_per_node)
    if nodes == 1:
        return None
    return f"A replica spans {nodes} nodes: add the engine's flags for their addresses and ranks."


def _past_one(degree: int) -> int | None:
    return degree if degree > 1 else None


def _loading(deployment: Deployment) -> Flags:
    """vLLM and SGLang spell these alike. A chip without bf16 runs the same weights in fp16."""
    precision, held = deployment.precision, deployment.model.precision
    width = precision.activation_dtype
    if width == "bf16" and not deployment.accelerator.bf16_tflops:
        width = "fp16"
    quantises = precision.name == "fp8" and _converts(deployment)
    return {"--dtype": width != held.activation_dtype and _TORCH_NAMES[width]} | {
        "--quantization": quantises and "fp8"
    }


def _narrow_cache(deployment: Deployment) -> str | None:
    return None if deployment.kv_format.name in WIDE else deployment.kv_format.name


def _vllm(deployment: Deployment) -> Flags:
    layout, settings = deployment.layout, deployment.settings
    return {
        "--tensor-parallel-size": layout.tp,
        "--pipeline-parallel-size": _past_one(layout.pp),
        "--data-parallel-size": _past_one(layout.dp),
        "--enable-expert-parallel": layout.ep > 1,
        **_loading(deployment),
        "--kv-cache-dtype": _narrow_cache(deployment),
        "--max-model-len": settings.max_model_len,
        "--max-num-seqs": settings.max_num_seqs,
        "--max-num-batched-tokens": settings.max_num_batched_tokens,
        "--gpu-memory-utilization": settings.gpu_memory_utilization,
    }


def _sglang(deployment: Deployment) -> Flags:
    """Attention groups subdivide its tp, and its limits are those of all the groups together."""
    layout, settings, cache = deployment.layout, deployment.settings, _narrow_cache(deployment)
    groups: Flags = {"--attn-dp-size": _past_one(layout.dp)}
    if _is_old_sglang(deployment):
        groups = {"--dp-size": _past_one(layout.dp), "--enable-dp-attention": layout.dp > 1}
    return {
        "--tp-size": layout.stage_devices,
        "--pp-size": _past_one(layout.pp),
        "--ep-size": _past_one(layout.ep),
        **groups,
        **_loading(deployment),
        "--kv-cache-dtype": "fp8_e4m3" if cache == "fp8" else cache,
        "--context-length": settings.max_model_len,
        "--max-running-requests": settings.max_num_seqs * layout.dp,
        "--chunked-prefill-size": settings.max_num_batched_tokens * layout.dp,
        "--mem-fraction-static": settings.gpu_memory_utilization,
    }


def _is_old_sglang(deployment: Deployment) -> bool:
    """Only a version that the user named: by default the flags are those of today's release."""
    named = deployment.release.version != deployment.engine.newest_measured
    return named and deployment.release.before("sglang", "1.0.0")


def _trtllm(deployment: Deployment) -> Flags:
    layout, settings = deployment.layout, deployment.settings
    return {
        "--tp_size": layout.stage_devices,
        "--pp_size": _past_one(layout.pp),
        "--ep_size": _past_one(layout.ep),
        "--enable_attention_dp": layout.dp > 1,
        "--kv_cache_dtype": _narrow_cache(deployment),
        "--max_seq_len": settings.max_model_len,
        "--max_batch_size": settings.max_num_seqs,
        "--max_num_tokens": settings.max_num_batched_tokens,
        "--enable_chunked_prefill": True,
        "--free_gpu_memory_fraction": settings.gpu_memory_utilization,
    }


def _llama_cpp(deployment: Deployment) -> Flags:
    """The server splits its context evenly among the slots, and allocates all of it at once."""
    layout, settings, cache = deployment.layout, deployment.settings, deployment.kv_format.name
    length = settings.max_model_len or 0
    held = sequences_held(footprint(deployment), budget(deployment).pool, length)
    slots = max(min(settings.max_num_seqs, int(held)), 1)
    return {
        "-ngl": 999,
        "-sm": "row" if layout.tp > 1 else "layer" if layout.pp > 1 else "none",
        "-c": slots * length,
        "-np": slots,
        "-b": settings.max_num_batched_tokens,
        "-ctk": _GGML_NAMES.get(cache, cache),
        "-ctv": _GGML_NAMES.get(cache, cache),
    }


_ENGINES: dict[str, tuple[str, Callable[[Deployment], Flags]]] = {
    "vllm": ("vllm serve", _vllm),
    "sglang": ("sglang serve --model-path", _sglang),
    "trtllm": ("trtllm-serve", _trtllm),
    "llama.cpp": ("llama-server -m", _llama_cpp),
}
