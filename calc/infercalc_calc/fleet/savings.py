"""Another precision or engine that would cut a plan's bill by much, on the same device."""

from typing import Any, NamedTuple

from infercalc_calc.engines import engines
from infercalc_calc.fleet.job import search_job, settle_job
from infercalc_calc.fleet.search import Option, Search, search
from infercalc_calc.fleet.settle import settle
from infercalc_calc.model.precision import WIDE
from infercalc_calc.traffic.trace import Trace

NOTABLE_SAVING = 0.2


class Saving(NamedTuple):
    name: str  # of the input
    option: Option


def savings(found: Search, best: Option, busy: Trace | None) -> list[Saving]:
    """Only choices that the user left open are tried, and only where measurements back them."""
    question = found.question
    if question.is_reverse or question.replicas or question.replica_rate or not best.is_priced:
        return []
    enough, same = (
        (1 - NOTABLE_SAVING) * best.fleet.usd_per_month,
        {"hardware": (best.setup.hardware,)},
    )
    kept = []
    for name, values in _open_choices(found, best).items():
        other = (search_job if question.requests else search)(
            question.model_copy(update=same | {name: values}), found.demand, found.context
        )
        if best.replayed and _cheaper(other, enough):
            other = settle(other, busy)
        elif best.pace and best.pace.replayed_requests and _cheaper(other, enough):
            other = settle_job(other)
        kept += [Saving(name, option) for option in _cheaper(other, enough)[:1]]
    return kept


def _cheaper(found: Search, usd_per_month: float) -> list[Option]:
    cheaper = (each for each in found.plans if each.fleet.usd_per_month <= usd_per_month)
    return [each for each in cheaper if found.candidates.priced(each.row).basis != "unmeasured"]


def _open_choices(found: Search, best: Option) -> dict[str, Any]:
    question, deployment = found.question, found.candidates.priced(best.row).deployment
    choices: dict[str, tuple[str, ...]] = {}
    has_fp8 = deployment.accelerator.native_tflops("fp8")
    if not question.weight_dtype and deployment.precision.name in WIDE and has_fp8:
        choices["weight_dtype"] = ("fp8",)
    if not (question.engine or question.engine_version):
        servers = (
            x for x in engines().values() if x.serves and x.newest_measured and not x.reserves_slots
        )
        choices["engine"] = tuple(each.name for each in servers if each is not deployment.engine)
    return choices
