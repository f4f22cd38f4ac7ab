"""What an engine logs as it starts, and the ways of finding it that the engines' readers share."""

import re
from dataclasses import dataclass
from typing import Any

GIB = 2**30
NUMBER = r"(\d[\d,]{0,20}(?:\.\d{1,20})?)"
MEMORY = ("kv_tokens", "kv_pool_bytes_per_device", "weight_bytes_per_device")


@dataclass
class Startup:
    """Memory is one device's. None is not logged."""

    setup: dict[str, Any]  # under the names of an estimate's inputs
    kv_tokens: float | None = None  # of one data-parallel group
    kv_pool_bytes: float | None = None
    weight_bytes: float | None = None
    failure: str | None = None  # why it did not start after all

    def __post_init__(self) -> None:
        unsaid = (None, "", "None", "auto")
        self.setup = {name: value for name, value in self.setup.items() if value not in unsaid}

    def memory(self, dp: float) -> dict[str, int | None]:
        """Under an estimate's names, whose tokens are those of all `dp` groups."""
        figures = self.kv_tokens and self.kv_tokens * dp, self.kv_pool_bytes, self.weight_bytes
        return {name: round(v) if v else None for name, v in zip(MEMORY, figures, strict=True)}


def every(text: str, pattern: str) -> list[Any]:
    """Lines have prefixes, so a pattern is not anchored. `<n>` stands for a number."""
    return re.findall(pattern.replace("<n>", NUMBER).replace(" ", r"[ \t]+"), text, re.IGNORECASE)


def last(text: str, *patterns: str) -> str | None:
    """The group in the last match of the first pattern that has one."""
    return next((found[-1] for pattern in patterns if (found := every(text, pattern))), None)


def figure(text: str, *patterns: str, unit: float = 1) -> float | None:
    found = last(text, *patterns)
    return None if found is None else float(found.replace(",", "")) * unit


def since_last(text: str, marker: str) -> str:
    """The log from the line of its last marker on, since a file may hold several starts."""
    starts = [each.start() for each in re.finditer(marker, text, re.IGNORECASE)]
    return text[text.rfind("\n", 0, starts[-1]) + 1 :] if starts else text


def argument(text: str, name: str) -> str | None:
    """The first value of `name=value` or `'name': value`. Others, such as keys, are never read."""
    found = re.search(rf"\b{name}(?:=|': )'?([^,'(){{}}\s]{{1,300}})", text, re.IGNORECASE)
    return found and found[1]


def out_of_memory(text: str, ready: str) -> str | None:
    failed = every(text, "out of memory|OutOfMemoryError") and not every(text, ready)
    return "it ran out of memory" if failed else None
