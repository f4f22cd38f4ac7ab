"""From whatever names a model to the model."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from typing import Any

from infercalc_calc.model import presets
from infercalc_calc.model.config.reader import read_config
from infercalc_calc.model.model import Model
from infercalc_calc.model.sources import dimensions, files, folder, gguf_file, gguf_header, hub
from infercalc_intake.errors import InputError, nearest

ModelSpec = str | Path | Mapping[str, Any]
MAX_SPEC_LENGTH = 4096
_PATH_LIKE = re.compile(r"^[./~\\]|^[a-zA-Z]:|\\|/.*/|\.(json|gguf|safetensors|bin)$")
_QUANTISED_NAME = re.compile(
    r"(?i)(?<![a-z])(awq|gptq|fp8|(nv|mx)?fp4|int[48]|w[48]a\d+|[48]-?bit)"
)


class Origin(Enum):
    PRESET = auto()
    HUB = auto()
    FOLDER = auto()
    CONFIG_FILE = auto()
    GGUF = auto()
    DIMENSIONS = auto()


@dataclass(frozen=True)
class Located:
    """Where a model is: `name` is an id, a path or the dimensions as typed."""

    origin: Origin
    name: str
    warnings: tuple[str, ...] = ()


def load_model(spec: ModelSpec, local: bool = True) -> Model:
    """A preset, a Hub id, a config file, a folder, a GGUF file, dimensions, or a config itself.

    With `local` off, or within `hub.anonymously()`, no path is ever opened or tested for.
    """
    if isinstance(spec, Mapping):
        typed = _are_dimensions(spec)
        return dimensions.read_dimensions(spec) if typed else read_config(spec, "custom")
    found = locate(spec, local)
    return _read(found).warned(*found.warnings)


def load_upload(data: bytes, name: str = "upload") -> Model:
    """A `config.json`, or the start of a GGUF file, from its bytes."""
    if data.startswith(gguf_header.MAGIC):
        return gguf_file.model_from_header(gguf_header.read_header(io.BytesIO(data)), name)
    return read_config(files.read_object(data), name)


def load_config(spec: ModelSpec, local: bool = True) -> dict[str, Any]:
    """The Hugging Face config behind a model, for building it with transformers."""
    if isinstance(spec, Mapping):
        return dimensions.dimensions_config(spec)[0] if _are_dimensions(spec) else dict(spec)
    found = locate(spec, local)
    match found.origin:
        case Origin.PRESET:
            return presets.preset_config(found.name)
        case Origin.HUB:
            return hub.read_hub_config(found.name)
        case Origin.FOLDER:
            return files.read_local_config(Path(found.name) / files.CONFIG)
        case Origin.CONFIG_FILE:
            return files.read_local_config(Path(found.name))
        case Origin.DIMENSIONS:
            return load_config(dimensions.parse_dimensions(found.name))
        case Origin.GGUF:
            raise InputError("model: a GGUF file has no config. Name the model it was made from.")


def _are_dimensions(spec: Mapping[str, Any]) -> bool:
    return "model_type" not in spec and any(key in spec for key in ("base", "layers", "hidden"))


def _read(found: Located) -> Model:
    match found.origin:
        case Origin.PRESET:
            return presets.load_preset(found.name)
        case Origin.HUB:
            return _from_hub(found.name, hub.is_anonymous())
        case Origin.FOLDER:
            return folder.read_folder(Path(found.name))
        case Origin.CONFIG_FILE:
            return read_config(files.read_local_config(Path(found.name)), found.name)
        case Origin.DIMENSIONS:
            return dimensions.read_dimensions(dimensions.parse_dimensions(found.name))
        case Origin.GGUF:
            return gguf_file.read_gguf(Path(found.name))


@lru_cache(maxsize=256)
def _from_hub(repo: str, anonymous: bool) -> Model:
    """`anonymous` keeps what a token fetched apart from what strangers may have."""
    try:
        model = read_config(hub.read_hub_config(repo), repo)
    except hub.NotOnHubError as error:
        raise InputError(f"{error}{_similar_presets(repo)}") from error
    if (marked := _QUANTISED_NAME.search(repo)) and not model.precision.formats:
        cause = f"the name says {marked[0]}, but the config declares no quantisation"
        return replace(model, unknown_precision=model.unknown_precision or cause)
    return model


def _similar_presets(name: str) -> str:
    ids = presets.preset_ids()
    by_short_name = {each.partition("/")[2]: each for each in ids}
    close = [by_short_name[each] for each in nearest(name.rpartition("/")[2], by_short_name, 3)]
    return f" Similar presets: {', '.join(close)}." if close else ""


def locate(spec: str | Path, local: bool = True) -> Located:
    """What a name stands for. As in the engines, a folder that exists wins over a Hub id."""
    if not isinstance(spec, str | os.PathLike):
        raise InputError("model: give a name, a path or a config.")
    text = str(spec).strip()
    if not text or len(text) > MAX_SPEC_LENGTH or "\0" in text:
        raise InputError("model: give a preset, a Hub id, a path or dimensions.")
    local = local and not hub.is_anonymous()
    repo = hub.hub_id(text)
    preset = presets.exact_preset(repo or text)
    if local and (found := _on_disk(text, may_be_preset=bool(preset) or "/" not in text)):
        return found
    if preset:
        return Located(Origin.PRESET, preset)
    if "=" in text and not repo:
        return Located(Origin.DIMENSIONS, text)
    is_page = repo is not None and repo != text
    if isinstance(spec, Path) or (_PATH_LIKE.search(text) and not is_page):
        if not local:
            raise InputError("model: paths are not read here. Upload the config, or give a Hub id.")
        raise InputError(f"model: there is no file or folder {text[:200]!r}.")
    if repo:
        return Located(Origin.HUB, repo)
    return _search(text)


def _search(text: str) -> Located:
    preset = None if "/" in text else presets.find_preset(text)
    if preset is None:
        raise InputError(
            f"model: {text[:80]!r} is not a preset.{_similar_presets(text)} For any other model, "
            "give its Hub id (owner/name) or a path."
        )
    loose = () if presets.names_whole(text, preset) else (f"{text!r} is taken to be {preset}.",)
    return Located(Origin.PRESET, preset, loose)


def _on_disk(text: str, may_be_preset: bool) -> Located | None:
    try:
        path = Path(text).expanduser()
        if path.is_dir():
            return _in_folder(path, may_be_preset)
        if not path.is_file():
            return None
        with path.open("rb") as file:
            is_gguf = file.read(4) == gguf_header.MAGIC or path.suffix == ".gguf"
    except PermissionError as error:
        raise InputError(f"model: {text[:200]} cannot be read: {error.strerror}.") from error
    except (OSError, RuntimeError, UnicodeError):  # not a name that a file can have
        return None
    if path.suffix in (".safetensors", ".bin"):
        return _in_folder(path.parent, may_be_preset=False)
    return Located(Origin.GGUF if is_gguf else Origin.CONFIG_FILE, str(path))


def _in_folder(path: Path, may_be_preset: bool) -> Located | None:
    if (path / files.CONFIG).is_file():
        return Located(Origin.FOLDER, str(path))
    if only := gguf_file.only_gguf(path):
        return Located(Origin.GGUF, str(only))
    if may_be_preset and (
        presets.exact_preset(path.as_posix()) or presets.search_presets(path.name)
    ):
        return None
    raise InputError(f"model: the folder {path} has no config.json and no GGUF file.")
