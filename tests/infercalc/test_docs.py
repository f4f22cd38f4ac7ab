"""The examples of the README and the manual work."""

import json
import re
import shlex
from pathlib import Path

import pytest
import typer.main

import infercalc
from infercalc.cli import build
from infercalc_measure.published import ACCURACY

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CALCULATORS = ("estimate", "fits", "plan", "compare", "model", "hardware", "validate", "calibrate")
SCENARIOS = """model,hardware,concurrency,input_tokens,output_tokens,tpot_ms
Qwen/Qwen3-8B,l40s,4,512,128,27
"""


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("infercalc ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, cli, tmp_path, monkeypatch):
    """Commands that need a server, a device or the reader's own files have their flags checked."""
    monkeypatch.chdir(tmp_path)
    for name in ("rows.csv", "runs.csv"):
        Path(name).write_text(SCENARIOS)
    Path("mine.csv").write_text("".join(blocks(page, "csv")[:1]))
    if "ours.json" in "".join(blocks(page, "sh") + blocks(page, "python")):
        assert cli("calibrate", "runs.csv", "--out", "ours.json").code == 0
    for name, *words in commands(page):
        command = typer.main.get_command(build(name)).commands[name]
        known = {
            flag for option in command.params for flag in (*option.opts, *option.secondary_opts)
        }
        assert {word for word in words if word.startswith("--")} <= known, words
        readers_own = any(word.startswith(("./", "$")) or word == "cpu.json" for word in words)
        if name in CALCULATORS and not readers_own:
            run = cli(name, *words)
            assert run.code == 0, (words, run.err)
    for code in blocks(page, "python"):
        exec(code, {"infercalc": infercalc})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_worked_figures_of_the_formulas_page():
    result = infercalc.estimate("meta-llama/Llama-3.1-8B-Instruct", "h100-sxm", concurrency=32)
    text = (ROOT / "docs" / "formulas.md").read_text("utf-8")
    for figure in (
        f"{result['kv_pool_bytes_per_device'] / 2**30:.2f} GiB",
        f"= {result['max_concurrency']}\n",
        f"{result['decode_bytes'] / 1e9:.2f} GB",
        f"{result['decode_flops'] / 1e9:.0f} GFLOP",
        f"{result['ceiling_tok_s']:,.0f} tokens/s",
    ):
        assert figure in text


def test_the_stated_errors_are_those_of_the_last_fit():
    accuracy = json.loads(ACCURACY.read_text())
    text = (ROOT / "docs" / "accuracy.md").read_text("utf-8")
    for row in accuracy["scorecard"]:
        if (row["group"], row["metric"]) != ("steady at a rate", "output_tok_s"):
            assert f"| {row['median']:.1%} ({row['p90']:.0%}) |" in text
