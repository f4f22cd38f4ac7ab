"""One made-up run in each tool's terms: 4 users, 100 tokens in and 11 out, TTFT 50, TPOT 10 ms."""

import json

import pytest

from infercalc_hardware.catalog import save_additions

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
_SERVING = {
    "completed": 40,
    "duration": 1.5,
    "request_rate": "inf",
    "max_concurrency": 4,
    "total_input_tokens": 4000,
    "total_output_tokens": 440,
    "output_throughput": 293.0,
    "mean_ttft_ms": 50,
    "p95_ttft_ms": 80,
    "mean_tpot_ms": 10,
    "mean_itl_ms": 25,
}
_CONSOLE = """\
12:00:01 | Traffic request rate: inf
12:00:01 | Maximum request concurrency: 4
12:00:03 | ====== Serving Benchmark Result ======
12:00:03 | Successful requests: 40
12:00:03 | Total input tokens: 4000
12:00:03 | Total Generated Tokens: 440
12:00:03 | Output token throughput (tok/s): 293.00
12:00:03 | Peak output token throughput (tok/s): 400.00
12:00:03 | Mean TTFT (ms): 50.00
12:00:03 | P95 TTFT (ms): 80.00
12:00:03 | Mean TPOT (ms): 10.00
12:00:03 | Mean ITL (ms): 25.00
"""
_GUIDELLM = {
    "time_to_first_token_ms": {"mean": 50, "percentiles": {"p95": 80}},
    "inter_token_latency_ms": {"mean": 10},
    "time_per_output_token_ms": {"mean": 13.6},
    "request_latency": {"mean": 0.15},
    "prompt_token_count": {"mean": 100},
    "output_token_count": {"mean": 11},
    "output_tokens_per_second": {"mean": 293},
}
_GUIDELLM_CSV = """\
Run Info,Benchmark,Time to First Token,Time to First Token,Inter Token Latency,\
Token Metrics,Token Metrics,Token Throughput
Run ID,Strategy,Successful ms,Successful ms,Successful ms,\
Successful Input Tokens,Successful Output Tokens,Successful Output Tokens/Sec
,,Mean,Percentiles,Mean,Mean,Mean,Mean
x,concurrent@4,50.0,"[1,2,3,4,5,6,7,8,80,90,99]",10.0,100,11,293
"""
_GENAI_PERF = {
    "request_latency": {"unit": "ms", "avg": 150},
    "time_to_first_token": {"unit": "us", "avg": 50_000, "p95": 80_000},
    "inter_token_latency": {"unit": "ns", "avg": 10e6},
    "input_sequence_length": {"unit": "tokens", "avg": 100},
    "output_sequence_length": {"unit": "tokens", "avg": 11},
    "output_token_throughput": {"unit": "tokens/sec", "avg": 293},
}
_GENAI_PERF_CSV = """\
Metric,avg,max,p95
Time To First Token (ms),50.00,"1,050.00",80.00
Inter Token Latency (ms),10.00,,
Request Latency (ms),150.00,,
Input Sequence Length (tokens),100.00,,
Output Sequence Length (tokens),11.00,,

Metric,Value
Output Token Throughput (per sec),293.00
"""
_LLAMA_BENCH = {
    "build_number": 7000,
    "gpu_info": "NVIDIA GeForce RTX 4090, NVIDIA GeForce RTX 4090",
    "split_mode": "layer",
    "model_type": "llama 8B Q4_K - Medium",
    "type_k": "q8_0",
    "n_prompt": 0,
    "n_gen": 128,
    "avg_ts": 125.0,
}
_SAMPLES = {
    "vllm": _SERVING | {"model_id": MODEL, "date": "20260301-101500"},
    "sglang": _SERVING | {"total_output_tokens_retokenized": 440, "request_rate": float("inf")},
    "console": _CONSOLE,
    "guidellm": {
        "benchmarks": [
            {
                "config": {"strategy": {"type_": "concurrent", "streams": 4}},
                "metrics": {name: {"successful": each} for name, each in _GUIDELLM.items()},
            }
        ]
    },
    "guidellm-csv": _GUIDELLM_CSV,
    "genai-perf": _GENAI_PERF
    | {"input_config": {"perf_analyzer": {"stimulus": {"concurrency": 4}}}},
    "aiperf-2025": {"records": _GENAI_PERF, "input_config": {"loadgen": {"concurrency": 4}}},
    "genai-perf-csv": _GENAI_PERF_CSV,
    "llama-bench": _LLAMA_BENCH,
    "llama-bench-md": "| model | test | t/s |\n|---|---|---|\n| llama F16 | pp512 | 2048 ± 3 |\n",
}


@pytest.fixture
def cpu():
    """A probed CPU in the catalog, with the id `cpu`."""
    figures = {"memory_gb_nominal": 16, "bandwidth_gb_s": 10, "fp32_tflops": 0.05}
    save_additions([{"id": "cpu", "vendor": "CPU", "peaks": "probed", **figures}])


@pytest.fixture(scope="session")
def sample():
    """`sample("vllm", completed=0)` is the bytes of a file, with these keys changed."""

    def make(name, **changes):
        content = _SAMPLES[name]
        return (content if isinstance(content, str) else json.dumps(content | changes)).encode()

    make.names = list(_SAMPLES)
    return make
