import json

import numpy as np
import pytest

import infercalc
from infercalc import InputError
from infercalc_calc.traffic.readers import read_trace

ROWS = [(1500 * n + n * n, 100 + 7 * n, 10 + n) for n in range(40)]
CLEAN = "time_ms,input_tokens,output_tokens\n" + "".join(f"{t},{i},{o}\n" for t, i, o in ROWS)
NESTED = [
    {"meta": {"at": t}, "input_tokens": 1, "llm.usage": json.dumps({"n": [i, o]})}
    for t, i, o in ROWS
]
PATHS = {"time_ms": "meta.at", "input_tokens": "llm.usage.n.0", "output_tokens": "llm.usage.n.1"}


def figures(trace):
    return len(trace), trace.duration_s, trace.input_tokens.tolist(), trace.output_tokens.tolist()


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("\n".join(map(json.dumps, NESTED)), PATHS),
        (json.dumps({"hits": {"hits": NESTED}}, indent=1), PATHS | {"records": "hits.hits"}),
        (
            "Export\n\nWhen (ms);input_tokens;Asked;Said\n"
            + "".join(f"{t};1;{i};{o}\n" for t, i, o in ROWS),
            {"time": "when (ms)", "input_tokens": "ASKED", "output_tokens": "said"},
        ),
        (  # a gateway whose names are the other way round
            CLEAN.replace("input_tokens,output_tokens", "output_tokens,input_tokens"),
            {"input_tokens": "output_tokens", "output_tokens": "input_tokens"},
        ),
    ],
)
def test_named_fields_give_the_clean_logs_trace(text, fields):
    assert figures(read_trace(text.encode(), fields=fields)) == figures(read_trace(CLEAN.encode()))


def test_a_name_says_whether_the_prompt_includes_the_cache():
    log = "".join(
        f'{{"t_s": {n}, "a": 300, "b": 5, "cache_read": 100}}\n' for n in range(9)
    ).encode()
    fields = {"output_tokens": "b", "cached_tokens": "cache_read"}
    for name, length in (("prompt_tokens", 300), ("uncached_input_tokens", 400)):
        assert read_trace(log, fields=fields | {name: "a"}).input_tokens[0] == length
    with pytest.raises(InputError, match="may or may not include"):
        read_trace(log, fields=fields | {"input_tokens": "a"})


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        (None, r"'meta\.at'.*trace_fields"),
        (PATHS | {"status": "meta.code"}, r"no record has 'meta\.code'"),
        (PATHS | {"tme": "meta.at"}, "'tme' is not known"),
        (PATHS | {"records": "hits"}, "not a list"),
    ],
)
def test_a_wrong_name_is_refused(fields, complaint):
    with pytest.raises(InputError, match=complaint):
        read_trace(json.dumps(NESTED).encode(), fields=fields)


def test_a_plan_takes_them_as_a_flag(cli, tmp_path):
    (log := tmp_path / "log.json").write_text(json.dumps(NESTED))
    named = ",".join(f"{name}={path}" for name, path in PATHS.items())
    setup = "--model", "Qwen/Qwen3-8B", "--hardware", "l40s", "--json"
    [row, *_] = cli("plan", *setup, "--trace", log, "--trace-fields", named).json()
    clean = infercalc.plan("Qwen/Qwen3-8B", hardware="l40s", trace=CLEAN.encode())[0]
    assert (row["fleet_rate"], row["input_tokens"]) == (clean["fleet_rate"], clean["input_tokens"])


@pytest.mark.parametrize(
    ("name", "means"),
    [("langfuse-observations.json", (1030, 196)), ("bedrock-invocations.jsonl", (1000, 200))],
)
def test_gateways_that_need_no_names(faults, name, means):
    trace = read_trace(faults / name)
    found = np.mean(trace.input_tokens), np.mean(trace.output_tokens)
    assert (len(trace), found) == (12, pytest.approx(means, abs=0.5))


def test_langfuse_counts_cached_and_reasoning_tokens_apart():
    usage = {"input": 600, "input_cached_tokens": 400, "output": 50, "output_reasoning_tokens": 150}
    log = [{"startTime": f"2026-05-13T09:00:0{n}Z", "usageDetails": usage} for n in range(9)]
    trace = read_trace(json.dumps(log).encode())
    assert (trace.input_tokens[0], trace.output_tokens[0]) == (1000, 200)


def test_a_thousand_among_other_thousands(faults):
    assert read_trace(faults / "trace-thousands-points.csv").input_tokens[[0, -1]].tolist() == [
        2429,
        1000,
    ]
