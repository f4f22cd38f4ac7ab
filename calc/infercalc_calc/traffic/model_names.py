"""Whether a name in a log is the planned model's, as gateways and servers respell it."""

import re

_PASSED_OVER = {
    "meta",
    "instruct",
    "it",
    "chat",
    "hf",
    "latest",
    "bf16",
    "fp8",
    "int4",
    "awq",
    "gptq",
}


def same_model(logged: str, planned: str) -> bool:
    """`hosted_vllm/meta-llama/Llama-3.1-8B-Instruct` and `llama3.1:8b` are one model."""
    return _key(logged) == _key(planned) != ""


def _key(name: str) -> str:
    path = name.casefold().replace("\\", "/").removesuffix("config.json").rstrip("/")
    words = re.split(r"[\W_]+", path.rpartition("/")[2])
    return "".join(word for word in words if word not in _PASSED_OVER)
