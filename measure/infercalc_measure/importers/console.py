"""The summaries that vLLM's and SGLang's benchmarks print, as the records that they would save."""

import re
from typing import Any

BANNER = re.compile(r"serving benchmark result", re.IGNORECASE)

_LABELS = {
    "successful requests": "completed",
    "failed requests": "failed",
    "benchmark duration": "duration",
    "total input tokens": "total_input_tokens",
    "total generated tokens": "total_output_tokens",
    "output token throughput": "output_throughput",
    "request goodput": "request_goodput",
    "request rate configured": "request_rate",
    "traffic request rate": "request_rate",
    "maximum request concurrency": "max_concurrency",
    "max request concurrency": "max_concurrency",
    "max reqeuest concurrency": "max_concurrency",  # as SGLang once spelled it
    "burstiness factor": "burstiness",
    "accept length": "accept_length",
    "acceptance length": "spec_decode_acceptance_length",
    "acceptance rate": "spec_decode_acceptance_rate",
    "traffic ramp-up strategy": "ramp_up_strategy",
    "peak concurrent requests": "max_concurrent_requests",
    "concurrency": "concurrency",
}
_RETOKENIZED = "total generated tokens (retokenized)"
_SETTINGS = ("request_rate", "max_concurrency", "burstiness", "ramp_up_strategy")
_SELF_TIMED = "self timing is set"
_LABEL = re.compile(rf"(?:^|[^a-z ] ?)({'|'.join(_LABELS)})(?: \([a-z/%]+\))?$")
_TIMING = re.compile(r"\b(mean|median|p\d\d) (ttft|tpot|itl|e2el|e2e latency) \(ms\)$")
_LONGEST_LINE = 400


def records(text: str) -> list[dict[str, Any]]:
    """A record for each summary in a log. Older versions print the load before the banner."""
    found: list[dict[str, Any]] = []
    before: dict[str, Any] = {}
    block: dict[str, Any] | None = None
    for raw in text.split("\n"):
        line = " ".join(raw[-_LONGEST_LINE:].casefold().split())
        if BANNER.search(line):
            found.append(block := before)
            before = {}
        elif line.endswith("=" * 20):
            block = None
        elif _SELF_TIMED in line:
            before["request_rate"] = "trace"
        elif entry := _entry(line):
            if block is not None:
                block[entry[0]] = entry[1]
            elif entry[0] in _SETTINGS:
                before[entry[0]] = entry[1]
    for record in found:
        if "failed" in record:  # versions that print this print any finite rate too
            record.setdefault("request_rate", "inf")
    return found


def _entry(line: str) -> tuple[str, str] | None:
    """A line's key and value. A log may put a time or a process before the label."""
    label, _, value = (part.strip() for part in line.rpartition(":"))
    value = value.partition(" (")[0]
    if label.endswith(_RETOKENIZED):
        return "total_output_tokens_retokenized", value
    if timing := _TIMING.search(label):
        return f"{timing[1]}_{timing[2].replace(' ', '_')}_ms", value
    known = _LABEL.search(label)
    return (_LABELS[known[1]], value) if known else None
