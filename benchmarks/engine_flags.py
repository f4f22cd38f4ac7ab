"""Every flag that a plan prints, and its value, against the engines' own source.

    pip download --no-deps vllm==0.35.0 sglang==1.0.1
    python benchmarks/engine_flags.py vllm-0.35.0-*.whl sglang-1.0.1-*.whl

The wheels are only parsed: nothing in them is installed, imported or run.
"""

import ast
import sys
import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from infercalc.api.context import make_context
from infercalc_calc.engines import find_engine
from infercalc_calc.engines.release import find_release
from infercalc_calc.estimate.deploy import deployment_of
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.model.precision import KV_DTYPES

DECLARED_IN = {
    "vllm": ("vllm/engine/arg_utils.py",),
    "sglang": ("sglang/srt/arg_groups/fields/",),
}
CHOICES_IN = {
    "--kv-cache-dtype": ("vllm/config/cache.py", "sglang/srt/arg_groups/choices.py"),
    "--quantization": (
        "vllm/model_executor/layers/quantization/__init__.py",
        "sglang/srt/arg_groups/choices.py",
    ),
    "--dtype": ("vllm/config/model.py", "sglang/srt/arg_groups/fields/model.py"),
}


def _nodes(wheel: zipfile.ZipFile, places: tuple[str, ...]) -> Iterator[ast.AST]:
    for name in wheel.namelist():
        if name.startswith(places) and name.endswith(".py"):
            yield from ast.walk(ast.parse(wheel.read(name)))


def declared_flags(wheel: zipfile.ZipFile, engine: str) -> set[str]:
    """vLLM calls `add_argument`. SGLang makes a flag of each annotated field."""
    found = set()
    for node in _nodes(wheel, DECLARED_IN[engine]):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("add_argument"):
            found |= {each.value for each in node.args if isinstance(each, ast.Constant)}
        is_field = engine == "sglang" and isinstance(node, ast.AnnAssign)
        if is_field and "no_cli=True" not in ast.unparse(node.annotation):
            found.add("--" + ast.unparse(node.target).replace("_", "-"))
    return found


def printed_values(engine: str) -> set[tuple[str, str]]:
    context, found = make_context(), set()
    for weights, cache, device in product(("bf16", "fp8", "fp32"), KV_DTYPES, ("b200", "t4")):
        names = {"weight_dtype": weights, "kv_dtype": cache, "hardware": device}
        setup = ReplicaInputs(model="Qwen/Qwen3-8B", engine=engine, **names)
        if not (deployment := deployment_of(setup, context)).obstacle:
            flags = deployment.engine.flags(deployment)
            found |= {(flag, flags[flag]) for flag in flags.keys() & CHOICES_IN.keys()}
    return found


def problems(path: Path) -> list[str]:
    name, version = path.name.split("-")[:2]
    engine, wheel = find_engine(name), zipfile.ZipFile(path)
    release, declared = find_release(engine, version, None), declared_flags(wheel, name)
    written = {
        option.key: option.name
        for option in reversed(engine.options)
        if release.is_within(option.since, option.until) and option.key != "adapter_paths"
    }
    found = [flag for flag in written.values() if flag.partition(".")[0] not in declared]
    values = printed_values(name)
    for flag, value in values:
        texts = (n.value for n in _nodes(wheel, CHOICES_IN[flag]) if isinstance(n, ast.Constant))
        found += [] if value in texts else [f"{flag} {value}"]
    print(f"{engine.title} {version}: {len(written)} flags and {len(values)} values checked")
    return found


if __name__ == "__main__":
    unknown = [problem for path in sys.argv[1:] for problem in problems(Path(path))]
    sys.exit(f"Not in the source: {', '.join(unknown)}" if unknown else 0)
