"""Show the working: each headline number's formula, with a result's own numbers in it.

Every operand and every outcome is a value that the engine reported, or a difference of those that
is called "the rest". Nothing is worked out again here, so a line can only multiply out if the
engine did what the line says.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from infercalc.formatting import number
from infercalc_calc.estimate.price import HOURS_PER_MONTH, SECONDS_PER_HOUR
from infercalc_calc.model.speculation import Speculation, tokens_per_step

Result = Mapping[str, Any]
STEP_CAUSES = ("weights", "cache", "compute", "communication", "overhead")
_DIGITS = 4
_SCALES = {"GiB": 2**30, "GB": 1e9, "TFLOP": 1e12, "s": 1e3}


class Step(NamedTuple):
    """One line: `name` = `formula` = `numbers` = `result`."""

    name: str
    formula: str
    numbers: str
    result: str


def _in(value: float, unit: str = "", digits: int = _DIGITS) -> str:
    """A value of the result (bytes, FLOPs or milliseconds) in a unit that suits it."""
    return f"{number(value / _SCALES.get(unit, 1), digits)} {unit}".strip()


def _usd(dollars: float) -> str:
    return f"${number(dollars, _DIGITS)}"


def working(result: Result) -> dict[str, list[Step]]:
    """The steps behind each headline of an estimate, by the headline's key."""
    steps = {"max_concurrency": _users(result)}
    if result["tpot_ms"]:
        steps |= {
            "tpot_ms": _tpot(result),
            "output_tok_s": _throughput(result),
            "mbu": [_mbu(result)],
            "mfu": _mfu(result),
            "ceiling_tok_s": [_ceiling(result)],
        }
    if result["ttft_ms"]:
        steps["ttft_ms"] = [_with_rest(result, "TTFT", "ttft_ms", "prefill_ms")]
    if result["usd_per_hour"]:
        steps["usd_per_month"] = [_hourly(result), _monthly(result)]
    if result["usd_per_m_output_tokens"]:
        replicas = result["devices_billed"] // result["devices"]
        per_million = _per_million(result, "output_tok_s", replicas)
        steps["usd_per_m_output_tokens"] = [_hourly(result), per_million]
    return steps


def _users(r: Result) -> list[Step]:
    allowed, weights, overhead, pool = (
        _in(r[f"{part}_bytes_per_device"], "GiB", 5)
        for part in ("allowed", "weight", "overhead", "kv_pool")
    )
    left = f"{allowed} − {weights} − {overhead}"
    numbers = left if r["kv_pool_bytes_per_device"] else f"max({left}, 0)"
    steps = [Step("KV pool", "usable memory − weights − overhead, on one device", numbers, pool)]
    if not r["max_concurrency"]:
        return steps
    formula = "KV pool ÷ one request's cache at full length, rounded down"
    # In whole bytes, since a rounded operand could put the quotient on the other side of a user.
    numbers = f"⌊{r['kv_pool_bytes_per_device']:,} B ÷ {r['sequence_bytes_per_device']:,} B⌋"
    for name, words in (("dp", "attention groups"), ("decode_workers", "decode workers")):
        if (r[name] or 1) > 1:
            formula, numbers = f"{formula}, × {words}", f"{numbers} × {r[name]}"
    return [*steps, Step("Most users", formula, numbers, _in(r["max_concurrency"]))]


def _with_rest(r: Result, name: str, whole: str, part: str) -> Step:
    """A time as one known part, and the rest that the serving model adds to it."""
    formula = {
        "prefill_ms": "one prompt alone + the rest (the queue, other prompts, the front end)",
        "decode_step_ms": "decode step + the rest (pauses for other users' prompts, streaming)",
    }[part]
    return Step(name, formula, _in(r[part], "ms") + _rest(r[whole], r[part]), _in(r[whole], "ms"))


def _rest(whole_ms: float, known_ms: float) -> str:
    rest = round(whole_ms - known_ms, 4)
    return f" {'−' if rest < 0 else '+'} {_in(abs(rest), 'ms')}"


def _tpot(r: Result) -> list[Step]:
    tpot = _with_rest(r, "TPOT", "tpot_ms", "decode_step_ms")
    if r["draft_tokens"]:
        return [tpot._replace(formula=tpot.formula.replace("step", "time a token, with drafts"))]
    parts = [r[f"step_{cause}_ms"] for cause in STEP_CAUSES]
    formula, numbers = " + ".join(STEP_CAUSES), " + ".join(_in(part, "ms") for part in parts)
    if r["load"] == "open":
        formula += " + the rest (the batch varies about its mean)"
        numbers += _rest(r["decode_step_ms"], sum(parts))
    return [Step("Decode step", formula, numbers, _in(r["decode_step_ms"], "ms")), tpot]


def _throughput(r: Result) -> list[Step]:
    output, total = _in(r["output_tokens"]), _in(r["output_tok_s"], "tokens/s")
    if r["concurrency"] is None:
        numbers = f"{_in(r['requests_s'], 'requests/s')} × {output}"
        return [Step("Throughput", "requests served a second × output tokens", numbers, total)]
    latency = _in(r["latency_ms"], "s")
    times = f"{_in(r['ttft_ms'], 'ms')} + {_in(r['tpot_ms'], 'ms')} × ({output} − 1)"
    users = f"{_in(r['concurrency'])} × {output} ÷ {latency}"
    return [
        Step("Latency", "TTFT + TPOT × (output tokens − 1)", times, latency),
        Step("Throughput", "users × output tokens ÷ latency", users, total),
    ]


def _drafted(r: Result, sign: str) -> tuple[str, str]:
    """The words and the factor that speculation adds to a formula; nothing where it is off."""
    if not r["draft_tokens"]:
        return "", ""
    tokens = tokens_per_step(Speculation(r["draft_tokens"], r["acceptance_rate"]))
    return f" {sign} tokens a step", f" {sign} {_in(float(tokens))}"


def _worker_peak(r: Result, key: str, unit: str) -> str:
    """With separate pools, a decode step has only its own worker's share of the devices."""
    if not r["prefill_workers"]:
        return _in(r[key], unit)
    return f"({_in(r[key], unit)} × {r['tp'] * r['pp'] * r['dp']} ÷ {r['devices']})"


def _mbu(r: Result) -> Step:
    words, factor = _drafted(r, "÷")
    moved = f"({_in(r['decode_weight_bytes'], 'GB')} + {_in(r['decode_kv_bytes'], 'GB')})"
    peak = _worker_peak(r, "peak_bandwidth_gb_s", "GB/s")
    return Step(
        "MBU",
        f"(weight + KV bytes that a step reads){words} ÷ TPOT ÷ {r['peaks']} peak bandwidth",
        f"{moved}{factor} ÷ {_in(r['tpot_ms'], 'ms')} ÷ {peak}",
        f"{_in(100 * r['mbu'])}%",
    )


def _mfu(r: Result) -> list[Step]:
    words, prompt = "prefill", _in(r["prefill_flops"], "TFLOP")
    if r["prefix_share"]:
        words, prompt = "prefill × (1 − cached share)", f"{prompt} × (1 − {_in(r['prefix_share'])})"
    steps = f"({_in(r['output_tokens'])} − 1) × {_in(r['decode_flops'], 'TFLOP')} ÷ {_batch(r)}"
    rate, peak = _in(r["requests_s"], "requests/s"), _in(r["peak_tflops"], "TFLOP/s")
    formula = (
        f"requests a second × ({words} + (output tokens − 1) × decode step ÷ batch) "
        f"÷ {r['peaks']} peak FLOP/s"
    )
    numbers = f"{rate} × ({prompt} + {steps}) ÷ {peak}"
    return [Step("MFU", formula, numbers, f"{_in(100 * r['mfu'])}%")]


def _batch(r: Result) -> str:
    """The requests in one worker's step."""
    return _in(max(r["running"] / (r["decode_workers"] or 1), 1))


def _ceiling(r: Result) -> Step:
    words, factor = _drafted(r, "×")
    if r["prefill_workers"]:
        words, factor = f"{words} × decode workers", f"{factor} × {r['decode_workers']}"
    memory = f"{_in(r['decode_bytes'], 'GB')} ÷ {_worker_peak(r, 'peak_bandwidth_gb_s', 'GB/s')}"
    compute = f"{_in(r['decode_flops'], 'TFLOP')} ÷ {_worker_peak(r, 'peak_tflops', 'TFLOP/s')}"
    return Step(
        "Ceiling",
        f"batch{words} ÷ max(a step's bytes ÷ peak bandwidth, its FLOPs ÷ peak FLOP/s)",
        f"{_batch(r)}{factor} ÷ max({memory}, {compute})",
        _in(r["ceiling_tok_s"], "tokens/s"),
    )


def _hourly(r: Result) -> Step:
    numbers = f"{_in(r['devices_billed'])} × {_usd(r['usd_per_device_hour'])}"
    return Step(
        "Cost an hour", "devices billed × price a device-hour", numbers, _usd(r["usd_per_hour"])
    )


def _monthly(r: Result) -> Step:
    runs = "hours_per_run" in r and r["usd_per_month"] != r["usd_per_hour"] * HOURS_PER_MONTH
    hours = f"{_in(r['hours_per_run'])} × {_in(r['runs_per_month'])}" if runs else HOURS_PER_MONTH
    numbers = f"{_usd(r['usd_per_hour'])} × {hours}"
    return Step("Cost a month", "cost an hour × hours a month", numbers, _usd(r["usd_per_month"]))


def _per_million(r: Result, tokens_a_second: str, replicas: int = 1) -> Step:
    rate = f"{replicas} × " * (replicas > 1) + _in(r[tokens_a_second], "tokens/s")
    filled = " of the replicas that fill the instance" * (replicas > 1)
    return Step(
        "Cost a million output tokens",
        f"cost an hour ÷ output tokens an hour{filled} × a million",
        f"{_usd(r['usd_per_hour'])} ÷ ({rate} × {SECONDS_PER_HOUR:,} s) × 1,000,000",
        _usd(r["usd_per_m_output_tokens"]),
    )


def plan_working(plan: Result, demand: Result) -> dict[str, list[Step]]:
    """The steps behind each headline of a plan's row. `demand` is that of its report."""
    counts = f"{_in(plan['replicas'])} × {_in(plan['devices_per_replica'])}"
    steps = {
        "devices": [Step("Devices", "replicas × devices of one", counts, _in(plan["devices"]))]
    }
    if "hours_per_run" in plan:
        return steps | (
            {"usd_per_month": [_hourly(plan), _monthly(plan)]} if plan["usd_per_hour"] else {}
        )
    if demand["rate"] and not demand["replicas"]:
        steps["devices"].insert(0, _replicas(plan))
    elif not (demand["rate"] or demand["users"]):
        steps["fleet_rate"] = [_carried(plan)]
    if plan["usd_per_hour"]:
        hourly = _hourly(plan)
        steps["usd_per_month"] = [hourly, _monthly(plan)]
        steps["usd_per_m_output_tokens"] = [hourly, _per_million(plan, "fleet_output_tok_s")]
    return steps


def _replicas(r: Result) -> Step:
    rate, holds = (_in(r[name], "requests/s", 5) for name in ("fleet_rate", "capacity_rate"))
    peak = f"{rate} × {_in(r['peak_to_average'])} × (1 + {_in(r['headroom'])})"
    return Step(
        "Replicas",
        "average rate × peak ratio × (1 + headroom) ÷ what a replica holds, rounded up, + spares",
        f"⌈{peak} ÷ {holds}⌉ + {_in(r['spare_replicas'])}",
        _in(r["replicas"]),
    )


def _carried(r: Result) -> Step:
    working_replicas = f"({_in(r['replicas'])} − {_in(r['spare_replicas'])})"
    held = f"{working_replicas} × {_in(r['capacity_rate'], 'requests/s')}"
    return Step(
        "Traffic",
        "(replicas − spares) × what a replica holds ÷ (1 + headroom) ÷ peak ratio",
        f"{held} ÷ (1 + {_in(r['headroom'])}) ÷ {_in(r['peak_to_average'])}",
        _in(r["fleet_rate"], "requests/s"),
    )
