"""What each family leaves unsaid, from `data/families.toml` and `data/defaults.json`."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

DATA = Path(__file__).parents[1] / "data"


@dataclass(frozen=True)
class Family:
    """The parts are described at the top of `families.toml`."""

    defaults: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    inert: tuple[str, ...] = ()
    caveat: str = ""


@cache
def records() -> dict[str, dict[str, Any]]:
    """Each known family's entry, as written."""
    written = tomllib.loads((DATA / "families.toml").read_text("utf-8"))
    return {**{name: {} for name in written["plain"].split()}, **written["family"]}


@cache
def from_transformers() -> dict[str, Any]:
    """Class defaults, the decoder type of each wrapper, and the types that are no decoders."""
    return dict(json.loads((DATA / "defaults.json").read_text("utf-8")))


def written_family(model_type: str) -> Family:
    """The family's entry, over those of the families that it is `like`."""
    entry = dict(records()[model_type])
    parent = written_family(entry.pop("like")) if "like" in entry else Family()
    return Family(
        fixed={**parent.fixed, **entry.pop("fixed", {})},
        names={**parent.names, **entry.pop("names", {})},
        inert=(*parent.inert, *entry.pop("inert", "").split()),
        caveat=entry.pop("caveat", parent.caveat),
        defaults={**parent.defaults, **entry},
    )


def _class_defaults(model_type: str) -> Mapping[str, Any]:
    """Those of the family's config class or, where it has none, of the one that it is like."""
    like = records()[model_type].get("like")
    own = from_transformers()["defaults"].get(model_type)
    return own or (_class_defaults(like) if like else {})


@cache
def _family(model_type: str) -> Family:
    written = written_family(model_type)
    return replace(written, defaults={**_class_defaults(model_type), **written.defaults})


def find_family(model_type: str) -> Family | None:
    return _family(model_type) if model_type in records() else None
