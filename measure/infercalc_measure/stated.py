"""What a server or a result file seldom says: the model, the hardware and the launch flags."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from infercalc_calc.engines import find_engine
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.inputs.kinds import AcceptLength, Degree, Drafted, Limit
from infercalc_calc.inputs.shared import AdaptersAndImages
from infercalc_calc.model.load import Origin, load_config, load_model, locate
from infercalc_calc.model.sources.gguf_header import read_header
from infercalc_hardware.catalog import load_catalog
from infercalc_intake.errors import InputError
from infercalc_intake.home import home
from infercalc_intake.values import Flag, Positive
from infercalc_intake.writing import write_atomically
from infercalc_measure.measurement import (
    Count,
    Date,
    Name,
    Share,
)

USUAL = {"engine": "vllm", "tp": 1}
"""What is assumed, and said to be, where neither the user nor the source tells."""


class Stated(AdaptersAndImages):
    """What ran.

    The user's own statements count for more than a file's or a server's.
    """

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
    max_num_batched_tokens: Limit | None = None
    gpu_memory_utilization: Annotated[Positive, Field(le=1)] | None = None
    max_model_len: Limit | None = None
    graphs: Flag | None = None
    draft_tokens: Drafted | None = None
    accept_length: AcceptLength | None = None
    cached_share: Share | None = None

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
    stated: Mapping[str, Any],
    told: Mapping[str, Any],
    teller: str,
    usual: Mapping[str, Any],
    context: Context,
) -> tuple[dict[str, Any], list[str]]:
    """What the user `stated` over what a file or a server `told`, and a note of any assumption.

    Raises an error that asks for whatever cannot be assumed.
    """
    fields, wanted = {**told, **stated}, []
    resolvers: dict[str, Callable[[str], str]] = {
        "model": _told_model,
        "hardware": lambda name: context.catalog.find(name).id,
    }
    for name, resolve in resolvers.items():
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
    model = context.find_model(fields["model"])
    if "weight_dtype" in fields:
        fields["weight_dtype"] = model.weight_precision(fields["weight_dtype"]).name
    if "kv_dtype" in fields:
        fields["kv_dtype"] = model.kv_format(fields["kv_dtype"]).name
    if "weight_dtype" not in fields:
        usual = {**usual, "weight_dtype": model.weight_precision(None).name}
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
