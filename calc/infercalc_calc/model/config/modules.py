"""Match a quantiser's lists of modules (names, globs and `re:` patterns) to a layer's matrices."""

import fnmatch
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from infercalc_intake.errors import InputError

_PREFIXES = ("model.", "model.language_model.", "language_model.model.", "backbone.")
_CONTAINERS = {
    "self_attn": ("self_attn", "attn", "attention", "self_attention", "mixer"),
    "linear_attn": ("linear_attn", "mamba", "mixer", "conv"),
    "mlp": ("mlp", "feed_forward", "block_sparse_moe", "ffn", "moe", "mixer"),
}
_LEAVES = {
    "q_proj": ("q_proj", "qkv_proj", "query_key_value"),
    "k_proj": ("k_proj", "qkv_proj", "query_key_value"),
    "v_proj": ("v_proj", "qkv_proj", "query_key_value"),
    "in_proj": ("in_proj", "in_proj_qkv", "in_proj_qkvz"),
    "gate_proj": ("gate_proj", "gate_up_proj", "w1"),
    "up_proj": ("up_proj", "gate_up_proj", "w3"),
    "down_proj": ("down_proj", "w2"),
}
_IN_LAYER = re.compile(r"(?:^|\.)(?:layers|h|blocks)\.(\d{1,5}|\*)(?:\.|$)")
_ELSEWHERE = re.compile(r"vision|visual|audio|projector|mtp")
_ONE_LAYER = re.compile(r"layers\\?\.(\d{1,5})\\\.")
MAX_LENGTH = 1000
MAX_SECONDS = 3


def _could_be_slow(expression: str) -> bool:
    """Repeated groups, or many wildcards and groups, can take an age over one short name."""
    wildcards = len(re.findall(r"[.\]wSD][*+{]|[^(]\?", expression))
    return wildcards > 4 or expression.count("(") > 6 or bool(re.search(r"\)[*+{]", expression))


@cache
def _spellings(module: str) -> tuple[str, ...]:
    """What checkpoints call this matrix within its layer."""
    container, _, rest = module.partition(".")
    middle, _, leaf = rest.rpartition(".")
    middles = {
        "shared_experts": ("shared_experts", "shared_expert", "shared_mlp"),
        "experts.0": ("experts.0", "experts"),
    }.get(middle, (middle,))
    return tuple(
        ".".join(filter(None, (each, between, end)))
        for each in _CONTAINERS.get(container, (container,))
        for between in middles
        for end in _LEAVES.get(leaf, (leaf,))
    )


@cache
def _runs(module: str) -> frozenset[str]:
    """Every run of whole path segments that names this matrix or a module around it."""
    paths = [spelling.split(".") for spelling in _spellings(module)]
    runs = {".".join(p[a:b]) for p in paths for a in range(len(p)) for b in range(a, len(p) + 1)}
    return frozenset(runs)


class ModuleList:
    """Patterns that are invalid, or that could take long to match, are kept in `skipped`.

    Names and expressions are filed under the layer that they name, or None for any.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self.skipped: list[str] = []
        self._names: dict[int | None, set[str]] = defaultdict(set)
        self._expressions: dict[int | None, list[re.Pattern[str]]] = defaultdict(list)
        self._deadline = time.process_time() + MAX_SECONDS
        for pattern in dict.fromkeys(patterns):
            self._check_time()
            self._add(pattern)
        numbered = any(re.search(r"\d", each.pattern) for each in self._expressions[None])
        self.names_layers = numbered or bool({*self._names, *self._expressions} - {None})

    def _check_time(self) -> None:
        if time.process_time() > self._deadline:
            raise InputError("model: quantization_config has too many patterns to match.")

    def _add(self, pattern: str) -> None:
        if len(pattern) > MAX_LENGTH:
            self.skipped.append(pattern)
        elif pattern.startswith("re:"):
            self._add_expression(pattern[3:], risky=_could_be_slow(pattern))
        elif pattern and not _ELSEWHERE.search(pattern):
            self._add_name(pattern)

    def _add_name(self, pattern: str) -> None:
        found = _IN_LAYER.search(pattern.rstrip("*"))
        name = (pattern[found.end() :] if found else pattern).strip("*.").removesuffix(".weight")
        inner_wildcard = re.search(r"[*?\[]", name)
        if inner_wildcard or (name and re.search(r"\w\*$|^\*\w", pattern)):
            self._add_expression(fnmatch.translate(pattern.rstrip("*") + "*"), risky=False)
        if inner_wildcard:
            return
        if found:
            self._names[None if found[1] == "*" else int(found[1])].add(name)
        elif name:
            self._names[None].add("lm_head" if "lm_head" in name else name)

    def _add_expression(self, expression: str, risky: bool) -> None:
        try:
            compiled = None if risky else re.compile(expression)
        except (re.error, RecursionError, OverflowError):
            compiled = None
        if compiled is None:
            self.skipped.append(expression)
            return
        one_layer = None if "|" in expression else _ONE_LAYER.search(expression)
        self._expressions[int(one_layer[1]) if one_layer else None].append(compiled)

    def _matches(self, layer: int | None, names: Sequence[str]) -> bool:
        for expression in (*self._expressions.get(layer, ()), *self._expressions[None]):
            self._check_time()
            if any(map(expression.match, names)):
                return True
        return False

    def has(self, layer: int, module: str) -> bool:
        runs = _runs(module)
        if any(not runs.isdisjoint(self._names.get(key, ())) for key in (layer, None)):
            return True
        if not (self._expressions[None] or layer in self._expressions):
            return False
        names = [f"{p}layers.{layer}.{each}" for p in _PREFIXES for each in _spellings(module)]
        return self._matches(layer, names)

    def has_head(self) -> bool:
        named = "lm_head" in self._names.get(None, ())
        return named or self._matches(None, ("lm_head", "language_model.lm_head"))
