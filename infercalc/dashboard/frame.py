"""What surrounds every page: navigation, the URL, messages, and the visitor's context."""

from functools import partial
from pathlib import Path
from types import ModuleType

import streamlit as st

from calc.scenario import Scenario
from infercalc.dashboard import files, state, text
from infercalc.dashboard.views import catalog, compare, measure, plan, size
from infercalc.dashboard.visitor import visitor

VIEWS = {"Size": size, "Plan": plan, "Compare": compare, "Measure": measure, "Catalog": catalog}
NAMES = {*Scenario.model_fields, *(name for view in VIEWS.values() for name in view.NAMES)}
STYLE = Path(__file__).with_name("style.css")
ICON = STYLE.with_name("icon.svg")  # Streamlit fetches its named icons from the web


def show() -> None:
    st.set_page_config("infercalc", ICON.read_text("utf-8"), "wide")
    pages = {
        title: st.Page(
            partial(page, view), title=title, url_path=title.lower(), default=view is size
        )
        for title, view in VIEWS.items()
    }
    current = st.navigation(list(pages.values()), position="top")
    if wanted := st.session_state.pop("next_page", None):
        st.switch_page(pages[wanted])
    current.run()


def page(view: ModuleType) -> None:
    st.html(STYLE)
    guest = visitor()
    if ignored := state.read_url(NAMES):
        names = ", ".join(repr(name[:40]) for name in ignored[:10])
        guest.tell(f"The link has names that are not inputs, and are ignored: {names}.", "warning")
    messages, sidebar = st.container(key="messages"), st.sidebar.container()
    with st.sidebar:
        files.show()
    with text.reporting():
        context = guest.context()
        with sidebar:
            view.sidebar(context)
        state.write_url()
        with messages:
            while guest.messages:
                text.notice(*guest.messages.pop(0))
        view.show(context)
