"""Inference engines: what each is, how old a release is, and the limits it starts with."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from hardware.accelerator import Accelerator
from intake.errors import unknown

GIB = 2**30
BEFORE_AMPERE = ("Volta", "Turing")
_ALIASES = {
    "tensorrt-llm": "trtllm",
    "trt-llm": "trtllm",
    "llamacpp": "llama.cpp",
    "llama-cpp": "llama.cpp",
    "llama-server": "llama.cpp",
    "hf": "transformers",
    "fastertransformer": "other",
    "mlc": "other",
    "mlc-llm": "other",
    "tgi": "other",
    "lmdeploy": "other",
}


@dataclass(frozen=True)
class Engine:
    """One entry of engines.toml, which explains the fields."""

    name: str
    title: str
    newest_measured: str | None = None
    rewritten: str | None = None
    releases: dict[str, float] = field(default_factory=dict, compare=False)
    vendors: list[str] | None = field(default=None, compare=False)
    graphs: bool = True
    mixes_prefill: bool = True
    pipelines: bool = True
    serves: bool = True

    def runs_on(self, accelerator: Accelerator) -> bool:
        if self.name == "trtllm" and accelerator.architecture in BEFORE_AMPERE:
            return False
        return self.vendors is None or accelerator.vendor in self.vendors

    def year_of(self, version: str | None) -> float | None:
        """About when a version came out; None if it is absent or unreadable."""
        known = [_ordinal(name) or 0 for name in self.releases]
        number = _ordinal(version or "")
        if number is None or not known:
            return None
        return float(np.interp(number, known, list(self.releases.values())))


@dataclass(frozen=True)
class Release:
    """An engine at one point of its history."""

    engine: Engine
    version: str | None
    year: float
    age: float  # years older than the newest release measured; never negative

    @property
    def is_legacy(self) -> bool:
        return self.before(self.engine.name, self.engine.rewritten or "")

    def since(self, name: str, version: str) -> bool:
        """Whether this is engine `name`, at `version` or later."""
        return self.engine.name == name and self.year >= _year(name, version)

    def before(self, name: str, version: str) -> bool:
        return self.engine.name == name and not self.since(name, version)


@dataclass(frozen=True)
class Settings:
    """The flags that bound an engine's memory and batch."""

    gpu_memory_utilization: float
    max_num_seqs: int
    max_num_batched_tokens: int
    block_tokens: int
    graphs: bool
    max_model_len: int | None = None


@cache
def engines() -> dict[str, Engine]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: Engine(name=name, **entry) for name, entry in entries.items()}


def find_engine(name: str) -> Engine:
    key = name.strip().casefold()
    key = _ALIASES.get(key, key)
    if key not in engines():
        raise unknown("engine", name, engines())
    return engines()[key]


def default_engine(accelerator: Accelerator) -> Engine:
    """vLLM where it runs, llama.cpp on a Mac, and else the generic engine."""
    choices = (engines()[name] for name in ("vllm", "llama.cpp", "other"))
    return next(engine for engine in choices if engine.runs_on(accelerator))


@lru_cache(maxsize=1024)
def find_release(engine: Engine, version: str | None, date_year: float | None) -> Release:
    """The release by its version, else by the date, else the newest that was measured."""
    newest = engine.year_of(engine.newest_measured)
    if newest is None:
        return Release(engine, version, year=0, age=0)
    first = min(engine.releases.values())
    year = engine.year_of(version) or min(max(date_year or newest, first), newest)
    named = version or (engine.newest_measured if year == newest else None)
    return Release(engine, named, year, age=max(0, newest - year))


def default_settings(release: Release, accelerator: Accelerator) -> Settings:
    """What the engine starts with when no flag is given."""
    name, graphs = release.engine.name, release.engine.graphs
    memory_gib = accelerator.memory_bytes / GIB
    if name == "vllm":
        return _vllm_settings(release, accelerator)
    if name == "sglang":
        chunk = 16384 if memory_gib >= 160 else 8192 if memory_gib >= 60 else 2048
        return Settings(0.88, 2048, chunk, 1, graphs)
    if name == "trtllm":
        return Settings(0.9, 2048, 8192, 32, graphs)
    if name == "llama.cpp":
        return Settings(1.0, 256, 2048, 1, graphs)
    if name == "other":
        return Settings(0.9, 256, 8192, 16, graphs)
    return Settings(1.0, 4096, 1 << 24, 1, graphs)  # one batch, prefilled whole


def _vllm_settings(release: Release, accelerator: Accelerator) -> Settings:
    memory_gib = accelerator.memory_bytes / GIB
    graphs = release.since("vllm", "0.2.6")
    if release.is_legacy:
        return Settings(0.9, 256, 8192, 16, graphs)
    large = memory_gib >= 70 and accelerator.architecture != "Ampere"
    if large and not accelerator.unified_memory:
        sequences, tokens = 1024, 16384 if memory_gib >= 160 else 8192
    else:
        sequences, tokens = 256, 2048
    if release.before("vllm", "0.20.0"):
        return Settings(0.9, sequences, tokens, 16, graphs)
    extensible = release.since("vllm", "0.35.0") and accelerator.vendor in ("NVIDIA", "AMD")
    block = 64 if release.since("vllm", "0.35.0") else 16
    return Settings(1.0 if extensible else 0.92, sequences, tokens, block, graphs)


@cache
def _year(name: str, version: str) -> float:
    return engines()[name].year_of(version) or 0


def _ordinal(version: str) -> float | None:
    """A number that rises with the version: `0.6.4.dev4` is 604, and the build `b7941` is 7941."""
    if dotted := re.search(r"(\d{1,3})\.(\d{1,3})(?:\.(\d{1,2}))?", version):
        major, minor, patch = (int(part or 0) for part in dotted.groups())
        return major * 10_000 + minor * 100 + patch
    build = re.match(r"\s*b?(\d{3,6})\b", version)
    return int(build[1]) if build else None
