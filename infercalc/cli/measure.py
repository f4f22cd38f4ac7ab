"""`infercalc measure`: real decode steps on this machine."""

from typing import Annotated, Any

import typer

from infercalc import formatting
from infercalc.api.measure import measure
from infercalc.cli import output
from infercalc.cli.flags import with_flags
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.cli.runs import finish, running
from infercalc_measure.decode.settings import Sweep

_DETAILS = (
    *("tpot_p50_ms", "tpot_p99_ms", "tpot_event_ms", "kernel_ms", "host_overhead_ms"),
    *(f"memory_{kind}_bytes" for kind in ("allocated", "reserved", "peak", "predicted")),
    *("utilization", "power_w"),
)
_PROBES = {
    "hardware": "Hardware",
    "name": "Device",
    "peaks": "Peaks for MBU",
    "memory": "Memory",
    "bandwidth_gb_s": "Bandwidth, GB/s",
    "fp32_tflops": "FP32 TFLOP/s",
    "fp16_tflops": "FP16 TFLOP/s",
    "bf16_tflops": "BF16 TFLOP/s",
    "fp8_tflops": "FP8 TFLOP/s",
    "int8_tops": "INT8 TOP/s",
    "allreduce_latency_us": "All-reduce latency, µs",
    "allreduce_gb_s": "All-reduce, GB/s",
}


@with_flags(Sweep)
def command(
    probe: Annotated[
        bool, typer.Option("--probe", help="Only probe the device, and add it to the catalog.")
    ] = False,
    standard: Annotated[
        bool, typer.Option("--standard", help="The standard sweep: offline, random weights.")
    ] = False,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    **sweep: Any,
) -> None:
    """Time real prefill and decode steps here, and set measured MBU beside the predicted."""
    with running("Measuring") as progress:
        result = measure(probe=probe, standard=standard, progress=progress, **sweep)
    if result and probe:
        output.emit(result, as_json=as_json, csv=csv, show=lambda: _show_probes(result))
        for warning in result["warnings"]:
            output.warn(warning)
    elif result:
        finish(result, as_json=as_json, csv=csv, details=_DETAILS)


def _show_probes(result: dict[str, Any]) -> None:
    shown = result | {"memory": formatting.gib(result["memory_bytes"])}
    output.print_fields({title: shown[key] for key, title in _PROBES.items() if shown.get(key)})
