"""A period of the past, from a Prometheus server's HTTP API."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator

from infercalc_intake.errors import InputError
from infercalc_measure.audit.dialects import DIALECTS, NAMES
from infercalc_measure.audit.endpoint import Endpoint, UnreachableError
from infercalc_measure.audit.scrapes import START_TIME, Reading, Sample
from infercalc_measure.audit.settings import Watch

USUAL_DURATION_S = 3600
STEP_S = 300  # over a long period; a shorter one has the fewest steps
FEWEST_STEPS, MOST_STEPS = 60, 336
MAX_BYTES = 128 * 2**20

Series = tuple[dict[str, str], list[tuple[float, float]]]


def clock(endpoint: Endpoint) -> float | None:
    """The server's own time, or None if it is no Prometheus server."""
    try:
        answer = endpoint.json(endpoint.below("/api/v1/query", query="time()"), 2**20)
    except UnreachableError:
        return None
    match answer:
        case {"status": "success", "data": {"result": [int(now) | float(now), _]}}:
            return now
    return None


def history(endpoint: Endpoint, watch: Watch, now: float) -> list[Reading]:
    """The samples at even steps. A step has its last scrape's, and the time of that scrape."""
    seconds = watch.duration_s or USUAL_DURATION_S
    end = watch.end.timestamp() if watch.end else now
    steps = min(max(math.ceil(seconds / STEP_S), FEWEST_STEPS), MOST_STEPS)
    step = round(seconds / steps, 3)
    period = {"start": round(end - steps * step, 3), "end": round(end, 3), "step": step}
    matchers = "".join(f",{name}={json.dumps(v)}" for name, v in (watch.labels or {}).items())
    if watch.served_model:  # a replica's other series may lack the label
        matchers += f",model_name=~{json.dumps(_literal(watch.served_model) + '|')}"

    def ask(template: str, names: str) -> list[Series]:
        query = template.format(f"{{__name__=~{json.dumps(names)}{matchers}}}")
        return list(_series(endpoint, query, period))

    gauges = "|".join(f"{each.prefix}[:_]{each.running}" for each in DIALECTS)
    scraped = {
        (_key(labels), moment): time_s
        for labels, points in ask("timestamp({})", gauges)
        for moment, time_s in points
    }
    if not scraped:
        raise InputError(
            f"sources: {endpoint.place} has no metrics of vLLM, SGLang or llama.cpp in that "
            "period. Check that it scrapes them, and check --end, --labels and --served-model."
        )
    found = ask("{}", NAMES.removeprefix(f"{START_TIME}|"))
    found += ask(f"{{}} and on(instance) {{{{__name__=~{json.dumps(gauges)}}}}}", START_TIME)
    moments: dict[float, list[Sample]] = defaultdict(list)
    for labels, points in found:
        name, key = labels.pop("__name__", ""), _key(labels)
        for moment, value in points:
            moments[moment].append(Sample(name, labels, value, scraped.get((key, moment))))
    return [Reading(moment, [moments[moment]]) for moment in sorted(moments)]


def _literal(text: str) -> str:
    """A pattern that matches only this text."""
    return "".join(f"\\{c}" if c in r"\.+*?()|[]{}^$" else c for c in text)


def _key(labels: dict[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset(labels.items())


def _series(endpoint: Endpoint, query: str, period: dict[str, float]) -> Iterator[Series]:
    answer = endpoint.json(endpoint.below("/api/v1/query_range", query=query, **period), MAX_BYTES)
    try:
        for series in answer["data"]["result"]:
            points = [(float(moment), float(value)) for moment, value in series["values"]]
            labels = {name: str(value) for name, value in series["metric"].items()}
            yield labels, [point for point in points if math.isfinite(point[1])]
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(f"sources: {endpoint.place} did not answer as Prometheus does.") from None
