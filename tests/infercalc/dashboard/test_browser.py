"""The main uses, in Chromium."""

import io
import json
import shlex
from pathlib import Path

import openpyxl
import psutil
import pytest
from playwright.sync_api import expect

import infercalc
from infercalc.formatting import gib, number, usd

LLAMA = "meta-llama/Llama-3.1-8B-Instruct"
LARGE = "meta-llama/Llama-3.1-70B-Instruct"
ROOT = Path(__file__).resolve().parents[3]


def shown_command(tab):
    tab.settle()
    return shlex.split(tab.page.get_by_test_id("stCode").last.inner_text())[1:]


def test_sizing_gives_the_command_lines_numbers(server, visit, cli, tmp_path):
    tab = visit(server)
    expect(tab.answer).to_contain_text(f"{LLAMA} on 1 × H100 SXM fits")
    expect(tab.page.locator(".js-plotly-plot")).to_have_count(4)
    speed = tab.card("Output tokens/s").locator(".ic-value")
    before = speed.inner_text()

    tab.choose("Model", "Qwen3-14B")
    expect(tab.answer).to_contain_text("Qwen/Qwen3-14B on 1 × H100 SXM")
    tab.choose("Hardware", "L40S")
    expect(tab.answer).to_contain_text("Qwen/Qwen3-14B on 1 × L40S")

    flags = ["--model", "Qwen/Qwen3-14B", "--hardware", "l40s", "--concurrency", "32"]
    result = cli("estimate", *flags, "--json", "--csv", tmp_path / "cli.csv").json()
    expect(speed).to_have_text(number(result["output_tok_s"]))
    assert speed.inner_text() != before
    assert tab.download("estimate.csv") == (tmp_path / "cli.csv").read_bytes()
    assert cli(*shown_command(tab), "--json").json() == result

    tab.card("Bandwidth used (MBU)").locator("summary").click()
    expect(tab.page.get_by_text("÷ 864 GB/s =")).to_be_visible()

    tab.page.get_by_text("Parallelism and pools").click()
    tab.type("PP", "2")
    expect(tab.answer).to_contain_text("on 2 × L40S")
    tab.type("PP", "4")  # the fold stayed open, though its label changed
    expect(tab.answer).to_contain_text("on 4 × L40S")


def test_a_pasted_command_is_sized_and_a_card_lists_what_fits(server, visit, cli, tmp_path):
    key = "sk-0123456789"
    line = f"vllm serve Qwen/Qwen3-14B \\\n  --api-key {key} --max-model-len 8192 -tp 2"
    tab = visit(server, link={"hardware": "l40s"})
    tab.page.get_by_text("Paste an engine's command").click()
    tab.page.get_by_role("textbox", name="Command").fill(line)
    tab.press("Read it")
    expect(tab.answer).to_contain_text("Qwen/Qwen3-14B on 2 × L40S fits")
    expect(tab.page.get_by_role("textbox", name="Command")).to_be_empty()
    load = ["--hardware", "l40s", "--concurrency", "32", "--input-tokens", "1024"]
    cli("estimate", "--command", line, *load, "--csv", tmp_path / "cli.csv")
    assert tab.download("estimate.csv") == (tmp_path / "cli.csv").read_bytes()
    assert key not in tab.page.url + tab.page.content()

    tab.page.get_by_text("What fits this card?").click()
    rows = cli("fits", *load, "--tp", "2", "--json", "--csv", tmp_path / "fits.csv").json()
    expect(tab.answer).to_contain_text(f"2 × L40S can serve {len(rows)} presets")
    assert tab.download("fits.csv") == (tmp_path / "fits.csv").read_bytes()


def cells(workbook):
    return [list(sheet.values) for sheet in openpyxl.load_workbook(io.BytesIO(workbook))]


def test_planning_gives_the_command_lines_plans_and_files(server, visit, cli, tmp_path):
    tab = visit(server, "plan", {"plan.hardware": "h100-sxm,l40s"})
    expect(tab.answer).to_contain_text("For 20 requests/s")
    tab.type("Requests/s, whole fleet", "300")
    tab.page.get_by_text("Peaks and growth", exact=True).click()
    tab.type("Hourly load", " ".join("1" * 12 + "3" * 12))
    expect(tab.main).to_contain_text("--hourly-load")
    tab.type("Months", "12")
    expect(tab.answer).to_contain_text("over 12 months")

    command, files = shown_command(tab), {"csv": "plans.csv", "manifests": "plan.yaml"}
    files |= {"report": "plan.html"}
    flags = [word for flag, name in files.items() for word in (f"--{flag}", tmp_path / name)]
    plans = cli(*command, "--json", *flags).json()
    [best] = [plan for plan in plans if plan["recommended"]]
    expect(tab.answer).to_contain_text(f"{usd(best['usd_total'])} over 12 months")
    expect(tab.main).to_contain_text(best["launch_command"])
    drawn = "plots => plots.flatMap(plot => plot.data).map(trace => [trace.name, trace.y])"
    series = dict(tab.page.locator(".js-plotly-plot").evaluate_all(drawn))
    assert max(series["Replicas needed"]) == best["replicas"] > min(series["Replicas needed"])
    assert sum(series["Autoscaled"]) == pytest.approx(best["usd_total_autoscaled"])

    for name in files.values():
        assert tab.download(name) == (tmp_path / name).read_bytes(), name
    cli(*command, "--report", tmp_path / "plan.xlsx")
    assert cells(tab.download("plan.xlsx")) == cells((tmp_path / "plan.xlsx").read_bytes())
    (tmp_path / "saved.json").write_bytes(tab.download("scenario.json"))
    assert cli("plan", "--scenario", tmp_path / "saved.json", "--json").json() == plans

    tab.press("Open one replica in Size")
    expect(tab.answer).to_contain_text(f"At {number(best['rate'])} requests/s")
    [replica] = tab.rows("estimate.csv")
    assert float(replica["ttft_tail_ms"]) == pytest.approx(best["ttft_tail_ms"])


def test_a_question_outlasts_a_reload_and_back_leads_out_of_the_dashboard(server, visit):
    tab = visit(server, "plan", {"plan.devices": 16, "plan.hardware": "h100-sxm"})
    expect(tab.answer).to_contain_text("16 × H100 SXM should hold")
    tab.type("Think time, s", "30")
    asked = {"devices": 16, "hardware": "h100-sxm", "think_s": 30}
    held = f"should hold {infercalc.plan(LLAMA, **asked)[0]['users']:,} users"
    expect(tab.answer).to_contain_text(held)
    tab.page.get_by_text("A log", exact=True).click()
    expect(tab.answer).to_contain_text("Upload a log")
    tab.settle()
    tab.page.reload()
    expect(tab.answer).to_contain_text("Upload a log")
    for words in (held, "at the slow end"):
        tab.settle()
        tab.page.go_back()
        expect(tab.answer).to_contain_text(words)
    tab.settle()
    tab.page.go_back()
    expect(tab.page).to_have_url("about:blank")


def test_upload_calibrate_replan_download(serving, visit, slow_runs, tmp_path):
    question = {"plan.rate": 100, "plan.tpot_ms": 40, "plan.hardware": "h100-sxm"}
    with serving(tmp_path, ["infercalc", "dashboard"]) as server:
        tab = visit(server, "plan", question)
        expect(tab.answer).to_contain_text("plan on")
        before = tab.rows("plans.csv")[0]

        tab.go("Measure")
        tab.page.get_by_text("Your runs", exact=True).click()
        expect(tab.answer).to_contain_text("no measurements yet")
        tab.import_file("runs.csv", slow_runs)
        expect(tab.answer).to_contain_text("Against your 4 measurements")
        tab.press("Calibrate")
        expect(tab.main).to_contain_text("on rows left out of the fit")
        assert json.loads(tab.download("calibrated.json"))["calibrated"]
        tab.press("Apply the profile")
        expect(tab.main).to_contain_text("now use your profile")

        tab.go("Plan")
        expect(tab.main).to_contain_text("--profile profile.json")
        after = tab.rows("plans.csv")[0]
    assert (before["profile"], after["profile"]) == ("shipped", "calibrated")
    assert int(after["devices"]) > int(before["devices"])
    assert len(list((server.home / "measurements").iterdir())) == 4


def test_a_real_measurement_appears_beside_its_prediction(server, visit, tmp_path):
    pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    config = {"model_type": "llama", "num_attention_heads": 4, "vocab_size": 256, **sizes}
    (tmp_path / "config.json").write_text(json.dumps(config))
    sweep = {"model": tmp_path / "config.json", "random_weights": "true", "output_tokens": 8}
    link = {"view.runs": "own"} | {f"measure.{name}": value for name, value in sweep.items()}
    tab = visit(server, "measure", link)
    tab.page.get_by_role("button", name="Start measuring").dblclick()
    expect(tab.main).to_contain_text("Measuring /")
    tab.type("Batch sizes", "2")  # none of these ends the run
    tab.page.reload()
    expect(tab.main).to_contain_text("Measured 2 points", timeout=120_000)  # it loads torch first
    expect(tab.page.locator(".js-plotly-plot .legend")).to_contain_text("MeasuredPredicted")
    rows = tab.rows("runs.csv")
    assert [row["concurrency"] for row in rows] == ["1", "4"]
    assert all(float(row["mbu"]) > 0 and float(row["predicted_mbu"]) > 0 for row in rows)


def test_browsers_keep_their_own_state(server, visit, tmp_path):
    """Each uploads another model under one name. None fits, which spares their plots."""
    tabs, expected = [visit(server, link={"model": LARGE}) for _ in range(3)], []
    for place, tab in enumerate(tabs):
        sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80 + place}
        config = tmp_path / "config.json"
        config.write_text(json.dumps({"model_type": "llama", "num_attention_heads": 64, **sizes}))
        result = infercalc.estimate(str(config), "h100-sxm", concurrency=2 + place)
        expected.append(f"it is {gib(result['short_bytes_per_device'])} short")
        tab.page.get_by_text("Files", exact=True).click()
        tab.upload("config", config.name, config.read_bytes())
    for place, tab in enumerate(tabs):
        expect(tab.answer).to_contain_text("config.json on")
        tab.type("Users at once", str(2 + place))
    assert len(set(expected)) == len(tabs)
    for tab, words in zip(tabs, expected, strict=True):
        expect(tab.answer).to_contain_text(words)


def test_text_stays_text(server, visit):
    hostile = "<b>x</b> **y** $z$ :smile: [a](b)"
    tab = visit(server, link={"hardware": hostile, hostile: "1"})
    expect(tab.page.get_by_role("alert")).to_contain_text(f"{hostile!r}, which is not an input")
    expect(tab.main.locator("b, strong, .katex, a")).to_have_count(0)
    tab.press("Drop it from the link")
    expect(tab.page.get_by_role("alert")).to_contain_text(f"{hostile!r} is not known")
    expect(tab.main.locator("b, strong, .katex, a")).to_have_count(0)


def test_a_shared_server_keeps_visitors_from_its_files_and_store(
    serving, visit, slow_runs, cli, home, tmp_path
):
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    (tmp_path / "operator.csv").write_bytes(slow_runs.replace(b"h100-sxm", b"h200-sxm"))
    assert cli("import", tmp_path / "operator.csv").code == 0
    stored = sorted(home.rglob("*"))
    with serving(tmp_path, ["infercalc", "dashboard", "--host", "0.0.0.0"]) as server:
        assert server.home == home
        tab = visit(server, link={"model": tmp_path / "config.json"})
        expect(tab.page.get_by_role("alert")).to_contain_text("paths are not read here")

        tab = visit(server, "measure", {"view.runs": "own"})
        expect(tab.answer).to_contain_text("no measurements yet")
        tab.import_file("runs.csv", slow_runs)
        expect(tab.answer).to_contain_text("Against your 4 measurements")
        expect(tab.main).to_contain_text("starts no measurements")
        expect(tab.page.get_by_text("Start measuring")).to_have_count(0)

        other = visit(server, "measure", {"view.runs": "own"})
        expect(other.answer).to_contain_text("no measurements yet")
    assert sorted(home.rglob("*")) == stored


@pytest.mark.parametrize(
    ("flags", "address", "says"),
    [
        ([], "127.0.0.1", "there is no file"),
        (["--server.address", "0.0.0.0"], "0.0.0.0", "paths are not read here"),
    ],
)
def test_streamlit_run_is_as_careful(serving, visit, tmp_path, flags, address, says):
    command = ["streamlit", "run", str(ROOT / "app.py"), *flags]
    with serving(tmp_path, command, "--server.port") as server:
        sockets = psutil.Process(server.pid).net_connections()
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {address}
        tab = visit(server, link={"model": "./absent.json"})
        expect(tab.page.get_by_role("alert")).to_contain_text(says)
