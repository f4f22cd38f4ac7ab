"""The uploads that the link names, and the context that they make. No other upload counts."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from infercalc.api.context import make_context
from infercalc.dashboard import link, state
from infercalc.dashboard.visitor import visitor
from infercalc.dashboard.workspace import Kind, Upload, file_name, is_reference
from infercalc_calc.estimate.deploy import Context
from infercalc_calc.model.load import load_model
from infercalc_calc.model.model import Model
from infercalc_hardware.catalog import Catalog, load_catalog, shipped_catalog
from infercalc_intake.errors import InputError
from infercalc_measure import store

Answer = TypeVar("Answer")

PROFILE_FILE, CATALOG_FILE = "profile.json", "catalog.json"
KINDS: dict[str, Kind] = {
    "model": "model",
    "with_model": "model",
    "profile": "profile",
    "catalog": "catalog",
    "plan.trace": "trace",
    "plan.busy_period": "period",
    "plan.bill": "bill",
}
"""The names in a link that may hold uploads."""
_WORDS = {
    "model": "model config",
    "profile": "profile",
    "catalog": "added device or price",
    "trace": "trace",
    "period": "busy period",
    "bill": "bill",
}


class Unusable(NamedTuple):
    """An entry under `name` in the link that no answer can rest on."""

    name: str
    reference: str
    why: str


def named_by(name: str) -> list[Upload]:
    found = (visitor().workspace.find(KINDS[name], each) for each in state.listed(name))
    return [each for each in found if each]


def one(name: str) -> Upload | None:
    return next(iter(named_by(name)), None)


def in_use() -> list[Upload]:
    return list(dict.fromkeys(each for name in KINDS for each in named_by(name)))


def unusable() -> Iterator[Unusable]:
    """What the link names and this browser lacks, or has and cannot use."""
    for name, kind in KINDS.items():
        for entry in state.listed(name):
            if (kind != "model" or is_reference(entry)) and not visitor().workspace.find(
                kind, entry
            ):
                why = (
                    f"This link rests on the {_WORDS[kind]} “{file_name(entry)[:100]}”, which this "
                    "browser does not have. Links carry no files: upload it, or go on without it."
                )
                yield Unusable(name, entry, why)
    if (profile := one("profile")) and not all(map(_is_kept, profile.fitted_to)):
        why = "Your profile was fitted to runs that have since been deleted. Calibrate again."
        yield Unusable("profile", state.scenario()["profile"], why)
    for upload, error in _extended()[1].items():
        yield Unusable("catalog", upload.reference, f"“{upload.name}” no longer applies: {error}")


def _is_kept(measurement_id: str) -> bool:
    guest = visitor()
    if guest.trusted:
        return (store.folder() / f"{measurement_id}.json").exists()
    return measurement_id in guest.workspace.measurements


def base_catalog() -> Catalog:
    return load_catalog() if visitor().trusted else shipped_catalog()


def catalog() -> Catalog:
    return _extended()[0]


def _extended() -> tuple[Catalog, dict[Upload, str]]:
    base, additions = base_catalog(), named_by("catalog")
    return _memo("catalog", (base, additions), lambda: extend(base, additions))


def extend(base: Catalog, additions: list[Upload]) -> tuple[Catalog, dict[Upload, str]]:
    """With the additions that apply, and why each of the others does not."""
    errors = {}
    for addition in additions:
        try:
            base = base.extended(addition.value)
        except InputError as error:
            errors[addition] = str(error)
    return base, errors


def context() -> Context:
    """An uploaded model goes by its file's name here, as it does in a command."""
    models = {each.name: each.value for each in in_use() if each.kind == "model"}

    def find(spec: str) -> Model:
        return models.get(spec) or find_model(spec)

    profile = one("profile")
    return make_context(profile.value if profile else None, catalog(), find)


def find_model(spec: str) -> Model:
    if not is_reference(spec):
        return load_model(spec)
    if upload := visitor().workspace.find("model", spec):
        model: Model = upload.value
        return model
    raise InputError(f"model: this browser does not have {file_name(spec)!r}. Upload it again.")


def with_file_names(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Inputs as a command or a scenario file has them."""
    named = dict(inputs)
    for name in named.keys() & {"model", "with_model"}:
        entries = link.parts(named[name]) if name == "with_model" else [named[name]]
        found = [visitor().workspace.find("model", each) for each in entries]
        named[name] = ",".join(
            upload.name if upload else file_name(entry)
            for entry, upload in zip(entries, found, strict=True)
        )
    return named


def model_reference(name: str) -> str:
    """The uploaded model with this file name, if there is one; or else the name."""
    models = visitor().workspace.of_kind("model")
    return next((each.reference for each in models if each.name == name), name)


def flags() -> dict[str, str]:
    """What a command needs to match the page, named as the page downloads it."""
    files = {"profile": PROFILE_FILE, "catalog": CATALOG_FILE}
    return {flag: name for flag, name in files.items() if one(flag)}


def remembered(name: str, asked: object, answer: Callable[[], Answer]) -> Answer:
    """The last answer of this name, if the same was asked of the same catalog and profile."""
    return _memo(name, (asked, catalog(), one("profile")), answer)


def _memo(name: str, key: object, answer: Callable[[], Answer]) -> Answer:
    memo = visitor().memo
    last = memo.get(name)
    if last is None or last[0] != key:
        last = memo[name] = key, answer()
    found: Answer = last[1]
    return found
