"""Measure: MBU first, runs that can be told apart, and an audit from uploaded scrapes."""

import csv
import json
import re
import shlex
import socket
from unittest.mock import ANY
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

import infercalc
from infercalc.dashboard import stating, uploads
from infercalc.dashboard.visitor import Visitor, serving
from infercalc.export import to_csv
from infercalc.formatting import percent, usd

LLAMA, QWEN = "meta-llama/Llama-3.1-8B-Instruct", "Qwen/Qwen3-8B"
OWN_RUNS, AUDIT = {"view.runs": "own"}, {"view.runs": "audit"}
SIZES = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
CONFIG = json.dumps({"model_type": "llama", "num_hidden_layers": 8, **SIZES}).encode()
BENCH = {"backend": "vllm", "model_id": "mine", "completed": 100, "duration": 310}
BENCH |= {"max_concurrency": 1, "request_rate": "inf", "output_throughput": 32.26}
BENCH |= {"total_input_tokens": 10_000, "total_output_tokens": 10_000}
BENCH |= {"mean_ttft_ms": 130, "mean_tpot_ms": 30}


def scrape(requests, model=LLAMA):
    """vLLM's metrics after so many requests of 1,000 tokens in, a fifth cached, and 200 out."""
    each = {"request_success": 1, "prompt_tokens": 1000, "generation_tokens": 200}
    each |= {"prefix_cache_queries": 1000, "prefix_cache_hits": 200}
    samples = {f"{name}_total": requests * amount for name, amount in each.items()}
    samples |= {"num_requests_running": 18, "num_requests_waiting": 0, "kv_cache_usage_perc": 0.1}
    times = {"time_to_first_token_seconds": 0.06, "request_time_per_output_token_seconds": 0.009}
    for name, seconds in times.items():
        samples |= {f"{name}_sum": requests * seconds, f"{name}_count": requests}
    label = f'model_name="{model}"'
    lines = [f"vllm:{name}{{{label}}} {value}" for name, value in samples.items()]
    lines += [
        f'vllm:{name}_bucket{{{label},le="{bound}"}} {requests * (float(bound) > seconds)}'
        for name, seconds in times.items()
        for bound in ("0.005", "0.01", "0.05", "0.1", "+Inf")
    ]
    return "\n".join([*lines, ""]).encode()


def with_scrapes(page, earlier=None, later=None):
    page.upload("Earlier scrape", "before.txt", earlier or scrape(10), run=False)
    page.upload("Later scrape", "after.txt", later or scrape(610), run=False)
    return page.choose("Device", "h100-sxm", run=False).type("Seconds between them", "60", False)


def test_an_audit_gives_the_commands_numbers_and_one_click_plans_for_it(
    server, visit, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tab = visit(server, "measure", AUDIT | {"plan.users": 50, "plan.spare_replicas": 3})
    expect(tab.answer).to_contain_text("Upload two scrapes")
    for place, (name, requests) in enumerate({"before.txt": 10, "after.txt": 610}.items()):
        (tmp_path / name).write_bytes(scrape(requests))
        tab.settle()
        with tab.page.expect_response(lambda response: "upload_file" in response.url):
            tab.page.locator(".st-key-pair-scrapes input").nth(place).set_input_files(
                tmp_path / name
            )
        expect(tab.page.locator(".st-key-pair-scrapes")).to_contain_text(name)
    tab.choose("Device", "H100 SXM")
    for label, value in {"Seconds between them": "60", "TPOT target, ms": "40"}.items():
        tab.page.get_by_role("textbox", name=label, exact=True).fill(value)
    tab.press("Audit")
    expect(tab.main).to_contain_text("infercalc audit ./before.txt ./after.txt")

    command = shlex.split(tab.page.get_by_test_id("stCode").last.inner_text())[1:]
    result = cli(*command, "--json", "--csv", "cli.csv", "--save", "cli.json").json()
    expect(tab.answer).to_contain_text(f"{result['verdict'].capitalize()}. {result['reason']}")
    mbu = tab.page.get_by_test_id("stDataFrame").locator("tbody tr").first
    expect(mbu).to_have_text(f"MBU{percent(result['mbu'])}{percent(result['predicted_mbu'])}")
    [written] = csv.DictReader((tmp_path / "cli.csv").read_text("utf-8-sig").splitlines())
    assert tab.rows("audit.csv") == [written | {"measurement": ANY}]  # which has the time of day
    assert tab.download("traffic.json") == (tmp_path / "cli.json").read_bytes()

    tab.press("Plan for this traffic")
    [workload] = json.loads((tmp_path / "cli.json").read_text())["workloads"]
    del workload["name"]
    [plan] = infercalc.plan(hardware="h100-sxm", **workload)
    expect(tab.answer).to_contain_text(usd(plan["usd_per_month"]))
    expect(tab.page).to_have_url(re.compile(r"/plan\?.*plan\.rate=10"))
    query = dict(parse_qsl(urlsplit(tab.page.url).query))
    names = ("model", "input_tokens", "output_tokens", "prefix_share", "plan.hardware")
    assert [query[name] for name in names] == [LLAMA, "1000", "200", "0.2", "h100-sxm"]
    assert query.keys().isdisjoint({"plan.users", "plan.spare_replicas"})


def test_published_runs_lead_with_the_commands_mbu(server, visit, cli, tmp_path):
    tab = visit(server, "measure", {"only.hardware": "l40s"})
    result = cli("validate", "--hardware", "l40s", "--json", "--csv", tmp_path / "cli.csv").json()
    mbu = next(row for row in result["errors"] if row["metric"] == "mbu")
    expect(tab.answer).to_contain_text(f"the median error is {percent(mbu['median'])} on MBU")
    expect(tab.page.locator(".js-plotly-plot")).to_contain_text("Predicted MBU, %")
    expect(tab.page.get_by_test_id("stDataFrame").locator("tbody tr").first).to_contain_text("MBU")
    downloaded = next(row for row in tab.rows("errors.csv") if row["metric"] == "mbu")
    assert float(downloaded["median"]) == mbu["median"]
    assert tab.download("published.csv") == (tmp_path / "cli.csv").read_bytes()


def bar_names(page):
    [chart] = page.test.get("plotly_chart")
    return [each["text"] for each in json.loads(chart.proto.spec)["layout"]["annotations"]]


def test_runs_can_be_told_apart_in_the_chart_and_the_table(app):
    run = {"model": LLAMA, "hardware": "l40s", "tp": 1, "weight_dtype": "bf16", "kv_dtype": "bf16"}
    run |= {"concurrency": 1, "input_tokens": 100, "output_tokens": 100, "tpot_ms": 30}
    changes = [{}, {"model": QWEN}, {"hardware": "mi300x"}, {"tp": 2}, {"weight_dtype": "fp8"}]
    rows = [run | change for change in (*changes, {"kv_dtype": "fp8"})]
    stored = infercalc.import_files(to_csv(rows))
    page = app("Measure", OWN_RUNS)
    assert re.search(r"the median error is \S+ on MBU", page.answer)
    assert list(page.table("metric")["metric"]) == ["MBU", "TPOT"]
    names = bar_names(page)
    assert len(set(names)) == 6
    assert any(name.startswith("Llama-3.1-8B-Instruct on Instinct MI300X") for name in names)
    assert any(stored[-1]["id"] in name for name in names)
    table = page.table("id")
    assert list(table)[:5] == ["id", "model", "hardware", "tp", "weight_dtype"]


@pytest.mark.parametrize("link", [{}, OWN_RUNS], ids=str)
def test_a_filter_with_no_match_can_be_cleared(app, slow_runs, link):
    infercalc.import_files(slow_runs)
    page = app("Measure", link | {"only.hardware": "inferentia2"})
    assert "no measurement has" in page.errors
    assert "H100 SXM" in page.errors
    assert "the median error is" in page.press("Show all runs").answer


@pytest.mark.parametrize("trusted", [True, False])
def test_an_uploaded_config_can_be_the_model_of_an_import(app, trusted):
    page = app("Measure", OWN_RUNS, trusted=trusted).upload("Model config", "tiny.json", CONFIG)
    page.choose("Model that ran", page.scenario["model"], run=False)
    page.choose("Device", "l40s", run=False)
    page.upload("Result files", "b.json", json.dumps(BENCH).encode(), run=False).press("Import")
    assert "Added 1 measurement" in page.told
    later = page.open(link=OWN_RUNS)
    assert bar_names(later)[0].startswith("tiny")
    if trusted:
        [run] = infercalc.runs()
        assert infercalc.model(run["model"])["layers"] == 8


def test_an_import_asks_for_what_is_missing_by_the_forms_labels(app):
    page = app("Measure", OWN_RUNS).upload(
        "Result files", "b.json", json.dumps(BENCH).encode(), False
    )
    assert "give “Model that ran”" in page.press("Import").errors
    assert "give “Device”" in page.errors


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda page: page.type("Seconds between them", "", False), "Seconds between them: give"),
        (lambda page: page.type("TPOT target, ms", "-1", False), "TPOT target, ms: "),
        (lambda page: page.choose("Device", None, False), "give “Device”"),
        (lambda page: with_scrapes(page, later=b"hello"), "“after.txt”: "),
    ],
)
def test_a_refused_audit_takes_the_last_ones_place_and_can_be_mended(app, spoil, says):
    page = with_scrapes(app("Measure", AUDIT)).press("Audit")
    before = page.answer
    assert page.open().answer == before
    assert says in spoil(page).press("Audit").errors
    assert "Upload two scrapes" in page.answer
    assert with_scrapes(page).type("TPOT target, ms", "", False).press("Audit").answer == before


def test_an_idle_server_has_no_traffic_to_plan_for(app):
    idle = scrape(10).replace(b"} 18", b"} 0")
    page = with_scrapes(app("Measure", AUDIT), idle, idle).press("Audit")
    assert page.answer.strip().startswith("Idle.")
    assert not any("Plan for" in button.label for button in page.test.button)


def test_figures_that_cannot_be_true_get_no_verdict(app):
    page = with_scrapes(app("Measure", AUDIT)).choose("Device", "l4", False).press("Audit")
    assert "cannot be those of this setup" in page.words("ic-answer ic-bad")


def test_advice_to_save_the_traffic_names_no_flag(app):
    page = with_scrapes(app("Measure", AUDIT), later=scrape(12)).press("Audit")
    assert page.answer.strip().endswith("save this traffic as a scenario, and plan for it.")


@pytest.mark.parametrize("trusted", [True, False])
def test_an_audit_is_kept_only_when_asked_and_only_for_the_operator(app, home, trusted):
    page = with_scrapes(app("Measure", AUDIT, trusted=trusted)).press("Audit")
    assert not infercalc.runs()
    assert "is now among your runs" in page.press("Keep it").told
    assert "Against your 1" in page.open(link=OWN_RUNS).answer
    assert len(infercalc.runs()) == trusted


def test_a_visitor_cannot_make_the_server_contact_an_address_or_read_a_path(app, tmp_path):
    (tmp_path / "config.json").write_bytes(CONFIG)
    (tmp_path / "scrape.txt").write_bytes(scrape(610))
    with socket.create_server(("127.0.0.1", 0)) as mock:
        mock.setblocking(False)
        url = f"http://127.0.0.1:{mock.getsockname()[1]}/metrics"
        for target in (url, str(tmp_path / "scrape.txt"), str(tmp_path / "config.json")):
            page = app("Measure", AUDIT, trusted=False)
            assert with_scrapes(page, later=target.encode()).press("Audit").errors
            with_scrapes(page, scrape(10, target), scrape(610, target))
            assert "does not identify it" in page.press("Audit").errors
            with_scrapes(page).upload("Later scrape", target, b"x", run=False)
            assert page.press("Audit").errors
            for label in ("Served model", "Labels"):
                assert with_scrapes(page).type(label, target, False).press("Audit").errors
                page.type(label, "", False)
            with serving(page.guest), pytest.raises(infercalc.InputError, match="paths are not"):
                stating.checked(uploads.context(), {"model": target})
            assert "not an input" in page.open(link=AUDIT | {"sources": target}).errors
        with pytest.raises(BlockingIOError):
            mock.accept()


def test_an_audit_tells_a_visitor_nothing_of_a_stored_device():
    figures = {"memory_gb_nominal": 64, "bandwidth_gb_s": 2000, "bf16_tflops": 400}
    infercalc.hardware(add=[{"id": "zx-secret", **figures}])
    with serving(Visitor(trusted=False)), pytest.raises(infercalc.InputError, match="not known"):
        stating.checked(uploads.context(), {"hardware": "zx-secret"})
