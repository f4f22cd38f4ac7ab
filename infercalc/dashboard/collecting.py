"""How measurements get in: a decode run on this machine, and other tools' result files."""

import threading
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import streamlit as st

from calc.engines import engines
from calc.model.load import load_model
from calc.model.presets import preset_ids
from calc.prepared import Context
from infercalc.api.measure import measure
from infercalc.dashboard import inputs, replica, state, text
from infercalc.dashboard.visitor import visitor
from infercalc.verdict import plural
from intake.errors import InputError
from intake.values import validated
from measure import store
from measure.importers.complete import StatedLoad, import_file
from measure.measurement import Measurement
from measure.stated import Stated, lasting_name

PREFIX = "measure."
MAX_SESSION_ROWS = 20_000
_SWEEP = {
    "model": ("Model to run", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "concurrency": ("Batch sizes", "1,4"),
    "input_tokens": ("Prompt lengths", "128"),
    "output_tokens": ("Tokens to generate", "32"),
}
_CHOICES = {
    "weight_dtype": ("Precision", ("bf16", "fp16", "fp32"), "The fastest here"),
    "graphs": ("Path", {"true": "Compiled, with graphs"}, "Eager"),
    "random_weights": ("Weights", {"true": "Random: no download"}, "Real"),
}
NAMES = tuple(PREFIX + name for name in (*_SWEEP, *_CHOICES))
_STATED = {
    "tp": "Tensor parallelism",
    "weight_dtype": "Weight format",
    "engine_version": "Engine version",
    "concurrency": "Users",
    "rate": "Requests/s",
}
_DEVICE = threading.Lock()  # two runs at once would slow each other


def own_measurements() -> tuple[list[Measurement], list[str]]:
    """The store's, and what is wrong with it; for a visitor from elsewhere, their uploads."""
    guest = visitor()
    return store.load() if guest.trusted else (list(guest.measurements.values()), [])


def forget(ids: list[str]) -> None:
    guest = visitor()
    if guest.trusted:
        store.delete(ids)
    guest.measurements = {id: each for id, each in guest.measurements.items() if id not in ids}


def run_form() -> None:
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
    inputs.entry(
        f"{PREFIX}model", *_SWEEP["model"], "A Hugging Face id, a folder or a config.json."
    )
    with st.container(key="fields-run"):
        inputs.side_by_side(*((PREFIX + name, *_SWEEP[name], "") for name in list(_SWEEP)[1:]))
        for column, (name, choice) in zip(
            st.columns(3, gap="xsmall"), _CHOICES.items(), strict=True
        ):
            with column:
                inputs.choice(PREFIX + name, *choice, meaning="")
    given = {name: usual for name, (_, usual) in _SWEEP.items()}
    given |= state.pick((*_SWEEP, *_CHOICES), PREFIX)
    if inputs.button("Start measuring", type="primary"):
        with text.reporting():
            _run(given)
    text.code(text.shell_line(["measure"], given))


def _run(given: dict[str, Any]) -> None:
    if not _DEVICE.acquire(blocking=False):
        raise InputError("Another measurement is running on this machine. Wait for it to end.")
    try:
        bar, words = st.progress(0.0), st.empty()

        def progress(done: float, total: int, step: str) -> None:
            bar.progress(min(done / total, 1.0))
            with words:
                text.note(
                    f"Now: {step}. Changing an input stops the run; finished points are kept."
                )

        progress(0, 1, "loading torch")
        rows = measure(**given, progress=progress)
    finally:
        _DEVICE.release()
    failures = [row["error"] for row in rows if not row["id"]]
    _report(f"Measured {plural(len(rows) - len(failures), 'point')}.", failures)


def import_form(context: Context) -> None:
    text.note(
        "Results of vLLM, SGLang, GuideLLM, AIPerf or llama-bench, or a CSV of runs. Fill in only "
        "what the files do not say."
    )
    unsaid: dict[str, Any] = {"index": None, "placeholder": "As the file says"}
    devices = replica.device_titles(context)
    with st.form("import", border=False), st.container(key="fields-import"):
        files = st.file_uploader("Result files", accept_multiple_files=True, key="import-files")
        model, device, engine = st.columns(3)
        stated = {
            "model": model.selectbox(
                "Model that ran", preset_ids(), accept_new_options=True, **unsaid
            ),
            "hardware": device.selectbox(
                "Device", devices, format_func=devices.__getitem__, **unsaid
            ),
            "engine": engine.selectbox("Engine that served", list(engines()), **unsaid),
        }
        for column, (name, label) in zip(st.columns(len(_STATED)), _STATED.items(), strict=True):
            stated[name] = column.text_input(label).strip()
        submitted = st.form_submit_button("Import", on_click=state.touch, type="primary")
    if submitted:
        with text.reporting():
            named = [(file.name, file.getvalue()) for file in files]
            _import(context, named, {name: value for name, value in stated.items() if value})


def _import(context: Context, files: list[tuple[str, bytes]], stated: dict[str, Any]) -> None:
    if not files:
        raise InputError("Choose at least one file.")
    load = validated(StatedLoad, {name: stated.pop(name, None) for name in StatedLoad.model_fields})
    setup = _checked(context, stated)
    results = [
        each for name, data in files for each in import_file(data, name, setup, load.fields())
    ]
    found = [each for each in results if isinstance(each, Measurement)]
    added = len(store.save(found)) if visitor().trusted else _keep_in_session(found)
    known = f" {len(found) - added:,} were here already." * (added < len(found))
    failures = [each["error"] for each in results if not isinstance(each, Measurement)]
    _report(f"Added {plural(added, 'measurement')}.{known}", failures)


def _checked(context: Context, stated: Mapping[str, Any]) -> dict[str, Any]:
    """The model and the device are looked up with the visitor's rights, and not the server's."""
    others = {name: value for name, value in stated.items() if name not in ("model", "hardware")}
    setup = validated(Stated, others).checked()
    if model := stated.get("model"):
        trusted = visitor().trusted
        setup["model"] = lasting_name(model) if trusted else load_model(model, local=False).name
    if device := stated.get("hardware"):
        setup["hardware"] = context.catalog.find(device).id
    return setup


def _keep_in_session(found: list[Measurement]) -> int:
    guest = visitor()
    kept = guest.measurements | {each.id: each for each in found}
    if len(kept) > MAX_SESSION_ROWS:
        raise InputError(f"A session holds at most {MAX_SESSION_ROWS:,} measurements.")
    added, guest.measurements = len(kept) - len(guest.measurements), kept
    return added


def _report(success: str, failures: list[str]) -> None:
    """Say what happened, on a page drawn afresh with the new measurements."""
    visitor().tell(success)
    if failures:
        visitor().tell(" ".join(failures[:5]), "warning")
    state.touch()
    st.rerun()
