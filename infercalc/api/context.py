"""The catalog and the profile that a call works with."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from infercalc.arguments import File
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.model.load import load_model
from infercalc_calc.model.model import Model
from infercalc_calc.profile.stored import Profile, load_profile
from infercalc_hardware.catalog import Catalog, load_catalog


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
