"""Make a model's weight bytes those of the tensors in its files."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from infercalc_calc.model.model import Model
from infercalc_calc.model.parts import Role
from infercalc_calc.model.sizes import weight_bytes

_ROLES = {
    Role.VISION: r"vision|visual|audio|projector|^mlp1\.|^(v|a|mm)\.",
    Role.HEAD: r"lm_head|^output\.weight|embed_out|output_layer",
    Role.EMBEDDING: r"embed_tokens|embeddings|embed_in|embed_positions|wte|wpe|_embd",
    Role.VECTORS: r"norm|(^|\.)ln_|[._]bias$|conv1d|sinks",
    Role.ROUTER: r"router|\.gate\.(weight|wg)|ffn_gate_inp",
    Role.SHARED: r"shared_(expert|mlp)|_shexp",
    Role.EXPERTS: r"\.experts\.|_exps|block_sparse_moe|ffn_(gate|up|down)\.\d",
    Role.DENSE: r"mlp|ffn|feed_forward|\.fc\d|mixer\.(up|down)_proj",
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in _ROLES.items()}
_LAYER = re.compile(r"(?:^|\.)(?:layers|blk)\.(\d{1,9})\.")
_NEVER_LOADED = re.compile(
    r"(^|\.)mtp[._]|nextn|inv_freq|rope_f(reqs|actors)|masked_bias$|\.(attn|attention)\.bias$"
)


@dataclass(frozen=True)
class Tensor:
    name: str
    values: int
    size: int  # bytes
    dtype: str


def role_of(name: str) -> Role:
    return next((role for role, found in _PATTERNS.items() if found.search(name)), Role.MIXER)


def loaded(tensors: Iterable[Tensor], layers: int) -> list[Tensor]:
    """Without buffers, and the layers past the last that only speculative decoding loads."""

    def is_loaded(name: str) -> bool:
        layer = _LAYER.search(name)
        beyond = layer and int(layer[1]) >= layers and role_of(name) is not Role.VISION
        return not (beyond or _NEVER_LOADED.search(name))

    return [tensor for tensor in tensors if is_loaded(tensor.name)]


def bytes_by_role(model: Model, tensors: Iterable[Tensor]) -> Counter[Role]:
    """A tied table counts once, under the head. A role that the model lacks joins the mixers."""
    found: Counter[Role] = Counter()
    architecture = model.architecture
    table = architecture.params(Role.HEAD)
    tables = []
    for tensor in tensors:
        role = role_of(tensor.name)
        if architecture.tied and role in (Role.EMBEDDING, Role.HEAD) and tensor.values == table:
            tables.append(tensor.size)
        else:
            found[role] += tensor.size
    found[Role.HEAD] += max(tables, default=0)
    present = [role for role in Role if architecture.params(role)]
    for role in set(found) - set(present):
        fallback = Role.HEAD if role is Role.EMBEDDING or Role.MIXER not in present else Role.MIXER
        found[fallback] += found.pop(role)
    return found


def with_stored_bytes(model: Model, stored: Counter[Role]) -> Model:
    """Each role's width becomes its bytes over its parameters, so the sum is exact.

    Where unusual names leave a large role without bytes, all roles are scaled alike instead.
    """
    architecture, precision = model.architecture, model.precision
    params = {role: architecture.params(role) for role in Role if architecture.params(role)}
    bits = {role: 8 * stored[role] / count for role, count in params.items()}
    large = [role for role, count in params.items() if 100 * count > architecture.params()]
    if any(bits[role] < 1 for role in large if role is not Role.VISION):
        scale = stored.total() / weight_bytes(architecture, precision)
        bits = {role: scale * precision.format(role).bits for role in params}
    formats = tuple((role, replace(precision.format(role), bits=bits[role])) for role in params)
    return replace(model, precision=replace(precision, formats=formats))
