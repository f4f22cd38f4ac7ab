"""The keys of a plan."""

from collections.abc import Sequence
from typing import Any, NotRequired

from infercalc.results.estimate import ReplicaFigures


class Plan(ReplicaFigures):
    """A plan.

    Its load and its speeds are those of one working replica at the peak. Its devices and its
    costs are the fleet's.
    """

    recommended: bool
    """Recommended: true on the one plan that is best once its range is counted."""
    advice: list[str]
    """Advice: on that plan, another precision or engine that would cut the bill by a fifth."""
    meets_targets: bool
    """Meets the targets: with the headroom. Only a fleet that was given by replicas may not."""
    routing: str
    """Routing: what the plan needs. arrival_cv is then one replica's, and fleet_arrival_cv the
    traffic's."""
    fleet_arrival_cv: float
    cache_hit_rate: float
    """Cache hits: the share of prompt tokens that this fleet finds cached at the peak. It is the
    replay's where that sized the fleet, and prefix_share is then the formulas'."""
    turns: int | None
    replicas: int
    """Replicas: spares included. `_high` is the fleet if a replica is at the slow end of its range,
    and None if it then misses the targets. `_low` is the fast end."""
    replicas_low: int | None
    replicas_high: int | None
    devices_low: int | None
    devices_high: int | None
    usd_per_hour_low: float | None
    usd_per_hour_high: float | None
    usd_per_month_low: float | None
    usd_per_month_high: float | None
    usd_per_month_autoscaled: float | None
    """USD a month, autoscaled: in the first month, with cold starts and the delay in scaling down.
    usd_per_month is the fixed fleet's."""
    usd_per_month_best_mix: float | None
    """USD a month, best mix: in the first month, with the commitment that gives the least total."""
    usd_total: float | None
    """USD in all: the fixed fleet's over all the months, with its range; and the other bills'."""
    usd_total_low: float | None
    usd_total_high: float | None
    usd_total_autoscaled: float | None
    usd_total_best_mix: float | None
    commitment_usd: float | None
    """USD committed: what the fixed fleet's reservations cost over their whole terms."""
    best_mix_commitment_usd: float | None
    """The mix's commitment: its cost over whole terms, and its instances and term at the start."""
    best_mix_committed_instances: int
    best_mix_term_months: int | None
    months: int
    """Periods: as given, with the cold start that was assumed and the loss that is survived."""
    growth_per_month: float
    cold_start_s: float
    survive: str | None
    devices_last_month: int
    """Devices in the last month: those of the fixed fleet."""
    requests_per_run: NotRequired[int]
    """A job: as given by requests, deadline_h and runs_per_month."""
    deadline_h: NotRequired[float]
    runs_per_month: NotRequired[float]
    hours_per_run: NotRequired[float]
    """Hours a run: from asking for the machines to the last answer, and what those hours cost."""
    usd_per_run: NotRequired[float | None]
    purchase_usd: NotRequired[float]
    """Purchase, USD: that of the first month's whole servers."""
    rent_usd_per_month: NotRequired[float | None]
    """Rent, USD a month: for the same traffic on the same device, in the hours that need it."""
    payback_months: NotRequired[float | None]
    """Payback, months: the purchase ÷ (the rent − the electricity). None if it never pays back."""
    devices_per_replica: int
    """Devices a replica: tp × pp × dp."""
    instances: int | None
    """Instances: the machines that are rented or bought."""
    capacity_rate: float
    """Capacity: the most requests a second that one replica holds within the targets."""
    capacity_rate_low: float
    capacity_rate_high: float
    binding_constraint: str
    """Bound by: what stops it from taking more: a target, kv_memory, max_num_seqs or throughput."""
    fleet_rate: float
    """Requests/s: the whole fleet's average, with its range where it is the answer."""
    fleet_rate_low: float
    fleet_rate_high: float
    fleet_peak_rate: float
    """Peak requests/s: the whole fleet's."""
    fleet_output_tok_s: float
    """Fleet throughput: at the average load."""
    average_input_tokens: float
    """Average lengths: over all the traffic, and not only the peak."""
    average_output_tokens: float
    users: int | None
    """Users: those given, or those that the fleet holds at this think time."""
    think_s: float | None
    target_ttft_ms: float | None
    """Targets: as given, with the margins."""
    target_tpot_ms: float | None
    target_latency_ms: float | None
    peak_to_average: float
    headroom: float
    spare_replicas: int
    """Spare replicas: those that were given, and those that it takes to survive the loss."""
    usd_per_request: float | None
    """USD a request: the whole bill ÷ the requests at the average load."""
    usd_per_m_output_tokens_full_load: float | None
    """USD a million at full load: with every working replica at its capacity."""
    split_usd_per_m_input: float | None
    """Split prices: the bill divided by the device time of prompts and of answers."""
    split_usd_per_m_output: float | None
    discount: float
    """Terms: as given. The last three appear for owned hardware."""
    power_w: float | None
    pue: float
    purchase_usd_per_device: NotRequired[float]
    lifetime_years: NotRequired[float]
    usd_per_kwh: NotRequired[float]
    estimated_kw: float | None
    """Power: an estimate that no measurement backs, and the energy of a million output tokens."""
    estimated_kwh_per_m_output_tokens: float | None
    api_usd_per_month: NotRequired[float]
    """An API's USD a month: for the same traffic, with its provider, prices and date."""
    api_provider: NotRequired[str]
    api_usd_per_m_input: NotRequired[float]
    api_usd_per_m_output: NotRequired[float]
    api_usd_per_m_cached_input: NotRequired[float]
    api_as_of: NotRequired[str | None]
    api_source: NotRequired[str | None]
    api_retires_on: NotRequired[str | None]
    break_even_requests_per_month: NotRequired[float | None]
    """Break-even: the least volume at which such a fleet costs no more than the API."""
    break_even_output_tokens_per_month: NotRequired[float | None]
    frontier: bool
    """Frontier: no plan is both better value and lower in tail latency."""
    launch_command: str | None
    """Launch: one replica's command, shell-quoted, and what it needs besides."""
    launch_note: str | None
    prefill_launch_command: NotRequired[str]
    """Launch the pools: a prefill worker and their router. launch_command is then a decode
    worker's, and a replica is one router with its workers."""
    router_command: NotRequired[str]
    stops_paying_at_concurrency: NotRequired[int | None]
    """Drafting stops paying at: so many running requests on a worker. None if it always pays."""
    replay_meets_targets: NotRequired[bool]
    """Met in replay: with the requests that were replayed, and their tails."""
    replay_requests: NotRequired[int]
    replay_ttft_tail_ms: NotRequired[float]
    replay_tpot_tail_ms: NotRequired[float]
    replay_latency_tail_ms: NotRequired[float]
    workload: NotRequired[str]
    """Workload: its name in a scenario of several, and the totals of them all."""
    total_devices: NotRequired[int | None]
    total_usd_per_hour: NotRequired[float | None]
    total_usd_per_month: NotRequired[float | None]
    total_usd_per_month_low: NotRequired[float | None]
    total_usd_per_month_high: NotRequired[float | None]
    total_usd_per_month_autoscaled: NotRequired[float | None]
    total_usd_per_month_best_mix: NotRequired[float | None]
    total_usd_total: NotRequired[float | None]


class Plans(list[Plan]):
    """A list of plans. An empty one says why."""

    reason: str | None = None
    closest: Sequence[dict[str, Any]] = ()
    """The nearest misses, each with the inputs to `relax` for it to give a plan."""
