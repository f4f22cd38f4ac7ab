"""The catalog at a glance."""

from infercalc import formatting as show
from infercalc.dashboard.charts.base import (
    BLUE,
    ORANGE,
    Figure,
    Trace,
    axis,
    column,
    figure,
    hovering,
    points,
)
from infercalc.dashboard.tables import Rows


def value_map(devices: Rows, chosen: str) -> Figure:
    """Bandwidth against price. Names show on hovering, since many devices lie close together."""

    def marks(name: str, rows: Rows, colour: str) -> Trace:
        x, y = column(rows, "usd_per_device_hour"), column(rows, "bandwidth_gb_s")
        labels = (
            f"{row['name']}, {show.number(row['memory_gb_nominal'])} GB\n"
            f"{show.usd(row['usd_per_device_hour'])} at {row['provider']}"
            for row in rows
        )
        return hovering(points(name, x, y, colour), labels)

    traces = [
        marks("Other devices", [row for row in devices if row["id"] != chosen], BLUE),
        marks("The chosen device", [row for row in devices if row["id"] == chosen], ORANGE),
    ]
    return figure(traces, axis("USD a device-hour", log=True), axis("Bandwidth, GB/s", log=True))
