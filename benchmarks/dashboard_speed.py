"""How long the dashboard takes to redraw after an input changes, in Chromium.

    python benchmarks/dashboard_speed.py

The time runs from the Enter key until the script has finished and the browser has painted the
whole page, with new data in its figures. The server has seen none of the values before.
"""

import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

CHANGES, WARM_UP = 20, 2
CASES = {
    # page: (link, the input that changes, its first value, the target in seconds)
    "Size": ("", "Input tokens", 1100, 0.5),
    "Plan": (
        "plan?model=meta-llama/Llama-3.1-70B-Instruct&weight_dtype=fp8",
        "Input tokens",
        2000,
        2,
    ),
}

_WATCH = """() => {
  const figure = () => JSON.stringify(
    [...document.querySelectorAll('.js-plotly-plot')].map(plot => plot.data));
  const idle = () => document.querySelector('[data-test-script-state=notRunning]');
  const command = () => [...document.querySelectorAll('code')].at(-1)?.textContent;
  const asked = command(), before = figure();
  window.redrawn = new Promise(done => document.addEventListener('keydown', () => {
    const start = performance.now();
    const check = () => idle() && command() !== asked && figure() !== before
      ? requestAnimationFrame(() => done(performance.now() - start))
      : requestAnimationFrame(check);
    check();
  }, {once: true, capture: true}));
}"""


@contextmanager
def dashboard() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "infercalc", "dashboard", "--port", str(port)]
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"INFERCALC_HOME": home}
        server = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        try:
            while not _listening(port):
                if server.poll() is not None:
                    sys.exit("The dashboard did not start.")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
            server.wait()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def redraw_seconds(page: Page, label: str, value: int) -> float:
    field = page.get_by_role("textbox", name=label, exact=True)
    field.fill(str(value))
    page.evaluate(_WATCH)
    field.press("Enter")
    return float(page.evaluate("window.redrawn")) / 1e3


def main() -> None:
    missed = False
    with dashboard() as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (link, label, first, target) in CASES.items():
            page = browser.new_page(viewport={"width": 1440, "height": 1000})
            page.goto(f"{url}/{link}")
            page.get_by_text("The same from the command line").wait_for(timeout=120_000)
            page.locator(".js-plotly-plot").first.wait_for(timeout=120_000)
            values = range(first, first + 50 * (WARM_UP + CHANGES), 50)
            times = [redraw_seconds(page, label, value) for value in values][WARM_UP:]
            median = statistics.median(times)
            print(f"{name}: median {median:.2f} s, slowest {max(times):.2f} s, target {target} s")
            missed |= median > target
            page.close()
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
