"""Any other server. It is taken to manage its memory as vLLM long did."""

from infercalc_calc.engines import overheads
from infercalc_calc.engines.deployment import (
    Deployment,
    MemoryBudget,
    Settings,
)
from infercalc_calc.engines.engine import (
    Engine,
)
from infercalc_calc.engines.release import Release
from infercalc_calc.engines.vllm import with_context_outside
from infercalc_hardware.accelerator import Accelerator


class Other(Engine):
    name, title, preference = "other", "another engine", 2
    aliases = ("fastertransformer", "mlc", "mlc-llm", "tgi", "lmdeploy")

    def serves_format(self, name: str) -> bool:
        return True

    def defaults(self, release: Release, accelerator: Accelerator) -> Settings:
        return Settings(0.9, 256, 8192, 16)

    def sampler_bytes_per_word(self, deployment: Deployment) -> float:
        return overheads.SAMPLER * deployment.settings.max_num_seqs

    def apply_memory_rule(self, deployment: Deployment, budget: MemoryBudget) -> MemoryBudget:
        return with_context_outside(budget)._replace(graphs=0)
