"""What each family leaves unsaid, from `data/families.toml` and `data/defaults.json`."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

DATA = Path(__file__).parents[1] / "data"


@dataclass(frozen=True)
class Family:
    """The keys are described at the top of `families.toml`."""

    defaults: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    inert: tuple[str, ...] = ()
    caveat: str = ""


@cache
def _traits() -> dict[str, Any]:
    return tomllib.loads((DATA / "families.toml").read_text("utf-8"))


@cache
def _class_defaults() -> dict[str, dict[str, Any]]:
    return dict(json.loads((DATA / "defaults.json").read_text("utf-8")))


def listed(kind: str) -> list[str]:
    """The model types in one of the file's lists, such as `encoder_only`."""
    return list(_traits()[kind].split())


def known_families() -> list[str]:
    return sorted({*_traits()["family"], *listed("like_llama")})


@cache
def find_family(model_type: str) -> Family | None:
    """The family's record, with all that it takes from the one it is `like`."""
    if model_type not in known_families():
        return None
    entry = dict(_traits()["family"].get(model_type, {}))
    parent = find_family(entry.pop("like", "")) or Family()
    fixed = {**parent.fixed, **entry.pop("fixed", {})}
    names = {**parent.names, **entry.pop("names", {})}
    inert = (*parent.inert, *entry.pop("inert", "").split())
    caveat = entry.pop("caveat", parent.caveat)
    inherited = {} if model_type in _class_defaults() else parent.defaults
    traits = {**_own_traits(model_type), **entry}
    defaults = {**inherited, **_class_defaults().get(model_type, {}), **traits}
    return Family(defaults, fixed, names, inert, caveat)


def _own_traits(model_type: str) -> dict[str, Any]:
    """Defaults written by hand for a family and those that it is like."""
    entry = _traits()["family"].get(model_type, {})
    above = _own_traits(entry["like"]) if "like" in entry else {}
    special = ("like", "fixed", "names", "inert", "caveat")
    return {**above, **{key: value for key, value in entry.items() if key not in special}}
