"""vLLM's start-up log, from 0.6 on."""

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

_ENGINE = r"Initializing an? (?:V\d )?LLM engine"
_DTYPES = {"torch.float32": "fp32", "torch.float16": "fp16", "torch.bfloat16": "bf16"}


def read(text: str) -> Startup | None:
    if not every(text, rf"{_ENGINE}|KV cache size: <n> tokens|# (?:GPU|cuda) blocks: \d"):
        return None
    text = since_last(text, r"non-default args: |args: Namespace\(")
    config = last(text, rf"{_ENGINE}.*") or ""
    given = last(text, r"non-default args: .*", r"args: Namespace\(.*") or ""
    blocks = figure(text, "# (?:GPU|cuda) blocks: <n>")
    longest = figure(text, "Maximum concurrency for <n> tokens", "max_seq_len=<n>")
    data_parallel = figure(config, r"\bdata_parallel_size=<n>") or 1
    tensor_parallel = figure(config, r"\btensor_parallel_size=<n>")
    shares_experts = every(given, "enable_expert_parallel(?:=|': )True")
    setup = {
        "engine": "vllm",
        "engine_version": last(config, r"engine \(v([\w.+]+)\)"),
        "model": argument(config, "model") or argument(given, "model"),
        "weight_dtype": _weight_dtype(config, given),
        "kv_dtype": _kv_dtype(config),
        "tp": tensor_parallel,
        "pp": figure(config, r"\bpipeline_parallel_size=<n>"),
        "dp": data_parallel if shares_experts else None,
        "ep": data_parallel * (tensor_parallel or 1) if shares_experts else None,
        "gpu_memory_utilization": argument(given, "gpu_memory_utilization"),
        "max_model_len": longest,
        "max_num_seqs": argument(given, "max_num_seqs"),
        "max_num_batched_tokens": figure(text, "enabled with max_num_batched_tokens=<n>")
        or argument(given, "max_num_batched_tokens"),
        "graphs": False if every(config, "enforce_eager=True") else None,
    }
    return Startup(
        setup,
        kv_tokens=figure(text, "KV cache size: <n> tokens")
        or (blocks and blocks * (figure(given, "block_size(?:=|': )<n>") or 16)),
        kv_pool_bytes=figure(
            text,
            r"Extended KV cache to \d+ blocks \(<n> GiB",
            "Available KV cache memory: <n> GiB",
            "reserved for KV Cache is <n>GiB",
            unit=GIB,
        ),
        weight_bytes=figure(
            text, "Model loading took <n> Gi?B", "Loading model weights took <n> GB", unit=GIB
        ),
        failure=out_of_memory(text, "startup complete"),
    )


def _weight_dtype(config: str, given: str) -> str | None:
    """Only fp8 is made as it loads: any other quantisation is the checkpoint's own."""
    quantization = (argument(config, "quantization") or "none").casefold()
    if quantization == "none":
        return _DTYPES.get((argument(config, "dtype") or "").casefold())
    return "fp8" if quantization == "fp8" and argument(given, "quantization") else None


def _kv_dtype(config: str) -> str | None:
    """`auto` is as wide as the model runs, which need not be as wide as its checkpoint."""
    chosen = (argument(config, "kv_cache_dtype") or "auto").casefold()
    return _DTYPES.get((argument(config, "dtype") or "").casefold()) if chosen == "auto" else chosen
