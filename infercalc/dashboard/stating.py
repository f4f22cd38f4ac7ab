"""Saying what ran: the fields that an import and an audit share, read with the visitor's rights."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import streamlit as st

from infercalc.dashboard import inputs, labels, uploads
from infercalc.dashboard.visitor import visitor
from infercalc.dashboard.workspace import Upload, is_reference
from infercalc_calc.engines import engines
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.model.presets import preset_ids
from infercalc_intake.values import validated
from infercalc_measure.stated import Stated, lasting_name

File = tuple[str, bytes]

MAIN = ("model", "hardware", "tp", "weight_dtype")
MORE = ("engine", "engine_version", "kv_dtype", "pp", "ep", "dp", "draft_tokens", "accept_length")
_FIELDS_A_ROW = 4


def fields(form: str, names: Sequence[str], titles: Mapping[str, str] = labels.WHAT_RAN) -> None:
    """Four to a row. All start empty."""
    for place, name in enumerate(names):
        if place % _FIELDS_A_ROW == 0:
            columns = st.columns(_FIELDS_A_ROW)
        with columns[place % _FIELDS_A_ROW]:
            _field(f"{form}-{name}", name, titles[name])


def _field(key: str, name: str, label: str) -> None:
    if (options := _options(name)) is None:
        st.text_input(label, key=key)
        return
    st.selectbox(
        label,
        options,
        index=None,
        format_func=lambda each: options.get(each, each),
        key=key,
        placeholder="Choose" if name == "hardware" else "As the file says",
        accept_new_options=name == "model",
    )


def _options(name: str) -> Mapping[str, str] | None:
    if name == "model":
        return {each.reference: each.name for each in _configs()} | {id: id for id in preset_ids()}
    if name == "engine":
        return {name: engine.title for name, engine in engines().items()}
    return labels.known_devices() if name == "hardware" else None


def _configs() -> list[Upload]:
    """The uploaded models that a run can name. A stored run needs a copy of the config."""
    guest = visitor()
    return [each for each in guest.workspace.of_kind("model") if each.config or not guest.trusted]


def submit(label: str, doing: str, action: Callable[[], object]) -> None:
    """A form's button, with a spinner under it for as long as its action takes."""
    if st.form_submit_button(label, type="primary"):
        with st.spinner(doing, show_time=True):
            inputs.guarded(action)()
        st.rerun()


def typed(form: str, names: Iterable[str]) -> dict[str, str]:
    """The fields that were filled in."""
    values = {name: (st.session_state[f"{form}-{name}"] or "").strip() for name in names}
    return {name: value for name, value in values.items() if value}


def files(key: str) -> list[File]:
    return [(file.name, file.getvalue()) for file in st.session_state[key] or ()]


def checked(context: Context, given: Mapping[str, Any]) -> dict[str, Any]:
    """`Stated.checked()`, which would look in the server's own catalog and write to its disk."""
    stated = Stated.among(given)
    model, device = stated.pop("model", None), stated.pop("hardware", None)
    setup = validated(Stated, stated).checked()
    if model:
        setup["model"] = _model_name(model)
    if device:
        setup["hardware"] = context.catalog.find(device).id
    return setup


def _model_name(spec: str) -> str:
    """One by which the run can be predicted for as long as it is kept."""
    model, guest = uploads.find_model(spec), visitor()
    if not guest.trusted:
        return spec if is_reference(spec) else model.name
    if not (upload := guest.workspace.find("model", spec)):
        return lasting_name(spec)
    with TemporaryDirectory() as folder:
        copy = Path(folder, "uploaded", Path(upload.name).stem + ".json")
        copy.parent.mkdir()
        copy.write_bytes(upload.config)
        return lasting_name(str(copy))
