"""Which engine wrote a start-up log."""

import re

from infercalc_measure.startup import llama_cpp, sglang, vllm
from infercalc_measure.startup.logged import Startup


def read_startup(text: str) -> Startup | None:
    """The last start in a log, or None if the text is no such log."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)  # colours
    return vllm.read(text) or sglang.read(text) or llama_cpp.read(text)
