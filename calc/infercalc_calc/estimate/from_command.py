"""From an engine's command, and the inputs given beside it, to the inputs of a replica."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import PurePosixPath
from typing import Any

from infercalc_calc.engines import find_engine
from infercalc_calc.engines.command import Command, read_command
from infercalc_calc.engines.shell import unset_variable
from infercalc_calc.inputs.shared import DEFAULT_INPUT_TOKENS
from infercalc_calc.model import presets
from infercalc_calc.model.load import Origin, locate
from infercalc_calc.model.model import Model
from infercalc_calc.model.precision import WEIGHT_DTYPES, WIDE, dtype_name
from infercalc_intake.errors import InputError

_PLACEHOLDER = re.compile(r"(\w+)_CHECKPOINT(\.gguf)?")
_GGUF_NAME = re.compile(
    r"(?i)(?P<name>.*?)(-GGUF)?([-._:](UD-)?(?P<format>i?q\d\w*|b?f16|f32|mxfp4)(_MOE)?)?"
    r"(-\d{5}-of-\d{5})?(\.gguf)?"
)
HUB_GGUF_FORMAT = "q4_k_m"  # what llama.cpp downloads from a repository unless told otherwise


def with_command(
    line: str | None,
    beside: Mapping[str, Any],
    accepted: Collection[str],
    find_model: Callable[[str], Model],
    *,
    checks_context: bool = False,
) -> tuple[dict[str, Any], list[str]]:
    """The inputs, and warnings of what is left out. Those `beside` the command win.

    `accepted` names the inputs that the caller takes. With `checks_context`, a command that has no
    limit of length gets the one that its engine would take.
    """
    given = {name: value for name, value in beside.items() if value is not None}
    if line is None:
        return given, []
    command = read_command(line)
    for name, variable in command.unset.items():
        if name not in given:
            raise InputError(f"command: it does not set {variable}. Write its value in its place.")
    named, warnings = _model(command, given)
    read = named | command.inputs
    model = find_model(str((read | given)["model"]))
    if command.width and "weight_dtype" not in read and model.precision.name in WIDE:
        read["weight_dtype"] = command.width
    if command.device_layers is not None and command.device_layers < model.architecture.layers:
        warnings.append("The command leaves layers on the CPU. The result is for none there.")
    if checks_context and _takes_whole_context(command, read, given):
        read["max_model_len"] = model.max_context
        read["input_tokens"] = min(DEFAULT_INPUT_TOKENS, (model.max_context or 10**9) // 2)
    _follow(read, given, command)
    if unused := [name for name, v in read.items() if name not in accepted and v not in (1, None)]:
        warnings.append(f"These settings of the command are not used here: {', '.join(unused)}.")
    kept = {name: value for name, value in read.items() if name in accepted and value is not None}
    return kept | given, [*warnings, *command.warnings]


def _takes_whole_context(
    command: Command, read: Mapping[str, Any], given: Mapping[str, Any]
) -> bool:
    """With no limit in its command, such an engine starts only if the model's context fits."""
    return command.engine.needs_whole_context and "max_model_len" not in {*read, *given}


def _follow(read: dict[str, Any], given: Mapping[str, Any], command: Command) -> None:
    """Drop or adjust what the inputs beside the command have made untrue."""
    engine = given.get("engine", command.engine.name)
    if not isinstance(engine, str) or "," in engine or find_engine(engine) is not command.engine:
        read.pop("engine_version", None)
    ranks = [given.get(name, read.get(name, 1)) for name in ("tp", "dp")]
    spans_all = str(read.get("ep")) == str(read.get("tp", 1) * read.get("dp", 1))
    if spans_all and all(str(each).isdecimal() for each in ranks):
        read["ep"] = int(ranks[0]) * int(ranks[1])


def _model(command: Command, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The checkpoint if it is at hand. Otherwise its name may tell the model and the format."""
    named = command.checkpoint or ""
    if placeholder := _PLACEHOLDER.fullmatch(named):
        found = {"model": command.served_name, "weight_dtype": placeholder[1].casefold()}
    elif not named or unset_variable(named):
        found = {}
    elif command.engine.checkpoint_suffix and not _is_at_hand(named, Origin.GGUF):
        found = _from_gguf_name(named)
    else:
        return {"model": named} if _is_at_hand(named) else _need_model({}, given), []
    found = _need_model(found, given)
    if "model" in given or placeholder:
        return found, []
    return found, [f"The GGUF file is not here, and is taken to be {found['model']}."]


def _need_model(found: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    if not (found.get("model") or "model" in given):
        raise InputError(
            "model: the command names no model that can be read here. Give model too: its Hub id, "
            "or the path of its config or GGUF file."
        )
    return found


def _is_at_hand(name: str, *origins: Origin) -> bool:
    try:
        return locate(name).origin in (origins or Origin)
    except InputError:
        return False


def _from_gguf_name(text: str) -> dict[str, Any]:
    """`Qwen3-8B-Q4_K_M.gguf`, or a repository such as `unsloth/Qwen3-8B-GGUF:Q8_0`."""
    parts = _GGUF_NAME.fullmatch(PurePosixPath(text).name[:200].strip())
    if not parts:
        return {}
    names = (parts["name"], parts["name"].partition("_")[2])  # some prefix the owner
    ids = [
        each for each in presets.preset_ids() if any(presets.names_whole(n, each) for n in names)
    ]
    found: dict[str, Any] = {"model": ids[0]} if ids else {}
    if parts["format"]:
        name = dtype_name(parts["format"]).removesuffix("_moe")
        nearest = re.sub("_xl$", "_m", name)
        return found | {"weight_dtype": nearest if nearest in WEIGHT_DTYPES else name}
    return found | {"weight_dtype": HUB_GGUF_FORMAT} if not text.endswith(".gguf") else {}
