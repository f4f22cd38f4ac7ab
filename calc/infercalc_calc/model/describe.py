"""An architecture in words, one line for each kind of layer."""

from collections import Counter

from infercalc_calc.model.architecture import Architecture, Block
from infercalc_calc.model.blocks.attention import Attention, CompressedAttention, LatentAttention
from infercalc_calc.model.blocks.base import Combined
from infercalc_calc.model.blocks.feed_forward import Experts
from infercalc_calc.model.blocks.recurrent import Recurrent


def _reach(block: Block) -> str:
    """How far attention sees, where that is not everything."""
    if not block.caches:
        return ", over images"
    first = block.caches[0]
    window = f", window {first.window:,}" if first.window else ""
    span = f", top {first.span:,}" if first.span else ""
    return window + span + ("" if first.stored else ", shared cache")


def _describe(block: Block) -> str:
    match block:
        case Attention(query_heads=heads, kv_heads=kv_heads, head_dim=head_dim):
            return f"attention ({heads} heads, {kv_heads} KV, of {head_dim}{_reach(block)})"
        case LatentAttention(query_heads=heads, expanded_cache=True):
            return f"latent attention ({heads} heads, each one cached{_reach(block)})"
        case LatentAttention(query_heads=heads, kv_rank=rank, rope_dim=rope):
            return f"latent attention ({heads} heads, latent {rank + rope}{_reach(block)})"
        case CompressedAttention(query_heads=heads, ratio=ratio):
            distant = f", then 1 entry in {ratio}" if ratio else ""
            return f"compressed attention ({heads} heads{_reach(block)}{distant})"
        case Recurrent(state_values=state):
            return "recurrent" if state else "convolution"
        case Experts(experts=experts, active=active, intermediate=width):
            shared = f", shared {block.shared_intermediate:,}" if block.shared_intermediate else ""
            return f"{active} of {experts} experts ({width:,}{shared})"
        case Combined(parts=parts):
            return " + ".join(map(_describe, parts))
    return f"feed-forward ({block.width:,})"


def describe_layers(architecture: Architecture) -> list[str]:
    counts: Counter[str] = Counter()
    for group in architecture.groups:
        counts[" + ".join(map(_describe, group.blocks)) or "no blocks"] += group.count
    return [f"{count} × {words}" for words, count in counts.items()]
