"""A model from a GGUF file's header: its shape from the metadata, its bytes from the tensors."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from infercalc_calc.model.config.reader import read_config
from infercalc_calc.model.model import Model
from infercalc_calc.model.parts import Role
from infercalc_calc.model.precision import WIDE, Format, Precision, dtype_name
from infercalc_calc.model.sources.gguf_config import as_config
from infercalc_calc.model.sources.gguf_header import Header, read_header
from infercalc_calc.model.sources.stored import Tensor, bytes_by_role, loaded, with_stored_bytes
from infercalc_intake.errors import InputError
from infercalc_intake.guard import note_use

TOLERANCE = 0.01
_SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf")


def read_gguf(path: Path) -> Model:
    """Any shard of a split model stands for all of them."""
    shard = _SHARD.fullmatch(path.name)
    names = [path.name]
    if shard and int(shard[3]):
        names = [f"{shard[1]}-{i + 1:05}-of-{shard[3]}.gguf" for i in range(int(shard[3]))]
    headers = [_read(path.with_name(name)) for name in names]
    tensors = [tensor for header in headers for tensor in header.tensors]
    return model_from_header(Header(headers[0].metadata, tensors), str(path))


def only_gguf(folder: Path) -> Path | None:
    """The one model among a folder's GGUF files, if it has any."""
    files = [path for path in sorted(folder.glob("*.gguf")) if "mmproj" not in path.name]
    first = [path for path in files if not _SHARD.fullmatch(path.name) or "-00001-" in path.name]
    if len(first) > 1:
        names = ", ".join(path.name for path in first[:8])
        raise InputError(f"model: {folder} holds several GGUF files ({names}). Name one.")
    return next(iter(first or files), None)


def _read(path: Path) -> Header:
    note_use(path, "read as model")
    try:
        with path.open("rb") as file:
            return read_header(file)
    except OSError as error:
        raise InputError(f"model: {path} cannot be read: {error.strerror}.") from error


def model_from_header(header: Header, name: str) -> Model:
    listed = header.metadata.get("split.tensors.count")
    if isinstance(listed, int) and listed > len(header.tensors):
        raise InputError(
            "model: this is one shard of a split GGUF model. Give the path of a shard that lies "
            "beside the others, under the names that llama-gguf-split gave them."
        )
    model = read_config(as_config(header), name, translated=True)
    tensors = loaded(header.tensors, model.architecture.layers)
    size = sum(tensor.size for tensor in header.tensors)
    model = replace(model, precision=_precision(header, tensors), checkpoint_bytes=size)
    in_file, computed = sum(tensor.values for tensor in tensors), model.architecture.params()
    if abs(in_file / computed - 1) > TOLERANCE:
        model = model.warned(
            f"The file holds {in_file:,} parameters where its metadata give {computed:,}. "
            "Weight bytes are the file's; the cache and speeds are in doubt."
        )
    return with_stored_bytes(model, bytes_by_role(model, tensors))


def _precision(header: Header, tensors: list[Tensor]) -> Precision:
    """Under llama-quantize's name for the mixture, or else that of the commonest tensor type."""
    from gguf import LlamaFileType

    values: Counter[str] = Counter()
    for tensor in tensors:
        values[tensor.dtype] += tensor.values
    stated = [kind for kind in LlamaFileType if kind == header.metadata.get("general.file_type")]
    label = stated[0].name if stated else max(values, key=values.__getitem__)
    name = dtype_name(re.sub("^(MOSTLY|ALL)_|_MOE$", "", label))
    formats = tuple((role, WIDE.get(name, Format(name, 16, "fp16"))) for role in Role)
    return Precision(name, "fp16", formats)
