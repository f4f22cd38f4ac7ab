"""Made-up servers, whose metrics are written by the library that the real ones use."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
LENGTHS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)
SECONDS = (0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80)


class Metrics:
    def __init__(self, prefix, started=1_790_000_000, **labels):
        self.prefix, self.labels, self.made = prefix, labels, {}
        self.registry = CollectorRegistry()
        if started:
            Gauge("process_start_time_seconds", "", registry=self.registry).set(started)

    def _child(self, kind, name, labels, **more):
        labels = self.labels | labels
        if name not in self.made:
            full = f"{self.prefix}:{name}"
            self.made[name] = kind(full, "", list(labels), registry=self.registry, **more)
        return self.made[name].labels(**labels) if labels else self.made[name]

    def set(self, name, value, **labels):
        self._child(Gauge, name, labels).set(value)

    def add(self, name, value, **labels):
        self._child(Counter, name, labels).inc(value)

    def observe(self, name, value, times, **labels):
        buckets = SECONDS if name.endswith("seconds") else LENGTHS
        child = self._child(Histogram, name, labels, buckets=buckets)
        for _ in range(times):
            child.observe(value)

    def scrape(self):
        return generate_latest(self.registry)


class Vllm(Metrics):
    def __init__(self, old=False, model=MODEL, **more):
        super().__init__("vllm", model_name=model, engine="0", **more)
        self.old = old
        self.state()

    def state(self, running=10, waiting=0, usage=0.1, **labels):
        self.set("num_requests_running", running, **labels)
        self.set("num_requests_waiting", waiting, **labels)
        self.set("gpu_cache_usage_perc" if self.old else "kv_cache_usage_perc", usage, **labels)
        return self

    def serve(self, count, prompt=1000, answer=200, ttft=0.06, tpot=0.009, queue=0.001, **labels):
        """A fifth of each prompt is cached."""
        cache = "gpu_prefix_cache" if self.old else "prefix_cache"
        self.add("request_success", count, finished_reason="stop", **labels)
        self.add("prompt_tokens", count * prompt, **labels)
        self.add("generation_tokens", count * answer, **labels)
        self.add(f"{cache}_queries", count * prompt, **labels)
        self.add(f"{cache}_hits", count * prompt / 5, **labels)
        self.observe("request_prompt_tokens", prompt, count, **labels)
        self.observe("request_generation_tokens", answer, count, **labels)
        self.observe("time_to_first_token_seconds", ttft, count, **labels)
        self.observe("request_queue_time_seconds", queue, count, **labels)
        self.observe("e2e_request_latency_seconds", ttft + tpot * (answer - 1), count, **labels)
        name = "time_per_output_token_seconds"
        self.observe(name if self.old else f"request_{name}", tpot * (answer > 1), count, **labels)
        return self


@pytest.fixture
def metrics():
    return Metrics


@pytest.fixture
def vllm():
    return Vllm


class Page(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.asked.append((self.path, self.headers.get("Authorization")))
        status, headers, body = self.server.answer(self.path)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def site(monkeypatch):
    """`site(answer)` serves `answer(path)`: a status, headers and a body."""
    monkeypatch.delenv("INFERCALC_API_KEY", raising=False)
    servers = []

    def start(answer):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Page)
        server.answer, server.asked = answer, []
        server.place = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
