"""One replica against changes to it, a row for each."""

import math
from collections.abc import Mapping
from typing import Any

from calc.cost import usd_per_million
from calc.plan.cautions import quality_warnings
from calc.prepared import Context, Prepared, prepare
from calc.roofline import latency
from calc.scenario import Scenario
from calc.whatif.changes import Change, Comparison, changes
from calc.whatif.drafting import least_acceptance, stops_paying_at
from calc.whatif.no_cache import without_cache
from calc.whatif.pools import separate_pools
from calc.workload import Workload
from infercalc import formatting as show
from infercalc.api.context import File, make_context
from infercalc.api.estimate import estimate_in
from infercalc.export import plain
from intake.values import validated

Row = dict[str, Any]

COMPARED = ("ttft_ms", "tpot_ms", "output_tok_s", "usd_per_m_output_tokens")
_ENDS = ("", "_low", "_high")
_FIGURES = (*(name + end for name in COMPARED for end in _ENDS), "latency_ms", "user_tok_s")
_KEPT = (
    *Scenario.model_fields,
    *("fits", "max_concurrency", "running", "devices", "usd_per_hour", *_FIGURES),
    *("price_as_of", "price_source", "basis", "profile", "infercalc_version", "warnings"),
)


def compare(
    model: str,
    hardware: str,
    *,
    profile: File | None = None,
    catalog: File | None = None,
    **inputs: Any,
) -> list[dict[str, Any]]:
    """A baseline, which takes the inputs of `estimate`, and then a row for each change to it.

    `with_model`, `with_hardware` and the like name further changes. Each `_ratio` is a row's
    figure ÷ the baseline's, and `backed` is false where no measurement backs the row.
    """
    return compare_in(
        make_context(profile, catalog), {**inputs, "model": model, "hardware": hardware}
    )


def compare_in(context: Context, inputs: Mapping[str, Any]) -> list[Row]:
    """`compare`, for callers that hold a context."""
    asked = validated(Comparison, {name: v for name, v in inputs.items() if v is not None})
    given = asked.model_dump(include=set(Scenario.model_fields))
    base, load = prepare(asked, context), asked.workload(asked.max_model_len)
    every = [Change("baseline", "baseline", {}), *changes(asked, base, load, context)]
    rows = [_estimated(context, given, change, load) for change in every]
    baseline = rows[0]
    if baseline["tpot_ms"]:
        rows += [_pools(context, baseline, base, load), _no_cache(context, baseline, base, load)]
    return [plain(row | _ratios(row, baseline)) for row in rows]


def _estimated(context: Context, given: Row, change: Change, load: Workload) -> Row:
    """Inputs are each replica's; devices, throughput and the bill are those of all together."""
    inputs = given | change.inputs
    result = estimate_in(context, inputs)
    scenario = Scenario.model_validate(inputs)
    prepared = prepare(scenario, context, result["load"] == "open", scenario.prefix_share > 0)
    row = {
        "change": change.title,
        "kind": change.kind,
        "backed": bool(result["tpot_ms"])
        and not prepared.unbacked
        and prepared.basis != "unmeasured",
        "note": None if result["fits"] and result["ttft_ms"] else result["verdict"],
        "replicas": change.replicas,
        **{name: result[name] for name in _KEPT},
    }
    scales = {
        **dict.fromkeys(("devices", "usd_per_hour", "max_concurrency"), change.replicas),
        **{f"output_tok_s{end}": change.loads for end in _ENDS},
        **{f"usd_per_m_output_tokens{end}": change.replicas / change.loads for end in _ENDS},
    }
    row |= {name: row[name] and row[name] * scale for name, scale in scales.items()}
    row["warnings"] = [*row["warnings"], *quality_warnings(prepared.deployment)]
    if scenario.draft_tokens and row["tpot_ms"] and change.kind in ("baseline", "speculation"):
        row |= _drafting(prepared, load, row["running"])
    return row


def _drafting(prepared: Prepared, load: Workload, running: float) -> Row:
    users, setup = stops_paying_at(prepared.case, load), prepared.setup
    acceptance = least_acceptance(prepared.case, load, running)
    limit = f"stops paying at {users:,} running" if users else "pays at the largest batch too"
    least = "no acceptance rate pays" if acceptance is None else f"{acceptance:.0%} breaks even"
    return {
        "stops_paying_at_concurrency": users,
        "break_even_acceptance_rate": acceptance,
        "note": f"With {setup.acceptance_rate:.0%} accepted and a draft at {setup.draft_cost:.0%} "
        f"of a step, it {limit}; at this load {least}. The draft's memory is not counted.",
    }


def _pools(context: Context, baseline: Row, base: Prepared, load: Workload) -> Row:
    pools = separate_pools(base, load)
    prefill = math.ceil(pools.prefill_replicas)
    row = _unbacked(context, baseline, 1 + prefill, pools.ttft, pools.tpot, pools.throughput)
    hourly = baseline["usd_per_hour"]
    at_scale = hourly and usd_per_million(hourly * (1 + pools.prefill_replicas), pools.throughput)
    cost = f", which is {show.usd(float(at_scale))} a million output tokens" if at_scale else ""
    return row | {
        "change": f"{prefill} prefill + 1 decode",
        "kind": "separate_pools",
        "transfer_ms": 1e3 * pools.transfer,
        "prefill_replicas_per_decode": pools.prefill_replicas,
        "note": f"A prompt's cache takes {show.ms(1e3 * pools.transfer)} to send. A large fleet "
        f"needs prefill and decode replicas in the ratio {show.number(pools.prefill_replicas, 2)}:1"
        f"{cost}.",
    }


def _no_cache(context: Context, baseline: Row, base: Prepared, load: Workload) -> Row:
    found = without_cache(base.case, load)
    overloaded = " The replica is overloaded." * math.isinf(found.ttft)
    return _unbacked(context, baseline, 1, *found) | {
        "change": "no KV cache",
        "kind": "no_kv_cache",
        "note": f"Every token computes its whole context again.{overloaded}",
    }


def _unbacked(
    context: Context, baseline: Row, replicas: int, ttft: float, tpot: float, throughput: float
) -> Row:
    """The baseline's row with speeds that `estimate` does not give, in the widest ranges."""
    ranges = context.profile.ranges_for("unmeasured")
    hourly = baseline["usd_per_hour"] and baseline["usd_per_hour"] * replicas
    figures = {
        "ttft_ms": (1e3 * ttft, ranges.ttft),
        "tpot_ms": (1e3 * tpot, ranges.tpot),
        "output_tok_s": (throughput, ranges.throughput),
        "usd_per_m_output_tokens": (
            usd_per_million(hourly or math.nan, throughput),
            ranges.throughput,
        ),
    }
    return {
        **{name: baseline[name] for name in _KEPT},
        **{
            name + end: value * factor**power
            for name, (value, factor) in figures.items()
            for end, power in zip(_ENDS, (0, -1, 1), strict=True)
        },
        **dict.fromkeys(("max_concurrency", "running")),
        "latency_ms": 1e3 * latency(ttft, tpot, baseline["output_tokens"]),
        "user_tok_s": 1 / tpot,
        "replicas": replicas,
        "devices": baseline["devices"] * replicas,
        "usd_per_hour": hourly,
        "backed": False,
        "basis": "unmeasured",
        "warnings": ["No measurement backs this what-if."],
    }


def _ratios(row: Row, baseline: Row) -> Row:
    return {
        f"{name}_ratio": row[name] / baseline[name] if row[name] and baseline[name] else None
        for name in COMPARED
    }
