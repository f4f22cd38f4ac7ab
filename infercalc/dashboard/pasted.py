"""An engine's own command line, pasted in place of typing its settings.

Only the checked settings join the state. The text, which may hold a key, is dropped at once.
"""

import re
from typing import Any

import streamlit as st

from infercalc.api.estimate import read_inputs
from infercalc.dashboard import inputs, state, uploads
from infercalc.dashboard.visitor import visitor
from infercalc_calc.inputs.estimate import EstimateInputs, ReplicaInputs
from infercalc_calc.inputs.shared import Pricing
from infercalc_calc.model.sources.hub import hub_id
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated

_NOT_IN_A_COMMAND = ("hardware", "provider", *Pricing.model_fields, "images", "image_size")
_SETTINGS = tuple(name for name in ReplicaInputs.model_fields if name not in _NOT_IN_A_COMMAND)
_COMMAND_LIKE = re.compile(r"\s--\w|\bserver?\s|launch_server")
_MEANING = (
    "A line of vllm serve, sglang serve, trtllm-serve or llama-server, also within docker run. It "
    "is never run, and a key in it is not kept."
)


def field() -> None:
    key = inputs.bound("command", "", take)
    st.text_area("Command", key=key, placeholder="vllm serve ...", help=_MEANING)
    st.button("Read it")  # leaving the field is what sends it


def is_command(words: str) -> bool:
    return _COMMAND_LIKE.search(words) is not None


def take(line: str) -> None:
    """The command's settings replace the replica's. The device, the load and the price stay."""
    if not line.strip():
        return
    read, warnings = _read(line)
    state.update_undoably(
        dict.fromkeys(_SETTINGS) | read, "The fields now hold the command's settings."
    )
    if warnings:
        visitor().tell(" ".join(warnings), "warning")


def _read(line: str) -> tuple[dict[str, Any], list[str]]:
    context, model = uploads.context(), state.scenario()["model"]
    lengths = state.pick(("input_tokens", "output_tokens"))
    try:
        read, warnings = read_inputs(context, lengths, line)
    except InputError as error:
        if not str(error).startswith("model: "):
            raise
        read, warnings = read_inputs(context, lengths | {"model": model}, line)
        warnings.insert(
            0,
            "The command's model cannot be read here, so its settings apply to the model that was "
            "chosen. If that is another one, choose or upload the right one and paste again.",
        )
    validated(EstimateInputs, read | state.pick(["hardware"]))
    for name in read.keys() & {"model", "draft_model"}:  # a link to the Hub may carry a token
        read[name] = hub_id(str(read[name])) or read[name]
    fields = EstimateInputs.model_fields
    return {name: v for name, v in read.items() if v != fields[name].default}, warnings
