"""A load test of a running server."""

from typing import Unpack

from infercalc.api.context import as_source
from infercalc.api.runs import compared, given
from infercalc.arguments import File, LoadTestArguments
from infercalc.results.others import MeasurementRow
from infercalc_calc.traffic.readers import read_trace
from infercalc_intake.values import validated
from infercalc_measure.loadtest.run import load_test
from infercalc_measure.loadtest.schedule import Loads
from infercalc_measure.progress import Progress, silent
from infercalc_measure.stated import Stated


def loadtest(
    url: str,
    *,
    trace: File | None = None,
    served_model: str | None = None,
    progress: Progress = silent,
    **flags: Unpack[LoadTestArguments],
) -> list[MeasurementRow]:
    """Drive an OpenAI-compatible server, store each level of load, and set it beside a prediction.

    `flags` are those of `infercalc loadtest`, such as `concurrency=[1, 8], hardware="l4"`. A level
    at which every request failed has an `error`. The key, if any, is in `INFERCALC_API_KEY`.
    `progress` is called with (levels done, levels, a few words).
    """
    inputs = given(flags)
    stated = validated(Stated, {k: inputs.pop(k) for k in Stated.model_fields if k in inputs})
    loads = validated(Loads, inputs)
    requests = None if trace is None else read_trace(as_source(trace), fields=loads.trace_fields)
    return compared(load_test(url, loads, requests, stated, served_model, progress))
