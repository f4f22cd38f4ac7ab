"""Models that need no network: the few fields of each that decide its size."""

import copy
import json
import re
from functools import cache
from typing import Any

from infercalc_calc.model.config.families import DATA
from infercalc_calc.model.config.reader import read_config
from infercalc_calc.model.model import Model
from infercalc_intake.errors import InputError

_SAME_SHAPE = {"instruct", "it", "chat", "hf", "base", "meta"}
"""Words in a name that say how a model was tuned or packaged, and nothing of its size."""


@cache
def _presets() -> dict[str, dict[str, Any]]:
    return dict(json.loads((DATA / "presets.json").read_text("utf-8")))


def preset_ids() -> list[str]:
    return list(_presets())


def preset_config(preset_id: str) -> dict[str, Any]:
    return copy.deepcopy(_presets()[preset_id])


@cache
def load_preset(preset_id: str) -> Model:
    return read_config(_presets()[preset_id], preset_id)


def exact_preset(name: str) -> str | None:
    """The preset with this Hub id. The Hub ignores case too."""
    return next((each for each in _presets() if each.casefold() == name.casefold()), None)


def _words(name: str) -> list[str]:
    """`Llama3.1-8B` is llama, 3.1, 8b: a version or a size is matched whole or not at all."""
    found = re.findall(r"\d+(?:\.\d+)?(?:x\d+)?(?:[bme](?![a-z]))?|[a-z]+", name.casefold())
    return [word for word in found if word not in _SAME_SHAPE]


def search_presets(query: str) -> list[str]:
    """Presets whose id has every word of the query."""
    wanted = _words(query[:200])
    return [
        each
        for each in _presets()
        if wanted and all(_words(each).count(word) >= wanted.count(word) for word in wanted)
    ]


def names_whole(query: str, preset_id: str) -> bool:
    """Whether the query is the preset's name, but for case, punctuation and tuning."""
    return "".join(_words(query[:200])) == "".join(_words(preset_id.partition("/")[2]))


def find_preset(query: str) -> str | None:
    """The one preset that a loose name means. Where it could mean several, they are listed."""
    named = [each for each in _presets() if each.split("/")[1].casefold() == query.casefold()]
    matches = search_presets(query)
    whole = [each for each in _presets() if names_whole(query, each)]
    for found in (named, whole, matches):
        if len(found) == 1:
            return found[0]
    if matches:
        more = f" and {len(matches) - 12} more" if len(matches) > 12 else ""
        listing = ", ".join(matches[:12])
        raise InputError(f"model: {query[:80]!r} could be {listing}{more}. Name one.")
    return None
