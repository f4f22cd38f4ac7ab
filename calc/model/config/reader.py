"""Read a whole config: find the decoder in it, refuse what is not one, and say what is in doubt."""

from collections.abc import Mapping
from typing import Any

from calc.model.config.decoder import assemble, read_layers
from calc.model.config.families import Family, find_family
from calc.model.config.fields import Fields, as_section
from calc.model.config.quantisation import read_precision
from calc.model.config.respell import respell
from calc.model.config.towers import read_towers
from calc.model.model import Model

_DECODER_KEYS = ("text_config", "llm_config", "language_config")


def _fields(config: Mapping[str, Any], model_type: str) -> Fields:
    fields = Fields(config, find_family(model_type) or Family())
    return respell(fields)


def open_config(config: Mapping[str, Any]) -> tuple[Fields, Fields]:
    """The fields of the whole, and of the text decoder: the same, unless one wraps the other."""
    wrapper = _fields(config, str(config.get("model_type")))
    key = next((key for key in _DECODER_KEYS if config.get(key)), None)
    if key is None:
        return wrapper, wrapper
    inner = dict(as_section(key, config[key]))
    inner.setdefault("model_type", wrapper.text("text_type") or config.get("model_type"))
    if "tie_word_embeddings" not in inner and "tie_word_embeddings" in config:
        inner["tie_word_embeddings"] = config["tie_word_embeddings"]
    return wrapper, _fields(inner, str(inner["model_type"]))


def read_config(config: Mapping[str, Any], name: str) -> Model:
    wrapper, text = open_config(config)
    layers = read_layers(text)
    architecture = assemble(text, layers, read_towers(wrapper, text.need("hidden_size")))
    precision, kv_dtype = read_precision(wrapper, text, architecture, layers)
    return Model(
        name=name,
        architecture=architecture,
        precision=precision,
        max_context=text.limit("max_position_embeddings"),
        warnings=tuple(dict.fromkeys(text.notes + wrapper.notes)),
        kv_dtype=kv_dtype,
        family=wrapper.text("model_type"),
    )
