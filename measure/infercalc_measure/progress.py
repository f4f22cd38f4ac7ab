"""How a long run reports on itself, and on the points that it could not measure."""

from collections.abc import Callable
from typing import Any

Progress = Callable[[float, int, str], None]
"""Called with the points done (a fraction while one is under way), their total, and a few words."""

Failure = dict[str, Any]
"""The fields that say which point it was, and its `error`."""


def silent(done: float, total: int, text: str) -> None:
    """The progress callback of a caller that gave none."""
