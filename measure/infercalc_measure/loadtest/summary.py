"""From the outcomes of one level of load to the fields of a measurement."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from infercalc_measure.loadtest.schedule import Level
from infercalc_measure.loadtest.stream import Outcome
from infercalc_measure.measurement import lengths, spread

LATE_S = 0.025
LATE_SHARE = 0.1  # of the mean TTFT
LENGTH_MISS = 0.1
FEW_FOR_A_TAIL = 20


def failures(outcomes: Sequence[Outcome]) -> str:
    """The commonest reasons why requests failed, with their counts."""
    reasons = Counter(outcome.error for outcome in outcomes if outcome.error)
    return ", ".join(f"{count} × {reason}" for reason, count in reasons.most_common(3))


def summarise(
    level: Level, outcomes: Sequence[Outcome], targets: Mapping[str, float]
) -> tuple[dict[str, Any], list[str]]:
    """The fields and the notes. At least one request must have succeeded.

    Times and lengths are those of the requests that succeeded. Rates are over the whole
    test, from the first request's due time to the last answer. `targets` are in seconds.
    """
    good = [outcome for outcome in outcomes if outcome.error is None]
    duration = max(o.ended for o in outcomes) - min(o.due for o in outcomes)
    inputs = [outcome.input_tokens or 0 for outcome in good]
    outputs = [outcome.output_tokens or 0 for outcome in good]
    cached = [outcome.cached_tokens for outcome in good if outcome.cached_tokens is not None]
    fields = {
        **level.load_fields(),
        **lengths("input", inputs),
        **lengths("output", outputs),
        **spread("ttft", [outcome.ttft for outcome in good]),
        **spread("tpot", [outcome.tpot for outcome in good if outcome.tpot is not None]),
        **spread("itl", [b - a for outcome in good for a, b in pairwise(outcome.chunks)]),
        **spread("latency", [outcome.latency for outcome in good]),
        "stat": "mean",
        "output_tok_s": sum(outputs) / duration,
        "requests": len(outcomes),
        "duration_s": duration,
        "requests_s": len(good) / duration,
        "goodput_requests_s": sum(_meets(outcome, targets) for outcome in good) / duration,
        "mean_concurrency": sum(o.ended - o.sent for o in outcomes) / duration,
        "error_rate": 1 - len(good) / len(outcomes),
        "timeout_rate": fmean(outcome.timed_out for outcome in outcomes),
        "cached_share": min(1, sum(cached) / sum(inputs)) if cached else None,
    }
    notes = _notes(level, outcomes, fields)
    if fields.get("tpot_ms") == 0:  # every answer came in one piece, at its end
        fields = {k: value for k, value in fields.items() if not k.startswith(("ttft", "tpot"))}
        notes.append("the run did not stream, so it has no TTFT or TPOT")
    if targets:
        limits = (f"{name} within {seconds * 1e3:g} ms" for name, seconds in targets.items())
        notes.append(f"goodput counts requests with {' and '.join(limits)}")
    late = float(np.percentile([outcome.sent - outcome.due for outcome in outcomes], 95))
    if late > max(LATE_S, LATE_SHARE * fmean(outcome.ttft for outcome in good)):
        fields["noisy"] = True
        notes.append(f"noisy: this client fell behind, sending {late * 1e3:.0f} ms late at p95")
    return fields, notes


def _meets(outcome: Outcome, targets: Mapping[str, float]) -> bool:
    return all((getattr(outcome, name) or 0) <= limit for name, limit in targets.items())


def _notes(level: Level, outcomes: Sequence[Outcome], fields: Mapping[str, Any]) -> list[str]:
    notes = []
    if fields["error_rate"]:
        notes.append(f"failures: {failures(outcomes)}")
    sent = level.requests[: len(outcomes)]
    for name in ("input_tokens", "output_tokens"):
        asked = fmean(getattr(request, name) for request in sent)
        if abs(fields[name] / asked - 1) > LENGTH_MISS:
            notes.append(f"{name} averaged {fields[name]:.0f} where {asked:.0f} were asked for")
    if len(outcomes) < FEW_FOR_A_TAIL:
        notes.append(f"{len(outcomes)} requests are too few for a p95")
    if not level.concurrency and len(outcomes) < len(level.requests):
        notes.append(f"stopped after {len(outcomes)} of {len(level.requests)} requests")
    return notes
