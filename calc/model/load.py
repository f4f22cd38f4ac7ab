"""From whatever names a model to the model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calc.model.config.reader import read_config
from calc.model.model import Model
from calc.model.presets import exact_preset, find_preset, load_preset, preset_ids
from intake.errors import unknown
from intake.text import read_json


def load_model(spec: str | Path | Mapping[str, Any]) -> Model:
    """A preset, a config file or a config."""
    if isinstance(spec, Mapping):
        return read_config(spec, "custom")
    if preset := exact_preset(str(spec)):
        return load_preset(preset)
    if Path(spec).is_file():
        return read_config(read_json(Path(spec), "model"), str(spec))
    if "/" not in str(spec) and (preset := find_preset(str(spec))):
        return load_preset(preset)
    raise unknown("model", str(spec), preset_ids())
