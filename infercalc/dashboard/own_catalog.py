"""The visitor's own devices and prices as they stand: listing, keeping and removing them."""

from contextlib import suppress
from functools import partial
from typing import Any

import streamlit as st

from infercalc import formatting as form
from infercalc.dashboard import inputs, labels, link, state, tables, text, uploads
from infercalc.dashboard.visitor import visitor
from infercalc.dashboard.workspace import Upload
from infercalc.export import to_json
from infercalc.words.estimate import plural
from infercalc.words.prices import terms
from infercalc_hardware.additions import FORMAT_VERSION
from infercalc_hardware.catalog import (
    Catalog,
    remove_additions,
    remove_price,
    save_additions,
    shipped_catalog,
)
from infercalc_hardware.offer import ANY_REGION, Offer
from infercalc_intake.errors import InputError


def show(catalog: Catalog) -> None:
    trusted = visitor().trusted
    if added := uploads.named_by("catalog"):
        text.heading("Your additions")
        for upload in added:
            with st.container(horizontal=True, vertical_alignment="center"):
                text.note(upload.name)
                inputs.button("Forget it", partial(_forget, upload), upload.digest)
        with st.container(horizontal=True):
            content = to_json(differences(catalog, uploads.base_catalog()))
            tables.save(content, uploads.CATALOG_FILE, "Download them")
            if trusted:
                inputs.button("Keep them on this machine", _keep)
    if stored := _stored(uploads.base_catalog()):
        text.heading("Stored on this machine")
    for id, what in stored.items():
        with st.container(horizontal=True, vertical_alignment="center"):
            text.note(what[0].upper() + what[1:])
            inputs.button("Remove from the store", partial(_remove, id), id)
    _own_prices(catalog)


def differences(catalog: Catalog, base: Catalog) -> dict[str, Any]:
    """The catalog file that turns `base` into `catalog`."""
    devices = [d for d in catalog.accelerators.values() if d != base.accelerators.get(d.id)]
    known = set(base.prices)
    return {
        "format_version": FORMAT_VERSION,
        "accelerators": [device.model_dump(mode="json") for device in devices],
        "prices": [each.model_dump(mode="json") for each in catalog.prices if each not in known],
    }


def price_in_words(offer: Offer) -> str:
    kind = terms(offer.kind, offer.term_months, offer.upfront)
    place = f" in {offer.region}" * (offer.region != ANY_REGION)
    return f"{offer.provider} {kind}{place} at {form.usd(offer.usd_per_device_hour)}"


def unknown_choices(catalog: Catalog) -> dict[str, Any]:
    """The changes that take out of the link the devices and sellers that a catalog lacks."""

    def has(name: str, entry: str) -> bool:
        if name.endswith("provider"):
            return entry.lower() in catalog.providers
        with suppress(InputError):
            return bool(catalog.find(entry))
        return False

    changes = {}
    for name in ("hardware", "with_hardware", "plan.hardware", "provider", "plan.provider"):
        if (kept := [e for e in state.listed(name) if has(name, e)]) != state.listed(name):
            changes[name] = kept or link.OPENING.get(name)
    return changes


def _keeping(additions: list[Upload]) -> dict[str, Any]:
    """The changes that leave these additions, less any price of a device that has gone."""
    catalog, orphans = uploads.extend(uploads.base_catalog(), additions)
    kept = [each.reference for each in additions if each not in orphans]
    return {"catalog": kept} | unknown_choices(catalog)


def _forget(upload: Upload) -> None:
    added = uploads.named_by("catalog")
    changes = _keeping([each for each in added if each.digest != upload.digest])
    gone = "; ".join(each.name for each in added if each.reference not in changes["catalog"])
    state.update_undoably(changes, f"Forgot {gone}.")


def _keep() -> None:
    if added := uploads.named_by("catalog"):
        for upload in added:
            save_additions(upload.value)
        state.update({"catalog": None})
        visitor().tell("Stored. The command line and later visits will use them too.")


def _stored(catalog: Catalog) -> dict[str, str]:
    """The devices that have stored figures or prices, and which in words."""
    own, names = differences(catalog, shipped_catalog()), labels.device_names(catalog)
    devices, prices = [d["id"] for d in own["accelerators"]], [p["hardware"] for p in own["prices"]]
    return {
        id: " and ".join(
            ["the figures"] * (id in devices) + [plural(prices.count(id), "price")] * (id in prices)
        )
        + f" of {names.get(id, id)}"
        for id in dict.fromkeys((*devices, *prices))
    }


def _remove(hardware_id: str) -> None:
    if what := _stored(uploads.base_catalog()).get(hardware_id):
        gone = remove_additions(hardware_id)
        restore = partial(save_additions, [*gone.accelerators, *gone.prices])
        state.removed(what, restore, _keeping(uploads.named_by("catalog")))


def _own_prices(catalog: Catalog) -> None:
    """Those of the chosen device. A file may have brought hundreds, so they are in a list."""
    offers: list[Offer] = []
    with suppress(InputError):  # the page has said that it knows no such device
        shipped = set(shipped_catalog().prices)
        offers = [o for o in catalog.all_offers(state.scenario()["hardware"]) if o not in shipped]
    if not offers:
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        place = st.selectbox(
            "Your prices for this device",
            range(len(offers)),
            format_func=lambda each: f"{price_in_words(offers[each])}, {offers[each].instance}",
            key=f"own-prices-{hash(tuple(offers))}",
        )
        inputs.button("Remove this price", partial(_remove_price, offers[place]), offers[place])


def _remove_price(offer: Offer) -> None:
    what = f"the price of {labels.known_devices().get(offer.hardware)}: {price_in_words(offer)}"
    added = uploads.named_by("catalog")
    kept = [each for upload in added if (each := _without(upload, offer))]
    if kept != added:
        state.update_undoably(_keeping(kept), f"Removed {what}.")
    elif visitor().trusted and remove_price(offer):
        restore = partial(save_additions, [offer.model_dump(mode="json")])
        state.removed(what, restore, _keeping(added))


def _without(upload: Upload, offer: Offer) -> Upload | None:
    """The addition itself, or one with its other records, or None if it has no others."""
    added = uploads.named_by("catalog")
    earlier = uploads.extend(uploads.base_catalog(), added[: added.index(upload)])[0]
    before = Catalog(earlier.accelerators, ())
    after = before.extended(upload.value)
    if offer not in after.prices:
        return upload
    others = Catalog(after.accelerators, tuple(each for each in after.prices if each != offer))
    rest = differences(others, before)
    if not (rest["accelerators"] or rest["prices"]):
        return None
    content = to_json(rest).encode()
    return visitor().workspace.add("catalog", upload.name, content, lambda _: content)
