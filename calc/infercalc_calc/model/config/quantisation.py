"""A checkpoint's precision: which matrices its `quantization_config` narrows, and to what."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from infercalc_calc.model.architecture import LayerGroup
from infercalc_calc.model.config.fields import Fields, as_section, invalid
from infercalc_calc.model.config.modules import ModuleList
from infercalc_calc.model.config.schemes import METHODS, W4A8_EXPERTS, group_format, modelopt_format
from infercalc_calc.model.parts import Role
from infercalc_calc.model.precision import (
    LAYER_MATRICES,
    QUANTISED,
    WIDE,
    Format,
    Precision,
    at_activation_width,
    blend,
    dtype_name,
)

_SKIP_LISTS = (
    "modules_to_not_convert",
    "ignore",
    "ignored_layers",
    "exclude",
    "exclude_modules",
    "llm_int8_skip_modules",
)
_PER_MODULE = ("extra_config", "layer_quant_config", "modules_in_block_to_quantize")


@dataclass(frozen=True)
class _Rule:
    format: Format
    targets: ModuleList | None = None  # None: every linear layer


def read_precision(
    wrapper: Fields, text: Fields, hidden: int, layers: Sequence[LayerGroup]
) -> tuple[Precision, str | None, str | None]:
    """The weights' precision, any declared format of the cache, and why the first is unknown.

    Engines serve a 32-bit checkpoint at 16 bits unless told otherwise, and so does this.
    """
    stated = dtype_name(text.text("torch_dtype") or wrapper.text("torch_dtype"))
    wide = WIDE["fp16" if stated == "fp16" else "bf16"]
    scheme = _scheme(wrapper, text)
    precision = _quantised(scheme, text, hidden, layers, wide)
    cache_only = _kv_dtype(scheme) and not _method(scheme).replace("compressed-tensors", "")
    unknown = None
    if not precision and scheme.config and not cache_only:
        method = scheme.text("quant_algo") or _method(scheme) or "no quant_method"
        unknown = f"quantization_config ({method[:40]}) is not understood"
    elif not precision and stated not in (*WIDE, "", "auto"):
        unknown = f"the dtype is {stated[:40]}, but no quantisation is declared"
    return precision or Precision(wide.name, wide.name), _kv_dtype(scheme), unknown


def _quantised(
    scheme: Fields, text: Fields, hidden: int, layers: Sequence[LayerGroup], wide: Format
) -> Precision | None:
    """None where the scheme narrows nothing, or nothing that is understood."""
    if not (rules := _rules(scheme)):
        return None
    skip = ModuleList(_skipped_names(scheme))
    if unapplied := _unapplied(scheme, rules, skip):
        text.warn(f"Part of quantization_config is not applied: {unapplied[0][:60]!r}.")
    shares = _layer_shares(hidden, layers, rules, skip, wide)
    expert_dtype = text.text("expert_dtype") or scheme.text("expert_dtype")
    if expert_dtype == "fp4" and Role.EXPERTS in shares:
        shares[Role.EXPERTS] = Counter({QUANTISED["mxfp4"]: shares[Role.EXPERTS].total()})
    if _method(scheme) == "w4afp8" and Role.EXPERTS in shares:
        shares[Role.EXPERTS] = Counter({W4A8_EXPERTS: shares[Role.EXPERTS].total()})
    narrow = sum(shares.values(), Counter[Format]())
    del narrow[wide]
    if not narrow:
        return None
    formats = {role: blend(counts) for role, counts in shares.items()}
    formats |= _table_formats(scheme, rules, skip)
    ordered = [
        (role, at_activation_width(formats[role], wide.name)) for role in Role if role in formats
    ]
    return Precision(blend(narrow).name, wide.name, tuple(ordered))


def _skipped_names(scheme: Fields) -> list[str]:
    """GPTQModel lists what it skips in `dynamic`, as expressions after `-:`."""
    listed = [name for key in _SKIP_LISTS for name in _names(scheme, key)]
    return listed + [f"re:{key[2:]}" for key in _dynamic(scheme) if key.startswith("-:")]


def _dynamic(scheme: Fields) -> list[str]:
    rules = scheme.get("dynamic")
    return list(map(str, rules)) if isinstance(rules, dict) else []


def _module_lists(rules: Sequence[_Rule], skip: ModuleList) -> list[ModuleList]:
    return [skip, *(rule.targets for rule in rules if rule.targets)]


def _unapplied(scheme: Fields, rules: Sequence[_Rule], skip: ModuleList) -> list[str]:
    """Patterns that could not be matched, and settings for single modules."""
    patterns = [pattern for each in _module_lists(rules, skip) for pattern in each.skipped]
    own_widths = [key for key in _dynamic(scheme) if not key.startswith("-:")]
    return patterns + own_widths + [key for key in _PER_MODULE if scheme.get(key)]


def _scheme(wrapper: Fields, text: Fields) -> Fields:
    """Model Optimizer's own file nests the fields; MLX states no method."""
    sections = (
        wrapper.section("quantization_config")
        or text.section("quantization_config")
        or wrapper.section("compression_config")
    )
    nested = as_section("quantization", sections.get("quantization"))
    if isinstance(mlx := wrapper.get("quantization"), dict) and "bits" in mlx:
        return Fields({**mlx, "quant_method": "mlx"})
    return Fields({**sections, **nested})


def _method(scheme: Fields) -> str:
    if scheme.get("quant_algo"):
        return "modelopt"
    if scheme.get("load_in_4bit") or scheme.get("load_in_8bit"):
        return "bitsandbytes"
    return scheme.text("quant_method").casefold()


def _names(scheme: Fields, key: str) -> list[str]:
    names = scheme.items(key) or []
    if not all(isinstance(name, str) for name in names):
        raise invalid(key, names, "a list of module names")
    return names


def _rules(scheme: Fields) -> list[_Rule]:
    """Rules that name their modules come before those that take all the rest."""
    rules = []
    for key, section in list(scheme.section("config_groups").items())[:32]:
        group = Fields(as_section(key, section))
        targets = _names(group, "targets")
        if group.section("weights"):
            named = ModuleList(targets) if targets and "Linear" not in targets else None
            rules.append(_Rule(group_format(group), named))
    if rules:
        return sorted(rules, key=lambda rule: rule.targets is None)
    by_format = defaultdict(list)
    for module, section in scheme.section("quantized_layers").items():
        if found := modelopt_format(Fields(as_section(module, section)).text("quant_algo")):
            by_format[found].append(module)
    if by_format:
        return [_Rule(found, ModuleList(modules)) for found, modules in by_format.items()]
    read = METHODS.get(_method(scheme))
    only = read(scheme) if read else None
    return [_Rule(only)] if only else []


def _layer_shares(
    hidden: int,
    layers: Sequence[LayerGroup],
    rules: Sequence[_Rule],
    skip: ModuleList,
    wide: Format,
) -> dict[Role, Counter[Format]]:
    """For each role, the parameters held in each format."""
    if any(each.names_layers for each in _module_lists(rules, skip)):
        visits = [(index, layer, 1) for index, layer in enumerate(layers)]
    else:
        visits = [(0, layer, count) for layer, count in Counter(layers).items()]
    shares: dict[Role, Counter[Format]] = defaultdict(Counter)
    for index, layer, count in visits:
        for part in (part for block in layer.blocks for part in block.weights(hidden)):
            if part.role in LAYER_MATRICES and part.params:
                applying = (
                    rule.format
                    for rule in rules
                    if rule.targets is None or rule.targets.has(index, part.module)
                )
                held = wide if skip.has(index, part.module) else next(applying, wide)
                shares[part.role][held] += count * part.params
    return shares


def _table_formats(scheme: Fields, rules: Sequence[_Rule], skip: ModuleList) -> dict[Role, Format]:
    """The head stays wide unless it is asked for by name. MLX narrows both tables."""
    if _method(scheme) == "mlx":
        return dict.fromkeys((Role.HEAD, Role.EMBEDDING), rules[0].format)
    for rule in rules:
        named = rule.targets.has_head() if rule.targets else scheme.flag("lm_head")
        if named and not skip.has_head():
            return {Role.HEAD: rule.format}
    return {}


def _kv_dtype(scheme: Fields) -> str | None:
    declared = scheme.get("kv_cache_scheme") or scheme.get("kv_cache_quant_algo")
    if isinstance(declared, dict):
        kinds = {"float8": "fp8", "int8": "int8", "float4": "nvfp4"}
        return kinds.get(f"{declared.get('type')}{declared.get('num_bits')}")
    name = dtype_name(str(declared))
    return name if name in ("fp8", "int8", "nvfp4") else None
