"""The examples of the README and the manual work."""

import itertools
import json
import random
import re
from pathlib import Path

import pytest
import typer.main

import infercalc
from infercalc.api.context import make_context
from infercalc.cli import build
from infercalc_calc.estimate.deploy import deploy
from infercalc_calc.inputs.estimate import ReplicaInputs
from infercalc_calc.serving.closed import prompts_per_step
from infercalc_calc.serving.cycle import request_cycle
from infercalc_calc.step.work import Batch
from infercalc_calc.traffic.workload import Load, Workload
from infercalc_measure.published import ACCURACY
from tests.manual import DOCS, GUIDES, PAGES, blocks, commands

CALCULATORS = ("estimate", "fits", "plan", "compare", "model", "hardware", "validate", "calibrate")
SCENARIOS = """model,hardware,concurrency,input_tokens,output_tokens,tpot_ms
Qwen/Qwen3-8B,l40s,4,512,128,27
"""


def log_of_requests():
    draw = random.Random(0)
    times = itertools.accumulate(draw.expovariate(5) for _ in range(600))
    rows = (f"{at:.3f},{draw.randint(200, 2000)},{draw.randint(50, 400)}\n" for at in times)
    return "time_s,input_tokens,output_tokens\n" + "".join(rows)


@pytest.mark.parametrize(
    "page", sorted(set(PAGES) - {GUIDES / "check-a-server.md"}), ids=lambda page: page.name
)
def test_examples(page, cli, tmp_path, monkeypatch):
    """Commands that need a server, a device or the reader's own files have their flags checked.

    The guides' audit and load test run beside the made-up servers, in tests/measure.
    """
    monkeypatch.chdir(tmp_path)
    sheet = "".join(blocks(page, "csv")[:1])
    files = {"rows.csv": SCENARIOS, "runs.csv": sheet or SCENARIOS, "mine.csv": sheet}
    for name, text in (files | {"requests.csv": log_of_requests()}).items():
        Path(name).write_text(text)
    if page.name == "reference.md":
        assert cli("calibrate", "runs.csv", "--out", "ours.json").code == 0
    printed = []
    for name, *words in commands(page):
        command = typer.main.get_command(build(name)).commands[name]
        known = {
            flag for option in command.params for flag in (*option.opts, *option.secondary_opts)
        }
        assert {word for word in words if word.startswith("--")} <= known, words
        if name in CALCULATORS and not any(word.startswith(("./", "$")) for word in words):
            run = cli(name, *words)
            assert run.code == 0, (words, run.err)
            printed += run.out.split()
    for line in "".join(blocks(page, "text")).splitlines():
        assert " ".join(line.split()) in " ".join(printed), "the page shows another output"
    for code in blocks(page, "python"):
        exec(code, {"infercalc": infercalc})


def test_every_flag_is_on_the_page_of_keys():
    page = (DOCS / "keys.md").read_text("utf-8")
    for command in typer.main.get_command(build()).commands.values():
        for flag in (option.opts[0] for option in command.params):
            as_input = flag.removeprefix("--").replace("-", "_")
            assert not flag.startswith("--") or f"`{flag}`" in page or f"| `{as_input}` |" in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_worked_figures_of_the_formulas_page():
    setup = {"model": "meta-llama/Llama-3.1-8B-Instruct", "hardware": "h100-sxm"}
    result = infercalc.estimate(**setup, concurrency=32)
    [plan] = infercalc.plan(**setup, tp=1, rate=100, ttft_ms=500, tpot_ms=25)
    station = deploy(ReplicaInputs(**setup), make_context()).predictor.station
    step, workload = station.step(Batch(32, 1152)), Workload(Load.CLOSED, 32, 0, 1024, 256, 0, 0)
    cycle = request_cycle(station, workload, 32, prompts_per_step(station, workload, 32), 31)
    parts = (step.matrices.seconds, step.attention.seconds, step.layer_overhead, step.seconds)
    text = (DOCS / "formulas.md").read_text("utf-8")
    for figure in (
        f"{result['kv_pool_bytes_per_device'] / 2**30:.2f} GiB",
        f"= {result['max_concurrency']}\n",
        f"{result['decode_bytes'] / 1e9:.2f} GB",
        f"{result['decode_flops'] / 1e9:.0f} GFLOP",
        f"{result['ceiling_tok_s']:,.0f} tokens/s",
        f"× {station.coefficients.weight_bandwidth:.3f})",
        *(f"= {1e3 * seconds:.2f} ms" for seconds in parts),
        *(f"= {1e3 * seconds:.1f} ms" for seconds in (cycle.prompt_step, cycle.prompt_cost)),
        f"= {cycle.seconds:.2f} s",
        f"= {result['ttft_ms']:.0f} ms",
        f"= {result['tpot_ms']:.1f} ms",
        f"= {result['output_tok_s']:,.0f} tokens/s",
        f"= ${result['usd_per_m_output_tokens']:.3f}",
        f"÷ {plan['capacity_rate']:.1f}⌉",
        f"= ${plan['usd_per_month']:,.0f}",
        f"{plan['replicas_low']} to {plan['replicas_high']} replicas",
    ):
        assert figure in text


def test_the_stated_errors_are_those_of_the_last_fit():
    accuracy = json.loads(ACCURACY.read_text())
    text = (DOCS / "accuracy.md").read_text("utf-8")
    for row in accuracy["scorecard"]:
        if (row["group"], row["metric"]) != ("steady at a rate", "output_tok_s"):
            assert f"| {row['median']:.1%} ({row['p90']:.0%}) |" in text
