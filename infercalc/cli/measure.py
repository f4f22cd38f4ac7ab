"""`infercalc measure`: real decode steps on this machine."""

from pathlib import Path
from typing import Annotated, Any

import typer

from infercalc import formatting
from infercalc.api.measure import measure
from infercalc.cli import output
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.cli.runs import finish, running

_DETAILS = {
    "tpot_p50_ms": "TPOT p50",
    "tpot_p99_ms": "TPOT p99",
    "tpot_event_ms": "by events",
    "kernel_ms": "kernels ms",
    "host_overhead_ms": "host ms",
    "memory_allocated_bytes": "Allocated",
    "memory_reserved_bytes": "Reserved",
    "memory_peak_bytes": "Peak",
    "memory_predicted_bytes": "predicted",
    "utilization": "Busy",
    "power_w": "Watts",
}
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


def _value(help: str, metavar: str = "VALUE") -> Any:
    return typer.Option(metavar=metavar, help=help)


def command(
    model: Annotated[
        str | None, _value("A Hugging Face id, a checkpoint folder or a config.json.", "MODEL")
    ] = None,
    concurrency: Annotated[str | None, _value("Batch sizes. Default: 1,4.", "LIST")] = None,
    input_tokens: Annotated[str | None, _value("Prompt lengths. Default: 128.", "LIST")] = None,
    output_tokens: Annotated[str | None, _value("Tokens to generate. Default: 32.")] = None,
    weight_dtype: Annotated[str | None, _value("bf16, fp16 or fp32. Default: the fastest.")] = None,
    graphs: Annotated[
        bool, typer.Option("--graphs", help="Static cache, torch.compile and CUDA graphs.")
    ] = False,
    repeats: Annotated[str | None, _value("Timed generations a point. Default: 3.")] = None,
    random_weights: Annotated[
        bool, typer.Option("--random-weights", help="Build from the config; download nothing.")
    ] = False,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Time two reduced depths of a model too big.")
    ] = False,
    device: Annotated[str | None, _value("cuda, cuda:N, mps or cpu. Default: the best.")] = None,
    threads: Annotated[str | None, _value("CPU threads. Default: torch's.")] = None,
    hardware: Annotated[str | None, _value("The catalog's id for this device.", "ID")] = None,
    profiler_traces: Annotated[
        Path | None, _value("Write a PyTorch profiler trace of each point here.", "FOLDER")
    ] = None,
    probe: Annotated[
        bool, typer.Option("--probe", help="Only probe the device, and add it to the catalog.")
    ] = False,
    standard: Annotated[
        bool, typer.Option("--standard", help="The standard sweep: offline, random weights.")
    ] = False,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
) -> None:
    """Time real prefill and decode steps here, and set measured MBU beside the predicted."""
    with running("Measuring") as progress:
        result = measure(
            model,
            concurrency=concurrency,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            weight_dtype=weight_dtype,
            graphs=graphs or None,
            repeats=repeats,
            random_weights=random_weights or None,
            extrapolate=extrapolate or None,
            device=device,
            threads=threads,
            hardware=hardware,
            profiler_traces=profiler_traces,
            probe=probe,
            standard=standard,
            progress=progress,
        )
    if result and probe:
        output.emit(result, as_json=as_json, csv=csv, show=lambda: _show_probes(result))
        for warning in result["warnings"]:
            output.warn(warning)
    elif result:
        finish(result, as_json=as_json, csv=csv, details=_DETAILS)


def _show_probes(result: dict[str, Any]) -> None:
    shown = result | {"memory": formatting.gib(result["memory_bytes"])}
    output.print_fields({title: shown[key] for key, title in _PROBES.items() if shown.get(key)})
