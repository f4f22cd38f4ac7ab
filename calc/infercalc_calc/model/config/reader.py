"""Read a whole config: find the decoder in it, its family, its towers and its precision."""

from collections.abc import Mapping
from typing import Any

from infercalc_calc.model.config.decoder import assemble, read_layers
from infercalc_calc.model.config.dialects import restate
from infercalc_calc.model.config.families import Family, find_family, from_transformers, records
from infercalc_calc.model.config.fields import Fields, as_section
from infercalc_calc.model.config.mistral import from_params
from infercalc_calc.model.config.quantisation import read_precision
from infercalc_calc.model.config.towers import read_towers, read_vision
from infercalc_calc.model.config.unknown_fields import (
    class_names,
    refuse_non_decoders,
    warn_of_doubts,
    warn_of_other_parts,
)
from infercalc_calc.model.model import Model
from infercalc_intake.errors import InputError

MAX_PARAMS = 10**15
_DECODER_KEYS = ("text_config", "llm_config", "language_config")
_SPEECH_KEYS = ("thinker_config", "talker_config", "code2wav_config", "token2wav_config")


def _guessed_family(config: Mapping[str, Any]) -> Family:
    """That of the model class named, as engines choose it; otherwise the usual decoder.

    transformers leaves `tie_word_embeddings` out of a file when it is true.
    """
    by_class = {f"{name.replace('_', '').casefold()}forcausallm": name for name in records()}
    for name in class_names(config):
        if family := find_family(by_class.get(name.casefold(), "")):
            return family
    activation = str(config.get("hidden_act") or config.get("activation_function"))
    older = "gelu" in activation and "rms_norm_eps" not in config
    gated = not (older or activation.startswith("relu"))
    return Family({"gated_mlp": gated, "tie_word_embeddings": True, "expansion_ratio": 4})


def _fields(config: Mapping[str, Any]) -> Fields:
    model_type = Fields(config).text("model_type")
    return Fields(config, find_family(model_type) or _guessed_family(config))


def open_config(config: Mapping[str, Any]) -> tuple[Fields, Fields]:
    """The fields of the whole, and of the text decoder: the same, unless one wraps the other."""
    if not all(isinstance(key, str) for key in config):
        raise InputError("model: a config's keys must be text.")
    config = from_params(config)
    wrapper = _fields(config)
    model_type = wrapper.text("model_type")
    refuse_non_decoders(config, model_type)
    if refusal := wrapper.family.defaults.get("refusal"):
        raise InputError(f"model: {refusal}")
    if thinker := wrapper.section("thinker_config"):
        wrapper = _fields({**config, **thinker})
        wrapper.read.update(_SPEECH_KEYS)
        wrapper.warn("The talker and the vocoder are not counted.")
    key = next((key for key in _DECODER_KEYS if wrapper.section(key)), None)
    if key is None:
        _need_own_sizes(wrapper)
        return wrapper, wrapper
    inner = dict(as_section(key, wrapper.config[key]))
    usual = wrapper.family.defaults.get("text_type") or from_transformers()["wraps"].get(model_type)
    inner["model_type"] = inner.get("model_type") or usual or model_type
    text = _fields(inner | _tie(wrapper.config, inner))
    refuse_non_decoders(inner, text.text("model_type"))
    return wrapper, text


def _tie(outer: Mapping[str, Any], inner: Mapping[str, Any]) -> dict[str, Any]:
    """Since transformers 5 the wrapper's word decides. Before, either could tie the tables."""
    key = "tie_word_embeddings"
    if outer.get(key) is None:
        return {}
    older = str(outer.get("transformers_version", "4.")).startswith("4.")
    return {key: outer[key] or (older and bool(inner.get(key)))}


def _need_own_sizes(fields: Fields) -> None:
    """A file without these is damaged, or no model's: the family's defaults would mislead."""
    stated = Fields(fields.config, Family(names=fields.family.names))
    stated.need("hidden_size")
    if not (stated.get("layer_types") or stated.get("hybrid_override_pattern")):
        stated.need("num_hidden_layers")


def read_config(config: Mapping[str, Any], name: str, *, translated: bool = False) -> Model:
    """A `translated` config was restated from another format: its spare fields mean nothing."""
    wrapper, stated = open_config(config)
    text = restate(stated)
    layers = read_layers(text)
    architecture = assemble(text, layers, read_towers(wrapper, text.need("hidden_size")))
    if architecture.params() > MAX_PARAMS:
        raise InputError(f"model: these sizes give over {MAX_PARAMS:.0e} parameters, the limit.")
    precision, kv_dtype, unknown_precision = read_precision(
        wrapper, text, architecture.hidden, layers
    )
    max_context = _max_context(text)
    text.read.update(("quantization_config", *_DECODER_KEYS, *(config if translated else ())))
    warn_of_doubts(text, known=text.text("model_type") in records())
    if wrapper is not stated:
        warn_of_other_parts(wrapper)
    elif not translated:
        _name_assumed_sizes(stated)
    caveats = filter(None, (text.family.caveat, wrapper.family.caveat))
    return Model(
        name=name,
        architecture=architecture,
        precision=precision,
        max_context=max_context,
        warnings=tuple(dict.fromkeys((*text.notes, *wrapper.notes, *caveats))),
        unknowns=tuple(dict.fromkeys((*text.unknowns, *wrapper.unknowns))),
        unknown_precision=unknown_precision,
        kv_dtype=kv_dtype,
        family=wrapper.text("model_type")[:60],
        vision=read_vision(wrapper),
    )


def _name_assumed_sizes(fields: Fields) -> None:
    """Checkpoints state these two, so their absence is a slip that the defaults would hide.

    Old checkpoints do leave out the KV heads, which are then named only beside the others.
    """
    stated = Fields(fields.config, Family(names=fields.family.names))
    assumed = [
        f"{name}={value}"
        for name in ("intermediate_size", "vocab_size")
        if not stated.get(name) and isinstance(value := fields.family.defaults.get(name), int)
    ]
    if assumed and not stated.get("num_key_value_heads"):
        heads = fields.size("num_key_value_heads") or fields.size("num_attention_heads")
        assumed.append(f"num_key_value_heads={heads}")
    if assumed:
        fields.warn(f"The config leaves out sizes; its family's are assumed: {', '.join(assumed)}.")


def _max_context(text: Fields) -> int | None:
    """The stated length, or what YaRN stretches the original to where that is longer."""
    stated = text.limit("max_position_embeddings")
    scaling = Fields(text.section("rope_scaling") or text.section("rope_parameters"))
    if not stated or "yarn" not in (scaling.get("rope_type"), scaling.get("type")):
        return stated
    original = scaling.size("original_max_position_embeddings")
    return max(stated, int(original * scaling.ratio("factor", 1)))
