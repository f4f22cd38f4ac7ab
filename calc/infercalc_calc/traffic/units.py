"""What a log's bare numbers count: seconds, milliseconds or another unit."""

import numpy as np

from infercalc_calc.traffic.clock import Clock
from infercalc_calc.traffic.columns import stated_unit_s
from infercalc_intake.errors import InputError

_UNIX_UNITS = {1.0: "seconds", 1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}
_THIS_CENTURY_S = (1e9, 4e9)
_THESE_YEARS_S = (1.6e9, 2e9)  # 2020 to 2033
_FORMAT_UNITS = {"burstgpt": 1.0, "mooncake": 1e-3}


def unit_s(times: Clock, heading: str, log_format: str) -> float:
    """The seconds in one unit, as the heading, the values or the format settle it."""
    if not times.is_numeric:
        return 1.0
    values = times.seconds(1.0)
    typical = abs(float(np.median(values)))
    unix = next((u for u in _UNIX_UNITS if _within(typical * u, _THIS_CENTURY_S)), None)
    if stated := stated_unit_s(heading):
        if unix and unix < stated:  # in the stated unit these would lie centuries ahead
            return unix
        if unix and unix > stated and _within(typical * unix, _THESE_YEARS_S):
            raise InputError(
                f"trace: the numbers under {heading!r} look like Unix times in "
                f"{_UNIX_UNITS[unix]}, which is not the heading's unit. If they are, name the "
                "column timestamp. If not, count them from the first request."
            )
        return stated
    if unix:
        return unix
    if log_format not in _FORMAT_UNITS and times.could_be_spreadsheet_days():
        raise InputError(
            f"trace: the numbers under {heading!r} could be seconds or a spreadsheet's dates. "
            "Name the column time_s or time_days."
        )
    if np.any(values % 1) and np.ptp(values) < len(values):
        return 1.0  # as milliseconds they would be thousands of requests a second
    if log_format in _FORMAT_UNITS:
        return _FORMAT_UNITS[log_format]
    raise InputError(
        f"trace: the numbers under {heading!r} could be seconds or milliseconds. "
        "Name the column time_s or time_ms."
    )


def _within(value: float, bounds: tuple[float, float]) -> bool:
    return bounds[0] <= value <= bounds[1]
