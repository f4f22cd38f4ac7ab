"""The load that a server met, which is not always the one that its client was set to offer."""

from collections.abc import Mapping
from typing import Any

LONG_QUEUE = 200
"""Requests sent at once that count as a saturated load."""

BURST = 0.25
"""Requests that all arrive within this share of their mean latency count as sent at once."""


def latency_s(fields: Mapping[str, Any]) -> float:
    """A request's mean latency, or as much of it as was measured."""
    decoding_ms = (fields.get("tpot_ms") or 0) * ((fields.get("output_tokens") or 1) - 1)
    return float(fields.get("latency_ms") or (fields.get("ttft_ms") or 0) + decoding_ms) / 1e3


def in_flight(fields: Mapping[str, Any]) -> float:
    """The mean number of requests in flight, by Little's law."""
    return float(fields.get("requests_s") or 0) * latency_s(fields)


def is_burst(fields: Mapping[str, Any]) -> bool:
    """Whether a run at a rate had sent all its requests long before the first could end."""
    sent, rate = fields.get("requests"), fields.get("rate")
    if fields.get("load") != "open" or not (sent and rate):
        return False
    return bool(sent / rate < BURST * latency_s(fields))


def sent_at_once(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a run whose requests all came together: as many users, or a long queue.

    In a long queue the mean TTFT tells only how long the queue was, so it is left out.
    """
    kept = {name: value for name, value in fields.items() if name not in ("rate", "arrival_cv")}
    if (sent := fields.get("requests")) and sent < LONG_QUEUE:
        return kept | {"load": "closed", "concurrency": sent}
    kept.pop("ttft_ms", None)
    return kept | {"load": "saturated"}


def per_replica(fields: Mapping[str, Any], replicas: int) -> dict[str, Any]:
    """One replica's part of a run whose requests were dealt out to several in turn."""
    shared = ("rate", "output_tok_s", "requests_s", "goodput_requests_s", "mean_concurrency")
    part = {name: fields[name] / replicas for name in shared if fields.get(name)}
    for name in ("concurrency", "requests"):
        if fields.get(name):
            part[name] = max(1, round(fields[name] / replicas))
    if fields.get("concurrency") and fields.get("output_tok_s"):  # fewer users leave some idle
        part["output_tok_s"] = fields["output_tok_s"] * part["concurrency"] / fields["concurrency"]
    if fields.get("load") == "open":  # each gap is the sum of as many gaps as there are replicas
        part["arrival_cv"] = fields.get("arrival_cv", 1) / replicas**0.5
    return {**fields, **part}
