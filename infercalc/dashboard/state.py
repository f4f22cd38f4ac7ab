"""The tab's one state. It is read from the URL, changed only by actions, and written back."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from infercalc.dashboard import link
from infercalc.dashboard.visitor import Choice, Visitor, serving, visitor
from infercalc.dashboard.workspace import Removal
from infercalc_intake.errors import InputError


def scenario() -> Mapping[str, str]:
    return visitor().values


def pick(names: Iterable[str], prefix: str = "") -> dict[str, str]:
    """Those of the names that have a value."""
    values = scenario()
    return {name: values[prefix + name] for name in names if values.get(prefix + name)}


def listed(name: str) -> list[str]:
    return link.parts(scenario().get(name, ""))


def update(changes: Mapping[str, Any]) -> None:
    """Set values; None removes one."""
    guest = visitor()
    guest.values, cleared = link.changed(guest.values, changes)
    if cleared:
        guest.tell(f"Cleared what held only for the last choice: {'; '.join(cleared)}.", "info")


def update_undoably(changes: Mapping[str, Any], words: str) -> None:
    """For a change that drops something of the user's. `words` say what."""
    guest = visitor()
    before = guest.values
    update(changes)
    if guest.values != before:
        guest.tell(words, "good", Choice("Undo", lambda: setattr(guest, "values", before)))


def removed(what: str, restore: Callable[[], object], changes: Mapping[str, Any]) -> None:
    """Report a deletion of stored data, and make the `changes` that it calls for.

    Back cannot undo it, so it also joins the list of removals in the sidebar.
    """
    guest = visitor()
    before, removal = guest.values, Removal(what, restore)
    guest.workspace.removals.append(removal)
    update(changes)

    def undo() -> None:
        put_back(removal)
        guest.values = before

    guest.tell(f"Removed {what}.", "good", Choice("Undo", undo))


def put_back(removal: Removal) -> None:
    guest = visitor()
    if removal in guest.workspace.removals:
        removal.restore()
        guest.workspace.removals.remove(removal)
        guest.tell(f"Put back {removal.what}.")


def act(guest: Visitor, action: Callable[[], object]) -> None:
    """Do what the visitor asked. Bad input becomes a message.

    An action that does nothing, such as the second of two clicks, leaves the first one's Undo.
    """
    with guest.lock, serving(guest):
        values, told = guest.values, guest.messages
        guest.messages = []
        try:
            action()
        except InputError as error:
            guest.tell(str(error), "bad")
        if not guest.messages and guest.values == values:
            guest.messages = [each for each in told if each.choices and not each.hides_answer]


def go_to(page: str) -> None:
    """From an action: show another page next."""
    st.session_state["next_page"] = page


def read_url(page: str) -> None:
    """Follow a link, a reload, Back or Forward.

    On any other run the URL is no newer than the state: a widget's change may have overtaken it,
    and a switch of page may have emptied it.
    """
    guest, run = visitor(), get_script_run_ctx()
    follows_url = not guest.page or (run is not None and run.is_history_navigation)
    query = _query()
    with guest.lock:
        if follows_url or page != guest.page:
            guest.bindings, guest.arrival = {}, None
        if guest.page and (follows_url or page != guest.page):
            guest.messages = []
        guest.values = link.opened(link.read(query) if follows_url else guest.values, page)
        if follows_url:
            guest.arrival = query, guest.values
        guest.page, guest.drawn = page, set()


def write_url() -> None:
    """A link stays as it came until something changes, so that Back can leave it."""
    guest, query = visitor(), _query()
    if guest.arrival != (query, guest.values):
        guest.arrival = None
        if query != guest.values:
            st.query_params.from_dict(guest.values)


def _query() -> link.Values:
    """A name that is given twice has a list."""
    query = st.query_params
    return {name: ", ".join(dict.fromkeys(query.get_all(name))) for name in query}
