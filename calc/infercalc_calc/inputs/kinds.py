"""The kinds of value that inputs take, with their bounds."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BeforeValidator, Field

from infercalc_intake.dates import parse_date
from infercalc_intake.errors import unknown
from infercalc_intake.numbers import parse_tokens
from infercalc_intake.values import Abbreviated, Number, PositiveCount, TokenCount

MAX_TOKENS, MAX_CONCURRENCY, MAX_RATE, MOST_CHOICES = 10**8, 10**7, 1e7, 100

LoadKind = Literal["static", "closed", "saturated", "open"]
LOADS: tuple[str, ...] = get_args(LoadKind)
DraftKind = Literal["mtp", "eagle", "model"]
Item = TypeVar("Item")


class Routing(StrEnum):
    ROUND_ROBIN = "round-robin"
    LEAST_LOADED = "least-loaded"  # to the replica with the fewest requests in flight
    RANDOM = "random"
    PREFIX = "prefix"  # to the replica that served the earlier turns


def _tokens(value: Any) -> Any:
    """A mean length may be a fraction; `8k` is a count."""
    is_abbreviated = isinstance(value, str) and value.strip()[-1:].isalpha()
    return parse_tokens(value, "") if is_abbreviated else value


def _month(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", value):
        return value
    return parse_date(value, "").isoformat()[:7]


def _load(value: Any) -> str:
    name = str(value).strip().casefold()
    if name not in LOADS:
        raise unknown("load", name, LOADS)
    return name


def _image_size(value: Any) -> str:
    sides = re.fullmatch(r"\s*([1-9]\d{0,4})\s*[xX×]\s*([1-9]\d{0,4})\s*", str(value))
    if not sides:
        raise ValueError("give a width and a height in pixels, such as 1920x1080.")
    return f"{sides[1]}x{sides[2]}"


def _draft_kind(value: Any) -> str:
    name = re.sub(r"^draft[ _-]?(model)?$", "model", str(value).strip().casefold())
    if (name := re.sub(r"^eagle-?3$", "eagle", name)) not in get_args(DraftKind):
        raise unknown("draft_kind", name, get_args(DraftKind))
    return name


def _routing(value: Any) -> Routing:
    name = re.sub(r"[ _]", "-", str(value).strip().casefold())
    if name not in list(Routing):
        raise unknown("routing", name, list(Routing))
    return Routing(name)


def _listed(value: Any) -> Any:
    """`a,b` is two choices. A model given by its dimensions has commas of its own."""
    if isinstance(value, str) and "=" not in value:
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _pairs(value: Any) -> Any:
    """`a=1,b=2` is a mapping. A value may have quotes around it."""
    if not isinstance(value, str):
        return value
    pairs = [part.partition("=") for part in value.split(",")]
    if not all(name.strip() and text.strip() for name, _, text in pairs):
        raise ValueError("write each as name=value, with commas between them.")
    return {name.strip(): text.strip().strip('"') for name, _, text in pairs}


Name = Annotated[
    str,
    Field(min_length=1, max_length=2000),
    BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value),
]
Degree = Annotated[PositiveCount, Field(le=1024)]
Limit = Annotated[TokenCount, Field(le=MAX_TOKENS)]
Sequences = Annotated[PositiveCount, Field(le=MAX_TOKENS)]
Tokens = Annotated[Number, Field(ge=1, le=MAX_TOKENS), BeforeValidator(_tokens)]
Spread = Annotated[Number, Field(ge=0, le=10)]
Rate = Annotated[Abbreviated, Field(ge=1e-6, le=MAX_RATE)]
Share = Annotated[Number, Field(ge=0, le=0.99)]
LoadName = Annotated[LoadKind, BeforeValidator(_load)]
ImageSize = Annotated[str, BeforeValidator(_image_size)]
DraftKindName = Annotated[DraftKind, BeforeValidator(_draft_kind)]
Drafted = Annotated[Number, Field(ge=0, le=64)]
AcceptLength = Annotated[Number, Field(ge=1, le=65)]
Workers = Annotated[PositiveCount, Field(le=10**6)]
RoutingName = Annotated[Routing, BeforeValidator(_routing)]
Month = Annotated[str, BeforeValidator(_month)]
Milliseconds = Annotated[Number, Field(ge=1e-3, le=1e9)]
Devices = Annotated[PositiveCount, Field(le=10**7)]
Dollars = Annotated[Abbreviated, Field(ge=1e-6, le=1e12)]
Several = Annotated[tuple[Item, ...], Field(max_length=MOST_CHOICES), BeforeValidator(_listed)]
Pairs = Annotated[dict[Item, Name], Field(max_length=MOST_CHOICES), BeforeValidator(_pairs)]
