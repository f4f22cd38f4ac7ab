"""The warnings of an estimate: all that a user should know before trusting its numbers."""

import numpy as np
from numpy.typing import NDArray

from calc.arrays import Real
from calc.cost import can_host
from calc.links import ASSUMED_NODE_NETWORK
from calc.model.parts import Role
from calc.predict import Case, Columns
from calc.prepared import Context, Prepared
from calc.shard import longest_context
from calc.support import obstacle
from calc.traits import MECHANISMS
from calc.workload import Load, Workload, long_request

LOAD_WARNINGS = (
    "The model does not fit, so there are no speeds or costs per token.",
    "The engine would not start with these memory settings. The speeds assume that it is given "
    "all of the memory, with small batch limits.",
    "The KV pool cannot hold every user at full length (see max_concurrency): some will queue.",
    "More users than the scheduler runs at once (see running): the rest queue, which TTFT "
    "includes.",
    "Requests are longer than the model's context; engines refuse them unless it is extended.",
    "Requests are longer than max_model_len, and the engine would refuse them.",
    "Overloaded: requests arrive faster than the replica serves them, so the queue and TTFT grow "
    "without bound. The throughput shown is the most that it can do.",
    "Under saturation TTFT leaves out the wait in the queue, which has no bound.",
    "With one output token there are no gaps to time; tpot_ms is the decode step that would "
    "follow.",
    "Near overload: a replica at the slow end of its range would not keep up with this rate.",
    "With this spread of lengths, over 1% of requests are longer than max_model_len, and the "
    "engine would refuse them.",
    "input_cv, output_cv and arrival_cv count only under a rate, and are ignored.",
)


def load_warning_flags(
    case: Case, workload: Workload, columns: Columns, max_context: Real
) -> NDArray[np.int64]:
    """For each row, one bit for each of `LOAD_WARNINGS` that applies."""
    runs, starts, fits = ~np.isnan(columns["tpot_ms"]), columns["starts"], columns["fits"]
    length = workload.input_tokens + workload.output_tokens
    is_open = np.asarray(workload.load == Load.OPEN)
    queued = (workload.load <= Load.CLOSED) & (columns["running"] < workload.concurrency - 0.5)
    applies = (
        ~runs,
        runs & ~starts,
        starts & ~fits,
        fits & queued,
        length > max_context,
        (length > case.max_model_len) & (case.max_model_len > 0),
        columns["overloaded"],
        runs & (workload.load == Load.SATURATED),
        runs & (workload.output_tokens == 1),
        ~columns["overloaded"] & np.isinf(columns["ttft_ms_high"]),
        is_open & (length <= case.max_model_len) & (long_request(workload) > case.max_model_len),
        ~is_open & (workload.input_cv + workload.output_cv + np.abs(workload.arrival_cv - 1) > 0),
    )
    return np.asarray(sum(flag << bit for bit, flag in enumerate(applies)), np.int64)


def load_warnings(flags: int) -> list[str]:
    return [text for bit, text in enumerate(LOAD_WARNINGS) if flags >> bit & 1]


def setup_warnings(prepared: Prepared, context: Context) -> list[str]:
    return [
        *prepared.deployment.model.warnings,
        *_hardware_warnings(prepared),
        *_engine_warnings(prepared),
        *_evidence_warnings(prepared, context),
        *_price_warnings(prepared, context),
    ]


def _hardware_warnings(prepared: Prepared) -> list[str]:
    deployment, found = prepared.deployment, []
    accelerator, layout = deployment.accelerator, deployment.layout
    narrow = deployment.precision.format(
        Role.EXPERTS if deployment.architecture.routing else Role.DENSE
    )
    if narrow.compute in ("fp8", "fp4", "int8") and not accelerator.native_tflops(narrow.compute):
        found.append(
            f"{accelerator.name} has no {narrow.compute.upper()} units: {narrow.name} weights save "
            "memory there but compute at 16 bits."
        )
    if not accelerator.memory_mib_reported:
        found.append(
            f"The memory that {accelerator.name} reports is unknown; a cautious share of the "
            "nominal is used."
        )
    splits = [
        cache.max_split for _, block in deployment.architecture.blocks for cache in block.caches
    ]
    if (copies := layout.tp // (max(splits, default=layout.tp) * layout.cp)) > 1:
        found.append(
            f"At tp {layout.tp} the KV cache is stored {copies} times, since it cannot be split "
            "further."
        )
    if deployment.architecture.layers % layout.pp:
        found.append(
            f"pp {layout.pp} does not divide the layers; memory is that of the fullest stage."
        )
    if layout.devices > accelerator.devices_per_node and not accelerator.network_gb_s_per_device:
        found.append(
            f"The catalog has no network for {accelerator.name}: "
            f"{ASSUMED_NODE_NETWORK * 8 / 1e9:.0f} Gb/s a node is assumed."
        )
    if accelerator.fabric == "pcie" and layout.stage_devices > 2:
        found.append(
            "All-reduce over PCIe among more than two cards differs tenfold between hosts."
        )
    return found


def _engine_warnings(prepared: Prepared) -> list[str]:
    deployment, found = prepared.deployment, []
    engine, release = deployment.engine, deployment.release
    formats = deployment.precision.name, deployment.kv_format.name
    if reason := obstacle(engine, deployment.accelerator, *formats):
        found.append(
            f"No server could be started this way on {deployment.accelerator.name}: {reason}."
        )
    if prepared.setup.date and not prepared.setup.engine_version and release.age:
        found.append(f"The engine is taken to be as old as {prepared.setup.date}, and so slower.")
    found += _context_warnings(prepared)
    version, newest = prepared.setup.engine_version, engine.year_of(engine.newest_measured)
    if version and newest and engine.year_of(version) is None:
        found.append(
            f"engine_version {version[:40]!r} is not one that {engine.title} is known to use, and "
            "is ignored."
        )
    elif newest and release.year > newest and prepared.basis != "calibrated":
        found.append(
            f"{engine.title} is measured up to {engine.newest_measured}; no later speed-up is "
            "assumed."
        )
    if not release.before("vllm", "0.20.0"):
        found.append(
            "Memory overhead is an estimate: only that of vLLM up to 0.19 is checked against "
            "start-up logs."
        )
    declared = deployment.model.kv_dtype
    if declared and not prepared.setup.kv_dtype and declared != deployment.kv_format.name:
        found.append(
            f"The checkpoint is calibrated for a {declared} cache; give kv_dtype to use one."
        )
    return found


def _context_warnings(prepared: Prepared) -> list[str]:
    """Left to itself, vLLM insists on room for one request of the model's whole context."""
    deployment, replica = prepared.deployment, prepared.case.replica
    whole = deployment.model.max_context
    if deployment.engine.name != "vllm" or deployment.settings.max_model_len or not whole:
        return []
    if (
        not 0
        < (longest := longest_context(replica.footprint, float(replica.pool_bytes), 1, whole))
        < whole
    ):
        return []
    return [
        f"Start vLLM with a max_model_len of at most {longest:,}: it refuses to start when the "
        f"pool cannot hold the model's whole context of {whole:,} tokens."
    ]


def _evidence_warnings(prepared: Prepared, context: Context) -> list[str]:
    deployment, profile, found = prepared.deployment, context.profile, []
    if prepared.unbacked:
        names = ", ".join(MECHANISMS[name] for name in prepared.unbacked)
        found.append(f"No measurement backs this part of the result: {names}.")
    if prepared.basis == "unmeasured":
        found.append(
            f"No {deployment.accelerator.vendor} device has been measured, so the range is wide. "
            "Measure and calibrate before you buy."
        )
    if profile.calibrated and not profile.applies_to(deployment):
        found.append(
            f"The profile is calibrated for {'; '.join(profile.calibrated)}. "
            "This is not among them, so the shipped coefficients apply."
        )
    elif profile.calibrated and prepared.basis != "calibrated":
        found.append(
            "The profile's coefficients apply, but no run that it explains has this model, "
            "precision, layout and kind of load, so the range stays wide."
        )
    return found


def _price_warnings(prepared: Prepared, context: Context) -> list[str]:
    setup, offer = prepared.setup, prepared.price.offer
    accelerator, devices = prepared.deployment.accelerator, prepared.deployment.layout.devices
    if prepared.price.usd_per_device_hour is None:
        return [context.catalog.no_price_reason(accelerator.id, setup.provider, setup.price_kind)]
    if offer and not can_host(offer, accelerator, devices):
        return [
            f"No listed instance has {devices} of this device; the price is {devices} times that "
            f"of one in {offer.instance}."
        ]
    if offer and offer.per_device and devices > accelerator.devices_per_node:
        return [
            "The price is a rate for single machines; a cluster on a fast network may cost more."
        ]
    if offer and devices % offer.devices:
        return [
            f"The price is this replica's share of {offer.instance}, which is sold whole with "
            f"{offer.devices} devices."
        ]
    return []
