"""A profile of format version 1 as one of version 2, with the same coefficients.

Version 1 left its priors and release dates to the program, and version_1.json has them. It spelled
its keys as sentences, and held no measurements.
"""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from infercalc_calc.profile.traits import Key, key_of
from infercalc_intake.errors import InputError
from infercalc_intake.values import validated

_RENAMED = {"herd": "prompts_ahead"}
_RELEASES = {  # version 1 named them by their age
    "release:sglang 0.72/NVIDIA": ("release", "sglang", "0.5.1", "NVIDIA"),
    "release:sglang 0.23/NVIDIA": ("release", "sglang", "0.5.9", "NVIDIA"),
    "release:llama.cpp 1.73/Apple": ("release", "llama.cpp", "0.29.11", "Apple"),
    "release:vllm 1.52/AMD": ("release", "vllm", "0.6.1", "AMD"),
}
_SCOPE = re.compile(
    r"(?P<engine>\S+)(?P<eager> \(eager\))? on (?P<device>.+?)(?: in (\S+) at tp (\d+))?"
    r"(?:: (?:(\S+) parameters in (\d+) stages|([^:]+)))?"
)


class _Keyed(BaseModel):
    factors: dict[str, dict[str, float]]
    measured: list[str]
    calibrated: list[str] = []
    own: list[str] = []


def migrated(data: dict[str, Any]) -> dict[str, Any]:
    old = validated(_Keyed, data, "profile")
    fixed = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
    factors: dict[tuple[str, Key], float] = {}
    for name, by_trait in (*fixed["known"].items(), *old.factors.items()):
        for trait, factor in by_trait.items():
            key = _RENAMED.get(name, name), _trait(trait)
            factors[key] = factors.get(key, 1) * factor
    return data | {
        "format_version": 2,
        "priors": {_RENAMED.get(name, name): prior for name, prior in fixed["priors"].items()},
        "release_years": fixed["release_years"],
        "factors": [(*key, factor) for key, factor in factors.items()],
        "measured": [tuple(each.split("/")) for each in old.measured],
        "calibrated": list(map(_scope, old.calibrated)),
        "own": list(map(_scope, old.own)),
    }


def _trait(text: str) -> Key:
    kind, _, label = text.partition(":")
    if kind == "own":
        return (kind, *_scope(label))
    return (kind, label) if kind == "device" else _RELEASES.get(text) or key_of(text)


def _scope(text: str) -> Key:
    """Such as `vllm (eager) on l4 in fp8 at tp 2: 8e+09 parameters in 1 stages`."""
    if not (match := _SCOPE.fullmatch(text[:500])):
        raise InputError(f"profile: {text[:80]!r} names no engine on a device. Calibrate again.")
    mode = "eager" if match["eager"] else "graphs"
    return (match["engine"], mode, *filter(None, match.groups()[2:]))
