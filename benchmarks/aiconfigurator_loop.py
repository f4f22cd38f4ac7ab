"""Closed-loop configurations a second of aiconfigurator 0.12.0's inner loop, `run_agg`.

It runs under the Python of an environment that has aiconfigurator; estimate_speed.py starts it.
"""

import dataclasses
import itertools
import time
from unittest import mock

from aiconfigurator.cli.api import cli_estimate
from aiconfigurator.sdk.inference_session import InferenceSession

if __name__ == "__main__":
    run_agg = InferenceSession.run_agg
    with mock.patch.object(InferenceSession, "run_agg", autospec=True, side_effect=run_agg) as spy:
        cli_estimate("Qwen/Qwen3-32B", "h100_sxm", tp_size=4, batch_size=8)
    session, warm = spy.call_args.args
    grid = itertools.product(range(1, 101), range(100, 4100, 400), range(100, 1100, 100))
    configs = [dataclasses.replace(warm, batch_size=b, isl=i, osl=o) for b, i, o in grid]
    start = time.perf_counter()
    for config in configs:
        run_agg(session, config, ctx_tokens=config.isl)
    print(len(configs) / (time.perf_counter() - start))
