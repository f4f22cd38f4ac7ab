"""One replica against changes to it, a row for each."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, Unpack, cast

from infercalc import formatting as show
from infercalc.api.context import make_context
from infercalc.api.estimate import estimate_in
from infercalc.arguments import CompareArguments, File
from infercalc.export import plain
from infercalc.results.estimate import Headline
from infercalc.results.others import ComparisonRow
from infercalc_calc.estimate.deploy import Context, PricedDeployment, deploy, deployment_of
from infercalc_calc.estimate.price import usd_per_million
from infercalc_calc.estimate.scenario import deploy_under_load
from infercalc_calc.fleet.cautions import quality_warnings
from infercalc_calc.inputs.estimate import CompareInputs, EstimateInputs
from infercalc_calc.profile.stored import shipped_profile
from infercalc_calc.serving.pools import transfer_seconds
from infercalc_calc.step.roofline import latency
from infercalc_calc.traffic.workload import Workload
from infercalc_calc.whatif.changes import Change, changes
from infercalc_calc.whatif.drafting import least_acceptance, stops_paying_at
from infercalc_calc.whatif.no_cache import without_cache
from infercalc_calc.whatif.pools import prefill_workers_needed
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated

Row = dict[str, Any]

COMPARED = ("ttft_ms", "tpot_ms", "output_tok_s", "usd_per_m_output_tokens")
MANY_WORKERS = 1000
MOST_COMBINED = 200
_NEIGHBOURS = ("model", "hardware", "engine")
_ENDS = ("", "_low", "_high")
_KEPT = (*Headline.__annotations__, "cannot_start", "image_tokens")


def compare(
    model: str,
    hardware: str,
    *,
    profile: File | None = None,
    catalog: File | None = None,
    **inputs: Unpack[CompareArguments],
) -> list[ComparisonRow]:
    """A baseline, which takes the inputs of `estimate`, and then a row for each change to it.

    `with_model`, `with_hardware` and the like name further changes. The precisions in
    `with_weight_dtype` and `with_kv_dtype` are also `combined` with those, and with each other.
    Each `_ratio` is a row's figure ÷ the baseline's, and `backed` is false where no measurement
    backs the row.
    """
    given = {**inputs, "model": model, "hardware": hardware}
    return cast(list[ComparisonRow], compare_in(make_context(profile, catalog), given))


def compare_in(context: Context, inputs: Mapping[str, Any]) -> list[Row]:
    """`compare`, for callers that hold a context."""
    asked = validated(CompareInputs, {name: v for name, v in inputs.items() if v is not None})
    given = asked.model_dump(include=set(EstimateInputs.model_fields))
    base, load = deploy(asked, context), deploy_under_load(asked, context).workload
    alone = changes(asked, base, load, context)
    every = [Change("baseline", "baseline", {}), *alone, *_combined(context, asked, load, alone)]
    if uncovered := _left_uncalibrated(context, given, every):
        rows = compare_in(replace(context, profile=shipped_profile()), inputs)
        rows[0]["note"] = " ".join(filter(None, (_on_one_footing(uncovered), rows[0]["note"])))
        return rows
    rows = [_estimated(context, given, change, load) for change in every]
    baseline = rows[0]
    if baseline["tpot_ms"] and not asked.prefill_workers:
        rows += [_pools(context, given, base, load), _no_cache(context, baseline, base, load)]
    return [plain(row | _per_device(row) | _ratios(row, baseline)) for row in rows]


def _combined(
    context: Context, asked: CompareInputs, load: Workload, alone: list[Change]
) -> Iterator[Change]:
    """Each precision that was named, on each other model, device and engine.

    Narrower weights may fit in fewer devices, so each of those gets its layout anew.
    """
    weights, caches = (
        [None, *(each for each in alone if each.kind == kind and getattr(asked, f"with_{kind}"))]
        for kind in ("weight_dtype", "kv_dtype")
    )
    mixes = [list(filter(None, pair)) for pair in product(weights, caches)][1:]
    neighbours = sum(each.kind in _NEIGHBOURS for each in alone)
    if len(mixes) * neighbours > MOST_COMBINED:
        raise InputError(
            f"These choices make over {MOST_COMBINED} combinations. Name fewer devices, models, "
            "engines or precisions."
        )
    for mix in mixes:
        title = ", ".join(each.title for each in mix)
        precision = {name: value for each in mix for name, value in each.inputs.items()}
        if len(mix) > 1:
            yield Change("combined", title, precision)
        narrowed = asked.model_copy(update=precision)
        for other in changes(narrowed, deploy(narrowed, context), load, context):
            if other.kind in _NEIGHBOURS:
                yield Change("combined", f"{other.title}, {title}", precision | other.inputs)


def _left_uncalibrated(context: Context, given: Row, every: list[Change]) -> list[str]:
    """The rows that the profile does not cover, where it covers others."""
    uncovered = [
        change.title
        for change in every
        if not context.profile.applies_to(
            deployment_of(EstimateInputs.model_validate(given | change.inputs), context)
        )
    ]
    return uncovered if len(uncovered) < len(every) else []


def _on_one_footing(uncovered: list[str]) -> str:
    """A calibration also corrects for the host and the client, which all the rows would share."""
    shown = "baseline" if "baseline" in uncovered else ", ".join(uncovered)
    return (
        f"Your profile is not calibrated for every row ({shown}), so all use the shipped "
        "coefficients and can be ranked. Measure and calibrate those too, or leave them out."
    )


def _estimated(context: Context, given: Row, change: Change, load: Workload) -> Row:
    """Inputs are each replica's; devices, throughput and the bill are those of all together."""
    inputs = given | change.inputs
    result = estimate_in(context, inputs)
    scenario = EstimateInputs.model_validate(inputs)
    priced = deploy(scenario, context, result["load"] == "open", scenario.prefix_share > 0)
    row = {
        "change": change.title,
        "kind": change.kind,
        "backed": bool(result["tpot_ms"]) and not priced.unbacked and priced.basis != "unmeasured",
        "note": None if result["fits"] and result["ttft_ms"] else result["verdict"],
        "replicas": change.replicas,
        **{name: result[name] for name in _KEPT},
    }
    scales = {
        **dict.fromkeys(("devices", "max_concurrency"), change.replicas),
        **{f"output_tok_s{end}": change.loads for end in _ENDS},
        **{f"usd_per_m_output_tokens{end}": change.replicas / change.loads for end in _ENDS},
    }
    row |= {name: row[name] and row[name] * scale for name, scale in scales.items()}
    row["usd_per_hour"] = row["usd_per_hour"] and priced.fleet(change.replicas).usd_per_hour
    row["warnings"] = [*row["warnings"], *quality_warnings(priced.deployment)]
    if scenario.draft_tokens and row["tpot_ms"] and change.kind in ("baseline", "speculation"):
        row |= _drafting(priced, load, row["running"])
    return row


def _drafting(priced: PricedDeployment, load: Workload, running: float) -> Row:
    users, drafts = stops_paying_at(priced.predictor, load), priced.deployment.speculation
    acceptance = least_acceptance(priced.predictor, load, running)
    limit = f"stops paying at {users:,} running" if users else "pays at the largest batch too"
    least = "no acceptance rate pays" if acceptance is None else f"{acceptance:.0%} breaks even"
    return {
        "stops_paying_at_concurrency": users,
        "break_even_acceptance_rate": acceptance,
        "note": f"With {drafts.acceptance_rate:.0%} accepted and a draft at "
        f"{drafts.draft_cost:.0%} of a step, it {limit}; at this load {least}.",
    }


def _pools(context: Context, given: Row, base: PricedDeployment, load: Workload) -> Row:
    """The prefill pool is sized for what one decode worker serves if nothing holds it up."""
    given = given | {"load": "closed"} if given["load"] == "static" else given
    unhindered = estimate_in(context, given | {"prefill_workers": MANY_WORKERS})["requests_s"] or 0
    needed = prefill_workers_needed(base, load, unhindered)
    pools = {"prefill_workers": max(math.ceil(needed), 1)}
    row = _estimated(
        context,
        given,
        Change("separate_pools", f"{pools['prefill_workers']} prefill + 1 decode", pools),
        load,
    )
    station = deploy(EstimateInputs.model_validate(given | pools), context).predictor.station
    transfer_ms = 1e3 * float(transfer_seconds(station, load.input_tokens))
    return row | {
        "replicas": 1 + pools["prefill_workers"],
        "transfer_ms": transfer_ms,
        "prefill_replicas_per_decode": needed,
        "note": row["note"]
        or f"A prompt's cache takes {show.ms(transfer_ms)} to send. A large fleet needs prefill "
        f"and decode workers in the ratio {show.number(needed, 2)}:1.",
    }


def _no_cache(context: Context, baseline: Row, base: PricedDeployment, load: Workload) -> Row:
    found = without_cache(base.predictor, load)
    overloaded = " The replica is overloaded." * math.isinf(found.ttft)
    return _unbacked(context, baseline, base, 1, *found) | {
        "change": "no KV cache",
        "kind": "no_kv_cache",
        "note": f"Every token computes its whole context again.{overloaded}",
    }


def _unbacked(
    context: Context,
    baseline: Row,
    base: PricedDeployment,
    replicas: int,
    ttft: float,
    tpot: float,
    throughput: float,
) -> Row:
    """The baseline's row with speeds that `estimate` does not give, in the widest ranges."""
    ranges = context.profile.ranges_for("unmeasured")
    hourly = baseline["usd_per_hour"] and base.fleet(replicas).usd_per_hour
    figures = {
        "ttft_ms": (1e3 * ttft, ranges.ttft),
        "tpot_ms": (1e3 * tpot, ranges.tpot),
        "output_tok_s": (throughput, ranges.throughput),
        "usd_per_m_output_tokens": (
            usd_per_million(base.predictor.usd_per_hour * replicas, throughput),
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


def _per_device(row: Row) -> Row:
    return {"output_tok_s_per_device": row["output_tok_s"] and row["output_tok_s"] / row["devices"]}


def _ratios(row: Row, baseline: Row) -> Row:
    return {
        f"{name}_ratio": row[name] / baseline[name] if row[name] and baseline[name] else None
        for name in COMPARED
    }
