"""Samples of metrics, and the text in which servers expose them."""

import math
import re
from typing import NamedTuple

from infercalc_intake.errors import InputError

MAX_BYTES = 16 * 2**20
START_TIME = "process_start_time_seconds"

_WORD_LABELS = ("finished_reason", "reason", "engine_type", "cache_dtype")
_SAMPLE = re.compile(r"^[ \t]*([a-zA-Z_:][\w:]*[{ \t].*)", re.MULTILINE)


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float
    time_s: float | None = None  # when it was scraped, where the source says


class Reading(NamedTuple):
    """All the samples of one moment. Each source is a list, and may hold several servers."""

    time_s: float | None
    sources: list[list[Sample]]


def parse_scrape(text: str, field: str, names: str) -> list[Sample]:
    """The samples whose names match the pattern `names`.

    Only their lines are parsed, so a title or a shell's prompt in the file does no harm. Names,
    and labels other than a model's or a server's, may have any letter case.
    """
    from prometheus_client.parser import text_string_to_metric_families

    wanted = re.compile(rf"(?:{names})[{{ \t]", re.IGNORECASE)
    lines = [line.strip() for line in _SAMPLE.findall(text) if wanted.match(line)]
    try:
        return [
            Sample(
                each.name.lower(),
                _lowered(each.labels),
                float(each.value),
                _seconds(each.timestamp),
            )
            for family in text_string_to_metric_families("\n".join(lines))
            for each in family.samples
            if math.isfinite(each.value)
        ]
    except (ValueError, IndexError, OverflowError):
        raise InputError(
            f"{field}: a line of the metrics is damaged or cut short. Save the page again, as in "
            "`curl -s http://127.0.0.1:8000/metrics > before.txt`."
        ) from None


def _seconds(timestamp: object) -> float | None:
    return float(timestamp) if isinstance(timestamp, int | float) else None


def _lowered(labels: dict[str, str]) -> dict[str, str]:
    return {
        name.lower(): value.lower() if name.lower() in _WORD_LABELS else value
        for name, value in labels.items()
    }
