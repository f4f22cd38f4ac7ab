"""The scenario: text values by name, kept in the session and mirrored in the URL.

A name is an input of `estimate`, or one page's own, such as `plan.rate`. An absent value takes
the engine's default. Values are checked by the engine alone, so a URL is as safe as a flag.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import streamlit as st

OPENING = {
    "model": "meta-llama/Llama-3.1-8B-Instruct",
    "hardware": "h100-sxm",
    "concurrency": "32",
    "input_tokens": "1024",
    "output_tokens": "256",
}
OPENING_RATE = "5"
MAX_VALUE_LENGTH = 2000


def scenario() -> dict[str, str]:
    values: dict[str, str] = st.session_state["scenario"]
    return values


def pick(names: Iterable[str], prefix: str = "") -> dict[str, str]:
    """Those of the names that have a value."""
    values = scenario()
    return {name: values[prefix + name] for name in names if prefix + name in values}


def as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() else repr(value)
        return f"{text}0" if len(text.partition(".")[2]) == 3 else text  # 1.024 reads two ways
    return "" if value is None else str(value).strip()[:MAX_VALUE_LENGTH]


def update(changes: Mapping[str, Any]) -> None:
    """Set values; an empty one is removed."""
    touch()
    for name, value in changes.items():
        if text := as_text(value):
            scenario()[name] = text
        else:
            scenario().pop(name, None)
    if changes.get("load") == "open":
        scenario().setdefault("rate", OPENING_RATE)


def replace(values: Mapping[str, Any]) -> None:
    """Start afresh from these values. Without a model and a device there is nothing to show."""
    st.session_state.update(scenario={}, opened=set())
    update(values)
    for name in ("model", "hardware"):
        scenario().setdefault(name, OPENING[name])
    if "rate" in values:
        scenario().setdefault("load", "open")


def touch() -> None:
    """Mark this run as caused by a widget, whose browser may not have the newest URL yet."""
    st.session_state["touched"] = True


def go_to(page: str) -> None:
    """From a callback: show another page next."""
    st.session_state["next_page"] = page


def open_with(values: Mapping[str, str], names: Iterable[str]) -> None:
    """On the first visit to a page that has none of its `names` set, start from these values."""
    opened = st.session_state.setdefault("opened", set())
    if opened.isdisjoint(values) and not pick(names):
        scenario().update(values)
    opened.update(values)


def read_url(known: Collection[str]) -> list[str]:
    """Follow a link or the Back button. Returns the names in it that are not known."""
    linked = st.query_params.to_dict()
    by_widget = st.session_state.get("touched")
    ignored = []
    if "scenario" not in st.session_state or (
        linked and linked != st.session_state.get("url") and not by_widget
    ):
        ignored = [name for name in linked if name not in known]
        given = {name: value for name, value in linked.items() if name in known}
        replace(given if "model" in given else OPENING | given)
    st.session_state["touched"] = False
    return ignored


def write_url() -> None:
    st.session_state["url"] = dict(scenario())
    if st.query_params.to_dict() != scenario():
        st.query_params.from_dict(scenario())
