"""A checkpoint folder: its config, and exact bytes from the headers of its safetensors files."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from infercalc_calc.model.config.fields import as_section, invalid, whole
from infercalc_calc.model.config.reader import read_config
from infercalc_calc.model.model import Model
from infercalc_calc.model.parts import Role
from infercalc_calc.model.sizes import weight_bytes
from infercalc_calc.model.sources.files import CONFIG, read_local_config
from infercalc_calc.model.sources.stored import Tensor, bytes_by_role, loaded, with_stored_bytes
from infercalc_intake.errors import InputError
from infercalc_intake.guard import note_use
from infercalc_intake.text import read_json

INDEX = "model.safetensors.index.json"
MAX_HEADER_BYTES = 100 * 10**6  # the format's own limit
MAX_RANK = 8
TOLERANCE = 0.05
"""A larger gap between the files and the config's arithmetic is worth a warning."""


def read_folder(folder: Path) -> Model:
    model = read_config(read_local_config(folder / CONFIG), str(folder))
    try:
        tensors = [tensor for path in _weight_files(folder) for tensor in read_header(path)]
    except InputError as error:
        reason = str(error).removeprefix("model: ")
        return model.warned(f"Weight bytes are computed from the config: {reason}")
    return _with_tensors(model, tensors) if tensors else model


def _with_tensors(model: Model, tensors: list[Tensor]) -> Model:
    model = replace(model, checkpoint_bytes=sum(tensor.size for tensor in tensors))
    held = loaded(tensors, model.architecture.layers)
    if 2 * sum(each.size for each in held if each.dtype == "F32") > sum(t.size for t in held):
        held = [replace(t, size=t.size // 2) if t.dtype == "F32" else t for t in held]
    stored = bytes_by_role(model, held)
    exact = replace(with_stored_bytes(model, stored), unknown_precision=None)
    expected = weight_bytes(model.architecture, model.precision)
    if abs(stored.total() / expected - 1) <= TOLERANCE:
        return replace(exact, unknowns=())  # the files bear the config's reading out
    gap = (
        f"The files hold {stored.total():,} bytes of weights where the config gives {expected:,.0f}"
    )
    if not stored[Role.HEAD] or stored.total() < expected / 10:
        return model.warned(f"{gap}. They look incomplete, so the config's figure is used.")
    return exact.warned(f"{gap}. The files' figure is used; check that the two belong together.")


def _weight_files(folder: Path) -> list[Path]:
    """Those that the index lists; failing that, one set of the files that are there."""
    if (folder / INDEX).is_file():
        index = as_section(INDEX, read_json(folder / INDEX, "model"))
        names = sorted(set(map(str, as_section(INDEX, index.get("weight_map")).values())))
        if outside := [name for name in names if Path(name).name != name]:
            raise invalid(INDEX, outside[0], "a list of files in its own folder")
        return [folder / name for name in names]
    files = sorted(path for path in folder.glob("*.safetensors") if "adapter" not in path.name)
    if folder / "model.safetensors" in files:
        return [folder / "model.safetensors"]
    files = [path for path in files if path.name.startswith("model")] or files
    total = files[0].stem.rpartition("-of-")[2] if files else ""
    if total.isdecimal() and int(total) > len(files):
        raise InputError(f"model: {len(files)} of {int(total)} safetensors files are there.")
    return files


def read_header(path: Path) -> list[Tensor]:
    """A 64-bit length, then that much JSON."""
    note_use(path, "read as model")
    try:
        if not path.is_file():
            raise InputError(f"model: {path.name} is missing.")
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = file.read(length) if length <= MAX_HEADER_BYTES else b""
    except OSError as error:
        raise InputError(f"model: {path.name} cannot be read: {error.strerror}.") from error
    if not header or len(header) < length:
        raise InputError(f"model: {path.name} is not a safetensors file; is it downloaded?")
    entries = as_section(path.name, read_json(header, "model", max_bytes=MAX_HEADER_BYTES))
    return [_tensor(name, entry) for name, entry in entries.items() if name != "__metadata__"]


def _tensor(name: str, entry: Any) -> Tensor:
    match entry:
        case {"dtype": str(dtype), "shape": list(shape), "data_offsets": [int(start), int(end)]}:
            if 0 <= start <= end < 2**63 and len(shape) <= MAX_RANK:
                values = math.prod(whole("shape", size) for size in shape)
                return Tensor(name, values, end - start, dtype)
    raise invalid(name[:60], entry, "a tensor's dtype, shape and data_offsets")
