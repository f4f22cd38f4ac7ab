"""`infercalc loadtest` beside GuideLLM, on one llama-server: do mean TTFT and TPOT agree?

    python benchmarks/loadtest_agreement.py --guidellm PATH/TO/guidellm

Needs llama.cpp on PATH, GuideLLM 0.8 in an environment of its own, and a quiet machine. Ours runs
before and after GuideLLM, so that a drift in the machine's speed cancels. Exits with 1 if a mean
differs by more than 10%.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

from smollm2_gguf import REPOSITORY, checkpoint, serve

import infercalc

USERS = (1, 2)
INPUT_TOKENS, OUTPUT_TOKENS = 64, 16
TOLERANCE = 0.1
# Any device will do: only measured times are compared.
SETUP = {"model": REPOSITORY, "hardware": "l4", "engine": "llama.cpp", "weight_dtype": "q8_0"}


def ours(url: str, requests: int) -> list[dict[str, Any]]:
    lengths = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    return list(infercalc.loadtest(url, concurrency=USERS, requests=requests, **lengths, **SETUP))


def theirs(url: str, requests: int, guidellm: str, report: Path) -> list[dict[str, Any]]:
    backend = {
        "kind": "openai_http",
        "target": url,
        "request_format": "/v1/completions",
        "extras": {"body": {"cache_prompt": False}},
    }
    options = {
        "--backend": json.dumps(backend),
        "--profile": json.dumps({"kind": "concurrent", "streams": USERS}),
        "--constraint": f"kind=max_requests,count={requests}",
        "--tokenizer": f"kind=huggingface_auto,model={checkpoint()}",
        "--data": f"kind=synthetic_text,prompt_tokens={INPUT_TOKENS},output_tokens={OUTPUT_TOKENS}",
        "--output": f"kind=json,path={report}",
    }
    flags = [word for pair in options.items() for word in pair]
    subprocess.run([guidellm, "run", "--disable-console", *flags], check=True, cwd=report.parent)
    return list(infercalc.import_files(report, store=False, **SETUP))


def main() -> int:
    parser = argparse.ArgumentParser(description="Our load test beside GuideLLM's.")
    parser.add_argument("--guidellm", default="guidellm", help="its executable")
    parser.add_argument("--requests", type=int, default=24, help="of each tool at each level")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, serve(slots=max(USERS)) as url:
        os.environ["INFERCALC_HOME"] = folder
        before = ours(url, arguments.requests // 2)
        other = theirs(url, arguments.requests, arguments.guidellm, Path(folder, "report.json"))
        after = ours(url, arguments.requests // 2)
    print(f"{'users':>5}  {'mean':<14}{'infercalc':>10}{'GuideLLM':>10}{'difference':>12}")
    differences = []
    for users, first, reference, second in zip(USERS, before, other, after, strict=True):
        for name in ("input_tokens", "output_tokens", "ttft_ms", "tpot_ms"):
            mean = fmean([first[name], second[name]])
            differences.append(mean / reference[name] - 1)
            figures = f"{mean:>10.1f}{reference[name]:>10.1f}{differences[-1]:>+12.1%}"
            print(f"{users:>5}  {name:<14}{figures}")
    return int(max(map(abs, differences)) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
