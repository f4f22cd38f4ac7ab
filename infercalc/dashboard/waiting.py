"""What the page shows while it works."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from infercalc_intake.text import Progress


@contextmanager
def showing(words: str) -> Iterator[Progress]:
    """A spinner once the block has taken half a second, and a bar if it reports its share."""
    bar, shown = st.empty(), 0

    def report(share: float) -> None:
        nonlocal shown
        if (percent := int(100 * share)) > shown:
            shown = percent
            bar.progress(min(percent, 100))

    try:
        with st.spinner(words, show_time=True):
            yield report
    finally:
        if shown:
            bar.empty()
