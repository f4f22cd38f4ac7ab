"""The values of the flags that several engines share, as written and as read back."""

from collections.abc import Mapping

from infercalc_calc.engines.deployment import Deployment
from infercalc_calc.engines.options import Reading, Values
from infercalc_calc.model.layout import spare_experts

EAGLE_PLACEHOLDER = "EAGLE3_HEAD"
TORCH_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}


def past_one(degree: int) -> int | None:
    """A parallel degree as a flag's value: left out where it is the default."""
    return degree if degree > 1 else None


def narrow_cache(deployment: Deployment) -> str | None:
    """The cache's format, where it is narrower than the activations."""
    cache = deployment.kv_format
    is_narrow = cache.bits < 8 * deployment.activation_bytes
    return TORCH_DTYPES.get(cache.name, cache.name) if is_narrow else None


def running_width(deployment: Deployment) -> str:
    """That of the activations. A chip without bf16 runs the same weights in fp16."""
    width = deployment.precision.activation_dtype
    return "fp16" if width == "bf16" and not deployment.accelerator.bf16_tflops else width


def loading_values(deployment: Deployment, fp8: str = "fp8") -> Values:
    """How the checkpoint is to be cast or quantised as it loads."""
    width = running_width(deployment)
    quantises = deployment.precision.name == "fp8" and deployment.engine.converts(deployment)
    return {
        "width": width != deployment.model.precision.activation_dtype and TORCH_DTYPES[width],
        "weight_dtype": quantises and fp8,
    }


def draft_values(deployment: Deployment, methods: Mapping[str, str]) -> Values:
    """`methods` has the engine's name for each kind of draft."""
    if not (kind := deployment.draft_kind):
        return {}
    model = deployment.draft_model.name if deployment.draft_model else EAGLE_PLACEHOLDER
    return {
        "draft_tokens": round(float(deployment.speculation.draft_tokens)),
        "draft_kind": methods[kind],
        "draft_model": kind != "mtp" and model,
    }


def interpret_draft(reading: Reading, methods: Mapping[str, str]) -> None:
    """Only a draft that is a whole model is loaded as one."""
    method = str(reading.values.get("draft_kind", "")).casefold()
    kinds = (
        kind
        for kind, name in methods.items()
        if name.casefold().rstrip("3") in method or kind in method
    )
    if kind := next(kinds, None):
        reading.values["draft_kind"] = kind
    elif method:
        reading.leave_out("draft_kind")
    if kind != "model":
        reading.take("draft_model")


def expert_values(deployment: Deployment) -> Values:
    """A wide layout balances its experts. Between nodes it also overlaps its all-to-all."""
    layout, routing = deployment.layout, deployment.architecture.routing
    if not (routing and deployment.balances_experts):
        return {}
    spans_nodes = layout.stage_devices > deployment.accelerator.devices_per_node
    return {
        "balanced": True,
        "spare_experts": spare_experts(routing.experts, layout.ep),
        "overlap": spans_nodes,
    }


def interpret_experts_and_pools(reading: Reading) -> None:
    """How experts are served follows from the layout. One pool's command lacks the other's."""
    for key in ("balanced", "spare_experts", "overlap", "all_to_all"):
        reading.take(key)
    if "role" in reading.values:
        reading.leave_out("role")


def interpret_adapters(reading: Reading, usual_slots: int) -> None:
    """Slots exist only where adapters are enabled or listed. Those listed are taken as in use."""
    listed, enabled = len(reading.take("adapter_paths", ())), reading.take("lora")
    if not (listed or enabled):
        for key in ("max_loras", "max_lora_rank", "adapters"):
            reading.take(key)
        return
    reading.values.setdefault("max_loras", usual_slots)
    if listed:
        reading.values["adapters"] = listed
