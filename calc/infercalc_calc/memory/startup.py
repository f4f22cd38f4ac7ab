"""Whether an engine gets through its start-up, beyond having room for one request."""

from infercalc_calc.engines.deployment import GIB, Deployment, MemoryBudget
from infercalc_calc.memory.pool import budget
from infercalc_calc.memory.shards import footprint, sequence_bytes, sequences_held


def cannot_start(deployment: Deployment, memory: MemoryBudget | None = None) -> str | None:
    """Why not. A pool that is simply too small for one request is not counted here."""
    if obstacle := deployment.obstacle:
        return obstacle
    memory, settings = memory or budget(deployment), deployment.settings
    if memory.pool <= 0:
        return None
    if deployment.engine.reserves_slots and settings.max_model_len:
        slot = float(sequence_bytes(footprint(deployment), settings.max_model_len))
        if slot <= memory.pool < (needed := settings.max_num_seqs * slot):
            return (
                f"its {settings.max_num_seqs} slots take {needed / GIB:.1f} GiB, and "
                f"{memory.pool / GIB:.1f} GiB are left: max_num_seqs must be at most "
                f"{memory.pool // slot:.0f}"
            )
    return deployment.engine.start_failure(deployment, memory)


def with_slots_that_fit(deployment: Deployment) -> Deployment:
    """An engine that allocates its slots at start-up gets as many as fit, unless it was told."""
    settings = deployment.settings
    is_open = deployment.engine.reserves_slots and "max_num_seqs" not in deployment.given
    if not (is_open and settings.max_model_len):
        return deployment
    held = sequences_held(footprint(deployment), budget(deployment).pool, settings.max_model_len)
    return deployment.with_settings(max_num_seqs=max(min(settings.max_num_seqs, int(held)), 1))


def cannot_prefill(worker: Deployment) -> str | None:
    """Why a worker of a prefill pool would not start, or would hold no prompt."""
    memory = budget(worker)
    needed = float(sequence_bytes(footprint(worker), worker.settings.max_model_len or 1))
    if (short := needed - memory.pool) > 0:
        return f"a prefill worker is {short / GIB:.1f} GiB short on each device"
    return cannot_start(worker, memory)
