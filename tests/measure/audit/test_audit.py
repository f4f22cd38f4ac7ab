import codecs
import gzip
import re

import pytest
from pydantic import TypeAdapter

import infercalc
from infercalc import InputError
from infercalc.results.audit import Audit
from tests.manual import GUIDES, commands

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
MINUTE = {"hardware": "h100-sxm", "duration_s": 60}
LOAD = ("rate", "input_tokens", "output_tokens", "prefix_share", "ttft_ms", "tpot_ms")
approx = pytest.approx


def around(server, *arguments, **keywords):
    """Scrapes before and after these requests, of a server that had served others."""
    before = server.serve(7, prompt=30, answer=30, ttft=2, tpot=0.1).scrape()
    return [before, server.serve(*arguments, **keywords).scrape()]


@pytest.mark.parametrize("old", [False, True])
def test_a_minute_of_vllm_worked_by_hand(vllm, old):
    result = infercalc.audit(around(vllm(old), 600), **MINUTE)
    for name, kind in Audit.__annotations__.items():
        TypeAdapter(kind).validate_python(result[name], strict=True)
    assert list(result) == list(Audit.__annotations__)
    assert [result[name] for name in LOAD] == approx([10, 1000, 200, 0.2, 60, 9])
    assert (result["verdict"], result["replicas"], result["replicas_needed"]) == ("healthy", 1, 1)
    # 10 × 199 × 9 ms = 17.9 requests decode at once, each with 1,100 tokens of 128 KiB.
    assert result["mbu"] == approx((15.01e9 + 17.9 * 1100 * 2**17) / 0.009 / 3.35e12, rel=0.01)
    # About 14 GFLOP for each of 800 new prompt tokens, and 15.6 for each of 199 decoded ones.
    assert result["mfu"] == approx(10 * (800 * 14.2e9 + 199 * 15.6e9) / 989e12, rel=0.02)
    load = {name: result[name] for name in (*LOAD[:4], "input_cv", "output_cv")}
    ours = infercalc.estimate(MODEL, "h100-sxm", **load)
    for name in ("ttft_ms", "tpot_ms", "mbu", "mfu"):
        assert result[f"predicted_{name}"] == approx(ours[name])


def test_an_old_name_beside_the_new_one_is_not_added(vllm):
    server = vllm()
    before = server.scrape()
    server.serve(600).add("gpu_prefix_cache_hits", 120_000)
    server.add("gpu_prefix_cache_queries", 600_000)
    server.set("gpu_cache_usage_perc", 0.1)
    result = infercalc.audit([before, server.scrape()], **MINUTE)
    assert (result["prefix_share"], result["kv_usage"]) == approx((0.2, 0.1))


def test_answers_of_one_token_have_no_tpot(vllm):
    server = vllm()
    scrapes = [server.scrape(), server.serve(300).serve(300, answer=1).scrape()]
    assert infercalc.audit(scrapes, **MINUTE)["tpot_ms"] == approx(9)


def test_under_speculation_a_step_is_not_a_token(vllm):
    server = vllm(old=True)
    before = server.scrape()
    server.serve(300, tpot=0.012).add("spec_decode_num_drafts", 20_000)
    server.add("spec_decode_num_draft_tokens", 80_000)
    server.add("spec_decode_num_accepted_tokens", 40_000)
    result = infercalc.audit([before, server.scrape()], **MINUTE)
    assert (result["accept_length"], result["tpot_ms"]) == approx((3, 4))
    assert result["measurement"]["draft_tokens"] == 4
    assert 0.3 < result["mbu"] < 0.5


def test_ranks_and_replicas_share_the_traffic(vllm):
    alone = infercalc.audit(around(vllm(), 600), **MINUTE)
    server = vllm().state(engine="1")
    ranks = [server.scrape(), server.serve(600).serve(600, engine="1").scrape()]
    pairs = around(vllm(), 600) + around(vllm(started=1_790_000_500), 600)
    for sources in (ranks, pairs):
        result = infercalc.audit(sources, **MINUTE)
        assert (result["replicas"], result["rate"]) == (2, approx(20))
        assert (result["mbu"], result["mfu"]) == approx((alone["mbu"], alone["mfu"]))


def test_sglang_counts_its_tensor_parallel_ranks_once(metrics):
    server = metrics("sglang", model_name=MODEL, engine_type="unified")
    for rank in "01":
        for priority, running in (("", 12), ("1", 5), ("2", 7)):
            server.set("num_running_reqs", running, tp_rank=rank, priority=priority)
        server.set("max_total_num_tokens", 900_000, tp_rank=rank)
    before = server.scrape()
    for streaming in ("true", "false"):
        server.add("num_requests", 300, is_streaming=streaming)
        server.add("prompt_tokens", 300_000, is_streaming=streaming)
        server.add("generation_tokens", 60_000, is_streaming=streaming)
        server.observe("time_to_first_token_seconds", 0.06, 300, is_streaming=streaming)
    server.add("cached_tokens", 100_000, cache_source="device")
    server.add("cached_tokens", 20_000, cache_source="host")
    server.observe("inter_token_latency_seconds", 0.009, 1000)
    result = infercalc.audit([before, server.scrape()], tp=2, **MINUTE)
    assert [result[name] for name in LOAD] == approx([10, 1000, 200, 0.2, 60, 9])
    assert (result["engine"], result["replicas"], result["running"]) == ("sglang", 1, 12)
    assert result["kv_tokens"] == 900_000


@pytest.mark.parametrize("hint", [{"output_tokens": 100}, {"input_tokens": 500}, {"rate": 0.5}, {}])
def test_llama_cpp_needs_one_hint_to_count_its_requests(metrics, hint):
    server = metrics("llamacpp", started=None)
    server.set("requests_processing", 1)
    before = server.scrape()
    server.add("prompt_tokens", 9000)
    server.add("prompt_tokens_cached", 6000)
    server.add("tokens_predicted", 3000)
    server.add("tokens_predicted_seconds", 29.7)
    result = infercalc.audit([before, server.scrape()], model=MODEL, **hint, **MINUTE)
    assert (result["input_tok_s"], result["output_tok_s"], result["ttft_ms"]) == (250, 50, None)
    if hint:
        assert [result[name] for name in LOAD] == approx([0.5, 500, 100, 0.4, None, 10])
    else:
        assert (result["rate"], result["mbu"], result["replicas_needed"]) == (None, None, None)
        assert any("--output-tokens" in each for each in result["warnings"])


def test_both_lengths_give_the_cache_hits_that_an_older_llama_cpp_leaves_out(metrics):
    server = metrics("llamacpp", started=None)
    server.set("requests_processing", 1)
    before = server.scrape()
    server.add("prompt_tokens", 9000)
    server.add("tokens_predicted", 3000)
    lengths = {"input_tokens": 500, "output_tokens": 100}
    result = infercalc.audit([before, server.scrape()], model=MODEL, **lengths, **MINUTE)
    assert (result["rate"], result["input_tokens"], result["prefix_share"]) == (0.5, 500, 0.4)


def test_a_saturated_server_is_sized_by_what_it_served(vllm):
    server = vllm().state(running=100, waiting=50)
    before = server.scrape()
    server.serve(900, ttft=20, queue=19.9, tpot=0.03).state(running=100, waiting=1400)
    result = infercalc.audit([before, server.scrape()], **MINUTE)
    assert (result["verdict"], result["offered_rate"]) == ("saturated", 37.5)
    assert (result["capacity_rate"], result["replicas_needed"]) == (15, 3)
    assert (result["ttft_ms"], result["predicted_ttft_ms"]) == (approx(20_000), None)
    assert (result["measurement"]["concurrency"], result["mbu"] > 0) == (91, True)


def test_a_burst_at_the_moment_of_a_scrape_is_no_backlog(vllm):
    server = vllm().state(running=18, waiting=12)
    scrapes = [server.scrape(), server.serve(600).state(running=18).scrape()]
    assert infercalc.audit(scrapes, **MINUTE)["verdict"] == "healthy"


def test_preemptions_mean_a_short_cache(vllm):
    server = vllm().state(usage=0.8)
    before = server.scrape()
    server.serve(600).add("num_preemptions", 40)
    result = infercalc.audit([before, server.scrape()], **MINUTE)
    assert (result["verdict"], result["preemptions"]) == ("short of cache", 40)


def test_an_oversized_fleet(vllm):
    sources = [each for n in range(4) for each in around(vllm(started=1e9 + 60 * n), 120)]
    result = infercalc.audit(sources, ttft_ms=1000, spare_replicas=1, **MINUTE)
    assert (result["verdict"], result["replicas"], result["replicas_needed"]) == ("oversized", 4, 2)
    assert infercalc.audit(around(vllm(), 6), **MINUTE)["verdict"] == "oversized"


def test_a_slow_server_holds_less_than_a_plan_says(vllm):
    usual, slow = (
        infercalc.audit(around(vllm(), 300, tpot=tpot), tpot_ms=50, **MINUTE)["capacity_rate"]
        for tpot in (0.007, 0.024)
    )
    assert slow < usual / 2


def test_missed_targets(vllm):
    scrapes = around(vllm(), 1200, ttft=0.6, tpot=0.012)
    missed = infercalc.audit(scrapes, ttft_ms=400, **MINUTE)
    assert (missed["verdict"], missed["replicas_needed"] >= 2) == ("saturated", True)
    hopeless = infercalc.audit(scrapes, tpot_ms=2, **MINUTE)
    assert (hopeless["verdict"], hopeless["replicas_needed"]) == ("misses targets", None)


@pytest.mark.parametrize(("served", "started"), [(5, None), (900, 1_790_000_030)])
def test_a_restart_between_two_scrapes_leaves_the_means_and_no_rate(vllm, served, started):
    before = vllm(started=started and 1_790_000_000).serve(50, ttft=0.07).scrape()
    after = vllm(started=started).serve(served).scrape()
    result = infercalc.audit([before, after], **MINUTE)
    assert [result[name] for name in LOAD] == approx([None, 1000, 200, 0.2, 60, 9])
    assert (result["replicas_needed"], result["measurement"]) == (None, None)
    assert any("restarted" in each for each in result["warnings"])


def test_an_idle_server(vllm, cli, tmp_path):
    (path := tmp_path / "scrape.txt").write_bytes(vllm().serve(5).state(running=0).scrape())
    flags = ("--hardware", "l4", "--duration-s", 60, "--store", "--save", tmp_path / "s.json")
    run = cli("audit", path, path, *flags, "--json")
    assert (run.code, run.json()["verdict"], run.json()["rate"]) == (0, "idle", 0)
    assert infercalc.runs() == []


def test_a_real_scrape_of_an_idle_vllm(reference):
    scrape = reference / "formats" / "prometheus" / "vllm-idle.txt"
    result = infercalc.audit([scrape, scrape], model="Qwen/Qwen3-0.6B", **MINUTE)
    assert (result["verdict"], result["kv_tokens"]) == ("idle", 2452 * 16)


def test_it_is_stored_imported_and_planned_from(vllm, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scrapes = around(vllm(), 600) + around(vllm(started=1e9), 600)
    for name, scrape in zip("abcd", scrapes, strict=True):
        (tmp_path / name).write_bytes(scrape)
    words = ("audit", *"abcd", "--hardware", "h100-sxm", "--duration-s", 60, "--ttft-ms", 800)
    assert re.search(r"TPOT +9 ms +[\d.]+ ms", cli(*words).out)
    assert infercalc.runs() == []
    run = cli(*words, "--store", "--save", "traffic.json", "--json", "--csv", "audit.csv")
    [stored] = infercalc.runs()
    assert (stored["rate"], stored["mbu"]) == (10, run.json()["mbu"])
    [again] = infercalc.import_files(run.out.encode())
    assert (again["id"], again["added"]) == (stored["id"], False)
    assert "whole fleet" in cli("import", "audit.csv").err
    plan = infercalc.plan(scenario="traffic.json", hardware="l40s")[0]
    assert (plan["fleet_rate"], plan["target_ttft_ms"], plan["prefix_share"]) == (20, 800, 0.2)


def test_a_setup_that_cannot_be_true_has_no_mbu(vllm):
    result = infercalc.audit(around(vllm(), 600), hardware="l4", duration_s=60, store=True)
    assert "refused" in result["error"]
    assert (result["rate"], result["mbu"], infercalc.runs()) == (10, None, [])


def test_a_start_up_log_gives_the_setup(vllm, faults):
    log = faults.parent / "startup" / "vllm.log"
    result = infercalc.audit([log, *around(vllm(model="chat"), 600)], **MINUTE)
    assert (result["model"], result["tp"], result["engine_version"]) == (MODEL, 2, "0.19.0")


def test_the_servers_command_gives_the_setup(vllm):
    command = f"vllm serve {MODEL} -tp 2 --kv-cache-dtype fp8 --api-key sk-made-up"
    result = infercalc.audit(around(vllm(model="chat"), 600), command=command, **MINUTE)
    assert (result["model"], result["tp"], result["kv_dtype"]) == (MODEL, 2, "fp8")
    assert "sk-made-up" not in str(result)


def test_one_of_several_models_is_chosen(vllm):
    other = around(vllm(model="Qwen/Qwen3-8B", pod="b"), 60)
    both = [a + b for a, b in zip(around(vllm(pod="a"), 600), other, strict=True)]
    with pytest.raises(InputError, match="Qwen/Qwen3-8B on vllm, meta-llama"):
        infercalc.audit(both, **MINUTE)
    assert infercalc.audit(both, served_model="Qwen/Qwen3-8B", **MINUTE)["rate"] == 1
    assert infercalc.audit(both, labels="pod=a", **MINUTE)["rate"] == 10


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
        lambda text: gzip.compress(text.encode()),
        lambda text: ("Metrics of Tuesday\n$ curl host/metrics\n" + text).encode("utf-8-sig"),
        lambda text: text.replace("\n", " \n\n  ").encode(),
        lambda text: text.replace("vllm:", "vllm_").encode(),
        lambda text: text.upper().replace(MODEL.upper(), MODEL).encode(),
    ],
)
def test_scrapes_as_people_save_them(vllm, saved):
    scrapes = around(vllm(), 600)
    results = [
        infercalc.audit(sources, **MINUTE) | {"measurement": None}
        for sources in (scrapes, [saved(each.decode()) for each in scrapes])
    ]
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("sources", "flags", "complaint"),
    [
        (lambda a, b: [a, b], {"duration_s": None}, "duration_s: give the seconds"),
        (lambda a, b: [a, b], {"hardware": None}, "give --hardware"),
        (lambda a, b: [a, b], {"labels": "prod"}, "labels: .*name=value"),
        (lambda a, b: [b, a], {}, "earlier scrape first"),
        (lambda a, b: [a, b, b], {}, "two scrapes of each replica"),
        (lambda a, b: [a, b, b, b], {}, "scrapes of one server"),
        (lambda a, b: [a, b[: b.rindex(b"_sum{") + 12]], {}, "cut short"),
        (lambda a, b: [a, b[: b.index(b"# HELP vllm:generation")]], {}, "cut short"),
        (lambda a, b: [a, b"<html>Not found</html>"], {}, "no metrics"),
        (lambda a, b: [a, "http://127.0.0.1:1/metrics"], {}, "not both"),
    ],
)
def test_bad_input(vllm, sources, flags, complaint):
    with pytest.raises(InputError, match=complaint):
        infercalc.audit(sources(*around(vllm(), 60)), **MINUTE | flags)


def test_the_guide_to_checking_a_server_works(vllm, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, scrape in zip(("before.txt", "after.txt"), around(vllm(), 3000), strict=True):
        (tmp_path / name).write_bytes(scrape)
    audited, calibrated, planned = (cli(*words) for words in commands(GUIDES / "check-a-server.md"))
    assert (audited.code, calibrated.code, planned.code) == (0, 0, 0)
    assert "10 requests/s" in planned.out
