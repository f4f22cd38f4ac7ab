"""What stands above the answer: what the last action did, and why a link cannot be answered."""

from collections.abc import Collection
from functools import partial

import streamlit as st

from infercalc.dashboard import inputs, link, own_catalog, state, text, uploads
from infercalc.dashboard.visitor import visitor
from infercalc_intake.errors import nearest

_TRACKERS = ("utm_", "fbclid", "gclid", "ref")  # what mail and chat programs add to a link
_ONE_PAGE_ONLY = {"plan.trace": "Plan", "plan.bill": "Plan", "with_model": "Compare"}


def show(known: Collection[str]) -> bool:
    """Returns whether the page may give its answer."""
    guest = visitor()
    told = list(guest.messages)
    with st.container(key="messages"):
        for place, message in enumerate(told):
            with st.container(horizontal=True, vertical_alignment="center"):
                text.notice(message.words, message.tone)
                for choice in message.choices:
                    inputs.button(choice.label, choice.action, (place, message))
                if not message.hides_answer:
                    close = partial(setattr, guest, "messages", [])
                    st.button("Close", key=f"close-{place}", on_click=close, type="tertiary")
    with st.container():
        obstacles = [_unknown_names(known), _unusable_uploads()]
    return not any(obstacles) and not any(message.hides_answer for message in told)


def _unknown_names(known: Collection[str]) -> bool:
    """A misspelt name would leave its input at the default, and so give another answer."""
    names = [n for n in state.scenario() if n not in known and not n.startswith(_TRACKERS)]
    for name in names[:10]:
        similar = "".join(f" Did you mean {each!r}?" for each in nearest(name, known, 1))
        text.notice(f"The link has {name[:60]!r}, which is not an input.{similar}", "bad")
    if names:
        drop = partial(state.update, dict.fromkeys(names))
        inputs.button("Drop it from the link" if len(names) == 1 else "Drop them", drop)
    return bool(names)


def _unusable_uploads() -> bool:
    page = visitor().page
    found = [each for each in uploads.unusable() if _ONE_PAGE_ONLY.get(each.name, page) == page]
    if found:
        text.notices((each.why for each in found[:10]), "bad")
        inputs.button("Go on without it", partial(_go_without, found))
    return bool(found)


def _go_without(missing: list[uploads.Unusable]) -> None:
    for name, reference, _ in missing:
        others = [each for each in state.listed(name) if each != reference]
        state.update({name: others or link.OPENING.get(name)})
    if any(each.name == "catalog" for each in missing):
        state.update(own_catalog.unknown_choices(uploads.catalog()))


def private_uploads() -> None:
    """Tell the sender of a link what it will not carry."""
    if names := ", ".join(f"“{each.name}”" for each in uploads.in_use()):
        text.note(f"This link rests on {names}. It opens in this browser; others need the files.")
