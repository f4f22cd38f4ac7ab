"""The format that a `quantization_config` describes, scales and zero points included."""

from collections.abc import Callable
from dataclasses import replace

from infercalc_calc.model.config.fields import Fields
from infercalc_calc.model.precision import QUANTISED, Format

ROW = 4096
"""Values that share a scale under per-channel quantisation: a typical row."""

W4A8_EXPERTS = Format("int4", 4 + 16 / 128, "fp8")
"""The routed experts of a W4AFP8 checkpoint, whose other matrices are in FP8."""


def _integers(bits: float, group: int | None, zero_points: bool = True) -> Format:
    """Weight-only integers with a 16-bit scale, and perhaps a zero point, for each group."""
    return Format(f"int{bits:g}", bits + (16 + bits * zero_points) / (group or ROW), "fp16")


def _grouped(scheme: Fields) -> Format:
    """AWQ, GPTQ and their kin."""
    bits = scheme.ratio("bits", scheme.ratio("w_bit", scheme.ratio("nbits", 4)))
    stated = scheme.get("group_size") is not None
    return _integers(
        bits, scheme.limit("group_size") if stated else scheme.size("q_group_size", 128)
    )


def _mlx(scheme: Fields) -> Format:
    """A 16-bit scale and a 16-bit offset for each group."""
    if (mode := scheme.text("mode")) in QUANTISED:
        return replace(QUANTISED[mode], compute="fp16")
    bits = scheme.ratio("bits", 4)
    return Format(f"int{bits:g}", bits + 32 / scheme.size("group_size", 64), "fp16")


def _bitsandbytes(scheme: Fields) -> Format:
    if not (scheme.flag("load_in_4bit") or scheme.flag("_load_in_4bit")):
        return QUANTISED["int8"]
    nested = scheme.flag("bnb_4bit_use_double_quant")
    return (
        replace(QUANTISED["nf4"], bits=4 + 8 / 64 + 32 / 64 / 256) if nested else QUANTISED["nf4"]
    )


def modelopt_format(algorithm: str) -> Format | None:
    """By NVIDIA Model Optimizer's `quant_algo`."""
    name = algorithm.upper()
    marks = {"NVFP4": "nvfp4", "MXFP4": "mxfp4", "INT4": "int4", "W4A": "int4", "FP8": "fp8"}
    marks |= {"W8A16": "int8", "INT8": "w8a8", "W8A8": "w8a8"}
    found = next((QUANTISED[known] for mark, known in marks.items() if mark in name), None)
    if found and name == "MXFP8":
        return replace(found, bits=8 + 8 / 32)
    return replace(found, compute="fp16") if found and "A16" in name else found


def group_format(group: Fields) -> Format:
    """One of compressed-tensors' `config_groups`."""
    weights = Fields(group.section("weights"))
    bits, size = weights.size("num_bits", 8), weights.limit("group_size")
    narrow_activations = bool(group.section("input_activations"))
    if weights.text("type") == "float":
        name = "fp8" if bits == 8 else "mxfp4" if size == 32 else "nvfp4"
        known = replace(QUANTISED[name], bits=bits + 8 / size) if size else QUANTISED[name]
        return known if narrow_activations else replace(known, compute="fp16")
    if bits == 8 and narrow_activations:
        return QUANTISED["w8a8"]
    return _integers(bits, size, zero_points=not weights.flag("symmetric", True))


def _quark(scheme: Fields) -> Format | None:
    weight = Fields(Fields(scheme.section("global_quant_config")).section("weight"))
    names = {"fp4": "mxfp4", "fp8": "fp8", "int8": "w8a8", "int4": "int4", "uint4": "int4"}
    return QUANTISED.get(names.get(weight.text("dtype").partition("_")[0], ""))


def _hqq(scheme: Fields) -> Format | None:
    """A 16-bit scale and a 16-bit zero point for each group."""
    weights = Fields(Fields(scheme.section("quant_config")).section("weight_quant_params"))
    if not (bits := weights.ratio("nbits", 0)):
        return None
    return Format(f"int{bits:g}", bits + 32 / (weights.limit("group_size") or ROW), "fp16")


def _exllama(scheme: Fields) -> Format | None:
    """`bits` is the mean over the layers, scales included."""
    bits = scheme.ratio("bits", 0)
    return Format(f"int{round(bits)}", bits, "fp16") if bits else None


def _aqlm(scheme: Fields) -> Format:
    """Each group of weights is an index into each codebook."""
    group = scheme.size("in_group_size", 8) * scheme.size("out_group_size", 1)
    bits = scheme.size("num_codebooks", 1) * scheme.size("nbits_per_codebook", 16) / group
    return Format(f"int{round(bits)}", bits + 16 / ROW, "fp16")


def _named(name: str) -> Callable[[Fields], Format]:
    return lambda _: QUANTISED[name]


METHODS: dict[str, Callable[[Fields], Format | None]] = {
    **dict.fromkeys(("awq", "gptq", "auto-round", "auto_round", "awq_marlin", "marlin"), _grouped),
    **dict.fromkeys(("fp8", "fbgemm_fp8", "w8a8_fp8", "w4afp8"), _named("fp8")),
    "w8a8_int8": _named("w8a8"),
    "eetq": _named("int8"),
    "mxfp4": _named("mxfp4"),
    "nvfp4": _named("nvfp4"),
    "mxfp8": lambda _: modelopt_format("MXFP8"),
    "modelopt": lambda scheme: modelopt_format(scheme.text("quant_algo")),
    "bitsandbytes": _bitsandbytes,
    "quark": _quark,
    "hqq": _hqq,
    "exl2": _exllama,
    "exl3": _exllama,
    "aqlm": _aqlm,
    "mlx": _mlx,
}
