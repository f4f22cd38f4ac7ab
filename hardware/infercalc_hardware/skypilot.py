"""SkyPilot's catalog of one cloud (`vms.csv`), as price records.

It has a row for each zone. For Google Cloud, hosts and GPUs have rows of their own.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import median
from typing import Any, NamedTuple

from infercalc_hardware.offer import Offer
from infercalc_intake.errors import InputError
from infercalc_intake.numbers import parse_number
from infercalc_intake.table import Row, Table

COLUMNS = (
    *("instance_type", "accelerator_name", "accelerator_count"),
    *("price", "spot_price", "region", "availability_zone"),
)
LARGE_DROP = 0.25  # below every known on-demand price of the provider, for the same device
PLACEHOLDER_USD = 700.0  # stands for a TPU's unknown price
LEFT_OUT = "Left out"  # how each sentence about that begins
_KINDS = {"on-demand": "price", "spot": "spot_price"}

_DEVICES = {
    **{name.upper(): name for name in ("t4", "l4", "l40", "l40s", "a10", "a10g", "a40", "v100")},
    **{name.upper(): name for name in ("b200", "b300", "gb200", "gb300", "gh200", "mi300x")},
    **{"V100-32GB": "v100-32gb", "A100": "a100-sxm-40gb", "A100-80GB": "a100-sxm-80gb"},
    **{"A100-80GB-SXM": "a100-sxm-80gb", "H100": "h100-sxm", "H100-SXM": "h100-sxm"},
    **{"H100-MEGA": "h100-sxm", "H100-NVL": "h100-nvl", "H200": "h200-sxm", "H200-SXM": "h200-sxm"},
    **{"RTXPRO6000": "rtx-pro-6000-server", "RTXA6000": "rtx-a6000", "A6000": "rtx-a6000"},
    **{"RTX4090": "rtx-4090", "INFERENTIA2": "inferentia2", "TRAINIUM2": "trainium2"},
}
_AS_CARDS = {"A100": "a100-pcie-40gb", "A100-80GB": "a100-pcie-80gb", "H100": "h100-pcie"}
_GCP_HOSTS = {
    **{("A100", n): f"a2-highgpu-{n}g" for n in (1, 2, 4, 8)},
    **{("A100-80GB", n): f"a2-ultragpu-{n}g" for n in (1, 2, 4, 8)},
    **{("H100", n): f"a3-highgpu-{n}g" for n in (1, 2, 4, 8)},
    **{("L4", n): f"g2-standard-{cpus}" for n, cpus in ((1, 4), (2, 24), (4, 48), (8, 96))},
    **{("RTXPRO6000", n): f"g4-standard-{48 * n}" for n in (1, 2, 4, 8)},
    **{("A100", 16): "a2-megagpu-16g", ("H100-MEGA", 8): "a3-megagpu-8g"},
    **{("H200", 8): "a3-ultragpu-8g", ("B200", 8): "a4-highgpu-8g"},
}
_TPUS = {"v5litepod": ("tpu-v5e", 1), "v5p": ("tpu-v5p", 2), "v6e": ("tpu-v6e", 1)}
"""The device, and how many of the size in a slice's name make one chip."""
_INSTANCE_NAMES = {"aws": r"[a-z][a-z\d-]+\.(\d*x?large|metal)", "azure": r"Standard_\w+"}


class Machine(NamedTuple):
    hardware: str
    instance: str
    devices: int
    region: str


class Prices(NamedTuple):
    records: list[dict[str, Any]]
    left_out: list[str]  # in sentences


def is_catalog(table: Table) -> bool:
    return len(set(COLUMNS[:3]) & set(table.columns)) > 1


def prices(table: Table, field: str, provider: str | None, known: Sequence[Offer]) -> Prices:
    """The median over each region's zones. The `known` offers expose prices that are wrong."""
    if missing := [name for name in (*COLUMNS[:4], "region") if name not in table.columns]:
        raise InputError(f"{field}: SkyPilot's catalog has a column for {missing[0]}. Put it back.")
    provider = _provider(table, field, provider)
    by_zone: dict[tuple[Machine, str], list[float]] = defaultdict(list)
    unknown: set[str] = set()
    for machine, parts in _machines(table, provider, field, unknown):
        for kind, column in _KINDS.items():
            amounts = [_amount(row, column, field) for row in parts]
            is_placeholder = machine.hardware.startswith("tpu") and amounts == [PLACEHOLDER_USD]
            if all(column in row for row in parts) and amounts[0] > 0 and not is_placeholder:
                by_zone[machine, kind].append(sum(amounts))
    found, floors = Prices([], []), _floors(known, provider)
    for (machine, kind), zones in by_zone.items():
        usd = round(median(zones), 6)
        if kind == "on-demand" and (doubt := _doubt(machine, usd, provider, floors)):
            where = f"{machine.instance} in {machine.region}"
            found.left_out.append(f"{LEFT_OUT} {where} at ${usd:.2f} an hour: {doubt}.")
        else:
            terms = {"provider": provider, "kind": kind, "usd_per_instance_hour": usd}
            found.records.append(machine._asdict() | terms)
    if unknown:
        found.left_out.append(
            f"{LEFT_OUT} rows with an unknown device, a part of one, or no host in their zone: "
            f"{', '.join(sorted(unknown))[:500]}."
        )
    return found


def _provider(table: Table, field: str, named: str | None) -> str:
    """The file does not name its cloud, but the three largest show in their instances' names."""
    shown = None
    if any("accelerator_name" in row and "instance_type" not in row for row in table):
        shown = "gcp"
    for provider, pattern in _INSTANCE_NAMES.items():
        if 2 * sum(bool(re.match(pattern, row.get("instance_type", ""))) for row in table) > len(
            table
        ):
            shown = provider
    if not (chosen := named or shown):
        raise InputError(
            f"{field}: this SkyPilot catalog does not say whose prices it has. Store it with "
            "`infercalc hardware --add FILE --provider NAME`."
        )
    return chosen.strip().lower()


def _amount(row: Row, column: str, field: str) -> float:
    return parse_number(row.get(column, 0), f"{field}, line {row.line}: {column}")


def _machines(
    table: Table, provider: str, field: str, unknown: set[str]
) -> Iterator[tuple[Machine, list[Row]]]:
    """Each machine in each zone, with the rows whose prices add up to its own."""
    rows = {
        tuple(row.get(name) for name in (*COLUMNS[:3], *COLUMNS[-2:])): row for row in table
    }  # some stand twice
    for row in rows.values():
        if not (name := row.get("accelerator_name", "").upper()) or "region" not in row:
            continue
        count, region = _amount(row, "accelerator_count", field), row["region"]
        with suppress(KeyError):
            if tpu := re.fullmatch(r"tpu-(\w+)-(\d{1,4})", name.lower()):
                device, per_chip = _TPUS[tpu[1]]
                yield Machine(device, tpu[0][4:], max(int(tpu[2]) // per_chip, 1), region), [row]
                continue
            if count >= 1 and count.is_integer():
                instance, parts = row.get("instance_type"), [row]
                if not instance:
                    instance = _GCP_HOSTS[name, int(count)]
                    parts.append(rows[instance, None, None, region, row.get("availability_zone")])
                yield (
                    Machine(_device(name, instance, provider), instance, int(count), region),
                    parts,
                )
                continue
        unknown.add(row["accelerator_name"][:40])


def _device(name: str, instance: str, provider: str) -> str:
    """SkyPilot has one name for a GPU on a board and the same on a card."""
    if instance.startswith("Standard_NC") and name == "H100":
        return "h100-nvl"
    is_card = instance.startswith("Standard_NC") or "pcie" in instance.lower()
    if provider == "lambda":
        is_card = "sxm" not in instance and "8x" not in instance
    return _AS_CARDS[name] if is_card and name in _AS_CARDS else _DEVICES[name]


def _floors(known: Sequence[Offer], provider: str) -> dict[str, float]:
    """By device, the lowest on-demand rate that the provider is known to ask."""
    own = (each for each in known if (each.provider, each.kind) == (provider, "on-demand"))
    dearest_first = sorted(own, key=lambda each: -each.usd_per_device_hour)
    return {each.hardware: each.usd_per_device_hour for each in dearest_first}


def _doubt(machine: Machine, usd: float, provider: str, floors: dict[str, float]) -> str | None:
    if (provider, machine.hardware) == ("gcp", "b200"):
        return "Google has no on-demand price for it, and this is that of a booking"
    floor = floors.get(machine.hardware, 0) * machine.devices
    if usd < (1 - LARGE_DROP) * floor:
        return f"the known price is ${floor:.2f}. If it has really fallen, add it as your own row"
    return None
