"""How one replica is spread over devices, and which spreads engines accept."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from infercalc_calc.model.architecture import Architecture
from infercalc_intake.errors import InputError

NARROW_EP = 8  # a wider one balances its experts as it runs, and may copy some
MOST_SPARE = 0.25  # of the experts
MOST_DEVICES = 64  # in one replica, where layouts are searched


@dataclass(frozen=True)
class Layout:
    """Parallel degrees of one replica, which takes tp × pp × dp devices.

    `dp` groups of `tp` ranks each run attention on their own requests, and share the routed
    experts. `ep` deals whole experts over those tp × dp ranks; ranks that remain split each
    expert's matrices. `cp` splits the cache along the sequence over ranks that would otherwise
    hold copies of it. Neither `ep` nor `cp` adds devices.
    """

    tp: int = 1
    pp: int = 1
    ep: int = 1
    dp: int = 1
    cp: int = 1

    @property
    def devices(self) -> int:
        return self.tp * self.pp * self.dp

    @property
    def stage_devices(self) -> int:
        """The ranks that hold one layer between them."""
        return self.tp * self.dp


def tensor_degrees(architecture: Architecture, most: int = 128) -> list[int]:
    """Each tp that divides the query heads, and divides or is a multiple of the KV heads."""
    heads = {block.heads for _, block in architecture.blocks if block.heads}
    shared = math.gcd(*(query for query, _ in heads))
    return [
        tp
        for tp in range(1, most + 1)
        if shared % tp == 0 and all(kv % tp == 0 or tp % kv == 0 for _, kv in heads)
    ]


def expert_degrees(architecture: Architecture, ranks: int) -> list[int]:
    """Each ep that divides both the ranks and the experts; or all the ranks, with spare experts."""
    experts = architecture.routing.experts if architecture.routing else 1
    degrees = [ep for ep in _divisors(ranks) if experts % ep == 0]
    can_spare = ranks > NARROW_EP and spare_experts(experts, ranks) <= MOST_SPARE * experts
    return sorted({*degrees, ranks}) if can_spare else degrees


def spare_experts(experts: int, ep: int) -> int:
    """Further copies of the busiest experts, which fill every rank alike: 32 for 256 on 144."""
    return -experts % ep


def context_degrees(architecture: Architecture, tp: int) -> list[int]:
    """Each cp that divides the number of copies of the cache."""
    splits = [cache.max_split for _, block in architecture.blocks for cache in block.caches]
    return _divisors(max(1, tp // max(splits, default=tp)))


def check_layout(architecture: Architecture, layout: Layout) -> None:
    """Refuse a layout that engines would refuse, naming the degrees that they accept."""
    tp, ranks = layout.tp, layout.stage_devices
    _check(
        "tp",
        tp,
        tensor_degrees(architecture, max(tp, 64)),
        "does not divide this model's attention heads evenly",
    )
    if layout.pp > architecture.layers:
        raise InputError(
            f"pp: {layout.pp} stages need as many layers. Use {architecture.layers} or fewer."
        )
    _check(
        "ep",
        layout.ep,
        expert_degrees(architecture, ranks),
        f"must divide both the experts and the {ranks} ranks (tp × dp) that hold them"
        if architecture.routing
        else "needs experts, and this model has none",
    )
    _check(
        "cp",
        layout.cp,
        context_degrees(architecture, tp),
        f"must divide the number of copies of the cache at tp {tp} (tp ÷ KV heads)",
    )


def common_layouts(
    architecture: Architecture, devices_per_node: int, most: int
) -> Iterator[Layout]:
    """The layouts that people deploy, smallest first: tp within a node, then pp over nodes."""
    degrees = [tp for tp in tensor_degrees(architecture, devices_per_node) if tp & (tp - 1) == 0]
    widest = degrees[-1]
    layouts = [Layout(tp=tp) for tp in degrees]
    layouts += [Layout(tp=widest, pp=pp) for pp in (2, 4, 8) if pp <= architecture.layers]
    yield from (layout for layout in layouts if layout.devices <= most)


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


def _check(field: str, degree: int, valid: list[int], problem: str) -> None:
    if degree not in valid:
        closest = sorted(sorted(valid, key=lambda other: abs(other - degree))[:8])
        raise InputError(
            f"{field}: {degree} {problem}. Use one of: {', '.join(map(str, closest))}."
        )
