import base64
import itertools
import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest

import infercalc
from infercalc_hardware.catalog import save_additions
from infercalc_measure.audit import live

FAST = {"id": "fast", "memory_gb_nominal": 80, "bandwidth_gb_s": 1e5, "bf16_tflops": 1e5}
FLAGS = ("--hardware", "fast", "--duration-s", 0.3, "--json")
SECRET = "hunter2"


@pytest.fixture(autouse=True)
def quick(home, monkeypatch):
    save_additions([FAST])
    monkeypatch.setattr(live, "POLL_S", 0.05)


def pages(scrapes):
    return lambda path: (200, {}, next(scrapes)) if "/metrics" in path else (404, {}, b"")


def serving(server):
    while True:
        yield server.serve(2).scrape()


@pytest.mark.parametrize("path", ["", "/v1", "/metrics"])
def test_replicas_are_watched_at_their_addresses(site, vllm, cli, path):
    sites = [site(pages(serving(vllm()))) for _ in range(2)]
    result = cli("audit", *(f"http://{each.place}{path}" for each in sites), *FLAGS).json()
    polls = sum(path == "/metrics" for path, _ in sites[0].asked) - 1
    assert (result["replicas"], result["input_tokens"]) == (2, 1000)
    assert result["rate"] * result["duration_s"] == pytest.approx(2 * 2 * polls)
    assert polls >= 1


def test_the_interval_of_a_restart_is_left_out(site, vllm):
    scrapes = itertools.chain([vllm().serve(500, prompt=9).scrape()], serving(vllm(started=2e9)))
    server = site(pages(scrapes))
    result = infercalc.audit(f"http://{server.place}/metrics", hardware="fast", duration_s=1)
    assert result["rate"] * result["duration_s"] == pytest.approx(2 * (len(server.asked) - 2))
    assert any("1 interval" in each for each in result["warnings"])


def test_series_that_change_their_labels_are_not_counted_anew(site, vllm):
    server = vllm().serve(5000)
    relabelled = (each.replace(b'engine="0"', b'engine="0",team="a"') for each in serving(server))
    page = site(pages(itertools.chain([server.scrape()], relabelled)))
    result = infercalc.audit(f"http://{page.place}/metrics", hardware="fast", duration_s=1)
    assert result["rate"] * result["duration_s"] == pytest.approx(2 * (len(page.asked) - 2))


def test_several_servers_behind_one_address_are_refused(site, vllm, cli):
    turns = zip(serving(vllm()), serving(vllm(started=2e9)), strict=True)
    server = site(pages(itertools.chain.from_iterable(turns)))
    run = cli("audit", f"http://{server.place}/metrics", *FLAGS, "--duration-s", 1)
    assert (run.code, "each replica's own address" in run.err) == (2, True)


def test_an_unknown_model_is_found_before_the_wait(site, vllm, cli):
    server = site(pages(serving(vllm(model="chat"))))
    run = cli("audit", f"http://{server.place}/metrics", *FLAGS, "--duration-s", 600)
    assert (run.code, "give --model" in run.err, len(server.asked)) == (2, True, 1)


def test_credentials_are_sent_and_never_shown_or_stored(site, vllm, cli, home, monkeypatch):
    good = site(pages(serving(vllm())))
    bad = site(lambda path: (401, {}, f"{SECRET} is wrong".encode()))
    addresses = [f"http://me:{SECRET}@{each.place}/metrics?key={SECRET}" for each in (good, bad)]
    addresses += [f"me:{SECRET}@{good.place}", f"http://me:{SECRET}@127.0.0.1:99999"]
    runs = [cli("audit", address, *FLAGS, "--store") for address in addresses]
    assert [run.code for run in runs] == [0, 2, 2, 2]
    assert good.asked[0][1] == f"Basic {base64.b64encode(f'me:{SECRET}'.encode()).decode()}"
    monkeypatch.setenv("INFERCALC_API_KEY", SECRET)
    runs.append(cli("audit", f"http://{bad.place}", *FLAGS))
    assert bad.asked[-1][1] == f"Bearer {SECRET}"
    stored = [path.read_text() for path in home.rglob("*.json")]
    assert SECRET not in json.dumps([stored, [(run.out, run.err) for run in runs]])


def test_neither_a_redirect_nor_a_proxy_is_followed(site, vllm, cli, monkeypatch):
    other = site(pages(serving(vllm())))
    monkeypatch.setenv("HTTP_PROXY", f"http://{other.place}")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    server = site(lambda path: (302, {"Location": f"http://{other.place}/metrics"}, b""))
    run = cli("audit", f"http://{server.place}", *FLAGS)
    assert (run.code, "HTTP 302" in run.err, other.asked) == (2, True, [])


@contextmanager
def prometheus(folder, jobs=()):
    """A real one on loopback, with the data in `folder`, that scrapes five times a second."""
    if not shutil.which("prometheus"):
        pytest.skip("prometheus is not on PATH")
    scraped = [{"job_name": name, "static_configs": [{"targets": [at]}]} for name, at in jobs]
    every = {"scrape_interval": "200ms", "scrape_timeout": "200ms"}
    (folder / "config.yml").write_text(json.dumps({"global": every, "scrape_configs": scraped}))
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{spare.getsockname()[1]}"
    flags = "--config.file=config.yml", "--storage.tsdb.path=data", f"--web.listen-address={place}"
    with subprocess.Popen(["prometheus", *flags], cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(600):
                time.sleep(0.1)
                try:
                    url = f"http://{place}/api/v1/query?query=up==1"
                    answer = httpx.get(url, trust_env=False)
                    if answer.is_success and len(answer.json()["data"]["result"]) == len(jobs):
                        break
                except httpx.TransportError:
                    continue
            yield f"http://{place}"
        finally:
            process.kill()


def test_a_real_llama_server_scraped_by_a_real_prometheus(llama_server, tmp_path):
    """Two jobs scrape the one server, as a ServiceMonitor beside a PodMonitor does."""
    url, gguf = llama_server
    setup, times = {"model": gguf, "hardware": "fast"}, []
    place = url.removeprefix("http://")
    margin_s = 0.25  # for a scrape after the warm-up, and one after the last answer

    def note_start(done, total, text):
        if text != "warming up" and not times:
            time.sleep(2 * margin_s)
            times.append(time.time())

    with prometheus(tmp_path, [("one", place), ("two", place)]) as address:
        [client] = infercalc.loadtest(
            url,
            **setup,
            **{"concurrency": 2, "input_tokens": 48, "output_tokens": 16},
            **{"requests": 2000, "duration_s": 12},
            progress=note_start,
        )
        time.sleep(3 * margin_s)
        seconds = client["duration_s"] + margin_s
        result = infercalc.audit(
            address, **setup, end=times[0] + seconds, duration_s=seconds, output_tokens=16
        )
    assert (result["engine"], result["replicas"]) == ("llama.cpp", 1)
    assert result["output_tok_s"] == pytest.approx(client["output_tok_s"], rel=0.1)
    prompts_tok_s = client["requests_s"] * client["input_tokens"]
    assert result["input_tok_s"] == pytest.approx(prompts_tok_s, rel=0.1)
    assert result["tpot_ms"] == pytest.approx(client["tpot_ms"], rel=0.1)


def test_an_hour_in_a_real_prometheus_with_a_peak_and_a_restart(tmp_path, vllm):
    """Two pods serve 1 request a second each, and 20 for ten minutes. One restarts once."""
    if not shutil.which("promtool"):
        pytest.skip("promtool is not on PATH")
    end, lines = int(time.time()) - 600, []
    for pod in "ab":
        server = vllm(started=None, instance=pod)
        for minute in range(61):
            if (pod, minute) == ("b", 10):
                server = vllm(started=None, instance=pod)
            server.serve(1200 if 30 < minute <= 40 else 60, tpot=0.012)
            samples = [x for x in server.scrape().decode().splitlines() if not x.startswith("#")]
            lines += [f"{sample} {end - 60 * (60 - minute)}" for sample in samples]
    (tmp_path / "hour.txt").write_text("\n".join([*lines, "# EOF\n"]))
    backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "hour.txt", "data"]
    subprocess.run(backfill, cwd=tmp_path, check=True, capture_output=True)
    with prometheus(tmp_path) as address:
        result = infercalc.audit(address, hardware="h100-sxm", end=end, tpot_ms=25)
        one = infercalc.audit(address, hardware="h100-sxm", end=end, labels={"instance": "a"})
        with pytest.raises(infercalc.InputError, match=r"no metrics .* in that period"):
            infercalc.audit(address, hardware="h100-sxm", served_model="Qwen/Qwen3-0.6B")
    assert (result["replicas"], result["duration_s"]) == (2, 59 * 60)
    assert result["rate"] == pytest.approx(2 * (49 + 10 * 20) / 59)
    assert result["rate"] * result["peak_to_average"] == pytest.approx(40)
    assert (result["verdict"], result["replicas_needed"] >= 2) == ("healthy", True)
    assert result["measurement"]["noisy"]
    assert (one["replicas"], one["duration_s"]) == (1, 3600)
