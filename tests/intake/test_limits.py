"""benchmarks/refusal_speed.py times these refusals at their full size."""

import gzip
import json

import pytest

import infercalc
from infercalc import InputError
from infercalc_calc.traffic.readers import read_trace

HEADER = b"time_s,input_tokens,output_tokens,model,hardware\n"


@pytest.mark.parametrize(
    ("read", "start", "piece", "times", "complaint"),
    [
        (read_trace, b"", b"\n", 2_000_000, "blank lines"),
        (infercalc.import_files, b"", b"{}\n", 2_000_000, "no format"),
        (infercalc.import_files, b"[", b"{},", 2_000_000, "nearly empty objects"),
        (read_trace, b"[", b"{},", 2_000_000, "nearly empty objects"),
        (read_trace, HEADER, b",", 2_000_000, "a line is over"),
        (infercalc.sweep, HEADER, b",", 2_000_000, "a line is over"),
        (infercalc.sweep, b"", b"A remark\n", 55, "first 50 lines"),
    ],
)
def test_a_file_with_nothing_in_it_is_refused(read, start, piece, times, complaint):
    end = HEADER if times == 55 else b""
    with pytest.raises(InputError, match=complaint):
        read(gzip.compress(start + piece * times + end, 1))


def test_a_version_that_a_program_saved_as_a_fraction():
    workload = {"model": "Qwen/Qwen3-8B", "hardware": "l40s", "rate": 1}
    scenario = json.dumps({"format_version": 1.0, "workloads": [workload]}).encode()
    assert infercalc.plan(scenario=scenario)[0]["fleet_rate"] == 1
