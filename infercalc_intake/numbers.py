"""Numbers as people type them, and which mark a table uses for decimals."""

import math
import numbers
import re
from collections.abc import Iterable
from typing import Literal

from infercalc_intake.errors import InputError

MAX_COUNT = 2**53

DecimalMark = Literal[".", ",", "?"]

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_SPACED = re.compile(r"[+-]?\d{1,3}([ _'’\u00a0\u202f\u2009]\d{3})+([.,]\d+)?", re.ASCII)
_COMMA_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?", re.ASCII)
_POINT_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?", re.ASCII)
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?", re.ASCII)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_DOLLARS = re.compile(r"^(US\$|\$|USD)\s*|\s*(\$|USD)$")
_SUFFIX_POWERS = {"k": 1, "m": 2}


class Ambiguous(str):
    """A cell such as `1,024` or `1.024` in a table that does not show its decimal mark."""


def _bare(text: str) -> str:
    return _DOLLARS.sub("", text.strip().replace("−", "-"))


def _plain(text: str) -> str | None:
    """The number in Python's spelling, or None. A lone `1,024` is a thousand and more."""
    if len(text) > 64:
        return None
    text = _bare(text)
    if _PLAIN.fullmatch(text):
        return text
    if _SPACED.fullmatch(text):
        return re.sub(r"[^\d.,+-]", "", text).replace(",", ".")
    if _COMMA_GROUPS.fullmatch(text):
        return text.replace(",", "")
    if _DECIMAL_COMMA.fullmatch(text) or _POINT_GROUPS.fullmatch(text):
        return text.replace(".", "").replace(",", ".")
    return None


def is_number(text: str) -> bool:
    """Whether the text is a number in any of the spellings that are read."""
    return _plain(text) is not None


def problem(field: str, value: object, complaint: str) -> InputError:
    """The error for one value, which is quoted and cut short."""
    huge = isinstance(value, int) and abs(value) > 10**60
    shown = "the value" if huge else repr(value[:60] if isinstance(value, str) else value)[:70]
    return InputError(f"{field}: {shown} {complaint}" if field else f"{shown} {complaint}")


def parse_number(text: object, field: str) -> float:
    """A finite number: `1234.5`, `1,234.5`, `1 234,5`, `1.234,5`, `0,9`, `$2.50` or `90%`.

    One comma before exactly three digits groups thousands, unless the table that it came
    from uses decimal commas. Booleans are not numbers.
    """
    if isinstance(text, Ambiguous):
        fix = f"Write {text[:-4]}{text[-3:]} for thousands, or {text}0 for decimals."
        raise problem(field, str(text), f"is ambiguous in this file. {fix}")
    if isinstance(text, str):
        percent = text.rstrip().endswith("%")
        if (plain := _plain(text.rstrip().removesuffix("%"))) is None:
            raise problem(field, text, "is not a number.")
        number = float(plain) / 100 if percent else float(plain)
    elif isinstance(text, numbers.Real) and not isinstance(text, bool):
        try:
            number = float(text)
        except OverflowError:
            number = math.inf
    else:
        raise problem(field, text, "is not a number.")
    if not math.isfinite(number):
        raise problem(field, text, "is not a finite number.")
    return number


def expand_suffix(text: object, thousand: int = 1000) -> object:
    """`20k` as 20,000 and `1.5M` as 1,500,000. Anything else is returned as it is."""
    bare = text.strip() if isinstance(text, str) else ""
    if (power := _SUFFIX_POWERS.get(bare[-1:].lower())) and is_number(bare[:-1]):
        return min(max(parse_number(bare[:-1], ""), -1), MAX_COUNT) * thousand**power
    return text


def parse_tokens(text: object, field: str) -> int:
    """A count of tokens. As in context lengths, k is 1,024 and M is 1,048,576."""
    return parse_count(text, field, thousand=1024)


def parse_count(text: object, field: str, thousand: int = 1000) -> int:
    """A whole number, zero or more: `1024`, `1,024`, `1 024`, `1024.0`, `10k` or `1M`.

    With a fraction and a suffix (`0.3k`) the result is rounded. `1.024` is refused, since it is a
    thousand in much of the world.
    """
    value = text
    if isinstance(text, str):
        value = bare = str(text).strip()
        if isinstance(expanded := expand_suffix(bare, thousand), int | float):
            value = round(expanded)
        elif isinstance(text, Ambiguous) and not bare.endswith(".000"):
            value = bare[:-4] + bare[-3:]
        elif "." in bare and _EITHER_WAY.fullmatch(bare):
            fix = f"Write {bare.replace('.', '')} if that is meant, or a whole number."
            raise problem(field, text, f"is ambiguous. {fix}")
    number = parse_number(value, field)
    if not number.is_integer():
        raise problem(field, text, "is not a whole number.")
    if number < 0:
        raise problem(field, text, "must not be negative.")
    if number > MAX_COUNT:
        raise problem(field, text, "is too large.")
    return int(number)


def decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The mark that these cells show beyond doubt: "?" if both, None if neither."""
    seen: set[DecimalMark] = set()
    for cell in cells:
        if len(cell) > 64 or ("," not in cell and "." not in cell):
            continue
        bare = _bare(cell).removesuffix("%").rstrip()
        if _EITHER_WAY.fullmatch(bare) or not is_number(bare):
            continue
        groups_by_comma = _COMMA_GROUPS.fullmatch(bare)
        by_comma = ("," in bare and not groups_by_comma) or bare.count(".") > 1
        seen.add("," if by_comma else ".")
    return "?" if len(seen) > 1 else next(iter(seen), None)


def groups_by_points(counts: Iterable[str]) -> bool:
    """Whether a column of whole numbers shows points between thousands, as `2.429` does."""
    marked = [cell for cell in map(str.strip, counts) if _EITHER_WAY.fullmatch(cell)]
    return all("." in cell for cell in marked) and any(cell[-3:] != "000" for cell in marked)


def with_decimal_point(cell: str, mark: DecimalMark) -> str:
    """A cell of a column whose decimal mark is `mark`, respelled to need no context."""
    if mark == "." or len(cell) > 64 or ("," not in cell and "." not in cell):
        return cell
    bare = _bare(cell)
    if _EITHER_WAY.fullmatch(bare):
        if mark == "?":
            return Ambiguous(bare)
        return bare.replace(".", "").replace(",", ".")
    return _plain(cell) or cell
