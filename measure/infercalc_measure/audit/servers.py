"""Which of the samples belong to the servers under audit, and to which of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from infercalc_intake.errors import InputError
from infercalc_measure.audit.activity import Dialect
from infercalc_measure.audit.dialects import DIALECTS
from infercalc_measure.audit.scrapes import START_TIME, Reading, Sample
from infercalc_measure.audit.settings import Watch
from infercalc_measure.audit.window import Labels, Scrape, Server, Snapshot

SERVER_LABELS = ("cluster", "namespace", "instance", "exported_instance", "pod", "replica")
"""What a collector adds to tell servers apart."""

COLLECTOR_LABELS = ("job", "prometheus_replica")
"""What tells apart two collectors of one server."""

NO_METRICS = (
    "no metrics of vLLM, SGLang or llama.cpp were found. SGLang needs --enable-metrics, and "
    "llama-server --metrics"
)

_Seen = tuple[Server, tuple[str | None, ...]]  # and by which collector


class Served(NamedTuple):
    dialect: Dialect
    model_name: str | None


def served(readings: Sequence[Reading], watch: Watch, engine: str | None) -> Served:
    """The one engine and model that the readings hold, or the one that the user chose."""
    gauges = {f"{d.prefix}{mark}{d.running}": d for d in DIALECTS for mark in ":_"}
    found = {
        Served(gauges[sample.name], sample.labels.get("model_name"))
        for reading in readings
        for samples in reading.sources
        for sample in samples
        if sample.name in gauges and _has_labels(sample, watch)
    }
    if not found:
        raise InputError(f"sources: {NO_METRICS}." + " Check --labels too." * bool(watch.labels))
    chosen = [
        each
        for each in found
        if engine in (None, each.dialect.engine) and watch.served_model in (None, each.model_name)
    ]
    if len(chosen) == 1:
        return chosen[0]
    names = sorted(f"{(e.model_name or 'a model')[:80]} on {e.dialect.engine}" for e in found)
    raise InputError(
        f"served_model: the metrics hold {', '.join(names[:20])}. Choose one with "
        "--served-model, --engine or --labels."
    )


def snapshots(readings: Sequence[Reading], chosen: Served, watch: Watch) -> list[Snapshot]:
    """Each moment at which any of the chosen servers answered.

    A server that two collectors scrape counts once, by the one that saw it more often.
    """
    moments = [dict(_scrapes(reading, chosen, watch)) for reading in readings]
    seen = Counter(key for moment in moments for key in moment)
    best = dict(sorted(seen, key=seen.__getitem__))
    found = (
        {server: scrape for (server, by), scrape in moment.items() if by == best[server]}
        for moment in moments
    )
    return list(filter(None, found))


def _has_labels(sample: Sample, watch: Watch) -> bool:
    return sample.labels.items() >= (watch.labels or {}).items()


def _scrapes(reading: Reading, chosen: Served, watch: Watch) -> Iterator[tuple[_Seen, Scrape]]:
    dialect = chosen.dialect
    prefix = re.compile(f"{dialect.prefix}[:_]|(?={START_TIME})")
    grouped: dict[_Seen, list[Sample]] = defaultdict(list)
    for place, samples in enumerate(reading.sources):
        for sample in samples:
            labels, own = sample.labels, prefix.match(sample.name)
            is_chosen = labels.get("model_name", chosen.model_name) == chosen.model_name
            if own and is_chosen and _has_labels(sample, watch):
                server = place, *map(labels.get, SERVER_LABELS)
                collector = tuple(map(labels.get, COLLECTOR_LABELS))
                grouped[server, collector].append(sample._replace(name=sample.name[own.end() :]))
    for key, samples in grouped.items():
        if gauge := next((each for each in samples if each.name == dialect.running), None):
            time_s = reading.time_s if gauge.time_s is None else gauge.time_s
            yield key, Scrape(time_s, _values(samples, dialect))


def _values(samples: Sequence[Sample], dialect: Dialect) -> dict[str, dict[Labels, float]]:
    """Ranks that describe the same requests count once. So does a total beside its priorities."""
    values: dict[str, dict[Labels, float]] = defaultdict(dict)
    has_total = {sample.name for sample in samples if not sample.labels.get("priority")}
    for name, labels, value, _ in samples:
        if not (labels.get("priority") and name in has_total):
            kept = frozenset((k, v) for k, v in labels.items() if v and k not in dialect.copies)
            values[name][kept] = max(value, values[name].get(kept, value))
    return dict(values)
