"""SGLang's `server_info`, which its benchmark saves and its server gives, as a run's setup."""

from typing import Any

from infercalc_measure.importers.tool_result import number

_WEIGHT_DTYPES = {
    "modelopt_fp4": "nvfp4",
    "petit_nvfp4": "nvfp4",
    "modelopt_fp8": "fp8",
    "w8a8_fp8": "fp8",
    "w8a8_int8": "w8a8",
}
_LOADERS = ("modelopt", "compressed-tensors", "compressed_tensors", "quark", "moe_wna16", "gguf")
"""Values of `quantization` that name no format: the checkpoint's config says which it is."""


def replicas(server: dict[str, Any]) -> int:
    """The whole copies of the model behind the server's one address."""
    return 1 if server.get("enable_dp_attention") else int(number(server, "dp_size") or 1)


def setup(server: dict[str, Any]) -> dict[str, Any]:
    """A measurement's fields. Arguments are taken by name, since the others can hold keys."""
    attention_dp = number(server, "dp_size") if server.get("enable_dp_attention") else None
    groups = max(number(server, "attn_dp_size") or 1, attention_dp or 1)
    running = number(server, "max_running_requests")  # over all the groups
    step_tokens = number(server, "chunked_prefill_size") or 0
    verified = server.get("speculative_algorithm") and number(
        server, "speculative_num_draft_tokens"
    )
    quantization = str(server.get("quantization") or "")
    eager = (
        server.get("disable_cuda_graph")
        or server.get("disable_decode_cuda_graph")
        or server.get("cuda_graph_backend_decode") == "disabled"
    )
    fields = {
        "engine": "sglang",
        "engine_version": server.get("version"),
        "model": server.get("model_path"),
        "weight_dtype": _WEIGHT_DTYPES.get(quantization, quantization),
        "kv_dtype": server.get("kv_cache_dtype"),
        "tp": (number(server, "tp_size") or 1) / groups,
        "dp": groups,
        "pp": number(server, "pp_size"),
        "ep": number(server, "ep_size"),
        "max_num_seqs": running and max(1, running // groups),
        "max_num_batched_tokens": step_tokens if step_tokens > 0 else None,
        "gpu_memory_utilization": number(server, "mem_fraction_static"),
        "draft_tokens": verified - 1 if verified else None,  # it counts the last accepted token
        "graphs": False if eager else None,
    }
    unsaid = (None, "", "auto", *_LOADERS)
    return {name: value for name, value in fields.items() if value not in unsaid}
