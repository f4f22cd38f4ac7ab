"""Watching servers' /metrics pages for a while, or asking the Prometheus server that did."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress

import httpx

from infercalc_intake.errors import InputError
from infercalc_intake.text import Progress
from infercalc_measure.audit import prometheus
from infercalc_measure.audit.dialects import NAMES
from infercalc_measure.audit.endpoint import Endpoint, UnreachableError
from infercalc_measure.audit.scrapes import MAX_BYTES, START_TIME, Reading, Sample, parse_scrape
from infercalc_measure.audit.servers import NO_METRICS
from infercalc_measure.audit.settings import Watch

USUAL_DURATION_S = 60
POLL_S, MOST_POLLS = 2, 120


def read_addresses(
    addresses: Sequence[str], watch: Watch, check: Callable[[Reading], object], progress: Progress
) -> tuple[list[Reading], bool]:
    """The readings, and whether they were watched here. `check` sees the first before the wait."""
    with ExitStack() as stack:
        endpoints = [stack.enter_context(closing(Endpoint(each))) for each in addresses]
        if len({each.url for each in endpoints}) < len(endpoints):
            raise InputError("sources: an address is given twice. Give each replica's once.")
        for each in endpoints:
            if not _is_page(each.url) and (now := prometheus.clock(each)):
                if len(endpoints) > 1:
                    raise InputError("sources: give one Prometheus server, and no other address.")
                return prometheus.history(each, watch, now), False
        if watch.end:
            raise InputError("end: only a Prometheus server keeps the past. Leave it out.")
        return _watched(endpoints, watch.duration_s or USUAL_DURATION_S, check, progress), True


def _is_page(url: httpx.URL) -> bool:
    return url.path.rstrip("/").endswith(("metrics", "/federate"))


def _scraped(endpoint: Endpoint) -> list[Sample]:
    url = endpoint.url
    if url.path.rstrip("/") in ("", "/v1"):
        url = url.copy_with(path="/metrics")
    asked = time.monotonic()
    text = endpoint.text(url, MAX_BYTES)
    taken = (asked + time.monotonic()) / 2
    samples = parse_scrape(text, endpoint.place, NAMES)
    if all(sample.name == START_TIME for sample in samples):
        raise UnreachableError(
            f"sources: at {endpoint.place} {NO_METRICS}. For a Prometheus server, give its root."
        )
    return [each if each.time_s else each._replace(time_s=taken) for each in samples]


def _watched(
    endpoints: Sequence[Endpoint],
    seconds: float,
    check: Callable[[Reading], object],
    progress: Progress,
) -> list[Reading]:
    """A server that stops answering is missing from those readings."""
    readings = [Reading(None, [_scraped(each) for each in endpoints])]
    check(readings[0])
    began, polls = time.monotonic(), min(math.ceil(seconds / POLL_S), MOST_POLLS)
    for poll in range(1, polls + 1):
        time.sleep(max(began + seconds * poll / polls - time.monotonic(), 0))
        sources: list[list[Sample]] = [[] for _ in endpoints]
        for samples, endpoint in zip(sources, endpoints, strict=True):
            with suppress(UnreachableError):
                samples += _scraped(endpoint)
        readings.append(Reading(None, sources))
        progress(poll / polls)
        if time.monotonic() > began + seconds:
            break
    return readings
