"""Number formats, and which weights of a model are held in which."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from infercalc_calc.model.architecture import Architecture
from infercalc_calc.model.blocks.attention import LatentAttention
from infercalc_calc.model.blocks.feed_forward import Dense, Experts
from infercalc_calc.model.parts import Role
from infercalc_hardware.accelerator import Compute


@dataclass(frozen=True)
class Format:
    """`bits` a value include scales and zero points. Matrices multiply in `compute`."""

    name: str
    bits: float
    compute: Compute

    @property
    def bytes_per_value(self) -> float:
        return self.bits / 8


@dataclass(frozen=True)
class Precision:
    """The format of each role. `name` is that of most weights."""

    name: str
    activation_dtype: str
    formats: tuple[tuple[Role, Format], ...] = ()  # other roles are as wide as the activations

    def format(self, role: Role) -> Format:
        return dict(self.formats).get(role, WIDE[self.activation_dtype])

    def bytes_per_param(self, role: Role) -> float:
        return self.format(role).bytes_per_value

    @property
    def activation_bytes(self) -> float:
        return WIDE[self.activation_dtype].bytes_per_value


def _by_name(*formats: Format) -> dict[str, Format]:
    return {each.name: each for each in formats}


WIDE = _by_name(Format("bf16", 16, "bf16"), Format("fp16", 16, "fp16"), Format("fp32", 32, "fp32"))

QUANTISED = _by_name(
    Format("fp8", 8 + 32 / 128**2, "fp8"),  # a 32-bit scale for each 128 × 128 block
    Format("w8a8", 8 + 16 / 4096, "int8"),  # a scale for each row
    Format("int8", 8 + 16 / 4096, "fp16"),
    Format("int4", 4 + (16 + 4) / 128, "fp16"),  # a scale and a zero point for each 128
    Format("nf4", 4 + 32 / 64, "fp16"),
    Format("nvfp4", 4 + 8 / 16, "fp4"),
    Format("mxfp4", 4 + 8 / 32, "fp4"),
)

GGUF_BITS = {
    "q2_k": 2.625,
    "q3_k": 3.4375,
    "iq4_xs": 4.25,
    "iq4_nl": 4.5,
    "q4_0": 4.5,
    "q4_k": 4.5,
    "q4_1": 5.0,
    "q5_0": 5.5,
    "q5_k": 5.5,
    "q5_1": 6.0,
    "q6_k": 6.5625,
    "q8_0": 8.5,
}
"""Bits a value of ggml's tensor types, from their block layouts."""

_GGUF_FILES = {
    # llama-quantize's name: (type of most tensors, mean bits in the layers of an 8B Llama)
    "q2_k": ("q2_k", 2.93),
    "q3_k_s": ("q3_k", 3.4375),
    "q3_k_m": ("q3_k", 3.84),
    "q3_k_l": ("q3_k", 4.19),
    "iq4_xs": ("iq4_xs", 4.28),
    "iq4_nl": ("iq4_nl", 4.52),
    "q4_0": ("q4_0", 4.5),
    "q4_1": ("q4_1", 5.0),
    "q4_k_s": ("q4_k", 4.54),
    "q4_k_m": ("q4_k", 4.80),
    "q5_0": ("q5_0", 5.5),
    "q5_1": ("q5_1", 6.0),
    "q5_k_s": ("q5_k", 5.5),
    "q5_k_m": ("q5_k", 5.65),
    "q6_k": ("q6_k", 6.5625),
    "q8_0": ("q8_0", 8.5),
}

K_BLOCK = 256
_GGUF_FALLBACKS = {
    **dict.fromkeys(("q2_k", "q3_k", "iq4_xs"), "iq4_nl"),
    "q4_k": "q5_0",
    "q5_k": "q5_1",
    "q6_k": "q8_0",
}
"""What llama-quantize writes where a row is no whole number of `K_BLOCK` values."""

KV_FORMATS = {
    **WIDE,
    **_by_name(Format("fp8", 8, "fp8"), Format("int8", 8, "fp16"), QUANTISED["nvfp4"]),
    **{
        name: Format(name, GGUF_BITS[name], "fp16")
        for name in ("q8_0", "q5_1", "q5_0", "q4_1", "q4_0")
    },
}

WEIGHT_DTYPES = (*WIDE, *QUANTISED, *_GGUF_FILES)
KV_DTYPES = tuple(KV_FORMATS)

_ALIASES = {
    alias: name
    for name, aliases in {
        "bf16": "bfloat16",
        "fp16": "float16 f16 half",
        "fp32": "float32 f32 float",
        "fp8": "float8 fp8_e4m3 fp8_e5m2 e4m3 e5m2 float8_e4m3fn fp8_dynamic",
        "int8": "w8a16",
        "w8a8": "smoothquant int8_w8a8",
        "int4": "awq gptq w4a16 awq_marlin gptq_marlin",
        "nf4": "bnb bitsandbytes",
        "nvfp4": "fp4",
        "q3_k_m": "q3_k",
        "q4_k_m": "q4_k",
        "q5_k_m": "q5_k",
    }.items()
    for alias in aliases.split()
}

LAYER_MATRICES = (Role.MIXER, Role.DENSE, Role.SHARED, Role.EXPERTS)
"""The roles that quantisers narrow unless told otherwise."""


def dtype_name(text: str) -> str:
    """The name that this project uses for a format: `torch.float16` and `F16` are `fp16`."""
    key = str(text).strip().casefold().removeprefix("torch.").replace("-", "_")
    return _ALIASES.get(key, key)


def at_activation_width(narrow: Format, activation_dtype: str) -> Format:
    """Weight-only formats multiply in the activations' format, whichever that is."""
    weight_only = narrow.compute in WIDE
    return replace(narrow, compute=WIDE[activation_dtype].compute) if weight_only else narrow


def blend(shares: Mapping[Format, int]) -> Format:
    """One format for parameters held in several: their mean width, under the commonest's name."""
    commonest = max(shares, key=lambda each: shares[each])
    if len(shares) == 1:
        return commonest
    bits = sum(each.bits * params for each, params in shares.items()) / sum(shares.values())
    return replace(commonest, bits=bits)


def is_gguf(name: str) -> bool:
    return name not in WIDE and name not in QUANTISED


def usual_precision(name: str, architecture: Architecture, activation_dtype: str) -> Precision:
    """That of the usual checkpoint in one of `WEIGHT_DTYPES`."""
    if name in WIDE:
        return Precision(name, name)
    if name in _GGUF_FILES:
        return gguf_precision(name, architecture)
    narrow = at_activation_width(QUANTISED[name], activation_dtype)
    roles = _usual_roles(name, architecture)
    return Precision(name, activation_dtype, tuple((role, narrow) for role in roles))


def _usual_roles(name: str, architecture: Architecture) -> tuple[Role, ...]:
    """MXFP4 checkpoints narrow only their experts; NVFP4 ones with experts spare the mixers."""
    if name == "mxfp4" and architecture.routing:
        return (Role.EXPERTS,)
    latent = any(isinstance(block, LatentAttention) for _, block in architecture.blocks)
    if name == "nvfp4" and (latent or architecture.routing):
        return (Role.DENSE, Role.SHARED, Role.EXPERTS)
    return LAYER_MATRICES


def gguf_precision(name: str, architecture: Architecture) -> Precision:
    """As llama-quantize writes it: tables are narrowed too, the head to no less than Q6_K."""
    tensor_type, layer_bits = _GGUF_FILES[name]
    table_bits = GGUF_BITS[tensor_type]
    head_bits = max(table_bits, GGUF_BITS["q6_k"])
    if architecture.hidden % K_BLOCK:
        table_bits = GGUF_BITS[_GGUF_FALLBACKS.get(tensor_type, tensor_type)]
        layer_bits, head_bits = _fallen_back(name, architecture), GGUF_BITS["q8_0"]
    bits = {
        **dict.fromkeys(LAYER_MATRICES, layer_bits),
        Role.EMBEDDING: table_bits,
        Role.HEAD: head_bits,
    }
    formats = [(role, Format(name, width, "fp16")) for role, width in bits.items()]
    full = Format("fp32", 32, "fp16")
    return Precision(name, "fp16", (*formats, (Role.ROUTER, full), (Role.VECTORS, full)))


def _fallen_back(name: str, architecture: Architecture) -> float:
    """Mean bits of the layers where no row is a whole number of `K_BLOCK` values.

    A mixture holds a share of its matrices in Q6_K, and those fall back to Q8_0. Without a gate,
    the down matrices that it favours are half of the feed-forward instead of a third.
    """
    tensor_type, layer_bits = _GGUF_FILES[name]
    usual = GGUF_BITS[_GGUF_FALLBACKS.get(tensor_type, tensor_type)]
    feed_forwards = [
        block for _, block in architecture.blocks if isinstance(block, Dense | Experts)
    ]
    width = architecture.routing.width if architecture.routing else None
    down_falls_back = any((width or block.intermediate) % K_BLOCK for block in feed_forwards)
    if tensor_type not in ("q4_k", "q5_k") or not down_falls_back:
        return max(layer_bits, usual)
    wider = (layer_bits - GGUF_BITS[tensor_type]) / (GGUF_BITS["q6_k"] - GGUF_BITS[tensor_type])
    wider *= 1 if all(block.gated for block in feed_forwards) else 3 / 2
    return usual + wider * (GGUF_BITS["q8_0"] - usual)
