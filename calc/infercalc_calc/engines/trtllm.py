"""TensorRT-LLM."""

import json
import shlex
from typing import ClassVar

from infercalc_calc.engines.deployment import Deployment, Footprint, MemoryBudget, Settings
from infercalc_calc.engines.engine import BEFORE_AMPERE, Engine, padded_experts
from infercalc_calc.engines.flag_values import narrow_cache, past_one
from infercalc_calc.engines.options import Option, Reading, Values
from infercalc_calc.engines.release import Release
from infercalc_hardware.accelerator import Accelerator

PACKED_STEPS = "0.9.0"  # earlier engines were built for a whole batch of the longest requests
BUILT_HIDDEN_STATES = 4  # that those reserved for each token
EXTRA_OPTIONS = "--extra_llm_api_options"


class TensorRtLlm(Engine):
    name, title = "trtllm", "TensorRT-LLM"
    aliases = ("tensorrt-llm", "tensorrt_llm", "trt-llm")
    vendors = ("NVIDIA",)
    releases: ClassVar = {
        **{"0.5.0": 2023.8, "0.9.0": 2024.28, "0.12.0": 2024.66, "0.21.0": 2025.5},
        **{"1.0.0": 2025.55, "1.2.0": 2025.88, "1.3.0": 2026.2},
    }
    newest_measured = "1.3.0"
    rewritten = "1.0.0"  # PyTorch in place of compiled TensorRT engines
    newest_known = "1.2.1"  # 1.3.0 exists only as candidates
    casts_weights = False
    lacking_caches = ("int8",)
    program, image, variable_prefix = "trtllm-serve", r"tensorrt-llm/release", "TRTLLM_"
    options = (
        Option("served", "--tokenizer"),
        Option("tp", "--tp_size --tensor_parallel_size"),
        Option("pp", "--pp_size --pipeline_parallel_size"),
        Option("ep", "--ep_size --moe_expert_parallel_size"),
        Option("max_model_len", "--max_seq_len"),
        Option("max_num_seqs", "--max_batch_size"),
        Option("max_num_batched_tokens", "--max_num_tokens"),
        Option(
            "gpu_memory_utilization",
            "--kv_cache_free_gpu_memory_fraction --free_gpu_memory_fraction "
            "kv_cache_config.free_gpu_memory_fraction",
        ),
        # Names without hyphens belong in the file of extra options, which every 1.x reads.
        Option("dp", "enable_attention_dp --enable_attention_dp", is_switch=True),
        Option("kv_dtype", "kv_cache_config.dtype --kv_cache_dtype"),
        Option("chunked", "enable_chunked_prefill --enable_chunked_prefill", is_switch=True),
        Option("largest_graph", "cuda_graph_config.max_batch_size"),
        Option("padded_graphs", "cuda_graph_config.enable_padding", is_switch=True),
        Option("policy", "scheduler_config.capacity_scheduler_policy"),
    )
    harmless_flags = "--backend= --log_level= --gpus_per_node= --served_model_name="

    def runs_on(self, accelerator: Accelerator) -> bool:
        return super().runs_on(accelerator) and accelerator.architecture not in BEFORE_AMPERE

    def serves_format(self, name: str) -> bool:
        return super().serves_format(name) and name != "nf4"

    def has_kernels(self, name: str, accelerator: Accelerator) -> bool:
        lacks_fp8 = name == "fp8" and accelerator.architecture == "Ampere"
        return super().has_kernels(name, accelerator) and not lacks_fp8

    def refusal(self, deployment: Deployment) -> str | None:
        if deployment.layout.dp > 1 and deployment.layout.tp > 1:
            return "TensorRT-LLM's data-parallel attention always has a tp of 1"
        return super().refusal(deployment)

    def schedules_ahead(self, release: Release) -> bool:
        return not release.is_legacy

    def defaults(self, release: Release, accelerator: Accelerator) -> Settings:
        return Settings(0.9, 2048, 8192, 32)

    def mxfp4_growth(self, deployment: Deployment) -> float:
        return padded_experts(deployment)

    def activation_bytes(self, deployment: Deployment, per_token: float) -> float:
        usual, settings = super().activation_bytes(deployment, per_token), deployment.settings
        if deployment.release.since(PACKED_STEPS) or "max_num_seqs" not in deployment.given:
            return usual
        hidden_bytes = deployment.architecture.hidden * deployment.activation_bytes
        tokens = settings.max_num_seqs * (settings.max_model_len or 0)
        return max(usual, BUILT_HIDDEN_STATES * hidden_bytes * tokens)

    def apply_memory_rule(self, deployment: Deployment, budget: MemoryBudget) -> MemoryBudget:
        """The fraction applies to what is free once the model has loaded and warmed up.

        Recurrent states are set aside before that, for all of `max_num_seqs`.
        """
        states = deployment.settings.max_num_seqs * budget.sequence_state
        budget = budget._replace(runtime=budget.runtime + states)
        taken = budget.weights + budget.overhead
        pool = deployment.settings.gpu_memory_utilization * (budget.device - taken)
        return budget._replace(allowed=min(budget.device, taken + pool))

    def reserve(self, deployment: Deployment, held: Footprint) -> Footprint:
        """Up to the candidates of 1.3.0, windows save memory only where they are listed by hand."""
        paged = held._replace(state_bytes=0) if held.token_bytes else held
        return paged if deployment.release.since("1.3.1") else paged.without_windows()

    def values(self, deployment: Deployment) -> Values:
        """By default few batches have a graph, and a request reserves its longest answer."""
        layout, settings = deployment.layout, deployment.settings
        return {
            "tp": layout.stage_devices,
            "pp": past_one(layout.pp),
            "ep": past_one(layout.ep),
            "dp": layout.dp > 1,
            "kv_dtype": narrow_cache(deployment),
            "max_model_len": settings.max_model_len,
            "max_num_seqs": settings.max_num_seqs,
            "max_num_batched_tokens": settings.max_num_batched_tokens,
            "gpu_memory_utilization": settings.gpu_memory_utilization,
            "chunked": True,
            "largest_graph": settings.max_num_seqs,
            "padded_graphs": True,
            "policy": "MAX_UTILIZATION",
        }

    def interpret(self, reading: Reading) -> None:
        reading.values["tp"] = ranks = reading.count("tp", 1)
        reading.split_ranks(ranks if reading.take("dp") else 1)
        assumed = {
            "chunked": "enable_chunked_prefill",
            "padded_graphs": "a cuda_graph_config with enable_padding",
            "policy": "the MAX_UTILIZATION scheduler",
        }
        reading.take("largest_graph")
        if unset := [name for key, name in assumed.items() if reading.take(key) not in _AS_ASSUMED]:
            reading.notes.append(f"The result assumes {', '.join(unset)}, unlike the command.")

    def command_line(self, deployment: Deployment, checkpoint: str, flags: Values) -> str:
        """The extra options come on standard input, so that the command needs no file."""
        extra: Values = {}
        for name, value in flags.items():
            section, _, key = name.rpartition(".")
            if not name.startswith("-"):
                (extra.setdefault(section, {}) if section else extra)[key] = value
        if "kv_cache_config" in extra:  # the section replaces what the flag has set
            share = deployment.settings.gpu_memory_utilization
            extra["kv_cache_config"]["free_gpu_memory_fraction"] = share
        plain = {name: value for name, value in flags.items() if name.startswith("-")}
        line = super().command_line(deployment, checkpoint, plain | {EXTRA_OPTIONS: "/dev/stdin"})
        return f"{line} <<< {shlex.quote(json.dumps(extra))}"

    def launch_note(self, deployment: Deployment) -> str | None:
        return f"Outside bash, save the JSON to a file and give that to {EXTRA_OPTIONS}."


_AS_ASSUMED = (True, "MAX_UTILIZATION")
