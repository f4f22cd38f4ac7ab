"""What surrounds every page: navigation, the URL, messages, and the visitor's context."""

from functools import partial
from pathlib import Path

import streamlit as st

from infercalc.dashboard import files, inputs, link, messages, state, text, uploads
from infercalc.dashboard.views import catalog, compare, measure, plan, size
from infercalc.dashboard.visitor import COOKIE, serving, visitor
from infercalc_calc.inputs.estimate import EstimateInputs

VIEWS = {"Size": size, "Plan": plan, "Compare": compare, "Measure": measure, "Catalog": catalog}
NAMES = {
    *EstimateInputs.model_fields,
    *uploads.KINDS,
    link.FROM_PLAN,
    *(name for view in VIEWS.values() for name in view.NAMES),
}
STYLE = Path(__file__).with_name("style.css")
SCRIPT = STYLE.with_name("browser.js")
ICON = STYLE.with_name("icon.svg")  # Streamlit fetches its named icons from the web


def show() -> None:
    st.set_page_config("infercalc", ICON.read_text("utf-8"), "wide")
    pages = {
        title: st.Page(
            partial(page, title), title=title, url_path=title.lower(), default=view is size
        )
        for title, view in VIEWS.items()
    }
    current = st.navigation(list(pages.values()), position="top")
    if wanted := st.session_state.pop("next_page", None):
        st.switch_page(pages[wanted])
    current.run()


def page(title: str) -> None:
    guest, view = visitor(), VIEWS[title]
    with serving(guest):
        with st.spinner("Reading", show_time=True):
            inputs.take_edits(guest)
        state.read_url(title)
        state.write_url()
        guest.workspace.visit()
        _prepare_browser(guest.browser)
        sidebar = st.sidebar.container()
        with st.sidebar:
            files.show()
        with text.reporting():
            context = uploads.context()
            with sidebar:
                view.sidebar(context)
            if messages.show(NAMES):
                with st.container():
                    messages.private_uploads()
                view.show(context)


def _prepare_browser(browser: str) -> None:
    """The cookie finds this browser's uploads again after a reload."""
    st.html(STYLE)
    cookie = f'document.cookie = "{COOKIE}={browser}; path=/; SameSite=Strict";'
    with st.container(key="script"):
        script = f"<script>{cookie}\n{SCRIPT.read_text('utf-8')}</script>"
        st.html(script, unsafe_allow_javascript=True)
