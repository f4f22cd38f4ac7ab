"""What a user should know about a plan's question and its fleet before trusting the answer."""

from calc.deployment import Deployment
from calc.model.precision import WIDE
from calc.plan.demand import TARGETS, share_too_long
from calc.plan.fleet import Fleet
from calc.plan.search import Search

NOTABLE_SHARE = 0.002


def question_warnings(search: Search) -> list[str]:
    question, demand, found = search.question, search.demand, []
    if not (question.replica_rate or any(getattr(demand, name) for name in TARGETS)):
        found.append("No latency target was given, so the fleet is sized for throughput alone.")
    if question.replica_rate:
        found.append(
            "The fleet rests on your replica_rate, which is taken to meet the targets; "
            "the latencies shown are predictions."
        )
    if (share := share_too_long(demand)) > NOTABLE_SHARE:
        found.append(
            f"About {share:.1%} of requests are longer than max_model_len "
            f"({demand.max_model_len:,}), and the engine would refuse them."
        )
    context = search.context.find_model(question.model).max_context
    if context and demand.max_model_len > context:
        found.append(
            f"max_model_len is past the model's context of {context:,} tokens; engines refuse to "
            "start unless it is extended."
        )
    if question.has_own_price and len({each.setup.hardware for each in search.options}) > 1:
        found.append("Your own price is applied to every device alike. Name one with hardware.")
    if question.has_own_price and question.provider:
        found.append("With your own price, provider is not used.")
    if question.purchase_usd_per_device:
        found.append(
            "The owned cost is depreciation and electricity: no staff, space or financing, and "
            "hosts only as far as purchase_usd_per_device and power_w include them."
        )
    return found


def quality_warnings(deployment: Deployment) -> list[str]:
    own = (*WIDE, deployment.model.precision.name)
    if deployment.precision.name in own and deployment.kv_format.name in WIDE:
        return []
    return ["What a narrower format does to the quality of answers is not modelled."]


def fleet_warnings(fleet: Fleet) -> list[str]:
    found = []
    if idle := fleet.devices_billed - fleet.devices:
        found.append(f"Instances are sold whole: the bill includes {idle:,} idle devices.")
    if fleet.price.offer and fleet.price.offer.kind == "spot":
        found.append("Spot instances can be taken back at short notice; see spare_replicas.")
    return found
