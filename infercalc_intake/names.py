"""The other names that people and tools give our columns, and headings that nearly are one."""

import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches

from infercalc_intake.errors import InputError
from infercalc_intake.header import heading_key, spellings
from infercalc_intake.numbers import parse_count

NEAR = 0.8
"""How alike two headings must be, by difflib's ratio, for one to be a slip for the other."""

SHORTEST_NEAR_MISS = 4  # letters; `tps` is no slip for `tp`

REMARKS = (
    "id",
    "source",
    "url",
    "stat",
    "note",
    "notes",
    "comment",
    "comments",
    "remarks",
    "description",
    "checked",
)
"""Columns that a table may have for its readers' sake. They change no result."""


def _degree(short: str, long: str) -> str:
    return f"{short}_size {long}_parallel_size {long}_parallel {long}_parallelism"


def _lengths(words: str) -> str:
    forms = "{0}_tokens {0}_len {0}_length num_{0}_tokens avg_{0}_tokens mean_{0}_tokens"
    return " ".join(map(forms.format, words.split()))


def _mean_ms(names: str) -> str:
    return " ".join(f"{name}_ms mean_{name}_ms avg_{name}_ms" for name in names.split())


_OTHER_NAMES = {
    "model": "model_id model_name model_path",
    "hardware": "gpu accelerator device gpu_type gpu_name gpu_model",
    "engine": "framework inference_engine",
    "engine_version": "framework_version",
    "weight_dtype": "quantization quantisation quant precision dtype weight_format",
    "kv_dtype": "kv_cache_dtype kv_cache_type cache_dtype",
    "tp": _degree("tp", "tensor"),
    "pp": _degree("pp", "pipeline"),
    "ep": _degree("ep", "expert"),
    "dp": _degree("dp", "data"),
    "cp": _degree("cp", "context") + " decode_context_parallel_size",
    "num_gpus": "gpus gpu_count n_gpus num_devices device_count",
    "graphs": "cuda_graphs cuda_graph",
    "gpu_memory_utilization": "gpu_memory_utilisation mem_fraction_static",
    "max_model_len": "max_seq_len",
    "max_num_seqs": "max_running_requests max_batch_size",
    "max_num_batched_tokens": "chunked_prefill_size max_num_tokens",
    "draft_tokens": "num_speculative_tokens speculative_tokens",
    "accept_length": "acceptance_length spec_decode_acceptance_length",
    "concurrency": "users concurrent_users num_users concurrent_requests max_concurrency "
    "batch_size batch",
    "rate": "request_rate arrival_rate qps rps",
    "requests": "num_prompts num_requests",
    "input_tokens": _lengths("input prompt") + " isl",
    "output_tokens": _lengths("output completion generated") + " osl",
    "prefix_share": "cached_share",
    "cached_share": "prefix_share",
    "ttft_ms": _mean_ms("ttft time_to_first_token"),
    "tpot_ms": _mean_ms("tpot time_per_output_token"),
    "latency_ms": _mean_ms("latency e2el e2e_latency"),
    "output_tok_s": "output_throughput output_token_throughput output_tokens_per_second",
    "kind": "price_kind",
    "as_of": "date",
    "memory_gb_nominal": "memory_gb vram_gb",
    "bandwidth_gb_s": "memory_bandwidth_gb_s",
}


def aliases_of(names: Iterable[str]) -> dict[str, str]:
    """Every heading that stands for one of these columns, their own names first."""
    own = {name: name for name in names}
    others = {other: name for name in own for other in _OTHER_NAMES.get(name, "").split()}
    return own | {other: name for other, name in others.items() if other not in own}


def unread_columns(
    columns: Collection[str], wanted: Collection[str], field: str, known: Collection[str] = ()
) -> list[str]:
    """The columns that are neither `wanted`, nor remarks, nor `known` to be of no use here.

    Raises an error for one that looks like a slip for a wanted column which the table lacks.
    """
    unread = [name for name in columns if name not in (*wanted, *known, *REMARKS)]
    absent = spellings((), aliases_of(n for n in wanted if n not in (*columns, *REMARKS)))
    second_names = spellings((), aliases_of(name for name in wanted if name in columns))
    for name in unread:
        if heading_key(name) in second_names:
            continue
        if meant := _near_miss(heading_key(name), absent):
            raise InputError(
                f"{field}: the column {name[:60]!r} is not known, but is close to {meant!r}. "
                "Rename it if that is meant, in that column's unit, or else remove it."
            )
    return unread


def _near_miss(key: str, columns_by_key: Mapping[str, str]) -> str | None:
    """Another number makes another column, and no slip: `ttft_p75_ms` beside `ttft_p95_ms`."""
    if len(key) < SHORTEST_NEAR_MISS:
        return None
    digits = re.findall(r"\d+", key)
    candidates = [other for other in columns_by_key if re.findall(r"\d+", other) == digits]
    close = get_close_matches(key[:100], candidates, 1, NEAR)
    return columns_by_key[close[0]] if close else None


def unread_warning(field: str, columns: Collection[str]) -> list[str]:
    """The warning that these columns were passed over, if there are any."""
    if not columns:
        return []
    return [f"{field}: these columns are not known, and are ignored: {', '.join(columns)[:300]}."]


def tp_from_num_gpus(num_gpus: object, tp: object, pp: object, dp: object) -> int:
    """A replica has tp × pp × dp devices, so a table that counts them has given its `tp`."""
    devices = parse_count(num_gpus, "num_gpus")
    groups = parse_count(pp or 1, "pp") * parse_count(dp or 1, "dp")
    degree = parse_count(tp, "tp") if tp else devices // max(groups, 1)
    if not devices or degree * groups != devices:
        raise InputError(
            f"num_gpus: {devices} is not tp × pp × dp. A row is one replica: correct one of them."
        )
    return degree
