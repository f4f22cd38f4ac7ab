"""A decode run on this machine. It has a thread of its own, so no click or reload ends it."""

import threading
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import streamlit as st

from infercalc.api.measure import measure
from infercalc.dashboard import inputs, labels, state, text
from infercalc.dashboard.visitor import visitor
from infercalc.words.estimate import plural
from infercalc_intake.errors import InputError
from infercalc_measure.decode.settings import Sweep

PREFIX = "measure."
_USUAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SWEEP = ("model", "concurrency", "input_tokens", "output_tokens")
_CHOICES = {
    "weight_dtype": (("bf16", "fp16", "fp32"), "The fastest here"),
    "graphs": ({"true": "Yes, with graphs"}, "No, eager"),
    "random_weights": ({"true": "Yes: no download"}, "No, real"),
}
NAMES = tuple(PREFIX + name for name in (*_SWEEP, *_CHOICES))
_REFRESH_S = 1.0


class _Stopped(BaseException):
    """Like an interrupt, it must pass the handlers that turn an error into a failed point."""


class Run(threading.Thread):
    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(daemon=True)
        self.given = dict(given)
        self.share_done, self.step = 0.0, "loading torch"
        self.stopping = threading.Event()
        self.outcome: list[tuple[str, text.Tone]] = []

    def run(self) -> None:
        try:
            rows = measure(**self.given, progress=self._progress)
        except _Stopped:
            self.outcome = [("Stopped. The points that were finished are kept.", "info")]
        except InputError as error:
            self.outcome = [(str(error), "bad")]
        except Exception as error:  # from torch or a driver; a thread has no caller to tell
            self.outcome = [(f"The run failed: {type(error).__name__}: {error}", "bad")]
        else:
            failures = [row["error"] for row in rows if not row["id"]]
            self.outcome = [(f"Measured {plural(len(rows) - len(failures), 'point')}.", "good")]
            self.outcome += [(failure, "bad") for failure in failures[:5]]

    def _progress(self, done: float, total: int, step: str) -> None:
        if self.stopping.is_set() and done < total:
            raise _Stopped
        self.share_done, self.step = min(done / total, 1.0), step


class Machine:
    """It takes one run at a time, since two would slow each other."""

    def __init__(self) -> None:
        self.last: Run | None = None
        self._lock = threading.Lock()

    def start(self, given: Mapping[str, Any]) -> None:
        with self._lock:
            if not (self.last and self.last.is_alive()):
                self.last = Run(given)
                self.last.start()
            elif self.last.given != given:
                raise InputError("Another measurement is running. Wait for it to end, or stop it.")


MACHINE = Machine()


def running() -> Run | None:
    run = MACHINE.last
    return run if run and run.is_alive() and visitor().trusted else None


def form(run: Run | None) -> None:
    """`run` is what was `running()` before the page read the store, so that no point is missed."""
    if not visitor().trusted:
        text.notice(
            "This dashboard is shared, so it starts no measurements. Import results instead."
        )
        return
    if not (find_spec("torch") and find_spec("transformers")):
        text.notice("Measuring needs torch and transformers. Install them, and start again:")
        text.code('pip install "infercalc[measure]"')
        return
    text.note("Times real prefill and decode steps with transformers, on the GPU if there is one.")
    inputs.entry(f"{PREFIX}model", _USUAL_MODEL)
    with st.container(key="fields-run"):
        for column, name in zip(st.columns(3, gap="xsmall"), _SWEEP[1:], strict=True):
            with column:
                inputs.entry(PREFIX + name)
        for column, name in zip(st.columns(3, gap="xsmall"), _CHOICES, strict=True):
            with column:
                inputs.choice(PREFIX + name, *_CHOICES[name])
    with st.container(horizontal=True):
        start = {"type": "primary", "disabled": run is not None}
        inputs.button("Start measuring", lambda: MACHINE.start(_given()), **start)
        if run:
            inputs.button("Stop", run.stopping.set)
    with st.container():
        if run:
            _watch(run)
        elif MACHINE.last:
            for words, tone in MACHINE.last.outcome:
                text.notice(labels.in_page_words(words, labels.declared_labels(Sweep)), tone)
    text.code(text.shell_line(["measure"], _given()))


def _given() -> dict[str, str]:
    return {"model": _USUAL_MODEL} | state.pick((*_SWEEP, *_CHOICES), PREFIX)


@st.fragment(run_every=_REFRESH_S)
def _watch(run: Run) -> None:
    if not run.is_alive():
        st.rerun()
    st.progress(run.share_done)
    step = "stopping after this point" if run.stopping.is_set() else run.step
    text.note(f"Measuring {run.given['model']}: {step}.")
