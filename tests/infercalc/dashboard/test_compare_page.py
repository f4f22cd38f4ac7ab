"""Compare: one table of devices and precisions, and the curves that `sweep` gives."""

import json
import shlex

import pytest
from playwright.sync_api import expect

import infercalc
from infercalc.api.compare import compare_in
from infercalc.api.context import make_context
from infercalc.api.curves import curves_in
from infercalc.export import to_json
from infercalc.formatting import usd

LLAMA, LARGE = "meta-llama/Llama-3.1-8B-Instruct", "meta-llama/Llama-3.1-70B-Instruct"
NAMES = {"h100-sxm": "H100 SXM", "l40s": "L40S", "mi300x": "Instinct MI300X"}
SPEEDS = ("output_tok_s_per_device", "user_tok_s")


def test_three_devices_at_two_precisions_give_the_commands_numbers(server, visit, cli, tmp_path):
    tab = visit(server, "compare", {"with_hardware": "l40s,mi300x"})
    expect(tab.answer).to_contain_text(f"The baseline is {LLAMA} on 1 × H100 SXM, with bf16")
    tab.choose("Weights to try", "fp8")
    tab.page.keyboard.press("Escape")
    expect(tab.main).to_contain_text("--with-weight-dtype fp8")

    command = shlex.split(tab.page.get_by_test_id("stCode").last.inner_text())[1:]
    rows = cli(*command, "--json", "--csv", tmp_path / "cli.csv").json()
    kinds = ("baseline", "hardware", "weight_dtype", "combined")
    grid = {f"{NAMES[r['hardware']]} in {r['weight_dtype']}": r for r in rows if r["kind"] in kinds}
    shown = tab.page.get_by_test_id("stDataFrame").locator("tbody tr")
    expect(shown).to_have_count(6)
    for name, row in grid.items():
        expect(shown.filter(has_text=name)).to_contain_text(str(round(row[SPEEDS[0]])))
    name, best = min(grid.items(), key=lambda pair: pair[1]["usd_per_m_output_tokens"])
    expect(tab.answer).to_contain_text(
        f"Cheapest: {name}, at {usd(best['usd_per_m_output_tokens'])}"
    )
    assert tab.download("compare.csv") == (tmp_path / "cli.csv").read_bytes()

    for words in ("Frontier", "Output tokens/s a GPU", "Output tokens/s a user", "Instinct MI300X"):
        expect(tab.page.locator(".js-plotly-plot")).to_contain_text(words)
    curves = tab.rows("curves.csv")
    swept = infercalc.sweep(tab.download("curves.csv"))
    assert {row["id"] for row in curves} == {row["change"] for row in grid.values()}
    assert [row["frontier"] == "true" for row in curves] == list(swept["frontier"])
    for speed in SPEEDS:
        assert [float(row[speed]) for row in curves] == pytest.approx(list(swept[speed]))


@pytest.mark.parametrize(
    "given",
    [
        {"with_engine": "sglang", "with_kv_dtype": "fp8", "with_prefix_share": 0.3},
        {"draft_tokens": 2, "accept_length": 2.2, "usd_per_device_hour": 1, "adapters": 2},
        {"prefill_workers": 1, "decode_workers": 2},
        {"load": "static", "date": "2024-06"},
    ],
    ids=str,
)
def test_a_curve_passes_through_its_row(given):
    context = make_context()
    rows = compare_in(context, {"model": LLAMA, "hardware": "l40s", "concurrency": 6, **given})
    setups = [row for row in rows if row["kind"] not in ("replicas", "no_kv_cache")]
    setups = [row for row in setups if row["max_concurrency"]]
    points = curves_in(context, setups).query("concurrency == 6")
    for speed in SPEEDS:
        assert list(points[speed]) == pytest.approx([row[speed] for row in setups])


def test_the_curves_stand_on_the_same_footing_as_the_rows(slow_runs):
    context = make_context(to_json(infercalc.calibrate(slow_runs)["profile"]).encode())
    given = {"model": LLAMA, "hardware": "h100-sxm", "concurrency": 8, "with_hardware": "l40s"}
    baseline = compare_in(context, given)[0]
    [speed] = curves_in(context, [baseline]).query("concurrency == 8")["user_tok_s"]
    assert (baseline["profile"], speed) == ("shipped", pytest.approx(baseline["user_tok_s"]))


def test_setups_are_named_by_what_sets_them_apart(app):
    asked = {"with_model": LARGE, "with_engine": "sglang", "with_hardware": "h100-sxm"}
    assert list(app("Compare", asked).table("setup")["setup"]) == [
        "H100 SXM in bf16 (baseline)",
        "Llama-3.1-70B-Instruct, H100 SXM in bf16",
        "H100 SXM, SGLang in bf16",
    ]


def test_a_link_to_a_figure_opens_the_what_ifs(app):
    page = app("Compare", {"view.figure": "tpot_ms"})
    assert "2 replicas" in list(page.test.dataframe[1].value["setup"])
    assert len(app("Compare").test.dataframe) == 1


@pytest.mark.parametrize(
    "link",
    [{"with_hardware": "nope"}, {"with_weight_dtype": "fp7"}, {"model": LARGE, "hardware": "t4"}],
    ids=str,
)
def test_a_refusal_leaves_the_choices(app, link):
    page = app("Compare", link)
    assert page.errors or "does not carry" in page.answer
    page.choose("Other hardware", ["b200"], run=False).choose("Weights to try", ["fp8"])
    assert "Cheapest: " in page.answer


@pytest.mark.parametrize(
    "link",
    [
        {"load": "saturated", "output_tokens": "1"},
        {"rate": "900", "max_model_len": "2048", "input_cv": "1"},
        {"model": "layers=4,hidden=512,heads=8", "with_hardware": "m4-pro-24gb"},
        {"model": LARGE, "concurrency": "100000", "with_weight_dtype": "q4_k_m,int4"},
    ],
    ids=str,
)
def test_the_chart_is_drawn_under_every_kind_of_load(app, link):
    page = app("Compare", {"with_hardware": "l40s", "view.figure": "ttft_ms"} | link)
    assert not page.errors
    band = json.loads(page.test.get("plotly_chart")[0].proto.spec)["data"][0]
    assert band["name"] == "Frontier"
    assert min(band["x"]) > 0 and min(band["y"]) > 0
    assert not any("m4-pro" in setup for setup in page.table("setup")["setup"])
