"""What to refuse, and what to warn of: models that are not decoders, and fields not understood."""

import re
from collections.abc import Mapping
from typing import Any

from infercalc_calc.model.config.families import from_transformers
from infercalc_calc.model.config.fields import Fields
from infercalc_intake.errors import InputError

_STRUCTURAL = re.compile(
    "layer|head|expert|moe|dim|size|rank|width|depth|kv|window|attn|attention|ffn|mlp|lora|latent|"
    "state|conv|embed|share|spars|compress|hybrid|loop|recur|mamba|ssm|linear|block|cache|gram|"
    "index|hidden|memor|adapter|tower|encoder|quant|_config$"
)
_HARMLESS = re.compile(
    # Training, initialisation and numerics
    r"drop|_eps|epsilon|init|loss|jitter|_std|fp32|float32|clip|clamp|_limit|checkpoint|fus(ed|ion)|"
    r"scal(e|ing|ar)|(?<!ffn_)multiplier|soft_?cap|_alpha|_beta|temperature|_min$|_max$|_floor|"
    r"_fraction|dim_model_base|norm_before_gate|for_llm_compressor|_magnitude|_iters|_bound|eigval|renormalize|_act$|activation|dtype|"
    # Positions, tokens and generation
    r"rope|rotary|alibi|position|_ntk|logn|token_(id|index)|tokenizer|no_repeat|generation|"
    r"^_|^output_|^return_|^summary_|^classifier_|^image_|^video_|^mm_|"
    # Kernels and routing choices
    r"impl|flash|chunk|_kernels?$|use_cache|ep_size|pad_vocab|(expert|moe)_group|routing|router|"
    r"expert_bias|overlap|bidirectional|layernorm|layer_norm|_norm_type|transformers\.js|llama_config|"
    # Layers that only speculative decoding loads
    r"mtp|nextn"
)
_EXPERTS = re.compile("expert|moe")
_SIZING = re.compile(
    "expert|moe|layer|head|dim|size|rank|width|depth|hidden|ffn|mlp|kv|latent|loop|recur|gram|quant"
)
_NOT_GENERATING = ("Classification", "RewardModel", "QuestionAnswering")
_NOT_DECODERS = ("ForMaskedLM", "ForPreTraining", "ForCTC", "ForImageClassification")
_SCOPE = "infercalc sizes decoder-only language models, which generate a token at a time"


def class_names(config: Mapping[str, Any]) -> list[str]:
    names = config.get("architectures")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def refuse_non_decoders(config: Mapping[str, Any], model_type: str) -> None:
    listed = from_transformers()
    shown = model_type[:60] or "this"
    if "peft_type" in config:
        raise InputError("model: this is an adapter's config. Name the base model that it adapts.")
    if config.get("is_encoder_decoder", model_type in listed["encoder_decoder"]):
        raise InputError(f"model: {shown} is an encoder-decoder model; {_SCOPE}.")
    masked = any(name.endswith(_NOT_DECODERS) for name in class_names(config))
    encoder = masked or model_type in listed["encoder_only"] or "type_vocab_size" in config
    if encoder and not config.get("is_decoder"):
        raise InputError(f"model: {shown} is an encoder-only model; {_SCOPE}.")


def _unread(fields: Fields, known: bool) -> list[str]:
    """Fields that are switched on, look structural, and that nothing read."""
    familiar = {*fields.read, *fields.family.inert, *(fields.family.defaults if known else ())}
    return [
        key[:60]
        for key, value in fields.config.items()
        if value and key not in familiar and _STRUCTURAL.search(key) and not _HARMLESS.search(key)
    ]


def _may_decide_size(fields: Fields, key: str, known: bool) -> bool:
    """transformers passes over stray keys in a family that it knows. A model's own code may not."""
    if not known or "auto_map" in fields.config:
        return bool(_SIZING.search(key))
    return bool(_EXPERTS.search(key)) and not isinstance(fields.config.get(key), bool | str)


def warn_of_other_parts(wrapper: Fields) -> None:
    """Parts beside the decoder that are no tower which was counted."""
    for key, value in wrapper.config.items():
        part = key.endswith("_config") and isinstance(value, dict) and value
        if part and key not in wrapper.read and not _HARMLESS.search(key):
            wrapper.unknown(f"{key[:60]} is not understood; its weights are left out.")


def warn_of_doubts(fields: Fields, known: bool) -> None:
    """To be called after everything has been read."""
    if not known:
        model_type = fields.text("model_type")[:60]
        subject = f"model_type {model_type!r} is not known" if model_type else "No model_type"
        fields.warn(f"{subject}; sizes are estimated from the fields.")
    if unread := _unread(fields, known):
        more = f" and {len(unread) - 20} more" if len(unread) > 20 else ""
        decisive = any(_may_decide_size(fields, key, known) for key in unread)
        (fields.unknown if decisive else fields.warn)(
            f"These fields are not understood and may change the sizes: "
            f"{', '.join(unread[:20])}{more}."
        )
    if other := [name for name in class_names(fields.config) if name.endswith(_NOT_GENERATING)]:
        fields.warn(f"{other[0][:60]} generates no text; it is sized as if it had an output head.")
