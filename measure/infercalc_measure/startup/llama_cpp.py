"""llama-server's start-up log. It gives its memory only at verbosity 4."""

from infercalc_measure.startup.logged import Startup, every, figure, last, out_of_memory, since_last

MIB = 2**20
_CACHE_TYPES = {"f16": "fp16", "f32": "fp32"}


def read(text: str) -> Startup | None:
    if not every(text, r"n_slots = \d|llama_kv_cache\w*: size ="):
        return None
    text = since_last(text, "loading model '")
    loaded = since_last(text, "loading model tensors")  # a dry run that fits the flags comes first
    slots = figure(text, "n_slots = <n>", "n_seq_max = <n>")
    slot_tokens = figure(text, "n_ctx_slot = <n>", "new slot, n_ctx = <n>", "n_ctx_seq = <n>")
    shares_one_cache = every(text, "kv_unified = '?true")
    cache_type = (last(loaded, r"seqs\), K \((\w+)\)") or "").casefold()
    caches = [float(size) for size in every(loaded, r"size = <n> MiB \(\s*\d+ cells")]
    build = figure(text, r"\bbuild:? b?<n>")
    setup = {
        "engine": "llama.cpp",
        "engine_version": f"b{build:.0f}" if build and build >= 1000 else None,
        "model": last(text, "loading model '([^'\n]+)'"),
        "weight_dtype": last(text, r"file type = ([a-z]?q\d_[01])\b"),
        "kv_dtype": _CACHE_TYPES.get(cache_type, cache_type),
        "max_num_seqs": slots,
        "max_model_len": slot_tokens,
    }
    return Startup(
        setup,
        kv_tokens=figure(loaded, "context: n_ctx = <n>")
        or (slots and slot_tokens and slot_tokens * (1 if shares_one_cache else slots)),
        kv_pool_bytes=sum(caches) * MIB or None,
        failure=out_of_memory(text, "listening on"),
    )
