import asyncio
import socket
import threading
from pathlib import Path

import pytest

import infercalc
from infercalc_calc.model.load import load_model
from tests.manual import GUIDES, commands

SMALL = {"hardware": "instant", "input_tokens": 105, "output_tokens": 8}
FLAGS = ("--hardware", "instant", "--input-tokens", 105, "--output-tokens", 8)


def test_lengths_are_hit_in_the_servers_tokens_and_each_level_is_stored(mock):
    rows = infercalc.loadtest(mock.url, concurrency="1,3", requests=6, **SMALL)
    assert [(row["load"], row["concurrency"], row["requests"]) for row in rows] == [
        ("closed", 1, 6),
        ("closed", 3, 6),
    ]
    assert {(row["input_tokens"], row["output_tokens"]) for row in rows} == {(105, 8)}
    assert rows[0]["model"] == "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert {body["model"] for body in mock.bodies} == {"prod"}
    assert infercalc.runs() == rows


def test_no_two_prompts_share_a_prefix_even_on_a_rerun(mock):
    for _ in range(2):
        infercalc.loadtest(mock.url, concurrency=1, requests=5, **SMALL)
    assert len({tuple(body["prompt"].split()[:8]) for body in mock.bodies}) == 14
    assert len({body["cache_salt"] for body in mock.bodies}) == 14
    assert {body["cache_prompt"] for body in mock.bodies} == {False}


@pytest.mark.parametrize("load", [{"concurrency": 6}, {"rate": 100}])
def test_requests_do_not_wait_for_each_other(mock, load):
    mock.script, mock.barrier = ["gather"] * 6, threading.Barrier(6)
    [row] = infercalc.loadtest(mock.url, requests=6, **load, **SMALL)
    assert (row["requests"], row["error_rate"]) == (6, 0)


def test_stalls_rejections_and_broken_streams_are_counted_and_not_retried(mock):
    mock.script = ["stall", "reject", "fail", "cut"]
    [row] = infercalc.loadtest(mock.url, concurrency=2, requests=8, timeout_s=2, **SMALL)
    assert (row["error_rate"], row["timeout_rate"], row["noisy"]) == (0.5, 0.125, True)
    assert "HTTP 429" in row["note"]
    assert len(mock.bodies) == 2 + 8


def test_a_level_that_only_fails_is_given_up_and_the_next_goes_on(mock, cli):
    mock.script = ["reject"] * 20
    result = cli("loadtest", mock.url, "--concurrency", "1,2", "--requests", 30, *FLAGS, "--json")
    failed, good = result.json()
    assert (result.code, good["requests"]) == (1, 30)
    assert "20 × HTTP 429" in failed["error"]


def test_a_servers_escape_codes_do_not_reach_the_terminal(mock, cli):
    mock.models = ["one\x1b[2J", "two\x9b2J"]
    run = cli("loadtest", mock.url, "--concurrency", 1, *FLAGS)
    assert (run.code, "one?[2J, two?2J" in run.err) == (2, True)


def test_a_closed_load_ends_at_its_time_bound(mock):
    [row] = infercalc.loadtest(mock.url, concurrency=2, requests=500, duration_s=1e-6, **SMALL)
    assert row["requests"] == 2


def test_a_trace_is_replayed_with_its_own_lengths_at_a_new_rate(mock):
    trace = b"time_s,input_tokens,output_tokens\n0,25,2\n60,45,4\n120,65,6\n"
    [row] = infercalc.loadtest(mock.url, trace=trace, rate=50, hardware="instant")
    assert (row["load"], row["input_tokens"], row["output_tokens"]) == ("open", 45, 4)
    assert (row["rate"], row["output_cv"]) == pytest.approx((50, 0.408), abs=0.001)
    assert row["arrival_cv"] == pytest.approx(0, abs=1e-6)


def test_a_hosted_api_gets_chat_requests_without_extensions(mock):
    mock.strict = True
    [row] = infercalc.loadtest(f"{mock.url}/v1/", concurrency=1, requests=2, **SMALL)
    assert (row["input_tokens"], row["error_rate"]) == (105, 0)
    assert "refuses ignore_eos" in row["note"]


def test_tensorrt_llm_is_known_and_keeps_the_fields_that_it_takes(mock):
    mock.owner, mock.rejected = "tensorrt_llm", {"cache_prompt"}
    [row] = infercalc.loadtest(mock.url, concurrency=1, requests=2, **SMALL)
    assert row["engine"] == "trtllm"
    assert all(body["ignore_eos"] and body["cache_salt"] for body in mock.bodies)


@pytest.mark.parametrize("page", ["/server_info", "/get_server_info"])
def test_sglang_tells_its_setup(mock, page):
    info = {"version": "1.0.1", "tp_size": 3, "dp_size": 2, "disable_decode_cuda_graph": True}
    mock.owner, mock.pages = "sglang", {page: info | {"api_key": "sesame"}}
    [row] = infercalc.loadtest(mock.url, concurrency=4, requests=8, **SMALL)
    assert (row["engine_version"], row["tp"], row["graphs"]) == ("1.0.1", 3, False)
    assert (row["concurrency"], row["requests"]) == (2, 4)  # on each of the two replicas
    assert "sesame" not in str(row)


def test_a_buffered_stream_is_refused_and_its_figures_are_still_shown(mock, cli):
    mock.script = ["buffer"] * 3
    setup = ("--hardware", "l4", "--model", "Qwen/Qwen3-8B", "--output-tokens", 8)
    result = cli("loadtest", mock.url, "--concurrency", 1, "--requests", 3, *setup, "--json")
    [row] = result.json()
    assert (result.code, row["refused"], infercalc.runs()) == (1, True, [])
    assert row["ttft_ms"] >= 50
    assert "a proxy buffers the stream" in result.err


def test_a_data_folder_that_cannot_be_written_is_found_before_any_load_is_sent(mock, cli, home):
    (home / "measurements").write_text("in the way")
    result = cli("loadtest", mock.url, "--concurrency", 1, "--requests", 2, *FLAGS)
    assert (result.code, mock.bodies) == (2, [])
    assert "INFERCALC_HOME" in result.err


def test_a_result_that_cannot_be_stored_is_still_returned(mock, home):
    def progress(done, total, text):
        if (home / "measurements").is_dir():
            (home / "measurements").rmdir()
            (home / "measurements").write_text("in the way")

    rows = infercalc.loadtest(mock.url, concurrency="1,2", requests=2, progress=progress, **SMALL)
    assert [(row["id"], row["requests"]) for row in rows] == [(None, 2)] * 2
    assert rows[0]["error"].startswith("not stored")


def test_the_key_is_sent_but_never_printed_or_stored(mock, cli, home, monkeypatch):
    monkeypatch.setenv("INFERCALC_API_KEY", "open-sesame")
    mock.script = ["reject"]
    result = cli("loadtest", mock.url, "--concurrency", 1, "--requests", 3, *FLAGS)
    assert mock.keys == ["Bearer open-sesame"]
    assert "slow, Bearer ***" in result.err
    stored = "".join(path.read_text() for path in home.rglob("*.json"))
    assert "sesame" not in result.out + result.err + stored


def test_it_runs_inside_a_notebooks_event_loop(mock):
    async def cell():
        return infercalc.loadtest(mock.url, concurrency=1, requests=2, **SMALL)

    assert asyncio.run(cell())[0]["requests"] == 2


def test_an_interruption_keeps_the_finished_levels(mock):
    def progress(done, total, text):
        if text == "2 user(s)":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        infercalc.loadtest(mock.url, concurrency=[1, 2], requests=2, progress=progress, **SMALL)
    assert [row["concurrency"] for row in infercalc.runs()] == [1]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--hardware", "instant"], "--concurrency, --rate or --trace"),
        (["--concurrency", 1], "give --hardware"),
        (["--concurrency", 1, "--rate", 1, *FLAGS], "not both"),
        (["--concurrency", "1,024", *FLAGS], "commas separate"),
        (["--rate", 0, *FLAGS], "rate"),
        (["--rate", 1, "--requests", 10**7, *FLAGS], "requests"),
        (["--rate", 1, "--weight-dtype", "q9", *FLAGS], "weight_dtype"),
        (["--rate", 1, "--model", "Qwen/Qwen3-32B", *FLAGS], "cannot fit"),
    ],
)
def test_bad_input_is_refused_before_any_load_is_sent(mock, cli, arguments, complaint):
    result = cli("loadtest", mock.url, *arguments)
    assert (result.code, mock.bodies) == (2, [])
    assert complaint in result.err


def test_addresses_that_lead_nowhere(mock, cli):
    def complaint(url):
        return cli("loadtest", url, "--rate", 1, *FLAGS).err

    assert "whole address" in complaint(mock.url.removeprefix("http://"))
    assert "sesame" not in complaint(mock.url.replace("//", "//me:sesame@"))
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        assert "cannot connect" in complaint(f"http://127.0.0.1:{not_listening.getsockname()[1]}")
    mock.models = ["a", "b"]
    assert "served_model" in complaint(mock.url)
    assert mock.bodies == []


@pytest.mark.parametrize(
    ("path", "load"), [("", {"concurrency": 2}), ("/v1/chat/completions", {"rate": 4})]
)
def test_a_real_llama_server(llama_server, path, load):
    url, gguf = llama_server
    [row] = infercalc.loadtest(url + path, model=gguf, requests=3, **load, **SMALL)
    assert (row["engine"], row["weight_dtype"], row["max_num_seqs"]) == ("llama.cpp", "q8_0", 2)
    assert Path(row["model"]).stat().st_size < gguf.stat().st_size / 20
    assert load_model(row["model"]).checkpoint_bytes == 143_025_408  # as llama-bench reports
    assert (row["input_tokens"], row["output_tokens"]) == (105, 8)
    assert (row["error_rate"], row["cached_share"]) == (0, 0)
    assert row["latency_ms"] == pytest.approx(row["ttft_ms"] + 7 * row["tpot_ms"])
    assert row["mbu"] > 0


def test_the_load_test_of_the_guide_to_calibrating_works(mock, cli):
    """Shorter, and against a server that answers at once."""
    name, _, *flags = commands(GUIDES / "calibrate.md")[0]
    run = cli(name, mock.url, *flags, "--hardware", "instant", "--duration-s", 1, "--json")
    assert [row["rate"] for row in run.json()] == [3, 10, 17]
