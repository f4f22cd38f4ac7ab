"""A visitor to a shared server reaches nothing of the operator's. The Hub is a mock on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from tokenizers import Tokenizer, models, pre_tokenizers

import infercalc
from infercalc_calc.model import load, tokens
from infercalc_calc.model.sources.hub import anonymously
from infercalc_intake.errors import InputError

TOKEN, PRIVATE, PUBLIC = "hf_operator", "acme/private", "acme/public"
LLAMA = "meta-llama/Llama-3.1-8B-Instruct"
LLAMA_BENCH = Path(__file__).parents[2] / "fixtures/runs/llama-bench-one-of-two-gpus.json"
PLAN = {"plan.rate": "1", "plan.hardware": "l40s"}
OWN_RUNS = {"view.runs": "own"}
CONFIG = {
    "model_type": "llama",
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 8,
    "num_attention_heads": 16,
    "vocab_size": 32000,
}


def _files():
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return {"config.json": json.dumps(CONFIG), "tokenizer.json": tokenizer.to_str()}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        authorization = self.headers.get("Authorization")
        self.server.seen.append(authorization)
        body = _files().get(self.path.rpartition("/")[2], "").encode()
        headers = {"X-Repo-Commit": "a" * 40, "ETag": f'"{hashlib.sha1(body).hexdigest()}"'}
        status = 200
        if PUBLIC not in self.path and authorization != f"Bearer {TOKEN}":
            status, body, headers = 401, b"", {"X-Error-Code": "RepoNotFound"}
        elif not body:
            status, headers["X-Error-Code"] = 404, "EntryNotFound"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        """Keep the test's output clean."""


def _forget_fetches():
    load._from_hub.cache_clear()
    tokens._from_hub.cache_clear()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The operator has a token and has used the private model, so every cache holds it."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.seen, url, cache = [], f"http://127.0.0.1:{server.server_port}", tmp_path / "hub"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
    settings = {"ENDPOINT": url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
    for name, value in (settings | {"HF_HUB_CACHE": str(cache)}).items():
        monkeypatch.setattr(constants, name, value)
    _forget_fetches()
    assert load.load_model(PRIVATE).architecture.layers == 8
    assert tokens.count_tokens(PRIVATE, "three short words") == 3
    assert f"Bearer {TOKEN}" in server.seen
    server.seen.clear()
    cached = sorted(cache.rglob("*"))
    assert any(path.name == "config.json" for path in cached)
    yield SimpleNamespace(seen=server.seen, is_untouched=lambda: sorted(cache.rglob("*")) == cached)
    server.shutdown()
    server.server_close()
    _forget_fetches()


def scenario(*workloads):
    return json.dumps({"format_version": 1, "workloads": workloads}).encode()


def imported(page, name, content):
    return page.upload("Result files", name, content.encode(), run=False).press("Import")


def table(model, hardware="l40s"):
    header = "model,hardware,concurrency,input_tokens,output_tokens,tpot_ms"
    return f"{header}\n{model},{hardware},1,9,9,30"


def bench(model):
    load = {"completed": 100, "duration": 310, "max_concurrency": 1, "request_rate": "inf"}
    totals = {"total_input_tokens": 10_000, "total_output_tokens": 10_000}
    speeds = {"mean_ttft_ms": 130, "mean_tpot_ms": 30, "output_throughput": 32.26}
    return json.dumps({"backend": "vllm", "model_id": model, **load, **totals, **speeds})


def sample(visit, model):
    page = visit("Plan", PLAN | {"model": model})
    page.type("Sample prompt", "three short words", run=False)
    return page.press("Count its tokens")


ROUTES = {
    "Size": lambda visit, model: visit("Size", {"model": model}),
    "the Hub's page": lambda visit, model: visit("Size", {"model": f"https://hf.co/{model}"}),
    "Plan": lambda visit, model: visit("Plan", PLAN | {"model": model}),
    "Compare": lambda visit, model: visit("Compare", {"with_model": model}),
    "a sample prompt": sample,
    "a scenario's sample": lambda visit, model: visit("Plan", PLAN).upload(
        "Scenario", "s.json", scenario({"model": model, "rate": 1, "sample_text": "a b"})
    ),
    "a bill": lambda visit, model: visit("Plan", PLAN).upload(
        "Scenario",
        "s.json",
        scenario(*({"model": each, "rate": 1, "hardware": "l40s"} for each in (PUBLIC, model))),
    ),
    "a table of runs": lambda visit, model: imported(
        visit("Measure", OWN_RUNS), "r.csv", table(model)
    ),
    "a benchmark's file": lambda visit, model: imported(
        visit("Measure", OWN_RUNS).choose("Device", "l40s", run=False), "b.json", bench(model)
    ),
}


def is_refused(page):
    return any(words in page.words() for words in ("without a login", "does not identify it"))


@pytest.mark.parametrize("route", ROUTES)
def test_a_visitor_has_neither_the_operators_token_nor_the_operators_cache(app, hub, route):
    def visit(title, link):
        return app(title, link, trusted=False)

    refused = ROUTES[route](visit, PRIVATE)
    assert is_refused(refused)
    assert "has 3 tokens" not in refused.words()
    public = ROUTES[route](visit, PUBLIC)
    assert not is_refused(public)
    assert not public.errors
    assert set(hub.seen) == {None}
    assert hub.is_untouched()


def test_the_operator_keeps_the_token(app, hub):
    _forget_fetches()
    assert app("Size", {"model": PRIVATE}, trusted=False).errors
    assert f"{PRIVATE} on 1 × H100 SXM fits" in app("Size", {"model": PRIVATE}).answer
    assert f"Bearer {TOKEN}" in hub.seen


def test_the_operators_cache_is_no_fallback_when_offline(hub, monkeypatch):
    _forget_fetches()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load.load_config(PRIVATE) == CONFIG
    with anonymously():
        for read in (load.load_model, load.load_config, lambda m: tokens.count_tokens(m, "a")):
            with pytest.raises(InputError, match="without a login"):
                read(PRIVATE)


STORED = {"id": "zx-secret", "name": "Unreleased ZX", "memory_gb_nominal": 64}
STORED |= {"bandwidth_gb_s": 2000, "bf16_tflops": 400}


def llama_bench(device):
    result = json.loads(LLAMA_BENCH.read_text("utf-8"))[-1]
    return json.dumps([result | {"gpu_info": device}])


IMPORTS = {
    "a table": lambda page, device: imported(page, "r.csv", table(LLAMA, device)),
    "a benchmark's file": lambda page, device: imported(
        page.choose("Model that ran", LLAMA, run=False), "b.json", llama_bench(device)
    ),
}


@pytest.mark.parametrize("route", IMPORTS)
@pytest.mark.parametrize("asked", ["zx-secret", "Unreleased ZX", "zx-secre"])
def test_an_import_tells_a_visitor_nothing_of_a_stored_device(app, route, asked):
    def seen(trusted):
        return IMPORTS[route](app("Measure", OWN_RUNS, trusted=trusted), asked).words()

    before = seen(trusted=False)
    infercalc.hardware(add=[STORED])
    assert seen(trusted=False) == before
    if asked == STORED["id"]:
        assert "Against your 1" in seen(trusted=True)
