"""Two ways to drive the dashboard: in this process, and in Chromium against a real server."""

import csv
import html
import io
import logging
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect
from streamlit.components.v2.component_manager import BidiComponentManager
from streamlit.testing.v1 import AppTest

from infercalc.dashboard.visitor import Visitor

PATIENCE_S = 25
expect.set_options(timeout=PATIENCE_S * 1000)
# AppTest itself warns, on every run, that it has no server.
logging.getLogger("streamlit.runtime.scriptrunner_utils.script_run_context").disabled = True


@pytest.fixture(autouse=True)
def no_search_for_components(monkeypatch):
    """Each new AppTest would read every installed package's metadata. The pages use none."""
    monkeypatch.setattr(BidiComponentManager, "discover_and_register_components", Mock())


def _one_page(title):
    from infercalc.dashboard import frame

    frame.page(title)


class App:
    """One page, run without a browser. Every run is checked for an exception."""

    def __init__(self, title, link, guest):
        self.title = title
        self.test = AppTest.from_function(_one_page, args=(title,), default_timeout=PATIENCE_S)
        self.test.query_params.update(link)
        self.test.session_state["visitor"] = self.guest = guest
        self.run()

    def run(self):
        self.test.run()
        assert not self.test.exception, self.test.exception[0].stack_trace
        return self

    def open(self, title=None, link=None):
        """Another tab of this browser. With no arguments, that is a reload."""
        guest = Visitor(self.guest.trusted, self.guest.workspace)
        return App(title or self.title, self.scenario if link is None else link, guest)

    def unfold(self):
        """Open every fold, whose fields exist only while it is open."""
        for key in self.test.session_state["folds"]:
            self.test.session_state[key] = True
        return self.run()

    @property
    def fields(self):
        kinds = ("text_input", "text_area", "selectbox", "multiselect", "segmented_control")
        return [each for kind in kinds for each in getattr(self.test, kind)]

    def field(self, label):
        if all(each.label != label for each in self.fields):
            self.unfold()
        return self._one(self.fields, label)

    def _one(self, widgets, label):
        [widget] = [each for each in widgets if each.label == label]
        return widget

    def type(self, label, value, run=True):
        if all(each.label != label for each in self.fields):
            self.unfold()
        self._one([*self.test.text_input, *self.test.text_area], label).set_value(value)
        return self.run() if run else self

    def choose(self, label, value, run=True):
        self.field(label).set_value(value)
        return self.run() if run else self

    def press(self, label, place=0):
        [each for each in self.test.button if each.label.startswith(label)][place].click()
        return self.run()

    def upload(self, label, name, content, run=True):
        self._one(self.test.file_uploader, label).set_value((name, content, "text/plain"))
        return self.run() if run else self

    @property
    def markup(self):
        return [each.proto.body for each in self.test.get("html")]

    def words(self, containing=""):
        found = (
            body
            for body in self.markup
            if containing in body and not re.search("<style>|<script>", body)
        )
        return html.unescape(re.sub(r" ?<[^>]+>", " ", " ".join(found)))

    @property
    def answer(self):
        return self.words("ic-answer")

    @property
    def errors(self):
        return self.words('role="alert"')

    @property
    def command(self):
        return self.test.code[-1].value

    @property
    def scenario(self):
        return dict(self.guest.values)

    @property
    def told(self):
        return " ".join(message.words for message in self.guest.messages)

    def table(self, column):
        return next(each.value for each in self.test.dataframe if column in each.value)


@pytest.fixture
def app():
    def start(title, link=None, *, trusted=True):
        return App(title, link or {}, Visitor(trusted))

    return start


@contextmanager
def _serving(folder, arguments, port_flag="--port"):
    """A server with a data folder of its own, started from another folder than the checkout."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    root = Path(__file__).resolve().parents[3]
    packages = os.pathsep.join(str(root / name) for name in ("", "calc", "hardware", "measure"))
    environment = os.environ | {"INFERCALC_HOME": str(folder / "home"), "PYTHONPATH": packages}
    environment.pop("INFERCALC_TRUST_VISITORS", None)
    log, url = folder / f"{port}.log", f"http://127.0.0.1:{port}"
    with log.open("w") as output:
        command = [sys.executable, "-m", *arguments, port_flag, str(port)]
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + PATIENCE_S
        while not _answers(url):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield SimpleNamespace(url=url, home=folder / "home", pid=process.pid, port=port)
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in log.read_text(), log.read_text()


def _answers(url):
    try:
        return httpx.get(f"{url}/_stcore/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture(scope="session")
def serving():
    return _serving


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with _serving(tmp_path_factory.mktemp("server"), ["infercalc", "dashboard"]) as started:
        yield started


class Tab:
    """A visitor's browser, with the few things that a visitor does."""

    def __init__(self, page):
        self.page = page
        self.answer = page.locator(".ic-answer")
        self.main = page.get_by_test_id("stMain")

    def settle(self):
        expect(self.page.get_by_test_id("stApp")).to_have_attribute(
            "data-test-script-state", "notRunning"
        )

    def go(self, title):
        self.page.get_by_test_id("stTopNavLink").filter(has_text=title).first.click()

    def type(self, label, value):
        field = self.page.get_by_role("textbox", name=label, exact=True)
        field.fill(value)
        field.press("Enter")

    def selectbox(self, label):
        return self.page.get_by_role("combobox", name=re.compile(f"(^|\\. ){label}$"))

    def tick(self, row):
        """The first table is a canvas, whose header and rows are equally high."""
        self.settle()
        grid = self.page.get_by_test_id("stDataFrame").first
        expect(grid.locator("tbody tr").first).to_be_attached()
        height = grid.bounding_box()["height"] / (grid.locator("tbody tr").count() + 1)
        grid.click(position={"x": 15, "y": height * (row + 1.5)}, delay=50)

    def choose(self, label, option):
        self.settle()
        field = self.selectbox(label)
        field.click()
        field.fill(option)
        self.page.get_by_role("option", name=option, exact=True).click()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def card(self, label):
        return self.page.locator(".ic-card").filter(has=self.page.get_by_text(label, exact=True))

    def import_file(self, name, content):
        self.page.get_by_role("tab", name="Import files").click()
        self.settle()
        with self.page.expect_response(lambda response: "upload_file" in response.url):
            file = {"name": name, "mimeType": "text/plain", "buffer": content}
            self.page.locator(".st-key-fields-import input[type=file]").set_input_files(file)
        expect(self.page.locator(".st-key-fields-import")).to_contain_text(name)
        self.press("Import")

    def upload(self, key, name, content):
        self.settle()
        file = {"name": name, "mimeType": "text/plain", "buffer": content}
        self.page.locator(f".st-key-upload-{key} input").set_input_files(file)

    def download(self, name):
        self.settle()
        with self.page.expect_download() as started:
            self.page.locator(f".st-key-download-{name.replace('.', '-')} button:visible").click()
        return Path(started.value.path()).read_bytes()

    def rows(self, name):
        return list(csv.DictReader(io.StringIO(self.download(name).decode("utf-8-sig"))))


@pytest.fixture
def visit(browser):
    """Open a page as a new visitor. No request may leave the dashboard's own server."""
    contexts, strays = [], []

    def open_tab(server, path="", link=None):
        size = {"width": 1440, "height": 1000}
        contexts.append(browser.new_context(viewport=size, reduced_motion="reduce"))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_S * 1000)
        own = (server.url, "data:", "blob:")
        page.on("request", lambda sent: sent.url.startswith(own) or strays.append(sent.url))
        page.goto(f"{server.url}/{path}?{urlencode(link or {})}")
        return Tab(page)

    yield open_tab
    for context in contexts:
        context.close()
    assert not strays


@pytest.fixture
def slow_runs():
    """Measurements of a server that is far slower than an H100 should be."""
    header = "model,hardware,engine,concurrency,input_tokens,output_tokens,ttft_ms,tpot_ms"
    points = ((1, 60, 13), (8, 170, 15.5), (32, 330, 23), (64, 480, 33))
    lines = [
        f"meta-llama/Llama-3.1-8B-Instruct,h100-sxm,vllm,{users},1024,256,{ttft},{tpot}"
        for users, ttft, tpot in points
    ]
    return "\n".join([header, *lines]).encode()
