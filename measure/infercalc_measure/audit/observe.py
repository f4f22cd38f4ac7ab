"""From the user's sources to a window on the servers' metrics."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, permutations
from pathlib import Path
from typing import Any, NamedTuple

from infercalc_intake.errors import InputError
from infercalc_intake.text import Progress, read_text
from infercalc_measure.audit.dialects import NAMES
from infercalc_measure.audit.scrapes import MAX_BYTES, START_TIME, Reading, Sample, parse_scrape
from infercalc_measure.audit.servers import NO_METRICS, Served, served, snapshots
from infercalc_measure.audit.settings import Watch
from infercalc_measure.audit.window import Snapshot, Window
from infercalc_measure.startup.recognise import read_startup

MOST_RESTARTS = 2
"""Of one address while it is watched. With more, several servers take turns to answer it."""

Given = str | os.PathLike[str] | bytes


class Observed(NamedTuple):
    served: Served
    window: Window
    told: dict[str, Any]  # what the sources say of the setup


def observe(
    sources: Sequence[Given],
    watch: Watch,
    engine: str | None,
    check: Callable[[Mapping[str, Any]], object],
    progress: Progress,
) -> Observed:
    """`check` is given what is told of the setup before any wait, and may raise an error."""
    addresses = [each for each in sources if isinstance(each, str) and _is_address(each)]
    saved, logged = _read_files([each for each in sources if each not in addresses])
    if bool(addresses) == bool(saved):
        raise InputError("sources: give saved scrapes, or addresses: one kind, and not both.")

    def told(readings: Sequence[Reading]) -> dict[str, Any]:
        dialect, model_name = served(readings, watch, engine)
        if logged.get("engine", dialect.engine) != dialect.engine:
            raise InputError("sources: the start-up log is another engine's than the metrics.")
        return {"engine": dialect.engine} | ({"model": model_name} if model_name else {}) | logged

    if addresses:
        from infercalc_measure.audit.live import read_addresses

        readings, watched = read_addresses(addresses, watch, lambda r: check(told([r])), progress)
    else:
        readings, watched = _paired(saved, watch), False
    chosen = served(readings, watch, engine)
    moments = snapshots(readings, chosen, watch)
    if saved and len(moments) == 2:
        _check_pairs(*moments)
    if watched:
        _check_one_server_an_address(moments)
    return Observed(chosen, Window.over(moments), told(readings))


def _is_address(text: str) -> bool:
    """Text that may hold a credential is never taken for the name of a missing file."""
    return bool(re.search(r"://|[@?]|:\d+(/|$)", text)) and not os.path.exists(text)  # noqa: PTH110


def _read_files(files: Sequence[Given]) -> tuple[list[list[Sample]], dict[str, Any]]:
    """The scrapes among the files, and the setup in a start-up log."""
    saved, logged = [], {}
    for number, file in enumerate(files, 1):
        name = f"file {number}" if isinstance(file, bytes) else str(file)
        text = read_text(file if isinstance(file, bytes) else Path(file), name, max_bytes=MAX_BYTES)
        samples = parse_scrape(text, name, NAMES)
        if any(sample.name != START_TIME for sample in samples):
            saved.append(samples)
        elif startup := read_startup(text):
            logged = startup.setup
        else:
            raise InputError(f"{name}: {NO_METRICS}.")
    return saved, logged


def _paired(saved: Sequence[list[Sample]], watch: Watch) -> list[Reading]:
    if watch.end:
        raise InputError("end: it is a time in a Prometheus server's past. Leave it out.")
    if len(saved) == 1:
        return [Reading(None, [saved[0]])]
    if len(saved) % 2:
        raise InputError("sources: give two scrapes of each replica, the earlier one first.")
    is_timed = all(sample.time_s for samples in saved for sample in samples)
    if not (watch.duration_s or is_timed):
        raise InputError("duration_s: give the seconds between the two scrapes.")
    return [Reading(0, list(saved[::2])), Reading(watch.duration_s, list(saved[1::2]))]


def _check_pairs(before: Snapshot, after: Snapshot) -> None:
    """Saved scrapes may be cut short, or given in another order, which a start time shows."""
    for server in before.keys() & after.keys():
        first, second = before[server], after[server]
        if not (second.follows(first) or second.has_restarted_since(first)):
            raise InputError(
                "sources: the later scrape lacks counters that the earlier one has. It was cut "
                "short, or the server restarted and has served nothing yet. Scrape it again."
            )
        if first.started and first.started == second.started and second.has_fallen_since(first):
            raise InputError(
                "sources: the counters fall, and the server did not restart. Give the earlier "
                "scrape first."
            )
    for one, other in permutations(before.keys() & after.keys(), 2):
        first, second = after[one], before[other]
        is_same = first.started and first.started == second.started and one[1:] == other[1:]
        if is_same and any(first.counters().values()) and not second.has_fallen_since(first):
            raise InputError(
                "sources: these are scrapes of one server. Give only its first and its last: "
                "further pairs stand for further replicas."
            )


def _check_one_server_an_address(moments: Sequence[Snapshot]) -> None:
    for server in moments[0]:
        scrapes = [each[server] for each in moments if server in each]
        if len(scrapes) < 2:
            raise InputError("sources: a server answered once, and no more. Is it still running?")
        if sum(b.has_restarted_since(a) for a, b in pairwise(scrapes)) > MOST_RESTARTS:
            raise InputError(
                "sources: the counters keep falling, as when several servers answer one address. "
                "Give each replica's own address, or the Prometheus server that scrapes them."
            )
