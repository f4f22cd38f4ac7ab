"""One layer's feed-forward, from the fields."""

from infercalc_calc.model.architecture import Block
from infercalc_calc.model.blocks.feed_forward import Dense, Experts
from infercalc_calc.model.config.fields import Fields, round_up
from infercalc_calc.model.config.schedule import FeedForward
from infercalc_intake.errors import InputError


def read_feed_forward(fields: Fields, kind: FeedForward) -> Block | None:
    if kind is FeedForward.NONE or fields.flag("no_feed_forward"):
        return None
    return _experts(fields) if kind is FeedForward.EXPERTS else _dense(fields)


def _intermediate(fields: Fields) -> int:
    stated = fields.size("intermediate_size") // fields.size("intermediate_divisor", 1)
    if stated:
        return stated
    if fields.get("expansion_ratio") is None:
        return fields.need("intermediate_size")
    multiple = fields.size("intermediate_multiple", 1)
    expanded = int(fields.need("hidden_size") * fields.ratio("expansion_ratio", 4))
    return round_up(expanded, multiple)


def _dense(fields: Fields) -> Dense:
    width = fields.size("dense_intermediate_size") or _intermediate(fields)
    if fields.flag("use_double_wide_mlp") and fields.flag("shares_kv"):
        width *= 2
    return Dense(width, fields.flag("gated_mlp", True), fields.flag("mlp_bias"))


def _shared_width(fields: Fields, expert_width: int) -> int:
    count = fields.size("num_shared_experts")
    stated = fields.size("shared_expert_intermediate_size")
    if fields.flag("dense_beside_experts"):
        return _intermediate(fields)
    return stated or count * expert_width


def _experts(fields: Fields) -> Experts:
    experts = fields.need("num_experts")
    active = fields.size("num_experts_per_tok")
    if not active:
        active = 2
        fields.warn("num_experts_per_tok is not stated; 2 experts a token are assumed.")
    if active > experts:
        raise InputError(
            f"model: num_experts_per_tok ({active}) exceeds the number of experts ({experts})."
        )
    for unused in ("intermediate_size", "dense_intermediate_size"):
        fields.get(unused)  # stated even where every layer has experts
    width = fields.size("moe_intermediate_size") or _intermediate(fields)
    shared_gate = fields.need("hidden_size") * fields.flag("shared_expert_gate")
    return Experts(
        experts=experts,
        active=active,
        intermediate=width,
        shared_intermediate=_shared_width(fields, width),
        gated=fields.flag("gated_mlp", True),
        bias=fields.flag("expert_bias"),
        small_params=shared_gate + experts * fields.flag("router_bias"),
        latent=fields.size("moe_latent_size"),
    )
