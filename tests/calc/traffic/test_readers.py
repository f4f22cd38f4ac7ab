import contextlib
import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from infercalc_calc.traffic.readers import read_trace
from infercalc_intake.errors import InputError


def table(times, heading="timestamp"):
    rows = (f'"{time}",{100 * n},{10 * n}' for n, time in enumerate(times, 1))
    return "\n".join([f"{heading},prompt_tokens,completion_tokens", *rows]).encode()


def lines(*records):
    return "\n".join(map(json.dumps, records)).encode()


@pytest.mark.parametrize(
    ("name", "format", "count", "first"),
    [
        ("azure/conv-2023.csv", "azure", 2000, (374, 44)),
        ("burstgpt/first-9-rows.csv", "burstgpt", 9, (472, 18)),
        ("mooncake/conversation.jsonl", "mooncake", 550, (6758, 500)),
        ("openai-usage/chat-responses.jsonl", "openai", 8, (34, 4)),
    ],
)
def test_published_traces(reference, name, format, count, first):
    trace = read_trace(reference / "formats" / name)
    assert (trace.format, len(trace)) == (format, count)
    assert (trace.input_tokens[0], trace.output_tokens[0]) == first


def test_mooncakes_published_reuse(reference):
    trace = read_trace(reference / "formats/mooncake/conversation.jsonl")
    assert trace.prefix_share == 1_303_899 / 7_619_670


@pytest.mark.parametrize(
    ("heading", "times"),
    [
        ("time_s", [5, 95]),
        ("Time (ms)", [5_000, 95_000]),
        ("arrivalTimeMs", [0, 90_000]),
        ("time_min", ["1,5", "3,0"]),
        ("time_days", [46354.5, 46354.5 + 90 / 86_400]),
        ("ts", [1_798_170_000, 1_798_170_090]),
        ("ts", [1_798_170_000_000, 1_798_170_090_000]),
        ("ts", [1_798_170_000 * 10**9, 1_798_170_090 * 10**9]),
        ("TIMESTAMP", ["2026-11-28 23:59:00.1234567", "2026-11-29 00:00:30.1234567"]),
        ("created_at", ["2026-11-28T12:00:00Z", "2026-11-28T14:01:30+02:00"]),
        ("date", ["11/28/2026 11:59:00 PM", "11/29/2026 12:00:30 AM"]),
        ("date", ["12/11/2026 23:59:00", "13/11/2026 00:00:30"]),
        ("date", ["01/02/2026 9:59", "01/02/2026 10:00:30"]),
        ("date", ["01.02.2026 23:59:00,5", "02.02.2026 00:00:30,5"]),
        ("time", ["Sat, 28 Nov 2026 12:00:00 GMT", "28/Nov/2026:13:01:30 +0100"]),
        ("time", ["Nov 28, 2026 12:00:00", "Sat Nov 28 12:01:30 2026"]),
        ("time", ["2026-11-28 12:00:00 UTC", "2026/11/28 12:01:30"]),
        ("time", ["23:59:00", "00:00:30"]),
    ],
)
def test_spellings_of_ninety_seconds(heading, times):
    trace = read_trace(table(times, heading))
    assert trace.arrival_s.tolist() == pytest.approx([0, 90], abs=1e-3)


def test_a_european_sheet_out_of_order_with_date_and_time_apart():
    text = "Log\n\nDate;Time;Input;Output\n29.11.2026;00:00:01,5;1.024;7\n28.11.2026;23:59:59;8k;9"
    trace = read_trace(gzip.compress(text.encode("utf-16")))
    assert trace.arrival_s.tolist() == [0, 2.5]
    assert (trace.input_tokens.tolist(), trace.output_tokens.tolist()) == ([8192, 1024], [9, 7])


def test_unserved_requests_stay_and_those_that_generate_nothing_go():
    trace = read_trace(b"t_s,isl,osl,status\n0,5,5,200\n1,5,0,200\n2,,5,ok\n3,5,5,503\n4,5,5,ok")
    assert (trace.arrival_s.tolist(), trace.left_out) == ([0, 2, 3, 4], 1)
    assert trace.unserved.tolist() == [False, True, True, False]


def test_only_leading_blocks_are_reused():
    prompts = [(1024, [1, 2]), (1100, [1, 3, 2]), (600, [1, 2])]
    records = (
        {"timestamp": 500 * n, "input_length": length, "output_length": 1, "hash_ids": ids}
        for n, (length, ids) in enumerate(prompts)
    )
    trace = read_trace(lines(*records))
    assert trace.arrival_s.tolist() == [0, 0.5, 1]
    assert trace.prefix_share == (512 + 600) / 2724


RESPONSES = [
    {
        "created": 1_798_170_000,
        "usage": {
            "prompt_tokens": 100,
            "completion_tokens": 10,
            "prompt_tokens_details": {"cached_tokens": 60},
        },
    },
    {"object": "chat.completion.chunk", "created": 1_798_170_001, "usage": None},
    {"created_at": 1_798_170_002, "output": [{"type": "message"}], "usage": None},
    {"created_at": 1_798_170_003, "output": [], "usage": {"input_tokens": 50, "output_tokens": 5}},
    {
        "timestamp": 1_798_170_009,
        "response": {
            "usage": {"input_tokens": 10, "cache_read_input_tokens": 40, "output_tokens": 7}
        },
    },
]


@pytest.mark.parametrize(
    "data",
    [lines(*RESPONSES), lines(RESPONSES), json.dumps({"data": RESPONSES}, indent=1).encode()],
    ids=["lines", "list", "page"],
)
def test_stored_responses(data):
    trace = read_trace(data)
    assert (trace.format, trace.prefix_share) == ("openai", 0.5)
    assert (trace.arrival_s.tolist(), trace.input_tokens.tolist()) == ([0, 3, 9], [100, 50, 50])
    assert trace.left_out == 1


def bucket(minute, requests):
    start = 1_798_170_000 + 60 * minute
    totals = {"input_tokens": 100 * requests + 7, "output_tokens": 10 * requests}
    results = [totals | {"num_model_requests": requests}] if requests else []
    return {"start_time": start, "end_time": start + 60, "results": results}


BUCKETS = lines({"object": "page", "data": [bucket(0, 60), bucket(1, 300), bucket(2, 0)]})
BUCKET_TABLE = (
    b"time_s,requests,input_tokens,output_tokens\n0,60,6007,600\n60,300,30007,3000\n120,0,,"
)


@pytest.mark.parametrize("data", [BUCKETS, BUCKET_TABLE], ids=["json", "csv"])
def test_buckets_keep_their_totals(data):
    trace = read_trace(data)
    assert (len(trace), trace.input_tokens.sum(), trace.mean_rate) == (360, 36_014, 2)
    assert trace.busy_period(60).mean_rate == pytest.approx(5, rel=0.03)
    assert trace.bucket_s == 60


def test_a_clock_of_whole_seconds_makes_no_false_bursts():
    times = np.random.default_rng(0).uniform(0, 100, 5_000).astype(int)
    shares = []
    trace = read_trace(table(times, "time_s"), shares.append)
    assert trace.arrival_cv == pytest.approx(1, abs=0.05)
    assert trace.mean_rate == pytest.approx(50, rel=0.01)
    assert shares[-1] == 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"time,tokens\n1,2", "no column for input_tokens, output_tokens"),
        (b'{"time": 1}', "no key for input_tokens"),
        (table([1]), "needs two requests"),
        (table([0, 90]), "seconds or milliseconds"),
        (table([7, 7, 7], "time_s"), "same time"),
        (table([1, "soon"]), "line 3: time: 'soon'"),
        (table([1, "2026-11-28 10:00"]), "numbers and dates mix"),
        (table(["01/02/2026 10:00", "02/02/2026 10:00"]), "day or the month"),
        (table(["17:04.0", "17:05.2"]), "lost its date"),
        (table([46354.51, 46354.52]), "time_s or time_days"),
        (table([0, 1_798_170_000], "time_s"), "stray time"),
        (b"t,isl,osl\n0,5,5\n1,-5,5", "line 3: input_tokens"),
        (b"t,isl,osl\n0,5,5\n1,5,1e12", "tokens a request"),
        (lines(bucket(0, 10**9)), "limit of 10,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_traces_are_explained(data, message):
    with pytest.raises(InputError, match=message):
        read_trace(data)


SAMPLES = [
    BUCKETS,
    BUCKET_TABLE,
    lines(*RESPONSES),
    table(["11/28/2026 11:59:00 PM", "2026-11-29 00:00:30", "2026-11-29 00:01"]),
    lines(*({"ts": n, "isl": 600, "osl": 1, "hash_ids": [0, n]} for n in range(4))),
]


@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
@given(st.floats(0, 1), st.integers(0, 4), st.text('019e-.,:"[]{}\n ', max_size=3))
def test_damaged_traces_give_a_sound_trace_or_our_error(sample, place, cut, damage):
    at = int(place * len(sample))
    with contextlib.suppress(InputError):
        trace = read_trace(sample[:at] + damage.encode() + sample[at + cut :])
        assert trace.arrival_s[0] == 0
        assert np.all(np.diff(trace.arrival_s) >= 0)
        assert 0 < trace.mean_rate <= trace.busy_period().mean_rate < np.inf
        assert min(trace.input_tokens.min(), trace.output_tokens.min()) >= 1
