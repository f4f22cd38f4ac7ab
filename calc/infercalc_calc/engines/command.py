"""An engine's own command line, read for the model and its settings.

It is never run. Only the values of flags in the engine's table are kept, so a key in it goes
no further than this module.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from infercalc_calc.engines import engines, shell
from infercalc_calc.engines.engine import Engine
from infercalc_calc.engines.options import Option, Reading, Values, spelling
from infercalc_calc.model.precision import KV_DTYPES, WEIGHT_DTYPES, dtype_name
from infercalc_intake.errors import InputError

_HARMLESS = (
    "--host= --port= --api-key= --hf-token= --seed= --download-dir= --trust-remote-code "
    "--chat-template= --tool-call-parser= --reasoning-parser= --ssl-keyfile= --ssl-certfile= "
    "--nnodes= --node-rank= --extra-llm-api-options= --config="
)
_OPTION_FILES = ("--extra-llm-api-options", "--config")
_NAMING_FLAGS = ("--name", "--entrypoint", "--hostname", "--alias", "-a", "--served-model-name")
_FLAG = re.compile(r"--[a-z][\w.-]{0,80}|-[A-Za-z][A-Za-z-]{0,6}\d?(\.[\w.]{1,60})?", re.ASCII)
_QUIET_VARIABLES = re.compile("LOG|HOST|PORT|CACHE_ROOT|USAGE|TIMEOUT")
_FORMATS = {"fp8_per_tensor": "fp8", "modelopt_fp4": "nvfp4", "int8_per_token_head": "int8"}
_AS_IN_CHECKPOINT = ("auto", "none", "modelopt", "compressed_tensors", "gguf", "moe_wna16", "quark")


@dataclass(frozen=True)
class Command:
    engine: Engine
    inputs: Values  # under the names of `estimate`'s, not yet checked
    checkpoint: str | None  # as it is named there, with a container's path mapped to the host's
    served_name: str | None
    width: str | None  # of the activations, where it is stated
    device_layers: int | None  # where it bounds the layers that leave the CPU
    unset: dict[str, str]  # by input, the variable whose value the command does not give
    warnings: tuple[str, ...]


class _Start(NamedTuple):
    engine: Engine
    before: list[str]  # variables, and a container's flags and image
    arguments: list[str]
    variables: dict[str, str]


def read_command(line: str) -> Command:
    """`vllm serve`, `sglang serve`, `trtllm-serve` or `llama-server`, or a container of one."""
    start = _find_start(line) if isinstance(line, str) else None
    if not start:
        known = ", ".join(
            each.program.split(" -")[0] for each in engines().values() if each.program
        )
        raise InputError(f"command: it starts no server that is known. Give a line of: {known}.")
    engine, reading = start.engine, _read(start)
    checkpoint, served = reading.take("model"), reading.take("served")
    unset = {key: name for key, v in reading.values.items() if (name := shell.unset_variable(v))}
    reading.values = {key: value for key, value in reading.values.items() if key not in unset}
    if version := _image_version(start):
        reading.values["engine_version"] = version
    engine.interpret(reading)
    _name_formats(reading)
    if reading.take("eager"):
        reading.values["graphs"] = False
    if unmodelled := ", ".join(list(dict.fromkeys(reading.unmodelled))[:30]):
        reading.notes.append(f"Not modelled, and may change memory or speed: {unmodelled}.")
    width, layers = reading.take("width"), reading.count("device_layers", -1)
    return Command(
        engine=engine,
        inputs={"engine": engine.name, **reading.values},
        checkpoint=checkpoint and _on_host(str(checkpoint), start.before),
        served_name=served,
        width=width,
        device_layers=layers if layers >= 0 else None,
        unset=unset,
        warnings=tuple(reading.notes),
    )


def _find_start(line: str, depth: int = 2) -> _Start | None:
    """The first command that names a program; or a script that one quotes; or an image."""
    script = shell.split(line)
    for words in script.commands:
        for place, engine, length in _programs(words):
            arguments = words[place + length :]
            return _Start(engine, words[:place], arguments, script.variables)
    for words in script.commands:
        for place, word in enumerate(words):
            is_script = depth and place and re.fullmatch(r"-l?c", words[place - 1])
            if is_script and (inner := _find_start(word, depth - 1)):
                variables = script.variables | inner.variables
                return inner._replace(before=words[:place] + inner.before, variables=variables)
    for words in script.commands:
        for place, word in enumerate(words):
            for engine in engines().values():
                if _image(engine, word) and {"run", "exec"} & set(words[:place]):
                    return _Start(engine, words[: place + 1], words[place + 1 :], script.variables)
    return None


def _programs(words: list[str]) -> Iterator[tuple[int, Engine, int]]:
    """Each place where an engine's program is named, and the words that the name takes."""
    for place, word in enumerate(words):
        name = word.rpartition("/")[2].removesuffix(".exe")
        if place and words[place - 1] in _NAMING_FLAGS:
            continue
        for engine in engines().values():
            for program in filter(None, (engine.program, *engine.other_programs)):
                first, *rest = program.split(" -")[0].split()
                if name.endswith(first) and words[place + 1 : place + 1 + len(rest)] == rest:
                    yield place, engine, 1 + len(rest)


def _image(engine: Engine, word: str) -> re.Match[str] | None:
    pattern = rf"(?:[\w.:-]+/)*{engine.image}(?::([\w.-]+))?(?:@\S+)?"
    return re.fullmatch(pattern, word) if engine.image and "/" in word else None


def _image_version(start: _Start) -> str | None:
    tags = (found[1] for word in start.before if (found := _image(start.engine, word)))
    tag = next(tags, None)
    return tag[:60] if tag and start.engine.parse_version(tag) else None


def _on_host(path: str, before: list[str]) -> str:
    for word in before:
        outside, _, inside = word.removeprefix("--volume=").partition(":")
        inside = inside.partition(":")[0].rstrip("/")
        if inside.startswith("/") and f"{path}/".startswith(f"{inside}/"):
            return (
                re.sub(r"^\$(PWD|\(pwd\))", ".", outside.replace("$HOME", "~"))
                + path[len(inside) :]
            )
    return path


def _read(start: _Start) -> Reading:
    engine, reading = start.engine, Reading()
    table = {spelling(name): each for each in engine.options for name in each.names.split()}
    harmless = {spelling(name) for name in f"{_HARMLESS} {engine.harmless_flags}".split()}
    switches = harmless | {name for name, each in table.items() if each.is_switch}
    for name, value in start.variables.items():
        is_engines = engine.variable_prefix and name.startswith(engine.variable_prefix)
        if option := table.get(spelling(name)):
            _note(reading, option, name, [value])
        elif is_engines and not _QUIET_VARIABLES.search(name):
            reading.unmodelled.append(name[:80])
    has_options = "<<<" in start.arguments
    for flag, values in _flags(start.arguments, switches, harmless):
        name = spelling(flag)
        if not flag:
            reading.values.setdefault("model", values[0])
        elif name in table:
            _note(reading, table[name], flag, values)
        elif name in _OPTION_FILES and not has_options:
            reading.unmodelled.append(f"the file of {flag}")
        elif not {name, f"{name}="} & harmless:
            reading.unmodelled.append(flag)
    return reading


def _note(reading: Reading, option: Option, flag: str, values: list[Any]) -> None:
    reading.flags[option.key] = flag
    if option.is_switch:
        reading.values[option.key] = not values or str(values[0]).casefold() in ("true", "1")
    elif option.key == "adapter_paths":
        reading.values[option.key] = range(len(values))
    elif values:
        reading.values[option.key] = str(values[0])
    elif not option.has_default_value:
        raise InputError(f"command: {flag} has no value.")


def _flags(
    words: list[str], switches: set[str], harmless: set[str]
) -> Iterator[tuple[str, list[Any]]]:
    """Each flag with its values. A word that follows no flag comes with an empty one."""
    waiting = list(reversed(words[1:] if words[:1] == ["serve"] else words))
    while waiting:
        word = waiting.pop()
        flag, has_value, value = word.partition("=")
        if word == "<<<":
            yield from _nested("", waiting.pop() if waiting else "")
        elif not _FLAG.fullmatch(flag):
            yield "", [word]
        else:
            values = [value] if has_value else []
            if not has_value and waiting and f"{spelling(flag)}=" in harmless:
                values.append(waiting.pop())  # a key may begin with a hyphen
            takes_more = not has_value and spelling(flag) not in switches
            while takes_more and waiting and not _is_flag(waiting[-1]):
                values.append(waiting.pop())
            is_config = flag.endswith("config") and f"{spelling(flag)}=" not in harmless
            if is_config and values and values[0].lstrip().startswith("{"):
                yield from _nested(f"{flag}.", values[0])
            else:
                yield flag, values


def _is_flag(word: str) -> bool:
    return word == "<<<" or bool(_FLAG.fullmatch(word.partition("=")[0]))


def _nested(prefix: str, text: str) -> Iterator[tuple[str, list[Any]]]:
    """The keys of a JSON object and of those within it, as dotted flags."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        yield prefix.rstrip(".") or "its standard input", []
        return
    for key, value in found.items():
        for inner, each in value.items() if isinstance(value, dict) else [("", value)]:
            name = f"{key}.{inner}".rstrip(".")
            if re.fullmatch(r"[a-z][a-z0-9_.]{0,80}", name):
                yield prefix + name, [each]


def _name_formats(reading: Reading) -> None:
    known = {
        "weight_dtype": WEIGHT_DTYPES,
        "kv_dtype": KV_DTYPES,
        "width": ("bf16", "fp16", "fp32"),
    }
    for key in known.keys() & reading.values.keys():
        name = dtype_name(reading.take(key))
        if (name := _FORMATS.get(name, name)) in known[key]:
            reading.values[key] = name
        elif name not in _AS_IN_CHECKPOINT:
            reading.leave_out(key)
