"""One module an engine: the names of its metrics, and what they mean."""

from infercalc_measure.audit.dialects import llama_cpp, sglang, vllm
from infercalc_measure.audit.scrapes import START_TIME

DIALECTS = (vllm.DIALECT, sglang.DIALECT, llama_cpp.DIALECT)
NAMES = "|".join([START_TIME, *(each.pattern for each in DIALECTS)])
"""A pattern for every name that an audit reads."""
