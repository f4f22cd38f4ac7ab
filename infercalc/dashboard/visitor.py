"""One open tab: its visitor's rights, the question that it shows, and what it was last told."""

import re
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import streamlit as st

from infercalc.dashboard.access import is_trusted
from infercalc.dashboard.link import Values
from infercalc.dashboard.workspace import Workspace, workspace_of
from infercalc_calc.model.sources import hub

if TYPE_CHECKING:
    from infercalc.dashboard.text import Tone

COOKIE = "infercalc_browser"


class Choice(NamedTuple):
    """A button beside a message."""

    label: str
    action: Callable[[], object]


class Message(NamedTuple):
    """What an action came to. It stays until the question changes or another one replaces it."""

    words: str
    tone: "Tone"
    choices: tuple[Choice, ...] = ()
    hides_answer: bool = False


@dataclass
class Binding:
    """A widget on the page, the value that it holds, and what a change of it does."""

    key: str
    value: Any
    face: object
    read: Callable[[Any], Any]
    apply: Callable[[Any], object]


@dataclass
class Visitor:
    trusted: bool
    workspace: Workspace = field(default_factory=Workspace)
    browser: str = field(default_factory=lambda: secrets.token_hex(16))  # the cookie's value
    page: str = ""
    values: Values = field(default_factory=dict)  # replaced, and never changed in place
    arrival: tuple[Values, Values] | None = None  # a link, and what it was read as
    messages: list[Message] = field(default_factory=list)
    bindings: dict[str, Binding] = field(default_factory=dict)
    drawn: set[str] = field(default_factory=set)  # the names that have a widget in this run
    imports: int = 0
    memo: dict[str, tuple[object, Any]] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)  # runs can overlap

    def tell(self, words: str, tone: "Tone" = "good", *choices: Choice) -> None:
        self.messages.append(Message(words, tone, choices))


_SERVED: ContextVar[Visitor] = ContextVar("visitor")


def visitor() -> Visitor:
    """The visitor whom this run serves."""
    return _SERVED.get(None) or _from_session()


def _from_session() -> Visitor:
    if "visitor" not in st.session_state:
        guest = Visitor(is_trusted(st.get_option("server.address"), dict(st.context.headers)))
        if re.fullmatch("[0-9a-f]{32}", known := str(st.context.cookies.get(COOKIE))):
            guest.browser = known
        guest.workspace = workspace_of(guest.browser, guest.trusted)
        st.session_state["visitor"] = guest
    found: Visitor = st.session_state["visitor"]
    return found


@contextmanager
def serving(guest: Visitor) -> Iterator[None]:
    """Run with a visitor's rights. Every page and every callback runs within this.

    Streamlit may stop a run wherever it touches the session. Here `visitor()` does not touch it,
    so a second click cannot cut an action in half.
    """
    token = _SERVED.set(guest)
    try:
        with nullcontext() if guest.trusted else hub.anonymously():
            yield
    finally:
        _SERVED.reset(token)
