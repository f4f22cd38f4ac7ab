"""The catalog and the profile that a call works with."""

from collections.abc import Callable
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from calc.model.load import load_model
from calc.model.model import Model
from calc.prepared import Context
from calc.profile import Profile, load_profile
from hardware.catalog import Catalog, load_catalog

File: TypeAlias = str | PathLike[str] | bytes
"""A path, or the content of a file."""


def as_source(file: File) -> Path | bytes:
    return file if isinstance(file, bytes) else Path(file)


def make_context(
    profile: File | Profile | None = None,
    catalog: File | Catalog | None = None,
    find_model: Callable[[str], Model] = load_model,
) -> Context:
    """A model is read once in a context, however many rows name it."""
    if not isinstance(catalog, Catalog):
        catalog = load_catalog().extended(as_source(catalog)) if catalog else load_catalog()
    if not isinstance(profile, Profile):
        profile = load_profile(as_source(profile) if profile else None)
    return Context(catalog, profile, cache(find_model))
