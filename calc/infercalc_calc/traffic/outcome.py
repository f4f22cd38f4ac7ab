"""What became of a logged request, and so whether a fleet must be sized for it."""

import re
from enum import Enum, auto
from functools import lru_cache

_TURNED_AWAY = re.compile(
    r"\b(408|425|429|499|5\d\d)\b|rate.?limit|too.?many|throttl|overload|time.?out|timed|deadline|"
    r"unavailable|exhausted|capacity|busy"
)
_INVALID = re.compile(
    r"\b4\d\d\b|invalid|bad.?request|unauthori|authenticat|forbidden|denied|not.?found|validation"
)
_FAILED = re.compile(r"error|fail|exception|cancel|abort|reject|refus|dropped")
_FALSE = {"false", "no", "0", "0.0"}


class Outcome(Enum):
    SERVED = auto()
    UNSERVED = auto()  # wanted, but turned away or failed: still demand
    INVALID = auto()  # the client's own mistake, which no fleet would have served


@lru_cache(maxsize=1024)
def outcome(status: str, success: str) -> Outcome:
    """From an HTTP status or its words, and a flag of success. Either may be empty."""
    words = status.casefold()
    if _TURNED_AWAY.search(words):
        return Outcome.UNSERVED
    if _INVALID.search(words):
        return Outcome.INVALID
    failed = _FAILED.search(words) or success.strip().casefold() in _FALSE
    return Outcome.UNSERVED if failed else Outcome.SERVED
