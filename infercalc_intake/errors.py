"""The one error that bad input raises, and the wording that its messages share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be used. The message names the field and the fix."""


def nearest(name: str, choices: Iterable[str], count: int = 5) -> list[str]:
    """The choices that look most like `name`: those that contain it, then near spellings."""
    by_key = {choice.casefold(): choice for choice in choices}
    key = name.casefold().strip()[:200]
    containing = [known for known in by_key if key and key in known]
    close = difflib.get_close_matches(key, by_key, n=count, cutoff=0.5)
    return [by_key[known] for known in dict.fromkeys(containing + close)][:count]


def unknown(field: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`. Short lists are given whole."""
    options = list(choices)
    problem = f"{field}: {name[:80]!r} is not known."
    if len(options) <= 20:
        return InputError(f"{problem} Choose from: {', '.join(options)}.")
    close = nearest(name, options) or options[:5]
    return InputError(f"{problem} Nearest: {', '.join(close)}.")
