"""`infercalc loadtest`: drive a running server."""

from pathlib import Path
from typing import Annotated, Any

import typer

from infercalc.api.loadtest import loadtest
from infercalc.cli.flags import with_flags
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.cli.runs import STATED, finish, running
from measure.loadtest.schedule import DEFAULT_DURATION_S, Loads
from measure.stated import Stated

_LOADS = {
    "concurrency": "Users who each wait for their answer; a list such as 1,4,16.",
    "rate": "Requests a second, arriving at random; a list. With --trace, its new mean rate.",
    "input_tokens": "Mean tokens of a prompt.",
    "output_tokens": "Mean tokens of an answer.",
    "input_cv": "Standard deviation ÷ mean of the prompts' lengths.",
    "output_cv": "Standard deviation ÷ mean of the answers' lengths.",
    "requests": "Most requests at each level.",
    "duration_s": f"Longest time to send at each level; {DEFAULT_DURATION_S} with no --requests.",
    "timeout_s": "Longest wait for one whole answer.",
    "seed": "Of the arrivals and lengths.",
    "ttft_ms": "Target for goodput.",
    "tpot_ms": "Target for goodput.",
    "latency_ms": "Target for goodput.",
}
_DETAILS = {
    "requests": "Sent",
    "error_rate": "Failed",
    "timeout_rate": "Timed out",
    "requests_s": "Req/s",
    "goodput_requests_s": "Good req/s",
    "ttft_p50_ms": "TTFT p50",
    "ttft_p95_ms": "TTFT p95",
    "tpot_p50_ms": "TPOT p50",
    "tpot_p95_ms": "TPOT p95",
    "itl_p99_ms": "Gap p99",
    "latency_p95_ms": "Latency p95",
}


@with_flags(Loads, _LOADS)
@with_flags(Stated, STATED)
def command(
    url: Annotated[str, typer.Argument(metavar="URL", help="Such as http://127.0.0.1:8000.")],
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replay these arrivals and lengths.")
    ] = None,
    served_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The server's own name for the model.")
    ] = None,
    as_json: JsonFlag = False,
    csv: CsvFlag = None,
    **flags: Any,
) -> None:
    """Load-test an OpenAI-compatible server. A key, if it needs one, is in INFERCALC_API_KEY."""
    with running("Load test") as progress:
        rows = loadtest(url, trace=trace, served_model=served_model, progress=progress, **flags)
    finish(rows, as_json=as_json, csv=csv, details=_DETAILS)
