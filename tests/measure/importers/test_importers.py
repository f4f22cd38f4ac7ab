import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import infercalc
from infercalc_intake.errors import InputError
from infercalc_measure.importers.complete import import_file

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
SMOL, LARGE = "HuggingFaceTB/SmolLM2-135M-Instruct", "meta-llama/Llama-3.3-70B-Instruct"
STATED = {"model": MODEL, "hardware": "h100-sxm"}
FOUR_USERS = {"load": "closed", "concurrency": 4}
SERVING = ["vllm", "sglang", "console", "guidellm", "guidellm-csv", "genai-perf", "aiperf-2025"]


def read(source, stated=STATED, load=()):
    return import_file(source, "results", stated, dict(load))


@pytest.mark.parametrize("name", [*SERVING, "genai-perf-csv"])
def test_each_tools_names_map_to_the_same_run(sample, name):
    [run] = read(sample(name), load=FOUR_USERS if name == "genai-perf-csv" else ())
    assert (run.load, run.concurrency, run.input_tokens, run.output_tokens) == (
        "closed",
        4,
        100,
        11,
    )
    figures = (run.ttft_ms, run.ttft_p95_ms, run.tpot_ms, run.output_tok_s)
    assert figures == pytest.approx((50, 80, 10, 293))


@pytest.mark.parametrize(
    ("file", "index", "expected"),
    [
        ("vllm/2025-llama8b.json", 0, {"rate": 1.8, "input_tokens": 8000, "tpot_ms": 45.729}),
        ("vllm/0.35-appended.jsonl", 1, {"concurrency": 2, "input_tokens": 32, "requests": 6}),
        ("vllm/0.35-console.txt", 1, {"output_tok_s": 21.02, "tpot_ms": 58.57, "itl_ms": 53.69}),
        ("sglang/1.0-console.txt", 0, {"output_tok_s": 25.5, "latency_p95_ms": 1104.89}),
        ("sglang/1.0-details.jsonl", 0, {"concurrency": 2, "tpot_p95_ms": 73.412}),
        ("sglang/2024-llama70b-h200.jsonl", 0, {"input_tokens": 508.707, "ttft_ms": 85.745}),
        ("guidellm/0.8-benchmarks.json", 0, {"tpot_ms": 107.558, "latency_ms": 2060.59}),
        ("guidellm/0.8-benchmarks.csv", 0, {"concurrency": 1, "ttft_p95_ms": 759.55}),
        ("guidellm/2025-benchmarks.json", 0, {"concurrency": 1, "tpot_ms": 4.9416}),
        ("aiperf/profile_export_aiperf.json", 0, {"concurrency": 2, "tpot_p99_ms": 80.0}),
        ("aiperf/profile_export_aiperf.csv", 0, {"itl_p99_ms": 130.05, "cached_share": 0.3871}),
        ("llama-bench/smollm2-cpu.json", 0, {"ttft_ms": 64e3 / 43.408, "output_tokens": 1}),
        ("llama-bench/smollm2-cpu.csv", 1, {"tpot_ms": 1e3 / 17.814, "output_tokens": 16}),
        ("llama-bench/smollm2-cpu.md", 2, {"output_tok_s": 33.84 * 8 / 40, "input_tokens": 32}),
        ("llama-bench/smollm2-cpu.md", 3, {"input_tokens": 128, "cached_share": 0.5}),
        ("llama-bench/smollm2-cpu.md", 4, {"input_tokens": 64, "tpot_ms": 1e3 / 12.14}),
    ],
)
def test_files_that_the_real_tools_wrote(reference, cpu, file, index, expected):
    stated = STATED if "202" in file else {"model": SMOL, "hardware": "cpu"}
    stated = stated | ({"model": LARGE, "tp": 4} if "llama70b" in file else {})
    stated = stated | ({"model": SMOL} if "guidellm" in file else {})
    run = read(reference / "formats" / file, stated, load={"load": "closed", "concurrency": 2})[
        index
    ]
    assert {name: getattr(run, name) for name in expected} == pytest.approx(expected, rel=1e-4)


def test_guidellms_csv_and_json_of_one_run_agree(reference):
    """Only the JSON has the requests, and so their cached tokens."""
    folder = reference / "formats" / "guidellm"
    whole, table = read(folder / "0.8-benchmarks.json")[0], read(folder / "0.8-benchmarks.csv")[1]
    assert whole.cached_share == pytest.approx(25 / 62)
    assert whole.model_copy(update={"cached_share": None}).identified() == table


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"request_rate": 25, "max_concurrency": None}, ("open", None, 25)),
        ({"request_rate": 27, "max_concurrency": 256}, ("open", None, 27)),
        ({"request_rate": 500}, ("closed", 4, None)),
        ({"max_concurrency": 256}, ("closed", 40, None)),
        ({"max_concurrency": None, "num_prompts": 1000}, ("saturated", None, None)),
    ],
)
def test_the_load_is_the_bound_that_held(sample, changes, expected):
    [run] = read(sample("vllm", **changes))
    assert (run.load, run.concurrency, run.rate) == expected


def test_sglangs_server_arguments_are_used_but_never_kept_whole(sample):
    server = {"model_path": MODEL, "tp_size": 2, "kv_cache_dtype": "fp8_e4m3", "api_key": "sesame"}
    [run] = read(sample("sglang", server_info=server), {"hardware": "h100-sxm"})
    assert (run.engine, run.model, run.tp, run.kv_dtype) == ("sglang", MODEL, 2, "fp8")
    assert "sesame" not in run.model_dump_json()
    [replicas] = read(sample("sglang", server_info=server | {"dp_size": 2}))
    assert "2 replicas" in replicas["error"]


def test_llama_bench_names_its_cards_and_formats(sample):
    [run] = read(sample("llama-bench"), {"model": MODEL})
    assert (run.hardware, run.tp, run.pp, run.tpot_ms) == ("rtx-4090", 1, 2, 8)
    assert (run.weight_dtype, run.kv_dtype, run.engine_version) == ("q4_k_m", "q8_0", "b7000")


@pytest.mark.parametrize(
    ("written", "month"),
    [("20260301-101500", "2026-03"), ("25/12/2026 03:33", "2026-12"), ("soon", None)],
)
def test_the_month_is_read_or_its_loss_is_noted(sample, written, month):
    [run] = read(sample("vllm", date=written))
    assert (run.date, "date could not be read" in run.note) == (month, month is None)


def test_a_run_that_did_not_stream_has_no_ttft(sample):
    [run] = read(sample("genai-perf", time_to_first_token={"unit": "ms", "avg": 150}))
    assert (run.ttft_ms, run.tpot_ms, run.output_tok_s) == (None, None, 293)


def test_many_failures_keep_a_run_out_of_fits(sample):
    assert [read(sample("vllm", failed=n))[0].noisy for n in (1, 10)] == [False, True]


@pytest.mark.parametrize(
    ("name", "changes", "stated", "asked"),
    [
        ("vllm", {}, {}, "give --hardware"),
        ("vllm", {"model_id": "prod"}, {"hardware": "l4"}, "'prod'.*give --model"),
        ("console", {}, {}, "give --model.*give --hardware"),
        ("genai-perf-csv", {}, STATED, "--concurrency or --rate"),
        ("vllm", {"mean_ttft_ms": "fast"}, STATED, "mean_ttft_ms: 'fast'"),
    ],
)
def test_what_a_file_lacks_is_asked_for(sample, name, changes, stated, asked):
    with pytest.raises(InputError, match=asked):
        read(sample(name, **changes), stated)


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b"[1]", b"a,b\n1,2\n", b"\x89PNG\0"])
def test_other_files_are_refused(content):
    with pytest.raises(InputError, match=r"^results: "):
        read(content)


def test_import_list_export_and_delete(cli, sample, tmp_path):
    file, export = tmp_path / "anything.txt", tmp_path / "runs.csv"
    file.write_bytes(sample("vllm") + b"\n" + sample("vllm", max_concurrency=8))
    first = cli("import", file, "--hardware", "H100 SXM", "--json").json()
    assert [(row["hardware"], row["added"]) for row in first] == [("h100-sxm", True)] * 2
    assert first[0]["mbu"] == pytest.approx(15.06e9 / 0.010 / 3.35e12, rel=0.01)
    assert "Added 0" in cli("import", file, "--hardware", "h100-sxm").err
    listed = cli("runs", "--csv", export)
    assert first[0]["id"] in listed.out
    assert "assumed: --engine vllm --tp 1" in listed.err
    assert "Added 0" in cli("import", export).err
    left = cli("runs", "--delete", first[0]["id"], "--json").json()
    assert [row["id"] for row in left] == [first[1]["id"]]
    assert "Added 1" in cli("import", export).err


def test_one_bad_file_stores_nothing_and_uploads_need_not_be_stored(sample):
    with pytest.raises(InputError, match=r"^notes\.txt"):
        infercalc.import_files(
            {"run.json": sample("vllm"), "notes.txt": b"hello"}, hardware="h100-sxm"
        )
    [row] = infercalc.import_files(sample("vllm"), hardware="h100-sxm", store=False)
    assert (row["tpot_ms"], row["added"], infercalc.runs()) == (10, False, [])


def test_a_run_with_no_success_is_reported_and_the_others_go_on(cli, sample, tmp_path):
    file = tmp_path / "runs.jsonl"
    file.write_bytes(sample("vllm", completed=0) + b"\n" + sample("vllm"))
    result = cli("import", file, "--hardware", "h100-sxm")
    assert (result.code, len(infercalc.runs())) == (1, 1)
    assert "result 1: left out, as no request succeeded" in result.err


def test_a_damaged_record_is_listed_after_the_others(cli, sample, home):
    infercalc.import_files(sample("vllm"), hardware="h100-sxm")
    (home / "measurements" / "broken.json").write_text("{")
    result = cli("runs", "--json")
    assert (result.code, [bool(row["id"]) for row in result.json()]) == (1, [True, False])
    assert cli("runs", "--delete", "broken").code == 0


def survives(content):
    try:
        return all(result for result in read(content, load=FOUR_USERS))
    except InputError as error:
        return str(error).startswith("results")


@settings(max_examples=300)
@given(st.data(), st.integers(0, 15), st.text('0123456789.,;:|-"{}[]\n eN', max_size=5))
def test_damaged_text_gives_results_or_an_input_error(sample, data, length, junk):
    good = sample(data.draw(st.sampled_from(sample.names)))
    start = data.draw(st.integers(0, len(good)))
    assert survives(good[:start] + junk.encode() + good[start + length :])


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(
    "wrong", [None, True, 0, -1, 1e308, 1e-320, float("nan"), 10**400, "", "x", [], [0], {"a": 1}]
)
def test_any_wrong_value_in_json_gives_results_or_an_input_error(sample, wrong):
    details = {"input_lens": [9], "output_lens": [9], "failed": 1, "server_info": {"tp_size": 1}}
    contents = [sample("sglang", **details), *map(sample, sample.names)]
    for document in (json.loads(content) for content in contents if content.startswith(b"{")):
        for container, key in list(places(document)):
            right, container[key] = container[key], wrong
            assert survives(json.dumps(document).encode())
            container[key] = right
