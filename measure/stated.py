"""What a server or a result file seldom says: the model, the hardware and the launch flags."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from calc.engines import find_engine
from calc.model.load import Origin, load_config, load_model, locate
from calc.model.precision import kv_format, weight_precision
from calc.model.sources.gguf_header import read_header
from hardware.catalog import load_catalog
from intake.errors import InputError
from intake.home import home
from intake.text import write_atomically
from measure.measurement import Count, Date, Degree, Name

USUAL = {"engine": "vllm", "tp": 1}
"""What is assumed, and said to be, where neither the user nor the source tells."""


class Stated(BaseModel):
    """The user's own statements, which count for more than a file's or a server's."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    model: Name | None = None
    hardware: Name | None = None
    engine: Name | None = None
    engine_version: Name | None = None
    date: Date | None = None
    weight_dtype: Name | None = None
    kv_dtype: Name | None = None
    tp: Degree | None = None
    pp: Degree | None = None
    ep: Degree | None = None
    dp: Degree | None = None
    max_num_seqs: Count | None = None
    max_num_batched_tokens: Count | None = None

    def checked(self) -> dict[str, Any]:
        """The fields that were given, checked and under their usual names."""
        fields = self.model_dump(exclude_none=True)
        if self.model:
            fields["model"] = lasting_name(self.model)
        if self.hardware:
            fields["hardware"] = load_catalog().find(self.hardware).id
        if self.engine:
            fields["engine"] = find_engine(self.engine).name
        return fields


def completed(
    stated: Mapping[str, Any], told: Mapping[str, Any], teller: str, usual: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """What the user `stated` over what a file or a server `told`, and a note of any assumption.

    Raises an error that asks for whatever cannot be assumed.
    """
    fields, wanted = {**told, **stated}, []
    for name, resolve in (("model", _told_model), ("hardware", _told_hardware)):
        if name in stated:
            continue
        try:
            fields[name] = resolve(str(told[name]))
        except KeyError:
            wanted.append(f"{teller} does not name the {name}: give --{name}.")
        except InputError:
            said = f"{teller} calls the {name} {str(told[name])[:80]!r}"
            wanted.append(f"{said}, which does not identify it: give --{name}.")
    if wanted:
        raise InputError(" ".join(sentence[0].upper() + sentence[1:] for sentence in wanted))
    # A local model has an absolute name by now; an id must not become a folder that is so named.
    model = load_model(fields["model"], local=Path(fields["model"]).is_absolute())
    if "weight_dtype" in fields:
        fields["weight_dtype"] = weight_precision(model, fields["weight_dtype"]).name
    if "kv_dtype" in fields:
        fields["kv_dtype"] = kv_format(model, fields["kv_dtype"]).name
    usual = {**usual, "weight_dtype": model.precision.name}
    assumed = {name: value for name, value in usual.items() if name not in fields}
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in assumed.items())
    return fields | assumed, [f"assumed: {flags}"] if assumed else []


def lasting_name(spec: str) -> str:
    """A name by which a model can be loaded later, from any folder, even if its files are gone.

    A local model's config or GGUF header is copied into the data folder, and stands for it.
    """
    load_model(spec)
    found = locate(spec)
    if found.origin not in (Origin.FOLDER, Origin.CONFIG_FILE, Origin.GGUF):
        return found.name
    path, copies = Path(found.name).resolve(), home().resolve() / "models"
    if path.parent == copies:
        return str(path)
    if found.origin is Origin.GGUF:
        with path.open("rb") as file:
            if "split.count" in read_header(file).metadata:  # the other shards are needed too
                return str(path)
            length = file.tell()
            file.seek(0)
            content, suffix = file.read(length), ".gguf"
    else:
        content, suffix = json.dumps(load_config(spec), indent=1, sort_keys=True).encode(), ".json"
    label = path.parent.name if path.name == "config.json" else path.name.removesuffix(suffix)
    digest = hashlib.sha256(content).hexdigest()[:8]
    copy = copies / f"{re.sub(r'[^A-Za-z0-9._-]+', '-', label)[:60]}-{digest}{suffix}"
    write_atomically(copy, content)
    return str(copy)


def _told_model(name: str) -> str:
    """Only a whole Hub id will do. A short name is an alias, and a path is another machine's."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise InputError(name)
    return load_model(name, local=False).name


def _told_hardware(name: str) -> str:
    return load_catalog().find(name).id
