"""The values of a sweep, as people give them: `1,4,16`, a sequence, or a single one."""

import re
from collections.abc import Iterable

from pydantic import BeforeValidator

MAX_VALUES = 64


def _listed(value: object) -> tuple[object, ...]:
    if isinstance(value, str):
        if re.search(r"\d,0\d\d(?![\d.])", value):
            raise ValueError(f"commas separate values, so write {value[:40]!r} with no thousands.")
        value = re.findall(r"[^,;\s]+", value[:10_000])
    listed = tuple(value) if isinstance(value, Iterable) else (value,)
    if not 1 <= len(listed) <= MAX_VALUES:
        raise ValueError(f"give from 1 to {MAX_VALUES} values, such as 1,4,16.")
    return listed


Listed = BeforeValidator(_listed)
"""For a field of the type `Annotated[tuple[..., ...], Listed]`."""
