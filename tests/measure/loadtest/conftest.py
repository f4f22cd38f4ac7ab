import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from infercalc_hardware.catalog import save_additions

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
INSTANT = {"id": "instant", "memory_gb_nominal": 24, "bandwidth_gb_s": 1e6, "bf16_tflops": 1e6}
"""The mock answers at once, as only such a device could."""


class Handler(BaseHTTPRequestHandler):
    """Counts two tokens a word and five for a template, and sends two tokens a chunk."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.keys.append(self.headers.get("Authorization"))
        entry = {"root": MODEL, "owned_by": self.server.owner}
        listing = {"data": [{"id": name, **entry} for name in self.server.models]}
        page = ({"/v1/models": listing} | self.server.pages).get(self.path)
        self.reply(200 if page else 404, page)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.strict and (self.path != "/v1/chat/completions" or "ignore_eos" in body):
            return self.reply(400 if "chat" in self.path else 404, {"message": "not here"})
        if self.server.rejected & body.keys():
            return self.reply(400, {"message": "extra inputs are not permitted"})
        with self.server.lock:
            self.server.bodies.append(body)
            script = self.server.script
            act = script.pop(0) if script and len(self.server.bodies) > 2 else "answer"
        if act == "reject":
            return self.reply(429, {"error": {"message": f"slow, {self.headers['Authorization']}"}})
        if act == "gather":
            self.server.barrier.wait(10)
        if act == "buffer":
            time.sleep(0.05)
        return self.stream(body, act)

    def stream(self, body, act):
        self.reply(200)
        self.event({"choices": [{"delta": {"role": "assistant", "content": ""}}]})
        for _ in range(body["max_tokens"] // 2):
            self.event({"choices": [{"delta": {"content": "a b"}}]})
        if act == "stall":
            self.server.closing.wait(20)
        elif act == "fail":
            self.event({"error": {"message": "engine died"}})
        elif act != "cut":
            words = len((body.get("prompt") or body["messages"][0]["content"]).split())
            usage = {"prompt_tokens": 2 * words + 5, "completion_tokens": body["max_tokens"]}
            self.event({"choices": [{"delta": {}, "finish_reason": "length"}]})
            self.event({"choices": [], "usage": usage})
            self.wfile.write(b"data: [DONE]\n\n")

    def reply(self, status, body=None):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def event(self, content):
        self.wfile.write(f"data: {json.dumps(content)}\n\n".encode())


class Mock(ThreadingHTTPServer):
    """`script` says what to do with each request after the two of the warm-up."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models, self.strict = ["prod"], False
        self.owner, self.pages, self.rejected = None, {}, set()
        self.script, self.bodies, self.keys = [], [], []
        self.lock, self.closing = threading.Lock(), threading.Event()


@pytest.fixture(autouse=True)
def instant_device(home):
    save_additions([INSTANT])


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.delenv("INFERCALC_API_KEY", raising=False)
    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
