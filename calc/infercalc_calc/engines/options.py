"""A row of an engine's table of flags, by which its commands are both written and read."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from infercalc_intake.errors import InputError

Values = dict[str, Any]
"""By the keys of a table. True stands alone, and None and False are left out."""


class Option(NamedTuple):
    key: str  # the input that it sets, or a word that the engine's module turns into inputs
    names: str  # its spellings; the first is the one written
    is_switch: bool = False
    since: str | None = None  # the releases for which it is written; it is read for any
    until: str | None = None
    has_default_value: bool = False  # so that it may stand alone too

    @property
    def name(self) -> str:
        return self.names.split()[0]


def spelling(flag: str) -> str:
    """Engines take underscores for hyphens."""
    return flag.replace("_", "-")


@dataclass
class Reading:
    """A command's values on their way to being inputs."""

    values: Values = field(default_factory=dict)
    flags: dict[str, str] = field(default_factory=dict)  # as typed, by key
    unmodelled: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def take(self, key: str, default: Any = None) -> Any:
        return self.values.pop(key, default)

    def count(self, key: str, default: int = 0) -> int:
        """Take a whole number."""
        try:
            return int(self.take(key, default))
        except (ValueError, TypeError, OverflowError):
            raise InputError(f"command: {self.flags[key]} needs a whole number.") from None

    def number(self, key: str) -> float:
        """Take a number, or 0."""
        try:
            return float(self.take(key, 0))
        except (ValueError, TypeError):
            raise InputError(f"command: {self.flags[key]} needs a number.") from None

    def leave_out(self, key: str) -> None:
        """The flag is known, but not with this value."""
        self.values.pop(key, None)
        self.unmodelled.append(self.flags[key])

    def split_ranks(self, groups: int) -> None:
        """Where an engine's tp counts the ranks of all its attention groups."""
        ranks = self.count("tp", 1)
        if groups < 1 or ranks % groups:
            raise InputError(f"command: {groups} attention groups do not divide {ranks} ranks.")
        self.values |= {"tp": ranks // groups, "dp": groups}
