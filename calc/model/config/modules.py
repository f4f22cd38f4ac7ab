"""Match a quantiser's lists of modules (names, globs and `re:` patterns) to a layer's matrices."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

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
_SLOW = re.compile(r"\)[*+{]|\\\d")
MAX_PATTERNS = 500
MAX_WILDCARDS = 4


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
    """Patterns that are invalid, or that could take long to match, are kept in `skipped`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.skipped: list[str] = []
        self._names: dict[int | None, set[str]] = defaultdict(set)
        self._expressions: list[re.Pattern[str]] = []
        for pattern in dict.fromkeys(patterns):
            self._add(pattern)
        numbered = any(re.search(r"\d", each.pattern) for each in self._expressions)
        self.names_layers = numbered or any(layer is not None for layer in self._names)

    def _add(self, pattern: str) -> None:
        if pattern.startswith("re:"):
            self._add_expression(pattern[3:])
            return
        if not pattern or _ELSEWHERE.search(pattern):
            return
        found = _IN_LAYER.search(pattern.rstrip("*"))
        name = (pattern[found.end() :] if found else pattern).strip("*.").removesuffix(".weight")
        if re.search(r"[*?\[]", name):
            self._add_expression(fnmatch.translate(pattern.rstrip("*") + "*"), glob=True)
        elif found:
            self._names[None if found[1] == "*" else int(found[1])].add(name)
        else:
            self._names[None].add(name if "lm_head" not in name else "lm_head")

    def _add_expression(self, expression: str, glob: bool = False) -> None:
        wild = len(re.findall(r"[.\]wS][*+{]|\?", expression)) > MAX_WILDCARDS
        risky = not glob and (wild or _SLOW.search(expression))
        if risky or len(expression) > 1000 or len(self._expressions) >= MAX_PATTERNS:
            self.skipped.append(expression)
            return
        try:
            self._expressions.append(re.compile(expression))
        except (re.error, RecursionError, OverflowError):
            self.skipped.append(expression)

    def has(self, layer: int, module: str) -> bool:
        runs = _runs(module)
        if any(not runs.isdisjoint(self._names.get(key, ())) for key in (layer, None)):
            return True
        return any(
            expression.match(f"{prefix}layers.{layer}.{spelling}")
            for expression in self._expressions
            for prefix in _PREFIXES
            for spelling in _spellings(module)
        )

    def has_head(self) -> bool:
        names = ("lm_head", "language_model.lm_head")
        matched = any(each.match(name) for each in self._expressions for name in names)
        return matched or "lm_head" in self._names.get(None, ())
