"""vLLM."""

import json
import math
import re
from typing import ClassVar

from infercalc_calc.engines import overheads
from infercalc_calc.engines.container import (
    DRAIN_S,
    LEADER,
    RANK,
    Container,
    Member,
    Router,
)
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
    running_width,
)
from infercalc_calc.engines.options import Option, Reading, Values
from infercalc_calc.engines.release import Release
from infercalc_calc.model.blocks.attention import CompressedAttention, LatentAttention
from infercalc_calc.model.precision import WIDE
from infercalc_hardware.accelerator import Accelerator

DRAFT_METHODS = {"mtp": "mtp", "eagle": "eagle3", "model": "draft_model"}
GROWING_POOL = "0.35.0"  # since then the pool takes what is free after warm-up
MARGIN_FLOOR = {"NVIDIA": 1 * GIB, "AMD": 3 * GIB}  # that a growing pool leaves
MARGIN_SHARE = 0.75  # of the activations' peak, if that is more
UNCHUNKED_CONTEXT = 32_768  # the first engine cut prompts into chunks only past this length
EXPERT_CHUNK_TOKENS, LATENT_CHUNK_TOKENS = 16_384, 65_536
SPARSE_LEAST_HEADS = 64  # to which sparse kernels pad their queries and their results
INDEXER_LOGITS = GIB / 2
SPARSE_BYTES_PER_KEY = 5 * 576 * 2  # in the indexer's buffer, and again in attention's
SLOT_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
TPU_STEP_TOKENS = {"TPU v6e": 1024, "TPU v5e": 512, "TPU v5p": 256}
NOT_IN_FP16 = ("gemma2", "gemma3", "gemma3_text", "glm4")
WHOLE_IMAGES = ("gemma3", "gemma4")  # whose images attend both ways, and so are not chunked
IMAGES = {"NVIDIA": "openai", "AMD": "openai-rocm", "Google": "tpu", "Intel": "openai-xpu"}
REMOTE_CODE = (
    *("deepseek_v3", "deepseek_v32", "deepseek_v4", "glm4_moe", "glm_moe_dsa", "kimi_k2"),
    *("kimi_k25", "kimi_k3", "kimi_linear", "minimax_m2", "nemotron_h", "qwen3_5", "qwen3_5_moe"),
)
"""The families for which vllm-project/recipes passes `--trust-remote-code`."""


class Vllm(Engine):
    name, title, preference = "vllm", "vLLM", 0
    vendors = ("NVIDIA", "AMD", "Intel", "Google", "AWS", "CPU")
    releases: ClassVar = {
        **{"0.1.0": 2023.47, "0.2.0": 2023.74, "0.2.7": 2024.01, "0.3.0": 2024.08},
        **{"0.4.0": 2024.25, "0.5.0": 2024.44, "0.5.5": 2024.64, "0.6.0": 2024.68},
        **{"0.6.6": 2024.99, "0.7.0": 2025.07, "0.8.0": 2025.21, "0.11.0": 2025.75},
        **{"0.12.0": 2025.92, "0.15.0": 2026.08, "0.19.0": 2026.25, "0.33.0": 2026.87},
        "0.35.0": 2026.95,
    }
    newest_measured = "0.33.0"
    rewritten = "0.8.0"  # the V1 engine
    newest_known = "0.35.0"
    first_releases: ClassVar = {
        **{"deepseek_v3": "0.6.6", "qwen2_5_vl": "0.7.0", "gemma3": "0.8.0", "llama4": "0.8.3"},
        **{"qwen3": "0.8.4", "qwen3_moe": "0.8.4", "nemotron_h": "0.9.1", "glm4_moe": "0.10.0"},
        **{"gpt_oss": "0.10.0", "qwen3_next": "0.10.0", "deepseek_v32": "0.10.2"},
        **{"qwen3_vl": "0.11.0", "qwen3_vl_moe": "0.11.0", "minimax_m2": "0.11.0"},
        **{"kimi_linear": "0.11.1", "kimi_k25": "0.15.0", "glm_moe_dsa": "0.16.0"},
        **{"qwen3_5": "0.17.0", "qwen3_5_moe": "0.17.0", "gemma4": "0.19.0"},
        **{"deepseek_v4": "0.20.0", "kimi_k3": "0.27.1"},
    }
    needs_whole_context = quantises_to_fp8 = profiles_encoder = has_adapter_slots = True
    program, other_programs = "vllm serve", ("vllm.entrypoints.openai.api_server",)
    image, variable_prefix = r"vllm/vllm-[\w-]+", "VLLM_"
    is_memory_checked = True
    info_paths = ("/version",)
    router = Router("vllm-router", ("vllm-router", "--vllm-pd-disaggregation"))
    options = (
        Option("model", "--model"),
        Option("served", "--served-model-name"),
        Option("tp", "--tensor-parallel-size -tp"),
        Option("pp", "--pipeline-parallel-size -pp"),
        Option("dp", "--data-parallel-size -dp"),
        Option("ep", "--enable-expert-parallel -ep", is_switch=True),
        Option("cp", "--decode-context-parallel-size -dcp"),
        Option("width", "--dtype"),
        Option("weight_dtype", "--quantization -q"),
        Option("kv_dtype", "--kv-cache-dtype"),
        Option("max_model_len", "--max-model-len"),
        Option("max_num_seqs", "--max-num-seqs"),
        Option("max_num_batched_tokens", "--max-num-batched-tokens"),
        Option("gpu_memory_utilization", "--gpu-memory-utilization"),
        Option("kv_offload_gb", "--kv-offloading-size", since="0.12.0"),
        Option("eager", "--enforce-eager", is_switch=True),
        Option("text_only", "--language-model-only", is_switch=True),
        Option("lora", "--enable-lora", is_switch=True),
        Option("max_loras", "--max-loras"),
        Option("max_lora_rank", "--max-lora-rank"),
        Option("adapters", "--max-cpu-loras"),
        Option("adapter_paths", "--lora-modules"),
        Option(
            "draft_tokens",
            "--speculative-config.num_speculative_tokens --spec-tokens --num-speculative-tokens",
        ),
        Option("draft_kind", "--speculative-config.method --spec-method"),
        Option("draft_model", "--speculative-config.model --spec-model"),
        Option("all_to_all", "--all2all-backend", since="0.11.1"),
        Option("overlap", "--enable-dbo", is_switch=True, since="0.11.0"),
        Option("balanced", "--enable-eplb", is_switch=True, since="0.10.0"),
        Option("spare_experts", "--eplb-config.num_redundant_experts", since="0.10.2"),
        Option("role", "--kv-transfer-config"),
    )
    harmless_flags = (
        "--enable-auto-tool-choice --disable-log-requests --enable-log-requests "
        "--no-enable-log-requests --disable-log-stats --uvicorn-log-level= --load-format= "
        "--generation-config= --override-generation-config= --tokenizer= --root-path= "
        "--disable-uvicorn-access-log --enable-prefix-caching --enable-chunked-prefill "
        "--master-addr= --master-port= --headless --shutdown-timeout= --kv-offloading-backend="
    )

    def has_dropped(self, accelerator: Accelerator, release: Release) -> bool:
        return accelerator.architecture == "Volta" and release.since("0.20.0")

    def refusal(self, deployment: Deployment) -> str | None:
        release, layout = deployment.release, deployment.layout
        if deployment.precision.name == "nf4" and release.since("0.35.0"):
            return f"vLLM {release.version} no longer serves nf4"
        in_fp16 = running_width(deployment) == "fp16" and deployment.accelerator.vendor == "NVIDIA"
        if in_fp16 and deployment.model.family in NOT_IN_FP16 and release.since("0.9.1"):
            return "vLLM runs this family only in bf16 or fp32, not in fp16"
        if layout.ep not in (1, layout.stage_devices):
            return f"vLLM's ep is either 1 or tp × dp, which is {layout.stage_devices}"
        return super().refusal(deployment)

    def least_step(self, deployment: Deployment) -> int:
        vision = deployment.model.vision
        if vision and deployment.loads_vision and vision.processor in WHOLE_IMAGES:
            return vision.largest_item(0).tokens
        return 1

    def slot_rank(self, rank: int) -> int:
        return next(each for each in SLOT_RANKS if each >= rank)

    def shares_steps(self, release: Release) -> bool:
        return not release.is_legacy

    def schedules_ahead(self, release: Release) -> bool:
        return release.since("0.14.0")

    def defaults(self, release: Release, accelerator: Accelerator) -> Settings:
        if release.is_legacy:
            return Settings(0.9, 256, 8192, 16, graphs=release.since("0.2.6"))
        sequences, tokens = _batch_limits(release, accelerator)
        if not release.since(GROWING_POOL):
            return Settings(0.92 if release.since("0.20.0") else 0.9, sequences, tokens, 16)
        return Settings(1.0 if accelerator.vendor in MARGIN_FLOOR else 0.92, sequences, tokens, 64)

    def computed_defaults(self, deployment: Deployment) -> Values:
        tokens = max(deployment.settings.max_num_batched_tokens, self.least_step(deployment))
        return {"max_num_batched_tokens": tokens}

    def mxfp4_growth(self, deployment: Deployment) -> float:
        return padded_experts(deployment, None if deployment.release.since("0.20.0") else 256)

    def activation_bytes(self, deployment: Deployment, per_token: float) -> float:
        """Without chunked prefill it profiles a whole `max_model_len` at once."""
        usual, release = super().activation_bytes(deployment, per_token), deployment.release
        length = deployment.settings.max_model_len or 0
        is_chunked = length > UNCHUNKED_CONTEXT and release.since("0.5.3")
        return max(usual, per_token * length) if release.is_legacy and not is_chunked else usual

    def sampler_bytes_per_word(self, deployment: Deployment) -> float:
        sorts = not deployment.release.since("0.13.0")
        copies = overheads.SORTING_SAMPLER if sorts else overheads.SAMPLER
        return copies * deployment.settings.max_num_seqs

    def workspace_bytes(self, deployment: Deployment) -> float:
        """For a step's tokens at their experts, and for attention over a long cached prompt."""
        if deployment.release.is_legacy:
            return 0
        return _expert_workspace(deployment) + _attention_workspace(deployment)

    def captured_graphs(self, deployment: Deployment) -> float:
        """Piecewise graphs up to twice the batch, and whole ones up to the batch.

        With adapters, each is captured with them and without.
        """
        tokens = deployment.settings.max_num_seqs * (1 + int(deployment.speculation.draft_tokens))
        largest = 1024 if deployment.model.family == "gpt_oss" else min(2 * tokens, 512)
        sizes = _graph_sizes(largest) + _graph_sizes(min(tokens, largest))
        return 2 * sizes if deployment.adapters.slots else sizes

    def apply_memory_rule(self, deployment: Deployment, budget: MemoryBudget) -> MemoryBudget:
        """The CUDA context, and graphs before 0.21, live in the share that vLLM leaves alone."""
        floor = MARGIN_FLOOR.get(deployment.accelerator.vendor)
        if floor and deployment.release.since(GROWING_POOL):
            beyond_share = budget.runtime - overheads.LIBRARY_WORKSPACES
            margin = max(floor, MARGIN_SHARE * budget.activations)
            allowed = min(budget.allowed + beyond_share, budget.device - margin)
            return budget._replace(allowed=allowed)
        budget = with_context_outside(budget)
        if deployment.release.since("0.21.0"):
            return budget
        return budget._replace(graphs=0, late_graphs=budget.graphs)

    def reserve(self, deployment: Deployment, held: Footprint) -> Footprint:
        """A block grows until it holds one layer's state. Each draft takes a state of its own."""
        if not (block := _state_block_tokens(deployment, held)):
            return held
        copies = 1 + deployment.speculation.draft_tokens
        return held._replace(state_bytes=held.state_bytes * copies, block_tokens=block)

    def start_failure(self, deployment: Deployment, budget: MemoryBudget) -> str | None:
        settings = deployment.settings
        logits = settings.max_num_seqs * deployment.architecture.vocab
        late = budget.late_graphs + overheads.CUDA_CONTEXT + overheads.SAMPLER_STRANDED * logits
        is_checked = deployment.accelerator.vendor == "NVIDIA" and deployment.release.since(
            "0.11.0"
        )
        if is_checked and budget.late_graphs and budget.allowed + late > budget.device:
            most = math.floor(100 * (1 - late / budget.device)) / 100
            return (
                "this release captures its graphs after it has sized the pool, and they do not "
                f"fit in the rest: gpu_memory_utilization must be at most {most:g}"
            )
        if not (settings.graphs and budget.sequence_state and deployment.release.since("0.20.0")):
            return None
        attending, recurrent = _layer_kinds(deployment)
        groups = recurrent / min(attending or recurrent, recurrent) if recurrent else 0
        if (
            groups
            and (blocks := budget.pool * groups // budget.sequence_state) < settings.max_num_seqs
        ):
            return (
                f"max_num_seqs is {settings.max_num_seqs:,}, and may not exceed the {blocks:,.0f} "
                "blocks of its cache, since each holds one recurrent state"
            )
        return None

    def logs_padded_layers(self, release: Release) -> bool:
        return not release.since("0.20.0")

    def as_logged(self, deployment: Deployment, size: Footprint) -> Footprint:
        """The steps in flight hold their tokens in windows, and in the compressors' states."""
        steps = 2 if deployment.release.since("0.26.0") else 1
        tokens = steps * deployment.settings.max_num_batched_tokens
        compressing = sum(
            layers * block.state_bytes_per_token
            for layers, block in deployment.architecture.blocks
            if isinstance(block, CompressedAttention)
        )
        states = size.state_bytes + tokens * compressing / deployment.layout.pp
        return size._replace(window=size.window + tokens, state_bytes=states)

    def values(self, deployment: Deployment) -> Values:
        """A fraction of 1 is left out: it fails where the pool turns out unable to grow."""
        layout, settings, adapters = deployment.layout, deployment.settings, deployment.adapters
        is_newest, cache = deployment.release.since("0.35.0"), narrow_cache(deployment)
        share = settings.gpu_memory_utilization
        is_implied = is_newest and share == 1 and deployment.accelerator.vendor in MARGIN_FLOOR
        return {
            "tp": layout.tp,
            "pp": past_one(layout.pp),
            "dp": past_one(layout.dp),
            "ep": layout.ep > 1,
            "cp": past_one(layout.cp),
            **loading_values(deployment, "fp8_per_tensor" if is_newest else "fp8"),
            "kv_dtype": "int8_per_token_head" if cache == "int8" else cache,
            "max_model_len": settings.max_model_len,
            "max_num_seqs": settings.max_num_seqs,
            "max_num_batched_tokens": settings.max_num_batched_tokens,
            "gpu_memory_utilization": not is_implied and share,
            "kv_offload_gb": float(f"{settings.kv_offload_gb * 1e9 / GIB / layout.dp:.6g}"),
            "eager": not settings.graphs,
            "text_only": settings.text_only,
            "lora": adapters.slots > 0,
            "max_loras": adapters.slots,
            "max_lora_rank": adapters.slots and adapters.rank,
            "adapters": adapters.in_use > adapters.slots and adapters.in_use,
            **draft_values(deployment, DRAFT_METHODS),
            **(experts := expert_values(deployment)),
            "all_to_all": experts.get("overlap") and _all_to_all(deployment),
            "role": deployment.role != "both" and _transfer_config(deployment.role),
        }

    def interpret(self, reading: Reading) -> None:
        values = reading.values
        values["tp"], values["dp"] = reading.count("tp", 1), reading.count("dp", 1)
        if reading.take("ep"):
            values["ep"] = values["tp"] * values["dp"]
        if values.get("max_model_len") in ("-1", "auto"):
            values["max_model_len"] = None
        for key in values.keys() & {"max_model_len", "max_num_batched_tokens"}:
            if thousands := re.fullmatch(r"(\d+\.?\d*)k", str(values[key])):  # and K is 1,024
                values[key] = round(1000 * float(thousands[1]))
        if gib := reading.number("kv_offload_gb"):  # of each data-parallel engine
            values["kv_offload_gb"] = float(f"{gib * GIB / 1e9 * values['dp']:.5g}")
        interpret_adapters(reading, usual_slots=1)
        interpret_draft(reading, DRAFT_METHODS)
        interpret_experts_and_pools(reading)

    def launch_note(self, deployment: Deployment) -> str | None:
        notes = []
        if deployment.adapters.slots:
            notes.append("List the adapters with --lora-modules NAME=PATH.")
        if deployment.role != "both":
            notes.append("Set VLLM_NIXL_SIDE_CHANNEL_HOST to each worker's own address.")
        if deployment.settings.kv_offload_gb:
            notes.append("The CPU cache lies in /dev/shm: raise that and the memory limit by it.")
        if deployment.model.family in REMOTE_CODE:
            notes.append(
                "vLLM's recipe for this model adds --trust-remote-code, which runs the "
                "repository's code: add it only if it is asked for and you trust that code."
            )
        return " ".join(notes)

    def container(self, deployment: Deployment, member: Member) -> Container | None:
        device, release = deployment.accelerator, deployment.release
        if device.vendor not in IMAGES or device.architecture.startswith("Gaudi"):
            return None
        if member.nodes > 1 and not release.since("0.12.0"):  # older ones need a Ray cluster
            return None
        flags, rank_multiple = _node_flags(deployment, member)
        if release.since("0.35.0"):
            flags += ["--shutdown-timeout", str(DRAIN_S)]
        sends_caches = deployment.role != "both"
        return Container(
            image=f"vllm/vllm-{IMAGES[device.vendor]}:v{release.version}",
            port=8000,
            flags=flags,
            ready_path="/health",
            health_timeout_s=5,
            in_flight_metrics=("vllm:num_requests_running", "vllm:num_requests_waiting"),
            environment={"VLLM_ENGINE_READY_TIMEOUT_S": "1800"},
            own_address_variable="VLLM_NIXL_SIDE_CHANNEL_HOST" if sends_caches else None,
            rank_multiple=rank_multiple,
        )


def _node_flags(deployment: Deployment, member: Member) -> tuple[list[str], tuple[str, int] | None]:
    """Attention groups that each fit in a node are dealt out whole."""
    if member.nodes == 1:
        return [], None
    headless = [] if member.is_leader else ["--headless"]
    local, split = divmod(deployment.layout.dp, member.nodes)
    if split:
        ranks = ["--nnodes", str(member.nodes), "--node-rank", RANK, "--master-addr", LEADER]
        return [*ranks, *headless], None
    groups = ["--data-parallel-size-local", str(local), "--data-parallel-address", LEADER]
    flags = [*groups, "--data-parallel-rpc-port", "29550", *headless]
    return flags, None if member.is_leader else ("--data-parallel-start-rank", local)


def _all_to_all(deployment: Deployment) -> str:
    library = "mori" if deployment.accelerator.vendor == "AMD" else "deepep"
    return f"{library}_{'high_throughput' if deployment.role == 'prefill' else 'low_latency'}"


def _transfer_config(role: str) -> str:
    kv_role = "kv_producer" if role == "prefill" else "kv_consumer"
    return json.dumps({"kv_connector": "NixlConnector", "kv_role": kv_role}, separators=(",", ":"))


def with_context_outside(budget: MemoryBudget) -> MemoryBudget:
    """The CUDA context costs the pool only what does not fit beyond the allowed share."""
    beyond = min(budget.device - budget.allowed, budget.runtime - overheads.LIBRARY_WORKSPACES)
    return budget._replace(runtime=budget.runtime - max(beyond, 0))


def _batch_limits(release: Release, accelerator: Accelerator) -> tuple[int, int]:
    """Sequences and tokens of a step."""
    memory_gib = accelerator.memory_bytes / GIB
    if accelerator.vendor == "CPU":
        return 128, 2048
    if accelerator.vendor == "Google":
        return 256, TPU_STEP_TOKENS.get(accelerator.architecture, 2048)
    is_large = memory_gib >= 70 and accelerator.architecture != "Ampere"
    if is_large and not accelerator.unified_memory:
        return 1024, 16384 if memory_gib >= 160 else 8192
    return 256 if release.since("0.9.0") else 1024, 2048


def _expert_workspace(deployment: Deployment) -> float:
    """Every token's copies for its experts, going in and coming out. Groups gather their tokens."""
    architecture = deployment.architecture
    if not (architecture.routing and deployment.release.since("0.12.0")):
        return 0
    tokens = deployment.settings.max_num_batched_tokens * deployment.layout.dp
    copies = min(tokens, EXPERT_CHUNK_TOKENS) * architecture.routing.active
    return overheads.EXPERT_BUFFERS * copies * architecture.hidden * deployment.activation_bytes


def _attention_workspace(deployment: Deployment) -> float:
    """Latent attention expands a chunk of the cache. An indexer gathers and scores its keys."""
    length, largest = deployment.settings.max_model_len or 0, 0.0
    for _, block in deployment.architecture.blocks:
        if not isinstance(block, LatentAttention | CompressedAttention):
            continue
        size = 0.0
        if isinstance(block, LatentAttention):
            expanded = block.query_heads / deployment.layout.tp * (block.nope_dim + block.value_dim)
            size = min(8 * length, LATENT_CHUNK_TOKENS) * expanded * deployment.activation_bytes
        if block.indexer:
            keys = length / block.indexer.tokens_per_key
            heads = max(block.query_heads / deployment.layout.tp, SPARSE_LEAST_HEADS)
            values = (
                2
                * heads
                * (block.kv_rank if isinstance(block, LatentAttention) else block.head_dim)
            )
            size += (
                values * deployment.settings.max_num_batched_tokens * deployment.activation_bytes
            )
            size += INDEXER_LOGITS + 2 * SPARSE_BYTES_PER_KEY * keys
        largest = max(largest, size)
    return largest


def _graph_sizes(largest: int) -> int:
    """It captures 1, 2 and 4, then every 8th size to 256, then every 16th."""
    return min(largest.bit_length(), 3) + min(largest, 256) // 8 + max(largest - 256, 0) // 16


def _layer_kinds(deployment: Deployment) -> tuple[int, int]:
    """The layers that attend, and those that have only a recurrent state."""
    blocks = deployment.architecture.blocks
    attending = sum(n for n, block in blocks if block.caches)
    return attending, sum(n for n, block in blocks if block.states and not block.caches)


def _state_block_tokens(deployment: Deployment, held: Footprint) -> int:
    attending, recurrent = _layer_kinds(deployment)
    if not (recurrent and held.token_bytes) or deployment.kv_format.name not in (*WIDE, "fp8"):
        return 0
    tokens = held.state_bytes / recurrent / (held.token_bytes / attending)
    return math.ceil(tokens / held.block_tokens) * int(held.block_tokens)
