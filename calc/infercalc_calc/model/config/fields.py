"""A config's fields under one set of names: checked, with defaults, and noting which were read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from infercalc_calc.model.config.families import Family
from infercalc_calc.model.config.names import NAMES
from infercalc_intake.errors import InputError

MAX_SIZE = 10**12
"""No size is larger, which keeps every product within a float."""


@dataclass(frozen=True)
class Fields:
    """A view of a config: of the whole, or of one layer where a field is a list over layers."""

    config: Mapping[str, Any]
    family: Family = field(default_factory=Family)
    layer: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    unknowns: list[str] = field(default_factory=list)

    def at(self, layer: int, overrides: Mapping[str, Any]) -> "Fields":
        return replace(self, layer=layer, overrides={**self.overrides, **overrides})

    def find(self, name: str) -> tuple[str, Any]:
        """The key that states `name` and its value. A stated null hides the family's default."""
        own = self.family.names.get(name)
        keys = tuple(own.split()) if own is not None else NAMES.get(name, (name,))
        self.read.update(keys)
        if name in self.family.fixed:
            return name, self.family.fixed[name]
        if name in self.overrides:
            return name, self.overrides[name]
        for source in (self.overrides, self.config, self.family.defaults):
            if stated := [key for key in keys if key in source]:
                key = next((key for key in stated if source[key] is not None), stated[0])
                return key, source[key]
        return name, self.family.defaults.get(name)

    def get(self, name: str) -> Any:
        return self.find(name)[1]

    def _for_layer(self, name: str) -> tuple[str, Any]:
        key, value = self.find(name)
        if isinstance(value, list) and value:
            return key, value[min(self.layer or 0, len(value) - 1)]
        return key, value

    def size(self, name: str, default: int = 0) -> int:
        """A whole number; `default` where it is absent, null or zero."""
        key, value = self._for_layer(name)
        if value is None or value is False or value == "auto":
            return default
        return whole(key, value) or default

    def need(self, name: str) -> int:
        """A whole number without which there is no model."""
        if size := self.size(name):
            return size
        raise InputError(f"model: the config needs a positive {name}; add it.")

    def limit(self, name: str) -> int | None:
        """A size that configs switch off with null, zero or a negative number."""
        value = self.get(name)
        return None if isinstance(value, int) and value < 0 else self.size(name) or None

    def ratio(self, name: str, default: float) -> float:
        key, value = self._for_layer(name)
        if value is None:
            return default
        if not isinstance(value, int | float) or not 0 < value <= 10**6:
            raise invalid(key, value, "a number above 0 and up to a million")
        return float(value)

    def flag(self, name: str, default: bool = False) -> bool:
        key, value = self.find(name)
        if isinstance(value, str) and value.casefold() in ("true", "false"):
            raise invalid(key, value, "true or false, without quotes")
        return default if value is None else bool(value)

    def text(self, name: str, default: str = "") -> str:
        key, value = self.find(name)
        if value is not None and not isinstance(value, str):
            raise invalid(key, value, "text")
        return value or default

    def items(self, name: str) -> list[Any] | None:
        key, value = self.find(name)
        if value is not None and not isinstance(value, list):
            raise invalid(key, value, "a list")
        return value

    def indices(self, name: str) -> set[int] | None:
        """A list of layer numbers."""
        values = self.items(name)
        return None if values is None else {whole(name, value) for value in values}

    def section(self, name: str) -> Mapping[str, Any]:
        return as_section(*self.find(name))

    def warn(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def unknown(self, message: str) -> None:
        """A doubt that may decide the size: `model` warns of it, and estimates are refused."""
        self.warn(message)
        self.unknowns.append(message)


Restated = dict[str, Any]
Rule = Callable[[Fields], Restated]


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def invalid(key: str, value: Any, expected: str) -> InputError:
    shown = "a huge number" if isinstance(value, int) and value.bit_length() > 99 else repr(value)
    return InputError(f"model: {key} must be {expected}, not {shown[:60]}.")


def whole(key: str, value: Any) -> int:
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if not number or not 0 <= value <= MAX_SIZE or value != int(value):
        raise invalid(key, value, f"a whole number from 0 to {MAX_SIZE:,}")
    return int(value)


def as_section(key: str, value: Any) -> Mapping[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise invalid(key, value, "a JSON object")
    return value or {}
