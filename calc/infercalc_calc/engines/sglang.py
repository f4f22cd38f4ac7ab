"""SGLang, and on TPUs SGLang-JAX."""

import math
from dataclasses import replace
from typing import ClassVar

from infercalc_calc.engines.container import LEADER, RANK, Container, Member, Router
from infercalc_calc.engines.deployment import GIB, Deployment, Footprint, MemoryBudget, Settings
from infercalc_calc.engines.engine import Engine, padded_experts
from infercalc_calc.engines.flag_values import (
    draft_values,
    expert_values,
    interpret_adapters,
    interpret_draft,
    interpret_experts_and_pools,
    loading_values,
    narrow_cache,
    past_one,
)
from infercalc_calc.engines.options import Option, Reading, Values
from infercalc_calc.engines.release import Release
from infercalc_calc.model.blocks.attention import CompressedAttention, LatentAttention
from infercalc_calc.model.layout import Layout
from infercalc_calc.model.parts import Role
from infercalc_hardware.accelerator import Accelerator

MOST_RUNNING, MOST_RUNNING_COMPRESSED = 2048, 256  # where no limit is given
WINDOW_RATIO = 0.8  # tokens in the windowed layers' pool, for each in the other layers'
COMPRESSED_WINDOW_RATIO, COMPRESSED_PAGE = 0.1, 256
STATE_RATIO = 0.9  # bytes in the pool of recurrent states, for each in the cache
STATES_PER_REQUEST = 3  # its own, and those of the prefix cache
TRACKING_STATES = 2  # more, since 1.0
AITER_SHARE, AITER_CONTEXT = 0.85, 8192  # of the fraction, on AMD, past this context
DRAFT_METHODS = {"mtp": "NEXTN", "eagle": "EAGLE3", "model": "STANDALONE"}
ROCM_BUILDS = {"CDNA 3": "-rocm720-mi30x", "CDNA 4": "-rocm720-mi35x"}


class Sglang(Engine):
    name, title = "sglang", "SGLang"
    vendors = ("NVIDIA", "AMD", "Google")
    releases: ClassVar = {
        **{"0.1.0": 2024.04, "0.2.0": 2024.56, "0.3.0": 2024.68, "0.4.0": 2024.92},
        **{"0.4.10": 2025.58, "0.5.0": 2025.6, "0.5.6": 2025.92, "0.5.12": 2026.37},
        **{"0.5.13": 2026.45, "0.5.14": 2026.5, "0.5.16": 2026.6, "1.0.1": 2026.95},
    }
    newest_measured = "0.5.12"
    newest_known = "1.0.1"
    first_releases: ClassVar = {
        **{"qwen2_5_vl": "0.4.3", "gemma3": "0.4.4", "llama4": "0.4.5", "qwen3": "0.4.5"},
        **{"qwen3_moe": "0.4.5", "glm4_moe": "0.4.9", "gpt_oss": "0.5.0", "qwen3_next": "0.5.2"},
        **{"qwen3_vl": "0.5.3", "qwen3_vl_moe": "0.5.3", "nemotron_h": "0.5.3"},
        **{"minimax_m2": "0.5.4", "kimi_linear": "0.5.4", "kimi_k25": "0.5.8"},
        **{"qwen3_5": "0.5.8", "qwen3_5_moe": "0.5.8", "gemma4": "0.5.11"},
        **{"deepseek_v4": "0.5.12", "kimi_k3": "0.5.13"},
    }
    quantises_to_fp8 = has_adapter_slots = True
    lacking_caches = ("int8",)
    program, other_programs = "sglang serve --model-path", ("sglang.launch_server",)
    image, variable_prefix = "lmsysorg/sglang", "SGLANG_"
    is_memory_checked = True
    info_paths = ("/server_info", "/get_server_info")
    router = Router(
        "sglang-router", ("python", "-m", "sglang_router.launch_router", "--pd-disaggregation")
    )
    options = (
        Option("model", "--model-path --model"),
        Option("served", "--served-model-name"),
        Option("tp", "--tp-size --tensor-parallel-size --tp"),
        Option("pp", "--pp-size --pipeline-parallel-size --pp"),
        Option("ep", "--ep-size --expert-parallel-size --ep"),
        Option("dp", "--attn-dp-size", since="1.0.0"),
        Option("copies", "--dp-size --data-parallel-size --dp", until="1.0.0"),
        Option("dp_attention", "--enable-dp-attention", is_switch=True, until="1.0.0"),
        Option("width", "--dtype"),
        Option("weight_dtype", "--quantization"),
        Option("kv_dtype", "--kv-cache-dtype"),
        Option("max_model_len", "--context-length"),
        Option("max_num_seqs", "--max-running-requests"),
        Option("max_num_batched_tokens", "--chunked-prefill-size"),
        Option("gpu_memory_utilization", "--mem-fraction-static"),
        Option("hicache", "--enable-hierarchical-cache --enable-hicache", is_switch=True),
        Option("kv_offload_gb", "--hicache-size", since="0.5.0"),
        Option("eager", "--disable-decode-cuda-graph", is_switch=True, since="1.0.0"),
        Option("eager", "--disable-cuda-graph", is_switch=True, until="1.0.0"),
        Option("text_only", "--language-model-only", is_switch=True),
        Option("lora", "--enable-lora", is_switch=True),
        Option("max_loras", "--max-device-loras", since="1.0.0"),
        Option("max_loras", "--max-loras-per-batch", until="1.0.0"),
        Option("max_lora_rank", "--max-lora-rank"),
        Option("adapters", "--max-host-loras", since="1.0.0"),
        Option("adapters", "--max-loaded-loras", since="0.5.1", until="1.0.0"),
        Option("adapter_paths", "--lora-paths"),
        Option("draft_kind", "--speculative-algorithm"),
        Option("draft_model", "--speculative-draft-model-path"),
        Option("draft_tokens", "--speculative-num-steps"),
        Option("branches", "--speculative-eagle-topk"),
        Option("verified", "--speculative-num-draft-tokens"),
        Option("all_to_all", "--moe-a2a-backend"),
        Option("overlap", "--enable-two-batch-overlap", is_switch=True),
        Option("balanced", "--enable-eplb", is_switch=True),
        Option("spare_experts", "--ep-num-redundant-experts"),
        Option("role", "--disaggregation-mode"),
    )
    harmless_flags = (
        "--enable-metrics --log-level= --log-requests --dist-init-addr= --tokenizer-path= "
        "--random-seed= --watchdog-timeout= --load-format= --admin-api-key= "
        "--enable-cache-report --decode-log-interval="
    )

    def has_dropped(self, accelerator: Accelerator, release: Release) -> bool:
        return accelerator.architecture == "Volta"

    def refusal(self, deployment: Deployment) -> str | None:
        if narrow_cache(deployment) == "float16":
            return "SGLang has no fp16 cache beside wider activations"
        return super().refusal(deployment)

    def shares_steps(self, release: Release) -> bool:
        return False

    def schedules_ahead(self, release: Release) -> bool:
        return release.since("0.4.0")

    def defaults(self, release: Release, accelerator: Accelerator) -> Settings:
        memory_gib = accelerator.memory_bytes / GIB
        small = 4096 if memory_gib >= (20 if release.since("1.0.0") else 35) else 2048
        chunk = 16384 if memory_gib >= 160 else 8192 if memory_gib >= 60 else small
        return Settings(0.88, MOST_RUNNING, chunk, 1)

    def computed_defaults(self, deployment: Deployment) -> Values:
        """Attention groups share the default chunk. The fraction leaves room for a step.

        Its own rules would leave a wide layout no pool and tiny chunks, so whoever runs one sets
        both. They are taken as those of one group alone.
        """
        if deployment.balances_experts:
            return self.computed_defaults(replace(deployment, layout=Layout(deployment.layout.tp)))
        groups = deployment.layout.dp
        values: Values = {
            "max_num_batched_tokens": max(deployment.settings.max_num_batched_tokens // groups, 1)
        }
        if _compressors(deployment):
            values["max_num_seqs"] = max(MOST_RUNNING_COMPRESSED // groups, 1)
        if deployment.accelerator.vendor == "Google" or not deployment.release.since("0.5.3"):
            return values
        memory_mib = deployment.accelerator.memory_bytes / 2**20
        settings = replace(deployment.settings, **values | dict(deployment.given))
        reserved = _reserved_mib(replace(deployment, settings=settings))
        share = (1 - reserved / memory_mib) * _vision_share(deployment)
        return values | {"gpu_memory_utilization": round(max(share, 0.001), 3)}

    def mxfp4_growth(self, deployment: Deployment) -> float:
        """On Hopper, 4-bit experts within an FP8 checkpoint load with their scales in 32 bits."""
        is_mixed = deployment.precision.format(Role.MIXER).name == "fp8"
        if is_mixed and deployment.accelerator.architecture == "Hopper":
            return (4 + 32 / 32) / (4 + 8 / 32)
        return padded_experts(deployment)

    def captured_graphs(self, deployment: Deployment) -> float:
        """1, 2, 4 and 12, every 8th batch to 256, every 16th to 512, and then every 32nd."""
        batch = _largest_graph(deployment)
        steps = min(batch, 256) // 8, (min(batch, 512) - 256) // 16, (batch - 512) // 32
        return 4 + sum(max(count, 0) for count in steps)

    def apply_memory_rule(self, deployment: Deployment, budget: MemoryBudget) -> MemoryBudget:
        """The fraction is of what is free before loading, and covers the weights and the pool."""
        free = budget.device - budget.runtime - budget.communication
        static = deployment.settings.gpu_memory_utilization * free
        context = deployment.settings.max_model_len or deployment.model.max_context or 0
        uses_aiter = deployment.accelerator.vendor == "AMD" and deployment.release.since("0.5.4")
        static *= AITER_SHARE if uses_aiter and context > AITER_CONTEXT else 1
        states = deployment.settings.max_num_seqs * _compressor_states(deployment)[1]
        allowed = min(budget.device, static + budget.overhead)
        return budget._replace(allowed=allowed, runtime=budget.runtime + states)

    def reserve(self, deployment: Deployment, held: Footprint) -> Footprint:
        """It splits its pool at start-up, in a fixed ratio: one part for windows or for states."""
        if not held.token_bytes:
            return held
        if _compressors(deployment):
            window_bytes = held.window_bytes + _compressor_states(deployment)[0]
            held = held._replace(window_bytes=window_bytes, state_bytes=0)
            return _with_window_pool(held, COMPRESSED_WINDOW_RATIO)
        if held.state_bytes:
            tracking = TRACKING_STATES if deployment.release.since("1.0.0") else 0
            copies = STATES_PER_REQUEST + tracking + deployment.speculation.draft_tokens
            return held.without_windows()._replace(
                state_bytes=copies * held.state_bytes, bounded_share=STATE_RATIO / (1 + STATE_RATIO)
            )
        on_hopper = deployment.accelerator.architecture == "Hopper"
        is_gemma3 = deployment.model.family.startswith("gemma3")
        if not deployment.release.since("0.4.9") or (is_gemma3 and on_hopper):
            return held.without_windows()
        return _with_window_pool(held, WINDOW_RATIO)

    def values(self, deployment: Deployment) -> Values:
        """Attention groups subdivide its tp, and its limits are those of all groups together."""
        layout, settings, adapters = deployment.layout, deployment.settings, deployment.adapters
        cache, running = narrow_cache(deployment), settings.max_num_seqs
        return {
            "tp": layout.stage_devices,
            "pp": past_one(layout.pp),
            "ep": past_one(layout.ep),
            "dp": past_one(layout.dp),
            "copies": past_one(layout.dp),
            "dp_attention": layout.dp > 1,
            **loading_values(deployment),
            "kv_dtype": "fp8_e4m3" if cache == "fp8" else cache,
            "max_model_len": settings.max_model_len,
            "max_num_seqs": running != MOST_RUNNING and running * layout.dp,
            "max_num_batched_tokens": settings.max_num_batched_tokens * layout.dp,
            "gpu_memory_utilization": settings.gpu_memory_utilization,
            "hicache": settings.kv_offload_gb > 0,
            "kv_offload_gb": math.ceil(settings.kv_offload_gb / layout.devices),
            "eager": not settings.graphs,
            "text_only": settings.text_only,
            "lora": adapters.slots > 0,
            "max_loras": adapters.slots,
            "max_lora_rank": adapters.slots and adapters.rank,
            "adapters": adapters.in_use > adapters.slots and adapters.in_use,
            **(draft := draft_values(deployment, DRAFT_METHODS)),
            "branches": draft and 1,
            "verified": draft and draft["draft_tokens"] + 1,
            **(experts := expert_values(deployment)),
            "all_to_all": experts
            and ("mori" if deployment.accelerator.vendor == "AMD" else "deepep"),
            "role": deployment.role != "both" and deployment.role,
        }

    def interpret(self, reading: Reading) -> None:
        copies, groups = reading.count("copies", 1), reading.count("dp", 1)
        if reading.take("dp_attention"):
            groups = copies
            reading.values.setdefault("engine_version", "0.5.12")
            reading.notes.append(
                "SGLang 1.0 refuses --enable-dp-attention, so this is an older one."
            )
        elif copies > 1:
            reading.notes.append(f"The command starts {copies} replicas; this is one of them.")
        _interpret_host_cache(reading)
        reading.split_ranks(groups)
        for key in reading.values.keys() & {"max_num_seqs", "max_num_batched_tokens"}:
            if (total := reading.count(key)) > 0:
                reading.values[key] = max(total // groups, 1)
            else:
                reading.leave_out(key)
        interpret_adapters(reading, usual_slots=8)
        reading.take("verified")
        if reading.count("branches", 1) > 1:
            reading.leave_out("branches")
        if (
            str(reading.values.get("draft_kind")).upper() == "EAGLE"
            and "draft_model" not in reading.values
        ):
            reading.values["draft_kind"] = DRAFT_METHODS["mtp"]  # its other name for that
        interpret_draft(reading, DRAFT_METHODS)
        interpret_experts_and_pools(reading)

    def command_line(self, deployment: Deployment, checkpoint: str, flags: Values) -> str:
        line = super().command_line(deployment, checkpoint, flags)
        if deployment.release.since("0.5.5"):
            return line
        return line.replace("sglang serve", "python -m sglang.launch_server", 1)

    def launch_note(self, deployment: Deployment) -> str | None:
        if deployment.accelerator.vendor == "Google":
            return "On a TPU, give these flags to SGLang-JAX: python -m sgl_jax.launch_server."
        if deployment.adapters.slots:
            return "List the adapters with --lora-paths NAME=PATH. The base model takes a slot too."
        return None

    def container(self, deployment: Deployment, member: Member) -> Container | None:
        """Its health check generates a token, which may take 20 s."""
        device, release = deployment.accelerator, deployment.release
        build = "" if device.vendor == "NVIDIA" else ROCM_BUILDS.get(device.architecture)
        if build is None:
            return None
        flags = ["--host", "0.0.0.0", "--enable-metrics"]
        if member.nodes > 1:
            flags += ["--nnodes", str(member.nodes), "--node-rank", RANK]
            flags += ["--dist-init-addr", f"{LEADER}:20000"]
        return Container(
            image=f"lmsysorg/sglang:v{release.version}{build}",
            port=30000,
            flags=flags,
            ready_path="/ready" if release.since("1.0.0") else "/health",
            health_timeout_s=30,
            in_flight_metrics=("sglang:num_running_reqs", "sglang:num_queue_reqs"),
        )


def _interpret_host_cache(reading: Reading) -> None:
    """Its size is each rank's, in whole GB."""
    size = reading.number("kv_offload_gb")
    if not reading.take("hicache"):
        return
    if not size:
        reading.notes.append("The CPU cache has no --hicache-size. Give kv_offload_gb to count it.")
        return
    ranks = {key: reading.count(key, 1) for key in reading.values.keys() & {"tp", "pp"}}
    reading.values |= ranks | {"kv_offload_gb": size * math.prod(ranks.values())}


def _largest_graph(deployment: Deployment) -> int:
    """The limit of running requests where one is given, and otherwise a default by memory."""
    if deployment.settings.max_num_seqs != MOST_RUNNING:
        return deployment.settings.max_num_seqs
    memory_gib, is_wide = (
        deployment.accelerator.memory_bytes / GIB,
        deployment.layout.stage_devices >= 4,
    )
    if memory_gib < 60:
        return 8 if memory_gib < 20 else 160 if is_wide else 128
    return 512 if is_wide or memory_gib >= 160 else 256


def _reserved_mib(deployment: Deployment) -> float:
    """Its own rule of thumb for activations and graphs."""
    settings, groups, batch = deployment.settings, deployment.layout.dp, _largest_graph(deployment)
    chunk, blocks = settings.max_num_batched_tokens, deployment.architecture.blocks
    reserved = 512 + 1.5 * max(chunk * groups, 2048) + 128 * deployment.layout.devices
    if settings.graphs:
        reserved += 2 * batch + (groups > 1) * batch * groups * (4.5 if batch > 300 else 3)
        is_latent = any(isinstance(block, LatentAttention) for _, block in blocks)
        reserved += 1536 if is_latent else 8 * _prefill_graphs(chunk)
    return max(reserved, 10 * 1024) if deployment.accelerator.memory_bytes > 60 * GIB else reserved


def _prefill_graphs(chunk: int) -> int:
    spans = ((4, 32, 4), (48, 256, 16), (288, 512, 32), (576, 1024, 64), (1280, 4096, 256))
    spans_to_chunk = (*spans, (4608, chunk, 512))
    return sum(
        len(range(first, min(last, chunk) + 1, step)) for first, last, step in spans_to_chunk
    )


def _vision_share(deployment: Deployment) -> float:
    """The fraction is lower for an encoder, by its size against one of 24 layers 1,024 wide."""
    if not (deployment.loads_vision and deployment.architecture.params(Role.VISION)):
        return 1
    vision = deployment.model.vision
    size = vision.layers * vision.width**2 / (24 * 1024**2) if vision else 1
    return 0.95 * min(max(1 - 0.1 * (size - 1), 0.8), 1.05)


def _with_window_pool(held: Footprint, ratio: float) -> Footprint:
    windows = ratio * held.window_bytes
    return held._replace(bounded_share=windows / (held.token_bytes + windows))


def _compressors(deployment: Deployment) -> list[tuple[int, CompressedAttention]]:
    blocks = deployment.architecture.blocks
    return [(layers, block) for layers, block in blocks if isinstance(block, CompressedAttention)]


def _compressor_states(deployment: Deployment) -> tuple[float, float]:
    """Their bytes for each token of the windows' pool, and for each request that may run.

    Layers without an indexer moved from the first to the second. Speculation doubles both.
    """
    paged = fixed = 0.0
    page = COMPRESSED_PAGE if deployment.release.since("1.0.0") else COMPRESSED_PAGE / 2
    for layers, block in _compressors(deployment):
        size = layers * 4 * sum(state.values for state in block.states) / deployment.layout.pp
        size *= 2 if deployment.speculation.draft_tokens else 1
        if block.indexer or not deployment.release.since("0.5.15"):
            paged += size / page
        else:
            fixed += size
    return paged, fixed
