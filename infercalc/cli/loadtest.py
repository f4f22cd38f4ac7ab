"""`infercalc loadtest`: drive a running server."""

from pathlib import Path
from typing import Annotated, Any

import typer

from infercalc.api.loadtest import loadtest
from infercalc.cli.flags import with_flags
from infercalc.cli.output import CsvFlag, JsonFlag
from infercalc.cli.runs import STATED, finish, running
from infercalc_measure.loadtest.schedule import Loads
from infercalc_measure.stated import Stated

_DETAILS = (
    *("requests", "error_rate", "timeout_rate", "requests_s", "goodput_requests_s"),
    *("ttft_p50_ms", "ttft_p95_ms", "tpot_p50_ms", "tpot_p95_ms", "itl_p99_ms", "latency_p95_ms"),
)


@with_flags(Loads, Stated, meanings=STATED)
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
